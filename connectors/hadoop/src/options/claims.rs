//! The tables, folders and partitions that a job's options let it write to.

use unmoor_records::Claim;

use super::replace::Replace;
use super::settings::{Mode, Settings};

pub fn of(settings: &Settings) -> Vec<Claim> {
    let table = settings
        .table
        .iter()
        .map(|table| format!("{}.{}", table.database, table.name));
    let folder = settings.path.iter().map(ToString::to_string);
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
        Some((key.to_lowercase(), constant.text.clone()))
    };
    let named = |pairs: &Vec<(String, String)>| {
        pairs
            .iter()
            .map(|(key, value)| (key.to_lowercase(), value.clone()))
            .collect()
    };
    match &settings.replace {
        Replace::Table => vec![Vec::new()],
        Replace::Written => vec![settings.partition_by.iter().filter_map(constant).collect()],
        Replace::Named(all) => all.iter().map(named).collect(),
    }
}
