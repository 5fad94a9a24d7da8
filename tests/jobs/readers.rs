//! What other projects' readers make of the files, with filters pushed down.

use serde_json::json;

use crate::*;

const ROW_READERS: [&str; 7] = [
    "hive3-row",
    "hive4-row",
    "spark3",
    "spark4",
    "trino",
    "pyarrow",
    "duckdb",
];
const VECTOR_READERS: [&str; 2] = ["hive3-vector", "hive4-vector"];

/// Each column's name and type, and its value in three rows, as exported and as the readers spell it.
/// The values of a scalar ascend.
fn columns() -> Vec<(&'static str, &'static str, Value, Value)> {
    let same = |name, kind, values: Value| (name, kind, values.clone(), values);
    let binary = |base64| json!({ "$binary": { "base64": base64, "subType": "00" } });
    vec![
        same("flag", "boolean", json!([false, null, true])),
        same("tiny", "tinyint", json!([-128, 0, 127])),
        same("small", "smallint", json!([-32768, 0, 32767])),
        same("medium", "int", json!([i32::MIN, 0, i32::MAX])),
        same("big", "bigint", json!([i64::MIN, 9_007_199_254_740_993_i64, i64::MAX])),
        same("single", "float", json!([-0.5, 0.0, 1.5])),
        same("wide", "double", json!([-1e300, 0.1, 5e300])),
        same("price", "decimal(4,2)", json!(["-19.90", "0.00", "99.99"])),
        same(
            "huge",
            "decimal(38,6)",
            json!(["-1.000000", "0.000001", "12345678901234567890123456789012.123456"]),
        ),
        same("text", "string", json!(["", "z", "é😀"])),
        same("short", "varchar(3)", json!(["a", "abc", "né😀"])),
        same("code", "char(2)", json!(["aa", "ab", "zz"])),
        (
            "bytes",
            "binary",
            json!([binary(""), binary("AP8="), null]),
            json!(["", "00ff", null]),
        ),
        same("day", "date", json!(["0001-01-01", "1969-12-31", "9999-12-31"])),
        same(
            "at",
            "timestamp",
            json!([
                "1800-01-01 00:00:00.000000",
                "1969-12-31 23:59:59.999000",
                "2024-02-29 23:30:00.123456"
            ]),
        ),
        same("nothing", "double", json!([null, null, null])),
        same("list", "array<double>", json!([[1.5], [2.5, 3.5], [0.0]])),
        (
            "pairs",
            "map<string,float>",
            json!([{ "a": 0.5 }, { "a": 1.0, "b": 2.0 }, { "": 0.0 }]),
            json!([[["a", 0.5]], [["a", 1.0], ["b", 2.0]], [["", 0.0]]]),
        ),
        (
            "point",
            "struct<x:double,s:string>",
            json!([{ "x": 0.5, "s": "a" }, { "x": 1.5, "s": "b" }, { "s": "c", "x": 2.5 }]),
            json!([[0.5, "a"], [1.5, "b"], [2.5, "c"]]),
        ),
        // The vectorized readers cannot read these from anyone's files.
        same(
            "deep_matrix",
            "array<array<double>>",
            json!([[[1.5, null], [], null], [], null]),
        ),
        (
            "deep_lines",
            "array<struct<f:float,m:map<int,array<decimal(3,1)>>,t:timestamp,d:date,b:boolean>>",
            json!([[{ "m": { "7": [1.5], "8": null } }, null, {}], null, [{ "f": 0.5, "t": "1970-01-01", "d": "1970-01-02", "b": true }]]),
            json!([
                [
                    [null, [[7, ["1.5"]], [8, null]], null, null, null],
                    null,
                    [null, null, null, null, null]
                ],
                null,
                [[0.5, null, "1970-01-01 00:00:00.000000", "1970-01-02", true]]
            ]),
        ),
    ]
}

/// Writes the three rows as an export, and returns the options that read it.
pub fn every_column(workspace: &Workspace) -> String {
    let columns = columns();
    let row = |at: usize| {
        columns
            .iter()
            .map(|column| (column.0, column.2[at].clone()))
            .collect::<Value>()
            .to_string()
    };
    workspace.write("every.json", [0, 1, 2].map(row).join("\n"));
    let declared: String = columns
        .iter()
        .map(|(name, kind, ..)| format!("{name} = '{kind}'\n"))
        .collect();
    format!("path = 'every.json'\n[source.columns]\n{declared}")
}

/// Each request with the rows that it must give.
fn scan(folder: &Path, reader: &str) -> (Value, Value) {
    let mut columns = columns();
    columns.retain(|(name, ..)| !(reader.ends_with("vector") && name.starts_with("deep")));
    let types: Vec<_> = columns.iter().map(|(name, kind, ..)| json!([name, kind])).collect();
    let row = |at: usize| columns.iter().map(|column| column.3[at].clone()).collect::<Value>();
    (json!({ "path": folder, "columns": types }), json!([0, 1, 2].map(row)))
}

/// At the least and the greatest value of each scalar, where wrong statistics would lose the row.
fn filters(folder: &Path) -> Vec<(Value, Value)> {
    let mut requests = Vec::new();
    for (name, kind, _, values) in columns().into_iter().take_while(|(name, ..)| *name != "nothing") {
        for (op, bound, found) in [("=", 0, 0), ("=", 2, 2), ("<", 1, 0), (">", 1, 2)] {
            if kind != "binary" && !values[bound].is_null() {
                let filter = json!({ "column": name, "op": op, "value": values[bound] });
                requests.push((
                    json!({ "path": folder, "columns": [[name, kind]], "filter": filter }),
                    json!([[values[found]]]),
                ));
            }
        }
    }
    requests
}

#[track_caller]
pub fn assert_read(reader: &str, requests: Vec<(Value, Value)>) {
    let (requests, expected): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
    for ((request, rows), found) in requests.iter().zip(expected).zip(read_with(reader, &requests)) {
        assert_eq!(found, json!({ "rows": rows }), "{reader}: {request}");
    }
}

#[test]
fn every_reader_gets_every_type_back_under_every_compression_and_filter() {
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else {
        return;
    };
    let source = every_column(&workspace);
    let compressions = ["snappy", "zstd", "gzip", "none"];
    for compression in compressions {
        workspace.succeed(
            &source,
            &format!("path = '{compression}'\ncompression = '{compression}'"),
        );
    }
    workspace.succeed(&source, "path = 'int64'\ntimestamps = 'int64'");

    // Several pages and row groups, with NaN alone in some, beside numbers in others, and zeros of one sign.
    let x = |n: i64| match n {
        ..30_000 | 45_000 => f64::NAN,
        30_000..60_000 => n as f64,
        _ => -0.0,
    };
    let floats = workspace.dump(
        "floats.bson",
        (0..90_000).map(|n| doc! { "x": if n == 89_999 { -1.0 } else { x(n) } }),
    );
    workspace.succeed(&floats, "path = 'floats'\nmax_file_bytes = 1200000");
    let float = |op, value: f64| {
        let filter = json!({ "column": "x", "op": op, "value": value });
        json!({ "path": workspace.path("floats"), "columns": [["x", "double"]], "filter": filter })
    };

    for reader in ROW_READERS.into_iter().chain(VECTOR_READERS) {
        // Hive 3 has no INT64 timestamps, and its zstd is a native library that is not among its jars.
        let is_readable = |folder: &&str| !(reader.starts_with("hive3") && ["zstd", "int64"].contains(folder));
        let folders = compressions.into_iter().chain(["int64"]).filter(is_readable);
        let mut requests: Vec<_> = folders.map(|folder| scan(&workspace.path(folder), reader)).collect();
        requests.extend(filters(&workspace.path("snappy")));
        requests.extend([
            (float("=", 30_001.0), json!([[30_001.0]])),
            (float("<", -0.5), json!([[-1.0]])),
        ]);
        if ["spark3", "spark4", "duckdb"].contains(&reader) {
            // To these, NaN is above every number.
            requests.push((float(">", 1e9), json!(vec![["NaN"]; 30_001])));
        }
        assert_read(reader, requests);
    }
}

#[test]
fn statistics_hold_under_the_order_that_the_footer_declares() {
    use parquet::basic::ColumnOrder;
    use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
    use parquet::file::page_index::column_index::ColumnIndexMetaData;

    let workspace = Workspace::new();
    let documents = [1.0, f64::NAN].map(|x| doc! { "x": x, "zero": 0.0, "minus": -0.0, "at": bson::DateTime::now() });
    workspace.succeed(&workspace.dump("in.bson", documents), "path = 'out'");
    let file = File::open(&data_files(&workspace.path("out"))[0]).unwrap();
    let footer = ParquetMetaDataReader::new()
        .with_page_index_policy(PageIndexPolicy::Optional)
        .parse_and_finish(&file)
        .unwrap();

    let orders = footer.file_metadata().column_orders().unwrap();
    assert!(
        orders
            .iter()
            .all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))),
        "{orders:?}"
    );
    let zeros = Some([-0.0_f64, 0.0].map(|zero| zero.to_le_bytes().to_vec()));
    let indexes = footer.page_index_for_row_group(0);
    for (column, expected) in [None, zeros.clone(), zeros, None].into_iter().enumerate() {
        let statistics = footer.row_group(0).column(column).statistics().unwrap();
        let of_chunk = statistics
            .min_bytes_opt()
            .zip(statistics.max_bytes_opt())
            .map(|(min, max)| [min.to_vec(), max.to_vec()]);
        let of_page = indexes.column_index(column).map(|index| match index {
            ColumnIndexMetaData::DOUBLE(pages) => {
                [pages.min_values(), pages.max_values()].map(|of| of[0].to_le_bytes().to_vec())
            }
            other => panic!("{other:?}"),
        });
        assert_eq!([&of_chunk, &of_page], [&expected; 2], "column {column}");
    }
}

#[test]
fn times_far_from_today_are_a_loss_as_int96_and_read_back_as_int64() {
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else {
        return;
    };
    let times = [
        "0001-01-01 00:00:00.000000",
        "2024-01-01 12:00:00.000000",
        "9999-12-31 00:00:00.000000",
    ];
    workspace.write("in.json", times.map(|at| json!({ "at": at }).to_string()).join("\n"));
    let source = "path = 'in.json'\ncolumns = { at = 'timestamp' }";
    let result = workspace.lose(
        "timestamps_out_of_range",
        source,
        "path = 'int96'",
        &["`at` has 2 timestamps outside", "timestamps = \"int64\""],
    );
    assert_eq!(result["counts"], json!({ "timestamps_out_of_range": 2 }));
    workspace.succeed(source, "path = 'int64'\ntimestamps = 'int64'");

    let request = |folder| json!({ "path": workspace.path(folder), "columns": [["at", "timestamp"]] });
    let rows = json!(times.map(|at| [at]));
    assert_read(
        "spark3",
        ["int96", "int64"].map(|folder| (request(folder), rows.clone())).into(),
    );
    assert_read("pyarrow", vec![(request("int64"), rows.clone())]);
    let far_away = protocol(
        unmoor_servers::script()
            .args(["read", "hive3-row"])
            .env("UNMOOR_READER_ZONE", "Asia/Shanghai"),
        &[request("int96")],
    );
    assert_eq!(far_away[0]["rows"], rows);
}

#[test]
fn the_main_job_runs_again_and_again_in_one_process_and_hive_reads_what_was_put_in() {
    let (Some((_, metastore)), Some(uri), workspace) = (hive::cluster(), server(MONGO), Workspace::new()) else {
        return;
    };
    let declared = every_column(&workspace).replace("path = 'every.json'\n", "");
    let document = |line: &str| bson::Bson::try_from(serde_json::from_str::<Value>(line).unwrap()).unwrap();
    let export = fs::read_to_string(workspace.path("every.json")).unwrap();
    let rows = export.lines().zip(["a", "b/c", "d"]).map(|(line, k)| {
        let mut document = document(line).as_document().unwrap().clone();
        document.insert("k", k);
        document
    });
    let source = mongo::collection(&uri, rows) + &declared + "k = 'string'";
    let name = unique("main");
    let sink = hive::table(&metastore, &name) + "partition_by = ['k']\nsort_by = ['big']\nmode = 'overwrite'";
    assert_eq!(
        succeeded(workspace.job(&source, &sink).args(["--repeat=12", "--strict"])),
        [3; 12]
    );

    let (_, mut rows) = scan(Path::new(""), "hive4-row");
    for (row, k) in rows.as_array_mut().unwrap().iter_mut().zip(["a", "b/c", "d"]) {
        row.as_array_mut().unwrap().push(k.into());
    }
    assert_read(
        "hive4-row",
        vec![(
            json!({ "metastore": metastore, "table": format!("default.{name}") }),
            rows,
        )],
    );
}
