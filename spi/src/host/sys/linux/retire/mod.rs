//! Ends the threads that a dependency parked for good, if the connector has asked for that.
//!
//! Such a thread is asleep in the kernel, and all that its frames own is about to be swept. So it
//! can leave them without unwinding, provided that it holds nothing outside its loader.
//!
//! 1. **Look.** `/proc` has to show every thread [asleep](sleep) in a waiting call. Until it does,
//!    none is disturbed.
//! 2. **Ask.** Each gets a [signal](signal), and [judges](judge) itself in the handler. It has not
//!    slept anew since the look, and its stack is one waiting function over this loader's frames. Then it
//!    holds no lock of glibc's or the host's, and *freezes* there. Any other returns at once.
//! 3. **Prove.** If all froze, and what each waits for has still not come, none has work and none
//!    can give any. They count as gone for the release's proof. If that fails they *thaw*, and
//!    each waits again. On Arm some are told that a signal came: see `Context::repeat_call`.
//! 4. **Retire.** They stay frozen while finalisers run, since those may follow a pointer to a
//!    waiter's stack. One that a finaliser wakes or joins thaws, and has to end by itself. When none
//!    runs any more, each other returns from its start routine. The gate is shut, so its thread-local
//!    destructors are skipped.
//!
//! A [`FreezeSlot`] is where one thread and the release meet. The release moves it from `Free` to `Asked`,
//! back if no answer comes, and out of `Frozen`. The thread makes the other moves.

mod judge;
mod signal;
mod sleep;
mod slot;

pub(super) use judge::Bounds;
pub(super) use signal::freeze;
pub(super) use slot::FreezeSlot;
