//! The flags that describe a library which was not written for Unmoor.

use std::path::Path;

use unmoor::shell::places;
use unmoor_engine::PlainLibrary;

#[derive(clap::Args, Default, PartialEq)]
#[command(
    next_help_heading = "For a library with no hooks of its own (each function takes no arguments, and its result is ignored)"
)]
pub struct Plain {
    /// Call this function at each load (may be repeated)
    #[arg(long, value_name = "FUNCTION")]
    init: Vec<String>,
    /// Call this function as typical work, between load and release (may be repeated)
    #[arg(long, value_name = "FUNCTION")]
    call: Vec<String>,
    /// Call this function at each release (may be repeated)
    #[arg(long, value_name = "FUNCTION")]
    hook: Vec<String>,
    /// After the hooks, end the library's threads if all of them are waiting
    #[arg(long)]
    retire_threads: bool,
    /// Say that its callers free and close nothing that it has made
    #[arg(long)]
    sweep_all: bool,
    /// Share this library that it uses with the process (may be repeated)
    #[arg(long, value_name = "LIB.so")]
    vouch: Vec<String>,
}

impl Plain {
    /// The library that `argument` names. If that is a connector, the flags add to what it declares.
    pub fn describe(&self, argument: &Path) -> PlainLibrary {
        let mut library = PlainLibrary::new(places::library(argument));
        library = self.init.iter().fold(library, PlainLibrary::init);
        library = self.call.iter().fold(library, PlainLibrary::exercise);
        library = self.hook.iter().fold(library, PlainLibrary::hook);
        library = self.vouch.iter().fold(library, PlainLibrary::vouch);
        if self.retire_threads {
            library = library.retire_threads();
        }
        if self.sweep_all {
            library = library.sweep_all();
        }
        library
    }
}
