//! Starting a check.

use std::process::Command;
use std::{env, io};

use super::{Check, CheckError, Findings, serve_if_child, watch};

impl Check {
    /// Runs the check from the `#[test]` function `test`, which must be the one that calls this.
    ///
    /// The child process is this test program again, told to run only that test.
    pub fn run_in_test<F>(self, test: F) -> Result<Findings, CheckError> {
        serve_if_child();
        let path = std::any::type_name_of_val(&test);
        let name = path.split_once("::").map_or(path, |(_crate, name)| name);
        let mut command = Command::new(env::current_exe()?);
        command.args([name, "--exact", "--nocapture", "--include-ignored", "--quiet"]);
        self.run(command, |_| Ok(()))
    }

    /// Runs the check in `child`, a program that calls `serve_if_child`. An error from `on_progress` ends it.
    #[doc(hidden)]
    pub fn run(
        mut self,
        child: Command,
        on_progress: impl FnMut(u64) -> io::Result<()>,
    ) -> Result<Findings, CheckError> {
        if self.library.is_none() {
            let folder =
                env::var_os("CARGO_MANIFEST_DIR").ok_or_else(|| io::Error::other("run this through `cargo test`"))?;
            // A connector that this one depends on is built before it.
            let built = crate::cargo::build_libraries(folder.as_ref(), ["--lib", "--quiet"])?.pop();
            let built = built.ok_or_else(|| io::Error::other("this crate has no `crate-type = [\"cdylib\"]`"))?;
            self.library = Some(built.into());
        }
        watch::watch(&self, child, on_progress)
    }
}
