//! Turns a request into a job, within what the worker's operator allows.

use std::path::Path;
use std::time::Duration;

use unmoor_engine::Limits;
use unmoor_job::{Confinement, Error, Given, Job, Mode, RunOptions};

use crate::protocol::Request;

const MAX_THREADS: u32 = 256;
const MAX_PATH_BYTES: usize = 4096;

/// What errors call a job file that came with no path.
pub const NAMELESS: &str = "job.toml";

/// What the operator has decided for every job.
#[derive(Clone, Default)]
pub struct Rules {
    /// The libraries that a job may name, and the variables that it sees where its request has none of that name.
    pub confinement: Confinement,
    /// A request can only lower them. With any, every job is isolated.
    pub limits: Limits,
    /// For a job that asks for no number.
    pub threads: u32,
}

/// A job file that is ready to run.
pub struct Admitted {
    pub job: Job,
    pub options: RunOptions,
    /// If its jobs are isolated by their request or their limits.
    pub isolation: Option<Limits>,
    pub concurrency: usize,
}

impl Rules {
    pub(crate) fn admit(&self, request: Request) -> Result<Admitted, Error> {
        let numbers = [
            request.threads.map(u64::from),
            request.concurrency.map(u64::from),
            request.time_limit,
            request.memory_limit.map(u64::from),
        ];
        if numbers.contains(&Some(0)) || request.threads > Some(MAX_THREADS) {
            let problem = format!("no number of a request can be 0, and `threads` is at most {MAX_THREADS}");
            return Err(Error::Invalid(problem));
        }
        let path = request.path.as_deref().unwrap_or(Path::new(NAMELESS));
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(Error::Invalid(format!("`path` has more than {MAX_PATH_BYTES} bytes")));
        }
        if request.path.is_some() && path.is_relative() {
            return Err(Error::Invalid(
                "`path` must be absolute, since the worker has another folder".to_owned(),
            ));
        }

        let mut limits = self.limits;
        limits.time = lower(limits.time, request.time_limit.map(Duration::from_secs));
        limits.memory = lower(
            limits.memory,
            request.memory_limit.map(|mebibytes| u64::from(mebibytes) << 20),
        );
        let is_isolated = request.isolate || limits != Limits::default();

        let given = given(&request.set)?;
        let mut confinement = self.confinement.clone();
        confinement.environment.extend(request.environment);
        let text = Job::decode(path, request.text.as_bytes())?;
        let mut job = Job::parse_confined(path, &text, &given, confinement)?;
        if let Some(name) = given.keys().find(|name| !job.declares(name)) {
            return Err(Error::Invalid(format!(
                "`set` names `{name}`, which is not in the job file's [variables]"
            )));
        }
        job.policy.is_strict |= request.strict;
        job.policy.allowed.extend(request.allow);

        let mode = if request.dry_run { Mode::DryRun } else { Mode::Commit };
        Ok(Admitted {
            job,
            options: RunOptions::default()
                .mode(mode)
                .threads(request.threads.unwrap_or(self.threads)),
            isolation: is_isolated.then_some(limits),
            concurrency: request.concurrency.unwrap_or(1) as usize,
        })
    }
}

fn lower<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}

fn given(assignments: &[String]) -> Result<Given, Error> {
    let mut given = Given::new();
    for assignment in assignments {
        let problem = || Error::Invalid("`set` takes NAME=VALUE".to_owned());
        let (name, value) = assignment.split_once('=').ok_or_else(problem)?;
        given.insert(name.to_owned(), value.to_owned());
    }
    Ok(given)
}
