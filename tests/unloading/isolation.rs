//! What only a process of its own gives a loader. The tests `in_both_placements` have what it has in common with any other.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{fs, thread};

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use bytes::Bytes;
use futures_lite::future::{block_on, poll_once};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use unmoor_engine::{Crash, Error, Limits, LoadError, PlainLibrary};
use unmoor_fixtures::feeds::Oracle;
use unmoor_fixtures::host;
use unmoor_fixtures::interfaces::{Borrower, Shop, Store};
use unmoor_records::{Batch, Writer};
use unmoor_spi::host::{Host, Plan};
use unmoor_spi::{CallError, LookupError};
use unmoor_tests::build::{fixture, go_library, native};
use unmoor_tests::process::{children_of, events, place_apart, scratch, threads_named};
use unmoor_tests::{assert_contains, eventually, isolated};

use crate::*;

fn apart() -> Engine {
    place_apart();
    engine()
}

fn fragile(engine: &Engine) -> Lease {
    engine.acquire("job", ["fragile"]).unwrap()
}

fn attempt(lease: &Lease, command: &str) -> Result<String, CallError> {
    lease.get::<dyn Probe>().unwrap().run(command)
}

fn guest_of(lease: &Lease) -> u32 {
    lease.loader().process().unwrap()
}

fn status_line(process: u32, key: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(
        status
            .lines()
            .find_map(|line| line.strip_prefix(key))?
            .trim()
            .to_owned(),
    )
}

fn warden_of(guest: u32) -> u32 {
    status_line(guest, "PPid:").unwrap().parse().unwrap()
}

/// A zombie is not. One whose parent is gone may stay in a container that has no reaper.
fn is_running(process: u32) -> bool {
    status_line(process, "State:").is_some_and(|state| !state.starts_with('Z'))
}

fn send(process: u32, signal: Signal) {
    kill_process(Pid::from_raw(process as i32).unwrap(), signal).unwrap();
}

/// Has the connector start a process that leaves its session and its parent, and returns its id.
const DAEMON: &str = "shell setsid sleep 1000 >/dev/null 2>&1 & echo $!";

#[track_caller]
fn assert_ended(lease: Lease, crash: Crash) {
    let report = lease.release();
    assert_eq!((report.outcome, report.crash), (Outcome::Unloaded, Some(crash)));
}

/// The files of shared memory that a process has mapped.
fn regions(process: u32) -> Vec<String> {
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
    let lines = maps.lines().filter(|line| line.contains("memfd:message"));
    lines
        .map(|line| line.split_whitespace().nth(4).unwrap().to_owned())
        .collect()
}

#[test]
fn a_crash_in_the_hosts_process_ends_with_the_connector_and_the_job() {
    let cases = [
        ("abort", "aborted", Some(libc::SIGABRT), false),
        ("exit 0", "called `exit`", None, false),
        ("segfault", "crashed with SIGSEGV", Some(libc::SIGSEGV), true),
    ];
    for (command, deed, signal, needs_handler) in cases {
        let mut host = bare_host();
        host.envs(needs_handler.then_some(("NAME_CRASHES", "")));
        let output = host.arg(fixture("fragile")).arg(command).output().unwrap();
        let expected = format!("unmoor: connector `fragile` of job `{command}` {deed}\n");
        assert_eq!(
            (String::from_utf8_lossy(&output.stderr), output.status.signal()),
            (expected.into(), signal)
        );
    }
}

#[test]
fn a_host_that_is_killed_takes_its_guests_along_and_what_they_started() {
    let mut host = bare_host();
    let hang =
        format!("{DAEMON} >&3; echo $PPID >&3; sleep 1000").replacen("shell ", "shell exec 3>/proc/$PPID/fd/1; ", 1);
    host.arg(fixture("fragile")).arg(hang).env("ISOLATE", "");
    let mut host = host.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(host.stdout.take().unwrap()).lines().take(2);
    let [daemon, guest] = lines.map(|line| line.unwrap().parse().unwrap()).collect::<Vec<u32>>()[..] else {
        panic!()
    };
    let all = [daemon, guest, warden_of(guest)];
    assert_eq!(all.map(is_running), [true; 3]);
    host.kill().and_then(|()| host.wait()).unwrap();
    eventually(|| all.map(is_running) == [false; 3]);
}

#[test]
fn a_check_and_an_inspection_fail_for_a_guest_that_crashes() {
    let on_fragile = |arguments: &[&str], init: &str| {
        let mut command = unmoor_tests::build::unmoor();
        command
            .args(arguments)
            .args(["--isolate", "--json"])
            .arg(fixture("fragile"));
        let output = command.env("FRAGILE_INIT", init).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code(), text)
    };
    let cases = [
        (
            &["check", "--cycles=2"][..],
            "abort",
            &[r#""verdict":"crashed""#, "SIGABRT", r#""warnings":["connector"#][..],
        ),
        (
            &["check", "--cycles=2"],
            "in-hook abort",
            &[r#""verdict":"crashed""#, "SIGABRT"],
        ),
        (&["inspect"], "in-hook abort", &["its process crashed with signal 6"]),
    ];
    for (arguments, init, expected) in cases {
        let (status, text) = on_fragile(arguments, init);
        assert_contains(text, expected);
        assert_eq!(status, Some(1));
    }
    assert_eq!(on_fragile(&["inspect"], "").0, Some(0));
}

#[test]
fn a_check_that_is_told_to_stop_leaves_no_process_and_no_folder() {
    let folder = tempfile::tempdir().unwrap();
    let mut check = unmoor_tests::build::unmoor();
    check.args(["check", "--isolate"]).arg(fixture("fragile"));
    check.env("FRAGILE_INIT", "hang").env("TMPDIR", folder.path());
    let mut check = check.stderr(Stdio::null()).spawn().unwrap();
    let descendants = || {
        let mut all = vec![check.id()];
        while let [child] = children_of(all[all.len() - 1])[..] {
            all.push(child);
        }
        all
    };
    // The command, its child, a warden and a guest.
    eventually(|| descendants().len() == 4);
    let all = descendants();
    send(check.id(), Signal::TERM);
    assert!(!check.wait().unwrap().success());
    eventually(|| !all.iter().copied().any(is_running));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_library_in_go_is_checked_only_when_it_is_isolated() {
    let folder = tempfile::tempdir().unwrap();
    let Some(library) = go_library("c-shared", folder.path().join("libsum.so")) else {
        return;
    };
    assert_contains(
        check(&library, &["--call=native_work"], "").1,
        &["Go's runtime", "isolate it"],
    );
    let (status, findings) = check(
        &library,
        &["--call=native_work", "--isolate", "--cycles=20", "--overlap=4"],
        "",
    );
    assert_eq!((status, &findings["verdict"]), (Some(0), &"clean".into()), "{findings}");
}

isolated! {
    fn each_way_to_end_a_process_fails_that_jobs_calls_by_name_and_no_others() {
        let engine = apart();
        let other = engine.acquire("other", ["plain"]).unwrap();
        let cases = [
            ("segfault", Crash::Signal(libc::SIGSEGV), "crashed with signal 11 (SIGSEGV)"),
            ("overflow", Crash::Signal(libc::SIGSEGV), "crashed with signal 11 (SIGSEGV)"),
            ("abort", Crash::Signal(libc::SIGABRT), "crashed with signal 6 (SIGABRT)"),
            ("exit 0", Crash::Exit(0), "exited with status 0"),
            ("exit 3", Crash::Exit(3), "exited with status 3"),
        ];
        for (count, (command, crash, cause)) in (1..).zip(cases) {
            let lease = fragile(&engine);
            let handle = lease.get::<dyn Probe>().unwrap();
            let crashed = CallError::Crashed { interface: "Probe", method: "run", connector: "fragile".into(), cause: cause.into() };
            assert_eq!([handle.run(command), { handle }.run("")], [Err(crashed.clone()), Err(crashed)]);
            assert!(matches!(lease.get::<dyn Probe>(), Err(LookupError::Crashed { .. })));
            assert_ended(lease, crash);
            assert_eq!((probe(&other, ""), engine.counters().crashes), (count.to_string(), count));
        }
    }

    fn jobs_that_end_well_or_crash_leave_the_host_no_process_thread_descriptor_or_mapping() {
        let engine = apart();
        let round = || for command in ["", "abort", "babble", DAEMON] {
            let lease = engine.acquire("job", ["fragile", "store"]).unwrap();
            let _buffer = lease.get::<dyn Store>().unwrap().make(1 << 20).unwrap();
            _ = attempt(&lease, command);
            lease.release();
        };
        round();
        let before = footprint();
        (0..5).for_each(|_| round());
        eventually(|| (footprint().threads, footprint().descriptors) == (before.threads, before.descriptors));
        assert_eq!((children_of(std::process::id()), regions(std::process::id())), (vec![], vec![]));
    }

    fn a_crash_in_init_fails_the_load_and_one_in_a_hook_is_reported() {
        let output = bare_host().arg(fixture("fragile")).arg("").env("ISOLATE", "").env("FRAGILE_INIT", "abort").output().unwrap();
        assert_contains(String::from_utf8_lossy(&output.stderr), &["Failed", "fragile", "it crashed with signal 6"]);
        let lease = fragile(&apart());
        probe(&lease, "in-hook segfault");
        assert_ended(lease, Crash::Signal(libc::SIGSEGV));
    }

    fn a_failed_load_names_its_connector_and_runs_the_hooks() {
        let Err(Error::Load(LoadError::Failed { connector, report, .. })) = apart().acquire("job", ["fails-to-load"]) else { panic!() };
        assert_eq!((&*connector, report.outcome, report.hooks.len()), ("refuser", Outcome::Unloaded, 1));
        assert_eq!((events(), children_of(std::process::id())), (vec!["pruner-stopped".to_owned()], vec![]));
    }

    fn a_crash_wakes_the_futures_that_wait_for_it() {
        let lease = fragile(&apart());
        let oracle = lease.get::<dyn Oracle>().unwrap();
        let mut answer = Box::pin(oracle.answer(""));
        assert!(block_on(poll_once(&mut answer)).is_none());
        let guest = guest_of(&lease);
        thread::spawn(move || (thread::sleep(Duration::from_millis(50)), send(guest, Signal::KILL)));
        assert_contains(block_on(answer).unwrap_err(), &["`Oracle::answer` failed", "signal 9 (SIGKILL)"]);
    }

    fn a_call_that_crashes_returns_only_when_what_it_lent_is_free_and_keeps_its_mutable_argument() {
        let lease = fragile(&apart());
        let both = Barrier::new(2);
        let has_left = AtomicBool::new(false);
        let lent = |which: &str| {
            both.wait();
            if which == "first" {
                eventually(|| children_of(std::process::id()).is_empty());
                thread::sleep(Duration::from_millis(200));
                has_left.store(true, SeqCst);
            }
            String::new()
        };
        let mut notes = vec!["kept".to_owned()];
        let called = lease.get::<dyn Borrower>().unwrap().crash_while_calling(&lent, &mut notes);
        assert!(matches!(called, Err(CallError::Crashed { .. })));
        assert_eq!((has_left.load(SeqCst), notes), (true, vec!["kept".to_owned()]));
    }

    fn a_job_is_ended_at_its_time_limit_within_a_call_that_hangs_or_while_it_is_stopped() {
        let engine = engine().isolated(Limits::default().time(Duration::from_secs(3)));
        let [hanging, stopped] = ["a", "b"].map(|job| engine.acquire(job, ["fragile"]).unwrap());
        let guest = guest_of(&stopped);
        send(warden_of(guest), Signal::STOP);
        send(guest, Signal::STOP);
        assert_eq!(stopped.loader().status().usage, Default::default());
        for lease in [hanging, stopped] {
            let called = lease.get::<dyn Probe>().map_err(|error| error.to_string()).and_then(|probe| Ok(probe.run("hang")?));
            assert_contains(called.unwrap_err(), &["`fragile` was ended at its time limit of 3 s"]);
            assert_ended(lease, Crash::TimeLimit(3.0));
        }
    }

    fn a_release_gets_the_time_limit_again() {
        let lease = fragile(&engine().isolated(Limits::default().time(Duration::from_secs(5))));
        probe(&lease, "in-hook hang");
        assert_ended(lease, Crash::TimeLimit(5.0));
    }

    fn a_call_that_hangs_can_be_killed_and_a_loader_in_the_hosts_process_cannot() {
        assert!(!fragile(&engine()).loader().kill());
        let lease = fragile(&apart());
        let loader = lease.loader();
        let handle = lease.get::<dyn Probe>().unwrap();
        let call = thread::spawn(move || handle.run("hang"));
        assert!(loader.kill());
        assert_contains(call.join().unwrap().unwrap_err(), &["was killed by its host"]);
        assert_ended(lease, Crash::Killed);
    }

    fn a_job_is_ended_for_passing_its_memory_limit_and_not_before() {
        let lease = fragile(&engine().isolated(Limits::default().memory(200 << 20)));
        let handle = lease.get::<dyn Probe>().unwrap();
        assert_eq!(handle.run("grow 100"), Ok(String::new()));
        thread::sleep(Duration::from_millis(100));
        assert!(!lease.loader().has_ended());
        let grown = handle.run("grow 150").and_then(|_| { handle }.run("hang"));
        assert_contains(grown.unwrap_err(), &["was ended for passing its memory limit of 200 MiB"]);
        assert_ended(lease, Crash::MemoryLimit(200 << 20));
    }

    fn a_report_has_the_jobs_own_peak_in_both_placements_and_its_cpu_time_when_apart() {
        let _the_hosts_own = std::hint::black_box(vec![1_u8; 300 << 20]);
        let here = cycle(&engine(), "fragile", "grow 64");
        assert!((64 << 20..70 << 20).contains(&here.peak_bytes) && here.cpu_seconds.is_none(), "{here:?}");
        let lease = fragile(&apart());
        probe(&lease, "grow 64");
        probe(&lease, "spin");
        let apart = lease.release();
        assert!((64 << 20..200 << 20).contains(&apart.peak_bytes) && apart.cpu_seconds >= Some(0.29), "{apart:?}");
    }

    fn a_release_or_a_crash_ends_a_daemon_and_a_hook_that_hangs_pins_nothing() {
        place_apart();
        let engine = hasty(|config| config.settings.hook_timeout = Duration::from_secs(2));
        for command in ["", "abort", "in-hook hang"] {
            let lease = fragile(&engine);
            let daemon = probe(&lease, DAEMON).trim().parse().unwrap();
            assert!(is_running(daemon));
            _ = attempt(&lease, command);
            let report = lease.release();
            assert_eq!((report.outcome, status_line(daemon, "State:")), (Outcome::Unloaded, None), "{command}");
            assert_eq!(report.to_string().contains("timed-out"), command == "in-hook hang");
        }
    }

    fn a_warden_that_is_killed_takes_its_guest_along() {
        let lease = fragile(&apart());
        let guest = guest_of(&lease);
        send(warden_of(guest), Signal::KILL);
        eventually(|| !is_running(guest));
        assert_ended(lease, Crash::Signal(libc::SIGKILL));
    }

    fn a_guest_has_none_of_the_hosts_descriptors_or_its_own_variables() {
        let inheritable = rustix::io::dup(fs::File::create(scratch().join("secret")).unwrap()).unwrap();
        let lease = fragile(&apart());
        for process in [guest_of(&lease), warden_of(guest_of(&lease))] {
            let targets = fs::read_dir(format!("/proc/{process}/fd")).unwrap().flatten();
            let mut targets = targets.filter_map(|entry| fs::read_link(entry.path()).ok());
            assert!(!targets.any(|target| target.ends_with("secret")), "{inheritable:?}");
        }
        let variables = probe(&lease, "shell env");
        assert!(variables.contains("UNMOOR_FIXTURE_LOG") && !variables.contains("UNMOOR_ISOLATED"));
    }

    fn a_guest_that_writes_to_the_hosts_sockets_is_ended() {
        let lease = fragile(&apart());
        assert_contains(attempt(&lease, "babble").unwrap_err(), &["`fragile` was ended because it sent"]);
    }

    fn a_guest_that_has_no_descriptor_for_another_thread_refuses_its_call_and_goes_on() {
        let lease = fragile(&apart());
        let handle = lease.get::<dyn Probe>().unwrap();
        let guest = Pid::from_raw(guest_of(&lease) as i32);
        let on_a_new_thread = || thread::scope(|scope| scope.spawn(|| handle.run("")).join().unwrap());
        let usual = getrlimit(Resource::Nofile);
        prlimit(guest, Resource::Nofile, Rlimit { current: Some(0), ..usual }).unwrap();
        assert_contains(on_a_new_thread().unwrap_err(), &["no thread or descriptor left"]);
        prlimit(guest, Resource::Nofile, usual).unwrap();
        assert_eq!(on_a_new_thread(), Ok(String::new()));
        let first_call = thread::scope(|scope| scope.spawn(|| handle.run("abort")).join().unwrap());
        assert_contains(first_call.unwrap_err(), &["SIGABRT"]);
    }

    fn a_cached_guest_has_its_peak_in_each_report_and_its_latest_usage_while_it_is_stopped() {
        place_apart();
        let engine = Engine::new(config().cache(true));
        let lease = fragile(&engine);
        let guest = guest_of(&lease);
        probe(&lease, "grow 64");
        let report = engine.release(lease);
        assert!(report.outcome == Outcome::Cached && report.peak_bytes > 64 << 20, "{report:?}");

        let usage = || engine.status().loaders[0].usage;
        let running = usage();
        send(guest, Signal::STOP);
        let stopped = [usage(), usage()];
        send(guest, Signal::CONT);
        assert_eq!((running == Default::default(), stopped), (false, [running; 2]));
    }

    fn a_host_that_ignores_its_children_still_learns_the_signal() {
        host::ignore(libc::SIGCHLD);
        let lease = fragile(&apart());
        assert_contains(attempt(&lease, "segfault").unwrap_err(), &["SIGSEGV"]);
    }

    fn a_forked_host_leaves_its_parents_guests_alone() {
        let lease = apart().acquire("job", ["plain"]).unwrap();
        let handle = lease.get::<dyn Probe>().unwrap();
        assert!(host::in_child(|| matches!(handle.run(""), Err(CallError::Revoked { .. })) && lease.loader().kill()));
        assert_eq!(handle.run(""), Ok("1".to_owned()));
    }

    fn a_connector_or_its_parent_can_ask_for_a_process() {
        let engine = engine();
        let lease = engine.acquire("job", ["apart", "plain"]).unwrap();
        assert_eq!(lease.get_from::<dyn Probe>("apart").unwrap().run(""), Ok(guest_of(&lease).to_string()));
        assert_eq!((lease.release().outcome, events()), (Outcome::Unloaded, vec!["plain-first".into(), "plain-last".into()]));

        fs::copy(fixture("pool-user"), scratch().join("libpool_user.so")).unwrap();
        fs::copy(fixture("apart"), scratch().join("libpruner.so")).unwrap();
        assert!(engine.acquire("job", [scratch().join("libpool_user.so")]).unwrap().loader().is_isolated());
    }

    fn each_process_loads_the_parents_for_itself_and_releases_them_after_their_children() {
        let engine = apart();
        let leases = ["a", "b"].map(|job| engine.acquire(job, ["pool-user"]).unwrap());
        for lease in &leases {
            probe(lease, "work");
        }
        assert_eq!(threads_named("pool-pruner"), 2);
        let seen = engine.status().loaders.into_iter().map(|status| (status.process, status.usage.threads));
        assert_eq!(Vec::from_iter(seen), leases.each_ref().map(|lease| (Some(guest_of(lease)), 2)));
        for lease in leases {
            let hooks = lease.release().hooks;
            assert_eq!(Vec::from_iter(hooks.iter().map(|hook| &hook.connector)), ["pool-user", "pool-user", "pruner"]);
        }

        let host = Host::default();
        let plan = |name: &str| Plan::new(name).with(host.trust(fixture(name)).unwrap());
        let parent = host.load(plan("pruner")).unwrap();
        let child = host.load(plan("pool-user").under(parent).isolated(Limits::default())).unwrap();
        probe(&child, "work");
        assert_eq!(child.release().hooks.len(), 3);
    }

    fn a_cached_loader_that_has_crashed_is_replaced_and_a_job_with_a_limit_shares_none() {
        place_apart();
        let engine = Engine::new(config().cache(true));
        let first = guest_of(&fragile(&engine));
        assert_eq!(guest_of(&fragile(&engine)), first);
        let limited = fragile(&engine.isolated(Limits::default().time(PATIENCE)));
        assert_ne!(guest_of(&limited), first);
        assert_eq!(engine.release(limited).outcome, Outcome::Unloaded);

        let lease = fragile(&engine);
        attempt(&lease, "abort").unwrap_err();
        assert_eq!(engine.release(lease).to_string(), "unloaded\n  its process crashed with signal 6 (SIGABRT)");
        assert_eq!(attempt(&fragile(&engine), ""), Ok(String::new()));
        eventually(|| engine.status().loaders.len() == 1);
    }

    fn a_cached_loader_that_has_crashed_is_loaded_again_from_its_old_file_while_the_new_one_is_broken() {
        place_apart();
        let engine = Engine::new(config().cache(true));
        let [path, staged] = ["libfragile.so", "staged"].map(|name| scratch().join(name));
        fs::copy(fixture("fragile"), &path).unwrap();
        let job = |command| attempt(&engine.acquire("job", [&path]).unwrap(), command);
        job("").unwrap();
        fs::write(&staged, "broken").and_then(|()| fs::rename(&staged, &path)).unwrap();
        job("abort").unwrap_err();
        job("").unwrap();
        eventually(|| engine.loaders().len() == 1);
        assert_eq!((job(""), engine.counters().loads), (Ok(String::new()), 2));
    }

    fn a_request_to_stop_that_reaches_every_process_is_left_to_the_host() {
        let lease = fragile(&apart());
        for signal in [Signal::TERM, Signal::INT] {
            send(guest_of(&lease), signal);
            send(warden_of(guest_of(&lease)), signal);
        }
        assert_eq!(probe(&lease, "shell sh -c 'kill $$; echo ignored'; echo done"), "done\n");
        assert_eq!(lease.release().crash, None);
    }

    fn a_symbol_is_refused_by_name() {
        let library = native("exports.c", &scratch(), "libexports.so", &["-shared"]);
        let lease = apart().acquire("job", [PlainLibrary::new(library)]).unwrap();
        let refusal = lease.symbol::<unsafe extern "C" fn()>("native_work").unwrap_err();
        assert_contains(refusal, &["`native_work`", "`exports`", "a process of its own"]);
    }

    fn an_object_that_another_job_keeps_is_revoked_at_the_release() {
        let engine = apart();
        let [keeper, owner] = ["shop", "plain"].map(|name| engine.acquire(name, [name]).unwrap());
        keeper.get::<dyn Shop>().unwrap().keep(owner.get().unwrap()).unwrap();
        assert_eq!([owner, keeper].map(|lease| lease.release().outcome), [Outcome::Unloaded; 2]);
        assert_contains(events().last().unwrap(), &["its connector was released"]);
    }

    fn large_data_is_copied_once_is_passed_on_in_place_and_outlives_its_process() {
        let engine = apart();
        let [maker, keeper] = ["maker", "keeper"].map(|job| engine.acquire(job, ["store", "records"]).unwrap());
        let (buffer, _): (Bytes, _) = maker.get::<dyn Store>().unwrap().make(1 << 20).unwrap();
        assert_eq!(maker.release().outcome, Outcome::Unloaded);
        let only = regions(std::process::id());
        assert_eq!((only.len(), &buffer), (1, &Bytes::from(vec![7; 1 << 20])));

        keeper.get::<dyn Store>().unwrap().keep(buffer.slice(64..)).unwrap();
        let numbers = Int64Array::new(arrow_buffer::ScalarBuffer::new(buffer.into(), 0, 1 << 17), None);
        let batch = RecordBatch::try_from_iter([("n", std::sync::Arc::new(numbers.slice(1, numbers.len() - 1)) as ArrayRef)]);
        keeper.get::<dyn Writer>().unwrap().write(Batch(batch.unwrap())).unwrap().unwrap();
        assert_eq!(regions(guest_of(&keeper)), [only.clone(), only].concat());
    }

    fn a_host_that_is_a_library_can_isolate_too() {
        let run_job = host::plain_library(&fixture("library"));
        assert_eq!(run_job(fixture("apart").to_str().unwrap()), 1);
    }

    fn a_root_that_can_never_go_advises_a_process() {
        let engine = hasty(|_| ());
        let calls = unmoor_tests::build::with_static("calls.c", &scratch(), &[]);
        assert_contains(cycle(&engine, &calls, "putenv"), &["pinned", "`isolation = process`"]);
        assert!(!cycle(&engine, "no-wait", "linger").needs_isolation);
        assert_eq!(cycle(&engine.isolated(Limits::default()), &calls, "putenv").to_string(), "unloaded");
    }
}
