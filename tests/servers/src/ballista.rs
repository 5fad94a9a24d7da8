//! A scheduler and two executors, from `unmoor-cluster local`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// Dropping it ends them, and deletes their files.
pub struct Ballista {
    local: Child,
    folder: TempDir,
    /// The scheduler's.
    pub address: String,
    /// Its process.
    pub scheduler: u32,
    /// Their processes.
    pub executors: [u32; 2],
}

impl Ballista {
    /// `local` is that command, with any options but its port.
    pub fn start(local: &mut Command) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("ballista").tempdir()?;
        let log = folder.path().join("log");
        let local = local.arg("--port=0").env("TMPDIR", folder.path());
        let mut local = local.stdout(Stdio::piped()).stderr(File::create(&log)?).spawn()?;
        let mut lines = BufReader::new(local.stdout.take().expect("it is piped")).lines();
        // Each is "ROLE PROCESS at ADDRESS".
        let mut next = || {
            let line = lines.next()?.ok()?;
            let [_, process, _, address] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((process.parse().ok()?, address.to_owned()))
        };
        let [Some((scheduler, address)), Some((first, _)), Some((second, _))] = [next(), next(), next()] else {
            _ = local.kill().and_then(|()| local.wait());
            return Err(io::Error::other(format!(
                "the cluster did not start:\n{}",
                fs::read_to_string(log)?
            )));
        };
        Ok(Self {
            local,
            folder,
            address,
            scheduler,
            executors: [first, second],
        })
    }

    /// Their `TMPDIR`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// What all three have logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap_or_default()).into_owned()
    }
}

impl Drop for Ballista {
    fn drop(&mut self) {
        // Its children end with it.
        _ = self.local.kill().and_then(|()| self.local.wait());
    }
}
