//! What a scheduler sees of a job.

use serde_json::json;

use crate::*;

#[test]
fn a_quiet_job_speaks_only_if_it_fails() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", [doc! { "n": 1_i64 }]) + "columns = { n = 'bigint', m = 'int' }";
    let quiet = |sink| {
        unmoor()
            .args(["run", "--quiet"])
            .arg(workspace.job_file(&source, sink))
            .output()
            .unwrap()
    };
    let output = quiet("path = 'out'");
    assert_eq!(
        (output.status.code(), &output.stdout[..], &output.stderr[..]),
        (Some(0), &b""[..], &b""[..])
    );
    assert_eq!(numbers(&workspace.path("out")), [1]);
    let output = quiet("path = '.'\nmode = 'overwrite'");
    assert!(!output.status.success());
    assert_contains(
        String::from_utf8_lossy(&output.stderr),
        &["warning: job 1: no document has the field `m`", "error: job 1: "],
    );
}

#[test]
fn the_result_says_what_was_written_and_success_follows_the_commit() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", numbered(0..4, 2));
    let out = workspace.path("out");
    let sink = "path = 'out'\npartition_by = ['k']\nmode = 'overwrite'\n";
    let result = workspace.result(&source, sink);
    let bytes: u64 = data_files(&out).iter().map(|file| file.metadata().unwrap().len()).sum();
    let said = json!(["table", "partitions", "files", "bytes", "mark"].map(|field| &result[field]));
    assert_eq!(
        said,
        json!([format!("file:{}", out.display()), ["k=0", "k=1"], 2, bytes, null])
    );
    assert!(result["duration_seconds"].as_f64().unwrap() > 0.0);

    let signals = || ["", "k=0", "k=1"].map(|folder| out.join(folder).join("_SUCCESS").exists());
    let signalling = format!("{sink}success_file = true");
    workspace.fail(
        &format!("{source}columns = {{ n = 'boolean', k = 'bigint' }}"),
        &signalling,
        1,
        &["field `n`"],
    );
    assert_eq!(signals(), [false; 3]);
    for _ in 0..2 {
        workspace.result(&workspace.dump("one.bson", numbered(8..9, 2)), &signalling);
        assert_eq!((signals(), numbers(&out)), ([true, true, false], vec![1, 3, 8]));
    }
}

#[test]
fn several_job_files_each_have_a_result_and_a_bad_one_stops_no_other() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", numbered(0..2, 1));
    let files = [
        workspace.job_file(&source, "path = 'a'"),
        workspace.write("bad.toml", "[source"),
        workspace.job_file("path = 'none.bson'", "path = 'b'"),
        workspace.job_file(&source, "path = '${OUT}'\n[variables]\nOUT = {}"),
    ];
    let output = unmoor()
        .args(["run", "--json", "--set=OUT=c", "--concurrency=2"])
        .args(&files)
        .output()
        .unwrap();
    let mut ends = results(str::from_utf8(&output.stdout).unwrap());
    ends.sort_by_key(|result| result["job"].as_u64());
    let said: Vec<_> = ends
        .iter()
        .map(|result| json!([result["job_file"], result["ok"], result["rows"]]))
        .collect();
    assert_eq!(
        json!(said),
        json!([
            [files[0], true, 2],
            [files[1], false, 0],
            [files[2], false, 0],
            [files[3], true, 2]
        ])
    );
    assert_eq!(
        (output.status.code(), numbers(&workspace.path("c"))),
        (Some(2), vec![0, 1])
    );
}

#[test]
fn too_few_descriptors_cost_only_the_jobs_that_meet_the_limit() {
    let workspace = Workspace::new();
    let job = workspace.job(&workspace.dump("in.bson", numbered(0..1, 1)), "path = 'out'");
    let limited = |limit: u32, flags: &[&str]| {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("ulimit -n {limit} && exec \"$@\""), "sh"])
            .arg(job.get_program());
        shell.args(job.get_args()).args(flags).output().unwrap()
    };
    for limit in 10..=20 {
        let errors = String::from_utf8(limited(limit, &["--threads=2"]).stderr).unwrap();
        assert!(!errors.contains("panicked"), "{limit}: {errors}");
    }
    let crowd = limited(50, &["--repeat=32", "--concurrency=16"]);
    assert_eq!(
        (
            crowd.status.code(),
            results(str::from_utf8(&crowd.stdout).unwrap()).len()
        ),
        (Some(1), 32)
    );
}
