//! The `adbc` connector, with the makers' own drivers. Python's own clients fill and read the databases.

mod reading;
mod writing;

use serde_json::json;
use unmoor_servers::POSTGRES;

use crate::*;

/// A database of one test's own.
pub struct Database {
    kind: &'static str,
    address: String,
    driver: PathBuf,
    workspace: Workspace,
}

impl Database {
    fn new(kind: &'static str) -> Option<Self> {
        let workspace = Workspace::new();
        let mut database = Self {
            kind,
            driver: or_skip(unmoor_servers::driver(kind))?,
            address: workspace.path("the shop.db").display().to_string(),
            workspace,
        };
        if kind == "postgres" {
            database.address = server(POSTGRES)?;
            let name = unique("adbc");
            database.sql(&[&format!("CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE template0")]);
            database.address = format!("{}/{name}", database.address.rsplit_once('/').unwrap().0);
        }
        Some(database)
    }

    pub fn each() -> impl Iterator<Item = Self> {
        ["postgres", "sqlite", "duckdb"].into_iter().filter_map(Self::new)
    }

    /// The rows of the last statement.
    #[track_caller]
    pub fn sql(&self, statements: &[&str]) -> Value {
        let statements: Vec<_> = statements.iter().map(|&statement| Value::from(statement)).collect();
        protocol(
            unmoor_servers::script().args(["query", self.kind, &self.address]),
            &statements,
        )
        .pop()
        .unwrap()
    }

    /// The options that reach it, and `more`.
    fn options(&self, more: &str) -> String {
        format!(
            "driver = '{}'\nuri = '{}'\n{more}\n",
            self.driver.display(),
            self.address
        )
    }

    /// The same, as a job's table.
    pub fn table(&self, more: &str) -> String {
        format!("connector = 'adbc'\n{}", self.options(more))
    }

    pub fn query(&self, query: &str) -> String {
        self.table(&format!("query = {}", json!(query)))
    }

    /// A source of these lines of JSON.
    fn export(&self, documents: &str) -> String {
        let file = self.workspace.write(&unique("export"), documents);
        format!("connector = 'mongo'\npath = '{}'\n", file.display())
    }

    fn job(&self, source: &str, sink: &str) -> Command {
        let text = format!("[source]\n{source}\n[sink]\n{sink}\n");
        let mut command = unmoor();
        command
            .args(["run", "--json"])
            .arg(self.workspace.write(&format!("{}.toml", unique("job")), text));
        command
    }

    /// Runs a strict job that has to succeed and unload, and returns its number of rows.
    #[track_caller]
    fn succeed(&self, source: &str, sink: &str) -> u64 {
        succeeded(self.job(source, sink).arg("--strict"))[0]
    }

    #[track_caller]
    fn fail(&self, source: &str, sink: &str, status: i32, parts: &[&str]) -> String {
        assert_failed(self.job(source, sink).output().unwrap(), status, parts)
    }

    /// The rows of `source` as the `print` sink shows them, which may end in more of the job file.
    #[track_caller]
    fn printed(&self, source: &str) -> Vec<Value> {
        let mut lines = results(&run(&mut self.job(source, "connector = 'print'")));
        assert_eq!(lines.pop().unwrap()["release"]["outcome"], "unloaded");
        lines
    }
}
