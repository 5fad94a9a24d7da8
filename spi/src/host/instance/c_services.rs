//! Every function of the host that `unmoor.h` calls.

use std::ffi::{c_char, c_int, c_longlong};

use super::c_calls::{self, text};
use super::{Instance, outside};
use crate::abi::c::HostTable;
use crate::abi::{InstanceRef, LogSite, LogValue, Place};

pub(super) static HOST_TABLE: HostTable = HostTable {
    size: size_of::<HostTable>(),
    max_level,
    log,
    fail,
    time_left_ms,
};

extern "C" fn max_level() -> c_int {
    outside::max_level().into()
}

unsafe extern "C" fn log(caller: InstanceRef, level: c_int, file: *const c_char, line: c_int, message: *const c_char) {
    // SAFETY: the header passes its own instance, and two strings.
    let (caller, file, message) = unsafe { (Instance::behind(caller), text(file), text(message)) };
    let Some(caller) = caller else { return };
    let site = LogSite {
        level: level.clamp(1, 5) as u8,
        is_span: false,
        name: "log event".into(),
        target: caller.name.connector.as_str().into(),
        module: "".into(),
        place: Place {
            file: (&*file).into(),
            line: line.unsigned_abs(),
        },
        fields: vec!["message".into()].into(),
    };
    caller.with_logs(|logs| logs.event(&site, 0, &[LogValue::Formatted(message.into_owned().into())]));
}

unsafe extern "C" fn fail(message: *const c_char) {
    // SAFETY: the header passes a string.
    c_calls::note_failure(unsafe { text(message) }.into_owned());
}

extern "C" fn time_left_ms() -> c_longlong {
    c_calls::time_left().map_or(-1, |left| left.as_millis().try_into().unwrap_or(c_longlong::MAX))
}
