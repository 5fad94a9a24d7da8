//! Where connectors are found, and which are accepted.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use unmoor_engine::{Config, Engine, Limits, Outcome, Report};

use super::{places, terminal};

/// Options of every command that loads connectors.
#[derive(Args)]
pub struct Loading {
    /// Look for connectors in this folder first (may be repeated)
    #[arg(long, value_name = "FOLDER")]
    pub connectors: Vec<PathBuf>,
    /// Accept connector files that other users can write to
    #[arg(long)]
    pub allow_writable: bool,
    /// Load each job's connectors in a process of their own, so that a crash ends only that job
    #[arg(long)]
    pub isolate: bool,
    /// Keep a connector's code mapped between jobs, and only put its data back, which makes small jobs faster
    #[arg(long, conflicts_with = "isolate")]
    pub reset: bool,
}

impl Loading {
    pub fn config(&self) -> Config {
        let mut config = Config::default().isolate(self.isolate).reset(self.reset);
        config.search_path = [self.connectors.clone(), places::search_path()].concat();
        config.settings.allow_writable = self.allow_writable;
        config
    }
}

/// Those of the flags `--time-limit` and `--memory-limit`.
pub fn limits(seconds: Option<u64>, mebibytes: Option<u32>) -> Limits {
    let mut limits = Limits::default();
    limits.time = seconds.map(Duration::from_secs);
    limits.memory = mebibytes.map(|mebibytes| u64::from(mebibytes) << 20);
    limits
}

/// Shuts `engine` down, and names each loader that stays, if that `is_news`.
pub fn shut_down(engine: &Engine, is_news: impl Fn(&Report) -> bool) {
    for report in engine.shutdown(Duration::from_secs(30)) {
        if report.outcome != Outcome::Unloaded && is_news(&report) {
            terminal::note(format!("at shutdown, {} is {report}", report.label));
        }
    }
}
