//! A loader in a process of its own, as the host sees it.
//!
//! ```text
//! host --- leash --- warden
//!   \                  | fork
//!    `--- bridge --- guest --- whatever it starts
//! ```
//!
//! The host starts its own [`program`] again. That becomes the *warden* before `main` runs, and forks the *guest* while it
//! has one thread. The guest is an ordinary host, which loads the connectors and serves them over the
//! [bridge](crate::interface::bridge).
//!
//! The warden runs no connector's code. It watches the guest's memory, and it ends every process below it when the
//! guest ends, when the host lets go of the leash, or when the host dies. Then it tells the host how the guest ended.
//! So a host needs no signal handler, and works whatever it does about `SIGCHLD`.

mod isolated;
mod process;
pub(super) mod program;
pub(super) mod protocol;
mod warden;

pub(super) use isolated::{Isolated, Order};
pub(super) use warden::become_guest;
