//! Where a job's columns come from.

use unmoor_names::{distinct_name, stored_name};
use unmoor_records::{ColumnType, Columns, Error, Growth, Supervisor};
use unmoor_spi::Handle;

use crate::decode::{ColumnOrigin, ColumnSpec, Inference};
use crate::sample::Sample;

type Stored = [(String, ColumnType)];

/// The columns of the job file.
pub struct Declared {
    pub columns: Vec<ColumnSpec>,
    /// `None` leaves it to whether the job has asked its sink to add columns.
    pub other_fields: Option<OtherFields>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OtherFields {
    Ignore,
    Infer,
}

/// All that decides a job's columns, but for its documents.
pub struct Choice {
    pub declared: Option<Declared>,
    /// The columns that the sink has.
    pub wanted: Option<Columns>,
    /// The sample, if the job has chosen its size.
    pub sample: Option<Sample>,
}

impl Choice {
    /// Whether the job has declared some columns, and takes the other fields too.
    pub fn takes_others(&self) -> bool {
        let Some(declared) = &self.declared else { return false };
        match declared.other_fields {
            Some(policy) => policy == OtherFields::Infer,
            None => matches!(
                self.wanted.as_ref().map(Columns::growth),
                Some(Growth::Wanted | Growth::Retyped)
            ),
        }
    }

    /// Returns the columns that are declared, those that the sink has, and what a sample shows beyond both.
    /// `infer` is given a way to start an inference, and whether a field that the sample lacks would be lost.
    pub fn choose(
        self,
        supervisor: &Handle<dyn Supervisor>,
        infer: impl FnOnce(&(dyn Fn() -> Inference + Sync), bool) -> Result<Inference, Error>,
    ) -> Result<Vec<ColumnSpec>, Error> {
        let takes_others = self.declared.is_none() || self.takes_others();
        let Self { declared, wanted, .. } = self;
        let mut columns = declared.map_or_else(Vec::new, |declared| declared.columns);
        if columns.is_empty() && wanted.is_none() {
            let inference = infer(&Inference::default, false)?;
            for note in inference.notes().iter() {
                supervisor.note(note);
            }
            return Ok(inference.into_columns());
        }

        let growth = wanted.as_ref().map_or(Growth::Tolerated, Columns::growth);
        let mut stored = wanted.as_ref().map_or(Ok(Vec::new()), types)?;
        for column in &mut columns {
            if let Some(name) = stored_name(&column.name, |name| stored.iter().any(|(other, _)| other == name)) {
                stored.retain(|(other, _)| *other != name);
                column.origin = if growth == Growth::Retyped {
                    ColumnOrigin::Declared
                } else {
                    ColumnOrigin::Established
                };
            }
        }
        if !takes_others {
            return Ok(columns);
        }
        if growth != Growth::Fixed {
            let taken = taken_keys(&columns);
            let known = [&taken[..], &stored].concat();
            let inference = infer(&|| Inference::beyond(&known, growth == Growth::Retyped), true)?;
            let keys = wanted.as_ref().map(Columns::keys).unwrap_or_default();
            let (mut grown, notes) = inference.grow(known, taken.len(), &keys).map_err(Error::Failed)?;
            for note in notes.iter() {
                supervisor.note(note);
            }
            if columns.is_empty() && grown.is_empty() {
                // With nothing but nulls, no field can wait for its type.
                return Ok(inference.into_columns());
            }
            name_beside(&columns, &mut grown[stored.len()..], supervisor);
            stored = grown;
        }
        columns.extend(specs(stored, std::iter::repeat(ColumnOrigin::Table)));
        Ok(columns)
    }
}

/// The keys that declared columns take whole. As strings, they hold whatever the sample has.
fn taken_keys(declared: &[ColumnSpec]) -> Vec<(String, ColumnType)> {
    declared
        .iter()
        .filter(|column| column.path.len() == 1)
        .map(|column| (column.path[0].to_lowercase(), ColumnType::String))
        .collect()
}

/// Keeps the `new` columns apart from the `declared` ones, and says that the job has not named them.
fn name_beside(declared: &[ColumnSpec], new: &mut [(String, ColumnType)], supervisor: &Handle<dyn Supervisor>) {
    if declared.is_empty() || new.is_empty() {
        return;
    }
    for (name, _) in new.iter_mut() {
        if declared.iter().any(|column| column.name.eq_ignore_ascii_case(name)) {
            *name = distinct_name(name);
        }
    }
    let names: Vec<_> = new.iter().map(|(name, _)| format!("`{name}`")).collect();
    supervisor.note(&format!(
        "columns are added beside the declared ones, which `other_fields = \"ignore\"` would leave out: {:.500}",
        names.join(", ")
    ));
}

pub fn types(columns: &Columns) -> Result<Vec<(String, ColumnType)>, Error> {
    let column = |field: &arrow_schema::FieldRef| match ColumnType::from_arrow(field) {
        Some(kind) => Ok((field.name().clone(), kind)),
        None => Err(Error::Invalid(format!(
            "column `{}` has a type that cannot be read",
            field.name()
        ))),
    };
    columns.0.fields().iter().map(column).collect()
}

fn specs(columns: Vec<(String, ColumnType)>, origins: impl IntoIterator<Item = ColumnOrigin>) -> Vec<ColumnSpec> {
    columns
        .into_iter()
        .zip(origins)
        .map(|((name, kind), origin)| ColumnSpec::named(&name, kind, origin))
        .collect()
}

/// The columns that [`Choice::choose`] has chosen, from their names and origins.
pub fn recall(declared: Option<Declared>, chosen: &Stored, origins: Vec<ColumnOrigin>) -> Vec<ColumnSpec> {
    let mut declared = declared.map_or_else(Vec::new, |declared| declared.columns);
    let recall = |spec: ColumnSpec| match declared.iter().position(|other| other.name == spec.name) {
        Some(at) if spec.origin.is_declared() => ColumnSpec {
            origin: spec.origin,
            ..declared.swap_remove(at)
        },
        _ => spec,
    };
    specs(chosen.to_vec(), origins).into_iter().map(recall).collect()
}
