//! The queue, repeats, the drain and a kill.

use std::os::unix::net::UnixListener;

use super::*;

#[test]
fn past_a_bound_a_request_is_refused_at_once() {
    let worker = Worker::start(&["--jobs=1", "--queue=1", "--history=1"]);
    let [first, second, third] = [Held::new(), Held::new(), Held::new()];
    assert_eq!(first.put(&worker, "first").0, 201);
    let pipe = first.feed();
    assert_eq!(second.put(&worker, "second").1["state"], "queued");
    assert_eq!(third.put(&worker, "third").0, 429);
    assert_failed(worker.submit(&third.file).output().unwrap(), 1, &["queue is full"]);

    let mut large = UnixStream::connect(&worker.address).unwrap();
    write!(large, "POST /jobs HTTP/1.0\r\nContent-Length: 9000000\r\n\r\n").unwrap();
    assert_eq!(answer_on(large).0, 413);

    let listed = worker.ask("GET /jobs", "").1;
    assert_eq!([&listed[0]["state"], &listed[1]["id"]], ["running", "second"]);
    assert_eq!(
        [
            worker.metric("unmoor_jobs_running"),
            worker.metric("unmoor_jobs_queued")
        ],
        [1.0; 2]
    );
    let cancelled = worker.ask("DELETE /jobs/second", "").1;
    assert_eq!(
        (&cancelled["ok"], &cancelled["results"][0]["error"]),
        (&json!(false), &json!("cancelled"))
    );
    drop(pipe);
    assert_eq!(worker.ask("GET /jobs/first?wait=100", "").1["rows"], 1);

    // Its result has gone, and it still does not run again.
    assert_eq!(second.put(&worker, "second").0, 410);
    assert_eq!(worker.ask("GET /jobs", "").1.as_array().unwrap().len(), 1);
    assert_eq!(worker.ask("GET /jobs/third", "").0, 404);
}

#[test]
fn a_request_that_is_sent_again_runs_once_and_another_cannot_have_its_id() {
    let worker = Worker::start(&[]);
    let workspace = Workspace::new();
    let file = workspace.job_file(workspace.export("{\"n\": 1}"), "path = 'out'");
    let text = fs::read_to_string(&file).unwrap();
    let request = format!("PUT /jobs/night?wait=100&path={}", file.display());
    let at_once: Vec<_> = (0..8).map(|_| worker.send(&request, &text)).collect();
    let mut statuses: Vec<_> = at_once.into_iter().map(|socket| answer_on(socket).0).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 200, 200, 200, 200, 200, 201]);
    assert_eq!(worker.ask(&request, &text).1["ok"], true);
    assert_eq!(worker.ask(&format!("{request}&strict=true"), &text).0, 409);
    assert_eq!(numbers(&workspace.path("out")), [1]);
}

#[test]
fn a_request_that_is_sent_again_after_a_kill_does_not_run() {
    let mut killed = Worker::start(&[]);
    let workspace = Workspace::new();
    let file = workspace.job_file(workspace.export("{\"n\": 1}"), "path = 'out'");
    let text = fs::read_to_string(&file).unwrap();
    let request = format!("PUT /jobs/night?wait=100&path={}", file.display());
    assert_eq!(killed.ask(&request, &text).1["ok"], true);
    killed.process.kill().and_then(|()| killed.process.wait()).unwrap();

    let worker = Worker::start(&["--socket", &killed.address]);
    assert_eq!(worker.ask(&request, &text).0, 410);
    assert_eq!(numbers(&workspace.path("out")), [1]);
}

/// Passes requests on to the worker, and cuts off every other answer.
fn lossy_relay(worker: &Worker, path: &Path) {
    let listener = UnixListener::bind(path).unwrap();
    let address = worker.address.clone();
    std::thread::spawn(move || {
        for (number, client) in listener.incoming().flatten().enumerate() {
            let server = UnixStream::connect(&address).unwrap();
            let [mut from, mut to] = [&client, &server].map(|socket| socket.try_clone().unwrap());
            std::thread::spawn(move || {
                std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(std::net::Shutdown::Both))
            });
            if number % 2 == 0 {
                _ = std::io::copy(&mut &server, &mut &client);
            } else {
                BufReader::new(&server).read_line(&mut String::new()).unwrap();
            }
            _ = client.shutdown(std::net::Shutdown::Both);
        }
    });
}

#[test]
fn a_client_whose_answers_are_lost_runs_its_job_once() {
    let worker = Worker::start(&[]);
    let workspace = Workspace::new();
    lossy_relay(&worker, &workspace.path("relay"));
    let job = workspace.job_file(workspace.export("{\"n\": 1}"), "path = 'out'");
    let mut submit = unmoor();
    submit
        .args(["submit", "--json", "--socket"])
        .args([workspace.path("relay"), job]);
    assert_eq!(succeeded(&mut submit), [1]);
    assert_eq!(
        (numbers(&workspace.path("out")), worker.metric("unmoor_rows_total")),
        (vec![1], 1.0)
    );
}

#[test]
fn sigterm_refuses_new_jobs_and_finishes_the_others() {
    let mut worker = Worker::start(&["--jobs=1"]);
    let [running, queued] = [Held::new(), Held::new()];
    let first = spawn(&mut worker.submit(&running.file));
    let pipe = running.feed();
    let second = spawn(&mut worker.submit(&queued.file));
    eventually(|| worker.metric("unmoor_jobs_queued") == 1.0);
    signal(&worker.process, libc::SIGTERM);
    eventually(|| worker.ask("GET /health", "").0 == 503);
    assert_eq!(queued.put(&worker, "late").0, 503);
    assert_failed(worker.submit(&queued.file).output().unwrap(), 1, &["shutting down"]);

    drop(pipe);
    drop(queued.feed());
    for client in [first, second] {
        let output = client.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert!(worker.process.wait().unwrap().success() && !Path::new(&worker.address).exists());
    assert_eq!([running.rows(), queued.rows()], [[1]; 2]);
}

#[test]
fn a_second_signal_cancels_the_jobs() {
    let mut worker = Worker::start(&[]);
    let held = Held::new();
    let client = spawn(&mut worker.submit(&held.file));
    let _pipe = held.feed();
    signal(&worker.process, libc::SIGTERM);
    eventually(|| worker.log().contains("another signal cancels"));
    std::thread::sleep(std::time::Duration::from_millis(600));
    signal(&worker.process, libc::SIGTERM);
    assert_failed(client.wait_with_output().unwrap(), 1, &["cancelled"]);
    assert!(worker.process.wait().unwrap().success());
}

#[test]
fn after_a_kill_the_client_is_in_doubt_and_the_next_worker_takes_the_socket_and_recovers() {
    let mut killed = Worker::start(&[]);
    let held = Held::new();
    let client = spawn(&mut killed.submit(&held.file));
    let pipe = held.feed();
    eventually(|| killed.ask("GET /jobs", "").1[0]["running"][0]["phase"] == "reading");
    let second = unmoor().args(["serve", "--socket", &killed.address]).output().unwrap();
    assert_failed(second, 2, &["is listening", "already"]);

    killed.process.kill().and_then(|()| killed.process.wait()).unwrap();
    drop(pipe);
    let worker = Worker::start(&["--socket", &killed.address]);
    assert_failed(
        client.wait_with_output().unwrap(),
        1,
        &["may or may not have committed"],
    );
    let client = spawn(&mut worker.submit(&held.file));
    drop(held.feed());
    assert!(client.wait_with_output().unwrap().status.success());
    assert_eq!(held.rows(), [1]);

    let mut stale = UnixStream::connect(&worker.address).unwrap();
    write!(
        stale,
        "PUT /jobs/again HTTP/1.0\r\nUnmoor-Worker: earlier\r\nContent-Length: 0\r\n\r\n"
    )
    .unwrap();
    assert_eq!(answer_on(stale).0, 412);
}

#[test]
fn a_pinned_loader_shows_with_its_root() {
    let worker = Worker::start_with(|serve| _ = serve.env("FRAGILE_INIT", "linger").arg("--allow-env=FRAGILE_INIT"));
    let text = "[source]\nconnector = 'fragile'\n[sink]\nconnector = 'print'\nrows = 0";
    assert_eq!(
        worker.ask("POST /jobs?wait=100&from=0", text).1["results"][0]["release"]["outcome"],
        "pinned"
    );
    let status = worker.ask("GET /status", "").1;
    assert_eq!(
        status["engine"]["loaders"][0]["roots"][0]["connector"], "fragile",
        "{status}"
    );
    assert_eq!(worker.metric("unmoor_loaders{state=\"pinned\"}"), 1.0);
    assert_contains(worker.log(), &["loader `1` is pinned"]);
}

#[test]
fn the_status_and_the_metrics_agree_with_the_kernel() {
    let worker = Worker::start(&[]);
    let workspace = Workspace::new();
    let job = workspace.job_file(&workspace.dump("in.bson", numbered(0..5, 1)), "path = 'out'");
    assert_eq!(
        succeeded(worker.submit(job).args(["--repeat=3", "--concurrency=2"])),
        [5; 3]
    );
    let names = [
        "unmoor_rows_total",
        "unmoor_job_duration_seconds_count",
        "unmoor_unloads_total",
    ];
    assert_eq!(names.map(|name| worker.metric(name)), [15.0, 3.0, 3.0]);
    let threads = || {
        fs::read_dir(format!("/proc/{}/task", worker.process.id()))
            .unwrap()
            .count()
    };
    eventually(|| worker.metric("process_threads") == threads() as f64);

    let status = worker.ask("GET /status", "").1;
    assert_eq!(status["process"], worker.process.id());
    assert_eq!(status["engine"]["loaders"][0]["label"], "parent:hadoop-common");
}
