//! To a real metastore and real HDFS, read back by Spark.

use std::io::{Read, Write};

use serde_json::json;
use unmoor_servers::{HDFS, METASTORE, free_port};

use crate::commits::is_killed;
use crate::mongo::{collection, secured};
use crate::*;

pub fn cluster() -> Option<(String, String)> {
    has_readers().and_then(|()| Some((server(HDFS)?, server(METASTORE)?)))
}

pub fn table(metastore: &str, name: &str) -> String {
    format!("metastore = '{metastore}'\ntable = 'default.{name}'\n")
}

#[test]
fn spark_reads_every_type_and_partition_that_came_from_a_secured_mongod() {
    let (Some((_, metastore)), Some((_mongod, uri)), workspace) = (cluster(), secured(), Workspace::new()) else {
        return;
    };
    let [types, parts, typed] = ["types", "parts", "typed"].map(unique);
    // The first of the two addresses is down.
    let failover = format!("thrift://127.0.0.1:{},{metastore}", free_port().unwrap());
    let every = collection(&uri, [every_type()]) + EVERY_COLUMN;
    workspace.succeed(&every, &table(&failover, &types));
    workspace.succeed(
        &every,
        &(table(&metastore, &typed) + "partition_by = ['flag', 'int', 'price', 'day', 'createdAt']"),
    );

    let values = [
        json!("../x"),
        json!("a b}é"),
        json!("\"#%'*/:=?\\{[]^"),
        json!(null),
        json!("plain"),
    ];
    let rows = |base: i64, count| {
        values
            .iter()
            .zip(base..)
            .take(count)
            .map(|(k, n)| doc! { "n": n, "k": bson::serialize_to_bson(k).unwrap() })
            .collect::<Vec<_>>()
    };
    let sink = table(&metastore, &parts) + "partition_by = ['k']\nsort_by = ['n']\n";
    // Four jobs race to create the table and its partitions.
    assert_eq!(
        succeeded(
            workspace
                .job(&(collection(&uri, rows(0, 5)) + "projection = '{ _id: 0 }'"), &sink)
                .args(["--repeat=4", "--concurrency=4"])
        ),
        [5; 4]
    );
    let overwrite = table(&metastore, &parts) + "mode = 'overwrite'";
    workspace.lose(
        "dropped_fields",
        &collection(&uri, rows(10, 2)),
        &overwrite,
        &["no column for `_id`"],
    );

    let expected = [
        ("_id", json!("65a0000000000000000000ff")),
        ("flag", json!(true)),
        ("tiny", json!(-128)),
        ("small", json!(32767)),
        ("`int`", json!(-5)),
        ("`long`", json!(9_007_199_254_740_993_i64)),
        ("`float`", json!(0.5)),
        ("`double`", json!(-1e300)),
        ("string(price)", json!("-19.99")),
        ("string(wide)", json!("1234567890123456789012345678.123456")),
        ("text", json!("né😀")),
        ("code", json!("ab")),
        ("hex(bytes)", json!("00FF")),
        ("uuid", json!("00112233-4455-6677-8899-aabbccddeeff")),
        ("string(before)", json!("1969-12-31 23:59:59.999")),
        ("string(createdat)", json!("2024-02-29 23:30:00.123")),
        ("string(day)", json!("2024-02-29")),
        ("stamp", json!(4_294_967_298_i64)),
        (
            "regex",
            json!(r#"{"$regularExpression":{"pattern":"^a","options":"i"}}"#),
        ),
        ("script", json!("f()")),
        ("least", json!(r#"{"$minKey":1}"#)),
        ("nothing", json!(null)),
        ("to_json(matrix)", json!("[[1,null],[],null]")),
        ("to_json(counts)", json!(r#"{"a":1,"b":null}"#)),
        (
            "to_json(address)",
            json!(r#"{"city":"Oslo","geo":{"lat":59.9},"tags":[{"t":"x"},null]}"#),
        ),
        ("address_geo_lat", json!(59.9)),
        ("get_json_object(whole, '$.address.City')", json!("Oslo")),
    ];
    let (expressions, row): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
    let select = |table| format!("SELECT {} FROM {table}", expressions.join(", "));
    let found = spark(
        &metastore,
        &[
            select(&types),
            select(&typed),
            format!("SELECT k, n, count(*) FROM {parts} GROUP BY k, n ORDER BY n"),
        ],
    );
    assert_eq!(found[..2], [json!([row]), json!([row])]);
    assert_eq!(
        found[2],
        json!([
            [values[2], 2, 4],
            [null, 3, 4],
            ["plain", 4, 4],
            ["../x", 10, 1],
            ["a b}é", 11, 1]
        ])
    );
}

#[test]
fn an_existing_table_gives_its_columns_and_locations_or_is_refused_before_a_row_is_read() {
    let (Some((hdfs, metastore)), workspace) = (cluster(), Workspace::new()) else {
        return;
    };
    let [good, view, bucketed, text, acid] = ["good", "view", "bucketed", "text", "acid"].map(unique);
    spark(
        &metastore,
        &[
            format!(
                "CREATE TABLE {good} (userid INT, absent STRING) PARTITIONED BY (k STRING) STORED AS PARQUET LOCATION '{hdfs}/{good}/a b'"
            ),
            format!("ALTER TABLE {good} ADD PARTITION (k = 'moved') LOCATION '{hdfs}/{good}/elsewhere'"),
            format!("INSERT INTO {good} PARTITION (k = 'moved') VALUES (0, 'old')"),
            format!("ANALYZE TABLE {good} COMPUTE STATISTICS"),
            format!("CREATE VIEW {view} AS SELECT 1 AS n"),
            format!("CREATE TABLE {bucketed} (n INT) CLUSTERED BY (n) INTO 2 BUCKETS STORED AS PARQUET"),
            format!("CREATE TABLE {text} (n INT) STORED AS TEXTFILE"),
        ],
    );
    create_transactional(&metastore, &acid);

    let source = workspace.dump(
        "in.bson",
        [doc! { "userId": 1, "k": "moved" }, doc! { "userId": 2, "k": "new" }],
    );
    for (name, options, cause) in [
        (&*view, "", "is a view"),
        (&bucketed, "", "is bucketed"),
        (&text, "", "is not Parquet"),
        (&acid, "", "is transactional"),
        (&good, "partition_by = ['userid']", "is not the table's"),
    ] {
        assert_failed(
            workspace
                .job("path = 'never-opened.bson'", &(table(&metastore, name) + options))
                .output()
                .unwrap(),
            2,
            &[cause],
        );
    }
    let mismatch = workspace
        .job(
            &format!("{source}columns = {{ userid = 'string', k = 'string' }}"),
            &table(&metastore, &good),
        )
        .output();
    assert_failed(
        mismatch.unwrap(),
        2,
        &["`userid` is string in the job and int in the table"],
    );

    // The folder's `fs.defaultFS` is what makes sense of this path.
    fs::create_dir(workspace.path("conf")).unwrap();
    workspace.write(
        "conf/core-site.xml",
        format!("<configuration><property><name>fs.defaultFS</name><value>{hdfs}</value></property></configuration>"),
    );
    workspace.succeed(
        &source,
        &format!("{}mode = 'overwrite'\nconf_dir = 'conf'", table(&metastore, &good)),
    );
    assert_eq!(
        workspace.succeed(&source, &format!("path = 'hdfs:///{good}/plain'\nconf_dir = 'conf'")),
        2
    );
    let found = spark(
        &metastore,
        &[
            format!("SELECT userid, absent, k, input_file_name() LIKE '%/elsewhere/%' FROM {good} ORDER BY userid"),
            format!("SELECT count(*) FROM parquet.`{hdfs}/{good}/plain`"),
            format!("DESCRIBE TABLE EXTENDED {good}"),
        ],
    );
    assert_eq!(
        found[..2],
        [json!([[1, null, "moved", true], [2, null, "new", false]]), json!([[2]])]
    );
    assert!(!found[2].to_string().contains("1 rows"), "{}", found[2]);
}

#[test]
fn a_kill_before_any_request_leaves_the_old_rows_or_the_new_once_the_next_job_has_run() {
    let (Some((_, metastore)), workspace) = (cluster(), Workspace::new()) else {
        return;
    };
    let old = workspace.dump("old.bson", numbered(0..1, 1));
    let new = workspace.dump("new.bson", numbered(10..12, 2));
    let none = workspace.dump("none.bson", []);
    // A table for each step, so that one Spark session can read them all.
    let mut names = Vec::new();
    for step in 1.. {
        let name = unique("killed");
        names.push(name.clone());
        let sink = table(&metastore, &name) + "partition_by = ['k']\nmode = 'overwrite'";
        workspace.succeed(&old, &sink);
        if !is_killed(&workspace, &mut workspace.job(&new, &sink), step) {
            break;
        }
        workspace.succeed(&none, &table(&metastore, &name));
    }
    let found = spark(
        &metastore,
        &names
            .iter()
            .map(|name| format!("SELECT n FROM {name} ORDER BY n"))
            .collect::<Vec<_>>(),
    );
    // The number of requests varies from run to run, and with it the step that commits.
    let old = json!([[0]]);
    let new = json!([[10], [11]]);
    assert!(found.iter().all(|rows| *rows == old || *rows == new), "{found:?}");
    assert!(
        found[..=20].iter().all(|rows| *rows == old) && found.last() == Some(&new),
        "{found:?}"
    );
}

/// Spark cannot make one, so this is the `create_table_req` that Hive itself would send.
fn create_transactional(metastore: &str, name: &str) {
    const STRING: u8 = 11;
    const STRUCT: u8 = 12;
    let sized = |count: usize, bytes: &[u8]| [&(count as u32).to_be_bytes(), bytes].concat();
    let text = |text: &str| sized(text.len(), text.as_bytes());
    let record = |fields: &[(u8, u8, Vec<u8>)]| {
        fields
            .iter()
            .flat_map(|(id, kind, value)| [&[*kind, 0, *id][..], value].concat())
            .chain([0])
            .collect::<Vec<_>>()
    };
    let list = |kind: u8, items: &[Vec<u8>]| [vec![kind], sized(items.len(), &items.concat())].concat();
    let parameters = [
        vec![STRING, STRING],
        sized(
            2,
            &["transactional", "true", "transactional_properties", "insert_only"]
                .map(text)
                .concat(),
        ),
    ]
    .concat();

    let column = record(&[(1, STRING, text("n")), (2, STRING, text("int"))]);
    let format = text("org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat");
    let storage = record(&[
        (1, 15, list(STRUCT, &[column])),
        (3, STRING, format),
        (7, STRUCT, record(&[])),
    ]);
    let table = record(&[
        (1, STRING, text(name)),
        (2, STRING, text("default")),
        (7, STRUCT, storage),
        (9, 13, parameters),
        (12, STRING, text("MANAGED_TABLE")),
    ]);
    let request = record(&[
        (1, STRUCT, table),
        (9, 15, list(STRING, &[text("HIVEMANAGEDINSERTWRITE")])),
        (10, STRING, text("tests")),
    ]);

    let mut stream = std::net::TcpStream::connect(metastore.trim_start_matches("thrift://")).unwrap();
    stream
        .write_all(
            &[
                vec![0x80, 1, 0, 1],
                text("create_table_req"),
                vec![0; 4],
                record(&[(1, STRUCT, request)]),
            ]
            .concat(),
        )
        .unwrap();
    let mut reply = [0; 29];
    stream.read_exact(&mut reply).unwrap();
    assert_eq!((reply[3], reply[28]), (2, 0), "the reply has an exception");
}
