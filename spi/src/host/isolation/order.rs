//! What an isolated loader is to load.

use std::sync::Arc;

use crate::host::base::{Limits, Settings};
use crate::host::files::{FileCache, Trusted};
use crate::host::instance::{Common, LogSink};

#[cfg_attr(not(unmoor_isolates), allow(dead_code, reason = "it is refused unread"))]
pub struct Order<'a> {
    pub label: &'a str,
    pub is_shared: bool,
    pub loader: &'a Arc<Common>,
    pub files: &'a [Trusted],
    pub ancestors: &'a [Trusted],
    pub cache: &'a FileCache,
    pub logs: LogSink,
    pub settings: &'a Settings,
    pub limits: Limits,
}
