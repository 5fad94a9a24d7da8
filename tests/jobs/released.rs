//! What earlier releases stored opens whole.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use unmoor_tests::root;

use crate::*;

pub fn fixtures() -> PathBuf {
    root().join("tests/fixtures/released")
}

/// Copies one of that release's folders to `table`, beside its job file and that job's input.
pub fn restore(workspace: &Workspace, folder: &str) {
    _ = fs::remove_dir_all(workspace.path("table"));
    for (from, to) in [(folder, "table"), ("table.toml", "table.toml"), ("rows.json", "rows.json")] {
        run(Command::new("cp").arg("-RT").arg(fixtures().join(from)).arg(workspace.path(to)));
    }
}

fn run_its_job(workspace: &Workspace) {
    assert_eq!(succeeded(unmoor().args(["run", "--json", "--strict"]).arg(workspace.path("table.toml"))), [4]);
}

#[test]
fn its_job_file_appends_to_its_table() {
    let workspace = Workspace::new();
    restore(&workspace, "table");
    run_its_job(&workspace);
    assert_eq!(numbers(&workspace.path("table")), [1, 1, 2, 2, 3, 3, 4, 4]);
    let partitions: BTreeSet<_> = workspace.published().iter().map(|file| file.parent().unwrap().to_owned()).collect();
    assert_eq!(partitions.len(), 3);
}

#[test]
fn its_interrupted_overwrite_is_undone() {
    let workspace = Workspace::new();
    restore(&workspace, "interrupted");
    assert_eq!(numbers(&workspace.path("table")), [3, 10, 11]);
    let staging = fs::read_dir(workspace.path("table/.unmoor")).unwrap().next().unwrap().unwrap().path();
    File::open(staging).unwrap().set_modified(SystemTime::now() - Duration::from_secs(601)).unwrap();
    run_its_job(&workspace);
    assert_eq!(numbers(&workspace.path("table")), [1, 1, 2, 2, 3, 3, 4, 4]);
}
