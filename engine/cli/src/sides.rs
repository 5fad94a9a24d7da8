//! A job's source and its sink, in its file and in its loader.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use unmoor_engine::{ConnectorInfo, Lease};
use unmoor_records::{Columns, Division, Error, Options, Reader, Sink, Source, Split, Supervisor};
use unmoor_spi::{CallError, Handle, Interface, LookupError};

use crate::blame::Blame;
use crate::notes::Notes;
use crate::watch::Watch;

/// One table of a job file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Side {
    /// The table's own name.
    pub name: String,
    /// A name, or the path of a library.
    pub connector: PathBuf,
    pub options: Options,
}

pub struct Reading {
    pub source: Handle<dyn Source>,
    pub side: Side,
    pub blame: Blame,
}

pub struct Writing {
    pub sink: Handle<dyn Sink>,
    pub side: Side,
    pub blame: Blame,
}

/// Who takes part in a job. Their options have no variables left.
pub struct Parties<'a> {
    pub sources: Vec<Reading>,
    pub sink: Writing,
    pub lease: &'a Lease,
    pub watch: &'a Watch,
    pub notes: &'a Notes,
}

impl Side {
    pub fn reading(&self, lease: &Lease, notes: &Notes) -> Result<Reading, LookupError> {
        self.get(lease, notes).map(|(source, blame)| Reading { source, side: self.clone(), blame })
    }

    pub fn writing(&self, lease: &Lease, notes: &Notes) -> Result<Writing, LookupError> {
        self.get(lease, notes).map(|(sink, blame)| Writing { sink, side: self.clone(), blame })
    }

    /// The export of this side's own connector, though another may have one too.
    #[track_caller]
    fn get<I: Interface + ?Sized>(&self, lease: &Lease, notes: &Notes) -> Result<(Handle<I>, Blame), LookupError> {
        let path = self.connector.canonicalize().ok().filter(|_| self.connector.is_absolute());
        let is_mine = |info: &ConnectorInfo| Some(&info.path) == path.as_ref() || self.connector == info.manifest.name;
        let (handle, connector) = match lease.connectors().into_iter().find(is_mine) {
            Some(info) => (lease.get_from(&info.manifest.name)?, info.manifest.name),
            None => (lease.get()?, self.connector.display().to_string()),
        };
        Ok((handle, Blame { connector, notes: notes.clone() }))
    }
}

impl Reading {
    pub fn divide(&self, wanted: Option<Columns>, count: u32) -> Result<Option<Division>, Error> {
        self.blame.offer(self.source.divide(&self.side.options, wanted, count, self.blame.supervisor()))
    }

    pub fn open(&self, wanted: Option<Columns>) -> Result<Handle<dyn Reader>, Error> {
        let Self { source, side: Side { options, .. }, blame } = self;
        blame.result(match source.open_supervised(options, wanted.clone(), blame.supervisor()) {
            Err(CallError::Missing { .. }) => source.open(options, wanted),
            opened => opened,
        })
    }

    pub fn open_split(&self, columns: Columns, split: Split) -> Result<Handle<dyn Reader>, Error> {
        self.blame.result(self.source.open_split(&self.side.options, columns, split, self.blame.supervisor()))
    }

    /// Adds the reader's counts to the job's.
    pub fn count(&self, reader: &Handle<dyn Reader>) -> Result<(), Error> {
        self.blame.value(reader.counts())?.iter().for_each(|(name, number)| self.blame.notes.count(name, *number));
        Ok(())
    }
}
