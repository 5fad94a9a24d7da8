//! One job's steps, from its first look at the table to its lock. Each step is a type, and returns the next.
//!
//! ```text
//! begin  ->  TableTransaction::prepare  ->  AwaitingTasks::stage  ->  Publication::commit
//! ```

use unmoor_hadoop_services::FileSystem;
use unmoor_records::{
    Columns, Commit, Error, Intake, Intent, Load, Loaded, Opened, Receipt, Staging, Supervisor, Target, Transaction,
};
use unmoor_spi::Handle;

use crate::commit::guards::Guards;
use crate::commit::lock::Access;
use crate::commit::marks::{self, JobMarks};
use crate::commit::publication::{Contents, EmptyPublication, Publication};
use crate::commit::recovery;
use crate::commit::staging::StagingFolder;
use crate::options::location::Location;
use crate::options::replace::Replace;
use crate::options::settings::Mode;
use crate::table::destination::Destination;
use crate::table::folder_columns::FolderColumns;
use crate::table::layout::Layout;
use crate::table::partition::Partitions;
use crate::table::scope::Scope;
use crate::table::shape::Shape;
use crate::table::{existing, target};
use crate::write::finalizer::Finalizer;
use crate::write::messages::TicketData;

/// A job that knows its table, and not yet its source's columns.
struct TableTransaction {
    to: Destination,
    /// For a source that reads only what is new.
    marks: Option<JobMarks>,
}

/// How the source's columns fit the table.
struct Fit {
    /// `None` for a source with no columns, as an empty one has when they are inferred.
    layout: Option<Layout>,
    scope: Option<Scope>,
    /// Whether the commit may change what a plain folder remembers of its columns.
    has_new_columns: bool,
}

/// A job whose tasks are staging its rows.
struct AwaitingTasks {
    to: Destination,
    marks: Option<JobMarks>,
    fit: Fit,
    tasks: u32,
    at_once: u32,
    staging: StagingFolder,
}

pub fn begin(mut to: Destination, Intent { needs, is_dry_run }: Intent) -> Result<Opened, Error> {
    if !is_dry_run {
        recover(&mut to)?;
    }
    let (marks, loaded) = match &needs.mark_name {
        Some(name) => Some(open_marks(&mut to, name)?).unzip(),
        None => (None, None),
    };
    let columns = if needs.adds_columns {
        target::growing_columns(&to, marks.is_some())?
    } else {
        target::columns(&to)
    };
    Ok(Opened {
        columns,
        loaded,
        transaction: Handle::new(TableTransaction { to, marks }),
    })
}

/// Undoes what killed jobs have left half done, so that this one plans by what was committed.
fn recover(to: &mut Destination) -> Result<(), Error> {
    let had_open_commit = recovery::has_open_commit(&to.folder)?;
    recovery::recover(&to.folder)?;
    if !had_open_commit {
        return Ok(());
    }
    // Only columns and marks are read before a job's own lock, so without those there is no commit to wait for.
    if to.settings.adds_columns() || to.folder.files.status(&marks::area(&to.folder))?.is_some() {
        drop(StagingFolder::create(to.folder.clone())?.lock(Access::Exclusive)?);
    }
    to.look_again()
}

fn open_marks(to: &mut Destination, name: &str) -> Result<(JobMarks, Loaded), Error> {
    let scope = to.scope()?;
    if to.settings.mode == Mode::Overwrite && scope.is_none() {
        let problem = "would overwrite earlier rows with only the new ones: append, or say what to `replace`";
        return Err(to.settings.options.invalid("mode", problem));
    }
    let (marks, window) = JobMarks::open(&to.folder, name, scope.as_ref())?;
    if let Some(scope) = &scope {
        Guards(to).check_day(&marks, scope)?;
    }
    if to.missing_table().is_some() && !marks.is_new() {
        // Another run may have made the table since this one looked.
        to.look_again()?;
        if let Some(table) = to.missing_table()
            && to.settings.replace != Replace::Table
        {
            return Err(Error::Invalid(format!(
                "{table} does not exist, and {} has the marks of earlier loads: create the table over that folder again, \
                 give the job another `path`, or load it afresh with `mode = \"overwrite\"` and `replace = \"table\"`",
                to.location
            )));
        }
    }
    let shelf = Handle::new(marks.shelf.clone());
    Ok((
        marks,
        Loaded {
            window,
            shelf: Some(shelf),
        },
    ))
}

impl Transaction for TableTransaction {
    fn describe(&mut self, columns: Columns) -> Result<Target, Error> {
        let fit = Fit::of(&columns, &self.to)?;
        Ok(target::describe(&self.to, fit.shape(), fit.scope.as_ref()))
    }

    fn prepare(
        self,
        Load {
            columns,
            mark,
            tasks,
            at_once,
        }: Load,
    ) -> Result<Intake, Error> {
        let Self { to, mut marks } = self;
        if let Some(marks) = &mut marks {
            marks.new_mark = mark;
        }
        let fit = Fit::of(&columns, &to)?;
        let staging = StagingFolder::create(to.folder.clone())?;
        let location = Location {
            path: staging.path().to_owned(),
            ..to.location.clone()
        };
        let ticket = TicketData::new(location, tasks, at_once, to.shape()).to_ticket()?;
        Ok(Intake::Tasks(
            ticket,
            Handle::new(AwaitingTasks {
                to,
                marks,
                fit,
                tasks,
                at_once,
                staging,
            }),
        ))
    }
}

impl Fit {
    /// Refuses columns that the table cannot take, as far as that can be told before the commit.
    fn of(Columns(schema): &Columns, to: &Destination) -> Result<Self, Error> {
        if schema.fields().is_empty() {
            return Ok(Self {
                layout: None,
                scope: to.scope()?,
                has_new_columns: false,
            });
        }
        let layout = Layout::new(schema, to.shape(), &to.settings)?;
        for note in &layout.notes {
            to.folder.supervisor.note(note);
        }
        Guards(to).check_shape(&layout.shape)?;
        let has_new_columns = to.shape().is_none() && fit_folder(&layout.shape, to)?;
        let scope = to.settings.replace.scope(&layout.shape.keys, &to.settings.options)?;
        Ok(Self {
            layout: Some(layout),
            scope,
            has_new_columns,
        })
    }

    fn shape(&self) -> Option<&Shape> {
        self.layout.as_ref().map(|layout| &layout.shape)
    }
}

/// Holds the job's columns against the files of a folder that no metastore describes. Returns whether a plain folder gains any.
fn fit_folder(
    shape: &Shape,
    Destination {
        folder,
        settings,
        table,
        ..
    }: &Destination,
) -> Result<bool, Error> {
    existing::check_partitions(folder, shape)?;
    let timestamps = settings.format.timestamps;
    let recalled = FolderColumns::recall(folder)?;
    let is_known = recalled.as_ref().is_some_and(|known| known.has(shape, timestamps));
    // Which files an overwrite leaves is known only at its commit.
    if settings.mode == Mode::Append {
        let known = match recalled {
            Some(known) => known,
            None => FolderColumns::of(folder)?.unwrap_or_default(),
        };
        known.with(shape, timestamps, &folder.path)?;
    }
    Ok(table.is_none() && !is_known)
}

impl Staging for AwaitingTasks {
    fn stage(self, receipts: Vec<Receipt>) -> Result<Handle<dyn Commit>, Error> {
        let access = self.access();
        let Self {
            to,
            mut marks,
            fit,
            tasks,
            at_once,
            mut staging,
        } = self;
        let keys = fit.shape().map(|shape| shape.keys.clone()).unwrap_or_default();
        let mut partitions = Partitions::new(keys, to.settings.max_partitions, fit.scope.clone());
        let finalizer = Finalizer {
            to: &to,
            layout: fit.layout.as_ref(),
            new_files: &staging.new_files,
            tasks,
            at_once,
        };
        let written = finalizer.make_files(&receipts, &mut partitions)?;
        Guards(&to).check_values(&written, &partitions)?;

        let shape = fit.layout.map(|layout| layout.shape);
        if written.files.is_empty() {
            // It takes away the folders that were made for it, and an empty result leaves the table's own.
            drop(staging);
            Guards(&to).check_no_rows(shape.is_some())?;
            if marks.is_none() && !changes_more_than_rows(&to) {
                return Ok(Handle::new(EmptyPublication { to, shape }));
            }
            to.folder.files.make_folder(&to.folder.path, true)?;
            staging = StagingFolder::create(to.folder.clone())?;
        }
        if let Some(marks) = &mut marks {
            marks.stage_shelf(&staging.new_files)?;
        }
        let lock = staging.lock(access)?;
        let contents = Contents {
            to,
            shape,
            partitions: partitions.all,
            files: written.files,
            scope: fit.scope,
            marks,
        };
        Ok(Handle::new(Publication { contents, lock }))
    }
}

impl AwaitingTasks {
    /// A commit that moves marks or adds columns builds on the one before, as an overwrite does.
    fn access(&self) -> Access {
        let settings = &self.to.settings;
        let may_add_columns = settings.adds_columns() || self.fit.has_new_columns;
        if settings.mode == Mode::Overwrite || self.marks.is_some() || may_add_columns {
            Access::Exclusive
        } else {
            Access::Shared
        }
    }
}

/// Whether a job with no rows still has something to commit.
fn changes_more_than_rows(Destination { settings, .. }: &Destination) -> bool {
    settings.replace != Replace::Written || settings.adds_columns() || settings.writes_success
}
