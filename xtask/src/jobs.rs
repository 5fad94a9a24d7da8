//! Job files over generated orders, in a temporary folder.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;

use crate::build::{Built, run};

/// The generated orders' own types.
pub const COLUMNS: &str = r#"columns = { _id = "string", n = "bigint", price = "double", name = "string", day = "timestamp", active = "boolean" }"#;

pub struct Jobs<'a> {
    built: &'a Built,
    folder: TempDir,
}

/// `key = "value"`. A JSON string is a TOML string too.
pub fn option(key: &str, value: &str) -> String {
    format!("{key} = {}\n", json!(value))
}

impl<'a> Jobs<'a> {
    pub fn new(built: &'a Built) -> anyhow::Result<Self> {
        Ok(Self {
            built,
            folder: tempfile::Builder::new().prefix("unmoor-jobs-").tempdir()?,
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a dump, and returns the options that read it.
    pub fn file_source(&self, count: u64) -> anyhow::Result<String> {
        Ok(option("path", &self.file("flat", count, "bson")?))
    }

    /// Options for a dump that is read on the source's runtime as a server is, so that its hooks have something to stop.
    pub fn streamed_source(&self, count: u64) -> anyhow::Result<String> {
        Ok(format!(
            "path = {}\n",
            json!([self.file("flat", count, "bson")?, "/dev/null"])
        ))
    }

    /// Writes documents of a shape to a file with this ending, unless that is there, and returns its name.
    pub fn file(&self, shape: &str, count: u64, ending: &str) -> anyhow::Result<String> {
        let name = format!("{shape}_{count}.{ending}");
        if !self.folder().join(&name).exists() {
            run(self
                .built
                .worker()
                .arg("write")
                .arg(self.folder().join(&name))
                .args([&count.to_string(), shape]))?;
        }
        Ok(name)
    }

    /// Writes a dump of documents that each have three of so many `keys`.
    pub fn sparse_source(&self, count: u64, keys: u64) -> anyhow::Result<String> {
        let name = format!("sparse_{count}_{keys}.bson");
        run(self
            .built
            .worker()
            .arg("sparse")
            .arg(self.folder().join(&name))
            .args([count, keys].map(|n| n.to_string())))?;
        Ok(option("path", &name))
    }

    /// Fills the collection `orders_COUNT`, and returns the options that read it.
    pub fn server_source(&self, uri: &str, count: u64) -> anyhow::Result<String> {
        self.collection(uri, &format!("orders_{count}"), "flat", count)
    }

    /// Fills a collection of any name and shape, and returns the options that read it.
    pub fn collection(&self, uri: &str, name: &str, shape: &str, count: u64) -> anyhow::Result<String> {
        run(self.built.worker().args(["seed", uri, name, &count.to_string(), shape]))?;
        Ok([
            option("uri", uri),
            option("database", "unmoor_soak"),
            option("collection", name),
        ]
        .concat())
    }

    /// A job from `mongo` to `hadoop`.
    pub fn write(&self, name: &str, source: &str, sink: &str) -> anyhow::Result<PathBuf> {
        self.write_between(name, ("mongo", source), ("hadoop", sink))
    }

    pub fn write_adbc(&self, name: &str, source: &str, sink: &str) -> anyhow::Result<PathBuf> {
        self.write_between(name, ("adbc", source), ("adbc", sink))
    }

    /// Puts generated orders in the table `orders_COUNT` of the database that these options `reach`.
    pub fn fill_table(&self, reach: &str, count: u64) -> anyhow::Result<()> {
        let sink = reach.to_owned() + &option("table", &format!("orders_{count}")) + &option("mode", "recreate");
        let job = self.write_between("fill", ("mongo", &self.file_source(count)?), ("adbc", &sink))?;
        run(self.built.program("unmoor").args(["run", "--quiet"]).arg(job))
    }

    /// Each side is a connector and its options.
    pub fn write_between(&self, name: &str, source: (&str, &str), sink: (&str, &str)) -> anyhow::Result<PathBuf> {
        let table = |(connector, options): (&str, &str)| option("connector", connector) + options;
        let path = self.folder().join(name).with_extension("toml");
        fs::write(&path, format!("[source]\n{}\n[sink]\n{}\n", table(source), table(sink)))?;
        Ok(path)
    }
}
