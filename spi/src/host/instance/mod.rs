//! One image as the host sees it: what it registered, its handles, its logs, and what it may call.

mod arguments;
mod c_calls;
mod c_services;
mod common;
mod compare;
mod connector;
mod hand_over;
mod handles;
mod linked;
mod logs;
pub(super) mod outside;
mod record;
mod routines;
mod services;
mod symbols;
mod weak;

pub(crate) use arguments::Arguments;
pub(super) use common::Common;
pub(super) use connector::{Connector, Connectors};
pub(super) use hand_over::HandOver;
#[cfg(unmoor_isolates)]
pub(crate) use handles::made_at;
pub(super) use linked::Linked;
pub(super) use logs::LogSink;
#[cfg(unmoor_isolates)]
pub(super) use logs::max_level as max_log_level;
pub(super) use record::Instance;
pub(crate) use services::HANDLES;
pub(super) use services::link;
pub(super) use symbols::LoaderSymbols;
