//! Images that are reset in place. Most other tests of this suite also run in that mode.

use std::path::PathBuf;
use std::sync::mpsc;
use std::{fs, thread};

use unmoor_engine::{Footprint, PlainLibrary};
use unmoor_fixtures::host;
use unmoor_tests::build::{native, unmoor};
use unmoor_tests::process::scratch;
use unmoor_tests::{assert_contains, isolated};

use crate::plain::number as call;
use crate::*;

/// The connector, its own library and libstdc++, by the kernel's count.
const FILES: u64 = 3;

/// `fresh.cpp` and its private library, in new files.
fn build(flags: &[&str]) -> PathBuf {
    let folder = scratch();
    let common = [
        "-shared",
        "-Wl,--no-as-needed",
        "-Wl,-rpath,$ORIGIN",
        "-mtls-dialect=gnu",
    ];
    let build = |name: &str, more: &[&str]| {
        let built = native("fresh.cpp", &folder, "new.so", &[&common, more, flags].concat());
        fs::rename(built, folder.join(name)).unwrap();
    };
    build("libinner.so", &["-DINNER"]);
    build("libfresh.so", &[&format!("-L{}", folder.display()), "-linner"]);
    folder.join("libfresh.so")
}

fn resetting() -> Engine {
    Engine::new(config().reset(true))
}

/// Runs one job, which has to find all fresh, and returns why its image was not reset.
#[track_caller]
fn job(engine: &Engine, library: &Path, function: &str) -> Option<String> {
    let lease = engine.acquire("job", [PlainLibrary::new(library)]).unwrap();
    assert_eq!(call(&lease, function), 0);
    let report = engine.release(lease);
    assert_eq!(
        (report.outcome, report.resets.len()),
        (Outcome::Unloaded, 1),
        "{report}"
    );
    report.resets[0].obstacle.clone()
}

fn mapped_files() -> u64 {
    Footprint::of(std::process::id()).unwrap().images
}

isolated! {
    fn the_next_job_has_the_same_mapping_and_nothing_of_the_last_on_any_thread() {
        let engine = resetting();
        let library = build(&[]);
        let (leases, arriving) = mpsc::channel::<Lease>();
        let (answer, answers) = mpsc::channel();
        let lasting_thread = thread::spawn(move || {
            for lease in arriving {
                let both = [call(&lease, "fresh_use"), call(&lease, "fresh_use")];
                answer.send((both, lease)).unwrap();
            }
        });
        assert_eq!(job(&engine, &library, "fresh_use"), None);
        let code = || Vec::from_iter(maps().lines().filter(|line| line.contains("r-xp")).map(str::to_owned));
        let before = code();
        for _ in 0..3 {
            leases.send(engine.acquire("job", [PlainLibrary::new(&library)]).unwrap()).unwrap();
            let (both, lease) = answers.recv().unwrap();
            assert_eq!(both, [0, 0b11_1111_1111]);
            assert_contains(engine.release(lease), &["unloaded (reset in place: fresh)"]);
            for function in ["fresh_use", "fresh_use_by_name"] {
                assert_eq!(job(&engine, &library, function), None);
            }
            assert_eq!((mapped_files(), &code()), (FILES, &before));
        }
        assert_eq!(engine.counters().resets, 10);
        drop(leases);
        lasting_thread.join().unwrap();
    }

    fn a_thread_local_is_fresh_when_the_linker_shows_it_before_its_first_use() {
        let engine = resetting();
        let library = PlainLibrary::new(build(&[]));
        for function in [["fresh_use_by_name"; 3], ["fresh_use_by_list"; 3], ["fresh_use_by_info"; 3]].concat() {
            let lease = engine.acquire("job", [&library]).unwrap();
            assert_eq!(call(&lease, function), 0, "{function}");
            assert_eq!(call(&lease, "fresh_list_on_new_thread"), 0);
            // The releasing thread wipes its own.
            thread::scope(|scope| _ = scope.spawn(|| engine.release(lease)));
        }
        assert_eq!(engine.counters().resets, 9);
    }

    fn jobs_that_overlap_have_an_image_each() {
        let engine = resetting();
        let library = PlainLibrary::new(build(&[]));
        for _ in 0..3 {
            let leases = ["a", "b", "c"].map(|job| engine.acquire(job, [&library]).unwrap());
            assert_eq!(leases.each_ref().map(|lease| call(lease, "fresh_use")), [0; 3]);
            for lease in leases {
                engine.release(lease);
            }
            assert_eq!(mapped_files(), 3 * FILES);
        }
    }

    fn by_default_and_for_a_shared_loader_nothing_stays_mapped() {
        let library = PlainLibrary::new(build(&[]));
        let engine = engine();
        let report = engine.release(engine.acquire("job", [&library]).unwrap());
        assert_eq!((report.resets.len(), mapped_files()), (0, 0));
        let caching = Engine::new(config().reset(true).cache(true));
        caching.release(caching.acquire("job", [&library]).unwrap());
        assert_eq!(mapped_files(), FILES);
        let report = caching.evict([&library]).unwrap().wait(PATIENCE).unwrap();
        assert_eq!((report.resets.len(), mapped_files()), (0, 0));
    }

    fn an_image_that_cannot_be_reset_is_unloaded_and_the_report_says_why() {
        let engine = resetting();
        for (flag, function, why) in [
            ("-O1", "fresh_protect", "changed the mapping"),
            ("-O1", "fresh_move", "changed the mapping"),
            ("-DRAW", "fresh_protect_unseen", "changed the mapping"),
            ("-DLARGE", "fresh_use", "8 MiB"),
            ("-mtls-dialect=gnu2", "fresh_use", "descriptors"),
            ("-Wl,--undefined=dlopen", "fresh_use", "may open other libraries"),
            ("-DCHOOSING=block = (int *)calloc(1, 4)", "fresh_use_chosen", "the linker has called"),
            ("-DCHOOSING=signal(SIGUSR1, [](int) {})", "fresh_use_chosen", "the linker has called"),
        ] {
            let library = build(&[flag]);
            for _ in 0..2 {
                assert_contains(job(&engine, &library, function).expect(flag), &[why]);
                assert_eq!(mapped_files(), 0);
            }
        }
        // A raw system call that could be any is no obstacle by itself.
        assert_eq!(job(&engine, &build(&["-DRAW"]), "fresh_use"), None);
        assert_eq!(job(&engine, &build(&["-DCHOOSING="]), "fresh_use_chosen"), None);
    }

    fn reset_images_count_against_the_limit_follow_upgrades_and_go_at_shutdown() {
        let library = build(&[]);
        let engine = resetting();
        assert_eq!(job(&engine, &library, "fresh_use"), None);
        let with_image = engine.status().kept_bytes;
        drop(engine);
        let cramped = hasty(|config| {
            config.settings.reset = true;
            config.settings.max_kept_bytes = with_image - 300_000;
        });
        assert_contains(job(&cramped, &library, "fresh_use").unwrap(), &["no room"]);
        assert_eq!((mapped_files(), footprint().copies), (0, FILES));
        drop(cramped);

        let engine = resetting();
        let old = engine.acquire("old", [PlainLibrary::new(&library)]).unwrap();
        assert_eq!(job(&engine, &library, "fresh_use"), None);
        build(&["-O1"]);
        assert_eq!(job(&engine, &library, "fresh_use"), None);
        assert_contains(engine.release(old), &["its file has been replaced"]);
        assert_eq!(mapped_files(), FILES);
        engine.shutdown(PATIENCE);
        assert_eq!((mapped_files(), footprint().copies), (0, 0));
    }

    fn an_image_that_somebody_has_opened_since_its_reset_serves_no_job() {
        let library = build(&[]);
        let engine = resetting();
        assert_eq!(job(&engine, &library, "fresh_use"), None);
        let descriptors = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
        let is_copy = |path: &PathBuf| fs::read_link(path).is_ok_and(|to| to.to_string_lossy().contains("unmoor:fresh "));
        let let_go = host::hold_library(&Vec::from_iter(descriptors.filter(is_copy))[0]);
        assert_eq!((job(&engine, &library, "fresh_use"), mapped_files()), (None, 2 * FILES));
        let_go();
        assert_eq!(mapped_files(), FILES);
    }

    fn a_forked_child_does_not_take_its_parents_image() {
        let library = PlainLibrary::new(build(&["-DCHOOSING="]));
        let engine = resetting();
        let linked_at = || {
            let lease = engine.acquire("job", [&library]).unwrap();
            let moment = call(&lease, "fresh_linked_at");
            engine.release(lease);
            moment
        };
        let first = linked_at();
        assert!(host::in_child(|| linked_at() != first && mapped_files() == FILES));
        assert_eq!(linked_at(), first);
    }

    fn even_a_short_check_runs_its_cycles_on_images_that_were_reset() {
        let mut check = unmoor();
        check.arg("check").arg(build(&["-DCHOOSING="]));
        check.args(["--call=fresh_tell_link", "--reset", "--cycles=12", "--overlap=1"]);
        let output = check.output().unwrap();
        let told = String::from_utf8_lossy(&output.stderr);
        let links = Vec::from_iter(told.lines().filter(|line| line.starts_with("linked at")));
        let reuses = links.array_windows().filter(|[last, next]| last == next).count();
        assert_eq!((output.status.code(), reuses), (Some(0), 11), "{output:?}");
    }
}

#[test]
fn a_check_resets_on_request_and_says_so() {
    let (status, findings) = check("trivial", &["--reset", "--cycles=300"], "");
    assert_eq!((status, &findings["verdict"]), (Some(0), &"clean".into()), "{findings}");
    assert_eq!(findings["resets"], serde_json::json!([{ "connector": "trivial" }]));
}
