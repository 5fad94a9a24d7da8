//! The first five minutes.

use std::sync::Arc;

use unmoor_engine::{Config, Engine};
use unmoor_job::{Job, Phase, Progress, RunOptions};
use unmoor_tests::build::output;

use crate::databases::database;
use crate::mongo::secured;
use crate::*;

fn unmoor_in(workspace: &Workspace, arguments: &[&str]) -> Command {
    let mut command = unmoor();
    command.args(arguments).current_dir(workspace.path(""));
    command
}

fn errors_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn init_writes_a_file_that_runs_twice_and_the_summary_says_where_the_rows_went() {
    let workspace = Workspace::new();
    workspace.write("my \"orders\".2024.json", "{\"n\": 1}\n{\"n\": 2}");
    fs::create_dir(workspace.path("jobs")).unwrap();
    for file in ["job.toml", "jobs/elsewhere.toml"] {
        run(&mut unmoor_in(&workspace, &["init", "my \"orders\".2024.json", file]));
        let summary = errors_of(&mut unmoor_in(&workspace, &["run", file]));
        let folder = workspace.path("lake/my \"orders\".2024");
        assert_eq!(numbers(&folder), [1, 2]);
        assert_contains(&summary, &[&format!("writing 2 rows to file:{}", folder.display())]);
        assert!(!summary.contains("hook"), "{summary}");
    }
    assert_contains(
        errors_of(&mut unmoor_in(&workspace, &["run", "job.toml", "--verbose"])),
        &["hooks run", "swept"],
    );

    let refusal = |source| unmoor_in(&workspace, &["init", source]).output().unwrap();
    assert_failed(refusal("my \"orders\".2024.json"), 2, &["cannot write a new job.toml"]);
    assert_failed(refusal("job.toml"), 2, &["none of the installed connectors reads that"]);
    assert_failed(refusal("mongodb://localhost"), 2, &["names no database"]);
}

#[test]
fn a_connection_string_gives_a_file_for_its_database_and_its_password_is_never_shown() {
    let (Some((_mongod, uri)), workspace) = (secured(), Workspace::new()) else {
        return;
    };
    let (name, _) = database(&uri, &["a", "b"]);
    let (server, options) = uri.split_once('?').unwrap();
    let without_source = format!("{}/{name}?{options}", server.trim_end_matches('/'));
    let uri = format!("{without_source}&authSource=admin");
    let mut seen = String::new();
    for subcommand in ["run", "submit", "mend", "check"] {
        seen += &assert_failed(
            unmoor_in(&workspace, &[subcommand, &uri]).output().unwrap(),
            2,
            &["`unmoor init"],
        );
    }
    workspace.write(
        "odd.toml",
        format!("[source]\nconnector = '{uri}'\n[sink]\nconnector = 'print'"),
    );
    for misplaced in [
        &[&*uri][..],
        &["inspect", &uri],
        &["run", "odd.toml", "--json"],
        &["run", "odd.toml", "--set", &uri],
        &["run", "odd.toml", "DB_PASSWORD=hunter2"],
        &["init", &uri, "--to", &uri],
    ] {
        let output = unmoor_in(&workspace, misplaced).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        seen += &format!("{output:?}");
    }
    seen += &errors_of(&mut unmoor_in(&workspace, &["init", &uri]));
    seen += &errors_of(unmoor_in(&workspace, &["run", "job.toml"]).env("DB_PASSWORD", "hunter2"));
    assert_eq!(
        [numbers(&workspace.path("lake/a")), numbers(&workspace.path("lake/b"))],
        [vec![0], vec![0, 1]]
    );

    let failed = workspace
        .job(&format!("uri = '{without_source}'\ncollection = 'a'"), "path = 'out'")
        .output();
    seen += &assert_failed(
        failed.unwrap(),
        1,
        &[&format!("the database `{name}`"), "?authSource=admin"],
    );
    // A gap in the advice would show this password.
    let guessed = format!("uri = '{}'\ncollection = 'a'", uri.replace("hunter2", "looked"));
    workspace.fail(&guessed, "path = 'out'", 1, &["the user was looked for"]);
    seen += &fs::read_to_string(workspace.path("job.toml")).unwrap();
    assert!(!seen.contains("hunter2"), "{seen}");
}

#[test]
fn the_help_shows_a_job_file_and_an_unknown_connector_lists_the_installed_ones() {
    let help = run(unmoor().args(["run", "--help"]));
    let example = &help[help.find("[source]").unwrap()..help.find("`unmoor init`").unwrap()];
    Job::parse("help", example, &Default::default()).unwrap();

    let workspace = Workspace::new();
    let job = workspace.write("job.toml", example.replace("\"mongo\"", "\"mongodb\""));
    let refusal = unmoor().arg("run").arg(job).output().unwrap();
    let text = assert_failed(
        refusal,
        2,
        &["these are installed: adbc", "print", "did you mean `mongo`?"],
    );
    assert!(!text.contains("macros"), "{text}");
}

#[test]
fn progress_goes_through_each_phase_with_a_count_that_rises_and_a_total() {
    const ROWS: u64 = 150_000;
    let workspace = Workspace::new();
    let padded = (0..ROWS as i64).map(|n| doc! { "n": n, "k": n % 40, "text": "x".repeat(120) });
    let job = Job::read(workspace.job_file(&workspace.dump("in.bson", padded), "path = 'out'\npartition_by = ['k']"))
        .unwrap();
    let engine = Engine::new(Config::default().search_in(output()));
    for threads in [1, 2] {
        let progress = Arc::<Progress>::default().for_one_job();
        let options = RunOptions::default().threads(threads).progress(progress.clone());
        let mut seen = Vec::new();
        std::thread::scope(|scope| {
            let running = scope.spawn(|| job.run(&engine, 1, &options));
            while !running.is_finished() {
                seen.extend(progress.activity());
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            assert_eq!(running.join().unwrap().rows, ROWS);
        });
        for phase in [Phase::Sampling, Phase::Reading, Phase::Merging] {
            let counts = seen
                .iter()
                .filter(|activity| activity.phase == phase)
                .map(|activity| activity.rows);
            assert!(counts.is_sorted(), "{phase} on {threads}");
            let is_midway =
                |activity: &&unmoor_job::Activity| activity.phase == phase && (1..ROWS).contains(&activity.rows);
            let midway = seen
                .iter()
                .find(is_midway)
                .unwrap_or_else(|| panic!("{phase} on {threads}"));
            assert!(
                midway.total.unwrap().abs_diff(ROWS) < ROWS / 100 && midway.seconds_left().is_some(),
                "{midway:?}"
            );
        }
        assert_eq!(progress.activity().unwrap().phase, Phase::Committing);
    }
}
