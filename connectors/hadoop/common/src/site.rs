//! A copy of a job's configuration, which a shared client can keep without holding that job.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use hdfs_native::WriteOptions;
use unmoor_hadoop_services::Configuration;
use unmoor_records::Error;
use unmoor_spi::Handle;

pub struct Site {
    pub settings: Settings,
    pub timeout: Duration,
}

/// All that decides how a client behaves. Jobs for which it is equal share one.
#[derive(PartialEq, Eq)]
pub struct Settings {
    pub folder: Option<PathBuf>,
    pub properties: BTreeMap<String, String>,
    /// So that an edit of the folder's files takes effect without a restart.
    edited: [Option<SystemTime>; 2],
}

impl Site {
    pub fn of(configuration: &Handle<dyn Configuration>) -> Result<Self, Error> {
        let from_home = || Some(PathBuf::from(std::env::var_os("HADOOP_HOME")?).join("etc/hadoop"));
        let folder = configuration
            .folder()?
            .or_else(|| std::env::var_os("HADOOP_CONF_DIR").map(PathBuf::from))
            .or_else(from_home);
        let edited =
            ["core-site.xml", "hdfs-site.xml"].map(|file| folder.as_ref()?.join(file).metadata().ok()?.modified().ok());
        Ok(Self {
            settings: Settings { folder, properties: configuration.properties()?, edited },
            timeout: configuration.timeout()?,
        })
    }

    /// Whether the job asks for a Kerberos metastore.
    pub fn wants_sasl(&self) -> bool {
        let is_set = |key| self.property("hive-site.xml", key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        ["hive.metastore.sasl.enabled", "metastore.sasl.enabled"].into_iter().any(is_set)
    }

    /// The replication and block size of new files, which the driver leaves to its caller.
    pub fn write_options(&self) -> Result<WriteOptions, Error> {
        let number = |key| {
            let invalid = || Error::Invalid(format!("the Hadoop property {key} is not a number"));
            self.property("hdfs-site.xml", key).map(|text| scaled(&text).ok_or_else(invalid)).transpose()
        };
        let replication = number("dfs.replication")?.map(|count| count.try_into().unwrap_or(u32::MAX));
        Ok(WriteOptions {
            replication,
            block_size: number("dfs.blocksize")?,
            create_parent: false,
            ..WriteOptions::default()
        })
    }

    /// The job's own value for `key`, or else the one in that file of the folder.
    fn property(&self, file: &str, key: &str) -> Option<String> {
        let in_file = || {
            let text = std::fs::read_to_string(self.settings.folder.as_ref()?.join(file)).ok()?;
            let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
            let document = roxmltree::Document::parse_with_options(text.trim_start(), options).ok()?;
            document.descendants().rev().filter(|node| node.has_tag_name("property")).find_map(|property| {
                let child = |tag| property.children().find(|node| node.has_tag_name(tag))?.text().map(str::trim);
                child("value").filter(|_| child("name") == Some(key)).map(str::to_owned)
            })
        };
        self.settings.properties.get(key).cloned().or_else(in_file)
    }
}

/// Reads a number that may end in `k`, `m` or `g`, as Hadoop's sizes do.
fn scaled(text: &str) -> Option<u64> {
    let text = text.to_lowercase();
    let suffixed =
        [('k', 10), ('m', 20), ('g', 30)].into_iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)));
    let (digits, shift) = suffixed.unwrap_or((&text, 0));
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jobs_properties_override_the_folders() {
        let folder = tempfile::tempdir().unwrap();
        let property = |name, value| format!("<property><name> {name} </name><value>{value}</value></property>");
        let site = format!(
            "<configuration>{}{}</configuration>",
            property("dfs.replication", "5"),
            property("dfs.blocksize", "64M")
        );
        std::fs::write(folder.path().join("hdfs-site.xml"), site).unwrap();
        let properties = [("dfs.replication".to_owned(), "2".to_owned())].into();
        let settings = Settings { folder: Some(folder.path().to_owned()), properties, edited: [None; 2] };
        let options = Site { settings, timeout: Duration::ZERO }.write_options().unwrap();
        assert_eq!((options.replication, options.block_size), (Some(2), Some(64 << 20)));
    }
}
