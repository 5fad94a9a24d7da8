//! From a real mongod.

use bson::{Bson, DateTime};
use mongodb::{Client, Collection};
use serde_json::json;
use unmoor_servers::Server;

use crate::*;

pub const DATABASE: &str = "unmoor_tests";

pub fn with_client<T>(uri: &str, work: impl AsyncFnOnce(Client) -> mongodb::error::Result<T>) -> T {
    let session = async {
        let client = Client::with_uri_str(uri).await?;
        let result = work(client.clone()).await;
        // Its tasks panic if their runtime ends first.
        client.shutdown().immediate(true).await;
        result
    };
    tokio::runtime::Runtime::new().unwrap().block_on(session).unwrap()
}

/// Fills a new collection, and returns the options that read it.
pub fn collection(uri: &str, documents: impl IntoIterator<Item = Document>) -> String {
    let name = unique("orders");
    with_client(uri, async |client| {
        client
            .database(DATABASE)
            .collection::<Document>(&name)
            .insert_many(documents)
            .await
    });
    format!("uri = '{uri}'\ndatabase = '{DATABASE}'\ncollection = '{name}'\n")
}

/// The name of the collection that these options read.
pub fn name(source: &str) -> &str {
    source
        .split_once("collection = '")
        .and_then(|(_, rest)| rest.split('\'').next())
        .unwrap()
}

/// Works on that collection.
pub fn with_collection<T>(
    uri: &str,
    source: &str,
    work: impl AsyncFnOnce(Collection<Document>) -> mongodb::error::Result<T>,
) -> T {
    with_client(uri, async |client| {
        work(client.database(DATABASE).collection(name(source))).await
    })
}

pub fn insert(uri: &str, source: &str, documents: impl IntoIterator<Item = Document>) {
    with_collection(uri, source, async |collection| collection.insert_many(documents).await);
}

/// Inserts what no driver would write: `document`, with other bytes in the place of some.
pub fn insert_raw(uri: &str, source: &str, document: &bson::RawDocument, (some, other): (&[u8; 2], &[u8; 2])) {
    let mut bytes = document.as_bytes().to_vec();
    if let Some(at) = bytes.windows(2).position(|pair| pair == some) {
        bytes[at..at + 2].copy_from_slice(other);
    }
    let document = bson::RawDocumentBuf::from_bytes(bytes).unwrap();
    let insertion = bson::rawdoc! { "insert": name(source), "documents": [document] };
    with_client(uri, async |client| {
        client.database(DATABASE).run_raw_command(insertion).await
    });
}

/// A server of the test's own that wants TLS and a password, and its URI with both.
pub fn secured() -> Option<(Server, String)> {
    let server = or_skip(Server::secure_mongod())?;
    with_client(&server.uri(), async |client| {
        client
            .database("admin")
            .run_command(doc! { "createUser": "ann", "pwd": "hunter2", "roles": ["root"] })
            .await
    });
    let uri = server.uri().replace("://", "://ann:hunter2@");
    Some((server, uri))
}

#[test]
fn a_filter_and_a_projection_are_applied_by_the_server() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(
        &uri,
        (0..10_i64).map(|n| doc! { "n": n, "secret": "x", "at": DateTime::from_millis(n * 86_400_000) }),
    );
    let source = source
        + "filter = '{ n: { $gte: 4 }, at: { $lt: ISODate(\"1970-01-08\") } }'\nprojection = '{ \"n\": 1, \"_id\": 0 }'";
    workspace.succeed(&source, "path = 'out'");
    assert_eq!(numbers(&workspace.path("out")), [4, 5, 6]);
    let columns = &results(&run(workspace.job(&source, "path = 'out'").arg("--dry-run")))[0]["target"]["columns"];
    assert_eq!(columns, &serde_json::json!([{ "name": "n", "type": "bigint" }]));
}

#[test]
fn the_server_sends_no_field_that_the_declared_columns_cannot_match() {
    let (Some(mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let uri = mongod.uri();
    let pad = "x".repeat(10_000);
    let document = |n: i64| doc! { if n < 500 { "n" } else { "N" }: n, "a.b": n, "$odd": 1, "": 1, "pad": &pad };
    let source = collection(&uri, (0..1000).map(document));
    let sent = || {
        let status = with_client(&uri, async |client| {
            client.database("admin").run_command(doc! { "serverStatus": 1 }).await
        });
        status.get_document("network").unwrap().get_i64("bytesOut").unwrap()
    };
    for (column, is_spared) in [
        ("'a.b' = 'bigint'", true),
        ("all = { type = 'string', path = '$' }", false),
    ] {
        let before = sent();
        let source = format!("{source}columns = {{ n = 'bigint', {column} }}");
        succeeded(
            workspace
                .job(&source, "path = 'out'\nmode = 'overwrite'")
                .arg("--strict"),
        );
        assert_eq!(sent() - before < 1_000_000, is_spared, "{column}");
        assert!(numbers(&workspace.path("out")).into_iter().eq(0..1000));
    }
}

#[test]
fn parallel_cursors_return_each_document_once_whatever_the_ids_are() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let id = |n: i64| match (n, n % 6) {
        (0, _) => Bson::MinKey,
        (1, _) => Bson::MaxKey,
        (2, _) => Bson::Null,
        (3, _) => f64::NAN.into(),
        (_, 0) => n.into(),
        (_, 1) => (n as f64 + 0.5).into(),
        (_, 2) => n.to_string().into(),
        (_, 3) => doc! { "part": n }.into(),
        (_, 4) => DateTime::from_millis(n).into(),
        _ => bson::oid::ObjectId::new().into(),
    };
    let source = collection(&uri, (0..3000).map(|n| doc! { "_id": id(n), "n": n }));
    for parallelism in [2, 7, 16] {
        workspace.succeed(
            &format!("{source}parallelism = {parallelism}\ncolumns = {{ n = 'bigint' }}"),
            "path = 'out'\nmode = 'overwrite'",
        );
        assert!(numbers(&workspace.path("out")).into_iter().eq(0..3000), "{parallelism}");
    }
}

#[test]
fn a_missing_collection_and_a_field_after_the_sample_are_errors() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(
        &uri,
        [doc! { "_id": 1, "n": 1 }, doc! { "_id": 2, "n": 2, "late": true }],
    );
    assert_failed(
        workspace
            .job(&source.replace("orders", "odrers"), "path = 'out'")
            .output()
            .unwrap(),
        1,
        &["odrers", "no such collection"],
    );
    assert_failed(
        workspace
            .job(&format!("{source}sample_size = 1"), "path = 'out'")
            .output()
            .unwrap(),
        1,
        &["_id 2: field `late` first shows up"],
    );
    assert_eq!(
        workspace.succeed(&format!("{source}filter = '{{ n: 9 }}'"), "path = 'out'"),
        0
    );
}

#[test]
fn what_the_real_tools_write_gives_the_same_file_as_the_server() {
    let (Some(uri), Some(()), workspace) = (
        server(MONGO),
        or_skip(unmoor_servers::install("mongod")),
        Workspace::new(),
    ) else {
        return;
    };
    // A relaxed export does not tell a small long from an int, and neither do these columns.
    let source = collection(&uri, [every_type()]);
    let parquet = |source: &str| {
        workspace.succeed(&format!("{source}{EVERY_COLUMN}"), "path = 'out'\nmode = 'overwrite'");
        fs::read(&data_files(&workspace.path("out"))[0]).unwrap()
    };
    let expected = parquet(&source);
    let name = source.rsplit('\'').nth(1).unwrap();
    for (tool, flags) in [
        ("mongodump", &["--out=-"][..]),
        ("mongoexport", &[]),
        ("mongoexport", &["--jsonFormat=canonical", "--pretty"]),
        ("mongoexport", &["--jsonArray"]),
    ] {
        let output = unmoor_servers::script()
            .args(["tool", tool, "--uri", &uri, "--db", DATABASE, "--collection", name])
            .args(flags)
            .output()
            .unwrap();
        workspace.write("export", output.stdout);
        assert!(parquet("path = 'export'\n") == expected, "{tool} {flags:?}");
    }
}

#[test]
fn a_password_may_come_from_the_environment_and_a_wrong_one_is_not_printed() {
    let (Some((_server, uri)), workspace) = (secured(), Workspace::new()) else {
        return;
    };
    let source = collection(&uri, numbered(0..3, 1)).replace(":hunter2", "") + "password_env = 'PASSWORD'";
    let job = |password| {
        let mut job = workspace.job(&source, "path = 'out'");
        job.env("PASSWORD", password).env("RUST_LOG", "trace");
        job
    };
    assert_eq!(succeeded(job("hunter2").arg("--repeat=3")), [3; 3]);
    assert!(!assert_failed(job("hunter3").output().unwrap(), 1, &["Authentication failed"]).contains("hunter"));
}

#[test]
fn connection_strings_work_as_people_copy_them() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(&uri, numbered(0..3, 1));
    let with = |options: &str| {
        source.replace(
            &uri,
            &format!("{uri}{}{options}", if uri.contains('?') { '&' } else { '?' }),
        )
    };
    let compressed = |name: &str| {
        let status = with_client(&uri, async |client| {
            client.database("admin").run_command(doc! { "serverStatus": 1 }).await
        });
        Bson::from(status).into_relaxed_extjson()["network"]["compression"][name]["compressor"]["bytesIn"]
            .as_u64()
            .unwrap()
    };
    for name in ["zlib", "snappy", "zstd"] {
        let before = compressed(name);
        succeeded(
            workspace
                .job(&with(&format!("compressors={name}")), "path = 'out'")
                .arg("--strict"),
        );
        assert!(compressed(name) > before, "{name}");
    }
    let usual = "uuidRepresentation=standard&socketTimeoutMS=60000&timeoutMS=50000&maxPoolSize=0&3t.uriVersion=3";
    assert_eq!(
        succeeded(workspace.job(&with(usual), "path = 'out'").arg("--strict")),
        [3]
    );
    workspace.fail(
        &with("uuidRepresentation=javaLegacy"),
        "path = 'out'",
        2,
        &["set `legacy_uuid`"],
    );
    workspace.fail(
        &with("maxConnecting=0"),
        "path = 'out'",
        2,
        &["`uri` is refused", "maxConnecting"],
    );
    let wishes = "tsl=true useSSL=true ssl_enabled=1 security=tls appName=a?tls=1";
    for misspelt in wishes.split(' ') {
        workspace.fail(&with(misspelt), "path = 'out'", 2, &["`uri` in [source]"]);
    }
    let unsafe_to_ignore = with("tls=maybe").replace("://", "://ann:hunter2@");
    assert!(
        !assert_failed(
            workspace.job(&unsafe_to_ignore, "path = 'out'").output().unwrap(),
            2,
            &["`tls`"]
        )
        .contains("hunter2")
    );
}

#[test]
fn a_string_that_is_not_utf8_is_one_bad_value() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(&uri, [doc! { "_id": 1, "n": 1, "name": "a" }]);
    let bytes = doc! { "_id": 2, "n": 2, "name": "gr~n" }.to_vec().unwrap();
    let garbled = bytes
        .into_iter()
        .map(|byte| if byte == b'~' { 0xfc } else { byte })
        .collect();
    // As a command, since the driver's own inserts would check the string.
    let mut command = bson::rawdoc! { "insert": source.rsplit('\'').nth(1).unwrap() };
    command.append(
        bson::cstr!("documents"),
        bson::rawbson!([bson::RawDocumentBuf::from_bytes(garbled).unwrap()]),
    );
    with_client(&uri, async |client| {
        client.database(DATABASE).run_raw_command(command).await
    });

    assert_failed(
        workspace.job(&source, "path = 'out'").output().unwrap(),
        1,
        &["_id 2: field `name`", "not UTF-8"],
    );
    for (options, rows) in [
        ("on_bad_value = 'skip'\nmax_bad_documents = 1", 1),
        ("on_bad_value = 'null'", 2),
        ("columns = { name = 'binary' }", 2),
    ] {
        assert_eq!(
            workspace.succeed(&format!("{source}{options}"), "path = 'out'\nmode = 'overwrite'"),
            rows,
            "{options}"
        );
    }
}

#[test]
fn a_time_series_is_read_from_the_server_and_its_dump_is_refused() {
    let (Some(uri), Some(()), workspace) = (
        server(MONGO),
        or_skip(unmoor_servers::install("mongod")),
        Workspace::new(),
    ) else {
        return;
    };
    let name = unique("series");
    with_client(&uri, async |client| {
        let database = client.database(DATABASE);
        database
            .run_command(doc! { "create": &name, "timeseries": { "timeField": "at" } })
            .await?;
        database
            .collection(&name)
            .insert_many((0..50_i64).map(|n| doc! { "at": DateTime::from_millis(n), "n": n }))
            .await
    });
    assert_eq!(
        workspace.succeed(
            &format!("uri = '{uri}'\ndatabase = '{DATABASE}'\ncollection = '{name}'"),
            "path = 'out'"
        ),
        50
    );
    let dump = [
        "tool",
        "mongodump",
        "--uri",
        &uri,
        "--db",
        DATABASE,
        "--collection",
        &name,
        "--out",
    ];
    run(unmoor_servers::script().args(dump).arg(workspace.path("dump")));
    let source = format!("path = 'dump/{DATABASE}/system.buckets.{name}.bson'");
    assert_failed(
        workspace.job(&source, "path = 'none'").output().unwrap(),
        1,
        &["time-series", "from the server"],
    );
    workspace.warned(
        &format!("path = 'dump/{DATABASE}/{name}.metadata.json'"),
        "path = 'indexes'",
        &["list of indexes"],
    );
}

#[test]
fn a_pipeline_is_a_source_also_of_only_what_is_new() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let orders = collection(&uri, numbered(0..6, 2));
    let sums = "pipeline = '[{ $group: { _id: \"$k\", n: { $sum: \"$n\" } } }, { $sort: { _id: -1 } }]'\n";
    assert_eq!(
        workspace.printed(&(orders.clone() + sums)),
        [json!({ "_id": 1, "n": 9 }), json!({ "_id": 0, "n": 6 })]
    );
    workspace.fail(
        &(orders.clone() + "pipeline = '[{ $sideways: 1 }]'"),
        "path = 'out'",
        1,
        &["$sideways"],
    );

    let new_sums = format!("{orders}{sums}incremental_field = 'n'");
    workspace.succeed(&new_sums, "path = 'out'");
    insert(&uri, &orders, numbered(6..9, 2));
    workspace.succeed(&new_sums, "path = 'out'");
    assert_eq!(numbers(&workspace.path("out")), [6, 7, 9, 14]);
}
