//! Which of the source's columns go in the files, which in folders' names, and which decide the order.

use std::borrow::Cow;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_schema::Schema;
use unmoor_names::stored_name;
use unmoor_records::{ColumnType, Error};

use super::growth;
use super::names::Namer;
use super::shape::{Column, Shape};
use crate::options::constants::{self, Constant};
use crate::options::settings::Settings;

pub struct Layout {
    pub shape: Shape,
    /// Where in a batch each data column is, if the source has it.
    data: Vec<Option<usize>>,
    keys: Vec<usize>,
    /// Whether all rows go to one folder, since every key is a constant or there is none.
    has_one_partition: bool,
    /// The job's constants, which follow the source's columns.
    constants: Vec<Constant>,
    /// The positions, among the data columns, of those that decide the order.
    sort: Vec<usize>,
    /// Notes on the names that had to change, and the order that cannot be kept.
    pub notes: Vec<String>,
}

impl Layout {
    pub fn new(schema: &Schema, existing: Option<&Shape>, settings: &Settings) -> Result<Self, Error> {
        let mut namer = Namer::new(settings.table.is_some());
        let constants = type_constants(schema, existing, settings)?;
        let options = &settings.options;
        let given = read_columns(schema, &constants, existing, &mut namer)?;
        let position = |columns: &[Column], name: &str| columns.iter().position(|column| column.name == name);
        // An option may name a column as the source does.
        let stored =
            |key: &String| stored_name(key, |name| position(&given, name).is_some()).unwrap_or(key.to_lowercase());
        let [partition_by, sort_by] =
            [&settings.partition_by, &settings.sort_by].map(|keys| keys.iter().map(stored).collect::<Vec<_>>());
        let unknown =
            |key, name: &str| options.invalid(key, format!("names `{name}`, and the columns are {}", list(&given)));
        let find_key = |name: &str| position(&given, name).ok_or_else(|| unknown("partition_by", name));

        let shape = match existing {
            Some(shape) => given
                .iter()
                .try_fold(shape.clone(), |shape, column| fit(column, shape, settings))?,
            None => Shape {
                data: given
                    .iter()
                    .filter(|column| !partition_by.contains(&column.name))
                    .cloned()
                    .collect(),
                keys: partition_by
                    .iter()
                    .map(|name| Ok(given[find_key(name)?].clone()))
                    .collect::<Result<_, Error>>()?,
            },
        };
        if shape.data.is_empty() {
            return Err(options.invalid("partition_by", "leaves no column for the files"));
        }
        let has_no_name = |key: &&Column| {
            key.kind.is_nested() || matches!(key.kind, ColumnType::Binary | ColumnType::Float | ColumnType::Double)
        };
        if let Some(Column { name, kind }) = shape.keys.iter().find(has_no_name) {
            return Err(options.invalid(
                "partition_by",
                format!("names `{name}`, and a {kind} cannot name a partition"),
            ));
        }

        // A partition's key is the same throughout a file, so sorting by it changes nothing.
        let sorted = sort_by.iter().filter(|name| position(&shape.keys, name).is_none());
        // A field that has had only nulls so far has no column yet, and no order.
        let is_waiting = |name: &&String| settings.adds_columns() && position(&shape.data, name).is_none();
        let (waiting, sorted): (Vec<_>, Vec<_>) = sorted.partition(is_waiting);
        let unsorted = waiting
            .iter()
            .map(|name| format!("no row has a value for `{name}` of `sort_by`"));
        let sort = sorted.into_iter().map(|name| match position(&shape.data, name) {
            Some(at) if shape.data[at].kind.is_nested() => Err(options.invalid(
                "sort_by",
                format!("names `{name}`, and a {} has no order", shape.data[at].kind),
            )),
            at => at.ok_or_else(|| unknown("sort_by", name)),
        });
        let keys: Vec<_> = shape
            .keys
            .iter()
            .map(|key| find_key(&key.name))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            data: shape.data.iter().map(|column| position(&given, &column.name)).collect(),
            has_one_partition: keys.iter().all(|&at| at >= schema.fields().len()),
            keys,
            sort: sort.collect::<Result<_, _>>()?,
            notes: namer.note().into_iter().chain(unsorted).collect(),
            constants,
            shape,
        })
    }

    /// The batch with the job's constants, as the methods below take it.
    pub fn with_constants<'a>(&self, batch: &'a RecordBatch) -> Result<Cow<'a, RecordBatch>, Error> {
        if self.constants.is_empty() {
            return Ok(Cow::Borrowed(batch));
        }
        let repeat = |Constant { text, kind, .. }: &Constant| {
            constants::repeat(text, kind, batch.num_rows()).expect("each has been tried")
        };
        let arrays = batch.columns().iter().cloned().chain(self.constants.iter().map(repeat));
        Ok(Cow::Owned(RecordBatch::try_from_iter(arrays.map(|array| ("", array)))?))
    }

    /// Whether rows have to wait for all others, to be grouped or ordered.
    pub fn needs_sorting(&self) -> bool {
        !self.has_one_partition || !self.sort.is_empty()
    }

    /// The types of the columns that decide the order.
    pub fn sort_types(&self) -> Vec<ColumnType> {
        self.sort.iter().map(|&at| self.shape.data[at].kind.clone()).collect()
    }

    /// The arrays of the data columns, or `None` for one that the source lacks.
    pub fn data<'a>(&self, batch: &'a RecordBatch) -> impl Iterator<Item = Option<&'a ArrayRef>> {
        self.data.iter().map(|at| at.map(|at| batch.column(at)))
    }

    /// The arrays of the columns that decide the order.
    pub fn sorted(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        let array = |&column: &usize| match self.data[column] {
            Some(at) => batch.column(at).clone(),
            None => new_null_array(self.shape.data[column].kind.to_arrow("").data_type(), batch.num_rows()),
        };
        self.sort.iter().map(array).collect()
    }

    pub fn keys(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        self.keys.iter().map(|&at| batch.column(at).clone()).collect()
    }
}

fn list<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns
        .into_iter()
        .map(|column| column.name.as_str())
        .collect::<Vec<_>>()
        .join(", ")
}

/// The job's constants, each with the type that it is stored as.
fn type_constants(schema: &Schema, existing: Option<&Shape>, settings: &Settings) -> Result<Vec<Constant>, Error> {
    let typed = |constant: &Constant| {
        let Constant { name, text, .. } = constant;
        let invalid = |problem| {
            Err(settings
                .options
                .invalid("constants", format!("has `{name}`, {problem}")))
        };
        let stored = if constant.is_declared {
            None
        } else {
            existing.and_then(|shape| shape.find(name))
        };
        let kind = stored.map_or(&constant.kind, |column| &column.kind).clone();
        if schema
            .fields()
            .iter()
            .any(|field| field.name().eq_ignore_ascii_case(name))
        {
            return invalid("and so has the source: call it something else, or declare the columns without it".into());
        }
        match constants::repeat(text, &kind, 1) {
            Some(_) => Ok(Constant {
                kind,
                ..constant.clone()
            }),
            None => invalid(format!("whose value makes no constant of type {kind}")),
        }
    };
    settings.constants.iter().map(typed).collect()
}

fn read_columns(
    schema: &Schema,
    constants: &[Constant],
    existing: Option<&Shape>,
    namer: &mut Namer,
) -> Result<Vec<Column>, Error> {
    let column = |field: &arrow_schema::FieldRef| match ColumnType::from_arrow(field) {
        Some(kind) => Ok((field.name().clone(), kind)),
        None => Err(Error::Invalid(format!(
            "column `{}` is {}, for which Hive has no type: have the source leave it out, or make it text",
            field.name(),
            field.data_type()
        ))),
    };
    let constants = constants
        .iter()
        .map(|constant| Ok((constant.name.clone(), constant.kind.clone())));
    let given = schema
        .fields()
        .iter()
        .map(column)
        .chain(constants)
        .collect::<Result<_, _>>()?;
    let existing = existing.map(|shape| {
        shape
            .all()
            .map(|column| (column.name.clone(), column.kind.clone()))
            .collect()
    });
    Ok(namer
        .fields("", &given, existing.as_ref())?
        .into_iter()
        .map(|(name, kind)| Column { name, kind })
        .collect())
}

/// The table's shape once it takes the `given` column. It is unchanged unless the job may add to the table.
fn fit(given: &Column, mut table: Shape, settings: &Settings) -> Result<Shape, Error> {
    let Column { name, kind } = given;
    let old = table.all().find(|column| column.name == *name);
    let (problem, would_grow) = match old {
        Some(old) if old.kind == *kind => return Ok(table),
        Some(old) => (
            format!("column `{name}` is {kind} in the job and {} in the table", old.kind),
            growth::of_type(name, &old.kind, kind).is_some(),
        ),
        None => (
            format!("the table has no column `{name}`, only {}", list(table.all())),
            true,
        ),
    };
    let is_key = table.keys.iter().any(|key| key.name == *name);
    let remark = match (
        would_grow || (settings.may_retype() && !is_key),
        settings.adds_columns(),
    ) {
        (true, true) => {
            match table.data.iter_mut().find(|column| column.name == *name) {
                Some(old) => *old = given.clone(),
                None => table.data.push(given.clone()),
            }
            return Ok(table);
        }
        (true, false) => ", or set `add_columns = true`",
        (false, true) => {
            ": `add_columns` changes no type, unless `replace = \"table\"` writes all rows anew, and adds fields only at the ends of structs"
        }
        (false, false) => "",
    };
    Err(Error::Invalid(format!(
        "{problem}; change the job's columns, or leave them out to take the table's{remark}"
    )))
}
