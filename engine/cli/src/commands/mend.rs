//! `unmoor mend`.

use std::path::PathBuf;
use std::time::Duration;

use unmoor::shell::{Exit, Loading, Values, signals, terminal};
use unmoor_engine::Engine;
use unmoor_job::{Error, JobResult, Mode, Reported, RunOptions};

#[derive(clap::Args)]
pub struct Mend {
    /// A job file, whose sink names what to mend
    #[arg(value_name = "JOB.toml")]
    job: PathBuf,
    /// Count what needs mending, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    values: Values,
    #[command(flatten)]
    loading: Loading,
}

impl Mend {
    pub fn run(self) -> anyhow::Result<Exit> {
        let job = self.values.read(&self.job)?;
        let options = RunOptions::default().mode(if self.dry_run { Mode::DryRun } else { Mode::Commit });
        signals::cancel_through(options.progress.clone())?;
        let engine = Engine::new(self.loading.config());
        let exit = match job.tables(&engine, &options) {
            Ok(jobs) => jobs.iter().map(|job| self.print(job.mend(&engine, &options))).max(),
            Err(error) => Some(self.print(JobResult::failed(1, error))),
        };
        engine.shutdown(Duration::from_secs(30));
        Ok(exit.unwrap_or_default())
    }

    fn print(&self, result: JobResult) -> Exit {
        let table = result
            .source_table
            .as_ref()
            .map_or(String::new(), |table| format!("{table}: "));
        if self.json {
            terminal::result(serde_json::json!(result));
        } else {
            let Reported {
                losses, notes, counts, ..
            } = &result.reported;
            for line in losses.iter().chain(notes) {
                terminal::result(format!("{table}{line}"));
            }
            for (name, count) in counts.iter() {
                terminal::result(format!("{table}{}", terminal::count(name, *count)));
            }
        }
        let Some(error) = result.error else {
            return Exit::Success;
        };
        terminal::note(format!("error: {table}{error}"));
        match error {
            Error::Invalid(_) => Exit::Usage,
            Error::Failed(_) => Exit::Failure,
        }
    }
}
