//! `--set` and `--allow`, for every command that reads job files.

use std::path::Path;

use anyhow::{Context, ensure};
use unmoor_job::{Error, Given, Job};

#[derive(clap::Args)]
pub struct Values {
    /// Give one of the job file's variables a value
    // Split here and not by the parser, whose errors would quote a secret.
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Let this run go on despite the loss of this name
    #[arg(long, value_name = "LOSS", value_delimiter = ',')]
    allow: Vec<String>,
}

impl Values {
    pub fn read(&self, file: &Path) -> anyhow::Result<Job> {
        Ok(self.read_all(&[file])?.remove(0)?)
    }

    /// Each file's job, or what is wrong with it.
    pub fn read_all(&self, files: &[impl AsRef<Path>]) -> anyhow::Result<Vec<Result<Job, Error>>> {
        let pair = |text: &String| {
            text.split_once('=')
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
        };
        let given: Given = self
            .set
            .iter()
            .map(pair)
            .collect::<Option<_>>()
            .context("`--set` takes NAME=VALUE")?;
        let mut jobs: Vec<_> = files.iter().map(|file| Job::read_with(file, &given)).collect();
        for name in given.keys() {
            let may_be_known = jobs
                .iter()
                .any(|job| job.as_ref().map_or(true, |job| job.declares(name)));
            ensure!(
                may_be_known,
                "`--set` names `{name}`, which is in no job file's [variables]"
            );
        }
        for job in jobs.iter_mut().flatten() {
            job.policy.allowed.extend(self.allow.iter().cloned());
        }
        Ok(jobs)
    }
}
