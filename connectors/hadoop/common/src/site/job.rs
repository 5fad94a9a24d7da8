//! A copy of a job's configuration, which a shared client can keep without holding that job.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use unmoor_hadoop_services::Configuration;
use unmoor_records::Error;
use unmoor_spi::Handle;

use super::properties::Properties;
use super::security::Security;
use super::xml;

pub struct Site {
    pub folder: Option<PathBuf>,
    pub overrides: BTreeMap<String, String>,
    pub timeout: Duration,
}

impl Site {
    pub fn of(configuration: &Handle<dyn Configuration>) -> Result<Self, Error> {
        let from_home = || Some(PathBuf::from(std::env::var_os("HADOOP_HOME")?).join("etc/hadoop"));
        let folder = configuration
            .folder()?
            .or_else(|| std::env::var_os("HADOOP_CONF_DIR").map(PathBuf::from))
            .or_else(from_home);
        Ok(Self {
            folder,
            overrides: configuration.properties()?,
            timeout: configuration.timeout()?,
        })
    }

    /// The properties in these `files` of the folder, as they are now, and then the job's own.
    pub fn properties(&self, files: &[&str]) -> Result<Properties, String> {
        let mut properties = Properties::default();
        for path in self
            .folder
            .iter()
            .flat_map(|folder| files.iter().map(|file| folder.join(file)))
        {
            if path.exists() {
                xml::load(&path, &mut properties)?;
            }
        }
        for (name, value) in &self.overrides {
            properties.set(name, value);
        }
        Ok(properties)
    }

    /// The properties for a metastore. Only a job for a plain metastore may pass over a file that cannot be read.
    pub fn metastore_properties(&self) -> Result<Properties, String> {
        const FILES: [&str; 3] = ["core-site.xml", "hive-site.xml", "metastore-site.xml"];
        self.properties(&FILES).or_else(|problem| {
            let readable: Vec<_> = FILES
                .into_iter()
                .filter(|file| self.properties(&[file]).is_ok())
                .collect();
            let properties = self.properties(&readable)?;
            if Security::of(&properties)?.is_none() {
                Ok(properties)
            } else {
                Err(problem)
            }
        })
    }
}
