//! `unmoor mend`.

use std::path::PathBuf;
use std::time::Duration;

use unmoor::shell::{Exit, Loading, Values, signals, terminal};
use unmoor_engine::Engine;
use unmoor_job::{Error, Mode, Reported, RunOptions};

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
        let result = job.mend(&engine, &options);
        engine.shutdown(Duration::from_secs(30));

        if self.json {
            terminal::result(serde_json::json!(result));
        } else {
            let Reported {
                losses, notes, counts, ..
            } = &result.reported;
            for line in losses.iter().chain(notes) {
                terminal::result(line);
            }
            for (name, count) in counts.iter() {
                terminal::result(terminal::count(name, *count));
            }
        }
        let Some(error) = result.error else {
            return Ok(Exit::Success);
        };
        terminal::note(format!("error: {error}"));
        Ok(if matches!(error, Error::Invalid(_)) {
            Exit::Usage
        } else {
            Exit::Failure
        })
    }
}
