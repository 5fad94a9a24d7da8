//! A Kerberos client on MIT's GSSAPI library.
//!
//! The library is opened at its first use. So it takes no headers to build, and a machine needs it
//! only for a job that logs in.

#![allow(unsafe_code)]

mod api;
mod context;
mod login;

pub use context::Context;
pub use login::Login;
