//! The source: the result of one query, in one stream.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Fields, Schema};
use unmoor_records::{
    Batch, ColumnType, Columns, Error, Filled, Growth, Needs, Options, Plan, Reader, Request, Scan, Source, Suggestion,
    Supervisor, Tables, Template, Unsupervised,
};
use unmoor_spi::Handle;

use crate::database::Database;
use crate::dialect::{self, Reading};
use crate::rows::Rows;
use crate::settings::{self, Settings, table_name};
use crate::sql::{Fractions, Query};
use crate::tables::{self, PATTERN_KEY};
use crate::values::{convert, in_column};

pub struct AdbcSource;

impl Source for AdbcSource {
    fn check(&self, options: &Options) -> Result<(), Error> {
        QueryScan::parse(options, Handle::new(Unsupervised)).map(drop)
    }

    fn open(&self, options: &Options, wanted: Option<Columns>) -> Result<Handle<dyn Reader>, Error> {
        unmoor_records::read_whole(QueryScan::parse(options, Handle::new(Unsupervised))?, wanted)
    }

    fn scan(&self, options: &Options, supervisor: Handle<dyn Supervisor>) -> Result<Option<Handle<dyn Scan>>, Error> {
        Ok(Some(Handle::new(QueryScan::parse(options, supervisor)?)))
    }

    fn fill(&self, template: &Template) -> Filled {
        settings::fill(template)
    }

    fn tables(&self, options: &Options, supervisor: Handle<dyn Supervisor>) -> Result<Tables, Error> {
        options.forbid(
            &["table", "query"],
            "cannot apply with `${source.table}`: give a pattern in `tables`",
        )?;
        let settings = Settings::parse(options, &[PATTERN_KEY, "columns"])?;
        tables::list(&connect(&settings, supervisor)?, options.text("schema")?)
    }

    fn suggest(&self, address: &str) -> Result<Option<Suggestion>, Error> {
        Ok(tables::suggest(address))
    }
}

fn connect(settings: &Settings, supervisor: Handle<dyn Supervisor>) -> Result<Database, Error> {
    // The driver would make an empty database there.
    if let Some(file) = settings.file.as_ref().filter(|file| !file.exists()) {
        return Err(Error::failed(format!("there is no database at {}", file.display())));
    }
    Database::connect(Arc::new(settings.for_reading()), supervisor)
}

struct QueryScan {
    settings: Settings,
    query: Query,
    /// The types that the job file gives to some of the columns.
    declared: Fields,
    supervisor: Handle<dyn Supervisor>,
}

impl QueryScan {
    fn parse(options: &Options, supervisor: Handle<dyn Supervisor>) -> Result<Self, Error> {
        options.forbid_patterns(PATTERN_KEY)?;
        let settings = Settings::parse(options, &["query", "columns", PATTERN_KEY])?;
        let query = if options.get("table").is_some() {
            options.forbid(&["query"], "cannot be given together with `table`")?;
            Query::whole(&table_name(options)?)
        } else {
            options.forbid(&["schema"], "applies only to `table`")?;
            Query::parse(options.required("query")?).ok_or_else(|| options.invalid("query", "has a NUL character"))?
        };
        Ok(Self {
            settings,
            query,
            declared: options
                .columns("columns")?
                .map(|columns| columns.0.fields().clone())
                .unwrap_or_default(),
            supervisor,
        })
    }

    /// Each column gets the type that is declared for it, or else the type that the sink has, or else its own.
    fn columns(&self, found: &Fields, wanted: Option<Columns>) -> Result<Columns, Error> {
        if let Some(stray) = self
            .declared
            .iter()
            .find(|declared| found.find(declared.name()).is_none())
        {
            return Err(in_column(stray.name())(
                "it is in `columns`, and not in the query's result".to_owned(),
            ));
        }
        let wanted = wanted
            .filter(|wanted| wanted.growth() != Growth::Retyped)
            .map(|wanted| wanted.0.fields().clone())
            .unwrap_or_default();
        let mut fields: Vec<Field> = Vec::new();
        for field in found {
            let name = field.name();
            if fields.iter().any(|earlier| earlier.name() == name) {
                return Err(in_column(name)(
                    "the query has two of that name: rename one with `AS`".to_owned(),
                ));
            }
            let declared = self.declared.find(name).map(|(_, declared)| declared);
            // A sink may have changed the names within a nested type, and matches those itself.
            let of_sink = wanted
                .iter()
                .find(|other| other.name().eq_ignore_ascii_case(name) && !other.data_type().is_nested());
            fields.push(
                declared
                    .or(of_sink)
                    .unwrap_or(field)
                    .as_ref()
                    .clone()
                    .with_name(name)
                    .with_nullable(true),
            );
        }
        Ok(Columns(Arc::new(Schema::new(fields))))
    }
}

impl Scan for QueryScan {
    /// It gives all of the query's columns, so a folder may as well say which types its files have.
    fn needs(&self) -> Result<Needs, Error> {
        Ok(Needs {
            adds_columns: true,
            ..Needs::default()
        })
    }

    fn plan(self, request: Request) -> Result<Plan, Error> {
        let database = connect(&self.settings, self.supervisor.clone())?;
        let reading = match dialect::of(&database) {
            Some(dialect) => dialect.reading(&database, &dialect.begin_read(&database, &self.query)?)?,
            None => Reading::as_it_is(&self.query.with_question_marks(Fractions::Decimal)?),
        };
        let rows = Rows::start(&database, reading)?;
        let columns = self.columns(&rows.fields, request.wanted)?;
        Ok(Plan::whole(Handle::new(QueryReader {
            open: Some((rows, database)),
            columns,
        })))
    }
}

struct QueryReader {
    /// They are closed at the last row, so that the sink can lock the same file.
    open: Option<(Rows, Database)>,
    columns: Columns,
}

impl Reader for QueryReader {
    fn columns(&self) -> Columns {
        self.columns.clone()
    }

    fn read(&mut self) -> Result<Option<Batch>, Error> {
        let Some((rows, database)) = &mut self.open else {
            return Ok(None);
        };
        let Some(arrays) = rows.next(database)? else {
            self.open = None;
            return Ok(None);
        };
        let mut columns: Vec<ArrayRef> = Vec::new();
        for (array, field) in arrays.iter().zip(self.columns.0.fields()) {
            let converted = convert(array, field.data_type()).map_err(in_column(field.name()))?;
            check_length(&converted, field).map_err(in_column(field.name()))?;
            columns.push(converted);
        }
        Ok(Some(Batch(RecordBatch::try_new(self.columns.0.clone(), columns)?)))
    }

    fn counts(&self) -> BTreeMap<String, u64> {
        BTreeMap::new()
    }
}

/// A reader of a `varchar` or a `char` would cut a longer text short.
fn check_length(array: &ArrayRef, field: &Field) -> Result<(), String> {
    let limit: usize = match ColumnType::from_arrow(field) {
        Some(ColumnType::Varchar(limit)) => limit.into(),
        Some(ColumnType::Char(limit)) => limit.into(),
        _ => return Ok(()),
    };
    let mut texts = array.as_string::<i32>().iter().flatten();
    if texts.any(|text| text.chars().count() > limit) {
        return Err(format!("a value has more than {limit} characters"));
    }
    Ok(())
}
