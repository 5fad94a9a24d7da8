//! Partitions, named as Hive names them.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Int8Type, Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef};
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use unmoor_records::{ColumnType, Error};

use super::scope::Scope;
use super::shape::Column;
use crate::options::constants;
use crate::options::location::Location;

/// What NULL and the empty string are called.
const DEFAULT: &str = "__HIVE_DEFAULT_PARTITION__";

/// The longest name of one folder, on HDFS and on local file systems alike.
const MAX_FOLDER_BYTES: usize = 255;

/// One partition. A table without keys has a single one, with no values and an empty name.
pub struct Partition {
    pub values: Vec<String>,
    /// `key=value/key=value`, escaped, so that no value can lead out of the table's folder.
    pub name: String,
}

/// The partitions met so far. A partition's number is its position here.
pub struct Partitions {
    keys: Vec<Column>,
    limit: usize,
    /// The part of the table that every row must be in, if there is one.
    pub scope: Option<Scope>,
    pub all: Vec<Partition>,
    numbers: HashMap<Vec<String>, u32>,
    /// For each key, how many of its values are not NULL and are named as NULL is.
    pub nulled: Vec<u64>,
}

impl Partition {
    pub fn within(&self, table: &Location) -> Location {
        if self.name.is_empty() {
            table.clone()
        } else {
            table.join(&self.name)
        }
    }
}

impl Partitions {
    pub fn new(keys: Vec<Column>, limit: usize, scope: Option<Scope>) -> Self {
        Self {
            nulled: vec![0; keys.len()],
            keys,
            limit,
            scope,
            all: Vec::new(),
            numbers: HashMap::new(),
        }
    }

    /// The keys that have had values which will read as NULL, and how many.
    pub fn nulled(&self) -> impl Iterator<Item = (&str, u64)> {
        self.keys
            .iter()
            .zip(&self.nulled)
            .filter(|(_, count)| **count > 0)
            .map(|(key, count)| (&*key.name, *count))
    }

    /// The number of each row's partition.
    pub fn assign(&mut self, arrays: &[ArrayRef], rows: usize) -> Result<Vec<u32>, Error> {
        // As with constants, or a day's rows in the order of their times.
        let are_all_alike = rows > 1 && arrays.iter().all(|array| is_uniform(array));
        let (looked_at, each_stands_for) = if are_all_alike { (1, rows) } else { (rows, 1) };
        let mut values = vec![String::new(); arrays.len()];
        let mut numbers = Vec::with_capacity(rows);
        for row in 0..looked_at {
            for (at, (value, array)) in values.iter_mut().zip(arrays).enumerate() {
                write_value(array, &self.keys[at].kind, row, value)?;
                if value == DEFAULT && array.is_valid(row) {
                    self.nulled[at] += each_stands_for as u64;
                }
            }
            numbers.extend(std::iter::repeat_n(self.number(&values)?, each_stands_for));
        }
        Ok(numbers)
    }

    /// The number of the partition that has these values, one for each key.
    pub fn number(&mut self, values: &[String]) -> Result<u32, Error> {
        self.numbers.get(values).copied().map_or_else(|| self.add(values), Ok)
    }

    fn add(&mut self, values: &[String]) -> Result<u32, Error> {
        if self.all.len() == self.limit {
            return Err(self.too_many());
        }
        let folders: Vec<_> = self
            .keys
            .iter()
            .zip(values)
            .map(|(key, value)| level(&key.name, value))
            .collect();
        if let Some((long, key)) = folders
            .iter()
            .zip(&self.keys)
            .find(|(folder, _)| folder.len() > MAX_FOLDER_BYTES)
        {
            return Err(Error::failed(format!(
                "partition {long:.60}... has a name of {} bytes, and the limit is {MAX_FOLDER_BYTES}: \
                 move `{}` from `partition_by` to `sort_by`, or declare it as a short varchar",
                long.len(),
                key.name
            )));
        }
        let number = self.all.len() as u32;
        let name = folders.join("/");
        if let Some(scope) = self.scope.as_ref().filter(|scope| !scope.contains(&name)) {
            return Err(Error::failed(format!(
                "a row belongs in partition {name}, and `replace` names only {scope}"
            )));
        }
        self.numbers.insert(values.to_vec(), number);
        self.all.push(Partition {
            values: values.to_vec(),
            name,
        });
        Ok(number)
    }

    /// The error for too many partitions, which names the key that has the most values.
    fn too_many(&self) -> Error {
        let count = |at: usize| {
            self.all
                .iter()
                .map(|partition| &partition.values[at])
                .collect::<HashSet<_>>()
                .len()
        };
        let at = (0..self.keys.len()).max_by_key(|&at| count(at)).unwrap_or(0);
        let Column { name, kind } = &self.keys[at];
        let cure = if *kind == ColumnType::Timestamp {
            "declare it as a date"
        } else {
            "move it to `sort_by`"
        };
        Error::failed(format!(
            "the rows have more than {} partitions, in which `{name}` has {} values: {cure}, or raise `max_partitions`",
            self.limit,
            count(at)
        ))
    }
}

/// The name of one folder.
pub fn level(key: &str, value: &str) -> String {
    format!("{}={}", escape(key), escape(value))
}

/// How a partition's name spells the value that `text` does, if that is a `kind`.
pub fn respell(text: &str, kind: &ColumnType) -> Option<String> {
    if text == DEFAULT || matches!(kind, ColumnType::Decimal { .. }) {
        return Some(text.to_owned());
    }
    let mut spelt = String::new();
    write_value(&constants::repeat(text, kind, 1)?, kind, 0, &mut spelt).ok()?;
    Some(spelt)
}

/// How this sink spells the partition that another writer has given this `name`, as `month=1` for `month=01`.
pub fn own_spelling(name: &str, keys: &[Column]) -> String {
    let respelt = |(at, part): (usize, &str)| {
        let (Column { name, kind }, (key, value)) = keys.get(at).zip(part.split_once('='))?;
        let value = percent_encoding::percent_decode_str(value).decode_utf8().ok()?;
        let value = match kind {
            ColumnType::Decimal { .. } if value.contains('.') => {
                value.trim_end_matches('0').trim_end_matches('.').to_owned()
            }
            _ => respell(&value, kind)?,
        };
        key.eq_ignore_ascii_case(&escape(name)).then(|| level(name, &value))
    };
    name.split('/')
        .enumerate()
        .map(|level| respelt(level).unwrap_or_else(|| level.1.to_owned()))
        .collect::<Vec<_>>()
        .join("/")
}

/// Escapes text for a partition's name. It is no URL encoding: a space, `}` and all beyond ASCII stay as they are.
pub fn escape(text: &str) -> String {
    let is_special = |letter: char| letter.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(letter);
    text.chars()
        .map(|letter| {
            if is_special(letter) {
                format!("%{:02X}", u32::from(letter))
            } else {
                letter.into()
            }
        })
        .collect()
}

/// Whether each value of `array`, which must not be empty, equals the next.
fn is_uniform(array: &dyn Array) -> bool {
    let pairs = array.len() - 1;
    *array.slice(0, pairs) == *array.slice(1, pairs)
}

fn write_value(array: &dyn Array, kind: &ColumnType, row: usize, out: &mut String) -> Result<(), Error> {
    let moment = |since: SignedDuration| {
        DateTime::from(date(1970, 1, 1))
            .checked_add(since)
            .map_err(Error::failed)
    };
    out.clear();
    // Writing to a `String` cannot fail.
    _ = match kind {
        _ if array.is_null(row) => Ok(()),
        ColumnType::Boolean => write!(out, "{}", array.as_boolean().value(row)),
        ColumnType::TinyInt => write!(out, "{}", array.as_primitive::<Int8Type>().value(row)),
        ColumnType::SmallInt => write!(out, "{}", array.as_primitive::<Int16Type>().value(row)),
        ColumnType::Int => write!(out, "{}", array.as_primitive::<Int32Type>().value(row)),
        ColumnType::BigInt => write!(out, "{}", array.as_primitive::<Int64Type>().value(row)),
        ColumnType::Decimal { scale, .. } => {
            let digits = array.as_primitive::<Decimal128Type>().value_as_string(row);
            out.write_str(if *scale > 0 {
                digits.trim_end_matches('0').trim_end_matches('.')
            } else {
                &digits
            })
        }
        ColumnType::Date => write!(
            out,
            "{}",
            moment(SignedDuration::from_hours(
                24 * i64::from(array.as_primitive::<Date32Type>().value(row))
            ))?
            .date()
        ),
        ColumnType::Timestamp => {
            let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
            write!(
                out,
                "{}",
                moment(SignedDuration::from_micros(micros))?.strftime("%Y-%m-%d %H:%M:%S%.f")
            )
        }
        _ => out.write_str(array.as_string::<i32>().value(row)),
    };
    if out.is_empty() {
        out.push_str(DEFAULT);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{StringArray, TimestampMicrosecondArray};

    use super::*;

    fn by_k(kind: ColumnType, limit: usize) -> Partitions {
        let name = "k".to_owned();
        Partitions::new(vec![Column { name, kind }], limit, None)
    }

    fn names(kind: ColumnType, array: impl Array + 'static, limit: usize) -> Result<Vec<String>, Error> {
        let mut partitions = by_k(kind, limit);
        let rows = array.len();
        partitions.assign(&[Arc::new(array)], rows)?;
        Ok(partitions.all.into_iter().map(|partition| partition.name).collect())
    }

    #[test]
    fn names_are_hives() {
        let texts = StringArray::from(vec![
            Some("../x"),
            Some("a b}é"),
            Some("\"#%'*/:=?\\{[]^\x01\x7f"),
            Some(""),
            None,
        ]);
        let expected = [
            "k=..%2Fx",
            "k=a b}é",
            "k=%22%23%25%27%2A%2F%3A%3D%3F%5C%7B%5B%5D%5E%01%7F",
            "k=__HIVE_DEFAULT_PARTITION__",
        ];
        assert_eq!(names(ColumnType::String, texts, 9).unwrap(), expected);
        let moments = TimestampMicrosecondArray::from(vec![0, -1000]);
        assert_eq!(
            names(ColumnType::Timestamp, moments, 9).unwrap(),
            ["k=1970-01-01 00%3A00%3A00", "k=1969-12-31 23%3A59%3A59.999"]
        );
    }

    #[test]
    fn rows_share_a_partition_only_if_all_their_values_are_alike() {
        for (texts, numbers, nulled) in [
            ([Some("a"), Some("a"), Some("a")], [0, 0, 0], 0),
            ([Some("a"), Some("a"), Some("b")], [0, 0, 1], 0),
            ([Some("a"), None, Some("a")], [0, 1, 0], 0),
            ([Some(""), Some(""), Some("")], [0, 0, 0], 3),
            ([Some(""), Some(""), None], [0, 0, 0], 2),
        ] {
            let mut partitions = by_k(ColumnType::String, 9);
            let array = Arc::new(StringArray::from(texts.to_vec()));
            assert_eq!(partitions.assign(&[array], 3).unwrap(), numbers);
            assert_eq!(partitions.nulled, [nulled]);
        }
    }

    #[test]
    fn other_spellings_of_a_value_are_known() {
        let keys = [("m", "int"), ("p", "decimal(5,2)"), ("t", "timestamp"), ("s", "string")];
        let keys = keys.map(|(name, kind)| Column {
            name: name.to_owned(),
            kind: kind.parse().unwrap(),
        });
        let theirs = "M=01/p=1.50/t=2024-01-02 10%3a00%3a00.0/s=01";
        assert_eq!(own_spelling(theirs, &keys), "m=1/p=1.5/t=2024-01-02 10%3A00%3A00/s=01");
        assert_eq!(own_spelling("m=x", &keys), "m=x");
    }

    #[test]
    fn limits_are_named() {
        let refusal = |texts: Vec<String>| {
            names(ColumnType::String, StringArray::from(texts), 2)
                .unwrap_err()
                .to_string()
        };
        assert!(
            refusal(["a", "b", "c"].map(String::from).into()).contains("more than 2 partitions, in which `k` has 2")
        );
        assert!(refusal(vec!["/".repeat(90)]).contains("272 bytes"));
    }
}
