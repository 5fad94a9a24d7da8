//! Futures and streams across images.
//!
//! An `async` method is an ordinary one that returns a *task*: a future or a stream that stays with
//! the callee, behind a function to poll it and one to free it. The caller's executor does the
//! polling, so nothing runs ahead of it, and freeing the task cancels it there and then.
//!
//! **Who holds the callee.** The task of a call borrows the caller's handle and its arguments, as
//! the method's own future would. A stream that outlives its call is [`Items`], whose task belongs
//! to an object of its own. So does the task of a `'static` future.
//!
//! **Wakers.** No `Waker` crosses, since executors and reactors keep stale ones for as long as they like.
//!
//! ```text
//! callee's reactor -> Relay -> WeakWaker -> | caller's gate | -> Slot -> caller's executor
//! ```
//!
//! 1. The callee's future sees only a waker of the callee's own, a `Relay`. That is made when the
//!    future first keeps it, so a call that is ready at once has none.
//! 2. The relay asks the caller for a `WeakWaker`. That leads to a `Slot` in the caller's memory,
//!    which has the waker of the latest poll. No lock is held while one wakes.
//! 3. Freeing the task empties the relay. A copy that the callee keeps then does nothing, and has
//!    nothing of the caller's.
//! 4. A caller that is an image is entered only through its gate, which holds it for just that
//!    wake, and lets none in once it is closing.
//!
//! Only its caller can free the task of a call, since what it borrows may be gone otherwise. So a call that an
//! image has left pending is a root.

mod items;
mod open;
mod polled;
mod task;
mod waker;

pub use items::{Items, OwnedFuture};
pub use open::{OpenCall, Scope, at_once};
pub use task::{Started, is_send, pause, start_future, start_made_future, start_stream};
#[cfg(unmoor_isolates)]
pub(super) use {items::OwnsTask, waker::CalleesEnd, waker::CallersEnd};
