//! Makes a job of each table that a job file means.

use std::sync::atomic::{AtomicU64, Ordering};

use unmoor_engine::{Engine, Lease};
use unmoor_records::{Claim, Error};

use crate::file::Job;
use crate::options::RunOptions;
use crate::reporter::Reporter;
use crate::retry::explain_load;

impl Job {
    /// Asks the source which tables it has now, and returns a job for each that the file means.
    ///
    /// A file that is not [for many tables](Self::has_tables) is its own only job, and nothing is loaded for it.
    pub fn tables(&self, engine: &Engine, options: &RunOptions) -> Result<Vec<Self>, Error> {
        static LISTINGS: AtomicU64 = AtomicU64::new(1);
        let Some(overrides) = &self.overrides else {
            return Ok(vec![self.clone()]);
        };
        let config = &self.sources[0];
        let label = format!("tables-{}", LISTINGS.fetch_add(1, Ordering::Relaxed));
        let lease = engine.acquire(&label, self.connectors());
        let lease = lease.map_err(|error| explain_load(engine, &error))?;
        let reporter = self.reporter(options).watching(lease.loader());
        let list = || {
            self.check_placeholders(&[config], &reporter)?;
            let source = self.source_client(&lease, config, &reporter)?;
            let selected = overrides.select(&source.config.options, &source.tables()?)?;
            let mut jobs: Vec<_> = selected.into_iter().map(|table| self.of_table(table)).collect();
            refuse_clashes(&mut jobs, &lease, &reporter);
            Ok(jobs)
        };
        let jobs = list();
        engine.release(lease);
        jobs
    }
}

/// Each of two jobs with one target would report success, and only the rows of the later would stay.
fn refuse_clashes(jobs: &mut [Job], lease: &Lease, reporter: &Reporter) {
    let mut claims = Vec::<(usize, Claim)>::new();
    for (position, job) in jobs.iter_mut().enumerate() {
        match job.sink_client(lease, reporter).and_then(|sink| sink.claims()) {
            Ok(own) => claims.extend(own.into_iter().map(|claim| (position, claim))),
            Err(error) => refuse(job, error),
        }
    }
    for (own, claim) in &claims {
        let clash = claims
            .iter()
            .find(|(other, theirs)| other != own && claim.clashes_with(theirs));
        let Some((other, _)) = clash else { continue };
        let problem = format!(
            "`{}` is written to the same place, and one would replace the other's rows: give each a table of its own, or a partition that the job file names",
            jobs[*other].source_table().unwrap_or_default()
        );
        refuse(&mut jobs[*own], Error::Invalid(problem));
    }
}

fn refuse(job: &mut Job, error: Error) {
    if let Some(table) = &mut job.table {
        table.refusal.get_or_insert(error);
    }
}
