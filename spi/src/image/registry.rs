//! What the declaration macros register. Each image has its own lists.

use std::fmt::Display;
use std::time::Duration;

use crate::abi::{Describe, Object};
use crate::interface::catalog::describe;
use crate::runtime::block_on;
use crate::{HookError, Interface, ReleaseContext, ReleaseHook};

/// One use of `release_hook!`.
#[allow(missing_docs)]
pub struct Hook {
    pub order: fn() -> i32,
    pub name: fn() -> &'static str,
    pub place: (&'static str, u32),
    pub run: fn(&ReleaseContext) -> Result<(), HookError>,
    /// The address of the static that it drops, if it is one of `lazy!`.
    pub subject: Option<fn() -> usize>,
}

/// One use of `exercise!`.
#[allow(missing_docs)]
pub struct Exercise {
    pub place: (&'static str, u32),
    pub run: fn() -> Result<(), String>,
}

inventory::collect!(Hook);
inventory::collect!(Exercise);

/// One use of `export!`.
pub struct Export {
    pub(super) name: &'static str,
    pub(super) describe: Describe,
    pub(super) make: fn() -> Object,
}

impl Export {
    /// An export of `I`, whose objects `make` returns.
    pub const fn new<I: Interface + ?Sized>(make: fn() -> Object) -> Self {
        Self {
            name: I::NAME,
            describe: describe::<I>,
            make,
        }
    }
}

/// The interfaces that this image exports.
#[linkme::distributed_slice]
pub static EXPORTS: [Export];

/// This image's hooks, in an order that the linker has no say in.
pub(crate) fn hooks() -> Vec<&'static Hook> {
    let mut hooks: Vec<_> = inventory::iter::<Hook>().collect();
    hooks.sort_by_key(|hook| ((hook.order)(), (hook.name)(), hook.place));
    hooks
}

pub(super) fn exercises() -> Vec<&'static Exercise> {
    let mut exercises: Vec<_> = inventory::iter::<Exercise>().collect();
    exercises.sort_by_key(|exercise| exercise.place);
    exercises
}

/// What `release_hook!` takes. `Kind` only keeps the implementations apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a release hook",
    note = "give a function that takes nothing or a `&ReleaseContext`, or write `impl unmoor_spi::ReleaseHook for {Self}`"
)]
#[allow(missing_docs)]
pub trait Runnable<Kind> {
    fn run(&self, context: &ReleaseContext) -> Result<(), HookError>;

    fn default_order() -> i32 {
        0
    }
}

impl<T: ReleaseHook> Runnable<()> for T {
    fn run(&self, context: &ReleaseContext) -> Result<(), HookError> {
        self.release(context)
    }

    fn default_order() -> i32 {
        T::__default_order()
    }
}

impl<F: Fn() -> R, R: Finished<Kind>, Kind> Runnable<fn() -> Kind> for F {
    fn run(&self, context: &ReleaseContext) -> Result<(), HookError> {
        self().finished(context.time_left()).map_err(HookError::new)
    }
}

impl<F: Fn(&ReleaseContext) -> R, R: Finished<()>> Runnable<fn(&ReleaseContext)> for F {
    fn run(&self, context: &ReleaseContext) -> Result<(), HookError> {
        self(context).finished(context.time_left()).map_err(HookError::new)
    }
}

impl<F: AsyncFn(&ReleaseContext) -> R, R: Finished<()>> Runnable<fn(&ReleaseContext) -> Awaited> for F {
    fn run(&self, context: &ReleaseContext) -> Result<(), HookError> {
        self(context).finished(context.time_left()).map_err(HookError::new)
    }
}

/// That of the hook that `_make` would return.
pub fn default_order<T: Runnable<Kind>, Kind>(_make: fn() -> T) -> i32 {
    T::default_order()
}

/// The bare name of the type or function that `_make` would return, or `place` for a closure.
pub fn name_of<T>(_make: fn() -> T, place: &'static str) -> &'static str {
    let full = std::any::type_name::<T>();
    if full.ends_with("{{closure}}") {
        return place;
    }
    let path = full.split('<').next().unwrap_or(full);
    path.rsplit("::").next().unwrap_or(path)
}

/// What an `init`, a hook or an `exercise!` function may return. `Kind` only keeps the implementations apart.
#[diagnostic::on_unimplemented(
    message = "this function must return `()` or `Result<(), E>` where `E: Display`, not `{Self}`"
)]
pub trait Finished<Kind> {
    /// The error's text, if there is one. A future is cancelled after `limit`.
    fn finished(self, limit: Duration) -> Result<(), String>;
}

/// The kind of an `async` function.
pub struct Awaited;

impl Finished<()> for () {
    fn finished(self, _: Duration) -> Result<(), String> {
        Ok(())
    }
}

impl<E: Display> Finished<()> for Result<(), E> {
    fn finished(self, _: Duration) -> Result<(), String> {
        self.map_err(|error| error.to_string())
    }
}

#[diagnostic::do_not_recommend]
impl<F: Future<Output: Finished<()>>> Finished<Awaited> for F {
    fn finished(self, limit: Duration) -> Result<(), String> {
        block_on(self, limit)
            .ok_or("it was cancelled at its deadline")?
            .finished(limit)
    }
}

/// Builds, at compile time, the `key=value` lines that a host reads without running any code.
pub mod manifest {
    /// The manifest's parts, given whether the connector's own crate unwinds and its own lines.
    ///
    /// What it `requires` is part of its ABI, because a host ignores keys that it does not know.
    pub const fn parts(requires: &'static str, unwinds: bool, lines: &'static str) -> [&'static str; 7] {
        let panic = if unwinds { "\npanic=unwind\n" } else { "\npanic=abort\n" };
        [
            "abi=",
            crate::abi::VERSION,
            requires,
            "\nspi=",
            env!("UNMOOR_VERSION"),
            panic,
            lines,
        ]
    }

    /// The size of `parts` together.
    pub const fn length(parts: &[&str]) -> usize {
        match parts {
            [] => 0,
            [first, rest @ ..] => first.len() + length(rest),
        }
    }

    /// `parts` joined, as the manifest of connector `name`.
    pub const fn bytes<const N: usize>(name: &str, mut parts: &[&str]) -> [u8; N] {
        assert!(
            is_name(name),
            "a connector's name is made of letters, digits, `-` and `_`"
        );
        let mut bytes = [0; N];
        let mut room = bytes.as_mut_slice();
        while let [part, rest @ ..] = parts {
            let (head, tail) = room.split_at_mut(part.len());
            head.copy_from_slice(part.as_bytes());
            room = tail;
            parts = rest;
        }
        bytes
    }

    /// Whether a connector may require `name`.
    pub const fn is_service(name: &str) -> bool {
        let mut known = crate::abi::ADDED_SERVICES.as_slice();
        while let [service, rest @ ..] = known {
            let mut ours = service.as_bytes();
            let mut theirs = name.as_bytes();
            while let ([a, more_ours @ ..], [b, more_theirs @ ..]) = (ours, theirs)
                && *a == *b
            {
                ours = more_ours;
                theirs = more_theirs;
            }
            if ours.is_empty() && theirs.is_empty() {
                return true;
            }
            known = rest;
        }
        false
    }

    pub(crate) const fn is_name(name: &str) -> bool {
        let mut rest = name.as_bytes();
        while let [b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_', tail @ ..] = rest {
            rest = tail;
        }
        rest.is_empty() && !name.is_empty()
    }
}
