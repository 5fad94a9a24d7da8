//! What is printed for each job, as it ends.

use unmoor_job::{Error, JobResult, Reported};

use super::terminal::{self, counted};

#[derive(clap::Args)]
pub struct Printing {
    /// Print one line of JSON for each job
    #[arg(long)]
    json: bool,
    /// Print nothing but losses and `--json` for a job that succeeds
    #[arg(long, short, conflicts_with = "dry_run")]
    pub quiet: bool,
    /// Also sum up the release hooks and the sweep when nothing is wrong
    #[arg(long, short, conflicts_with = "quiet")]
    pub verbose: bool,
}

/// Such as `job 3 (shop.toml: orders)`.
pub fn name_of_job(number: u64, file: Option<&str>, table: Option<&str>) -> String {
    let parts = Vec::from_iter(file.into_iter().chain(table));
    if parts.is_empty() {
        return format!("job {number}");
    }
    // A table's name may have anything, and a terminal would obey some of that.
    format!("job {number} ({})", parts.join(": ").replace(char::is_control, "?"))
}

impl Printing {
    /// `is_logged` says whether the job's warnings have been in this process's log.
    pub fn print(&self, result: &JobResult, is_logged: bool) {
        let job = name_of_job(result.job, result.job_file.as_deref(), result.source_table.as_deref());
        self.print_messages(&job, result, is_logged);
        if self.json {
            return terminal::result(serde_json::json!(result));
        }
        if self.quiet && result.ok {
            return;
        }
        if let Some(plan) = plan_of(result) {
            let subject = if result.source_table.is_some() {
                format!("{job} ")
            } else {
                String::new()
            };
            return terminal::result(subject + &plan);
        }
        if let Some(Error::Invalid(_)) = result.error {
            return;
        }
        if let Some(release) = &result.release {
            terminal::result(format!("{job}: {}, {release}", ending_of(result)));
        }
    }

    fn print_messages(&self, job: &str, result: &JobResult, is_logged: bool) {
        let Reported {
            losses,
            warnings,
            notes,
            ..
        } = &result.reported;
        let shows_warnings = if self.quiet { !result.ok } else { !is_logged };
        let print = |kind: &str, messages: &[String]| {
            for message in messages {
                terminal::note(format!("{kind}: {job}: {message}"));
            }
        };
        if !self.quiet {
            print("note", notes);
        }
        if result.ok {
            print("loss", losses);
        }
        if shows_warnings {
            print("warning", warnings);
        }
        if let Some(error) = &result.error {
            terminal::note(format!("error: {job}: {error}"));
        }
    }
}

/// What a dry run would have done.
fn plan_of(result: &JobResult) -> Option<String> {
    let target = result.target.as_ref()?;
    let mut plan = format!("would {}", target.description);
    if let Some(mark) = &result.mark {
        plan += &format!(", up to {mark}");
    }
    let width = target
        .columns
        .iter()
        .map(|(name, _)| name.chars().count())
        .max()
        .unwrap_or(0);
    for (name, kind) in &target.columns {
        plan += &format!("\n  {name:width$}  {kind}");
    }
    // In a file for many tables, it would declare the columns of all.
    if let Some(toml) = &result.columns_toml
        && result.source_table.is_none()
    {
        plan += &format!("\n\n{}", toml.trim_end());
    }
    Some(plan)
}

fn ending_of(result: &JobResult) -> String {
    let mut ending = if result.ok {
        counted(result.rows, "row")
    } else {
        "failed".to_owned()
    };
    if let Some(mark) = &result.mark {
        ending += &format!(" up to {mark}");
    }
    for (name, count) in &result.reported.counts {
        ending += &format!(", {}", terminal::count(name, *count));
    }
    if let warnings @ 1.. = result.reported.warnings.len() {
        ending += &format!(", {}", terminal::count("warnings", warnings as u64));
    }
    ending
}
