//! sqlite-vec as a plain library, in a SQLite that belongs to the host.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::ensure;
use unmoor_engine::check::{self, Check, Verdict};
use unmoor_engine::{Lease, PlainLibrary};
use unmoor_fixtures::sqlite::{Database, Extension};

/// Prints what `unmoor check --json` would.
pub fn check(library: PathBuf, cycles: u64, reset: bool) -> anyhow::Result<()> {
    check::serve_if_child_with(&search);
    let mut child = Command::new(env::current_exe()?);
    child.args(env::args_os().skip(1));
    let mut check = Check::new(PlainLibrary::new(library)).cycles(cycles);
    check.reset = reset;
    let findings = check.run(child, |_| Ok(()))?;
    println!("{}", serde_json::to_string(&findings)?);
    ensure!(findings.verdict == Verdict::Clean, "it is not clean");
    Ok(())
}

fn search(lease: &Lease) -> Result<(), String> {
    let entry = lease
        .symbol::<Extension>("sqlite3_vec_init")
        .map_err(|error| error.to_string())?;
    let database = lease.tie(Database::in_memory_with(*entry)?);
    let nearest = database.run(
        "CREATE VIRTUAL TABLE points USING vec0(place float[2]);
         INSERT INTO points (rowid, place) VALUES (1, '[0, 0]'), (2, '[3, 4]');
         SELECT rowid FROM points WHERE place MATCH '[3, 3]' AND k = 1",
    )?;
    let is_refused = database.run("SELECT vec_length('no vector')").is_err();
    if nearest == "2" && is_refused {
        Ok(())
    } else {
        Err(format!("it found {nearest}, or took a bad vector"))
    }
}
