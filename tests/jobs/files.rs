//! From files to a local folder.

use std::io::Write;

use parquet::basic::{Compression, Type};
use serde_json::json;

use crate::*;

#[test]
fn pyarrow_reads_every_type_back() {
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else {
        return;
    };
    let source = workspace.dump("in.bson", [every_type(), doc! {}]) + EVERY_COLUMN;
    assert_eq!(workspace.succeed(&source, "path = 'out'"), 2);
    let rows: Value =
        serde_json::from_str(&run(unmoor_servers::script().arg("parquet").arg(workspace.path("out")))).unwrap();
    let expected = json!({
        "_id": "65a0000000000000000000ff", "flag": true, "tiny": -128, "small": 32767, "int": -5, "long": 9_007_199_254_740_993_i64,
        "float": 0.5, "double": -1e300, "price": "-19.99", "wide": "1234567890123456789012345678.123456", "text": "né😀", "bytes": "b'\\x00\\xff'",
        "before": "1969-12-31 23:59:59.999000", "createdat": "2024-02-29 23:30:00.123000", "day": "2024-02-29", "nothing": null,
        "matrix": [[1, null], [], null], "counts": [["a", 1], ["b", null]], "address_geo_lat": 59.9,
        "address": { "city": "Oslo", "geo": { "lat": 59.9 }, "tags": [{ "t": "x" }, null] },
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, value)| assert_eq!(&rows[0][name], value, "{name}"));
    assert!(
        rows[1]
            .as_object()
            .unwrap()
            .iter()
            .all(|(name, value)| value.is_null() || (name == "whole" && value == "{}")),
        "{}",
        rows[1]
    );
}

#[test]
fn the_parquet_types_are_those_that_old_hive_reads() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", [every_type()]) + EVERY_COLUMN;
    let column = |folder, options: &str, name: &str| {
        workspace.succeed(&source, &format!("path = '{folder}'\n{options}"));
        let reader = SerializedFileReader::new(File::open(&data_files(&workspace.path(folder))[0]).unwrap()).unwrap();
        let chunk = reader
            .metadata()
            .row_group(0)
            .columns()
            .iter()
            .find(|chunk| chunk.column_path().string() == name)
            .unwrap()
            .clone();
        (
            chunk.column_type(),
            chunk.column_descr().type_length().max(0),
            chunk.compression(),
        )
    };
    assert_eq!(column("a", "", "before"), (Type::INT96, 0, Compression::SNAPPY));
    assert_eq!(
        column("a", "", "price"),
        (Type::FIXED_LEN_BYTE_ARRAY, 2, Compression::SNAPPY)
    );
    assert_eq!(column("a", "", "matrix.list.element.list.element").0, Type::INT32);
    assert_eq!(
        column("b", "timestamps = 'int64'\ncompression = 'zstd'", "before"),
        (Type::INT64, 0, Compression::ZSTD(Default::default()))
    );
}

#[test]
fn exports_and_job_files_read_alike_however_they_were_saved() {
    let utf16 = |text: &str| {
        [0xfeff]
            .into_iter()
            .chain(text.encode_utf16())
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    let lines = "{\"n\":0}\n{\"n\":{\"$numberLong\":\"1\"}}\n";
    let dump = numbered(0..2, 1)
        .flat_map(|it| it.to_vec().unwrap())
        .collect::<Vec<_>>();
    for (name, bytes) in [
        (
            "lines.json",
            format!("\u{feff}\r\n{}\r\n", lines.replace('\n', "\r\n\r\n")).into_bytes(),
        ),
        ("array.JSON", b"[\n  {\n    \"n\": 0\n  },\n  {\"n\": 1}\n]".to_vec()),
        ("powershell.json", utf16(lines)),
        ("lines.json.gz", gzip(lines.as_bytes())),
        ("dump.bson.gz", gzip(&dump)),
        ("no ending", dump.clone()),
    ] {
        let workspace = Workspace::new();
        workspace.write(name, bytes);
        let job = format!(
            "\r\n[source]\r\nconnector = 'mongo'\r\npath = '{name}'\r\n\r\n[sink]\r\nconnector = 'hadoop'\r\npath = 'out'"
        );
        for saved in [format!("\u{feff}{job}").into_bytes(), utf16(&job)] {
            assert_eq!(
                succeeded(unmoor().args(["run", "--json"]).arg(workspace.write("job.toml", saved))),
                [2],
                "{name}"
            );
        }
        assert_eq!(numbers(&workspace.path("out")), [0, 0, 1, 1], "{name}");
    }
}

#[test]
fn a_gzipped_file_with_a_wrong_checksum_fails_its_job() {
    let dump = numbered(0..5000, 1).flat_map(|it| it.to_vec().unwrap()).collect();
    for (name, bytes) in [("in.bson.gz", dump), ("in.json.gz", b"{\"n\":0}\n".repeat(5000))] {
        let workspace = Workspace::new();
        let mut packed = gzip(&bytes);
        // The checksum and the length are the last eight bytes.
        *packed.iter_mut().nth_back(5).unwrap() ^= 1;
        workspace.write(name, packed);
        workspace.fail(&format!("path = '{name}'"), "path = 'out'", 1, &[name, "checksum"]);
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn rows_are_partitioned_sorted_within_each_file_and_rolled_by_size() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", numbered(0..40_000, 2).collect::<Vec<_>>().into_iter().rev());
    let sink = "path = 'out'\npartition_by = ['k']\nsort_by = ['n']\nmax_file_bytes = 50000\nsort_buffer_bytes = 4096";
    assert_eq!(workspace.succeed(&source, sink), 40_000);
    for k in [0, 1] {
        let files = data_files(&workspace.path(&format!("out/k={k}")));
        assert!(files.len() > 1 && files.iter().all(|file| file.metadata().unwrap().len() < 55_000));
        assert!(
            files
                .iter()
                .flat_map(|file| numbers_in(file))
                .eq((k..40_000).step_by(2))
        );
    }
}

#[test]
fn thousands_of_partitions_need_few_descriptors() {
    let workspace = Workspace::new();
    let job = workspace.job(
        &workspace.dump("in.bson", numbered(0..4000, 2000)),
        "path = 'out'\npartition_by = ['k']",
    );
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "ulimit -n 64 && exec \"$@\"", "sh"])
        .arg(job.get_program())
        .args(job.get_args());
    assert_eq!(
        (succeeded(&mut limited), data_files(&workspace.path("out")).len()),
        (vec![4000], 2000)
    );
}

#[test]
fn a_partition_value_is_only_a_name() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", ["../x", "/etc", ""].map(|k| doc! { "n": 1, "k": k }));
    let sink = "path = 'deep/out'\npartition_by = 'k'";
    workspace.lose(
        "empty_partition_values",
        &source,
        sink,
        &["`k` is an empty string in 1 of the rows"],
    );
    let folders: Vec<_> = data_files(&workspace.path("deep"))
        .iter()
        .map(|file| file.parent().unwrap().to_owned())
        .collect();
    assert_eq!(
        folders,
        ["k=%2Fetc", "k=..%2Fx", "k=__HIVE_DEFAULT_PARTITION__"].map(|name| workspace.path("deep/out").join(name))
    );
}

#[test]
fn bad_values_are_counted_and_an_empty_result_leaves_no_file() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", [doc! { "n": "one" }]) + "on_bad_value = 'skip'\ncolumns = { n = 'bigint' }";
    workspace.fail(
        &source,
        "path = 'out'",
        1,
        &["1 of 1 documents", "max_bad_documents = \"100%\"", "field `n`"],
    );
    let result = workspace.result(&format!("max_bad_documents = '100%'\n{source}"), "path = 'out'");
    assert_contains(&result["losses"], &["1 documents are skipped"]);
    assert_eq!(
        [&result["rows"], &result["counts"]],
        [&json!(0), &json!({ "skipped_documents": 1 })]
    );
    assert_eq!(
        workspace.succeed(&workspace.dump("empty.bson", []), "path = 'out'\npartition_by = ['k']"),
        0
    );
    assert_eq!(fs::read_dir(workspace.path("out")).unwrap().count(), 0);
}

#[test]
fn a_dry_run_prints_the_columns_and_the_target_and_writes_nothing() {
    let workspace = Workspace::new();
    let mut job = workspace.job(
        &workspace.dump("in.bson", numbered(0..2, 2)),
        "path = 'out'\npartition_by = ['k']",
    );
    let target = &results(&run(job.arg("--dry-run")))[0]["target"];
    assert_eq!(
        target["description"],
        format!("append to file:{}, partitioned by k", workspace.path("out").display())
    );
    assert_eq!(
        target["columns"],
        json!([{ "name": "n", "type": "bigint" }, { "name": "k", "type": "bigint" }])
    );
    assert!(!workspace.path("out").exists());
}

#[test]
fn cache_mode_and_no_hooks_show_in_each_jobs_line() {
    let workspace = Workspace::new();
    workspace.dump("in.bson", numbered(0..2, 2));
    // A device takes a thread to read, which a regular file does not.
    let source = "path = ['in.bson', '/dev/null']";
    let release = |flag| {
        results(&run(workspace.job(source, "path = 'out'").args([flag, "--repeat=2"]))).remove(1)["release"].take()
    };
    let cached = release("--cache");
    assert_eq!([&cached["outcome"], &cached["hooks"]], [&json!("cached"), &json!([])]);
    let pinned = release("--no-hooks");
    let has = |kind: &str, connector: &str| {
        pinned["roots"]
            .as_array()
            .unwrap()
            .iter()
            .any(|root| root["kind"] == kind && root["connector"] == connector)
    };
    assert!(
        pinned["outcome"] == "pinned" && has("thread", "mongo") && has("loan", "hadoop"),
        "{pinned}"
    );
}
