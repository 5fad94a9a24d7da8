//! One job's way from batches to a commit.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, RecordBatch};
use unmoor_records::{Batch, Columns, Error, Options, Target, Writer};

use crate::cluster::Cluster;
use crate::commit::{Folder, Mode, Staging};
use crate::existing;
use crate::layout::{Layout, Shape};
use crate::location::Location;
use crate::partition::Partitions;
use crate::rolling::Rolling;
use crate::settings::Settings;
use crate::sort::{KeyType, Run, Sorter};
use crate::table::HiveTable;

pub struct Job {
    settings: Settings,
    cluster: Cluster,
    table: Option<HiveTable>,
    location: Location,
    folder: Folder,
    /// `None` before `begin`, and for a source with no columns, as an empty one has when they are inferred.
    rows: Option<Rows>,
    /// Made with the first row. It is after `rows`, so that open files are dropped before it.
    staging: Option<Staging>,
}

/// The rows on their way to files.
struct Rows {
    layout: Layout,
    key_type: KeyType,
    partitions: Partitions,
    /// Rows wait in the sorter, if there is one, and then come out as the run.
    sorter: Option<Sorter>,
    run: Option<Run>,
    rolling: Rolling,
}

impl Job {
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
        Ok(Self { settings, cluster, table, location, folder, rows: None, staging: None })
    }

    fn existing_shape(&self) -> Option<&Shape> {
        self.table.as_ref()?.shape.as_ref()
    }

    fn describe(&self, shape: Option<&Shape>) -> Target {
        let action = match (&self.table, self.settings.mode) {
            (Some(table), _) if table.shape.is_none() => format!("create {table} at"),
            (Some(table), Mode::Append) => format!("append to {table} at"),
            (Some(table), Mode::Overwrite) => format!("overwrite {table} at"),
            (None, Mode::Append) => "append to".to_owned(),
            (None, Mode::Overwrite) => "overwrite".to_owned(),
        };
        let keys: Vec<_> = shape.iter().flat_map(|shape| &shape.keys).map(|key| key.name.clone()).collect();
        let clause = |what, names: &[String]| {
            if names.is_empty() { String::new() } else { format!(", {what} by {}", names.join(", ")) }
        };
        Target {
            description: format!(
                "{action} {}{}{}",
                self.location,
                clause("partitioned", &keys),
                clause("sorted", &self.settings.sort_by)
            ),
            columns: shape
                .iter()
                .flat_map(|shape| shape.all())
                .map(|column| (column.name.clone(), column.kind.to_string()))
                .collect(),
        }
    }

    /// An empty result leaves the table as it is, but it does exist afterwards.
    fn commit_nothing(&self) -> Result<u64, Error> {
        self.folder.recover()?;
        if self.settings.mode == Mode::Overwrite {
            tracing::warn!("there are no rows, so nothing in {} is overwritten", self.location);
        }
        match (&self.table, &self.rows) {
            (Some(table), Some(rows)) => table.ensure(&rows.layout.shape)?,
            (Some(table), None) => {
                tracing::warn!("{table} is not created, since there are no rows to infer its columns from")
            }
            (None, _) => self.folder.files.make_folder(&self.folder.path, true)??,
        }
        Ok(0)
    }
}

impl Rows {
    fn new(layout: Layout, settings: &Settings, cluster: &Cluster) -> Result<Self, Error> {
        let Shape { data, keys } = layout.shape.clone();
        let key_type = KeyType::new(layout.sort.iter().map(|&at| data[at].kind.clone()).collect());
        let comparator = (!layout.sort.is_empty()).then(|| cluster.comparator(&key_type)).transpose()?;
        Ok(Self {
            sorter: (comparator.is_some() || !keys.is_empty())
                .then(|| Sorter::new(comparator, settings.sort_buffer_bytes)),
            run: None,
            partitions: Partitions::new(keys, settings.max_partitions),
            rolling: Rolling::new(data, settings.format, settings.max_file_bytes),
            key_type,
            layout,
        })
    }

    fn push(&mut self, batch: &RecordBatch, staging: &Staging) -> Result<(), Error> {
        let data = self.layout.data(batch);
        let numbers = self.partitions.assign(&self.layout.keys(batch), batch.num_rows())?;
        let Some(sorter) = &mut self.sorter else { return self.rolling.write(staging, 0, &data) };
        let sorted: Vec<ArrayRef> = self.layout.sort.iter().map(|&at| Arc::clone(&data[at])).collect();
        sorter.push(numbers, self.key_type.encode(&sorted, batch.num_rows()), data)
    }

    /// Writes one sorted batch, and returns whether all files are closed.
    fn drain(&mut self, staging: &Staging) -> Result<bool, Error> {
        if let Some(sorter) = self.sorter.take() {
            self.run = Some(sorter.finish()?);
        }
        let Some(batch) = self.run.as_mut().and_then(Iterator::next).transpose()? else {
            return self.rolling.close().map(|()| true);
        };
        let mut start = 0;
        for partition in batch.column(0).as_primitive::<UInt32Type>().values().chunk_by(|a, b| a == b) {
            self.rolling.write(staging, partition[0], &batch.slice(start, partition.len()).columns()[2..])?;
            start += partition.len();
        }
        Ok(false)
    }
}

impl Writer for Job {
    fn columns(&self) -> Option<Columns> {
        self.existing_shape().map(Shape::to_arrow)
    }

    fn begin(&mut self, Columns(schema): Columns) -> Result<Target, Error> {
        if !schema.fields().is_empty() {
            let layout = Layout::new(&schema, self.existing_shape(), &self.settings)?;
            self.table.iter().try_for_each(|table| table.check_names(&layout.shape))?;
            if self.existing_shape().is_none() {
                existing::check(&self.folder, &layout.shape, self.settings.mode, self.settings.format)?;
            }
            self.rows = Some(Rows::new(layout, &self.settings, &self.cluster)?);
        }
        Ok(self.describe(self.rows.as_ref().map(|rows| &rows.layout.shape)))
    }

    fn write(&mut self, Batch(batch): Batch) -> Result<(), Error> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let rows = self.rows.as_mut().ok_or_else(|| Error::failed("the rows have no columns"))?;
        let staging = match self.staging.take() {
            Some(staging) => staging,
            None => Staging::begin(self.folder.clone())?,
        };
        rows.push(&batch, self.staging.insert(staging))
    }

    fn stage(&mut self) -> Result<bool, Error> {
        let (Some(rows), Some(staging)) = (&mut self.rows, &mut self.staging) else { return Ok(true) };
        Ok(rows.drain(staging)? && staging.take_turn(self.settings.mode)?)
    }

    fn commit(&mut self) -> Result<u64, Error> {
        while !self.stage()? {}
        let (Some(rows), Some(staging)) = (&self.rows, self.staging.take()) else { return self.commit_nothing() };
        let partitions = &rows.partitions.all;
        let locations = match &self.table {
            Some(table) => table.ensure(&rows.layout.shape).and_then(|()| table.locations(partitions))?,
            None => partitions.iter().map(|partition| partition.within(&self.location)).collect(),
        };
        let mut targets: Vec<_> = locations.iter().map(|location| (location.path.clone(), Vec::new())).collect();
        for (partition, name) in &rows.rolling.files {
            targets[*partition as usize].1.push(name.clone());
        }
        staging.commit(self.settings.mode, targets, || {
            self.table.iter().try_for_each(|table| table.announce(partitions, &locations))
        })?;
        Ok(rows.rolling.rows)
    }
}
