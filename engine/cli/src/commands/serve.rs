//! `unmoor serve`.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use anyhow::Context;
use clap::value_parser;
use unmoor::shell::{Exit, Loading, limits, places, shut_down, signals, terminal};
use unmoor_engine::Engine;
use unmoor_job::RunOptions;
use unmoor_serve::{AcceptedIds, Bounds, Listener, Rules, Tls, Token, Worker};

/// The variables that a worker keeps without being asked to. They name places and settings, and hold no secret.
const KEPT_NAMES: [&str; 11] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "TZ",
    "TZDIR",
    "LANG",
    "NO_COLOR",
    "GLIBC_TUNABLES",
    "UNMOOR_SOCKET",
];
const KEPT_STARTS: [&str; 7] = ["LC_", "LD_", "XDG_", "KRB5", "MALLOC_", "RUST_", "SSL_CERT_"];
const KEPT_ENDS: [&str; 4] = ["_DIR", "_HOME", "_PATH", "_USER_NAME"];

/// Says that the environment has been emptied already.
const IS_SCRUBBED: &str = "UNMOOR_SERVING";

#[derive(clap::Args)]
pub struct Serve {
    /// Listen on this socket, which only you can open [default: $UNMOOR_SOCKET, or ~/.local/state/unmoor/worker.sock]
    #[arg(long, value_name = "PATH", conflicts_with = "listen")]
    socket: Option<PathBuf>,
    /// Listen on TCP instead
    #[arg(long, value_name = "IP:PORT", requires = "token_file")]
    listen: Option<SocketAddr>,
    /// Take only requests that have the token in this file
    #[arg(long, value_name = "FILE", requires = "listen")]
    token_file: Option<PathBuf>,
    /// Use TLS, with this chain of certificates. Any address but loopback needs it
    #[arg(long, value_name = "PEM", requires_all = ["listen", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// The certificate's key
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Keep the ids of accepted requests in this file, so that none runs twice after a restart [default: beside the socket]
    #[arg(long, value_name = "FILE")]
    id_file: Option<PathBuf>,
    /// Run this many jobs at once [default: the number of cores]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    jobs: Option<u32>,
    /// Hold this many job files beyond those, and refuse further ones
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(..=10_000))]
    queue: u32,
    /// Keep the results of this many job files
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=100_000))]
    history: u32,
    /// Work on each job with this many threads, unless it asks for a number [default: its share of the cores, up to 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=256))]
    threads: Option<u32>,
    /// Isolate each job, and end it when it has run this long
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..))]
    time_limit: Option<u64>,
    /// Isolate each job, and end it when its process has more resident memory than this
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    memory_limit: Option<u32>,
    /// Let jobs name this connector or driver by its path (may be repeated)
    #[arg(long, value_name = "PATH")]
    allow_library: Vec<PathBuf>,
    /// Let jobs and their connectors read this variable of the worker's environment (may be repeated)
    #[arg(long, value_name = "NAME")]
    allow_env: Vec<String>,
    #[command(flatten)]
    loading: Loading,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<Exit> {
        self.scrub_environment()?;
        let cores = || thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let jobs = self.jobs.unwrap_or_else(cores);
        let rules = self.rules(jobs)?;
        let listener = self.listener()?;
        let engine = Engine::new(self.loading.config());
        let bounds = Bounds {
            jobs: jobs as usize,
            queue: self.queue as usize,
            history: self.history as usize,
        };
        let worker = Worker::new(engine.clone(), rules, bounds, self.accepted_ids()?);
        stop_on_signals(&worker)?;
        terminal::note(format!(
            "listening on {}, for {} at once",
            listener.address()?,
            terminal::counted(jobs.into(), "job")
        ));
        worker.serve(listener)?;

        shut_down(&engine, |_| true);
        Ok(Exit::Success)
    }

    /// Starts this command again in the same process, without the variables that jobs may not read.
    ///
    /// A connector's libraries read the environment for themselves, and `/proc` shows it as it was at the start.
    fn scrub_environment(&self) -> anyhow::Result<()> {
        let (kept, others): (Vec<_>, Vec<_>) = env::vars_os().partition(|(name, _)| self.keeps(name));
        if others.is_empty() || env::var_os(IS_SCRUBBED).is_some_and(|id| id == *std::process::id().to_string()) {
            return Ok(());
        }
        let mut arguments = env::args_os();
        let error = Command::new(env::current_exe()?)
            .arg0(arguments.next().unwrap_or_default())
            .args(arguments)
            .env_clear()
            .envs(kept)
            .env(IS_SCRUBBED, std::process::id().to_string())
            .exec();
        Err(error).context("cannot start again with an empty environment")
    }

    fn keeps(&self, name: &OsStr) -> bool {
        let Some(name) = name.to_str() else { return false };
        KEPT_NAMES.contains(&name)
            || KEPT_STARTS.iter().any(|start| name.starts_with(start))
            || KEPT_ENDS.iter().any(|end| name.ends_with(end))
            || self.allow_env.iter().any(|allowed| allowed == name)
    }

    fn rules(&self, jobs: u32) -> anyhow::Result<Rules> {
        let mut rules = Rules {
            limits: limits(self.time_limit, self.memory_limit),
            threads: self.threads.unwrap_or_else(|| RunOptions::threads_for(jobs)),
            ..Rules::default()
        };
        for name in &self.allow_env {
            // Its own error would quote the value, and so would a name that is really `NAME=VALUE`.
            let shown = name.split('=').next().unwrap_or_default();
            let value = env::var(name)
                .ok()
                .with_context(|| format!("`--allow-env` names `{shown}`, which is not set"))?;
            rules.confinement.environment.insert(name.clone(), value);
        }
        for path in &self.allow_library {
            path.metadata()
                .with_context(|| format!("`--allow-library` names {}", path.display()))?;
            rules.confinement.libraries.insert(std::path::absolute(path)?);
        }
        Ok(rules)
    }

    fn listener(&self) -> anyhow::Result<Listener> {
        if let Some((address, token_file)) = self.listen.zip(self.token_file.as_ref()) {
            let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
            let tls = files.map(|(chain, key)| Tls::read(chain, key)).transpose()?;
            return Listener::tcp(address, Token::read(token_file)?, tls);
        }
        let path = places::socket(self.socket.as_deref())?;
        make_folder_of(&path)?;
        Listener::unix(&path)
    }

    fn accepted_ids(&self) -> anyhow::Result<AcceptedIds> {
        let socket = || places::socket(self.socket.as_deref());
        let path = match (&self.id_file, self.listen) {
            (Some(path), _) => path.clone(),
            (None, None) => socket()?.with_added_extension("ids"),
            (None, Some(address)) => socket()
                .ok()
                .context("there is no home folder: give `--id-file`")?
                .with_file_name(format!("{address}.ids")),
        };
        make_folder_of(&path)?;
        AcceptedIds::open(&path).with_context(|| format!("cannot keep ids in {}: give `--id-file`", path.display()))
    }
}

fn make_folder_of(file: &Path) -> anyhow::Result<()> {
    let Some(folder) = file.parent() else { return Ok(()) };
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| format!("cannot make the folder {}", folder.display()))
}

fn stop_on_signals(worker: &Worker) -> std::io::Result<()> {
    let draining = worker.clone();
    let drain = move || {
        draining.drain();
        terminal::note("finishing the jobs that were accepted; another signal cancels them");
    };
    let cancelling = worker.clone();
    let cancel = move || {
        cancelling.cancel_all();
        terminal::note("cancelling every job; another signal ends the worker at once");
    };
    signals::stop_in_steps(vec![Box::new(drain), Box::new(cancel)])
}
