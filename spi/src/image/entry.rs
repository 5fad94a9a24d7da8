//! The functions through which the host enters an image.

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::time::Duration;

use abi_stable::std_types::{RResult, RString, RVec};

use super::registry::{EXPORTS, exercises, hooks};
use crate::ReleaseContext;
use crate::abi::{ConnectorTable, Contents, Definition, Ending, HookEntry, HostLink, Object};
use crate::panic::{contain, with_advice};
use crate::runtime::within;

type Init = fn() -> Result<(), String>;

/// Whether the connector's logs go to the host, and its `init`.
static CHOICES: OnceLock<(bool, Init)> = OnceLock::new();

/// The table of a connector that has made these choices.
pub fn table(forwards_logs: bool, author_init: Init) -> ConnectorTable {
    CHOICES.get_or_init(|| (forwards_logs, author_init));
    ConnectorTable {
        open,
        init,
        run_hook,
        exercise,
        describe,
        make,
    }
}

unsafe extern "C" fn open(link: *const HostLink) -> RResult<Contents, RString> {
    super::link::HOST_LINK.store(link.cast_mut(), Ordering::Release);
    guarded(|| {
        if let Some((true, _)) = CHOICES.get() {
            super::logs::forward_to_host();
        }
        super::additions::set_flush(flush);
        crate::lazy::schedule_early_statics();
        Contents {
            hooks: hooks()
                .iter()
                .map(|hook| HookEntry {
                    order: (hook.order)(),
                    name: (hook.name)().into(),
                })
                .collect(),
            exports: EXPORTS.iter().map(|export| export.name.into()).collect(),
            exercises: exercises().len(),
        }
    })
}

extern "C" fn init() -> Ending {
    ending(|| CHOICES.get().map_or(Ok(()), |(_, init)| init()))
}

extern "C" fn run_hook(index: usize, nanoseconds: u64) -> Ending {
    ending(|| (hooks()[index].run)(&ReleaseContext::new(Duration::from_nanos(nanoseconds))))
}

/// A program does this when `main` returns.
extern "C" fn flush() {
    _ = contain(|| std::io::stdout().flush());
}

extern "C" fn exercise() -> Ending {
    ending(|| -> Result<(), String> {
        for exercise in exercises().iter() {
            (exercise.run)()?;
        }
        Ok(())
    })
}

extern "C" fn describe(export: usize) -> RVec<Definition> {
    (EXPORTS[export].describe)()
}

extern "C" fn make(export: usize) -> RResult<Object, RString> {
    guarded(|| within(EXPORTS[export].make))
}

fn guarded<T>(work: impl FnOnce() -> T) -> RResult<T, RString> {
    contain(work).map_err(RString::from).into()
}

fn ending<E: Display>(work: impl FnOnce() -> Result<(), E>) -> Ending {
    match contain(|| work().map_err(|error| error.to_string())) {
        Ok(Ok(())) => Ending::Ok,
        Ok(Err(message)) => Ending::Failed(with_advice(message).into()),
        Err(message) => Ending::Panicked(message.into()),
    }
}
