//! One read sees one collection at one time, whatever its servers do meanwhile. Each test has servers of its own.

use std::process::Stdio;

use mongodb::options::WriteConcern;
use unmoor_fixtures::host::signal;
use unmoor_servers::Server;
use unmoor_tests::eventually;

use crate::marks::{BY_AT, OUT, at};
use crate::mongo::{DATABASE, collection, insert, name, secured, with_client, with_collection};
use crate::resuming::{admin, on_get_more};
use crate::*;

const COLUMNS: &str = "columns = { n = 'bigint' }\n";

pub struct ReplicaSet {
    pub members: Vec<Server>,
    pub uri: String,
}

impl ReplicaSet {
    /// One member for each priority.
    pub fn start(priorities: &[i32]) -> Option<Self> {
        let members: Vec<_> = or_skip(priorities.iter().map(|_| Server::replica()).collect())?;
        let hosts: Vec<_> = members.iter().map(host).collect();
        let listed =
            |(id, priority): (usize, &i32)| doc! { "_id": id as i32, "host": &hosts[id], "priority": priority };
        let listed: Vec<_> = priorities.iter().enumerate().map(listed).collect();
        let settings = doc! { "electionTimeoutMillis": 3000, "heartbeatIntervalMillis": 200, "chainingAllowed": false };
        admin(
            &members[0],
            doc! { "replSetInitiate": { "_id": "tests", "members": listed, "settings": settings } },
        );
        Some(Self {
            members,
            uri: format!("mongodb://{}/?replicaSet=tests", hosts.join(",")),
        })
    }
}

pub fn host(server: &Server) -> String {
    format!("127.0.0.1:{}", server.port())
}

/// Runs a job that writes to `out`, and does `meanwhile` between its first batch and its second.
pub fn interrupted(workspace: &Workspace, job: &mut Command, server: &Server, meanwhile: impl FnOnce()) -> Output {
    on_get_more(
        server,
        doc! { "times": 1 },
        doc! { "blockConnection": true, "blockTimeMS": 3000 },
    );
    let job = job.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| !data_files(&workspace.path("out/.unmoor")).is_empty());
    // So `meanwhile` may take longer than the server waits.
    signal(&job, libc::SIGSTOP);
    meanwhile();
    signal(&job, libc::SIGCONT);
    job.wait_with_output().unwrap()
}

fn hold_back(member: &Server, mode: &str) {
    admin(member, doc! { "configureFailPoint": "stopReplProducer", "mode": mode });
}

#[test]
fn a_member_that_lags_loses_no_document_and_a_write_that_no_majority_has_is_not_loaded() {
    let (Some(set), workspace) = (ReplicaSet::start(&[1, 0, 0]), Workspace::new()) else {
        return;
    };
    let source = format!(
        "uri = '{}'\ndatabase = '{DATABASE}'\ncollection = 'orders'\n{BY_AT}",
        set.uri
    );
    let write = |n: i64, members: u32| {
        let concern = WriteConcern::nodes(members);
        with_collection(&set.uri, &source, async |orders| {
            orders.insert_one(at(n, n)).write_concern(concern).await
        });
    };
    write(0, 3);
    hold_back(&set.members[2], "alwaysOn");
    let anywhere = source.replace(&set.uri, &format!("{}&readPreference=secondary", set.uri));
    for n in 1..7 {
        write(n, 2);
        workspace.result(&anywhere, OUT);
        let loaded = numbers(&workspace.path("out"));
        assert!(loaded.iter().copied().eq(0..loaded.len() as i64), "{loaded:?}");
    }
    workspace.result(&source, OUT);
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..7));

    hold_back(&set.members[1], "alwaysOn");
    write(7, 1);
    let whole = source.replace(BY_AT, COLUMNS);
    assert_eq!(
        [
            workspace.succeed(&source, OUT),
            workspace.succeed(&whole, "path = 'whole'")
        ],
        [0, 7]
    );
    hold_back(&set.members[1], "off");
    write(8, 2);
    workspace.result(&source, OUT);
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..9));
}

#[test]
fn a_filtered_read_gives_each_document_once_while_its_field_is_updated() {
    const COUNT: i64 = 20_000;
    let (Some(set), Some(alone)) = (ReplicaSet::start(&[1]), or_skip(Server::mongod())) else {
        return;
    };
    for (server, uri) in [(&set.members[0], set.uri.clone()), (&alone, alone.uri())] {
        let workspace = Workspace::new();
        let source = collection(&uri, (0..COUNT).map(|n| at(n, n))) + COLUMNS + "filter = '{ at: { $gte: -9 } }'";
        let index = mongodb::IndexModel::builder().keys(doc! { "at": 1 }).build();
        with_collection(&uri, &source, async |orders| orders.create_index(index).await);
        let output = interrupted(&workspace, &mut workspace.job(&source, OUT), server, || {
            // A snapshot still has a document that is deleted meanwhile.
            let deleted = if uri == set.uri { COUNT - 1 } else { COUNT };
            with_collection(&uri, &source, async |orders| {
                orders.delete_one(doc! { "n": deleted }).await?;
                orders
                    .update_many(doc! { "n": { "$lt": 100 } }, doc! { "$set": { "at": COUNT } })
                    .await?;
                orders
                    .update_many(doc! { "n": { "$gte": COUNT - 100 } }, doc! { "$set": { "at": -1 } })
                    .await
            });
        });
        assert!(output.status.success(), "{output:?}");
        assert!(numbers(&workspace.path("out")).into_iter().eq(0..COUNT), "{uri}");
    }
}

#[test]
fn a_split_that_is_tried_again_does_not_read_the_collection_that_has_taken_its_place() {
    let (Some(mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let uri = mongod.uri();
    let source = collection(&uri, numbered(0..40_000, 1)) + COLUMNS + "parallelism = 2\nresume = false";
    let mirror = "path = 'out'\nmode = 'overwrite'\nreplace = 'table'";
    workspace.result(&source, mirror);
    let other = collection(&uri, numbered(0..10, 1));

    on_get_more(
        &mongod,
        "alwaysOn",
        doc! { "blockConnection": true, "blockTimeMS": 3000 },
    );
    let mut job = workspace.job(&source, mirror);
    let job = job
        .arg("--threads=2")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually(|| !data_files(&workspace.path("out/.unmoor")).is_empty());
    let [from, to] = [&other, &source].map(|options| format!("{DATABASE}.{}", name(options)));
    admin(&mongod, doc! { "renameCollection": from, "to": to, "dropTarget": true });
    assert_failed(job.wait_with_output().unwrap(), 1, &["dropped or replaced"]);
    assert_eq!(numbers(&workspace.path("out")).len(), 40_000);
}

#[test]
fn a_user_who_may_only_find_runs_every_job_that_needs_no_more() {
    let (Some((_mongod, root)), workspace) = (secured(), Workspace::new()) else {
        return;
    };
    let all = collection(&root, (0..3).map(|n| at(n, n)));
    let privilege = doc! { "resource": { "db": DATABASE, "collection": name(&all) }, "actions": ["find"] };
    with_client(&root, async |client| {
        let admin = client.database("admin");
        admin
            .run_command(doc! { "createRole": "finder", "privileges": [privilege], "roles": [] })
            .await?;
        admin
            .run_command(doc! { "createUser": "bob", "pwd": "hunter2", "roles": ["finder"] })
            .await
    });
    let source = all.replace("ann:", "bob:");
    for options in ["", "filter = '{ n: { $gte: 0 } }'", "incremental_field = '_id'", BY_AT] {
        assert_eq!(
            workspace.result(&(source.clone() + options), &format!("path = '{}'", unique("out")))["rows"],
            3
        );
    }
    let new = source.clone() + BY_AT;
    workspace.result(&new, OUT);
    insert(&root, &all, [at(3, 1)]);
    assert_eq!(workspace.result(&new, OUT)["rows"], 1);
    workspace.fail(
        &(source + "resume = true"),
        "path = 'other'",
        1,
        &["the privilege `listCollections`"],
    );
}

#[test]
fn a_document_that_changes_between_the_survey_and_the_read_is_loaded_once() {
    const COUNT: i64 = 200_000;
    let (Some(mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let uri = mongod.uri();
    // The first page is read as a range, along an index in which documents move. The last two are read by their ids.
    let document = |n: i64| doc! { "_id": n, "n": n, "at": if n < 70_000 { 0 } else { n }, "state": 1 };
    let source = collection(&uri, (0..COUNT).map(document)) + BY_AT + "filter = '{ state: { $gt: 0 } }'";
    let index = mongodb::IndexModel::builder()
        .keys(doc! { "at": 1, "state": 1 })
        .build();
    with_collection(&uri, &source, async |orders| orders.create_index(index).await);
    let set_state = |ids: [i64; 2], state: i32| {
        let some = doc! { "_id": { "$in": ids.to_vec() } };
        let change = doc! { "$set": { "state": state } };
        with_collection(&uri, &source, async |orders| orders.update_many(some, change).await);
    };
    let output = interrupted(
        &workspace,
        workspace.job(&source, OUT).arg("--threads=1"),
        &mongod,
        || {
            set_state([0, 1], 2);
            set_state([69_999, COUNT - 1], 0);
            insert(
                &uri,
                &source,
                [doc! { "_id": -1_i64, "n": -1_i64, "at": 0, "state": 3 }],
            );
        },
    );
    assert!(output.status.success(), "{output:?}");
    set_state([69_999, COUNT - 1], 1);
    assert_eq!([0; 2].map(|_| workspace.succeed(&source, OUT)), [2, 0]);
    assert!(numbers(&workspace.path("out")).into_iter().eq(-1..COUNT));
}

#[test]
fn a_read_outlasts_the_past_that_its_server_keeps() {
    const COUNT: i64 = 20_000;
    let Some(set) = ReplicaSet::start(&[1]) else { return };
    let source = collection(&set.uri, (0..COUNT).map(|n| at(n, n))) + COLUMNS;
    admin(
        &set.members[0],
        doc! { "setParameter": 1, "minSnapshotHistoryWindowInSeconds": 0 },
    );
    for options in [
        "filter = '{ n: { $gte: 0 } }'",
        "pipeline = '[{ $match: { n: { $gte: 0 } } }]'",
    ] {
        let workspace = Workspace::new();
        let output = interrupted(
            &workspace,
            &mut workspace.job(&(source.clone() + options), OUT),
            &set.members[0],
            || {
                (0..3).for_each(|_| _ = collection(&set.uri, numbered(0..1, 1)));
            },
        );
        assert!(output.status.success(), "{output:?}");
        assert!(numbers(&workspace.path("out")).into_iter().eq(0..COUNT), "{options}");
    }
}

#[test]
fn a_reload_does_not_drop_a_row_whose_document_expires_while_it_runs() {
    const COUNT: i64 = 30_000;
    let (Some(mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let source = collection(&mongod.uri(), (0..COUNT).map(|n| at(n, n))) + BY_AT;
    let day = "path = 'out'\npartition_by = ['dt']\nconstants.dt = 'a'\nmode = 'overwrite'\nreplace.dt = 'a'";
    workspace.result(&source, day);
    insert(&mongod.uri(), &source, [at(COUNT, COUNT)]);
    let output = interrupted(
        &workspace,
        workspace.job(&source, day).arg("--threads=1"),
        &mongod,
        || {
            with_collection(&mongod.uri(), &source, async |orders| {
                orders.delete_one(doc! { "n": COUNT - 1 }).await
            });
        },
    );
    assert_failed(output, 1, &["being loaded again", "nothing is published"]);
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..COUNT));
}
