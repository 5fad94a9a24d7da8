//! A copy of a job's configuration, which a shared client can keep without holding that job.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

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

    /// Whether the properties or the folder's `hive-site.xml` ask for a Kerberos metastore.
    pub fn wants_sasl(&self) -> bool {
        const KEYS: [&str; 2] = ["hive.metastore.sasl.enabled", "metastore.sasl.enabled"];
        let is_true = |value: &str| value.trim().eq_ignore_ascii_case("true");
        let in_folder = || {
            let text = std::fs::read_to_string(self.settings.folder.as_ref()?.join("hive-site.xml")).ok()?;
            let document = roxmltree::Document::parse(text.trim_start()).ok()?;
            let value = document.descendants().filter(|node| node.has_tag_name("property")).find_map(|property| {
                let child = |tag| property.children().find(|node| node.has_tag_name(tag))?.text();
                child("value").filter(|_| child("name").is_some_and(|name| KEYS.contains(&name.trim())))
            });
            value.map(is_true)
        };
        KEYS.iter()
            .find_map(|&key| self.settings.properties.get(key))
            .map(|value| is_true(value))
            .or_else(in_folder)
            .unwrap_or(false)
    }
}
