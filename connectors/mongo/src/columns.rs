//! Where a job's columns come from.

use unmoor_columns::HiveType;
use unmoor_records::{Columns, Error, Supervisor};
use unmoor_spi::Handle;

use crate::decode::{ColumnSpec, Inference, Origin};

type Stored = [(String, HiveType)];

/// Those that are declared, or else those that the sink wants, or else what a sample shows.
/// `infer` is given the sink's columns if it takes more.
pub fn choose(
    declared: Option<Vec<ColumnSpec>>,
    wanted: Option<Columns>,
    supervisor: &Handle<dyn Supervisor>,
    infer: impl FnOnce(Option<&Stored>) -> Result<Inference, Error>,
) -> Result<Vec<ColumnSpec>, Error> {
    match (declared, wanted) {
        (Some(declared), _) => Ok(declared),
        (None, Some(wanted)) => {
            let mut columns = types(&wanted)?;
            if wanted.is_open() {
                infer(Some(&columns))?.extend(&mut columns);
            }
            Ok(specs(columns, std::iter::repeat(Origin::Table)))
        }
        (None, None) => {
            let inference = infer(None)?;
            inference.warnings().iter().try_for_each(|warning| supervisor.warn(warning))?;
            Ok(inference.into_columns())
        }
    }
}

pub fn types(columns: &Columns) -> Result<Vec<(String, HiveType)>, Error> {
    let column = |field: &arrow_schema::FieldRef| match HiveType::from_arrow(field) {
        Some(kind) => Ok((field.name().clone(), kind)),
        None => Err(Error::Invalid(format!("column `{}` has a type that cannot be read", field.name()))),
    };
    columns.0.fields().iter().map(column).collect()
}

pub fn specs(columns: Vec<(String, HiveType)>, origins: impl IntoIterator<Item = Origin>) -> Vec<ColumnSpec> {
    columns.into_iter().zip(origins).map(|((name, kind), origin)| ColumnSpec::named(&name, kind, origin)).collect()
}
