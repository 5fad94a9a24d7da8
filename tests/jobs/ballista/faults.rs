//! Processes that die in the middle of a job.

use std::process::{Child, Stdio};

use serde_json::json;
use unmoor_fixtures::host::signal;
use unmoor_servers::Server;
use unmoor_tests::eventually;

use super::*;
use crate::hive::{cluster, table};
use crate::mongo::collection;
use crate::resuming::{admin, on_get_more};

/// Four splits of two replies each.
pub const COUNT: i64 = 48_000;
pub const SPLITS: &str = "parallelism = 4\nresume = false\ncolumns = { n = 'bigint' }\n";

/// A job of which each executor has read some, and waits for more.
pub fn caught(cluster: &Ballista, mongod: &Server, job: &Path) -> Child {
    await_release(cluster);
    on_get_more(
        mongod,
        "alwaysOn",
        doc! { "blockConnection": true, "blockTimeMS": 3000 },
    );
    let client = submit(cluster, job)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually(|| cluster.executors.into_iter().all(has_a_job));
    client
}

/// For the cluster's processes, which are the children of a child.
fn kill(process: u32) {
    run(Command::new("bash").args(["-c", &format!("kill -KILL {process}")]));
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn after_an_executor_is_killed_every_row_is_there_once() {
    let (Some((_, metastore)), Some(mongod), workspace) = (cluster(), or_skip(Server::mongod()), Workspace::new())
    else {
        return;
    };
    let source = collection(&mongod.uri(), numbered(0..COUNT, 1)) + SPLITS;
    // With the query, it also loses what it had shuffled.
    for sql in ["", "sql = 'SELECT DISTINCT n FROM source'\n"] {
        let cluster = start();
        let name = unique("survived");
        let job = fs::read_to_string(workspace.job_file(&source, &table(&metastore, &name))).unwrap();
        let client = caught(&cluster, &mongod, &workspace.write("job.toml", format!("{sql}{job}")));
        // By now it has finished one task, and begun another.
        eventually(|| {
            admin(&mongod, doc! { "currentOp": 1, "op": "getmore" })
                .get_array("inprog")
                .unwrap()
                .len()
                == 2
        });
        std::thread::sleep(std::time::Duration::from_secs(4));
        kill(cluster.executors[0]);
        let output = client.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}\n{}", cluster.log());
        assert!(
            hive_rows(&metastore, &name)
                .into_iter()
                .eq((0..COUNT).map(|n| json!([n]))),
            "{sql}"
        );
        eventually(|| !has_a_job(cluster.executors[1]));
    }
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn without_its_client_or_its_scheduler_a_job_publishes_nothing_and_is_released() {
    let (Some((hdfs, metastore)), Some(mongod)) = (cluster(), or_skip(Server::mongod())) else {
        return;
    };
    let cluster = start();
    let workspace = Workspace::new();
    let name = unique("orphaned");
    let source = collection(&mongod.uri(), numbered(0..COUNT, 1)) + SPLITS;
    let job = workspace.job_file(&source, &table(&metastore, &name));
    let files = || run(unmoor_servers::script().args(["hdfs-dfs", "-ls", "-R", &format!("{hdfs}/warehouse/{name}")]));

    let client = caught(&cluster, &mongod, &job);
    signal(&client, libc::SIGINT);
    assert_failed(client.wait_with_output().unwrap(), 1, &["cancelled"]);

    let mut client = caught(&cluster, &mongod, &job);
    client.kill().and_then(|()| client.wait()).unwrap();

    // As if its machine had vanished: no connection closes.
    let mut client = caught(&cluster, &mongod, &job);
    signal(&client, libc::SIGSTOP);
    await_release(&cluster);
    client.kill().and_then(|()| client.wait()).unwrap();

    let client = caught(&cluster, &mongod, &job);
    kill(cluster.scheduler);
    assert_failed(client.wait_with_output().unwrap(), 1, &["the scheduler"]);
    await_release(&cluster);
    assert!(files().lines().all(|line| line.contains("/.unmoor")));
    assert_failed(
        submit(&cluster, &job).output().unwrap(),
        1,
        &["cannot reach the scheduler"],
    );

    on_get_more(&mongod, "off", doc! {});
    assert_eq!(succeeded(&mut submit(&start(), &job)), [COUNT as u64]);
    assert!(
        hive_rows(&metastore, &name)
            .into_iter()
            .eq((0..COUNT).map(|n| json!([n])))
    );
    assert!(!files().contains("/.unmoor/"));
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn a_job_fails_with_its_last_executor() {
    let (Some(mongod), cluster, workspace) = (or_skip(Server::mongod()), start(), Workspace::new()) else {
        return;
    };
    let job = workspace.job_file(
        &(collection(&mongod.uri(), numbered(0..COUNT, 1)) + SPLITS),
        "path = 'out'",
    );
    let client = caught(&cluster, &mongod, &job);
    cluster.executors.into_iter().for_each(kill);
    assert_failed(client.wait_with_output().unwrap(), 1, &["executor"]);
    assert!(!workspace.path("out").exists());
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn a_task_that_fails_is_tried_again_and_adds_no_row() {
    let (Some(mongod), cluster, workspace) = (or_skip(Server::mongod()), start(), Workspace::new()) else {
        return;
    };
    let job = workspace.job_file(
        &(collection(&mongod.uri(), numbered(0..COUNT, 1)) + SPLITS),
        "path = 'out'",
    );
    on_get_more(&mongod, "alwaysOn", doc! { "errorCode": 43 });
    assert_failed(
        submit(&cluster, &job).output().unwrap(),
        1,
        &["error: job 1: mongo: MongoDB collection", "CursorNotFound"],
    );
    await_release(&cluster);

    on_get_more(&mongod, doc! { "times": 1 }, doc! { "errorCode": 43 });
    assert_eq!(
        results(&run(&mut submit(&cluster, &job)))[0]["counts"],
        json!({ "retried_splits": 1 })
    );
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..COUNT));
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn a_cancelled_query_stops_computing_also_between_two_shuffles() {
    let cluster = start();
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", numbered(0..100_000, 2));
    let job = fs::read_to_string(workspace.job_file(&source, "path = 'out'")).unwrap();
    let sql = "SELECT a.n % 7 AS k, max(md5(CAST(a.n * b.n AS VARCHAR))) AS x FROM source a JOIN source b USING (k) GROUP BY 1";
    let endless = workspace.write("endless.toml", format!("sql = '{sql}'\n{job}"));
    let client = submit(&cluster, endless)
        .arg("--tasks=2")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually(|| cluster.executors.into_iter().any(|executor| busy_ticks(executor) > 400));
    signal(&client, libc::SIGINT);
    assert_failed(client.wait_with_output().unwrap(), 1, &["cancelled"]);

    let all_ticks = || cluster.executors.into_iter().map(busy_ticks).sum::<u64>();
    eventually(|| {
        let before = all_ticks();
        std::thread::sleep(std::time::Duration::from_secs(1));
        all_ticks() - before < 20
    });
    assert_eq!(
        succeeded(&mut submit(&cluster, workspace.job_file(&source, "path = 'out'"))),
        [100_000]
    );
}

/// The hundredths of a second that a process has computed, by the kernel's count.
fn busy_ticks(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    status.split(' ').nth(13).unwrap().parse().unwrap()
}
