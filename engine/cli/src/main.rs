//! The `unmoor` command.

mod commands;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use commands::{check, inspect, install, mend, new};
use unmoor::shell::{Exit, Run, terminal};
use unmoor_job::Job;

/// Runs jobs with connectors that really unload, and checks connectors for leaks.
#[derive(Parser)]
#[command(name = "unmoor", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run jobs, each with a new loader
    Run(Run),
    /// Repair what an earlier release wrote at a job's sink
    Mend(mend::Mend),
    /// Load, exercise and release a connector or a job many times, and say what it leaves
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

fn main() -> ExitCode {
    let command = Cli::parse().command;
    unmoor_engine::name_crashes();
    terminal::start_logging(matches!(&command, Command::Run(run) if run.quiet), "");
    let result = match command {
        Command::Run(command) => command.run(&Job::run),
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
    Exit::code(result)
}
