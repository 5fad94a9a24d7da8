//! The folder or table that a job's options name.

use unmoor_records::{Error, Options};

use crate::cluster::Cluster;
use crate::commit::Folder;
use crate::location::Location;
use crate::settings::Settings;
use crate::shape::Shape;
use crate::table::HiveTable;

pub struct Destination {
    pub settings: Settings,
    pub cluster: Cluster,
    pub table: Option<HiveTable>,
    pub location: Location,
    pub folder: Folder,
}

impl Destination {
    pub fn open(options: &Options) -> Result<Self, Error> {
        let settings = Settings::parse(options)?;
        let cluster = Cluster::join(settings.configuration.clone())?;
        let table = settings.table.clone().map(|name| HiveTable::open(&cluster, name, &settings)).transpose()?;
        let location = table.as_ref().map(|table| &table.location).or(settings.path.as_ref()).cloned();
        let location = location.expect("the settings have a path or a table");
        let folder =
            Folder { files: cluster.file_system(&location)?, path: location.path.clone(), is_table: table.is_some() };
        if folder.files.status(&folder.path)??.is_some_and(|status| !status.is_folder) {
            return Err(Error::Invalid(format!("{location} is a file, and a folder is needed")));
        }
        Ok(Self { settings, cluster, table, location, folder })
    }

    /// The columns of its table, if that exists.
    pub fn shape(&self) -> Option<&Shape> {
        self.table.as_ref()?.shape.as_ref()
    }
}
