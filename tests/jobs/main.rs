//! Whole jobs through the `unmoor` command, against files and real servers.

mod adbc;
mod archives;
mod bad_jobs;
mod bad_values;
mod ballista;
mod beginners;
mod clusters;
mod commits;
mod cron;
mod databases;
mod drift;
mod faults;
mod files;
mod growing;
mod hive;
mod isolation;
mod kerberos;
mod losses;
mod lost_answers;
mod marks;
mod mending;
mod model;
mod mongo;
mod neighbours;
mod nights;
mod oplog;
mod readers;
mod released;
mod reloading;
mod replacing;
mod replicas;
mod restores;
mod resuming;
mod serving;
mod shapes;
mod shards;
mod signals;
mod splits;
mod stagers;
mod sweeps;
mod trying;
mod variables;
mod week;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use bson::{Document, doc};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::Value;
use tempfile::TempDir;
use unmoor_servers::MONGO;
use unmoor_tests::build::unmoor;
use unmoor_tests::{assert_contains, or_skip, run, server};

/// A folder with a job file, its input and its output.
struct Workspace(TempDir);

impl Workspace {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), bytes).map(|()| self.path(name)).unwrap()
    }

    /// Writes a dump, and returns the option that reads it.
    fn dump(&self, name: &str, documents: impl IntoIterator<Item = Document>) -> String {
        self.write(
            name,
            documents
                .into_iter()
                .flat_map(|document| document.to_vec().unwrap())
                .collect::<Vec<_>>(),
        );
        format!("path = '{name}'\n")
    }

    /// A new job file with these tables.
    fn job_file(&self, source: &str, sink: &str) -> PathBuf {
        let text = format!("[source]\nconnector = 'mongo'\n{source}\n[sink]\nconnector = 'hadoop'\n{sink}\n");
        let file = tempfile::Builder::new()
            .suffix(".toml")
            .disable_cleanup(true)
            .tempfile_in(self.0.path())
            .unwrap();
        fs::write(&file, text).unwrap();
        file.path().to_owned()
    }

    /// `unmoor run --json` on one.
    fn job(&self, source: &str, sink: &str) -> Command {
        let mut command = unmoor();
        command.args(["run", "--json"]).arg(self.job_file(source, sink));
        command
    }

    /// Runs a job that has to fail if it is strict, and otherwise succeed with these warnings. Returns its result.
    #[track_caller]
    fn warned(&self, source: &str, sink: &str, parts: &[&str]) -> Value {
        let before = self.published();
        assert_failed(
            self.job(source, sink).arg("--strict").output().unwrap(),
            1,
            &["the job is strict"],
        );
        assert_eq!(self.published(), before);

        let output = self.job(source, sink).output().unwrap();
        let result = results(str::from_utf8(&output.stdout).unwrap()).remove(0);
        assert!(
            output.status.success() && result["release"]["outcome"] == "unloaded",
            "{result}"
        );
        let warnings: Vec<String> = serde_json::from_value(result["warnings"].clone()).unwrap();
        assert_contains(warnings.join("\n"), parts);
        assert_contains(String::from_utf8_lossy(&output.stderr), parts);
        result
    }

    /// Runs a job that has to succeed even if it is strict, with these notes. Returns its result.
    #[track_caller]
    fn noted(&self, source: &str, sink: &str, parts: &[&str]) -> Value {
        let result = self.result(source, sink);
        assert_contains(
            serde_json::from_value::<Vec<String>>(result["notes"].clone())
                .unwrap()
                .join("\n"),
            parts,
        );
        result
    }

    /// Runs a job that has to fail with these words, say how to allow its `loss`, and change nothing.
    #[track_caller]
    fn refuse(&self, loss: &str, source: &str, sink: &str, parts: &[&str]) {
        let before = self.published();
        let output = self.job(source, sink).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{}: {errors}",
            output.status
        );
        assert_contains(&errors, &[parts, &[&format!("allow = [\"{loss}\"]")]].concat());
        assert_eq!(self.published(), before);
    }

    /// Sees a job refused for a loss, and then runs it with the loss allowed, which even a quiet job has to report. Returns that result.
    #[track_caller]
    fn lose(&self, loss: &str, source: &str, sink: &str, parts: &[&str]) -> Value {
        self.refuse(loss, source, sink, parts);
        let output = self
            .job(source, sink)
            .args(["--quiet", "--strict", "--allow", loss])
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{errors}");
        assert_contains(&errors, &[parts, &["loss: job 1: "]].concat());
        results(str::from_utf8(&output.stdout).unwrap()).remove(0)
    }

    /// The Parquet files that its readers can see.
    fn published(&self) -> Vec<PathBuf> {
        let is_parquet = |file: &PathBuf| file.extension().is_some_and(|ending| ending == "parquet");
        data_files(self.0.path()).into_iter().filter(is_parquet).collect()
    }

    /// Writes an export, and returns the option that reads it.
    fn export(&self, text: impl AsRef<[u8]>) -> &'static str {
        self.write("in.json", text);
        "path = 'in.json'\n"
    }

    /// Runs a job that has to fail with this status and these words.
    #[track_caller]
    fn fail(&self, source: &str, sink: &str, status: i32, parts: &[&str]) {
        assert_failed(self.job(source, sink).output().unwrap(), status, parts);
    }

    /// Runs a job that has to succeed with no warning, and returns its result.
    #[track_caller]
    fn result(&self, source: &str, sink: &str) -> Value {
        results(&run(self.job(source, sink).arg("--strict"))).remove(0)
    }

    /// The rows of a source, as the `print` sink shows them.
    #[track_caller]
    fn printed(&self, source: &str) -> Vec<Value> {
        let text = format!("[sink]\nconnector = 'print'\nrows = 1000\n[source]\nconnector = 'mongo'\n{source}");
        results(&run(unmoor()
            .args(["run", "--quiet"])
            .arg(self.write("print.toml", text))))
    }

    /// Runs a job that has to succeed and unload, and returns its rows.
    #[track_caller]
    fn succeed(&self, source: &str, sink: &str) -> u64 {
        succeeded(&mut self.job(source, sink))[0]
    }
}

fn results(stdout: &str) -> Vec<Value> {
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The rows of each job, all of which have to succeed and unload.
#[track_caller]
fn succeeded(command: &mut Command) -> Vec<u64> {
    let rows = |result: &Value| {
        assert!(
            result["ok"] == true && result["release"]["outcome"] == "unloaded",
            "{result}"
        );
        result["rows"].as_u64().unwrap()
    };
    results(&run(command)).iter().map(rows).collect()
}

/// Asserts the status and the message, and that whatever was loaded is unloaded. Returns all that was printed.
#[track_caller]
fn assert_failed(output: Output, status: i32, parts: &[&str]) -> String {
    let stdout = String::from_utf8(output.stdout).unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_contains(&stderr, parts);
    assert!(
        output.status.code() == Some(status) && !stderr.contains("at shutdown"),
        "{}: {stderr}",
        output.status
    );
    for result in results(&stdout) {
        assert!(
            result["ok"] == false && (result["release"].is_null() || result["release"]["outcome"] == "unloaded"),
            "{result}"
        );
    }
    stdout + &stderr
}

/// Documents with `n` in `range`, and `k` going round `partitions` values.
fn numbered(range: std::ops::Range<i64>, partitions: i64) -> impl Iterator<Item = Document> {
    range.map(move |n| doc! { "n": n, "k": n % partitions })
}

/// The files under `folder` that a reader would take for data, in order.
fn data_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    let visible = entries.filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with(['.', '_']));
    let mut files: Vec<_> = visible
        .flat_map(|path| if path.is_dir() { data_files(&path) } else { vec![path] })
        .collect();
    files.sort();
    files
}

/// Column `n` of one file, in its order.
fn numbers_in(file: &Path) -> Vec<i64> {
    let reader = SerializedFileReader::new(File::open(file).unwrap()).unwrap();
    let n = |row: parquet::record::Row| {
        row.get_column_iter().find_map(|column| {
            if let ("n", Field::Long(n)) = (column.0.as_str(), column.1) {
                Some(*n)
            } else {
                None
            }
        })
    };
    reader
        .get_row_iter(None)
        .unwrap()
        .map(|row| n(row.unwrap()).unwrap())
        .collect()
}

/// Column `n` of every file, sorted.
fn numbers(folder: &Path) -> Vec<i64> {
    let mut numbers: Vec<_> = data_files(folder).iter().flat_map(|file| numbers_in(file)).collect();
    numbers.sort_unstable();
    numbers
}

/// A name that no other run of the tests uses on a shared server.
fn unique(name: &str) -> String {
    format!("{name}_{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_micros())
}

/// The rows of each statement, from Spark SQL through a metastore.
fn spark(metastore: &str, statements: &[String]) -> Vec<Value> {
    protocol(
        unmoor_servers::script().args(["sql", metastore]),
        &statements.iter().cloned().map(Value::from).collect::<Vec<_>>(),
    )
}

/// The answers of one of the independent readers.
fn read_with(reader: &str, requests: &[Value]) -> Vec<Value> {
    protocol(unmoor_servers::script().args(["read", reader]), requests)
}

/// What Hive's own reader finds in a table of `default`, in the order of the rows' first numbers.
fn hive_rows(metastore: &str, table: &str) -> Vec<Value> {
    let request = serde_json::json!({ "metastore": metastore, "table": format!("default.{table}") });
    let answer = read_with("hive4-row", &[request]).remove(0);
    let mut rows = answer["rows"].as_array().unwrap_or_else(|| panic!("{answer}")).clone();
    rows.sort_by_key(|row| row.as_array().unwrap().iter().find_map(Value::as_i64));
    rows
}

/// Runs a tool that answers an array of requests with an array.
fn protocol(tool: &mut Command, requests: &[Value]) -> Vec<Value> {
    let workspace = Workspace::new();
    let input = File::open(workspace.write("requests", serde_json::to_vec(requests).unwrap())).unwrap();
    let answers: Vec<Value> = serde_json::from_str(&run(tool.stdin(input))).unwrap();
    assert_eq!(answers.len(), requests.len());
    answers
}

fn has_readers() -> Option<()> {
    or_skip(unmoor_servers::install("readers"))
}

/// A document with every BSON type, and the columns that it is read into.
const EVERY_TYPE: &str = r#"{"_id":{"$oid":"65a0000000000000000000ff"},"flag":true,"tiny":-128,"small":32767,"int":-5,"long":{"$numberLong":"9007199254740993"},
"float":0.5,"double":-1e300,"price":{"$numberDecimal":"-19.99"},"wide":{"$numberDecimal":"1234567890123456789012345678.123456"},"text":"né😀","code":"ab",
"bytes":{"$binary":{"base64":"AP8=","subType":"00"}},"uuid":{"$uuid":"00112233-4455-6677-8899-aabbccddeeff"},
"before":{"$date":{"$numberLong":"-1"}},"createdAt":{"$date":"2024-02-29T23:30:00.123Z"},"stamp":{"$timestamp":{"t":1,"i":2}},
"regex":{"$regularExpression":{"pattern":"^a","options":"i"}},"script":{"$code":"f()"},"least":{"$minKey":1},"nothing":null,
"matrix":[[1,null],[],null],"counts":{"a":1,"b":null},"address":{"City":"Oslo","geo":{"lat":59.9},"tags":[{"t":"x"},null]}}"#;

const EVERY_COLUMN: &str = r#"
[source.columns]
_id = "string"
flag = "boolean"
tiny = "tinyint"
small = "smallint"
int = "int"
long = "bigint"
float = "float"
double = "double"
price = "decimal(4,2)"
wide = "decimal(38,6)"
text = "varchar(3)"
code = "char(2)"
bytes = "binary"
uuid = "string"
before = "timestamp"
createdAt = "timestamp"
day = { type = "date", path = "createdAt" }
stamp = "bigint"
regex = "string"
script = "string"
least = "string"
nothing = "int"
matrix = "array<array<int>>"
counts = "map<string,int>"
address = "struct<city:string,geo:struct<lat:double>,tags:array<struct<t:string>>>"
"address.geo.lat" = "double"
whole = { type = "string", path = "$" }
"#;

fn every_type() -> Document {
    bson::Bson::try_from(serde_json::from_str::<Value>(EVERY_TYPE).unwrap())
        .unwrap()
        .as_document()
        .unwrap()
        .clone()
}
