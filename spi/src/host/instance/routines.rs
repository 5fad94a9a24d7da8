//! The functions that the host runs of a connector, whoever has declared them: Rust's macros, C's, or the embedder.

use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::c_calls::{self, Status};
use crate::SymbolType;
use crate::abi::c::{Entry, Function};
use crate::abi::{ConnectorTable, Contents, Ending};
use crate::host::base::Description;
use crate::host::sys;

/// The order of a library's own shutdown functions. Other hooks and statics may still use the library.
const LAST: i32 = i32::MAX;

#[derive(Default)]
pub(super) struct Routines {
    pub inits: Vec<Routine>,
    pub exercises: Vec<Routine>,
    /// A Rust connector's come first, so that each has the index that its image knows it by.
    pub hooks: Vec<Hook>,
}

pub(crate) struct Hook {
    pub order: i32,
    pub name: String,
    pub(super) routine: Routine,
}

#[derive(Clone)]
pub(super) enum Routine {
    Rust(extern "C" fn() -> Ending),
    RustHook(extern "C" fn(usize, u64) -> Ending, usize),
    C(String, Function, Status),
    RetireThreads(Arc<AtomicBool>),
}

impl Routines {
    pub fn of_rust(table: &ConnectorTable, contents: &Contents, may_have_init: bool) -> Self {
        let mut routines = Self::default();
        if may_have_init {
            routines.inits.push(Routine::Rust(table.init));
        }
        routines.exercises.push(Routine::Rust(table.exercise));
        for (index, hook) in contents.hooks.iter().enumerate() {
            routines.hooks.push(Hook {
                order: hook.order,
                name: hook.name.to_string(),
                routine: Routine::RustHook(table.run_hook, index),
            });
        }
        routines
    }

    /// # Safety
    ///
    /// `first` is null or the start of the list that `unmoor.h` has made, in an image that is mapped.
    pub unsafe fn of_c(first: *const Entry, may_retire: &Arc<AtomicBool>) -> Self {
        // SAFETY: the caller's promise. Each entry is a static, and has a string.
        let mut entries: Vec<_> = unsafe {
            std::iter::successors(first.as_ref(), |entry| entry.next.as_ref())
                .map(|entry| (entry, c_calls::text(entry.text).into_owned()))
                .collect()
        };
        // The order of constructors depends on the linker, so names decide.
        entries.sort_by_key(|(entry, name)| (entry.order, name.clone()));

        let mut routines = Self::default();
        let mut retires_threads = false;
        for (entry, name) in entries {
            retires_threads |= entry.kind == Entry::RETIRE_THREADS;
            let Some(function) = entry.run else { continue };
            let routine = Routine::C(name.clone(), function, Status::Returned);
            match entry.kind {
                Entry::INIT => routines.inits.push(routine),
                Entry::EXERCISE => routines.exercises.push(routine),
                Entry::HOOK => routines.hooks.push(Hook {
                    order: entry.order,
                    name,
                    routine,
                }),
                _ => {}
            }
        }
        if retires_threads {
            routines.retire_threads(may_retire);
        }
        routines
    }

    /// Those that the embedder has named. Finding them runs none of the image's constructors.
    pub fn described(
        description: &Description,
        image: &sys::Image,
        may_retire: &Arc<AtomicBool>,
    ) -> Result<Self, String> {
        let exports = image.exports();
        let find = |name: &String| {
            let symbol = CString::new(name.as_str()).unwrap_or_default();
            // SAFETY: `image` is mapped.
            match unsafe { exports.find(&symbol) } {
                Some(address) if exports.is_code(address) => {
                    Ok(Routine::C(name.clone(), Function::at(address), Status::Unknown))
                }
                Some(_) => Err(format!("its symbol `{name}` is not a function")),
                None => Err(format!(
                    "it exports no function `{name}`, and nor does a private library of it"
                )),
            }
        };
        let mut routines = Self {
            inits: description.inits.iter().map(find).collect::<Result<_, _>>()?,
            exercises: description.exercises.iter().map(find).collect::<Result<_, _>>()?,
            hooks: Vec::new(),
        };
        for name in &description.hooks {
            routines.hooks.push(Hook {
                order: LAST,
                name: name.clone(),
                routine: find(name)?,
            });
        }
        if description.retires_threads {
            routines.retire_threads(may_retire);
        }
        Ok(routines)
    }

    pub fn extend(&mut self, more: Self) {
        self.inits.extend(more.inits);
        self.exercises.extend(more.exercises);
        self.hooks.extend(more.hooks);
    }

    fn retire_threads(&mut self, may_retire: &Arc<AtomicBool>) {
        self.hooks.push(Hook {
            order: LAST,
            name: "RetireIdleThreads".to_owned(),
            routine: Routine::RetireThreads(may_retire.clone()),
        });
    }
}

impl Routine {
    /// Runs it. Only a hook has a `budget`.
    ///
    /// # Safety
    ///
    /// Its image stays mapped during the call.
    pub unsafe fn run(&self, budget: Option<Duration>) -> Ending {
        match self {
            Self::Rust(run) => run(),
            Self::RustHook(run, index) => {
                let nanoseconds = budget.unwrap_or_default().as_nanos();
                run(*index, nanoseconds.try_into().unwrap_or(u64::MAX))
            }
            // SAFETY: the caller's promise, and whoever named the function answers for its type.
            Self::C(_, function, status) => match unsafe { c_calls::call(*function, *status, budget) } {
                Ok(()) => Ending::Ok,
                Err(message) => Ending::Failed(message.into()),
            },
            Self::RetireThreads(is_allowed) => {
                is_allowed.store(true, Ordering::SeqCst);
                Ending::Ok
            }
        }
    }
}

/// Runs `routines` until one fails or panics.
///
/// # Safety
///
/// Their image stays mapped during the call.
pub(super) unsafe fn run_each(routines: &[Routine]) -> Result<(), String> {
    for routine in routines {
        // SAFETY: the caller's promise.
        let message = match unsafe { routine.run(None) } {
            Ending::Ok => continue,
            Ending::Failed(message) => message.into(),
            Ending::Panicked(message) => format!("panicked: {message}"),
        };
        return Err(match routine {
            Routine::C(name, ..) => format!("`{name}`: {message}"),
            _ => message,
        });
    }
    Ok(())
}
