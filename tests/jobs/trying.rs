//! Trying a job: printing its rows, checking it for leaks, and learning whose an error is.

use crate::*;

fn printing(work: &Workspace, source: &str, sink: &str) -> Command {
    let text = format!("[source]\nconnector = 'mongo'\n{source}\n[sink]\nconnector = 'print'\n{sink}\n");
    let mut command = unmoor();
    command.arg("run").arg(work.write("print.toml", text));
    command
}

#[test]
fn print_shows_the_first_rows_and_counts_all() {
    let work = Workspace::new();
    let first = doc! { "n": 1, "at": bson::DateTime::from_millis(0), "tags": ["a\n"] };
    let source = work.dump(
        "in.bson",
        [first].into_iter().chain((2..=20_000).map(|n| doc! { "n": n })),
    );
    let rows = [
        r#"{"n":1,"at":"1970-01-01T00:00:00Z","tags":["a\n"]}"#,
        r#"{"n":2,"at":null,"tags":null}"#,
    ];
    let ending = "job 1: 20,000 rows, unloaded";
    assert_eq!(
        run(&mut printing(&work, &source, "rows = 2"))
            .lines()
            .collect::<Vec<_>>(),
        [rows[0], rows[1], ending]
    );
    assert_eq!(run(&mut printing(&work, &source, "rows = 0")).trim_end(), ending);
    assert_eq!(
        run(&mut printing(&work, &source, "rows = 19999")).lines().count(),
        20_000
    );
    assert_contains(
        run(printing(&work, &source, "").arg("--dry-run")),
        &["would print up to 20 rows", "array<string>"],
    );
}

#[test]
fn an_error_names_its_connector() {
    let work = Workspace::new();
    let source = work.dump("in.bson", numbered(0..3, 1));
    work.write("cut.bson", b"\x40\0\0\0\x10n");
    work.write("file", "");
    for (source, sink, connector) in [
        ("path = 'cut.bson'", "path = 'out'", "mongo"),
        ("paht = 'in.bson'", "path = 'out'", "mongo"),
        (&source, "path = 'file/out'", "hadoop"),
    ] {
        let output = work.job(source, sink).output().unwrap();
        assert_contains(
            String::from_utf8_lossy(&output.stderr),
            &[&format!("error: job 1: {connector}: ")],
        );
    }
}

#[test]
fn a_check_of_a_job_publishes_nothing_unless_it_is_told_to() {
    let work = Workspace::new();
    let job = work.job_file(&work.dump("in.bson", numbered(0..2, 1)), "path = 'out'");
    let check = |job: &Path, flags: &[&str]| unmoor().arg("check").arg(job).args(flags).output().unwrap();
    let printed = |output: Output| String::from_utf8_lossy(&output.stdout).into_owned();
    assert_contains(
        printed(check(&job, &["--cycles=40", "--strict"])),
        &["clean after 40 cycles", "`close_clients`"],
    );
    assert_contains(
        printed(check(&job, &["--no-hooks"])),
        &["pinned after 1 cycle", "hadoop: "],
    );
    assert_eq!(numbers(&work.path("out")), [] as [i64; 0]);
    assert!(check(&job, &["--cycles=3", "--commit"]).status.success());
    assert_eq!(numbers(&work.path("out")).len(), 6);

    let missing = work.job_file("path = 'none.bson'", "path = 'out'");
    assert_contains(
        printed(check(&missing, &[])),
        &["failed after", "the job failed: mongo: ", "none.bson"],
    );
    assert_eq!(check(&work.write("bad.toml", "[source"), &[]).status.code(), Some(2));
}

#[test]
fn print_tells_a_float_that_is_no_number_from_null() {
    let work = Workspace::new();
    let rows = work.printed(work.export("{x: NaN}\n{x: -Infinity}\n{x: null}\n{x: 0.5}"));
    assert_eq!(
        Value::from_iter(rows.iter().map(|row| row["x"].clone())).to_string(),
        r#"["NaN","-Infinity",null,0.5]"#
    );
}
