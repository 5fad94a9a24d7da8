//! One job file for many tables.

use std::collections::{BTreeMap, BTreeSet};

use crate::hive::cluster;
use crate::mongo::with_client;
use crate::*;

const MIRROR: &str = "path = 'lake/${source.table}'\nmode = 'overwrite'\nreplace = 'table'\n";

/// A new database whose collections each have the numbers up to their position, from 0. Returns the options that reach it.
pub fn database(uri: &str, collections: &[&str]) -> (String, String) {
    let name = unique("shop");
    with_client(uri, async |client| {
        for (count, collection) in (1..).zip(collections) {
            client
                .database(&name)
                .collection(collection)
                .insert_many(numbered(0..count, 1))
                .await?;
        }
        Ok(())
    });
    let options = format!("uri = '{uri}'\ndatabase = '{name}'\n");
    (name, options)
}

/// The exit status, and each table's result.
pub fn by_table(command: &mut Command) -> (i32, BTreeMap<String, Value>) {
    let output = command.output().unwrap();
    let named = |result: Value| {
        (
            result["source_table"]
                .as_str()
                .unwrap_or_else(|| panic!("{result}"))
                .to_owned(),
            result,
        )
    };
    let ended = results(str::from_utf8(&output.stdout).unwrap());
    assert!(!ended.is_empty(), "{output:?}");
    (output.status.code().unwrap(), ended.into_iter().map(named).collect())
}

#[test]
fn any_name_gets_a_folder_of_its_own_and_the_systems_collections_get_none() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let names = [
        "orders",
        "Orders",
        "a/../../b",
        "a b",
        "a_b",
        "_hidden",
        "订单",
        "dt=1",
        "{{ ds }}",
        "*",
        "!x",
    ];
    let (name, source) = database(&uri, &names);
    with_client(&uri, async |client| {
        let database = client.database(&name);
        database.collection("system.js").insert_one(doc! { "_id": "f" }).await?;
        database
            .run_command(doc! { "create": "view", "viewOn": "orders" })
            .await?;
        database.create_collection("empty").await
    });
    let (status, ended) = by_table(
        workspace
            .job(&(source.clone() + "collections = '*'"), MIRROR)
            .arg("--concurrency=2"),
    );
    assert_eq!((status, ended.len()), (0, names.len() + 1), "{ended:?}");
    for (count, name) in (1..).zip(names) {
        let folder = Path::new(ended[name]["table"].as_str().unwrap().strip_prefix("file:").unwrap());
        assert_eq!(folder.parent().unwrap(), workspace.path("lake"));
        assert_eq!(numbers(folder), Vec::from_iter(0..count), "{name}");
    }
    let loaders = BTreeSet::from_iter(ended.values().map(|result| result["release"]["loader"].as_u64()));
    assert_eq!(loaders.len(), ended.len());

    let (_, ended) = by_table(&mut workspace.job(&(source + "collections = ['a*', '!a_*', 'view']"), MIRROR));
    assert_eq!(Vec::from_iter(ended.keys()), ["a b", "a/../../b", "view"]);
}

#[test]
fn a_few_tables_have_settings_of_their_own_and_one_that_fails_stops_no_other() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let (name, source) = database(&uri, &["broken", "events", "orderItems"]);
    let own = "[tables.events]\nsource = { incremental_field = 'n' }\nsink = { mode = 'append', replace = {} }\n\
               [tables.orderItems]\nname = 'order_items'\n\
               [tables.broken.sink]\nsort_by = ['nothing']\n";
    let mut job = workspace.job(&(source + "collections = '*'"), &format!("{MIRROR}{own}"));
    let rows = |ended: BTreeMap<String, Value>| Vec::from_iter(ended.values().map(|result| result["rows"].clone()));
    let (status, ended) = by_table(&mut job);
    assert_contains(&ended["broken"]["error"], &["nothing"]);
    assert_eq!((status, rows(ended)), (2, vec![0.into(), 2.into(), 3.into()]));

    with_client(&uri, async |client| {
        let database = client.database(&name);
        database
            .collection("events")
            .insert_one(doc! { "n": 2_i64, "k": 0_i64 })
            .await?;
        database.collection("new").insert_one(doc! { "n": 0_i64 }).await
    });
    assert_eq!(rows(by_table(&mut job).1), [0, 1, 1, 3]);
    assert_eq!(numbers(&workspace.path("lake/events")), [0, 1, 2]);
    assert_eq!(numbers(&workspace.path("lake/order_items")), [0, 1, 2]);
}

#[test]
fn a_name_that_is_misspelt_or_taken_fails_and_loads_nothing_in_its_place() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let (_, source) = database(&uri, &["events", "orders", "stock", "users"]);
    let own = "[tables.evnets.source]\nincremental_field = 'n'\n[tables.stock]\nname = 'users'\n";
    let (_, ended) = by_table(&mut workspace.job(
        &(source.clone() + "collections = ['*', 'odrers']"),
        &format!("{MIRROR}{own}"),
    ));
    assert_contains(&ended["evnets"]["error"], &["did you mean `events`"]);
    assert_contains(&ended["events"]["error"], &["may be meant for it"]);
    assert_contains(&ended["odrers"]["error"], &["did you mean `orders`"]);
    assert_contains(&ended["stock"]["error"], &["called `users` too"]);
    assert_eq!(
        data_files(&workspace.path("lake")),
        data_files(&workspace.path("lake/orders"))
    );

    workspace.fail(
        &(source.clone() + "collections = 'x*'"),
        MIRROR,
        1,
        &["matches no table, of the 4"],
    );
    workspace.fail(
        &(source.clone() + "collections = '*'"),
        "path = 'one'",
        2,
        &["`${source.table}`"],
    );
    workspace.fail(
        &(source.clone() + "collection = 'orders'"),
        MIRROR,
        2,
        &["`collections`"],
    );
    workspace.fail(
        &(source + "collection = 'order'"),
        "path = 'one'",
        1,
        &["did you mean `orders`?"],
    );
}

#[test]
fn tables_may_share_a_target_unless_one_would_replace_anothers_rows() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = database(&uri, &["a", "b", "c"]).1 + "collections = '*'";
    let loaded = |sink: &str| {
        let (_, ended) = by_table(&mut workspace.job(&source, sink));
        String::from_iter(
            ended
                .into_iter()
                .filter(|(_, result)| result["ok"] == true)
                .map(|(name, _)| name),
        )
    };
    let tagged = "constants = { origin = '${source.table}' }\n";
    assert_eq!(loaded(&format!("{tagged}path = 'all'")), "abc");
    let parted = format!("{tagged}path = 'parted'\npartition_by = ['origin']\nmode = 'overwrite'\n");
    assert_eq!(loaded(&parted), "abc");
    assert_eq!(loaded(&format!("{parted}replace = 'table'")), "");
    assert_eq!(loaded(&format!("{tagged}path = 'all'\nmode = 'overwrite'")), "");
    let by_two = parted.replace("['origin']", "['k', 'origin']");
    assert_eq!(loaded(&format!("{by_two}[tables.b.sink]\nreplace = {{ k = 0 }}")), "");
    assert_eq!(numbers(&workspace.path("all")), numbers(&workspace.path("parted")));
    assert_eq!(
        loaded(&format!("{MIRROR}[tables.a.sink]\npath = 'lake/./b/within'")),
        "c"
    );
    assert_eq!(loaded(&format!("{MIRROR}[tables.a.source]\ncollection = 'b'")), "bc");
    assert_eq!(loaded(&format!("{MIRROR}[tables.a.sink]\npath = 'all/../lake/b'")), "c");
    std::os::unix::fs::symlink("lake/not_yet", workspace.path("link")).unwrap();
    let linked = "[tables.a.sink]\npath = 'link'\n[tables.b.sink]\npath = 'lake/not_yet'";
    assert_eq!(loaded(&format!("{MIRROR}{linked}")), "c");
}

#[test]
fn a_hive_database_is_created_only_on_request_and_not_by_a_dry_run() {
    let (Some((_, metastore)), workspace) = (cluster(), Workspace::new()) else {
        return;
    };
    let source = workspace.export("{\"n\": 1}");
    let sink = format!("metastore = '{metastore}'\ntable = '{}.t'\n", unique("made"));
    let creating = sink.clone() + "create_database = true";
    let planned = results(&run(workspace.job(source, &creating).arg("--dry-run"))).remove(0);
    workspace.fail(source, &sink, 2, &["`create_database = true`"]);
    let table = workspace.result(source, &creating)["table"].clone();
    assert_eq!(workspace.succeed(source, &sink), 1);
    let answer = read_with(
        "hive4-row",
        &[serde_json::json!({ "metastore": metastore, "table": table })],
    )
    .remove(0);
    assert_eq!(answer["rows"], serde_json::json!([[1], [1]]));
    assert_contains(
        &planned["target"]["description"],
        &[&table.as_str().unwrap().replace(".t", ".db/t")],
    );
}
