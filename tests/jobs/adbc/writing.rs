//! The sink.

use std::process::Stdio;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use unmoor_records::Sink;
use unmoor_tests::eventually;

use super::*;

const ORDERS: &str = r#"{"id": {"$numberLong": "9007199254740993"}, "price": {"$numberDecimal": "-19.90"}, "name": "né😀", "ok": true, "paid": {"$date": "2024-02-29T23:30:00.123Z"}, "bytes": {"$binary": {"base64": "AP8=", "subType": "00"}}, "tags": ["a", null], "address": {"city": "Oslo", "floors": [[1], []]}}
{"id": 2}"#;

const ORDER_COLUMNS: &str = "[source.columns]\nid = 'bigint'\nprice = 'decimal(10,2)'\nname = 'string'\nok = 'boolean'\npaid = 'timestamp'\n\
                             bytes = 'binary'\ntags = 'array<string>'\naddress = 'struct<city:string,floors:array<array<int>>>'";

/// What each database's own client finds of the first order.
fn first_order(kind: &str) -> Value {
    let address = json!({ "city": "Oslo", "floors": [[1], []] });
    match kind {
        "sqlite" => json!([[
            9007199254740993_i64,
            "-19.90",
            "né😀",
            1,
            "2024-02-29T23:30:00.123000Z",
            "b'\\x00\\xff'",
            "[\"a\",null]",
            address.to_string()
        ]]),
        _ => json!([[
            9007199254740993_i64,
            "-19.90",
            "né😀",
            true,
            "2024-02-29 23:30:00.123+00",
            "b'\\x00\\xff'",
            ["a", null],
            address
        ]]),
    }
}

const FIRST_ORDER: &str =
    r#"SELECT id, price, name, ok, CAST(paid AS TEXT), bytes, tags, address FROM "Odd ""name"";" WHERE id > 2"#;
const ODD_TABLE: &str = r#"table = 'Odd "name";'"#;

#[test]
fn documents_reach_each_database_with_their_values() {
    for database in Database::each() {
        let source = database.export(ORDERS) + ORDER_COLUMNS;
        assert_eq!(database.succeed(&source, &database.table(ODD_TABLE)), 2);
        assert_eq!(
            database.sql(&[FIRST_ORDER]),
            first_order(database.kind),
            "{}",
            database.kind
        );
        assert_eq!(database.succeed(&source, &database.table(ODD_TABLE)), 2);
        assert_eq!(
            database.sql(&[r#"SELECT count(*), count(address) FROM "Odd ""name"";""#]),
            json!([[4, 2]])
        );
    }
}

#[test]
fn a_collection_on_a_server_goes_to_each_database() {
    let Some(uri) = server(MONGO) else { return };
    let collection = unique("adbc");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async {
        let client = mongodb::Client::with_uri_str(&uri).await.unwrap();
        client
            .database("tests")
            .collection(&collection)
            .insert_many(numbered(0..20_000, 7))
            .await
            .unwrap();
    });
    let source = format!("connector = 'mongo'\nuri = '{uri}'\ndatabase = 'tests'\ncollection = '{collection}'");
    for database in Database::each() {
        assert_eq!(database.succeed(&source, &database.table("table = 't'")), 20_000);
        assert_eq!(
            database.sql(&["SELECT count(DISTINCT _id), CAST(sum(n) AS BIGINT) FROM t"]),
            json!([[20_000, 199_990_000]])
        );
    }
}

#[test]
fn a_table_goes_from_one_database_to_another() {
    let Some(duckdb) = Database::new("duckdb") else { return };
    let Some(postgres) = Database::new("postgres") else {
        return;
    };
    let sqlite = Database::new("sqlite").unwrap();
    duckdb.succeed(&(duckdb.export(ORDERS) + ORDER_COLUMNS), &duckdb.table(ODD_TABLE));
    for target in [&postgres, &sqlite] {
        assert_eq!(target.succeed(&duckdb.table(ODD_TABLE), &target.table(ODD_TABLE)), 2);
        assert_eq!(target.sql(&[FIRST_ORDER]), first_order(target.kind));
    }
    // The way back converts JSON to a struct nowhere, so the table is made anew. Then each copies within itself.
    duckdb.succeed(
        &postgres.table(ODD_TABLE),
        &duckdb.table(&format!("{ODD_TABLE}\nmode = 'recreate'")),
    );
    let mut expected = first_order("duckdb");
    expected[0][7] = json!(r#"{"city": "Oslo", "floors": [[1], []]}"#);
    assert_eq!(duckdb.sql(&[FIRST_ORDER]), expected);
    for database in [duckdb, postgres, sqlite] {
        assert_eq!(
            database.succeed(&database.table(ODD_TABLE), &database.table(ODD_TABLE)),
            2
        );
    }
}

#[test]
fn a_value_that_the_table_would_change_fails_the_job_by_its_column() {
    for database in Database::each() {
        let cases: &[_] = match database.kind {
            "postgres" => &[
                ("NUMERIC(5,2)", r#"{"$numberDecimal": "1.234"}"#),
                ("FLOAT8", r#"{"$numberLong": "9007199254740993"}"#),
                ("VARCHAR(3)", r#""abcd""#),
                ("TIMESTAMPTZ(0)", r#"{"$date": "2024-01-01T00:00:00.5Z"}"#),
                ("TEXT", r#""a\u0000b""#),
                ("UUID", r#""no uuid""#),
                ("CHAR(3)", r#""abcd""#),
                ("BOOLEAN", "2"),
            ],
            "sqlite" => &[
                ("INTEGER", r#""007""#),
                ("REAL", r#"{"$numberDouble": "NaN"}"#),
                ("NUMERIC", r#"{"$numberDecimal": "1.2345678901234567891"}"#),
            ],
            _ => &[
                ("INTEGER", "1.5"),
                ("DATE", r#"{"$date": "2024-01-01T12:00:00Z"}"#),
                ("STRUCT(a INT)", r#"{"a": 1, "b": 2}"#),
            ],
        };
        for (number, (sql_type, value)) in cases.iter().enumerate() {
            database.sql(&[&format!("CREATE TABLE t{number} (fine INT, odd {sql_type})")]);
            let source = database.export(&format!(r#"{{"fine": 1, "odd": {value}}}"#));
            database.fail(
                &source,
                &database.table(&format!("table = 't{number}'")),
                2,
                &["column `odd`"],
            );
            assert_eq!(
                database.sql(&[&format!("SELECT count(*) FROM t{number}")]),
                json!([[0]]),
                "{sql_type}"
            );
        }
    }
}

#[test]
fn a_value_that_the_table_can_hold_is_converted_to_its_type() {
    let amount = r#"{"$numberDecimal": "1234567.89"}"#;
    for database in Database::each() {
        let cases: &[_] = match database.kind {
            "postgres" => &[
                ("NUMERIC(10,2)", r#""3.5""#, "3.50"),
                ("NUMERIC", "0.30000000000000004", "0.30000000000000004"),
                ("NUMERIC", "0.000001", "0.000001"),
                ("FLOAT8", amount, "1234567.89"),
                ("CHAR(5)", "12", "12"),
                ("MONEY", "5", "$5.00"),
                ("TIMESTAMP", r#""2024-03-01 10:00:00""#, "2024-03-01 10:00:00"),
                ("BOOLEAN", "1", "true"),
                ("CHAR(5)", r#""ab""#, "ab"),
                ("INET", r#""10.0.0.1""#, "10.0.0.1/32"),
                ("TEXT", r#"{"a": 1}"#, r#"{"a":1}"#),
                ("INT GENERATED ALWAYS AS IDENTITY", "7", "7"),
            ],
            "sqlite" => &[
                ("DECIMAL(10,2)", amount, "1234567.89"),
                ("DECIMAL(10,2)", r#""3.50""#, "3.5"),
                ("NUMERIC", r#""9007199254740993""#, "9007199254740993"),
            ],
            _ => &[
                ("TIMESTAMP", r#""2024-03-01T10:00:00Z""#, "2024-03-01 10:00:00"),
                (
                    "STRUCT(a INT, b TEXT, c INT)",
                    r#"{"b": "x", "a": 1}"#,
                    "{'a': 1, 'b': x, 'c': NULL}",
                ),
            ],
        };
        for (number, (sql_type, value, expected)) in cases.iter().enumerate() {
            database.sql(&[&format!("CREATE TABLE t{number} (c {sql_type})")]);
            let source = database.export(&format!(r#"{{"c": {value}}}"#));
            database.succeed(&source, &database.table(&format!("table = 't{number}'")));
            let found = database.sql(&[&format!("SELECT CAST(c AS TEXT) FROM t{number}")]);
            assert_eq!(found, json!([[expected]]), "{sql_type}");
        }
    }
}

#[test]
fn a_replacement_takes_no_row_that_is_not_its_own_and_needs_no_special_right() {
    let Some(owner) = Database::new("postgres") else { return };
    let role = unique("etl");
    owner.sql(&[
        "CREATE TABLE tenants (n INT); ALTER TABLE tenants ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON tenants USING (n > 1)",
        "CREATE VIEW shown AS SELECT 1 AS n; CREATE TABLE parent (n INT); CREATE TABLE heir () INHERITS (parent)",
        "CREATE TABLE plain (n INT PRIMARY KEY); CREATE TABLE child (n INT REFERENCES plain)",
        "INSERT INTO tenants VALUES (1); INSERT INTO heir VALUES (1); INSERT INTO plain VALUES (1)",
        &format!("CREATE ROLE {role}; GRANT ALL ON tenants, parent TO {role}; GRANT SELECT, INSERT, DELETE ON plain TO {role}"),
    ]);
    let as_role = format!("{}?options=-crole%3D{role}", owner.address);
    let sink = |table: &str| {
        let sink = owner.table(&format!("table = '{table}'\nmode = 'replace'"));
        sink.replace(&owner.address, &as_role)
    };
    let source = owner.export(r#"{"n": 2}"#);
    owner.fail(&source, &sink("tenants"), 2, &["row-level security"]);
    owner.fail(&source, &sink("parent"), 2, &["inherits"]);
    owner.fail(&source, &sink("shown"), 2, &["a view"]);
    owner.succeed(&source, &sink("plain"));
    assert_eq!(owner.sql(&["SELECT * FROM tenants, heir, plain"]), json!([[1, 1, 2]]));
}

#[test]
fn a_table_that_cannot_be_meant_is_refused_and_a_map_of_numbers_becomes_json() {
    let Some(sqlite) = Database::new("sqlite") else { return };
    sqlite.sql(&["CREATE TABLE t (n INT, twice INT GENERATED ALWAYS AS (n * 2))"]);
    let source = sqlite.export(r#"{"n": 1, "twice": 2}"#);
    sqlite.fail(
        &source,
        &sqlite.table("table = 't'"),
        2,
        &["column `twice`", "computes it"],
    );
    sqlite.fail(&source, &sqlite.table("table = 'main.t'"), 2, &["`schema`"]);

    let duckdb = Database::new("duckdb").unwrap();
    duckdb.sql(&["SELECT 1"]);
    sqlite.succeed(
        &duckdb.query("SELECT [MAP {1: 'a'}] AS maps"),
        &sqlite.table("table = 'maps'"),
    );
    assert_eq!(sqlite.sql(&["SELECT * FROM maps"]), json!([[r#"[{"1":"a"}]"#]]));
}

#[test]
fn an_append_goes_by_names_and_leaves_other_columns_their_defaults() {
    for database in Database::each() {
        database.sql(&[
            "CREATE TABLE t (state TEXT DEFAULT 'new', price DECIMAL(8,2), \"N\" SMALLINT, key UUID, more JSON)",
        ]);
        let row = r#"{"n": 7, "price": 19.9, "key": "00112233-4455-6677-8899-aabbccddeeff", "more": {"a": [1]}}"#;
        database.succeed(&database.export(row), &database.table("table = 't'"));
        let found = database.sql(&["SELECT state, CAST(price AS DOUBLE PRECISION), \"N\", key, more ->> 'a' FROM t"]);
        assert_eq!(
            found,
            json!([["new", 19.9, 7, "00112233-4455-6677-8899-aabbccddeeff", "[1]"]]),
            "{}",
            database.kind
        );
        database.fail(
            &database.export(r#"{"coupon": 1}"#),
            &database.table("table = 't'"),
            2,
            &["column `coupon`", "no such column"],
        );
    }
}

#[test]
fn a_replacement_is_whole_or_nothing() {
    for database in Database::each() {
        database.sql(&["CREATE TABLE t (n INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)"]);
        let sink = |mode: &str| database.table(&format!("table = 't'\nmode = '{mode}'"));
        let nothing = database.export("") + "[source.columns]\nn = 'int'";
        database.fail(
            &database.export(r#"{"n": 3} {"n": 3}"#),
            &sink("replace"),
            1,
            &[" says: "],
        );
        database.fail(&database.export(r#"{"n": 3}"#), &sink("create"), 2, &["exists"]);
        database.fail(&nothing, &sink("recreate"), 1, &["no_rows"]);
        assert_eq!(database.sql(&["SELECT n FROM t ORDER BY n"]), json!([[1], [2]]));
        database.succeed(&database.export(r#"{"n": 2} {"n": 3}"#), &sink("replace"));
        assert_eq!(database.sql(&["SELECT n FROM t ORDER BY n"]), json!([[2], [3]]));
        database.succeed(&database.export(r#"{"name": "x"}"#), &sink("recreate"));
        assert_eq!(database.sql(&["SELECT * FROM t"]), json!([["x"]]));
    }
}

#[test]
fn rows_that_the_table_would_drop_or_take_from_another_fail_the_job() {
    let Some(postgres) = Database::new("postgres") else {
        return;
    };
    postgres.sql(&[
        "CREATE TABLE t (n INT PRIMARY KEY); CREATE TABLE child (n INT REFERENCES t ON DELETE CASCADE)",
        "INSERT INTO t VALUES (1); INSERT INTO child VALUES (1)",
    ]);
    postgres.fail(
        &postgres.export(r#"{"n": 1}"#),
        &postgres.table("table = 't'\nmode = 'replace'"),
        2,
        &["foreign key"],
    );
    assert_eq!(postgres.sql(&["SELECT n FROM child"]), json!([[1]]));

    let sqlite = Database::new("sqlite").unwrap();
    sqlite.sql(&[
        "CREATE TABLE t (n INT UNIQUE ON CONFLICT REPLACE)",
        "CREATE TRIGGER skip BEFORE INSERT ON t WHEN new.n = 5 BEGIN SELECT RAISE(IGNORE); END",
    ]);
    sqlite.fail(
        &sqlite.export(r#"{"n": 1} {"n": 1}"#),
        &sqlite.table("table = 't'"),
        1,
        &["UNIQUE"],
    );
    sqlite.fail(
        &sqlite.export(r#"{"n": 1} {"n": 5}"#),
        &sqlite.table("table = 't'"),
        2,
        &["1 of 2 rows"],
    );
    assert_eq!(sqlite.sql(&["SELECT count(*) FROM t"]), json!([[0]]));
    sqlite.sql(&[
        "CREATE TABLE child (n REFERENCES t (n) ON DELETE CASCADE)",
        "INSERT INTO child VALUES (1)",
    ]);
    let replacing = sqlite.table("table = 't'\nmode = 'replace'");
    sqlite.succeed(&sqlite.export(r#"{"n": 1}"#), &replacing);
    sqlite.fail(
        &sqlite.export(r#"{"n": 2}"#),
        &replacing,
        2,
        &["foreign key of `child`"],
    );
    assert_eq!(sqlite.sql(&["SELECT * FROM t, child"]), json!([[1, 1]]));
}

#[test]
fn a_job_that_is_killed_leaves_no_table() {
    let Some(postgres) = Database::new("postgres") else {
        return;
    };
    // The driver's batches have 16 MiB, so some have been written when the query comes to its last row.
    let query = "SELECT n, repeat('x', 1000) AS filler, CASE WHEN n = 80000 THEN pg_sleep(1000)::text END AS nap FROM generate_series(1, 80000) n";
    let sleepers = "FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
    for database in Database::each() {
        let mut job = database
            .job(&postgres.query(query), &database.table("table = 't'"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        eventually(|| postgres.sql(&[&format!("SELECT count(*) {sleepers}")]) == json!([[1]]));
        job.kill().unwrap();
        job.wait().unwrap();
        postgres.sql(&[&format!("SELECT pg_terminate_backend(pid, 60000) {sleepers}")]);
        let catalogue = if database.kind == "sqlite" {
            "sqlite_master"
        } else {
            "information_schema.tables WHERE table_schema IN ('public', 'main')"
        };
        assert_eq!(
            database.sql(&[&format!("SELECT count(*) FROM {catalogue}")]),
            json!([[0]]),
            "{}",
            database.kind
        );
    }
}

#[test]
fn overlapping_jobs_create_and_fill_one_table() {
    for database in ["postgres", "sqlite"].into_iter().filter_map(Database::new) {
        let mut jobs = database.job(&database.export(r#"{"n": 1} {"n": 2}"#), &database.table("table = 't'"));
        assert_eq!(succeeded(jobs.args(["--repeat=12", "--concurrency=4"])), [2; 12]);
        assert_eq!(database.sql(&["SELECT count(*) FROM t"]), json!([[24]]));
    }
}

#[test]
fn a_dry_run_makes_no_file_and_a_relative_path_starts_at_the_job_file() {
    for database in ["sqlite", "duckdb"].into_iter().filter_map(Database::new) {
        let sink = database.table("table = 't'").replace(&database.address, "the shop.db");
        let source = database.export(r#"{"n": 1}"#);
        assert_contains(
            run(database.job(&source, &sink).arg("--dry-run")),
            &["create the table"],
        );
        assert!(!Path::new(&database.address).exists());
        database.succeed(&source, &sink);
        assert_eq!(database.sql(&["SELECT n FROM t"]), json!([[1]]));
    }
}

#[test]
fn a_database_of_unknown_sql_is_written_to_only_with_leave() {
    let Some(database) = Database::new("postgres") else {
        return;
    };
    database.sql(&["CREATE TABLE old (n FLOAT8)"]);
    let source = database.export(r#"{"n": 1}"#);
    let sink = |table: &str| database.table(&format!("table = '{table}'\ndialect = 'generic'"));
    database.fail(&source, &sink("new"), 1, &["unverified_values"]);
    for table in ["new", "old"] {
        assert_eq!(
            succeeded(database.job(&source, &sink(table)).arg("--allow=unverified_values")),
            [1]
        );
    }
    assert_eq!(database.sql(&["SELECT * FROM new, old"]), json!([[1, 1.0]]));
    assert_eq!(database.printed(&sink("old")), [json!({ "n": 1.0 })]);
}

#[test]
fn the_sink_conforms() {
    let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 3]));
    let sample = RecordBatch::try_from_iter([("id", ids)]).unwrap();
    for database in Database::each() {
        database.sql(&["CREATE TABLE t (id BIGINT)"]);
        let count_rows = || {
            // DuckDB lets no other process open a file that is in use, so that one reads a copy.
            let mut copy = Database::new("sqlite").unwrap();
            let reader = if database.kind == "duckdb" {
                copy.kind = "duckdb";
                run(Command::new("cp")
                    .arg("-rT")
                    .arg(database.workspace.path(""))
                    .arg(copy.workspace.path("")));
                &copy
            } else {
                &database
            };
            reader.sql(&["SELECT count(*) FROM t"])[0][0].as_u64().unwrap()
        };
        let lease = unmoor_tests::loaders::engine().acquire("job", ["adbc"]).unwrap();
        let sink = lease.get::<dyn Sink>().unwrap();
        assert_eq!(
            unmoor_job::conformance::check_sink(sink, &database.options("table = 't'"), &sample, count_rows),
            Ok(())
        );
        assert_eq!(lease.release().to_string(), "unloaded");
    }
}
