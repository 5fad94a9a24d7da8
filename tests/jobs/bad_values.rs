//! The budget and the record of bad values, and the conversions that a job may ask for.

use bson::spec::BinarySubtype;
use bson::{Binary, Bson};
use serde_json::json;

use crate::mongo::collection;
use crate::splits::{COUNT, padded};
use crate::*;

const OVERWRITE: &str = "path = 'out'\nmode = 'overwrite'";

#[test]
fn past_the_budget_nothing_is_published_however_the_job_is_divided() {
    let workspace = Workspace::new();
    workspace.succeed(&workspace.dump("old.bson", numbered(-1..0, 1)), OVERWRITE);
    let spoilt = |n: i64| {
        if n % 100 == 0 {
            Document::from_iter(padded(n).into_iter().chain(doc! { "k": "x" }))
        } else {
            padded(n)
        }
    };
    let source = workspace.dump("in.bson", (0..COUNT).map(spoilt)) + "columns = { n = 'bigint', k = 'int' }\n";
    let job = |policy: &str, limit: &str, threads: u32| {
        let mut job = workspace.job(
            &format!("{source}on_bad_value = '{policy}'\nmax_bad_documents = {limit}"),
            OVERWRITE,
        );
        job.arg(format!("--threads={threads}"));
        job
    };
    for (policy, limit, threads, shown) in [
        ("skip", "12", 1, "is 12"),
        ("null", "12", 3, "is 12"),
        ("null", "'0.99%'", 1, "is 0.99%"),
        ("skip", "'0.99%'", 3, "13 of 1300"),
    ] {
        assert_failed(
            job(policy, limit, threads).output().unwrap(),
            1,
            &[" 13 ", shown, "nothing is published"],
        );
        assert_eq!(numbers(&workspace.path("out")), [-1]);
    }
    assert_eq!(
        (
            succeeded(&mut job("skip", "'1%'", 3)),
            succeeded(&mut job("null", "13", 1))
        ),
        (vec![1287], vec![1300])
    );
}

#[test]
fn the_record_has_each_id_field_and_reason_also_of_a_job_that_fails() {
    let workspace = Workspace::new();
    let id = json!({ "$oid": "65a0000000000000000000ff" });
    let bad = json!({ "_id": id, "n": "x", "lines": [{ "count": 1 }, { "count": 0.5 }], "by": { "a": 1, "b": [] } });
    workspace.write("in.json", format!("{{\"n\":1}}\n{bad}\n{{\"n\":true,\"by\":7}}"));
    let columns = "columns = { n = 'bigint', lines = 'array<struct<count:int>>', by = 'map<string,int>' }";
    let source =
        |options: &str| format!("path = 'in.json'\n{columns}\nbad_values_file = 'bad/values.jsonl'\n{options}");
    run(workspace
        .job(&source("on_bad_value = 'null'"), OVERWRITE)
        .arg("--dry-run"));
    assert!(!workspace.path("bad").exists());
    workspace.succeed(&source("on_bad_value = 'null'"), OVERWRITE);
    workspace.fail(
        &source("on_bad_value = 'skip'\nmax_bad_documents = 0"),
        OVERWRITE,
        1,
        &["at least 1 "],
    );

    let lines = results(&fs::read_to_string(workspace.path("bad/values.jsonl")).unwrap());
    let found: Vec<_> = lines.iter().map(|line| json!([line["_id"], line["field"]])).collect();
    assert_eq!(
        json!(found),
        json!([[id, "n"], [id, "lines.1.count"], [id, "by.b"], [null, "by"], [id, "n"]])
    );
    assert_contains(
        &lines[1],
        &["has the double 0.5, which cannot be stored as int", "in.json, line 2"],
    );
    assert!(lines[0]["run"] == lines[3]["run"] && lines[0]["run"] != lines[4]["run"]);
    let own_input = source("on_bad_value = 'null'").replace("bad/values.jsonl", "./in.json");
    workspace.fail(&own_input, OVERWRITE, 2, &["is a file that the job reads"]);
}

#[test]
fn epochs_object_ids_and_long_fractions_convert_only_on_request() {
    let workspace = Workspace::new();
    for (kind, conversion, value, expected) in [
        (
            "timestamp",
            "epoch_seconds",
            json!(1_709_249_400.123_456_7),
            json!("2024-02-29T23:30:00.123457Z"),
        ),
        (
            "timestamp",
            "epoch_millis",
            json!("-1"),
            json!("1969-12-31T23:59:59.999Z"),
        ),
        (
            "array<timestamp>",
            "epoch_micros",
            json!([1, { "$date": 1000 }]),
            json!(["1970-01-01T00:00:00.000001Z", "1970-01-01T00:00:01Z"]),
        ),
        ("date", "epoch_seconds", json!(1_709_249_400), json!("2024-03-01")),
        (
            "timestamp",
            "object_id_time",
            json!({ "$oid": "65e11378ffffffffffffffff" }),
            json!("2024-02-29T23:30:00Z"),
        ),
        (
            "array<decimal(4,2)>",
            "round",
            json!([0.1 + 0.2, 1.005, -1.005, 1.0049, 1e-300]),
            json!([0.3, 1.01, -1.01, 1.0, 0.0]),
        ),
    ] {
        workspace.write("in.json", json!({ "v": value }).to_string());
        let source = |column: String| format!("path = 'in.json'\ntime_zone = 'Europe/Oslo'\ncolumns.v = {column}");
        let rows = workspace.printed(&source(format!("{{ type = '{kind}', convert = '{conversion}' }}")));
        assert_eq!(rows, [json!({ "v": expected })], "{conversion}");
        workspace.fail(&source(format!("'{kind}'")), OVERWRITE, 1, &["without loss"]);
    }
    for (column, value) in [
        ("'timestamp', convert = 'epoch_seconds'", "1709249400000"),
        ("'decimal(4,2)', convert = 'round'", "99.995"),
    ] {
        workspace.write("in.json", format!("{{\"v\":{value}}}"));
        workspace.fail(
            &format!("path = 'in.json'\ncolumns.v = {{ type = {column} }}"),
            OVERWRITE,
            1,
            &["without loss"],
        );
    }
    workspace.write("in.json", r#"{"v":{"type":"a","convert":1}}"#);
    let fields = workspace.printed("path = 'in.json'\ncolumns.v = { type = 'string', convert = 'int' }");
    assert_eq!(fields, [json!({ "v_type": "a", "v_convert": 1 })]);
}

#[test]
fn legacy_uuids_are_read_in_the_byte_order_that_is_named() {
    const UUID: &str = "00112233-4455-6677-8899-aabbccddeeff";
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let binary = |subtype, bytes: u128| {
        Bson::from(Binary {
            subtype,
            bytes: bytes.to_be_bytes().into(),
        })
    };
    // As the drivers' specification of UUIDs gives them.
    let standard = 0x00112233_44556677_8899aabb_ccddeeff;
    for (order, bytes) in [
        ("java", 0x77665544_33221100_ffeeddcc_bbaa9988),
        ("csharp", 0x33221100_55447766_8899aabb_ccddeeff),
        ("python", standard),
    ] {
        let old = binary(BinarySubtype::UuidOld, bytes);
        let new = binary(BinarySubtype::Uuid, standard);
        let document = doc! { "_id": &old, "in": { "both": [&old, new] } };
        for source in [
            collection(&uri, [document.clone()]),
            workspace.dump("in.bson", [document]),
        ] {
            let rows = workspace.printed(&format!("{source}legacy_uuid = '{order}'"));
            assert_eq!(
                rows,
                [json!({ "_id": UUID, "in": { "both": [UUID, UUID] } })],
                "{order}"
            );
        }
    }
    assert_eq!(workspace.printed("path = 'in.bson'")[0]["_id"], UUID.replace('-', ""));
}
