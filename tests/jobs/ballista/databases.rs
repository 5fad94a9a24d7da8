//! The `adbc` connector on a cluster.

use serde_json::json;

use super::*;
use crate::adbc::Database;

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn a_table_goes_through_each_database_and_the_executors_unload_its_drivers() {
    let databases: Vec<_> = Database::each().collect();
    let cluster = start();
    let workspace = Workspace::new();
    let mut source = databases[0].query("SELECT n FROM generate_series(1, 50000) AS n");
    for database in &databases {
        let table = database.table("table = 'numbers'");
        let job = workspace.write("job.toml", format!("[source]\n{source}\n[sink]\n{table}"));
        assert_eq!(succeeded(&mut submit(&cluster, job)), [50_000]);
        let sums = database.sql(&["SELECT count(DISTINCT n), max(n), count(*) FROM numbers"]);
        assert_eq!(sums, json!([[50_000, 50_000, 50_000]]));
        source = table;
    }
    let job = format!("[source]\n{source}\n[sink]\nconnector = 'hadoop'\npath = 'out'");
    assert_eq!(
        succeeded(&mut submit(&cluster, workspace.write("job.toml", job))),
        [50_000]
    );
    await_release(&cluster);
}
