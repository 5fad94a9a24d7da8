//! The tables, folders and partitions that a job's options let it write to.

use soft_canonicalize::soft_canonicalize;
use unmoor_records::{Claim, ColumnType};

use super::location::Location;
use super::replace::Replace;
use super::settings::{Mode, Settings};
use crate::table::partition::respell;

pub fn of(settings: &Settings) -> Vec<Claim> {
    let table = settings
        .table
        .iter()
        .map(|table| format!("{}.{}", table.database, table.name));
    let folder = settings.path.iter().map(place_of);
    let mut claims = Vec::new();
    for whole in table.chain(folder) {
        for keys in partitions(settings) {
            claims.push(Claim {
                place: whole.clone(),
                keys,
                removes_rows: settings.mode == Mode::Overwrite,
            });
        }
    }
    claims
}

/// For each part that is written to, the keys that do not depend on the rows. The whole has none.
fn partitions(settings: &Settings) -> Vec<Vec<(String, String)>> {
    let constant = |key: &String| {
        let constant = settings
            .constants
            .iter()
            .find(|constant| constant.name.eq_ignore_ascii_case(key))?;
        Some((key.to_lowercase(), one_spelling(&constant.text)))
    };
    let named = |pairs: &Vec<(String, String)>| {
        pairs
            .iter()
            .map(|(key, value)| (key.to_lowercase(), one_spelling(value)))
            .collect()
    };
    match &settings.replace {
        Replace::Table => vec![Vec::new()],
        Replace::Written => vec![settings.partition_by.iter().filter_map(constant).collect()],
        Replace::Named(all) => all.iter().map(named).collect(),
    }
}

/// A name that all spellings of a folder have. A cluster has many names, so all clusters count as one.
fn place_of(folder: &Location) -> String {
    if folder.root != "file:" {
        return format!("hdfs:{}", folder.path);
    }
    let real = soft_canonicalize(&folder.path).unwrap_or_else(|_| folder.path.clone().into());
    format!("file:{}", real.display())
}

/// The same text for all spellings of a value, whichever type the table turns out to give it.
fn one_spelling(value: &str) -> String {
    let kinds = [ColumnType::BigInt, ColumnType::Timestamp];
    let typed = kinds.iter().find_map(|kind| respell(value, kind));
    let spelt = typed.as_deref().unwrap_or(value);
    // A date may have no dashes, and is then a number too.
    let day = spelt.strip_suffix(" 00:00:00").map(|day| day.replace('-', ""));
    day.unwrap_or_else(|| spelt.to_owned())
}

#[cfg(test)]
mod tests {
    use super::one_spelling;

    #[test]
    fn spellings_of_one_value_come_out_alike() {
        let values = [
            ["1", "01", "+1"],
            ["20240301", "2024-03-01", "2024-03-01T01:00+01:00"],
            ["a"; 3],
        ];
        let spelt = values.map(|spellings| spellings.map(one_spelling));
        assert_eq!(spelt, [["1"; 3], ["20240301"; 3], ["a"; 3]]);
    }
}
