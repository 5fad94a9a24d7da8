//! A read in the order of `_id` outlasts its cursor. Each test has servers of its own.

use std::process::{Child, Stdio};

use bson::Bson;
use mongodb::options::WriteConcern;
use serde_json::json;
use unmoor_servers::Server;
use unmoor_tests::eventually;

use crate::mongo::{DATABASE, collection, insert, name, with_client, with_collection};
use crate::replicas::ReplicaSet;
use crate::*;

/// Three replies.
const COUNT: i64 = 20_000;
const COLUMNS: &str = "columns = { n = 'bigint' }\n";
const OVERWRITE: &str = "path = 'out'\nmode = 'overwrite'";

/// With `_id`s of three types, in another order than they are stored in.
fn documents() -> impl Iterator<Item = Document> {
    let id = |n: i64| [Bson::from(-n), format!("${n}").into(), doc! { "n": n }.into()][n as usize % 3].clone();
    (0..COUNT).map(move |n| doc! { "_id": id(n), "n": n })
}

pub fn admin(server: &Server, command: Document) -> Document {
    with_client(&server.uri(), async |client| {
        client.database("admin").run_command(command).await
    })
}

pub fn on_get_more(server: &Server, mode: impl Into<Bson>, mut data: Document) {
    data.extend(doc! { "failCommands": ["getMore"], "appName": "unmoor" });
    admin(
        server,
        doc! { "configureFailPoint": "failCommand", "mode": mode.into(), "data": data },
    );
}

/// A job that has its first reply, and waits for the second.
fn caught(workspace: &Workspace, server: &Server, source: &str) -> Child {
    on_get_more(
        server,
        "alwaysOn",
        doc! { "blockConnection": true, "blockTimeMS": 600_000 },
    );
    let job = workspace
        .job(source, OVERWRITE)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually(|| !data_files(&workspace.path("out/.unmoor")).is_empty());
    job
}

#[test]
fn a_read_goes_on_at_the_new_primary_with_no_row_twice() {
    let (Some(ReplicaSet { mut members, uri }), workspace) = (ReplicaSet::start(&[1, 1, 1]), Workspace::new()) else {
        return;
    };
    let source = format!("uri = '{uri}'\ndatabase = '{DATABASE}'\ncollection = 'orders'\nresume = true\n{COLUMNS}");
    with_collection(&uri, &source, async |orders| {
        orders
            .insert_many(documents())
            .write_concern(WriteConcern::nodes(3))
            .await
    });

    let is_primary = |member: &&mut Server| {
        admin(member, doc! { "hello": 1 })
            .get_bool("isWritablePrimary")
            .unwrap()
    };
    let primary = members.iter_mut().find(is_primary).unwrap();
    let job = caught(&workspace, primary, &source);
    primary.stop();
    let output = job.wait_with_output().unwrap();
    let result = results(str::from_utf8(&output.stdout).unwrap()).remove(0);
    assert!(
        result["counts"]["resumed_reads"].as_u64() > Some(0) && result["release"]["outcome"] == "unloaded",
        "{result}"
    );
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..COUNT));
}

#[test]
fn a_lost_connection_or_cursor_is_outlasted_and_a_replaced_collection_is_not() {
    let (Some(mut mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let uri = mongod.uri();
    let source = collection(&uri, documents()) + COLUMNS;
    // Every cursor breaks after its first reply.
    for (options, fault) in [
        ("resume = true", doc! { "closeConnection": true }),
        (
            "resume = true\nfilter = '{ n: { $gte: 0 } }'",
            doc! { "errorCode": 189 },
        ),
        ("parallelism = 2", doc! { "errorCode": 43 }),
    ] {
        on_get_more(&mongod, "alwaysOn", fault);
        let counts = workspace.result(&(source.clone() + options), OVERWRITE)["counts"].take();
        assert!(counts["resumed_reads"].as_u64() > Some(0), "{counts}");
        assert!(numbers(&workspace.path("out")).into_iter().eq(0..COUNT), "{options}");
    }
    let by_id = collection(&uri, (0..COUNT).map(|n| doc! { "_id": n, "n": n })) + COLUMNS + "incremental_field = '_id'";
    assert_eq!(
        workspace.result(&by_id, "path = 'new'")["counts"],
        json!({ "resumed_reads": 2 })
    );
    assert!(numbers(&workspace.path("new")).into_iter().eq(0..COUNT));

    workspace.fail(
        &format!("{by_id}\npipeline = '[{{ $sort: {{ n: -1 }} }}]'"),
        "path = 'piped'",
        1,
        &["CursorNotFound"],
    );

    let resuming = source.clone() + "resume = true";
    on_get_more(
        &mongod,
        doc! { "times": 1 },
        doc! { "blockConnection": true, "blockTimeMS": 5000 },
    );
    assert_eq!(
        workspace.result(&format!("{resuming}\ntimeout_seconds = 3"), OVERWRITE)["counts"],
        json!({ "resumed_reads": 1 })
    );
    on_get_more(&mongod, "alwaysOn", doc! { "errorCode": 13 });
    workspace.fail(&resuming, OVERWRITE, 1, &["Unauthorized"]);
    with_client(&uri, async |client| {
        client
            .database(DATABASE)
            .run_command(doc! { "create": "view", "viewOn": name(&source) })
            .await
    });
    workspace.fail(
        &resuming.replace(name(&source), "view"),
        OVERWRITE,
        1,
        &["`resume` needs an index on `_id`"],
    );

    let job = caught(&workspace, &mongod, &resuming);
    with_collection(&uri, &source, async |orders| orders.drop().await);
    insert(&uri, &source, numbered(0..1, 1));
    admin(&mongod, doc! { "fsync": 1 });
    mongod.stop();
    mongod.start().unwrap();
    assert_failed(
        job.wait_with_output().unwrap(),
        1,
        &["dropped or replaced while it was read"],
    );
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..COUNT));
}
