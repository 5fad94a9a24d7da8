//! The source.

use std::process::Stdio;

use unmoor_records::Source;
use unmoor_tests::eventually;

use super::*;

const NOWHERE: &str = "connector = 'print'";

#[test]
fn each_database_reaches_parquet_with_its_values() {
    let Some(()) = has_readers() else { return };
    for database in Database::each() {
        let (types, tags, declared) = match database.kind {
            "sqlite" => (
                "price TEXT, paid TEXT, tags TEXT",
                "'x'",
                "[source.columns]\nprice = 'decimal(38,6)'\npaid = 'timestamp'",
            ),
            _ => (
                "price NUMERIC(38,6), paid TIMESTAMPTZ, tags TEXT[]",
                "ARRAY['x', NULL]",
                "",
            ),
        };
        database.sql(&[
            &format!("CREATE TABLE orders (id BIGINT, name TEXT, {types})"),
            "INSERT INTO orders (id) VALUES (1)",
            &format!(
                "INSERT INTO orders VALUES (9007199254740993, 'né😀', '-1234567890123456789012345678.123450', \
                 '2024-03-01 01:30:00.123456+02:00', {tags})"
            ),
        ]);
        let source = database.query("SELECT * FROM orders ORDER BY id DESC; -- all of them") + declared;
        let lake = database.workspace.path("lake");
        let sink = format!(
            "connector = 'hadoop'\npath = '{}'\ntimestamps = 'int64'",
            lake.display()
        );
        // The second job meets the columns of the first.
        assert_eq!(
            [database.succeed(&source, &sink), database.succeed(&source, &sink)],
            [2, 2]
        );

        let read = format!(
            "SELECT DISTINCT id, name, price::TEXT, paid::TEXT, tags FROM '{}/*.parquet' ORDER BY id",
            lake.display()
        );
        let tags = if database.kind == "sqlite" {
            json!("x")
        } else {
            json!(["x", null])
        };
        let expected = json!([
            [1, null, null, null, null],
            [
                9007199254740993_i64,
                "né😀",
                "-1234567890123456789012345678.123450",
                "2024-02-29 23:30:00.123456+00",
                tags
            ]
        ]);
        assert_eq!(
            Database::new("duckdb").unwrap().sql(&[&read]),
            expected,
            "{}",
            database.kind
        );
    }
}

#[test]
fn what_postgresqls_driver_would_garble_is_read_exactly_or_refused_by_name() {
    let Some(database) = Database::new("postgres") else {
        return;
    };
    let query = "SELECT '1.1.1.1'::inet AS a, '1.5'::money AS b, 4000000000::oid AS c, row(1, 'x') AS d, int4range(1, 3) AS e, \
                 '00112233-4455-6677-8899-aabbccddeeff'::uuid AS f, 1e-50::numeric * 1e50 AS g, 'pg_class'::regclass AS h, \
                 ARRAY['12:00+02'::timetz] AS i, '{\"k\": 1}'::jsonb AS j";
    let expected = json!({
        "a": "1.1.1.1/32", "b": "1.50", "c": 4000000000_u32, "d": "(1,x)", "e": "[1,3)", "f": "00112233-4455-6677-8899-aabbccddeeff",
        "g": format!("1.{}", "0".repeat(50)), "h": "pg_class", "i": ["12:00:00+02"], "j": "{\"k\": 1}"
    });
    assert_eq!(database.printed(&database.query(query)), [expected]);
    for (value, problem) in [
        ("'{{1,2},{3,4}}'::int[]", "several dimensions"),
        ("'[0:1]={1,2}'::int[]", "does not start at 1"),
        ("'infinity'::timestamptz", "infinite"),
        ("ARRAY['-infinity'::date]", "infinite"),
        ("'NaN'::numeric(5,2)", "nan"),
    ] {
        database.fail(
            &database.query(&format!("SELECT 1 AS fine, {value} AS odd")),
            NOWHERE,
            2,
            &["column `odd`", problem],
        );
    }
}

#[test]
fn what_duckdbs_driver_would_garble_is_read_exactly_or_refused_by_name() {
    let Some(database) = Database::new("duckdb") else {
        return;
    };
    database.sql(&["SELECT 1"]);
    let query = "SELECT sum(1) AS a, '101'::BIT AS b, '12:00:00+02'::TIMETZ AS c, 18446744073709551615::UBIGINT AS d, \
                 'x'::ENUM('x') AS e, [1, 2]::INT[2] AS f, true AS g, 340282366920938463463374607431768211455::UHUGEINT AS h";
    let expected = json!({
        "a": 1, "b": "101", "c": "12:00:00+02", "d": u64::MAX, "e": "x", "f": [1, 2], "g": true,
        "h": "340282366920938463463374607431768211455"
    });
    assert_eq!(database.printed(&database.query(query)), [expected]);
    for value in [
        "170141183460469231731687303715884105727::HUGEINT",
        "'infinity'::TIMESTAMP",
        "'2024-01-01 00:00:00.000000001'::TIMESTAMP_NS",
    ] {
        database.fail(
            &database.query(&format!("SELECT {value} AS odd")),
            NOWHERE,
            2,
            &["column `odd`"],
        );
    }
}

#[test]
fn a_column_of_sqlite_gets_the_type_of_all_its_values_and_keeps_its_order() {
    let Some(database) = Database::new("sqlite") else {
        return;
    };
    database.sql(&[
        "CREATE TABLE t (n INTEGER PRIMARY KEY, late, number, large, mixed, bytes)",
        "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 9000) \
         INSERT INTO t SELECT n, NULL, n, 9007199254740993, 0.1234567890123, 'a' FROM c",
        "INSERT INTO t VALUES (0, 'text', 0.5, 0.5, 'a', CAST(x'ff' AS TEXT))",
    ]);
    let target = Database::new("sqlite").unwrap();
    target.succeed(
        &database.query("SELECT n, late, number FROM t ORDER BY n DESC"),
        &target.table("table = 't'"),
    );
    assert_eq!(
        target.sql(&["SELECT * FROM t WHERE rowid IN (1, 9001)"]),
        json!([[9000, null, 9000.0], [0, "text", 0.5]])
    );
    for column in ["large", "mixed", "bytes"] {
        database.fail(
            &database.query(&format!("SELECT {column} FROM t")),
            NOWHERE,
            2,
            &[&format!("column `{column}`")],
        );
    }
}

#[test]
fn a_variable_is_a_parameter_and_never_sql() {
    for database in Database::each() {
        let name = "O'Brien'; DROP TABLE people; --";
        database.sql(&[
            "CREATE TABLE people (id INT, name TEXT, born DATE)",
            &format!(
                "INSERT INTO people VALUES (9, 'x', '2000-01-01'), (10, '{}', '2001-01-01')",
                name.replace('\'', "''")
            ),
        ]);
        let query = "SELECT id, name FROM \"${TABLE}\" WHERE name = ${NAME} AND id > ${ID} AND born >= '${DAY}'";
        let variables = format!(
            "[variables]\nTABLE = 'people'\nNAME = {}\nID = 9\nDAY = '2000-06-01'",
            json!(name)
        );
        assert_eq!(
            database.printed(&(database.query(query) + &variables)),
            [json!({ "id": 10, "name": name })]
        );
    }
}

#[test]
fn a_variable_selects_what_its_value_would_as_a_literal() {
    for database in Database::each() {
        database.sql(&[
            "CREATE TABLE t (n INT, code TEXT)",
            "INSERT INTO t VALUES (1, '01'), (2, '02'), (3, '3')",
        ]);
        let own_way = match database.kind {
            "postgres" => "n = ANY(${LIST})",
            _ => "n > ${HALF} AND n / ${WHOLE} < 1.25",
        };
        for condition in ["n * 2 > ${TWO} AND n + ${TWO} < 5", "code = '${CODE}'", own_way] {
            let query = database.query(&format!("SELECT n FROM t WHERE {condition}"));
            let source = query + "[variables]\nTWO = '2'\nCODE = '02'\nWHOLE = '2.0'\nHALF = '1.5'\nLIST = '{2,4}'";
            assert_eq!(
                database.printed(&source),
                [json!({ "n": 2 })],
                "{}: {condition}",
                database.kind
            );
        }
        if database.kind != "postgres" {
            let unclear = database.query("SELECT n FROM t WHERE code = ${CODE}") + "[variables]\nCODE = '02'";
            database.fail(&unclear, NOWHERE, 2, &["a number or a text"]);
        }
    }
}

#[test]
fn a_column_with_no_values_keeps_its_declared_type_or_takes_the_folders() {
    let Some(sqlite) = Database::new("sqlite") else { return };
    sqlite.sql(&["CREATE TABLE t (n INTEGER, x REAL, price DECIMAL(8,2))"]);
    let target = Database::new("sqlite").unwrap();
    target.succeed(&sqlite.query("SELECT n, x FROM t"), &target.table("table = 't'"));
    let types = target.sql(&["SELECT type FROM pragma_table_info('t')"]);
    assert_eq!(types, json!([["INTEGER"], ["REAL"]]));

    for price in ["1.5", "NULL", "2"] {
        sqlite.sql(&["DELETE FROM t", &format!("INSERT INTO t VALUES (1, 1, {price})")]);
        sqlite.succeed(&sqlite.table("table = 't'"), "connector = 'hadoop'\npath = 'out'");
    }
    let bounded = sqlite.query("SELECT 'abcd' AS odd") + "[source.columns]\nodd = 'varchar(3)'";
    sqlite.fail(&bounded, NOWHERE, 2, &["column `odd`", "3 characters"]);
}

#[test]
fn jobs_read_one_file_of_duckdb_at_the_same_time() {
    let Some(duckdb) = Database::new("duckdb") else { return };
    duckdb.sql(&["CREATE TABLE t AS FROM range(200000)"]);
    let mut jobs = duckdb.job(&duckdb.table("table = 't'"), "connector = 'print'\nrows = 0");
    assert_eq!(succeeded(jobs.args(["--repeat=6", "--concurrency=3"])), [200_000; 6]);
}

#[test]
fn an_error_names_its_driver_and_no_password() {
    let Some(database) = Database::new("postgres") else {
        return;
    };
    database.fail(
        &database.query("SELECT * FROM nothing"),
        NOWHERE,
        1,
        &["libadbc_driver_postgresql.so says", "nothing"],
    );
    let port = unmoor_servers::free_port().unwrap();
    for uri in [
        format!("postgresql://me:hunter2%zz@127.0.0.1:{port}/shop"),
        "postgresql://me:hunter2@[::1/shop".to_owned(),
        format!("postgresql://127.0.0.1:{port}/shop?password=hunter2%zz"),
        format!("host=127.0.0.1 port={port} password=a hunter2"),
    ] {
        let source = format!(
            "connector = 'adbc'\ndriver = '{}'\nuri = '{uri}'\nquery = 'SELECT 1'",
            database.driver.display()
        );
        let printed = assert_failed(
            database
                .job(&source, NOWHERE)
                .env("RUST_LOG", "trace")
                .output()
                .unwrap(),
            1,
            &["***"],
        );
        assert!(!printed.contains("hunter2"), "{printed}");
    }
    let missing = "connector = 'adbc'\ndriver = 'lib/libadbc_driver_postgresql.so'\nuri = 'x'\nquery = 'SELECT 1'";
    database.fail(missing, NOWHERE, 2, &["pip install adbc-driver-postgresql"]);
    let absent = Database::new("sqlite").unwrap();
    absent.fail(&absent.query("SELECT 1"), NOWHERE, 1, &["there is no database at"]);
    assert!(!Path::new(&absent.address).exists());
}

#[test]
fn a_long_query_ends_when_its_job_is_interrupted() {
    let Some(database) = Database::new("postgres") else {
        return;
    };
    let mut job = database.job(&database.query("SELECT pg_sleep(1000)::text AS nap"), NOWHERE);
    let mut job = job.stdout(Stdio::null()).spawn().unwrap();
    let sleepers =
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
    eventually(|| database.sql(&[sleepers]) == json!([[1]]));
    rustix::process::kill_process(rustix::process::Pid::from_child(&job), rustix::process::Signal::INT).unwrap();
    eventually(|| job.try_wait().unwrap().is_some());
    assert_eq!(
        (job.wait().unwrap().code(), database.sql(&[sleepers])),
        (Some(1), json!([[0]]))
    );
}

#[test]
fn the_source_conforms() {
    for database in Database::each() {
        database.sql(&[
            "CREATE TABLE t (id INT, paid TIMESTAMP)",
            "INSERT INTO t VALUES (1, NULL), (2, '2024-01-01 00:00:00')",
        ]);
        let lease = unmoor_tests::loaders::engine().acquire("job", ["adbc"]).unwrap();
        let rows =
            unmoor_job::conformance::check_source(lease.get::<dyn Source>().unwrap(), &database.options("table = 't'"));
        assert_eq!(rows, Ok(2));
        assert_eq!(lease.release().to_string(), "unloaded");
    }
}

#[test]
fn a_pattern_makes_a_job_of_each_table_and_of_no_view() {
    for database in Database::each() {
        database.sql(&[
            "CREATE TABLE orders (n bigint)",
            "INSERT INTO orders VALUES (1), (2)",
            "CREATE TABLE \"Line \"\"Items\"\"\" (n bigint)",
            "INSERT INTO \"Line \"\"Items\"\"\" VALUES (3)",
            "CREATE VIEW large AS SELECT * FROM orders",
        ]);
        let mut expected = vec![("Line \"Items\"", 1), ("orders", 2)];
        if database.kind != "sqlite" {
            database.sql(&["CREATE SCHEMA sales", "CREATE TABLE sales.orders AS SELECT 4 AS n"]);
            expected.push(("sales.orders", 1));
        }
        for dialect in ["auto", "generic"] {
            let source = database.table(&format!("tables = '*'\ndialect = '{dialect}'"));
            let mut job = database.job(&source, "connector = 'hadoop'\npath = 'lake/${source.table}'");
            let (status, ended) = crate::databases::by_table(&mut job);
            let found = Vec::from_iter(
                ended
                    .iter()
                    .map(|(name, result)| (name.as_str(), result["rows"].as_u64().unwrap())),
            );
            assert_eq!(
                (status, &found),
                (0, &expected),
                "{} {dialect}: {ended:?}",
                database.kind
            );
        }
        let sink = database
            .table("table = 'copy_${source.table}'\nmode = 'replace'\n[tables.large.sink]\ntable = 'copy_orders'");
        let (_, ended) =
            crate::databases::by_table(&mut database.job(&database.table("tables = ['orders', 'large']"), &sink));
        assert_contains(&ended["orders"]["error"], &["`large` is written to the same place"]);
        if database.kind.starts_with("postgres") {
            let sink = sink + "\noptions = { application_name = 'other' }";
            let both = database.table("tables = ['orders', 'large']");
            let (_, ended) = crate::databases::by_table(&mut database.job(&both, &sink));
            assert_contains(&ended["orders"]["error"], &["`large` is written to the same place"]);

            database.sql(&[
                "CREATE TABLE orders_old () INHERITS (orders)",
                "CREATE TABLE orders_wide (note text) INHERITS (orders)",
                "CREATE TABLE orders_abroad () INHERITS (sales.orders)",
            ]);
            let sink = "connector = 'hadoop'\npath = 'family/${source.table}'";
            let (_, ended) = crate::databases::by_table(&mut database.job(&database.table("tables = 'orders*'"), sink));
            assert_eq!(Vec::from_iter(ended.keys()), ["orders", "orders_abroad", "orders_wide"]);
        }
        if database.kind != "sqlite" {
            database.sql(&["CREATE TABLE \"sales.orders\" AS SELECT 5 AS n"]);
            let sink = "connector = 'hadoop'\npath = 'lake/${source.table}'";
            let (_, ended) = crate::databases::by_table(&mut database.job(&database.table("tables = '*'"), sink));
            assert_contains(&ended["sales.orders"]["error"], &["several tables called"]);
        }
    }
}
