//! What the commands that run jobs have in common: their flags, their signals and what they print.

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
