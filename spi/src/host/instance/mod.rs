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
mod record;
mod routines;
mod services;
mod symbols;
mod weak;

pub(crate) use arguments::Arguments;
pub(super) use common::Common;
pub(super) use connector::{Caller, Connector, Connectors};
pub(super) use hand_over::HandOver;
pub(super) use linked::Linked;
pub(super) use logs::LogSink;
pub(super) use record::Instance;
pub(crate) use services::HANDLES;
pub(super) use services::link;
pub(super) use symbols::LoaderSymbols;
