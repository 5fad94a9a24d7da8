//! The folder or table that a job's options name.

use unmoor_hadoop_services::FileSystem;
use unmoor_records::{ColumnType, Error, Options, Supervisor};
use unmoor_spi::Handle;

use super::existing;
use super::folder::Folder;
use super::hive::HiveTable;
use super::names::Namer;
use super::scope::Scope;
use super::shape::{Column, Shape};
use crate::options::location::Location;
use crate::options::settings::Settings;
use crate::parent::Parent;

pub struct Destination {
    pub settings: Settings,
    pub parent: Parent,
    pub table: Option<HiveTable>,
    pub location: Location,
    pub folder: Folder,
}

impl Destination {
    /// Changes nothing.
    pub fn open(options: &Options, supervisor: Handle<dyn Supervisor>) -> Result<Self, Error> {
        Self::new(options, supervisor, false)
    }

    /// Also creates the table's database, if the options ask for that.
    pub fn open_for_writing(options: &Options, supervisor: Handle<dyn Supervisor>) -> Result<Self, Error> {
        Self::new(options, supervisor, true)
    }

    fn new(options: &Options, supervisor: Handle<dyn Supervisor>, may_change: bool) -> Result<Self, Error> {
        let settings = Settings::parse(options)?;
        let parent = Parent::join(settings.configuration.clone())?;
        let table = settings
            .table
            .clone()
            .map(|name| HiveTable::open(&parent, name, &settings, may_change))
            .transpose()?;
        let location = table
            .as_ref()
            .map(|table| &table.location)
            .or(settings.path.as_ref())
            .cloned();
        let location = location.expect("the settings have a path or a table");
        let metastore = table.as_ref().map(|table| table.metastore.clone());
        let folder = Folder {
            files: parent.file_system(&location)?,
            path: location.path.clone(),
            metastore,
            supervisor,
        };
        if folder
            .files
            .status(&folder.path)?
            .is_some_and(|status| !status.is_folder)
        {
            return Err(Error::Invalid(format!("{location} is a file, and a folder is needed")));
        }
        existing::check_format(&folder)?;
        Ok(Self {
            settings,
            parent,
            table,
            location,
            folder,
        })
    }

    /// The columns of the Hive table, if that exists.
    pub fn shape(&self) -> Option<&Shape> {
        self.table.as_ref()?.shape.as_ref()
    }

    /// The Hive table, if it is still to be created.
    pub fn missing_table(&self) -> Option<&HiveTable> {
        self.table.as_ref().filter(|table| table.shape.is_none())
    }

    /// The name of the table, or else the location of the folder.
    pub fn name(&self) -> String {
        let table = self.settings.table.as_ref();
        table.map_or_else(
            || self.location.to_string(),
            |table| format!("{}.{}", table.database, table.name),
        )
    }

    /// What the job replaces, as far as can be told without its source's columns.
    pub fn scope(&self) -> Result<Option<Scope>, Error> {
        let Settings {
            partition_by,
            replace,
            options,
            ..
        } = &self.settings;
        let key = |key: &String| Column {
            name: Namer::new(self.table.is_some()).usual(key),
            kind: ColumnType::String,
        };
        let keys = self
            .shape()
            .map_or_else(|| partition_by.iter().map(key).collect(), |shape| shape.keys.clone());
        replace.scope(&keys, options)
    }

    /// Reads the table anew, since another job has changed it.
    pub fn look_again(&mut self) -> Result<(), Error> {
        *self = Self::open(&self.settings.options, self.folder.supervisor.clone())?;
        Ok(())
    }
}
