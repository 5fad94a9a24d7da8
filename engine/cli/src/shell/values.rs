//! `--set` and `--allow`, for every command that reads job files.

use std::path::Path;

use anyhow::{Context, ensure};
use unmoor_job::{Error, Given, Job, without_passwords};

/// A file's job and its text, or what is wrong with it.
type Read = Result<(Job, String), Error>;

type Parser = fn(&Path, &str, &Given) -> Result<Job, Error>;

#[derive(clap::Args)]
pub struct Values {
    /// Give one of the job file's variables a value
    // Split here and not by the parser, whose errors would quote a secret.
    #[arg(long, value_name = "NAME=VALUE")]
    pub set: Vec<String>,
    /// Let this run go on despite the loss of this name
    #[arg(long, value_name = "LOSS", value_delimiter = ',')]
    pub allow: Vec<String>,
}

impl Values {
    pub fn read(&self, file: &Path) -> anyhow::Result<Job> {
        Ok(self.read_all(&[file])?.remove(0)?)
    }

    /// Each file's job, or what is wrong with it.
    pub fn read_all(&self, files: &[impl AsRef<Path>]) -> anyhow::Result<Vec<Result<Job, Error>>> {
        let read = self.read_each(files, |file, text, given| Job::parse(file, text, given))?;
        Ok(read.into_iter().map(|read| Ok(read?.0)).collect())
    }

    /// Also gives each file's text, for a worker.
    pub fn read_to_send(&self, files: &[impl AsRef<Path>]) -> anyhow::Result<Vec<Read>> {
        self.read_each(files, |file, text, given| Job::parse_to_send(file, text, given))
    }

    fn read_each(&self, files: &[impl AsRef<Path>], parse: Parser) -> anyhow::Result<Vec<Read>> {
        for file in files {
            refuse_address(file.as_ref())?;
        }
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
        let read = |file: &Path| {
            let text = Job::read_text(file)?;
            Ok((parse(file, &text, &given)?, text))
        };
        let mut jobs: Vec<Read> = files.iter().map(|file| read(file.as_ref())).collect();
        for name in given.keys() {
            let may_be_known = jobs
                .iter()
                .any(|job| job.as_ref().map_or(true, |(job, _)| job.declares(name)));
            ensure!(
                may_be_known,
                "`--set` names `{name}`, which is in no job file's [variables]"
            );
        }
        for (job, _) in jobs.iter_mut().flatten() {
            job.policy.allowed.extend(self.allow.iter().cloned());
        }
        Ok(jobs)
    }
}

/// Refuses a connection string in the place of a file, whose name every message would quote.
pub fn refuse_address(file: &Path) -> anyhow::Result<()> {
    let text = file.to_string_lossy();
    let has_login = text.split_once('@').is_some_and(|(login, _)| login.contains(':'));
    let is_address = text.contains("://") || has_login || without_passwords(&text) != text;
    ensure!(
        !is_address || file.exists(),
        "that is a connection string, where a job file is needed: `unmoor init CONNECTION_STRING` writes one for it"
    );
    Ok(())
}
