//! What a job cannot have of its worker.

use super::*;
use crate::mongo::{collection, secured};

#[test]
fn a_job_names_a_library_by_its_path_only_if_the_operator_allows_that_one() {
    let Some(driver) = or_skip(unmoor_servers::driver("sqlite")) else {
        return;
    };
    let workspace = Workspace::new();
    workspace.export("{\"n\": 1}");
    let print = output().join("libunmoor_print.so");
    let job = |name: &str, sink: String| {
        workspace.write(
            name,
            format!("[source]\nconnector = 'mongo'\npath = 'in.json'\n[sink]\n{sink}"),
        )
    };
    let adbc = "connector = 'adbc'\nuri = 'db'\ntable = 't'";
    let by_path = [
        job("connector.toml", format!("connector = '{}'", print.display())),
        job("driver.toml", format!("{adbc}\ndriver = '{}'", driver.display())),
    ];
    let entry_point = job(
        "entry.toml",
        format!("{adbc}\ndriver = 'sqlite3'\nentrypoint = 'abort'"),
    );

    let strict = Worker::start(&[]);
    for job in by_path.iter().chain([&entry_point]) {
        assert_failed(strict.submit(job).output().unwrap(), 2, &["`--allow-library`"]);
    }
    let lenient = Worker::start_with(|serve| {
        _ = serve
            .arg("--allow-library")
            .arg(&print)
            .arg("--allow-library")
            .arg(&driver)
    });
    for job in &by_path {
        run(&mut lenient.submit(job));
    }

    // The driver manager would prefer this manifest to the link.
    std::os::unix::fs::symlink(&driver, workspace.path("link")).unwrap();
    workspace.write("link.toml", format!("[Driver]\nshared = '{}'", print.display()));
    run(&mut lenient.submit(job("linked.toml", format!("{adbc}\ndriver = './link'"))));
}

#[test]
fn a_job_sees_its_clients_environment_and_of_the_workers_only_what_is_allowed() {
    let worker = Worker::start_with(|serve| {
        serve.envs([
            ("SECRET", "the-workers-own"),
            ("SHARED", "allowed"),
            ("HOME", "/the/workers"),
        ]);
        serve.arg("--allow-env=SHARED");
    });
    let workspace = Workspace::new();
    let source = workspace.export("{\"n\": 1}");
    for (name, clients, expected) in [
        ("SECRET", None, "default"),
        ("HOME", None, "default"),
        ("SHARED", None, "allowed"),
        ("SHARED", Some("given"), "given"),
    ] {
        let job = workspace.job_file(
            source,
            &format!("path = '${{{name}}}'\n[variables]\n{name} = 'default'"),
        );
        let mut submit = worker.submit(job);
        submit.env_remove(name).envs(clients.map(|value| (name, value)));
        assert!(
            results(&run(&mut submit))[0]["table"]
                .as_str()
                .unwrap()
                .ends_with(expected),
            "{name}"
        );
    }
    let required = workspace.job_file(source, "path = '${SHARED}'\n[variables]\nSHARED = {}");
    assert_eq!(succeeded(&mut worker.submit(required)), [1]);
    let environment = fs::read_to_string(format!("/proc/{}/environ", worker.process.id())).unwrap();
    assert!(environment.contains("SHARED") && !environment.contains("SECRET"));

    std::os::unix::fs::symlink("/dev", workspace.path("devices")).unwrap();
    std::os::unix::fs::symlink("devices/stdin", workspace.path("link.json")).unwrap();
    for path in ["/dev/stdin", "/proc/self/environ", "/dev/../dev/fd/0", "link.json"] {
        let job = workspace.job_file(&format!("path = ['{path}']"), "path = 'out'");
        assert_failed(worker.submit(job).output().unwrap(), 2, &["the worker's own process"]);
    }
}

#[test]
fn a_password_comes_from_the_client_and_reaches_no_answer_or_log() {
    let Some((_mongod, uri)) = secured() else { return };
    let worker = Worker::start_with(|serve| _ = serve.env("PASSWORD", "hunter2").env("RUST_LOG", "debug"));
    let workspace = Workspace::new();
    let source = collection(&uri, numbered(0..3, 1));
    let job = workspace.job_file(
        &(source.replace(":hunter2", "") + "password_env = 'PASSWORD'"),
        "path = 'out'",
    );
    assert_failed(
        worker.submit(&job).output().unwrap(),
        2,
        &["names a variable that is not set"],
    );
    assert_eq!(succeeded(worker.submit(&job).env("PASSWORD", "hunter2")), [3]);
    let wrong = worker.submit(&job).env("PASSWORD", "hunter3").output().unwrap();
    let mut seen = assert_failed(wrong, 1, &["`authSource`", "the database `admin`"]);

    seen += &worker.ask("POST /jobs", "[source]\nuri = hunter2").1.to_string();
    seen += &worker.ask("POST /jobs?threads=hunter2", "").1.to_string();
    seen += &worker.ask("POST /jobs?set=hunter2", "").1.to_string();
    let listed = worker.ask("GET /jobs", "").1;
    for id in listed.as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap()) {
        seen += &worker.ask(&format!("GET /jobs/{id}"), "").1.to_string();
    }
    seen += &(listed.to_string() + &worker.ask("GET /status", "").1.to_string() + &worker.log());
    assert!(!seen.contains("hunter"), "{seen}");
}
