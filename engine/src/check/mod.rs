//! The leak check: load, exercise and release a connector many times, in a process of its own.
//!
//! It is what `unmoor check` runs. In a connector's own crate:
//!
//! ```no_run
//! use unmoor_engine::check::Check;
//!
//! # /*
//! #[test]
//! # */
//! fn leaves_nothing_behind() {
//!     Check::this_crate().run_in_test(leaves_nothing_behind).unwrap().assert_clean();
//! }
//! ```

mod caller;
mod causes;
mod child;
mod findings;
mod leaks;
mod request;
mod start;
mod watch;

#[doc(hidden)]
pub use child::{serve_if_child, serve_if_child_with};
pub use findings::{Findings, Verdict};
pub use leaks::Leak;
pub use request::{Check, CheckError};
