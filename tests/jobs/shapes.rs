//! Documents that are sparse, wide or large still give their values, batch after batch.

use std::io::Write;
use std::process::Stdio;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;

use crate::*;

/// The rows of every file, each without its NULL fields.
fn rows(folder: &Path) -> Vec<Value> {
    fn fields(row: &parquet::record::Row) -> Value {
        row.get_column_iter()
            .filter(|(_, field)| **field != Field::Null)
            .map(|(name, field)| (name.clone(), value(field)))
            .collect()
    }
    fn value(field: &Field) -> Value {
        match field {
            Field::Null => Value::Null,
            Field::Long(number) => json!(number),
            Field::Str(text) => json!(text),
            Field::Group(row) => fields(row),
            Field::ListInternal(list) => list.elements().iter().map(value).collect(),
            Field::MapInternal(map) => map
                .entries()
                .iter()
                .map(|(key, item)| (value(key).as_str().unwrap().to_owned(), value(item)))
                .collect(),
            other => panic!("{other:?}"),
        }
    }
    let of_file = |path: PathBuf| {
        SerializedFileReader::new(File::open(path).unwrap())
            .unwrap()
            .into_iter()
    };
    data_files(folder)
        .into_iter()
        .flat_map(of_file)
        .map(|row| fields(&row.unwrap()))
        .collect()
}

fn lines(documents: &[Value]) -> String {
    documents.iter().map(|document| format!("{document}\n")).collect()
}

#[test]
fn nested_values_come_back_with_their_nulls_and_empties_in_place() {
    fn nullable(value: BoxedStrategy<Value>) -> BoxedStrategy<Value> {
        prop::option::weighted(0.7, value)
            .prop_map(|value| value.unwrap_or_default())
            .boxed()
    }
    fn list(item: BoxedStrategy<Value>) -> BoxedStrategy<Value> {
        prop::collection::vec(nullable(item), 0..4)
            .prop_map(Value::from)
            .boxed()
    }
    fn record(fields: Vec<(&'static str, f64, BoxedStrategy<Value>)>) -> BoxedStrategy<Value> {
        let field = |(name, chance, value): (_, _, BoxedStrategy<_>)| {
            prop::option::weighted(chance, value.prop_map(move |value| (name, value)))
        };
        fields
            .into_iter()
            .map(field)
            .collect::<Vec<_>>()
            .prop_map(|fields| fields.into_iter().flatten().collect())
            .boxed()
    }
    let number = any::<i64>().prop_map(Value::from).boxed();
    let text = "[a-c]{0,200}".prop_map(Value::from).boxed();
    let map = prop::collection::btree_map("[a-c]", nullable(list(text.clone())), 0..3)
        .prop_map(Value::from_iter)
        .boxed();
    let item = record(vec![
        ("a", 0.5, list(list(number.clone()))),
        ("m", 0.5, map),
        ("rare", 0.02, number.clone()),
    ]);
    let document = record(vec![
        ("l", 0.7, list(item.clone())),
        ("s", 0.5, item),
        ("t", 0.02, text),
        ("u", 0.9, number),
    ]);
    let mut runner = TestRunner::new(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    });
    let mut documents: Vec<_> = (0..10_000)
        .map(|_| document.new_tree(&mut runner).unwrap().current())
        .collect();

    let workspace = Workspace::new();
    workspace.write("in.json", lines(&documents));
    let item = "struct<a:array<array<bigint>>,m:map<string,array<string>>,rare:bigint>";
    let narrow =
        format!("path = 'in.json'\n[source.columns]\nl = 'array<{item}>'\ns = '{item}'\nt = 'string'\nu = 'bigint'\n");
    // Few columns are encoded as they come, and many when their row group ends.
    let wide = (0..20).fold(narrow.clone(), |columns, at| {
        columns + &format!("none{at} = 'bigint'\n")
    });
    for (folder, source) in [("narrow", &narrow), ("wide", &wide)] {
        workspace.succeed(source, &format!("path = '{folder}'\nmax_file_bytes = 4000000"));
        assert!(rows(&workspace.path(folder)) == documents, "{folder}");
    }
    workspace.succeed(&narrow, "path = 'sorted'\nsort_by = ['u']\nsort_buffer_bytes = 30000");
    documents.sort_by_key(|document| document["u"].as_i64());
    assert!(rows(&workspace.path("sorted")) == documents);
}

#[test]
fn a_column_has_a_dictionary_only_if_its_values_repeat() {
    let workspace = Workspace::new();
    let document = |n: i64| doc! { "n": n, "id": format!("{n:05}"), "k": n / 2, "none": null };
    workspace.succeed(&workspace.dump("in.bson", (0..10_000).map(document)), "path = 'out'");
    let file = SerializedFileReader::new(File::open(&data_files(&workspace.path("out"))[0]).unwrap()).unwrap();
    let columns = file.metadata().row_group(0).columns().iter();
    assert!(
        columns
            .map(|column| column.dictionary_page_offset().is_some())
            .eq([false, false, true, false])
    );
}

/// The limit is on what the process may allocate, so it is the kernel that fails a job which needs more.
#[test]
fn sparse_documents_fit_in_the_memory_that_their_data_needs() {
    let workspace = Workspace::new();
    let key = |n: i64| format!("k{}", n % 1900);
    let items = |n: i64| (n * 50..n * 50 + 50).map(|n| doc! { key(n): n }).collect::<Vec<_>>();
    for (folder, documents) in [
        (
            "top",
            (0..24_000).map(|n| doc! { "n": n, key(n): n }).collect::<Vec<_>>(),
        ),
        ("within", (0..480).map(|n| doc! { "n": n, "items": items(n) }).collect()),
    ] {
        let count = documents.len() as u64;
        let job = workspace.job(
            &workspace.dump("in.bson", documents),
            &format!("path = '{folder}'\nsort_by = ['n']"),
        );
        let mut limited = Command::new("sh");
        limited
            .args(["-c", "ulimit -d 290000 && exec \"$@\"", "sh"])
            .arg(job.get_program())
            .args(job.get_args());
        assert_eq!(succeeded(&mut limited), [count], "{folder}");
    }
}

#[test]
fn a_sample_too_large_to_keep_is_read_again_or_for_a_pipe_spooled() {
    let workspace = Workspace::new();
    let source = workspace.dump(
        "in.bson",
        (0..300_i64).map(|n| doc! { "n": n, "text": "x".repeat(100_000) }),
    );
    workspace.succeed(&format!("{source}sample_size = 290"), "path = 'file'");
    let mut job = workspace.job("path = '/dev/stdin'\nsample_size = 290", "path = 'pipe'");
    let mut job = job.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    job.stdin
        .take()
        .unwrap()
        .write_all(&fs::read(workspace.path("in.bson")).unwrap())
        .unwrap();
    assert!(job.wait().unwrap().success());
    for folder in ["file", "pipe"] {
        assert!(
            numbers_in(&data_files(&workspace.path(folder))[0])
                .into_iter()
                .eq(0..300),
            "{folder}"
        );
    }
}
