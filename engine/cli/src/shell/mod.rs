//! A command's dealings with its shell.

pub mod activity;
pub mod batch;
mod exit;
mod loading;
pub mod places;
mod printing;
mod run;
pub mod signals;
mod summary;
pub mod terminal;
mod values;

pub use exit::Exit;
pub use loading::{Loading, limits, shut_down};
pub use run::Run;
pub use values::{Values, refuse_address};
