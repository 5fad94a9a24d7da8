//! The socket, TCP and TLS.

use std::os::unix::fs::PermissionsExt;

use super::*;

const TOKEN: &str = "0123456789abcdef0123456789abcdef";

fn small_job(workspace: &Workspace) -> PathBuf {
    workspace.job_file(workspace.export("{\"n\": 1}"), "path = 'out'")
}

#[test]
fn only_its_owner_can_open_the_socket_and_curl_can_run_a_job() {
    let worker = Worker::start(&[]);
    assert_eq!(
        fs::metadata(&worker.address).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let workspace = Workspace::new();
    let job = small_job(&workspace);
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--unix-socket", &worker.address, "--upload-file"])
        .arg(&job);
    curl.arg(format!("http://localhost/jobs/first?wait=100&path={}", job.display()));
    assert_eq!(results(&run(&mut curl))[0]["results"][0]["rows"], 1);
    assert_eq!(numbers(&workspace.path("out")), [1]);
}

#[test]
fn a_file_in_the_sockets_place_is_left_alone_and_a_missing_worker_is_named() {
    let workspace = Workspace::new();
    let file = workspace.write("notes", "mine");
    assert_failed(
        unmoor().args(["serve", "--socket"]).arg(&file).output().unwrap(),
        2,
        &["is no socket"],
    );
    assert_eq!(fs::read_to_string(&file).unwrap(), "mine");
    let mut submit = unmoor();
    submit
        .args(["submit", "--socket"])
        .args([workspace.path("none"), small_job(&workspace)]);
    assert_failed(submit.output().unwrap(), 1, &["no worker answers at"]);
}

#[test]
fn tcp_needs_the_token_and_beyond_loopback_tls() {
    let workspace = Workspace::new();
    let token = workspace.write("token", format!("{TOKEN}\r\n"));
    let serve = |flags: &[&str]| {
        unmoor()
            .arg("serve")
            .args(flags)
            .current_dir(workspace.path(""))
            .output()
            .unwrap()
    };
    assert_failed(serve(&["--listen=127.0.0.1:0"]), 2, &["--token-file"]);
    assert_failed(serve(&["--listen=0.0.0.0:0", "--token-file=token"]), 2, &["need TLS"]);
    workspace.write("short", "1234");
    assert_failed(
        serve(&["--listen=127.0.0.1:0", "--token-file=short"]),
        2,
        &["at least 16"],
    );

    let worker = Worker::start_with(|serve| _ = serve.args(["--listen=127.0.0.1:0", "--token-file"]).arg(&token));
    let submit = |token: &Path| {
        let mut submit = unmoor();
        submit.args(["submit", "--json", "--url", &worker.address, "--token-file"]);
        submit.arg(token).arg(small_job(&workspace));
        submit
    };
    let wrong = workspace.write("wrong", TOKEN.replace('f', "e"));
    assert_failed(submit(&wrong).output().unwrap(), 1, &["the token is missing or wrong"]);
    for path in ["metrics", "status", "jobs"] {
        let answer =
            run(Command::new("curl").args(["--silent", "--noproxy", "*", &format!("{}/{path}", worker.address)]));
        assert_contains(answer, &["the token is missing"]);
    }
    assert_eq!(succeeded(&mut submit(&token)), [1]);
}

#[test]
fn over_tls_a_client_sends_its_job_only_to_a_worker_that_it_trusts() {
    let workspace = Workspace::new();
    workspace.write("token", TOKEN);
    let making = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 2 -subj /CN=worker \
                  -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    run(Command::new("openssl")
        .args(making.split_whitespace())
        .current_dir(workspace.path("")));
    let worker = Worker::start_with(|serve| {
        serve.args([
            "--listen=127.0.0.1:0",
            "--token-file=token",
            "--tls-cert=cert.pem",
            "--tls-key=key.pem",
        ]);
        serve.current_dir(workspace.path(""));
    });
    let mut submit = unmoor();
    submit.args(["submit", "--json", "--token-file=token", "--url", &worker.address]);
    submit.arg(small_job(&workspace)).current_dir(workspace.path(""));
    assert_failed(submit.output().unwrap(), 1, &["certificate"]);
    assert_eq!(succeeded(submit.arg("--ca-file=cert.pem")), [1]);
}
