//! Calls of a connector's C functions.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::time::Duration;

use crate::ReleaseContext;
use crate::abi::c::Function;
use crate::host::sys;

thread_local! {
    /// Without a destructor, since a library's own destructors may ask. It is empty between calls.
    static CALL: ManuallyDrop<RefCell<Option<Call>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// What a function that is running can ask and tell.
struct Call {
    /// Only a hook has one.
    context: Option<ReleaseContext>,
    failure: Option<String>,
}

/// How a function says that it has failed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    /// It returns zero for success.
    Returned,
    /// Its result is unknown, and may be `void`.
    Unknown,
}

/// Calls `function`, which is a hook if it has a `budget`.
///
/// # Safety
///
/// It takes no arguments, and its image stays mapped during the call.
pub(super) unsafe fn call(function: Function, status: Status, budget: Option<Duration>) -> Result<(), String> {
    let call = Call {
        context: budget.map(ReleaseContext::new),
        failure: None,
    };
    let outer = CALL.with(|current| current.replace(Some(call)));
    // SAFETY: the caller's promise.
    let returned = unsafe { sys::call_catching(function as usize, [0; 3]) };
    let failure = CALL
        .with(|current| current.replace(outer))
        .and_then(|call| call.failure);
    match returned {
        None => Err("it threw an exception".to_owned()),
        Some(code) if code == 0 || status == Status::Unknown => Ok(()),
        Some(code) => Err(failure.unwrap_or_else(|| format!("it returned {code}"))),
    }
}

/// # Safety
///
/// It is a C string that lasts for `'a`.
pub(super) unsafe fn text<'a>(string: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy()
}

/// Gives the reason for the failure of this thread's call, if there is one.
pub(super) fn note_failure(message: String) {
    CALL.with(|current| {
        if let Some(call) = &mut *current.borrow_mut() {
            call.failure = Some(message);
        }
    });
}

/// `None` unless this thread is running a hook.
pub(super) fn time_left() -> Option<Duration> {
    CALL.with(|current| Some(current.borrow().as_ref()?.context.as_ref()?.time_left()))
}
