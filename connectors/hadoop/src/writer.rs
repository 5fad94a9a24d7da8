//! One job's way from batches to a commit.

use std::collections::HashSet;

use unmoor_records::{Batch, Columns, Error, Mark, Published, Receipt, Supervisor, Target, Ticket, Window, Writer};
use unmoor_spi::Handle;

use crate::commit::{Mode, Staging};
use crate::destination::Destination;
use crate::layout::Layout;
use crate::location::Location;
use crate::marks::Ledger;
use crate::publication::Publication;
use crate::replace::Replace;
use crate::rolling::{StagedFile, Written};
use crate::rows::Rows;
use crate::scope::Scope;
use crate::shape::{Column, Shape};
use crate::splits::{Gathering, Permit};
use crate::{existing, growth};

pub struct Job {
    to: Destination,
    supervisor: Handle<dyn Supervisor>,
    /// `None` before `begin`, and for a source with no columns, as an empty one has when they are inferred.
    rows: Option<Rows>,
    /// For a source that reads only what is new.
    ledger: Option<Ledger>,
    progress: Progress,
    published: Option<Published>,
    /// Made with the first row, or the ticket. It comes last, so that open files are dropped before it.
    staging: Option<Staging>,
}

enum Progress {
    /// Rows come through `write`.
    Streaming,
    /// Stagers have them.
    Shared {
        at_once: u32,
    },
    Gathering(Gathering),
    /// The files are closed, and the job waits for its turn.
    Closed(Vec<StagedFile>),
    Staged(Vec<StagedFile>),
    /// Some rows may be missing, so nothing is to be published.
    Failed,
}

impl Job {
    pub fn new(to: Destination, supervisor: Handle<dyn Supervisor>) -> Self {
        Self { to, supervisor, rows: None, ledger: None, progress: Progress::Streaming, published: None, staging: None }
    }

    fn advance(&mut self, mut progress: Progress) -> Result<Progress, Error> {
        // A commit that moves marks or adds columns builds on the one before, as an overwrite does.
        let is_alone = self.ledger.is_some() || self.to.settings.adds_columns;
        let written = match (&mut progress, &mut self.rows, &mut self.staging) {
            (Progress::Streaming, Some(rows), Some(staging)) => rows.drain(&staging.new_files)?,
            (Progress::Streaming, ..) => return self.close_with_nothing(),
            (Progress::Gathering(gathering), _, Some(staging)) => gathering.step(&staging.new_files)?,
            (Progress::Closed(files), _, Some(staging)) => {
                let has_turn = staging.take_turn(if is_alone { Mode::Overwrite } else { self.to.settings.mode })?;
                return Ok(if has_turn { Progress::Staged(std::mem::take(files)) } else { progress });
            }
            (Progress::Staged(_), ..) => None,
            (Progress::Shared { .. }, ..) => return Err(Error::Invalid("no receipts have been accepted".to_owned())),
            _ => return Err(Error::failed("the job has failed")),
        };
        let Some(written) = written else { return Ok(progress) };
        self.warn_of_changes(&written).map(|()| Progress::Closed(written.files))
    }

    /// Reports the values that will not read back as they came.
    fn warn_of_changes(&self, written: &Written) -> Result<(), Error> {
        for (column, count) in &written.outliers {
            self.supervisor.count("timestamps_out_of_range", *count)?;
            self.supervisor.warn(&format!(
                "`{column}` has {count} timestamps outside the years 1677 to 2262. As INT96, pyarrow and pandas misread \
                 them without `coerce_int96_timestamp_unit=\"us\"`, and Hive 4 shifts those before 1582: \
                 write all of the table with `timestamps = \"int64\"`, unless Hive 3 or older reads it"
            ))?;
        }
        for (column, count) in self.rows.iter().flat_map(|rows| rows.partitions.nulled()) {
            self.supervisor.count("nulled_partition_values", count)?;
            self.supervisor.warn(&format!(
                "`{column}` is an empty string in {count} rows, which will read as NULL: Hive has one partition for both"
            ))?;
        }
        Ok(())
    }

    fn describe(&self, shape: Option<&Shape>, scope: Option<Scope>) -> Target {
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
        let replacing = scope.map(|scope| format!(", replacing {scope}")).unwrap_or_default();
        let added = self.to.shape().zip(shape).and_then(|(old, new)| growth::of_columns(&old.data, &new.data));
        let adding = added.filter(|added| !added.is_empty()).map(|added| format!(", adding {}", growth::list(&added)));
        Target {
            description: format!(
                "{action} {}{}{}{replacing}{}",
                self.to.location,
                clause("partitioned", &keys),
                clause("sorted", &self.to.settings.sort_by).to_lowercase(),
                adding.unwrap_or_default()
            ),
            columns: shape.iter().flat_map(|shape| shape.all()).map(Column::spell).collect(),
        }
    }

    fn scope(&self) -> Result<Option<Scope>, Error> {
        self.rows.as_ref().map_or_else(|| self.to.scope(), |rows| Ok(rows.partitions.scope.clone()))
    }

    /// With no rows, there is a commit only if something else is to change.
    fn close_with_nothing(&mut self) -> Result<Progress, Error> {
        let Destination { table, settings, location, folder, .. } = &self.to;
        let warning = match (table, &self.rows, &settings.replace) {
            (Some(table), None, _) if table.shape.is_none() => {
                Some(format!("{table} is not created, since there are no rows to infer its columns from"))
            }
            (.., Replace::Table) => Some(format!("there are no rows, so {location} is left with none")),
            (.., Replace::Written) if settings.mode == Mode::Overwrite => {
                Some(format!("there are no rows, so nothing in {location} is overwritten"))
            }
            _ => None,
        };
        warning.iter().try_for_each(|warning| self.supervisor.warn(warning))?;
        let does_more = settings.replace != Replace::Written || settings.adds_columns || settings.writes_success;
        if !does_more && self.ledger.is_none() {
            return Ok(Progress::Staged(Vec::new()));
        }
        folder.files.make_folder(&folder.path, true)??;
        self.staging = Some(Staging::begin(folder.clone())?);
        Ok(Progress::Closed(Vec::new()))
    }

    /// An empty result leaves the table as it is, but it does exist afterwards.
    fn commit_nothing(&self) -> Result<Published, Error> {
        let Destination { table, folder, .. } = &self.to;
        folder.recover()?;
        match (table, &self.rows) {
            (Some(table), Some(rows)) => _ = table.ensure(&rows.layout.shape, false)?,
            (Some(_), None) => {}
            (None, _) => folder.files.make_folder(&folder.path, true)??,
        }
        Ok(Published { table: self.to.name(), ..Published::default() })
    }
}

impl Writer for Job {
    fn columns(&self) -> Option<Columns> {
        let columns = self.to.shape()?.wanted(&self.to.settings.constants);
        Some(if self.to.settings.adds_columns { columns.opened() } else { columns })
    }

    fn begin(&mut self, Columns(schema): Columns) -> Result<Target, Error> {
        if !schema.fields().is_empty() {
            let layout = Layout::new(&schema, self.to.shape(), &self.to.settings)?;
            layout.warning.iter().try_for_each(|warning| self.supervisor.warn(warning))?;
            if self.to.shape().is_none() {
                existing::check_partitions(&self.to.folder, &layout.shape)?;
                // Which files an overwrite leaves is known only at its commit.
                if self.to.settings.mode == Mode::Append {
                    existing::check_types(&self.to.folder, &layout.shape, self.to.settings.format, HashSet::new())?;
                }
            }
            self.rows = Some(Rows::new(layout, &self.to.settings, &self.to.cluster, 1)?);
        }
        Ok(self.describe(self.rows.as_ref().map(|rows| &rows.layout.shape), self.scope()?))
    }

    fn write(&mut self, Batch(batch): Batch) -> Result<(), Error> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        if !matches!(self.progress, Progress::Streaming) {
            return Err(Error::failed("rows came after the last, or beside those of stagers"));
        }
        let rows = self.rows.as_mut().ok_or_else(|| Error::failed("the rows have no columns"))?;
        let staging = match self.staging.take() {
            Some(staging) => staging,
            None => Staging::begin(self.to.folder.clone())?,
        };
        rows.push(&batch, &self.staging.insert(staging).new_files)
    }

    fn share(&mut self, at_once: u32) -> Result<Option<Ticket>, Error> {
        if self.rows.is_none() || self.staging.is_some() || !matches!(self.progress, Progress::Streaming) {
            return Ok(None);
        }
        let path = self.staging.insert(Staging::begin(self.to.folder.clone())?).new_files.folder.clone();
        self.progress = Progress::Shared { at_once: at_once.max(1) };
        Permit::new(Location { path, ..self.to.location.clone() }, at_once, self.to.shape()).to_ticket().map(Some)
    }

    fn accept(&mut self, receipts: Vec<Receipt>) -> Result<(), Error> {
        let progress = std::mem::replace(&mut self.progress, Progress::Failed);
        let (Progress::Shared { at_once }, Some(rows), Some(staging)) = (progress, &mut self.rows, &self.staging)
        else {
            return Err(Error::Invalid("receipts are accepted once, after `share`".to_owned()));
        };
        match Gathering::new(&receipts, rows, &self.to.settings, &staging.new_files, at_once)? {
            Some(gathering) => self.progress = Progress::Gathering(gathering),
            None => (self.progress, self.staging) = (Progress::Streaming, None),
        }
        Ok(())
    }

    fn stage(&mut self) -> Result<bool, Error> {
        let progress = std::mem::replace(&mut self.progress, Progress::Failed);
        self.progress = self.advance(progress)?;
        Ok(matches!(self.progress, Progress::Staged(_)))
    }

    fn commit(&mut self) -> Result<u64, Error> {
        while !self.stage()? {}
        let (Some(staging), Progress::Staged(files)) = (self.staging.take(), &self.progress) else {
            self.published = Some(self.commit_nothing()?);
            return Ok(0);
        };
        let (rows, scope) = (self.rows.as_ref(), self.scope()?);
        let publication = Publication {
            to: &self.to,
            shape: rows.map(|rows| &rows.layout.shape),
            partitions: rows.map_or(&[], |rows| &rows.partitions.all),
            files,
            scope: scope.as_ref(),
            ledger: self.ledger.as_ref(),
            supervisor: &self.supervisor,
        };
        self.published = Some(publication.commit(staging)?);
        Ok(files.iter().map(|file| file.rows).sum())
    }

    fn settle(&mut self) -> Result<(), Error> {
        self.to.settle(|| self.supervisor.go_on()?)
    }

    fn window(&mut self, name: &str) -> Result<Option<Window>, Error> {
        let (scope, settings) = (self.to.scope()?, &self.to.settings);
        if settings.mode == Mode::Overwrite && scope.is_none() {
            let problem = "would overwrite earlier rows with only the new ones: append, or say what to `replace`";
            return Err(settings.options.invalid("mode", problem));
        }
        let (ledger, window) = Ledger::open(&self.to.folder, name, scope.as_ref())?;
        if let Some(table) = self.to.table.as_ref().filter(|table| table.shape.is_none() && !ledger.is_new()) {
            let place = &self.to.location;
            return Err(Error::Invalid(format!(
                "{table} does not exist, and {place} has the marks of earlier loads: delete that folder to start afresh"
            )));
        }
        self.ledger = Some(ledger);
        Ok(Some(window))
    }

    fn set_mark(&mut self, mark: Mark) -> Result<(), Error> {
        let ledger = self.ledger.as_mut().ok_or_else(|| Error::Invalid("a mark is set after `window`".to_owned()))?;
        ledger.mark = Some(mark);
        Ok(())
    }

    fn published(&self) -> Option<Published> {
        self.published.clone()
    }
}
