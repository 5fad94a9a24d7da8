//! Stopping a panic before it reaches a boundary.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `work`, and turns its panic into the panic's message.
#[inline(always)]
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(message)
}

/// Starts the message of a panic that is no fault of the code, since ABI 1 has no other way to fail a call.
pub(crate) const REFUSED: &str = "the call was refused: ";

/// Ends the call that is under way with `CallError::Refused`.
#[cold]
pub fn refuse(why: impl std::fmt::Display) -> ! {
    std::panic::resume_unwind(Box::new(format!("{REFUSED}{why}")))
}

/// The value, or else ends the call as [`refuse`] does.
#[allow(dead_code, reason = "only some features use it")]
pub(crate) fn or_refuse<T>(result: Result<T, impl std::fmt::Display>) -> T {
    result.unwrap_or_else(|why| refuse(why))
}

/// `tracing::event!`, for where a subscriber's panic must not cut the work short.
///
/// The target is spelt out because users' filters name it, so it must not move with the code.
macro_rules! note {
    ($level:ident, $target:literal, $($fields:tt)*) => {
        _ = $crate::panic::contain(|| tracing::event!(target: concat!("unmoor_spi::", $target), tracing::Level::$level, $($fields)*))
    };
}
pub(crate) use note;

#[cold]
fn message(payload: Box<dyn Any + Send>) -> String {
    let text = match (payload.downcast_ref::<&str>(), payload.downcast_ref::<String>()) {
        (Some(text), _) => (*text).to_owned(),
        (_, Some(text)) => text.clone(),
        _ => "a panic without a message".to_owned(),
    };
    // A payload's own `Drop` may panic, with a payload that does the same.
    if let Err(next) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(next);
    }
    with_advice(text)
}

/// Says what to do about a failure that only a connector meets.
pub(crate) fn with_advice(message: String) -> String {
    // How `log` and `tracing` print their refusal of a second logger, by `Debug` and by `Display`.
    const REFUSALS: [&str; 4] = [
        "SetLoggerError",
        "SetGlobalDefaultError",
        "the logging system was already initialized",
        "a global default trace dispatcher has already been set",
    ];
    const ADVICE: &str = "a connector's logs already go to its host: remove the logger's `init()`, use `try_init()`, \
                          or add `logs = own` to `connector!` and call it once";
    let applies = REFUSALS.iter().any(|refusal| message.contains(refusal)) && !message.contains(ADVICE);
    if applies {
        format!("{message} ({ADVICE})")
    } else {
        message
    }
}

#[cfg(test)]
mod tests {
    use super::contain;

    #[test]
    fn a_payload_that_panics_when_dropped_is_contained_too() {
        struct Bomb;
        impl Drop for Bomb {
            fn drop(&mut self) {
                std::panic::panic_any(Bomb);
            }
        }
        let caught = contain(|| std::panic::panic_any(Bomb));
        assert_eq!(caught, Err::<(), _>("a panic without a message".to_owned()));
    }
}
