//! `submit` is `run` with one word changed.

use super::*;

/// The status and both streams, without what differs from one run to the next.
fn outcome(command: &mut Command, folder: &Path) -> (Option<i32>, String, String) {
    _ = fs::remove_dir_all(folder.join("out"));
    let output = command.current_dir(folder).env("DAY", "7").output().unwrap();
    let steady = |bytes| {
        let text = String::from_utf8(bytes)
            .unwrap()
            .replace(&format!("{}/", folder.display()), "");
        let line = |line: &str| match line.split_once(" failed in ") {
            Some((before, after)) => format!("{before}{}\n", &after[after.find(',').unwrap()..]),
            None => format!("{line}\n"),
        };
        text.lines().map(line).collect()
    };
    (output.status.code(), steady(output.stdout), steady(output.stderr))
}

#[test]
fn the_output_and_the_status_are_those_of_run() {
    let worker = Worker::start(&[]);
    let workspace = Workspace::new();
    workspace.export("{\"n\": 1, \"x\": null}\n{\"n\": 2}\n");
    let source = "[variables]\nDAY = {}\n[source]\nconnector = 'mongo'\npath = 'in.json'\n";
    let sink = "[sink]\nconnector = 'hadoop'\npath = 'out/${DAY}'\n";
    workspace.write("good.toml", format!("{source}{sink}"));
    workspace.write("print.toml", format!("{source}[sink]\nconnector = 'print'\n"));
    workspace.write("option.toml", format!("{source}{sink}sortby = 'n'\n"));
    workspace.write(
        "missing.toml",
        format!("{source}{sink}").replace("in.json", "none.json"),
    );
    workspace.write("broken.toml", "[source");
    fs::create_dir(workspace.path("dump")).unwrap();
    for name in ["dump/a.bson", "dump/B.bson"] {
        workspace.dump(name, numbered(0..3, 1));
    }
    let many = format!("{source}collections = ['*', 'c']\n{sink}").replace("in.json", "dump");
    workspace.write("many.toml", many.replace("${DAY}", "${source.table}"));
    let cases: [(&[&str], i32); 11] = [
        (&["many.toml", "good.toml"], 1),
        (&["good.toml"], 0),
        (&["good.toml", "--set=DAY=8", "--repeat=2"], 0),
        (&["good.toml", "--dry-run"], 0),
        (&["good.toml", "--quiet", "--isolate"], 0),
        (&["print.toml"], 0),
        (&["missing.toml"], 1),
        (&["option.toml"], 2),
        (&["broken.toml"], 2),
        (&["good.toml", "--set=NIGHT=1"], 2),
        (&["option.toml", "broken.toml", "good.toml", "--repeat=2"], 2),
    ];
    for (arguments, status) in cases {
        let ran = outcome(unmoor().arg("run").args(arguments), workspace.0.path());
        let mut submit = unmoor();
        submit
            .arg("submit")
            .args(arguments)
            .env("UNMOOR_SOCKET", &worker.address);
        let submitted = outcome(&mut submit, workspace.0.path());
        assert_eq!((submitted.0, &submitted), (Some(status), &ran), "{arguments:?}");
    }
    assert_eq!(numbers(&workspace.path("out/7")), [1, 1, 2, 2]);
    // Its socket, its ids and its log.
    assert_eq!(fs::read_dir(worker.home.path("")).unwrap().count(), 3);
}

#[test]
fn a_warning_reaches_the_client_and_fails_a_strict_job() {
    let worker = Worker::start(&[]);
    let workspace = Workspace::new();
    let source = workspace.export("{\"n\": 1}").to_owned() + "columns = { n = 'bigint', m = 'bigint' }";
    let job = workspace.job_file(&source, "path = 'out'");
    assert_failed(
        worker.submit(&job).arg("--strict").output().unwrap(),
        1,
        &["the job is strict"],
    );
    let output = worker.submit(&job).output().unwrap();
    assert_contains(String::from_utf8_lossy(&output.stderr), &["warning: job 1: ", "`m`"]);
    assert_eq!(numbers(&workspace.path("out")), [1]);
}

#[test]
fn a_job_file_may_come_from_another_command() {
    let worker = Worker::start(&[]);
    let workspace = Workspace::new();
    let input = workspace.write("in.json", "{\"n\": 1}");
    let sink = format!("path = '{}'\nmode = 'append'", workspace.path("out").display());
    let job = workspace.job_file(&format!("path = '{}'", input.display()), &sink);
    assert_eq!(
        succeeded(worker.submit("/dev/fd/0").stdin(File::open(job).unwrap())),
        [1]
    );
}

#[test]
fn tables_keep_to_the_concurrency_and_each_has_a_result_after_a_signal() {
    let worker = Worker::start(&["--jobs=8"]);
    let workspace = Workspace::new();
    fs::create_dir(workspace.path("dump")).unwrap();
    let pipes = ["a", "b", "c"].map(|name| workspace.path(&format!("dump/{name}.bson")));
    run(Command::new("mkfifo").args(&pipes));
    let job = workspace.job_file("path = 'dump'\ncollections = '*'", "path = 'lake/${source.table}'");
    let client = spawn(worker.submit(&job).args(["--repeat=2", "--concurrency=2"]));
    eventually(|| worker.metric("unmoor_jobs_running") + worker.metric("unmoor_jobs_queued") == 6.0);
    eventually(|| worker.metric("unmoor_jobs_running") == 2.0);
    signal(&client, libc::SIGINT);
    let output = client.wait_with_output().unwrap();
    assert_eq!(results(str::from_utf8(&output.stdout).unwrap()).len(), 6);
    assert_failed(output, 1, &["(c): cancelled", "0 jobs succeeded and 6 failed"]);
}

#[test]
fn a_signal_to_the_client_cancels_its_job() {
    let worker = Worker::start(&[]);
    let held = Held::new();
    let client = spawn(&mut worker.submit(&held.file));
    let _pipe = held.feed();
    signal(&client, libc::SIGINT);
    assert_failed(client.wait_with_output().unwrap(), 1, &["cancelled"]);
    assert_eq!(
        (held.rows(), worker.metric("unmoor_jobs_total{result=\"cancelled\"}")),
        (vec![], 1.0)
    );
}

#[test]
fn a_crash_or_a_limit_ends_only_its_job() {
    let worker = Worker::start(&["--isolate"]);
    let workspace = Workspace::new();
    let job = |command: &str| {
        let text =
            format!("[source]\nconnector = 'fragile'\nthen = '{command}'\n[sink]\nconnector = 'hadoop'\npath = 'out'");
        worker.submit(workspace.write("job.toml", text))
    };
    assert_failed(job("segfault").output().unwrap(), 1, &["SIGSEGV"]);
    assert_failed(
        job("hang").arg("--time-limit=3").output().unwrap(),
        1,
        &["time limit of 3 s"],
    );
    assert_eq!(succeeded(&mut job("")), [200_000]);
    assert_eq!(worker.metric("unmoor_crashes_total"), 2.0);
}

#[test]
fn a_connector_that_is_replaced_serves_the_next_job() {
    let workspace = Workspace::new();
    let install = |from: PathBuf| {
        fs::copy(from, workspace.path("staged")).unwrap();
        fs::rename(workspace.path("staged"), workspace.path("libout.so")).unwrap();
    };
    install(output().join("libunmoor_print.so"));
    let worker = Worker::start_with(|serve| _ = serve.arg("--connectors").arg(workspace.path("")));
    workspace.export("{\"n\": 1}");
    let text = "[source]\nconnector = 'mongo'\npath = 'in.json'\n[sink]\nconnector = 'out'\n";
    let job = workspace.write("job.toml", text);
    assert_eq!(results(&run(&mut worker.submit(&job)))[0], json!({ "n": 1 }));
    install(fixture("fragile"));
    assert_failed(
        worker.submit(&job).output().unwrap(),
        2,
        &["`then` in [sink] is missing"],
    );
}
