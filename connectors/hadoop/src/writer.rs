//! One job's way from batches to a commit.

use std::collections::HashSet;

use unmoor_records::{Batch, Columns, Error, Supervisor, Target, Writer};
use unmoor_spi::Handle;

use crate::commit::{Mode, Staging};
use crate::destination::Destination;
use crate::existing;
use crate::layout::Layout;
use crate::rows::Rows;
use crate::shape::Shape;

pub struct Job {
    to: Destination,
    supervisor: Handle<dyn Supervisor>,
    /// `None` before `begin`, and for a source with no columns, as an empty one has when they are inferred.
    rows: Option<Rows>,
    /// Made with the first row. It is after `rows`, so that open files are dropped before it.
    staging: Option<Staging>,
    is_staged: bool,
}

impl Job {
    pub fn new(to: Destination, supervisor: Handle<dyn Supervisor>) -> Self {
        Self { to, supervisor, rows: None, staging: None, is_staged: false }
    }

    fn describe(&self, shape: Option<&Shape>) -> Target {
        let action = match (&self.to.table, self.to.settings.mode) {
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
                self.to.location,
                clause("partitioned", &keys),
                clause("sorted", &self.to.settings.sort_by).to_lowercase()
            ),
            columns: shape
                .iter()
                .flat_map(|shape| shape.all())
                .map(|column| (column.name.clone(), column.kind.to_string()))
                .collect(),
        }
    }

    fn warn_of_nothing(&self) -> Result<(), Error> {
        let warning = match (&self.to.table, &self.rows, self.to.settings.mode) {
            (Some(table), None, _) => {
                format!("{table} is not created, since there are no rows to infer its columns from")
            }
            (.., Mode::Overwrite) => format!("there are no rows, so nothing in {} is overwritten", self.to.location),
            (.., Mode::Append) => return Ok(()),
        };
        Ok(self.supervisor.warn(&warning)?)
    }

    /// An empty result leaves the table as it is, but it does exist afterwards.
    fn commit_nothing(&self) -> Result<u64, Error> {
        let Destination { table, folder, .. } = &self.to;
        folder.recover()?;
        match (table, &self.rows) {
            (Some(table), Some(rows)) => table.ensure(&rows.layout.shape)?,
            (Some(_), None) => {}
            (None, _) => folder.files.make_folder(&folder.path, true)??,
        }
        Ok(0)
    }

    /// Unless a table says what they are, holds the types against the files outside `replaced`.
    fn check_types(&self, shape: &Shape, replaced: HashSet<&str>) -> Result<(), Error> {
        match self.to.shape() {
            Some(_) => Ok(()),
            None => existing::check_types(&self.to.folder, shape, self.to.settings.format, replaced),
        }
    }
}

impl Writer for Job {
    fn columns(&self) -> Option<Columns> {
        self.to.shape().map(Shape::to_arrow)
    }

    fn begin(&mut self, Columns(schema): Columns) -> Result<Target, Error> {
        if !schema.fields().is_empty() {
            let layout = Layout::new(&schema, self.to.shape(), &self.to.settings)?;
            layout.warning.iter().try_for_each(|warning| self.supervisor.warn(warning))?;
            if self.to.shape().is_none() {
                existing::check_partitions(&self.to.folder, &layout.shape)?;
            }
            // Which files an overwrite leaves is known only at its commit.
            if self.to.settings.mode == Mode::Append {
                self.check_types(&layout.shape, HashSet::new())?;
            }
            self.rows = Some(Rows::new(layout, &self.to.settings, &self.to.cluster)?);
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
            None => Staging::begin(self.to.folder.clone())?,
        };
        rows.push(&batch, self.staging.insert(staging))
    }

    fn stage(&mut self) -> Result<bool, Error> {
        if !self.is_staged {
            self.is_staged = match (&mut self.rows, &mut self.staging) {
                (Some(rows), Some(staging)) => {
                    rows.drain(staging, &self.supervisor)? && staging.take_turn(self.to.settings.mode)?
                }
                _ => self.warn_of_nothing().map(|()| true)?,
            };
        }
        Ok(self.is_staged)
    }

    fn commit(&mut self) -> Result<u64, Error> {
        while !self.stage()? {}
        let (Some(rows), Some(staging)) = (&self.rows, self.staging.take()) else { return self.commit_nothing() };
        let (partitions, Destination { table, location, settings, .. }) = (&rows.partitions.all, &self.to);
        let within: Vec<_> = partitions.iter().map(|partition| partition.within(location)).collect();
        // With the turn, since another job may have committed while this one ran.
        let replaced = within.iter().filter(|_| settings.mode == Mode::Overwrite);
        self.check_types(&rows.layout.shape, replaced.map(|location| location.path.as_str()).collect())?;
        let locations = match table {
            Some(table) => table.ensure(&rows.layout.shape).and_then(|()| table.locations(partitions))?,
            None => within,
        };
        let mut targets: Vec<_> = locations.iter().map(|location| (location.path.clone(), Vec::new())).collect();
        for (partition, name) in &rows.rolling.files {
            targets[*partition as usize].1.push(name.clone());
        }
        staging.commit(settings.mode, targets, || {
            table.iter().try_for_each(|table| table.announce(partitions, &locations))
        })?;
        Ok(rows.rolling.rows)
    }
}
