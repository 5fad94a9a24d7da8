//! A job's connectors as its coordinator and its tasks call them: with their options, and with their names on their errors.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use unmoor_engine::{ConnectorInfo, Lease};
use unmoor_records::{
    Claim, Columns, Error, Filled, Intent, Opened, Options, Plan, Reader, Request, Scan, Sink, Source, Split, Stager,
    Supervisor, Tables, Template, Ticket,
};
use unmoor_spi::{CallError, Handle, Interface};

use crate::reporter::Reporter;

/// One table of a job file, such as `[sink]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectorConfig {
    /// The table's own name.
    pub table: String,
    /// The connector's name, or the path of its library.
    pub connector: PathBuf,
    /// The table's other entries.
    pub options: Options,
}

/// A connector's export, with one job's options for it.
pub struct Client<I: Interface + ?Sized> {
    pub(crate) export: Handle<I>,
    /// The options.
    pub config: ConnectorConfig,
    /// The name that its errors start with.
    pub name: String,
    pub(crate) reporter: Reporter,
}

/// The [`Client`] of a source.
pub type SourceClient = Client<dyn Source>;

/// The [`Client`] of a sink.
pub type SinkClient = Client<dyn Sink>;

impl<I: Interface + ?Sized> Client<I> {
    /// Finds the export of the connector that `config` names, though another in the loader may have one too.
    #[track_caller]
    pub fn find(lease: &Lease, config: &ConnectorConfig, reporter: &Reporter) -> Result<Self, Error> {
        let path = if config.connector.is_absolute() {
            config.connector.canonicalize().ok()
        } else {
            None
        };
        let is_named =
            |info: &ConnectorInfo| Some(&info.path) == path.as_ref() || config.connector == info.manifest.name;
        let (export, name) = match lease.connectors().into_iter().find(is_named) {
            Some(info) => (lease.get_from(&info.manifest.name)?, info.manifest.name),
            None => (lease.get()?, config.connector.display().to_string()),
        };
        Ok(Self {
            export,
            config: config.clone(),
            name,
            reporter: reporter.clone(),
        })
    }

    /// This client for one attempt at a task, which has a `reporter` of its own.
    pub fn reporting_to(&self, reporter: &Reporter) -> Self
    where
        Handle<I>: Clone,
    {
        let export = self.export.clone();
        Self {
            export,
            config: self.config.clone(),
            name: self.name.clone(),
            reporter: reporter.clone(),
        }
    }

    /// Puts the connector's name before the error of one of its calls.
    pub fn attribute<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| match error {
            // The connector has only passed the supervisor's word on.
            _ if self.reporter.go_on().err().as_ref() == Some(&error) => error,
            // Any connector of the process may have ended it.
            _ if self.reporter.has_crashed() => error,
            Error::Invalid(message) => Error::Invalid(format!("{}: {message}", self.name)),
            Error::Failed(message) => Error::Failed(format!("{}: {message}", self.name)),
        })
    }

    /// Does what [`attribute`](Self::attribute) does, for a call that may also fail to give any result.
    pub(crate) fn attribute_call<T>(&self, called: Result<Result<T, Error>, CallError>) -> Result<T, Error> {
        self.attribute(called.unwrap_or_else(|error| Err(error.into())))
    }

    fn supervisor(&self) -> Handle<dyn Supervisor> {
        Handle::new(self.reporter.clone())
    }
}

impl SourceClient {
    pub(crate) fn fill(&self, template: &Template) -> Result<Filled, Error> {
        self.attribute_call(self.export.fill(template).map(Ok))
    }

    pub(crate) fn scan(&self) -> Result<Handle<dyn Scan>, Error> {
        let options = &self.config.options;
        if let Some(scan) = self.attribute_call(self.export.scan(options, self.supervisor()))? {
            return Ok(scan);
        }
        self.attribute_call(self.export.check(options))?;
        Ok(Handle::new(SimpleScan {
            source: self.export.clone(),
            options: options.clone(),
        }))
    }

    pub(crate) fn tables(&self) -> Result<Tables, Error> {
        match self.export.tables(&self.config.options, self.supervisor()) {
            Err(CallError::Missing { .. }) => {
                let problem = "this build of it is too old to list its tables, as `${source.table}` needs";
                self.attribute(Err(Error::Invalid(problem.to_owned())))
            }
            called => self.attribute_call(called),
        }
    }

    pub(crate) fn open_split(&self, columns: Columns, split: Split) -> Result<Handle<dyn Reader>, Error> {
        self.attribute_call(
            self.export
                .open_split(&self.config.options, columns, split, self.supervisor()),
        )
    }
}

/// The scan of a source that has only `check` and `open`.
struct SimpleScan {
    source: Handle<dyn Source>,
    options: Options,
}

impl Scan for SimpleScan {
    fn plan(self, request: Request) -> Result<Plan, Error> {
        Ok(Plan::whole(self.source.open(&self.options, request.wanted)??))
    }
}

impl SinkClient {
    pub(crate) fn fill(&self, template: &Template) -> Result<Filled, Error> {
        self.attribute_call(self.export.fill(template).map(Ok))
    }

    pub(crate) fn claims(&self) -> Result<Vec<Claim>, Error> {
        match self.export.claims(&self.config.options) {
            Err(CallError::Missing { .. }) => Ok(Vec::new()),
            called => self.attribute_call(called),
        }
    }

    pub(crate) fn begin(&self, intent: Intent) -> Result<Opened, Error> {
        self.attribute_call(self.export.begin(&self.config.options, intent, self.supervisor()))
    }

    pub(crate) fn open_stager(
        &self,
        columns: Columns,
        ticket: Ticket,
        number: u32,
    ) -> Result<Handle<dyn Stager>, Error> {
        self.attribute_call(
            self.export
                .open_stager(&self.config.options, columns, ticket, number, self.supervisor()),
        )
    }

    pub(crate) fn mend(&self, is_dry_run: bool) -> Result<(), Error> {
        self.attribute_call(self.export.mend(&self.config.options, is_dry_run, self.supervisor()))
    }
}
