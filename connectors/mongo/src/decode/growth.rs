//! What a table has to gain, to hold every value of a sample: columns, fields of its structs, and second columns.

use unmoor_names::{distinct_name, stored_name};
use unmoor_records::ColumnType;

use super::family::{ARRAY, DOCUMENT};
use super::infer::{Inference, MAX_FIELDS, MAX_STRUCT_FIELDS, Seen};
use super::losses::{join, shortened};
use super::stored::{STRING_VARIANT, position};
use super::variant;

type Fields = Vec<(String, ColumnType)>;

/// How many second columns may go beyond the limit on fields, to take what full structs cannot.
const MAX_SECOND_COLUMNS: usize = 100;

/// One way of growing a table.
struct Growing<'a> {
    /// The columns that say where a row goes.
    keys: &'a [&'a str],
    /// Past so many fields, a struct takes no more.
    max_struct_fields: usize,
    notes: Vec<String>,
}

impl Inference {
    /// The table's `columns` as the sample needs them, but for the first `taken`, and notes on what was chosen.
    pub fn grow(&self, columns: Fields, taken: usize, keys: &[&str]) -> Result<(Fields, Vec<String>), String> {
        // Several structs may each have keys that are data, and be too many only together.
        for max_struct_fields in [MAX_STRUCT_FIELDS, 0] {
            let mut growing = Growing {
                keys,
                max_struct_fields,
                notes: Vec::new(),
            };
            let mut grown = columns.clone();
            self.root.grow_fields("", &mut grown, &mut growing);
            let limit = if max_struct_fields == 0 {
                MAX_FIELDS + MAX_SECOND_COLUMNS
            } else {
                MAX_FIELDS
            };
            if size(&grown) <= size(&columns).max(limit + taken) {
                return Ok((grown.split_off(taken), shortened(growing.notes.into_iter())));
            }
        }
        Err(format!(
            "the table would have more than {MAX_FIELDS} fields, which is the limit: \
             declare the columns, with a `map` where keys are data"
        ))
    }
}

impl Seen {
    fn grow_fields(&self, path: &str, fields: &mut Fields, growing: &mut Growing<'_>) {
        let stored = fields.len();
        for (key, seen) in self.fields.iter() {
            let is_key = path.is_empty() && growing.keys.iter().any(|name| stands_for(name, key));
            let path = join(path, key);
            let place = position(&fields[..stored], key);
            // A value that a key cannot hold is a bad value, since its row would otherwise go to another's place.
            if is_key && place.is_some() {
                continue;
            }
            let Some(at) = place else {
                let kind = seen.known_kind(&path, growing).or(is_key.then_some(ColumnType::String));
                fields.extend(kind.map(|kind| (key.clone(), kind)));
                continue;
            };
            if seen.is_beside_column {
                if let Some(kind) = seen.known_kind(&path, growing) {
                    let name = distinct_name(key);
                    let owner = &fields[at].0;
                    growing.notes.push(format!(
                        "`{path}` gets the column `{name}`, since `{owner}` has that of its name"
                    ));
                    fields.push((name, kind));
                }
                continue;
            }
            let needs = seen.grow(&path, &mut fields[at].1, growing);
            for (_, kind) in variant::KINDS
                .iter()
                .enumerate()
                .filter(|(bit, _)| needs & 1 << bit != 0)
            {
                let (first, first_kind) = &fields[at];
                let name = variant::name(first, kind);
                growing.notes.push(format!(
                    "`{path}` has values that its {:.60} cannot hold, which go to the column `{name}`",
                    first_kind.to_string()
                ));
                if fields.iter().all(|(other, _)| *other != name) {
                    fields.push((name, kind.clone()));
                }
            }
        }
    }

    /// Grows `kind` to hold the values seen here, and returns the second columns that they need all the same.
    fn grow(&self, path: &str, kind: &mut ColumnType, growing: &mut Growing<'_>) -> u8 {
        let Some(stored) = &self.stored else { return 0 };
        let is_crowded = self.is_crowded(kind, growing.max_struct_fields);
        let inner_needs = match (&mut *kind, &self.item) {
            (ColumnType::Struct(_), _) if is_crowded => STRING_VARIANT,
            (ColumnType::Struct(fields), _) => {
                self.grow_fields(path, fields, growing);
                0
            }
            // An item has no sibling, so the whole array or map goes to a second column, as JSON.
            (ColumnType::Array(inner) | ColumnType::Map(_, inner), Some(item)) => match item.grow(path, inner, growing)
            {
                0 => 0,
                _ => STRING_VARIANT,
            },
            _ => 0,
        };
        let needs = stored.needs | inner_needs;
        if needs == 0 || !stored.is_replaced {
            return needs;
        }
        let new_kind = match self.known_kind(path, growing) {
            Some(kind) if !is_crowded => kind,
            _ => ColumnType::String,
        };
        growing.notes.push(format!(
            "`{path}` was {:.60}, and is {:.60} from now on",
            kind.to_string(),
            new_kind.to_string()
        ));
        *kind = new_kind;
        0
    }

    /// Whether this struct has new keys, and so many that they are data.
    fn is_crowded(&self, kind: &ColumnType, max_fields: usize) -> bool {
        let ColumnType::Struct(fields) = kind else { return false };
        let new = self
            .fields
            .iter()
            .filter(|(key, seen)| seen.families != 0 && position(fields, key).is_none())
            .count();
        self.has_outlier || (new > 0 && fields.len() + new > max_fields)
    }

    /// The type for this place, without the parts that had only nulls and empty values, since a table's type is for
    /// good.
    fn known_kind(&self, path: &str, growing: &mut Growing<'_>) -> Option<ColumnType> {
        match self.families {
            0 => None,
            DOCUMENT if self.has_outlier || self.fields.len() > growing.max_struct_fields => {
                growing.notes.push(format!(
                    "`{path}` is stored as JSON, since its keys seem to be data: declare it as a `map` to query them"
                ));
                Some(ColumnType::String)
            }
            DOCUMENT => {
                let mut fields = Vec::new();
                self.grow_fields(path, &mut fields, growing);
                (!fields.is_empty()).then_some(ColumnType::Struct(fields))
            }
            ARRAY if !self.has_outlier => {
                Some(ColumnType::Array(self.item.as_ref()?.known_kind(path, growing)?.into()))
            }
            _ => {
                self.find_guesses(path, &mut growing.notes);
                Some(self.kind())
            }
        }
    }
}

fn stands_for(name: &str, key: &str) -> bool {
    name == key || stored_name(key, |stored| *stored == name.to_lowercase()).is_some()
}

/// The number of fields, at every depth.
fn size(fields: &[(String, ColumnType)]) -> usize {
    fn within(kind: &ColumnType) -> usize {
        match kind {
            ColumnType::Struct(fields) => size(fields),
            ColumnType::Array(inner) | ColumnType::Map(_, inner) => within(inner),
            _ => 0,
        }
    }
    fields.iter().map(|(_, kind)| 1 + within(kind)).sum()
}
