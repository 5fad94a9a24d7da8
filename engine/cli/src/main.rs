//! The `unmoor` command.

mod commands;
mod places;
mod signals;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use commands::{check, inspect, install, mend, new, run};
use unmoor_engine::Config;

/// Runs jobs with connectors that really unload, and checks connectors for leaks.
#[derive(Parser)]
#[command(name = "unmoor", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a job, with a new loader each time
    Run(run::Run),
    /// Repair what an earlier release wrote at a job's sink
    Mend(mend::Mend),
    /// Load, exercise and release a connector many times, and say what it leaves
    Check(check::Check),
    /// Show a connector's name, versions, hooks and interfaces
    Inspect(inspect::Inspect),
    /// Write a new connector crate
    New(new::New),
    /// Build connectors from a git URL or a folder, and install them for this user
    Install(install::Install),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Options of every command that loads connectors.
#[derive(Args)]
struct Loading {
    /// Look for connectors in this folder first (may be repeated)
    #[arg(long, value_name = "FOLDER")]
    connectors: Vec<PathBuf>,
    /// Accept connector files that other users can write to
    #[arg(long)]
    allow_writable: bool,
}

impl Loading {
    fn config(&self) -> Config {
        let mut config = Config::default();
        config.search_path = [self.connectors.clone(), places::search_path()].concat();
        config.settings.allow_writable = self.allow_writable;
        config
    }
}

/// The exit status.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    #[default]
    Success = 0,
    /// A failed job, or a verdict other than clean.
    Failure = 1,
    /// Bad usage, a bad job file, or a file that is no connector.
    Usage = 2,
}

fn main() -> ExitCode {
    terminal::start_logging();
    unmoor_engine::check::serve_if_child();
    let result = match Cli::parse().command {
        Command::Run(command) => command.run(),
        Command::Mend(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::New(command) => command.run(),
        Command::Install(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "unmoor", &mut script);
            terminal::result(String::from_utf8_lossy(&script));
            Ok(Exit::Success)
        }
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        terminal::note(format!("error: {error:#}"));
        Exit::Usage
    }) as u8)
}
