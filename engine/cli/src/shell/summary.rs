//! What is printed after the last job.

use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::HumanBytes;
use unmoor_engine::{Counters, Outcome};
use unmoor_job::{Error, JobResult};

use super::exit::Exit;
use super::terminal::counted;

/// So many are named, of the tables that got rows.
const MAX_TABLES: usize = 20;

#[derive(Default)]
pub struct Summary {
    pub succeeded: u64,
    failed: u64,
    rows: u64,
    /// The rows that each table or folder has got.
    tables: BTreeMap<String, u64>,
    outcomes: BTreeMap<String, u64>,
    /// Those of the jobs' own loaders, unless an engine's are put in their place.
    pub counters: Counters,
    has_loader_left: bool,
    pub exit: Exit,
}

impl Summary {
    pub fn add(&mut self, result: &JobResult) {
        let exit = match &result.error {
            None => Exit::Success,
            Some(Error::Failed(_)) => Exit::Failure,
            Some(Error::Invalid(_)) => Exit::Usage,
        };
        self.exit = self.exit.max(exit);
        self.succeeded += u64::from(result.ok);
        self.failed += u64::from(!result.ok);
        self.rows += result.rows;
        if let Some(published) = &result.published {
            *self.tables.entry(published.table.clone()).or_default() += result.rows;
        }
        if let Some(release) = &result.release {
            *self.outcomes.entry(release.outcome.to_string()).or_default() += 1;
            self.counters.add(release);
            self.has_loader_left |= ![Outcome::Unloaded, Outcome::Cached].contains(&release.outcome);
        }
    }

    pub fn render(&self, elapsed: Duration, is_verbose: bool) -> String {
        let mut text = format!(
            "{} succeeded and {} failed in {elapsed:.2?}, writing {}{}",
            counted(self.succeeded, "job"),
            self.failed,
            counted(self.rows, "row"),
            self.places()
        );
        let is_amiss = self.has_loader_left || self.counters.failed_hooks > 0 || self.counters.crashes > 0;
        if is_verbose || is_amiss {
            text += &format!("\n{}", self.releases());
        }
        text
    }

    fn places(&self) -> String {
        if let [(table, rows)] = Vec::from_iter(&self.tables)[..]
            && *rows == self.rows
        {
            return format!(" to {table}");
        }
        let line = |(table, rows): (&String, &u64)| format!("\n  {} to {table}", counted(*rows, "row"));
        let mut places: String = self.tables.iter().take(MAX_TABLES).map(line).collect();
        if let others @ 1.. = self.tables.len().saturating_sub(MAX_TABLES) {
            places += &format!("\n  and the rest to {}", counted(others as u64, "other table"));
        }
        places
    }

    fn releases(&self) -> String {
        let outcome = |(outcome, count)| format!("{count} {outcome}; ");
        let resets = match self.counters.resets {
            0 => String::new(),
            images => format!("{} reset in place; ", counted(images, "image")),
        };
        format!(
            "{}{resets}{} run, {} failed; swept {} and {}",
            self.outcomes.iter().map(outcome).collect::<String>(),
            counted(self.counters.hooks, "hook"),
            self.counters.failed_hooks,
            counted(self.counters.swept_descriptors, "descriptor"),
            HumanBytes(self.counters.swept_bytes),
        )
    }
}
