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

#[cfg_attr(not(unmoor_isolates), path = "unsupported.rs")]
mod isolated;
mod order;
#[cfg(unmoor_isolates)]
mod process;
#[cfg(unmoor_isolates)]
pub(super) mod program;
#[cfg(unmoor_isolates)]
pub(super) mod protocol;
#[cfg(unmoor_isolates)]
mod request;
#[cfg(unmoor_isolates)]
mod usage;
#[cfg(unmoor_isolates)]
mod warden;

pub(super) use isolated::Isolated;
pub(super) use order::Order;
#[cfg(unmoor_isolates)]
pub(super) use warden::become_guest;
