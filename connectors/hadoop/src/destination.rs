//! The folder or table that a job's options name.

use unmoor_columns::HiveType;
use unmoor_records::{Error, Options, Supervisor};
use unmoor_spi::Handle;

use crate::cluster::Cluster;
use crate::commit::{Folder, Mode, Staging};
use crate::location::Location;
use crate::names::Namer;
use crate::scope::Scope;
use crate::settings::Settings;
use crate::shape::{Column, Shape};
use crate::table::HiveTable;
use crate::{existing, marks};

pub struct Destination {
    pub settings: Settings,
    pub cluster: Cluster,
    pub table: Option<HiveTable>,
    pub location: Location,
    pub folder: Folder,
}

impl Destination {
    pub fn open(options: &Options, supervisor: Handle<dyn Supervisor>) -> Result<Self, Error> {
        let settings = Settings::parse(options)?;
        let cluster = Cluster::join(settings.configuration.clone())?;
        let table = settings.table.clone().map(|name| HiveTable::open(&cluster, name, &settings)).transpose()?;
        let location = table.as_ref().map(|table| &table.location).or(settings.path.as_ref()).cloned();
        let location = location.expect("the settings have a path or a table");
        let metastore = table.as_ref().map(|table| table.metastore.clone());
        let folder =
            Folder { files: cluster.file_system(&location)?, path: location.path.clone(), metastore, supervisor };
        if folder.files.status(&folder.path)??.is_some_and(|status| !status.is_folder) {
            return Err(Error::Invalid(format!("{location} is a file, and a folder is needed")));
        }
        existing::check_format(&folder)?;
        Ok(Self { settings, cluster, table, location, folder })
    }

    /// The columns of its table, if that exists.
    pub fn shape(&self) -> Option<&Shape> {
        self.table.as_ref()?.shape.as_ref()
    }

    /// Its table's, or else its folder's.
    pub fn name(&self) -> String {
        let table = self.settings.table.as_ref();
        table.map_or_else(|| self.location.to_string(), |table| format!("{}.{}", table.database, table.name))
    }

    /// What the job replaces, as far as can be told without its source's columns.
    pub fn scope(&self) -> Result<Option<Scope>, Error> {
        let Settings { partition_by, replace, options, .. } = &self.settings;
        let key = |key: &String| Column { name: Namer::new(self.table.is_some()).usual(key), kind: HiveType::String };
        let keys = self.shape().map_or_else(|| partition_by.iter().map(key).collect(), |shape| shape.keys.clone());
        replace.scope(&keys, options)
    }

    /// Looks again, once no commit is half done. Only columns and marks are read before a job's own turn, so
    /// without those there is nothing to wait for.
    pub fn settle(&mut self) -> Result<(), Error> {
        let was_unsettled = self.folder.is_unsettled()?;
        self.folder.recover()?;
        if !was_unsettled {
            return Ok(());
        }
        if self.settings.adds_columns() || self.folder.files.status(&marks::area(&self.folder))??.is_some() {
            let mut staging = Staging::begin(self.folder.clone())?;
            while !staging.take_turn(Mode::Overwrite)? {
                self.folder.supervisor.go_on()??;
            }
        }
        self.look_again()
    }

    pub fn look_again(&mut self) -> Result<(), Error> {
        Self::open(&self.settings.options, self.folder.supervisor.clone()).map(|settled| *self = settled)
    }
}
