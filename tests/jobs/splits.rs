//! A job on several threads ends as it does on one.

use bson::{Bson, DateTime};
use serde_json::json;
use unmoor_servers::Server;
use unmoor_tests::build::fixture;

use crate::commits::is_killed;
use crate::hive::{cluster, table};
use crate::mongo::{collection, with_client};
use crate::*;

/// Enough bytes for three splits, in few enough documents for a debug build.
pub const COUNT: i64 = 1300;

pub fn padded(n: i64) -> Document {
    doc! { "n": n, "k": n % 7, "pad": "x".repeat(20_000) }
}

pub fn export(documents: impl Iterator<Item = Document>) -> String {
    documents
        .map(|document| format!("{}\n", Bson::from(document).into_relaxed_extjson()))
        .collect()
}

fn on_threads(workspace: &Workspace, source: &str, sink: &str, threads: u32) -> Command {
    let mut job = workspace.job(source, sink);
    job.arg(format!("--threads={threads}"));
    job
}

/// Runs the job on one thread and on three. Returns its result, and the rows of each file.
#[track_caller]
fn both_ways(workspace: &Workspace, source: &str, sink: &str) -> (Value, Vec<(PathBuf, Vec<String>)>) {
    let [one, three] = [1, 3].map(|threads| {
        let out = workspace.path("out");
        _ = fs::remove_dir_all(&out);
        let mut job = on_threads(workspace, source, &format!("path = 'out'\n{sink}"), threads);
        job.arg("--allow=timestamps_out_of_range,empty_partition_values,merged_fields");
        let output = job.env("RUST_LOG", "debug").output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && log.contains("3 splits") == (threads == 3),
            "{log}"
        );
        let mut result = results(str::from_utf8(&output.stdout).unwrap()).remove(0);
        for varying in ["duration_seconds", "bytes"] {
            _ = result[varying].take();
        }
        assert!(result["release"].take()["outcome"] == "unloaded" && !out.join(".unmoor").exists());
        let content = |file: PathBuf| {
            let rows = SerializedFileReader::new(File::open(&file).unwrap())
                .unwrap()
                .into_iter();
            (
                file.parent().unwrap().to_owned(),
                rows.map(|row| row.unwrap().to_string()).collect(),
            )
        };
        (result, data_files(&out).into_iter().map(content).collect::<Vec<_>>())
    });
    assert!(
        one == three,
        "{} files and {}\n{} files and {}",
        one.1.len(),
        one.0,
        three.1.len(),
        three.0
    );
    one
}

#[test]
fn ranges_of_a_file_and_several_files_give_one_file_with_the_columns_of_all() {
    let workspace = Workspace::new();
    let document = |n| {
        let mut document = padded(n);
        document.extend(match n {
            3 => doc! { "mixed": 1, "s": { "b": 1 } },
            700 => doc! { "late": [true], "s": { "a": "x" }, "old": DateTime::from_millis(-30_000_000_000_000) },
            1299 => {
                doc! { "mixed": 0.5, "late": [], "nothing": null, "old": DateTime::from_millis(-30_000_000_000_000) }
            }
            _ => doc! {},
        });
        document
    };
    workspace.write("all.json", export((0..COUNT).map(document)));
    workspace.write("rest.json", export((100..COUNT).map(document)));
    workspace.dump("first.bson", (0..100).map(document));
    let dump = workspace.dump("all.bson", (0..COUNT).map(document));
    for source in ["path = 'all.json'", &dump, "path = ['first.bson', 'rest.json']"] {
        let (result, files) = both_ways(&workspace, source, "");
        assert_eq!(
            (&result["counts"], files.len()),
            (&json!({ "timestamps_out_of_range": 2 }), 1)
        );
        assert!(
            numbers_in(&data_files(&workspace.path("out"))[0])
                .into_iter()
                .eq(0..COUNT)
        );
    }
    for (paths, problem) in [("[]", "is empty"), ("['all.json', './all.json']", "all.json twice")] {
        assert_failed(
            workspace
                .job(&format!("path = {paths}"), "path = 'out'")
                .output()
                .unwrap(),
            2,
            &[problem],
        );
    }
}

#[test]
fn partitions_and_their_order_are_those_of_one_stream() {
    let workspace = Workspace::new();
    // Each split meets the partitions in another order, and only some of them.
    let key = |n: i64| ["", "a", "b", "c", "d"][(n % 3 + n / 500) as usize];
    let source = workspace.dump(
        "in.bson",
        (0..COUNT).map(|n| doc! { "p": key(n), "n": n, "k": n % 7, "pad": "x".repeat(20_000) }),
    ) + "columns = { p = 'string', n = 'bigint', k = 'bigint' }";
    for (sink, count) in [
        ("partition_by = ['p']", 5),
        ("sort_by = ['k']", 1),
        ("partition_by = ['p']\nsort_by = ['k']\nsort_buffer_bytes = 4096", 5),
    ] {
        assert_eq!(both_ways(&workspace, &source, sink).1.len(), count, "{sink}");
    }
    // No one split has more than four.
    let mut job = on_threads(
        &workspace,
        &source,
        "path = 'few'\npartition_by = ['p']\nmax_partitions = 4",
        3,
    );
    assert_failed(job.output().unwrap(), 1, &["more than 4 partitions"]);
    assert!(!workspace.path("few").exists());
}

#[test]
fn a_partition_that_constants_name_is_written_without_a_sort() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", (0..COUNT).map(padded));
    let day = "partition_by = ['dt']\nconstants.dt = 'a'\nsort_buffer_bytes = 4096";
    let (_, files) = both_ways(&workspace, &source, day);
    let [(folder, rows)] = &files[..] else {
        panic!("{} files", files.len())
    };
    assert_eq!((folder, rows.len()), (&workspace.path("out/dt=a"), COUNT as usize));

    // A sort with so small a buffer would need temporary files.
    let mut job = on_threads(&workspace, &source, &format!("path = 'other'\n{day}"), 3);
    assert_eq!(succeeded(job.env("TMPDIR", workspace.path("missing"))), [COUNT as u64]);
}

#[test]
fn files_keep_their_limit_and_their_order() {
    let workspace = Workspace::new();
    let sink = "path = 'out'\ncompression = 'none'\nmax_file_bytes = 2000000";
    let document = |n: i64| doc! { "n": n, "pad": format!("{n:020000}") };
    succeeded(&mut on_threads(
        &workspace,
        &workspace.dump("in.bson", (0..COUNT).map(document)),
        sink,
        3,
    ));
    let files = data_files(&workspace.path("out"));
    assert!(files.iter().flat_map(|file| numbers_in(file)).eq(0..COUNT));
    assert!(
        files.iter().all(|file| file.metadata().unwrap().len() < 2_100_000) && files.len() <= 20,
        "{files:?}"
    );
}

#[test]
fn warnings_and_counts_are_of_the_whole_job() {
    let workspace = Workspace::new();
    let document = |n| match n {
        1290 => doc! { "n": n, "rare": 1, "s": { "a-b": 1 } },
        5 => doc! { "n": n, "s": { "a.b": 1 } },
        10 | 1280 => doc! { "n": "bad" },
        _ => padded(n),
    };
    let source = workspace.dump("in.bson", (0..COUNT).map(document))
        + "on_bad_value = 'skip'\ncolumns = { n = 'bigint', rare = 'int', never = 'int', s = 'struct<a_b:int>' }";
    let (result, _) = both_ways(&workspace, &source, "");
    assert_eq!(
        (&result["counts"], result["warnings"].as_array().unwrap().len()),
        (&json!({ "skipped_documents": 2 }), 1)
    );
    assert_contains(&result["warnings"], &["`never`"]);
    assert_contains(
        &result["losses"],
        &["`a.b` and `a-b` in `s.a_b`", "2 documents are skipped"],
    );
    let mut strict = on_threads(&workspace, &source, "path = 'no'", 3);
    assert_failed(
        strict.args(["--strict", "--allow=merged_fields"]).output().unwrap(),
        1,
        &["the job is strict"],
    );
    assert!(!workspace.path("no").exists());
}

#[test]
fn damage_is_named_by_its_place_in_the_whole_file() {
    let workspace = Workspace::new();
    let good = export((0..COUNT).map(padded));
    let bytes = padded(0).to_vec().unwrap().len();
    workspace.write("syntax.json", good.replace("\"n\":1200,", "\"n\":1200 "));
    workspace.write("value.json", good.replace("\"n\":1200,", "\"n\":0.5,"));
    workspace.dump(
        "value.bson",
        (0..COUNT).map(|n| {
            if n == 1200 {
                doc! { "n": 0.5 }
            } else {
                padded(n)
            }
        }),
    );
    for (source, message) in [
        (
            "path = 'syntax.json'",
            "syntax.json, line 1201: the document is not valid JSON: expected `,` or `}` (line 1201,",
        ),
        (
            "path = 'value.json'\ncolumns = { n = 'bigint' }",
            "value.json, line 1201: field `n`",
        ),
        (
            "path = 'value.bson'\ncolumns = { n = 'bigint' }",
            &format!("value.bson, offset {}: field `n`", 1200 * bytes),
        ),
    ] {
        assert_failed(
            on_threads(&workspace, source, "path = 'out'", 3).output().unwrap(),
            1,
            &[message],
        );
        assert!(!workspace.path("out").exists());
    }
}

#[test]
fn a_connector_that_knows_no_splits_gets_one_stream() {
    let workspace = Workspace::new();
    let simple = format!("connector = '{}'", fixture("simple-records").display());
    let mongo = format!(
        "connector = 'mongo'\n{}",
        workspace.dump("in.bson", (0..COUNT).map(padded))
    );
    for (source, sink, rows) in [
        (&mongo, &*simple, COUNT as u64),
        (&simple, "connector = 'hadoop'\npath = 'out'", 3),
    ] {
        let job = workspace.write("job.toml", format!("[source]\n{source}\n[sink]\n{sink}"));
        assert_eq!(
            succeeded(unmoor().args(["run", "--json", "--threads=3"]).arg(job)),
            [rows]
        );
    }
}

#[test]
fn a_kill_at_any_step_of_a_divided_job_leaves_the_old_rows_or_the_new() {
    let workspace = Workspace::new();
    let old = workspace.dump("old.bson", numbered(-1..0, 1));
    let none = workspace.dump("none.bson", []);
    let large = |n: i64| doc! { "n": n, "k": n % 2, "pad": "x".repeat(4_500_000) };
    let new = workspace.dump("new.bson", (0..4).map(large)) + "columns = { n = 'bigint', k = 'bigint' }";
    for (name, keys) in [("plain", "[]"), ("parts", "['k']")] {
        let out = workspace.path(name);
        let sink = format!("path = '{name}'\npartition_by = {keys}\nmode = 'overwrite'");
        for step in 1.. {
            workspace.succeed(&old, &sink);
            if !is_killed(&workspace, &mut on_threads(&workspace, &new, &sink, 2), step) {
                assert!(step > 4 && numbers(&out) == [0, 1, 2, 3]);
                break;
            }
            succeeded(workspace.job(&none, &sink).arg("--allow=no_rows"));
            assert!(
                [&[-1][..], &[0, 1, 2, 3]].contains(&&*numbers(&out)),
                "{name}, step {step}: {:?}",
                numbers(&out)
            );
            assert_eq!(fs::read_dir(out.join(".unmoor")).into_iter().flatten().count(), 0);
            fs::remove_dir_all(&out).unwrap();
        }
    }
}

#[test]
fn a_split_whose_cursor_breaks_is_read_again_and_adds_no_row() {
    let (Some(mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let source = collection(&mongod.uri(), numbered(0..60_000, 1))
        + "parallelism = 2\nresume = false\ncolumns = { n = 'bigint' }";
    let fail = |mode: Bson| {
        let point = doc! { "configureFailPoint": "failCommand", "mode": mode, "data": { "failCommands": ["getMore"], "errorCode": 43 } };
        with_client(&mongod.uri(), async |client| {
            client.database("admin").run_command(point).await
        });
    };
    let mut job = on_threads(&workspace, &source, "path = 'out'", 2);
    fail("alwaysOn".into());
    assert_failed(job.output().unwrap(), 1, &["CursorNotFound"]);
    assert!(!workspace.path("out").exists());

    fail(doc! { "times": 1 }.into());
    assert_eq!(results(&run(&mut job))[0]["counts"], json!({ "retried_splits": 1 }));
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..60_000));
}

#[test]
fn a_large_collection_is_divided_by_itself_if_that_pays_and_it_is_not_filtered() {
    let (Some(server), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let uri = server.uri();
    let id = |n: i64| {
        if n % 3 == 0 {
            Bson::from(n)
        } else {
            n.to_string().into()
        }
    };
    let source = collection(&uri, (0..200_000).map(|n| doc! { "_id": id(n), "n": n })) + "columns = { n = 'bigint' }\n";
    // Each answer takes as long as over a slow link, so two ranges bring twice as much in that time.
    let delay = doc! { "failCommands": ["find"], "blockConnection": true, "blockTimeMS": 150 };
    let command = doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": delay };
    with_client(&uri, async |client| client.database("admin").run_command(command).await);
    let is_divided = |options: &str| {
        let sink = "path = 'out'\nmode = 'overwrite'";
        let mut job = on_threads(&workspace, &(source.clone() + options), sink, 4);
        let log = job.env("RUST_LOG", "unmoor=debug").output().unwrap().stderr;
        assert!(numbers(&workspace.path("out")).into_iter().eq(0..200_000), "{options}");
        String::from_utf8_lossy(&log).contains("2 splits")
    };
    // A trial that other work on this machine holds up rightly decides against ranges.
    assert!((0..10).any(|_| is_divided("")));
    assert!(!is_divided("filter = '{ n: { $gte: 0 } }'"));
    assert!(!is_divided("parallelism = 1"));
}

#[test]
fn spark_reads_what_several_threads_staged_on_hdfs() {
    let (Some((_, metastore)), workspace) = (cluster(), Workspace::new()) else {
        return;
    };
    let source = workspace.dump("in.bson", (0..COUNT).map(padded));
    let [plain, parts] = ["plain", "parts"].map(unique);
    // The second time, the table's columns are the job's.
    for sink in [
        table(&metastore, &plain),
        table(&metastore, &parts) + "partition_by = ['k']\nsort_by = ['n']",
    ] {
        assert_eq!(
            succeeded(on_threads(&workspace, &source, &sink, 3).arg("--repeat=2")),
            [COUNT as u64; 2]
        );
    }
    let query = |name| {
        format!(
            "SELECT count(*), count(DISTINCT n), sum(k), count(DISTINCT f) FROM (SELECT *, input_file_name() f FROM {name})"
        )
    };
    let expected = |files| json!([[2 * COUNT, COUNT, 2 * (0..COUNT).map(|n| n % 7).sum::<i64>(), files]]);
    assert_eq!(
        spark(&metastore, &[plain, parts].map(query)),
        [expected(2), expected(14)]
    );
}

#[test]
fn an_array_after_a_comment_is_not_divided() {
    let workspace = Workspace::new();
    let source = workspace.export(format!(
        "// db.orders.find({{}})\n[\n{}]\n",
        export((0..COUNT).map(padded))
    ));
    assert_eq!(
        succeeded(&mut on_threads(&workspace, source, "path = 'out'", 3)),
        [COUNT as u64]
    );
}

#[test]
fn splits_share_the_record_of_bad_values_and_name_each_line_of_the_file() {
    let workspace = Workspace::new();
    let document = |n| {
        if n % 100 == 0 {
            doc! { "n": "bad" }
        } else {
            padded(n)
        }
    };
    let source = workspace.export(export((0..COUNT).map(document))).to_owned()
        + "\ncolumns = { n = 'bigint' }\non_bad_value = 'null'\nbad_values_file = 'bad.jsonl'";
    let mut job = on_threads(&workspace, &source, "path = 'out'", 3);
    assert_contains(
        String::from_utf8_lossy(&job.env("RUST_LOG", "debug").output().unwrap().stderr),
        &["3 splits"],
    );
    let lines = results(&fs::read_to_string(workspace.path("bad.jsonl")).unwrap());
    let number = |line: &Value| {
        line["in"]
            .as_str()
            .unwrap()
            .rsplit(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    let mut numbers: Vec<i64> = lines.iter().map(number).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter((1..=COUNT).step_by(100)));
    assert!(lines.iter().all(|line| line["run"] == lines[0]["run"]));
}

#[test]
fn a_split_that_is_tried_again_records_each_bad_value_once() {
    let (Some(server), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let uri = &server.uri();
    let document = |n: i64| {
        if n % 1000 == 0 {
            doc! { "_id": n, "n": "bad" }
        } else {
            doc! { "_id": n, "n": n }
        }
    };
    let source = collection(uri, (0..40_000).map(document))
        + "columns = { n = 'bigint' }\nparallelism = 2\nresume = false\non_bad_value = 'null'\nbad_values_file = 'bad.jsonl'";
    let loss = doc! { "failCommands": ["getMore"], "errorCode": 43 };
    let command = doc! { "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": loss };
    with_client(uri, async |client| client.database("admin").run_command(command).await);
    let output = on_threads(&workspace, &source, "path = 'out'", 2).output().unwrap();
    assert_contains(String::from_utf8_lossy(&output.stderr), &["is tried again"]);
    let result = results(str::from_utf8(&output.stdout).unwrap()).remove(0);
    let lines = results(&fs::read_to_string(workspace.path("bad.jsonl")).unwrap());
    assert_eq!((&result["rows"], lines.len()), (&json!(40_000), 40));
}
