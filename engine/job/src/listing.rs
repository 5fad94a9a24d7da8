//! Makes a job of each table that a job file means.

use std::sync::atomic::{AtomicU64, Ordering};

use unmoor_engine::Engine;
use unmoor_records::Error;

use crate::file::Job;
use crate::options::RunOptions;
use crate::retry::explain_load;

impl Job {
    /// Asks the source which tables it has now, and returns a job for each that the file means.
    ///
    /// A file that is not [for many tables](Self::has_tables) is its own only job, and nothing is loaded for it.
    pub fn tables(&self, engine: &Engine, options: &RunOptions) -> Result<Vec<Self>, Error> {
        static LISTINGS: AtomicU64 = AtomicU64::new(1);
        let Some(exceptions) = &self.exceptions else {
            return Ok(vec![self.clone()]);
        };
        let config = &self.sources[0];
        let label = format!("tables-{}", LISTINGS.fetch_add(1, Ordering::Relaxed));
        let lease = engine.acquire(&label, [&config.connector]);
        let lease = lease.map_err(|error| explain_load(engine, &error))?;
        let reporter = self.reporter(options).watching(lease.loader());
        let list = || {
            self.check_placeholders(&[config], &reporter)?;
            let source = self.source_client(&lease, config, &reporter)?;
            exceptions.select(&source.config.options, &source.tables()?)
        };
        let selected = list();
        engine.release(lease);
        Ok(selected?.into_iter().map(|table| self.of_table(table)).collect())
    }
}
