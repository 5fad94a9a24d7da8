//! One module for each subcommand.

pub mod check;
pub mod init;
pub mod inspect;
pub mod install;
pub mod mend;
pub mod new;
mod plain;
mod secrets;
pub mod serve;
pub mod submit;
