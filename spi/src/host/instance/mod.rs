//! One image as the host sees it: what it registered, its handles, its logs, and what it may call.

mod arguments;
mod common;
mod compare;
mod connector;
mod hand_over;
mod handles;
mod logs;
mod record;
mod services;
mod weak;

pub(crate) use arguments::Arguments;
pub(super) use common::Common;
pub(super) use connector::{Caller, Connector, Connectors};
pub(super) use hand_over::HandOver;
pub(super) use logs::LogSink;
pub(super) use record::Instance;
pub(crate) use services::HANDLES;
pub(super) use services::{ADDITIONS, link};
