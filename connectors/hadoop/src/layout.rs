//! Which of the source's columns go in the files, which in folders' names, and which decide the order.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::Schema;
use unmoor_columns::HiveType;
use unmoor_records::{Columns, Error};

use crate::settings::Settings;

/// Its name, and the names within its type, are in lower case.
#[derive(Clone, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: HiveType,
}

/// A table's columns.
#[derive(Clone)]
pub struct Shape {
    pub data: Vec<Column>,
    pub keys: Vec<Column>,
}

pub struct Layout {
    pub shape: Shape,
    /// Where in a batch each data column is, if the source has it.
    data: Vec<Option<usize>>,
    keys: Vec<usize>,
    /// Positions among the data columns.
    pub sort: Vec<usize>,
}

impl Shape {
    pub fn all(&self) -> impl Iterator<Item = &Column> {
        self.data.iter().chain(&self.keys)
    }

    pub fn to_arrow(&self) -> Columns {
        Columns(Arc::new(Schema::new(self.all().map(|column| column.kind.to_arrow(&column.name)).collect::<Vec<_>>())))
    }
}

impl Layout {
    pub fn new(schema: &Schema, existing: Option<&Shape>, settings: &Settings) -> Result<Self, Error> {
        let (given, options) = (read_columns(schema)?, &settings.options);
        let position = |columns: &[Column], name: &str| columns.iter().position(|column| column.name == name);
        let unknown =
            |key, name: &str| options.invalid(key, format!("names `{name}`, and the columns are {}", list(&given)));
        let find_key = |name: &str| position(&given, name).ok_or_else(|| unknown("partition_by", name));

        let shape = match existing {
            Some(shape) => given.iter().try_for_each(|column| check_fit(column, shape)).map(|()| shape.clone())?,
            None => Shape {
                data: given.iter().filter(|column| !settings.partition_by.contains(&column.name)).cloned().collect(),
                keys: settings
                    .partition_by
                    .iter()
                    .map(|name| Ok(given[find_key(name)?].clone()))
                    .collect::<Result<_, Error>>()?,
            },
        };
        if shape.data.is_empty() {
            return Err(options.invalid("partition_by", "leaves no column for the files"));
        }
        let has_no_name = |key: &&Column| {
            key.kind.is_nested() || matches!(key.kind, HiveType::Binary | HiveType::Float | HiveType::Double)
        };
        if let Some(Column { name, kind }) = shape.keys.iter().find(has_no_name) {
            return Err(
                options.invalid("partition_by", format!("names `{name}`, and a {kind} cannot name a partition"))
            );
        }

        // A partition's key is the same throughout a file, so sorting by it changes nothing.
        let sorted = settings.sort_by.iter().filter(|name| position(&shape.keys, name).is_none());
        let sort = sorted.map(|name| match position(&shape.data, name) {
            Some(at) if shape.data[at].kind.is_nested() => {
                Err(options.invalid("sort_by", format!("names `{name}`, and a {} has no order", shape.data[at].kind)))
            }
            at => at.ok_or_else(|| unknown("sort_by", name)),
        });
        Ok(Self {
            data: shape.data.iter().map(|column| position(&given, &column.name)).collect(),
            keys: shape.keys.iter().map(|key| find_key(&key.name)).collect::<Result<_, _>>()?,
            sort: sort.collect::<Result<_, _>>()?,
            shape,
        })
    }

    /// The arrays of the data columns. One that the source lacks is all NULL.
    pub fn data(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        let absent = |column: &Column| new_null_array(column.kind.to_arrow("").data_type(), batch.num_rows());
        self.data
            .iter()
            .zip(&self.shape.data)
            .map(|(at, column)| at.map_or_else(|| absent(column), |at| batch.column(at).clone()))
            .collect()
    }

    pub fn keys(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        self.keys.iter().map(|&at| batch.column(at).clone()).collect()
    }
}

fn list<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ")
}

fn read_columns(schema: &Schema) -> Result<Vec<Column>, Error> {
    let column = |field: &arrow_schema::FieldRef| match HiveType::from_arrow(field) {
        Some(kind) => Ok((field.name().to_lowercase(), kind.lowercase())),
        None => Err(Error::Invalid(format!(
            "column `{}` is {}, for which Hive has no type",
            field.name(),
            field.data_type()
        ))),
    };
    let columns: Vec<_> = schema.fields().iter().map(column).collect::<Result<_, _>>()?;
    match repeated_name(&columns) {
        Some(name) => Err(Error::Invalid(format!(
            "two columns or fields are called `{name}`, since Hive ignores case: declare them under other names"
        ))),
        None => Ok(columns.into_iter().map(|(name, kind)| Column { name, kind }).collect()),
    }
}

fn repeated_name(fields: &[(String, HiveType)]) -> Option<&str> {
    fn within(kind: &HiveType) -> Option<&str> {
        match kind {
            HiveType::Array(inner) | HiveType::Map(_, inner) => within(inner),
            HiveType::Struct(fields) => repeated_name(fields),
            _ => None,
        }
    }
    let mut seen = std::collections::HashSet::new();
    fields.iter().find_map(|(name, kind)| if seen.insert(name) { within(kind) } else { Some(name) })
}

fn check_fit(Column { name, kind }: &Column, table: &Shape) -> Result<(), Error> {
    let problem = match table.all().find(|column| column.name == *name) {
        Some(column) if column.kind == *kind => return Ok(()),
        Some(column) => format!("column `{name}` is {kind} in the job and {} in the table", column.kind),
        None => format!("the table has no column `{name}`, only {}", list(table.all())),
    };
    Err(Error::Invalid(format!("{problem}; change the job's columns, or leave them out to take the table's")))
}
