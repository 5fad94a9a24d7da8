//! The proof that nothing can reach a loader's images. `tests/model.rs` checks it in every order.
//!
//! 1. **Audit.** No lease or loan is left, none of the images' code runs, and the process keeps
//!    nothing of theirs. This changes nothing, so an image that is pinned here stays whole.
//! 2. **Disarm.** With the [gate](super::gate) held, audit again, and take the images' signal
//!    handlers out of the process. They go last, so that an image that turns out to be pinned
//!    keeps them. One that was running as it went may have done anything, hence a third audit.
//! 3. **Close.** If there was no loan and no new entry meanwhile, both are refused from now on.

use super::gate::Gate;
use super::holds::Holds;

/// What the proof asks of a loader's images.
pub(crate) trait Audited {
    /// Whether none of their own code is running.
    fn is_idle(&self) -> bool;
    /// Whether something in the process depends on them without running them.
    fn has_passive_root(&self) -> bool;
    /// Takes their signal handlers out, and returns whether none is still running.
    fn disarm(&self) -> bool;
}

/// Whether the images may close. `wait` tries a step until it passes or time is up.
pub(crate) fn is_unreachable<N>(
    images: &impl Audited,
    holds: &Holds<N>,
    gate: &Gate,
    wait: impl Fn(&dyn Fn() -> bool) -> bool,
) -> bool {
    let is_free = || images.is_idle() && !images.has_passive_root();
    let disarm_and_close = || {
        let Some(vacancy) = holds.vacancy() else { return false };
        gate.shut_if(|| is_free() && images.disarm() && is_free(), || holds.close(vacancy))
    };
    // Waiting helps running code to end, and does nothing for a passive root.
    wait(&|| holds.vacancy().is_some() && images.is_idle()) && !images.has_passive_root() && wait(&disarm_and_close)
}
