//! A command's dealings with its shell.

mod exit;
mod loading;
pub mod places;
mod run;
pub mod signals;
pub mod terminal;
mod values;

pub use exit::Exit;
pub use loading::Loading;
pub use run::Run;
pub use values::Values;
