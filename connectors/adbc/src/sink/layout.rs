//! How a job's columns fit its table.

use arrow_schema::DataType;
use unmoor_records::{Columns, Error, Target};

use super::target::{Mode, TargetTable};
use crate::database::Database;
use crate::dialect::{Dialect, Form, TableColumn};
use crate::values::{in_column, type_name, usual_type};

#[derive(Clone, PartialEq)]
pub struct Layout {
    pub columns: Vec<Column>,
    pub has_table: bool,
}

#[derive(Clone, PartialEq)]
pub struct Column {
    /// The usual type that the job's values are converted to, before they take their form.
    pub data_type: DataType,
    pub form: Form,
    pub staging_type: String,
    pub target: TableColumn,
}

/// How values are given to the driver.
struct Staged {
    data_type: DataType,
    form: Form,
    sql_type: String,
}

impl Layout {
    /// Looks at the table as it is now.
    pub fn new(
        database: &Database,
        dialect: &dyn Dialect,
        target: &TargetTable,
        columns: &Columns,
    ) -> Result<Self, Error> {
        let table = target.name.quoted();
        for name in target.name.schema.iter().chain([&target.name.name]) {
            dialect.check_name(name)?;
        }
        let existing = dialect.table_columns(database, &target.name)?;
        let has_table = !existing.is_empty();
        if has_table && target.mode == Mode::Create {
            return Err(Error::Invalid(format!(
                "the table {table} exists, and `mode` is \"create\""
            )));
        }
        if !has_table && target.name.schema.is_none() && target.name.name.contains('.') {
            return Err(Error::Invalid(format!(
                "there is no table {table}: give its schema as `schema`, and only its own name as `table`"
            )));
        }
        if columns.0.fields().is_empty() {
            return Err(Error::Invalid(
                "the source has no columns: declare them in [source.columns]".to_owned(),
            ));
        }

        let mut layout = Self {
            columns: Vec::new(),
            has_table,
        };
        for field in columns.0.fields() {
            let name = field.name();
            let refuse = in_column(name);
            dialect.check_name(name)?;
            let data_type = usual_type(field.data_type());
            let (form, new_type) = dialect.storage(&data_type).ok_or_else(|| {
                refuse(format!(
                    "it is {}, for which the database has no type",
                    type_name(&data_type)
                ))
            })?;
            let column = if has_table && target.mode != Mode::Recreate {
                find(&existing, name).cloned().ok_or_else(|| {
                    refuse(format!(
                        "the table {table} has no such column: add it there, leave it out of the source, or have the table \
                         made anew with `mode = \"recreate\"`"
                    ))
                })?
            } else {
                TableColumn {
                    name: name.clone(),
                    sql_type: new_type.clone(),
                    is_generated: false,
                }
            };
            if column.is_generated {
                return Err(refuse(format!(
                    "the table {table} computes it: leave it out of the source"
                )));
            }
            if layout.columns.iter().any(|earlier| earlier.target.name == column.name) {
                return Err(refuse(format!(
                    "another of the source's columns goes to `{}` too",
                    column.name
                )));
            }
            let natural = Staged {
                data_type,
                form,
                sql_type: new_type,
            };
            layout.columns.push(Column::new(database, dialect, natural, column)?);
        }
        Ok(layout)
    }

    pub fn describe(&self, target: &TargetTable) -> Target {
        let pair = |column: &Column| (column.target.name.clone(), column.target.sql_type.clone());
        Target {
            description: if self.has_table {
                target.action()
            } else {
                format!("create the table {}", target.name.quoted())
            },
            columns: self.columns.iter().map(pair).collect(),
        }
    }
}

impl Column {
    /// Values are converted here if the target has another type, since a database's own casts refuse some and round others.
    /// `natural` is how they would be staged for a new table.
    fn new(database: &Database, dialect: &dyn Dialect, natural: Staged, target: TableColumn) -> Result<Self, Error> {
        let held = if target.is_one_of(&[&natural.sql_type]) {
            None
        } else {
            dialect.held_type(database, &target.sql_type)?
        };
        let staged = match held {
            // The database parses the text, for a type that Arrow may lack.
            Some(DataType::Utf8) => Staged {
                form: if natural.data_type.is_nested() {
                    Form::Json
                } else {
                    Form::Text
                },
                sql_type: "text".to_owned(),
                data_type: natural.data_type,
            },
            Some(data_type) => match dialect.storage(&data_type) {
                Some((form, sql_type)) => Staged {
                    data_type,
                    form,
                    sql_type,
                },
                None => natural,
            },
            None => natural,
        };
        // The driver cannot write text to a column of JSON.
        let sql_type = if staged.form == Form::Json {
            "text"
        } else {
            &staged.sql_type
        };
        Ok(Self {
            staging_type: dialect.staging_type(sql_type, &target.sql_type),
            data_type: staged.data_type,
            form: staged.form,
            target,
        })
    }
}

/// The column of just that name, or else the only one whose name differs in case alone.
fn find<'a>(columns: &'a [TableColumn], name: &str) -> Option<&'a TableColumn> {
    let alike: Vec<_> = columns
        .iter()
        .filter(|column| column.name.eq_ignore_ascii_case(name))
        .collect();
    match alike[..] {
        [only] => Some(only),
        _ => alike.into_iter().find(|column| column.name == name),
    }
}
