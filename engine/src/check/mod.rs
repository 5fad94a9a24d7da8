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

mod child;
mod findings;
mod growth;
mod watch;

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, io};

#[doc(hidden)]
pub use child::serve_if_child;
pub use findings::{Findings, Verdict};
pub use growth::Leak;
use serde::{Deserialize, Serialize};

/// One check, to configure and run. Start from [`Check::new`] or [`Check::this_crate`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// `None` for the crate under test.
    library: Option<PathBuf>,
    /// How many times to load it. The default of 1,100 is past the 1,024 at which a process that
    /// loses a pthread key or a descriptor in each cycle runs out.
    pub cycles: u64,
    /// Whether hooks run. Turn it off to see the roots that they remove.
    pub run_hooks: bool,
    /// How long one cycle may take before it counts as a hang. Default: 60 s.
    pub timeout: Duration,
    /// Where its parents are looked for, after its own folder.
    pub search_path: Vec<PathBuf>,
    /// Accepts a file that other users can write to.
    pub allow_writable: bool,
}

/// Why a check reached no verdict.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// The file is no connector, or does not load.
    #[error("{0}")]
    NotLoaded(String),
    /// The child process could not be built, started or followed.
    #[error("cannot run the check: {0}")]
    Io(#[from] io::Error),
}

impl Check {
    /// A check of the connector at `library`.
    pub fn new(library: impl Into<PathBuf>) -> Self {
        Self { library: Some(library.into()), ..Self::this_crate() }
    }

    /// A check of the crate whose tests are running, which it builds with `cargo build`.
    pub fn this_crate() -> Self {
        Self {
            library: None,
            cycles: 1100,
            run_hooks: true,
            timeout: Duration::from_secs(60),
            search_path: Vec::new(),
            allow_writable: false,
        }
    }

    /// Sets the number of cycles.
    pub fn cycles(self, cycles: u64) -> Self {
        Self { cycles, ..self }
    }

    /// Runs the check from the `#[test]` function `test`, which must be the one that calls this.
    ///
    /// The child process is this test program again, told to run only that test.
    pub fn run_in_test<F>(self, test: F) -> Result<Findings, CheckError> {
        serve_if_child();
        let path = std::any::type_name_of_val(&test);
        let name = path.split_once("::").map_or(path, |(_crate, name)| name);
        let mut command = Command::new(env::current_exe()?);
        command.args([name, "--exact", "--nocapture", "--include-ignored", "--quiet"]);
        self.run(command, |_| {})
    }

    /// Runs the check in `child`, a program that calls `serve_if_child`.
    #[doc(hidden)]
    pub fn run(mut self, child: Command, on_progress: impl FnMut(u64)) -> Result<Findings, CheckError> {
        if self.library.is_none() {
            let folder =
                env::var_os("CARGO_MANIFEST_DIR").ok_or_else(|| io::Error::other("run this through `cargo test`"))?;
            // A connector that this one depends on is built before it.
            let built = crate::cargo::build_libraries(folder.as_ref(), ["--lib", "--quiet"])?.pop();
            self.library =
                Some(built.ok_or_else(|| io::Error::other("this crate has no `crate-type = [\"cdylib\"]`"))?);
        }
        watch::watch(&self, child, on_progress)
    }
}
