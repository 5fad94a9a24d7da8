//! One job's way from batches to a commit.

use unmoor_columns::stored_name;
use unmoor_records::{Batch, Columns, Error, Growth, Mark, Published, Receipt, Shelf, Target, Ticket, Window, Writer};
use unmoor_spi::Handle;

use crate::commit::{Mode, Staging};
use crate::destination::Destination;
use crate::guards::Guards;
use crate::layout::Layout;
use crate::location::Location;
use crate::marks::Ledger;
use crate::memory::Memory;
use crate::publication::Publication;
use crate::replace::Replace;
use crate::rolling::StagedFile;
use crate::rows::Rows;
use crate::scope::Scope;
use crate::shape::{Column, Shape};
use crate::splits::{Gathering, Permit};
use crate::{existing, growth};

pub struct Job {
    to: Destination,
    /// `None` before `begin`, and for a source with no columns, as an empty one has when they are inferred.
    rows: Option<Rows>,
    /// For a source that reads only what is new.
    ledger: Option<Ledger>,
    /// Whether its commit may change what a folder remembers of its columns.
    has_new_columns: bool,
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
    pub fn new(to: Destination) -> Self {
        Self {
            to,
            rows: None,
            ledger: None,
            has_new_columns: false,
            progress: Progress::Streaming,
            published: None,
            staging: None,
        }
    }

    /// A commit that moves marks or adds columns builds on the one before, as an overwrite does.
    fn commits_alone(&self) -> bool {
        let settings = &self.to.settings;
        settings.mode == Mode::Overwrite || self.ledger.is_some() || settings.adds_columns() || self.has_new_columns
    }

    fn advance(&mut self, mut progress: Progress) -> Result<Progress, Error> {
        let turn = if self.commits_alone() { Mode::Overwrite } else { Mode::Append };
        let written = match (&mut progress, &mut self.rows, &mut self.staging) {
            (Progress::Streaming, Some(rows), Some(staging)) => rows.drain(&staging.new_files)?,
            (Progress::Streaming, ..) => return self.close_with_nothing(),
            (Progress::Gathering(gathering), _, Some(staging)) => gathering.step(&staging.new_files)?,
            (Progress::Closed(files), _, Some(staging)) => {
                let has_turn = staging.take_turn(turn)?;
                return Ok(if has_turn { Progress::Staged(std::mem::take(files)) } else { progress });
            }
            (Progress::Staged(_), ..) => None,
            (Progress::Shared { .. }, ..) => return Err(Error::Invalid("no receipts have been accepted".to_owned())),
            _ => return Err(Error::failed("the job has failed")),
        };
        let Some(written) = written else { return Ok(progress) };
        self.rows.iter().try_for_each(|rows| Guards(&self.to).check_values(&written, &rows.partitions))?;
        self.close(written.files)
    }

    fn close(&mut self, files: Vec<StagedFile>) -> Result<Progress, Error> {
        if let Some((ledger, staging)) = self.ledger.as_mut().zip(self.staging.as_ref()) {
            ledger.stage_papers(&staging.new_files)?;
        }
        Ok(Progress::Closed(files))
    }

    /// Whether no file that is there now stays.
    fn replaces_all(&self) -> bool {
        let settings = &self.to.settings;
        settings.replace == Replace::Table || (settings.mode == Mode::Overwrite && settings.partition_by.is_empty())
    }

    /// Holds the job's columns against those of a plain folder, as far as that can be done before its commit.
    fn check_folder(&mut self, shape: &Shape) -> Result<(), Error> {
        let Destination { folder, settings, table, .. } = &self.to;
        existing::check_partitions(folder, shape)?;
        let timestamps = settings.format.timestamps;
        let memory = Memory::recall(folder)?;
        self.has_new_columns = table.is_none() && !memory.as_ref().is_some_and(|memory| memory.has(shape, timestamps));
        // Which files an overwrite leaves is known only at its commit.
        if settings.mode == Mode::Append {
            let memory = memory.map_or_else(|| Memory::of(folder).map(Option::unwrap_or_default), Ok)?;
            memory.with(shape, timestamps, &folder.path)?;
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
        let Destination { table, settings, folder, .. } = &self.to;
        if let Some(table) = table.as_ref().filter(|table| table.shape.is_none() && self.rows.is_none()) {
            folder
                .supervisor
                .note(&format!("{table} is not created, since there are no rows to infer its columns from"))?;
        }
        if settings.mode == Mode::Overwrite && settings.replace == Replace::Written {
            Guards(&self.to).check_nothing_written()?;
        }
        let does_more = settings.replace != Replace::Written || settings.adds_columns() || settings.writes_success;
        if !does_more && self.ledger.is_none() {
            return Ok(Progress::Staged(Vec::new()));
        }
        folder.files.make_folder(&folder.path, true)??;
        self.staging = Some(Staging::begin(folder.clone())?);
        self.close(Vec::new())
    }

    /// An empty result leaves the table as it is, but it does exist afterwards.
    fn commit_nothing(&self) -> Result<Published, Error> {
        let Destination { table, folder, settings, .. } = &self.to;
        folder.recover()?;
        match (table, &self.rows) {
            (Some(table), Some(rows)) => _ = table.ensure(&rows.layout.shape, settings)?,
            (Some(_), None) => {}
            (None, _) => folder.files.make_folder(&folder.path, true)??,
        }
        Ok(Published { table: self.to.name(), ..Published::default() })
    }
}

impl Writer for Job {
    fn columns(&self) -> Option<Columns> {
        let columns = self.to.shape()?.wanted(&self.to.settings.constants);
        Some(if self.to.settings.adds_columns() { columns.opened() } else { columns })
    }

    fn columns_so_far(&self) -> Result<Option<Columns>, Error> {
        let Destination { table, folder, settings, .. } = &self.to;
        let is_key =
            |name: &str| settings.partition_by.iter().any(|key| stored_name(key, |stored| stored == name).is_some());
        let shape = match table {
            Some(table) => table.shape.clone(),
            None if self.replaces_all() => None,
            None => Memory::of(folder)?.map(|memory| memory.shape(is_key)),
        };
        let growth = match settings.add_columns {
            Some(true) if settings.may_retype() => Growth::Retyped,
            Some(true) => Growth::Wanted,
            None if table.is_none() => Growth::Tolerated,
            _ => Growth::Fixed,
        };
        // A field that has only nulls so far can wait for its type, if later jobs will add it.
        let may_wait = settings.adds_columns() || (growth == Growth::Tolerated && self.ledger.is_some());
        let shape = shape.or_else(|| may_wait.then(|| Shape { data: Vec::new(), keys: Vec::new() }));
        let stored_keys = self.to.shape().into_iter().flat_map(|shape| &shape.keys).map(|key| key.name.clone());
        let keys: Vec<_> = stored_keys.chain(settings.partition_by.iter().cloned()).collect();
        Ok(shape.map(|shape| shape.wanted(&settings.constants).with_growth(growth).with_keys(&keys)))
    }

    fn begin(&mut self, Columns(schema): Columns) -> Result<Target, Error> {
        if !schema.fields().is_empty() {
            let layout = Layout::new(&schema, self.to.shape(), &self.to.settings)?;
            layout.notes.iter().try_for_each(|note| self.to.folder.supervisor.note(note))?;
            Guards(&self.to).check_shape(&layout.shape)?;
            if self.to.shape().is_none() {
                self.check_folder(&layout.shape)?;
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
            is_alone: self.commits_alone(),
        };
        self.published = Some(publication.commit(staging)?);
        Ok(files.iter().map(|file| file.rows).sum())
    }

    fn settle(&mut self) -> Result<(), Error> {
        self.to.settle()
    }

    fn window(&mut self, name: &str) -> Result<Option<Window>, Error> {
        let (scope, settings) = (self.to.scope()?, &self.to.settings);
        if settings.mode == Mode::Overwrite && scope.is_none() {
            let problem = "would overwrite earlier rows with only the new ones: append, or say what to `replace`";
            return Err(settings.options.invalid("mode", problem));
        }
        let (ledger, window) = Ledger::open(&self.to.folder, name, scope.as_ref())?;
        scope.iter().try_for_each(|scope| Guards(&self.to).check_day(&ledger, scope))?;
        if self.to.table.is_some() && self.to.shape().is_none() && !ledger.is_new() {
            // Another run may have made the table since this one looked.
            self.to.look_again()?;
            if let Some(table) = self
                .to
                .table
                .as_ref()
                .filter(|table| table.shape.is_none() && self.to.settings.replace != Replace::Table)
            {
                return Err(Error::Invalid(format!(
                    "{table} does not exist, and {} has the marks of earlier loads: create the table over that folder again, \
                     give the job another `path`, or load it afresh with `mode = \"overwrite\"` and `replace = \"table\"`",
                    self.to.location
                )));
            }
        }
        self.ledger = Some(ledger);
        Ok(Some(window))
    }

    fn set_mark(&mut self, mark: Mark) -> Result<(), Error> {
        let ledger = self.ledger.as_mut().ok_or_else(|| Error::Invalid("a mark is set after `window`".to_owned()))?;
        ledger.mark = Some(mark);
        Ok(())
    }

    fn shelf(&mut self) -> Result<Option<Handle<dyn Shelf>>, Error> {
        Ok(self.ledger.as_ref().map(|ledger| Handle::new(ledger.papers.clone())))
    }

    fn published(&self) -> Option<Published> {
        self.published.clone()
    }
}
