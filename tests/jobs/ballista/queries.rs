//! SQL between the sources and the sink, on a cluster and in one process.

use serde_json::json;
use unmoor_servers::Server;

use super::*;
use crate::mongo::collection;
use crate::resuming::admin;

const PRINT: &str = "connector = 'print'\nrows = 100";

fn query(workspace: &Workspace, sql: &str, sources: &[(&str, &str)], sink: &str) -> PathBuf {
    let table = |(name, options): &(&str, &str)| format!("[sources.{name}]\nconnector = 'mongo'\n{options}\n");
    let tables: String = sources.iter().map(table).collect();
    workspace.write(
        "query.toml",
        format!(
            "sql = {}\n[variables]\nCITY = \"O'slo\"\n{tables}[sink]\n{sink}",
            json!(sql)
        ),
    )
}

fn both_ways(cluster: &Ballista, job: &Path) -> [Command; 2] {
    let mut alone = program("run");
    alone.args(["--json", "--threads=3"]).arg(job);
    [alone, submit(cluster, job)]
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn filters_joins_and_aggregates_give_the_same_on_a_cluster_and_in_one_process() {
    let (Some(uri), cluster, workspace) = (server(MONGO), start(), Workspace::new()) else {
        return;
    };
    let orders = collection(&uri, (0..3000_i64).map(|n| doc! { "n": n, "customerId": n % 3 })) + "parallelism = 4";
    let customer = |(id, city): (i64, &str)| doc! { "id": id, "address": { "city": city } };
    let customers = workspace.dump("customers.bson", [(0, "O'slo"), (1, "Rome"), (7, "Bern")].map(customer));
    let sources = [("orders", &*orders), ("customers", &customers)];
    let join = "FROM orders o JOIN customers c ON o.customerId = c.id";
    for (sql, expected) in [
        ("SELECT n FROM orders WHERE n % 1000 = 7", vec![7, 1007, 2007]),
        ("SELECT count(*) AS n FROM orders", vec![3000]),
        (
            &*format!("SELECT sum(o.n) AS n {join} GROUP BY c.address['city']"),
            vec![1_498_500, 1_499_500],
        ),
        (
            &format!("SELECT o.n {join} WHERE c.address['city'] = '${{CITY}}' AND o.n < 7"),
            vec![0, 3, 6],
        ),
        (
            "SELECT id AS n FROM customers WHERE id NOT IN (SELECT customerId FROM orders)",
            vec![7],
        ),
        (
            "SELECT n FROM orders WHERE n > 2997 UNION ALL SELECT id FROM customers",
            vec![0, 1, 7, 2998, 2999],
        ),
        (
            "SELECT a.n FROM orders a JOIN orders b ON a.n = b.customerId WHERE b.n < 3",
            vec![0, 1, 2],
        ),
        (
            "SELECT row_number() OVER (ORDER BY n) AS n FROM (SELECT n FROM orders LIMIT 2)",
            vec![1, 2],
        ),
        ("SELECT n FROM orders WHERE false", vec![]),
        (
            "SELECT c.id AS n FROM customers c LEFT JOIN orders o ON o.n + 5 < c.id",
            vec![0, 1, 7, 7],
        ),
        (
            "SELECT id AS n FROM customers WHERE NOT EXISTS (SELECT 1 FROM orders WHERE orders.n < id)",
            vec![0],
        ),
        (
            "SELECT column1 AS n FROM (VALUES (5), (-5)) LEFT JOIN orders ON n = column1",
            vec![-5, 5],
        ),
        ("SELECT count(*) AS n FROM orders CROSS JOIN customers", vec![9000]),
        (
            "SELECT n FROM orders WHERE n = (SELECT max(id) FROM customers)",
            vec![7],
        ),
    ] {
        let job = query(&workspace, sql, &sources, "connector = 'hadoop'\npath = 'out'");
        for mut command in both_ways(&cluster, &job) {
            _ = fs::remove_dir_all(workspace.path("out"));
            succeeded(command.arg("--strict"));
            assert_eq!(numbers(&workspace.path("out")), expected, "{command:?}: {sql}");
        }
    }

    let typed =
        "SELECT n, to_timestamp(n) AS at, [upper('x')] AS texts, NULL AS none FROM orders ORDER BY n DESC LIMIT 2";
    let row = |n, at| json!({ "n": n, "at": at, "texts": ["X"], "none": null });
    for mut command in both_ways(&cluster, &query(&workspace, typed, &sources, PRINT)) {
        assert_eq!(
            results(&run(&mut command))[..2],
            [row(2999, "1970-01-01T00:49:59Z"), row(2998, "1970-01-01T00:49:58Z")]
        );
    }
    for mut command in both_ways(
        &cluster,
        &query(
            &workspace,
            typed,
            &sources,
            "connector = 'hadoop'\npath = 'typed'\nmode = 'overwrite'",
        ),
    ) {
        succeeded(&mut command);
        assert_eq!(numbers_in(&data_files(&workspace.path("typed"))[0]), [2999, 2998]);
    }
    await_release(&cluster);
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn only_the_columns_that_are_used_are_read() {
    let (Some(mongod), cluster, workspace) = (or_skip(Server::mongod()), start(), Workspace::new()) else {
        return;
    };
    let pad = "x".repeat(10_000);
    let orders = collection(&mongod.uri(), (0..1000_i64).map(|n| doc! { "pad": &pad, "n": n }));
    let sent = || {
        admin(&mongod, doc! { "serverStatus": 1 })
            .get_document("network")
            .unwrap()
            .get_i64("bytesOut")
            .unwrap()
    };
    for columns in [
        "columns = { pad = 'string', n = 'bigint' }",
        "columns = { pad = 'int', n = 'bigint' }",
    ] {
        let job = query(
            &workspace,
            "SELECT max(n) AS n FROM orders",
            &[("orders", &(orders.clone() + columns))],
            PRINT,
        );
        for mut command in both_ways(&cluster, &job) {
            let before = sent();
            assert_eq!(results(&run(&mut command))[0], json!({ "n": 999 }));
            assert!(sent() - before < 1_000_000, "{columns}");
        }
    }
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn a_bad_query_is_named_and_publishes_nothing() {
    let cluster = start();
    let workspace = Workspace::new();
    let orders = workspace.dump("in.bson", numbered(0..3, 1));
    let job = |sql| {
        query(
            &workspace,
            sql,
            &[("orders", &orders)],
            "connector = 'hadoop'\npath = 'out'",
        )
    };
    for (sql, status, cause) in [
        ("SELECT m FROM orders", 2, "No field named m"),
        ("SELECT n FROM odrers", 2, "odrers"),
        ("COPY orders TO 'out/copy.parquet'", 2, "not supported"),
        ("SELECT n FROM orders; SELECT 1", 2, "single SQL statement"),
        ("SELECT n FROM orders WHERE n = ${CITY}", 2, "put text in single quotes"),
        ("SELECT 1 / n AS n FROM orders", 1, "Divide"),
    ] {
        for mut command in both_ways(&cluster, &job(sql)) {
            assert_failed(command.output().unwrap(), status, &[cause]);
        }
    }
    let none = query(
        &workspace,
        "SELECT n FROM orders",
        &[("orders", &workspace.dump("none.bson", []))],
        PRINT,
    );
    assert_failed(
        submit(&cluster, none).output().unwrap(),
        2,
        &["`orders` has no rows to infer its columns from"],
    );
    assert_failed(
        unmoor().args(["run", "--json"]).arg(job("SELECT 1")).output().unwrap(),
        2,
        &["needs the command `unmoor-cluster`"],
    );
    assert_eq!(numbers(&workspace.path("out")), [0; 0]);
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn a_limit_voids_no_budget_and_no_mark() {
    let (Some(uri), cluster, workspace) = (server(MONGO), start(), Workspace::new()) else {
        return;
    };
    let document = |n: i64| {
        if n % 2 == 0 {
            doc! { "n": n, "at": n }
        } else {
            doc! { "n": "odd", "at": n }
        }
    };
    let orders = collection(&uri, (0..100_000).map(document)) + "columns = { n = 'bigint' }\non_bad_value = 'skip'\n";
    let out = "connector = 'hadoop'\npath = 'out'";
    for (sql, options, status, cause) in [
        (
            "SELECT n FROM orders LIMIT 5",
            "max_bad_documents = '10%'",
            1,
            "`max_bad_documents` is 10%",
        ),
        (
            "SELECT n FROM orders LIMIT 5",
            "incremental_field = 'at'",
            2,
            "its mark would pass them",
        ),
        (
            "SELECT 1 AS n WHERE 2 IN (SELECT n FROM orders OFFSET 1)",
            "incremental_field = 'at'",
            2,
            "its mark",
        ),
    ] {
        let job = query(&workspace, sql, &[("orders", &(orders.clone() + options))], out);
        for mut command in both_ways(&cluster, &job) {
            assert_failed(command.output().unwrap(), status, &[cause]);
        }
    }
    assert_eq!(numbers(&workspace.path("out")), [0; 0]);
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn a_query_in_one_process_spills_what_its_memory_cannot_hold() {
    let workspace = Workspace::new();
    let sql = "SELECT DISTINCT value AS n, repeat(CAST(value AS VARCHAR), 50) AS pad FROM range(600000) ORDER BY pad";
    let job = query(&workspace, sql, &[], "connector = 'hadoop'\npath = 'out'");
    let spills = workspace.path("spills");
    fs::create_dir(&spills).unwrap();
    let mut alone = program("run");
    let mut running = alone
        .args(["--quiet", "--threads=8", "--memory=64MiB"])
        .arg(job)
        .env("TMPDIR", &spills)
        .spawn()
        .unwrap();
    unmoor_tests::eventually(|| {
        !fs::read_dir(&spills)
            .unwrap()
            .all(|folder| is_empty(&folder.unwrap().path()))
    });
    assert!(running.wait().unwrap().success() && is_empty(&spills));
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..600_000));
}

/// Whether it has no file, at any depth.
fn is_empty(folder: &Path) -> bool {
    folder.is_dir()
        && fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .all(|entry| is_empty(&entry.path()))
}
