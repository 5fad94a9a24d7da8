//! Servers that stop in the middle of a job. Each test has servers of its own.

use std::io::Write;
use std::process::{Child, Stdio};

use serde_json::json;
use unmoor_fixtures::host::signal;
use unmoor_servers::Server;
use unmoor_tests::eventually;

use crate::hive::table;
use crate::mongo::{collection, with_client};
use crate::*;

fn start(mut job: Command) -> Child {
    job.stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

#[test]
fn a_cursor_that_expires_freezes_or_loses_its_server_publishes_nothing() {
    let (Some(mut mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let uri = mongod.uri();
    let source = collection(&uri, numbered(0..20_000, 1)) + "columns = { n = 'bigint' }\n";
    // It holds back the second batch, so that the job is caught with the first one staged.
    let on_get_more = |data: Document| {
        let data = Document::from_iter(doc! { "failCommands": ["getMore"] }.into_iter().chain(data));
        with_client(&uri, async |client| {
            client
                .database("admin")
                .run_command(doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": data })
                .await
        });
    };
    let caught = |options: &str| {
        let job = start(workspace.job(&(source.clone() + options), "path = 'out'"));
        eventually(|| !data_files(&workspace.path("out/.unmoor")).is_empty());
        job
    };

    on_get_more(doc! { "errorCode": 43 });
    assert_failed(
        workspace.job(&source, "path = 'out'").output().unwrap(),
        1,
        &["CursorNotFound"],
    );
    on_get_more(doc! { "blockConnection": true, "blockTimeMS": 600_000 });
    assert_failed(
        workspace
            .job(&format!("{source}timeout_seconds = 3"), "path = 'out'")
            .output()
            .unwrap(),
        1,
        &["did not answer within 3s"],
    );
    let impatient = source.replace(&uri, &format!("{uri}&socketTimeoutMS=2500"));
    assert_failed(
        workspace.job(&impatient, "path = 'out'").output().unwrap(),
        1,
        &["did not answer within 2.5s"],
    );
    let cancelled = caught("");
    signal(&cancelled, libc::SIGINT);
    assert_failed(cancelled.wait_with_output().unwrap(), 1, &["cancelled"]);
    let orphaned = caught("");
    mongod.stop();
    assert_failed(orphaned.wait_with_output().unwrap(), 1, &["MongoDB collection"]);
    assert!(!workspace.path("out").exists());
}

#[test]
fn losing_the_datanode_the_namenode_or_the_metastore_leaves_the_old_rows() {
    let (Some(()), Some([namenode, datanode]), workspace) = (has_readers(), or_skip(Server::hdfs()), Workspace::new())
    else {
        return;
    };
    let Some(metastore) = or_skip(Server::metastore(&namenode.uri())) else {
        return;
    };
    let uri = metastore.uri();
    let mut servers = [datanode, namenode, metastore];
    let sink = table(&uri, "orders") + "partition_by = ['k']\ntimeout_seconds = 8\n";
    let patient = sink.replace("= 8", "= 60");
    workspace.succeed(&workspace.dump("old.bson", numbered(0..2, 2)), &patient);

    for (at, cause) in [
        (0, "cannot write hdfs://"),
        (1, "hdfs://"),
        (2, "no metastore answered"),
    ] {
        // The job reads a pipe, and has begun by the time that the pipe has taken this much.
        let mut job = start(workspace.job("path = '/dev/stdin'", &format!("{sink}mode = 'overwrite'")));
        let rows: String = (0..60_000)
            .map(|n| format!("{{\"n\":{n},\"k\":{}}}\n", n % 3))
            .collect();
        job.stdin.as_ref().unwrap().write_all(rows.as_bytes()).unwrap();
        servers[at].stop();
        drop(job.stdin.take());
        assert_failed(job.wait_with_output().unwrap(), 1, &[cause]);

        servers[at].start().unwrap();
        // HDFS takes writes again a moment after its processes answer.
        let probe = format!("path = '{}/probe'\ntimeout_seconds = 8", servers[1].uri());
        eventually(|| {
            workspace
                .job("path = 'old.bson'", &probe)
                .output()
                .unwrap()
                .status
                .success()
        });
    }
    workspace.succeed(&workspace.dump("more.bson", numbered(2..3, 3)), &patient);
    assert_eq!(
        spark(&uri, &["SELECT n, k FROM orders ORDER BY n".to_owned()]),
        [json!([[0, 0], [1, 1], [2, 2]])]
    );
}
