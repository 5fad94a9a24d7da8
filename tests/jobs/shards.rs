//! Behind a real mongos, with two shards.

use mongodb::options::WriteConcern;
use unmoor_servers::Server;

use crate::marks::{BY_AT, OUT};
use crate::mongo::{DATABASE, insert, with_collection};
use crate::replicas::{host, interrupted};
use crate::resuming::{admin, on_get_more};
use crate::*;

const COUNT: i64 = 30_000;
const COLUMNS: &str = "columns = { n = 'bigint' }\n";
const MIRROR: &str = "path = 'out'\nmode = 'overwrite'";

/// A replica set of one member, and how a router names it.
fn member(set: &str, role: &str) -> Option<(Server, String)> {
    let server = or_skip(Server::shard(set, role))?;
    let members = [doc! { "_id": 0, "host": host(&server) }].to_vec();
    admin(
        &server,
        doc! { "replSetInitiate": { "_id": set, "configsvr": role == "configsvr", "members": members } },
    );
    let name = format!("{set}/{}", host(&server));
    Some((server, name))
}

#[test]
fn no_row_is_lost_to_a_resumed_read_a_moved_chunk_or_an_id_that_two_shards_have() {
    let sets = [("settings", "configsvr"), ("left", "shardsvr"), ("right", "shardsvr")];
    let [Some(settings), Some(left), Some(right)] = sets.map(|(set, role)| member(set, role)) else {
        return;
    };
    let mongos = Server::mongos(&settings.1).unwrap();
    let workspace = Workspace::new();
    let uri = mongos.uri();
    let namespace = format!("{DATABASE}.orders");
    let move_chunk = |k: i32, to: &str, waits: bool| {
        admin(
            &mongos,
            doc! { "moveChunk": &namespace, "find": { "k": k }, "to": to, "_waitForDelete": waits },
        );
    };
    for (_, name) in [&left, &right].iter() {
        _ = admin(&mongos, doc! { "addShard": name });
    }
    admin(&mongos, doc! { "balancerStop": 1 });
    admin(&mongos, doc! { "enableSharding": DATABASE, "primaryShard": "left" });
    admin(&mongos, doc! { "shardCollection": &namespace, "key": { "k": 1 } });
    for k in [1, 2].iter() {
        _ = admin(&mongos, doc! { "split": &namespace, "middle": { "k": k } });
    }
    move_chunk(1, "right", true);

    // Both shards have most ids, so that a batch ends between two documents with one.
    let source = format!("uri = '{uri}'\ndatabase = '{DATABASE}'\ncollection = 'orders'\n");
    let document = |n: i64| match n {
        _ if n >= COUNT - 2000 => doc! { "_id": n, "k": 2, "n": n, "at": n },
        _ => doc! { "_id": (n + 1) / 2, "k": n % 2, "n": n, "at": n },
    };
    with_collection(&uri, &source, async |orders| {
        orders
            .insert_many((0..COUNT).map(document))
            .ordered(false)
            .write_concern(WriteConcern::majority())
            .await
    });
    let assert_whole = |what: &str| assert!(numbers(&workspace.path("out")).into_iter().eq(0..COUNT), "{what}");

    on_get_more(&mongos, "alwaysOn", doc! { "errorCode": 43 });
    for options in ["resume = true", "parallelism = 2"] {
        let result = workspace.result(&format!("{source}{COLUMNS}{options}"), MIRROR);
        assert!(result["counts"]["resumed_reads"].as_u64() > Some(0), "{result}");
        assert_whole(options);
    }
    on_get_more(&mongos, "off", doc! {});

    let mut job = workspace.job(&format!("{source}{COLUMNS}parallelism = 2"), MIRROR);
    let output = interrupted(&workspace, job.arg("--threads=1"), &mongos, || {
        move_chunk(2, "right", false)
    });
    assert!(output.status.success(), "{output:?}");
    assert_whole("a moved chunk");

    on_get_more(&mongos, doc! { "times": 1 }, doc! { "errorCode": 43 });
    for options in ["incremental_field = '_id'", "filter = '{ n: { $gte: 0 } }'"] {
        fs::remove_dir_all(workspace.path("out")).unwrap();
        let anywhere = source.replace(&uri, &format!("{uri}&readPreference=secondaryPreferred"));
        workspace.result(&format!("{anywhere}{COLUMNS}{options}"), OUT);
        assert_whole(options);
    }

    fs::remove_dir_all(workspace.path("out")).unwrap();
    workspace.result(&(source.clone() + BY_AT), OUT);
    insert(&uri, &source, [doc! { "_id": 0, "k": 1, "n": -1_i64, "at": 5 }]);
    workspace.result(&(source + BY_AT), OUT);
    assert!(numbers(&workspace.path("out")).into_iter().eq(-1..COUNT));
}
