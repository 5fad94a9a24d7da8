//! The `unmoor` command.

mod commands;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use commands::{check, init, inspect, install, mend, new, serve, submit};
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
    /// Write a job file for a connection string or a file
    Init(init::Init),
    /// Run jobs, each with a new loader
    #[command(after_help = include_str!("run-help.txt"))]
    Run(Run),
    /// Be a worker that takes jobs, and runs each with a new loader
    Serve(serve::Serve),
    /// Run jobs on a worker, with the output and the exit status of `run`
    Submit(submit::Submit),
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
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        // It may quote a connection string, whose password a note leaves out.
        Err(error) if error.use_stderr() => {
            terminal::note(error.to_string().trim_end());
            return Exit::code(Ok(Exit::Usage));
        }
        Err(help) => help.exit(),
    };
    unmoor_engine::name_crashes();
    match &command {
        Command::Run(run) => terminal::start_logging(run.is_quiet(), ""),
        Command::Serve(_) => terminal::start_logging(false, "unmoor_serve=info"),
        _ => terminal::start_logging(false, ""),
    }
    let result = match command {
        Command::Init(command) => command.run(),
        Command::Serve(command) => command.run(),
        Command::Submit(command) => command.run(),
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
