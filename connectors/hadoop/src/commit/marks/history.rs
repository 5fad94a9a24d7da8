//! Which of a source's rows went to which partitions, so that those can be loaded again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use unmoor_records::{Mark, Window};

use crate::table::scope::Scope;

/// The version of the history's format. Version 1 had only the loads.
const VERSION: u32 = 2;

/// Past about this size, the oldest loads are remembered as one.
const MAX_BYTES: usize = 4 << 20;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    version: u32,
    /// The loads, each of which starts where the one before it ends.
    loads: Vec<Load>,
    /// Whether one run has written the whole table, and none has added to it.
    #[serde(default)]
    pub is_mirror: bool,
    /// The file that has each name on the source's shelf.
    #[serde(default)]
    pub shelf: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Load {
    partitions: BTreeSet<String>,
    /// The text of the mark at which the load ends. `state` is the rest of that mark.
    until: String,
    state: String,
}

impl Default for History {
    fn default() -> Self {
        Self {
            version: VERSION,
            loads: Vec::new(),
            is_mirror: false,
            shelf: BTreeMap::new(),
        }
    }
}

impl History {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(bytes)
            .ok()
            .filter(|history| (1..=VERSION).contains(&history.version))
    }

    /// Whether some rows have been loaded, and all of them into `scope`.
    pub fn is_within(&self, scope: &Scope) -> bool {
        let mut partitions = self.loads.iter().flat_map(|load| &load.partitions).peekable();
        partitions.peek().is_some() && partitions.all(|name| scope.contains(name))
    }

    /// Whether any rows have been loaded into `scope`.
    pub fn overlaps(&self, scope: &Scope) -> bool {
        self.loads
            .iter()
            .flat_map(|load| &load.partitions)
            .any(|name| scope.overlaps(name))
    }

    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        self.loads.iter().map(Load::mark)
    }

    /// The partitions of each load.
    pub fn partitions(&self) -> Vec<BTreeSet<String>> {
        self.loads.iter().map(|load| load.partitions.clone()).collect()
    }

    /// A partition that has been loaded for a later day than that of `name`.
    pub fn later_day(&self, name: &str) -> Option<&String> {
        let is_later = |other: &&String| is_same_series(name, other) && other.as_str() > name;
        self.loads
            .iter()
            .flat_map(|load| &load.partitions)
            .filter(is_later)
            .max()
    }

    /// The loads whose rows go if `scope` is replaced, and the window that brings those back.
    /// It is open-ended, unless later loads stay.
    pub fn plan(&self, scope: Option<&Scope>) -> Result<(Range<usize>, Window), String> {
        let loads = &self.loads;
        let count = self.loads.len();
        let is_hit = |load: &Load| {
            load.partitions
                .iter()
                .any(|name| scope.is_some_and(|scope| scope.overlaps(name)))
        };
        let redone = match (loads.iter().position(is_hit), loads.iter().rposition(is_hit)) {
            _ if scope.is_some_and(Scope::is_whole) => 0..count,
            (Some(first), Some(last)) => first..last + 1,
            _ => count..count,
        };
        let mut partitions = loads[redone.clone()].iter().flat_map(|load| &load.partitions);
        if let Some(scope) = scope
            && let Some(other) = partitions.find(|name| !scope.contains(name))
        {
            return Err(format!(
                "the rows of {scope} were loaded along with those of {other}, and no mark lies between them: \
                 replace those partitions too, or the whole table"
            ));
        }
        let end_of = |loads: &[Load]| loads.last().map(Load::mark);
        let until = if redone.end < count {
            end_of(&loads[..redone.end])
        } else {
            None
        };
        Ok((
            redone.clone(),
            Window {
                after: end_of(&loads[..redone.start]),
                until,
                has_unmarked_rows: false,
            },
        ))
    }

    /// This history with one new load in place of those that are `redone`.
    pub fn with(&self, redone: Range<usize>, partitions: Vec<String>, Mark { text, state }: Mark) -> Self {
        let mut loads = self.loads.clone();
        let at = redone.start;
        loads.splice(
            redone,
            [Load {
                partitions: partitions.into_iter().collect(),
                until: text,
                state,
            }],
        );
        if at > 0 && loads[at].partitions.is_subset(&loads[at - 1].partitions) {
            join(&mut loads, at - 1);
        }
        let size = |load: &Load| 64 + load.state.len() + load.partitions.iter().map(String::len).sum::<usize>();
        while loads.len() > 2 && loads.iter().map(size).sum::<usize>() > MAX_BYTES {
            join(&mut loads, 0);
        }
        Self {
            version: VERSION,
            loads,
            is_mirror: false,
            shelf: self.shelf.clone(),
        }
    }
}

impl Load {
    fn mark(&self) -> Mark {
        Mark {
            text: self.until.clone(),
            state: self.state.clone(),
        }
    }
}

/// Whether two partitions' names differ only in digits, and have a year where they first do or before.
fn is_same_series(name: &str, other: &str) -> bool {
    let are_alike = |(a, b): (u8, u8)| a == b || (a.is_ascii_digit() && b.is_ascii_digit());
    let same = name.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let is_year =
        |(at, _): (usize, &str)| at <= same && name[at + 1..].bytes().take(4).filter(u8::is_ascii_digit).count() == 4;
    name.len() == other.len()
        && name.bytes().zip(other.bytes()).all(are_alike)
        && name.match_indices("=20").any(is_year)
}

/// Makes the load `at` part of the next.
fn join(loads: &mut Vec<Load>, at: usize) {
    let earlier = loads.remove(at);
    loads[at].partitions.extend(earlier.partitions);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn mark(rows: usize, padding: usize) -> Mark {
        Mark {
            text: rows.to_string(),
            state: " ".repeat(padding),
        }
    }

    proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Each run sees some more rows, and appends them to a day, replaces some days, or replaces all.
    #[test]
    fn any_runs_leave_each_row_once(runs in prop::collection::vec((0..3usize, 0..8, prop::collection::vec(0..5, 1..3)), 1..14)) {
        let mut history = History::default();
        let mut table = BTreeMap::<_, Vec<_>>::new();
        let mut rows = 0;
        let mut loaded = 0;
        for (arrived, kind, days) in runs {
            rows += arrived;
            let days: Vec<_> = days.iter().map(|day| format!("d={day}")).collect();
            let scope = match kind {
                0 => Some(Scope(vec![String::new()])),
                1 | 2 => None,
                _ => Some(Scope(days.clone())),
            };
            let Ok((redone, Window { after, until, .. })) = history.plan(scope.as_ref()) else { continue };
            let place = |mark: Option<Mark>| mark.map(|mark| mark.text.parse().unwrap());
            let window = place(after).unwrap_or(0)..place(until).unwrap_or(rows);
            table.retain(|day: &String, _| scope.as_ref().is_none_or(|scope| !scope.contains(day)));
            table.entry(days[0].clone()).or_default().extend(window.clone());
            let written = if kind > 2 { days } else { days[..usize::from(!window.is_empty())].to_vec() };
            history = history.with(redone, written, mark(window.end, 0));
            loaded = loaded.max(window.end);
            let mut all: Vec<_> = table.values().flatten().copied().collect();
            all.sort_unstable();
            prop_assert_eq!(all, (0..loaded).collect::<Vec<_>>());
        }
    }
    }

    #[test]
    fn only_partitions_that_name_a_day_have_an_order() {
        for (name, other, expected) in [
            ("dt=2024-03-02", "dt=2024-03-03", true),
            ("year=2024/month=12", "year=2025/month=01", true),
            ("shop=1/dt=20240302", "shop=2/dt=20240302", false),
            ("month=01", "month=12", false),
            ("region=eu", "region=us", false),
        ] {
            assert_eq!(is_same_series(name, other), expected, "{name}");
        }
    }

    #[test]
    fn a_long_history_forgets_only_where_its_oldest_days_end() {
        let day = |day: usize| vec![format!("d={day}")];
        let load = |history: History, n| history.with(history.plan(None).unwrap().0, day(n), mark(n, 1 << 20));
        let history = (0..9).fold(History::default(), load);
        assert!(serde_json::to_vec(&history).unwrap().len() < MAX_BYTES);
        assert_eq!(history.plan(Some(&Scope(day(7)))).unwrap().1.after.unwrap().text, "6");
        assert!(
            history
                .plan(Some(&Scope(day(2))))
                .unwrap_err()
                .contains("d=2 were loaded along with those of d=0")
        );
    }
}
