//! Stands for isolation on the systems that have none yet, which are all but Linux.

use std::io;
use std::path::PathBuf;

use super::order::Order;
use crate::LookupError;
use crate::abi::Object;
use crate::host::base::{ConnectorInfo, Crash, Report, Settings, Usage};
use crate::host::files::FileCache;

pub enum Isolated {}

/// Methods of a type that has no value.
macro_rules! never {
    ($($name:ident$([$($generics:tt)*])?($($argument:ty),*) -> $result:ty;)*) => {$(
        pub fn $name$(<$($generics)*>)?(&self, $(_: $argument),*) -> $result {
            match *self {}
        }
    )*};
}

impl Isolated {
    pub fn start(_: &Order<'_>) -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "isolation needs Linux"))
    }

    never! {
        load(Order<'_>, Option<impl FnOnce()>) -> Result<(), (PathBuf, String)>;
        names() -> &str;
        connectors() -> &[ConnectorInfo];
        process_id() -> Option<u32>;
        has_ended() -> bool;
        is_inherited() -> bool;
        crash() -> Option<Crash>;
        restart_time_limit() -> ();
        kill() -> ();
        make[I: ?Sized](Option<&str>) -> Result<Object, LookupError>;
        exercise() -> Result<(), String>;
        peak_bytes() -> u64;
        usage() -> (Usage, u64);
        release(&Settings, &FileCache, Report) -> Report;
    }
}
