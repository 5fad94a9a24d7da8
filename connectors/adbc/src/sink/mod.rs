//! The sink: a job's rows, published to one table in one transaction.
//!
//! In a known database the rows go to a temporary table, which ends with the connection ([`staging`]). They are read back
//! as the target's types would hold them, and only if every column's checksum agrees does one short transaction move them
//! into the target ([`publish`]). Any other database gets its rows straight from its driver ([`direct`]).

mod direct;
mod layout;
mod publish;
mod staging;
mod target;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use soft_canonicalize::soft_canonicalize;
use unmoor_records::{
    Claim, Columns, Error, Filled, Intake, Intent, Load, Opened, Options, Sink, Supervisor, Target, Template,
    Transaction, Writer,
};
use unmoor_spi::Handle;

use self::direct::Direct;
use self::layout::Layout;
use self::staging::Staging;
use self::target::{Mode, TargetTable};
use crate::database::Database;
use crate::dialect::{self, Dialect};
use crate::settings::{self, Settings, table_name};

pub struct AdbcSink;

impl Sink for AdbcSink {
    fn open(&self, options: &Options) -> Result<Handle<dyn Writer>, Error> {
        unmoor_records::write_in_one_stream(Self, options)
    }

    fn begin(&self, options: &Options, intent: Intent, supervisor: Handle<dyn Supervisor>) -> Result<Opened, Error> {
        let mut settings = Settings::parse(options, &["mode"])?;
        let target = TargetTable {
            name: table_name(options)?,
            mode: options.choice("mode", &Mode::NAMES)?,
        };
        if intent.is_dry_run {
            settings.spare_missing_file();
        }
        let transaction = Handle::new(Unconnected {
            settings: settings.for_writing(),
            target,
            supervisor,
        });
        // The source keeps its own columns, so that those which it lacks get the table's defaults.
        Ok(Opened {
            columns: None,
            loaded: None,
            transaction,
        })
    }

    fn fill(&self, template: &Template) -> Filled {
        settings::fill(template)
    }

    fn claims(&self, options: &Options) -> Result<Vec<Claim>, Error> {
        let settings = Settings::parse(options, &["mode"])?;
        let mut table = table_name(options)?;
        table
            .schema
            .take_if(|schema| ["public", "main"].contains(&schema.as_str()));
        // An address may have a password, so only its hash names the database.
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let place = match &settings.file {
            Some(file) => {
                let real = soft_canonicalize(file).unwrap_or_else(|_| file.clone());
                // SQLite and DuckDB take capitals for small letters.
                format!("{:x}/{}", hasher.hash_one(real), table.quoted().to_lowercase())
            }
            None => format!("{:x}/{}", hasher.hash_one(settings.whereabouts()), table.quoted()),
        };
        Ok(vec![Claim {
            place,
            keys: Vec::new(),
            removes_rows: options.choice("mode", &Mode::NAMES)?.removes_rows(),
        }])
    }
}

/// It connects only once the source has started, since connecting may make a file.
struct Unconnected {
    settings: Arc<Settings>,
    target: TargetTable,
    supervisor: Handle<dyn Supervisor>,
}

impl Unconnected {
    fn connect(&self) -> Result<(Database, Option<&'static dyn Dialect>), Error> {
        let database = Database::connect(self.settings.clone(), self.supervisor.clone())?;
        let dialect = dialect::of(&database);
        if let Some(dialect) = dialect {
            dialect.prepare_to_write(&database)?;
        }
        Ok((database, dialect))
    }
}

impl Transaction for Unconnected {
    fn describe(&mut self, columns: Columns) -> Result<Target, Error> {
        let (database, dialect) = self.connect()?;
        match dialect {
            Some(dialect) => Ok(Layout::new(&database, dialect, &self.target, &columns)?.describe(&self.target)),
            None => Ok(direct::describe(&self.target, &columns)),
        }
    }

    fn prepare(self, load: Load) -> Result<Intake, Error> {
        let (database, dialect) = self.connect()?;
        Ok(Intake::Stream(match dialect {
            Some(dialect) => Handle::new(Staging::start(database, dialect, self.target, &load.columns)?),
            None => Handle::new(Direct::start(database, self.target, &load.columns)?),
        }))
    }
}
