//! Each image has its own copy of the shared libraries that it links or opens.

use std::collections::VecDeque;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use unmoor_fixtures::host;
use unmoor_tests::build::{compile, native, unmoor, variant, with_shared, with_static};
use unmoor_tests::process::scratch;
use unmoor_tests::{assert_contains, in_both_modes, or_skip, run};

use crate::overlap::unload_and_carry_on;
use crate::*;

const BESIDE: &str = "-Clink-arg=-Wl,-rpath,$ORIGIN";

/// `counter.c` as `libcounter.so`, which says `name`.
fn counter(folder: &Path, name: &str, flags: &[&str]) -> PathBuf {
    let name = format!("-DNAME=\"{name}\"");
    // A new file, as a package manager makes.
    _ = fs::remove_file(folder.join("libcounter.so"));
    native(
        "counter.c",
        folder,
        "libcounter.so",
        &[&["-shared", &name], flags].concat(),
    )
}

/// `user.c` as `libuser.so`, linked against the counter beside it.
fn user(folder: &Path) -> PathBuf {
    let search = format!("-L{}", folder.display());
    native(
        "user.c",
        folder,
        "libuser.so",
        &["-shared", &search, "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lcounter"],
    )
}

/// The `native` fixture, linked against these libraries beside it.
fn linking(folder: &Path, libraries: &str, flags: &[&str]) -> PathBuf {
    let link = format!("-Clink-args=-L{} -Wl,--no-as-needed {libraries}", folder.display());
    let link = [&*link, BESIDE, "-Clink-arg=-Wl,--allow-shlib-undefined"];
    variant("native", folder, &[&link, flags].concat())
}

/// The `native` fixture with `tls.c`.
fn with_openssl(folder: &Path) -> Option<PathBuf> {
    let found = Command::new("pkg-config")
        .arg("openssl >= 3")
        .status()
        .is_ok_and(|status| status.success());
    or_skip(found.then_some(()).ok_or("pkg-config does not find OpenSSL 3"))?;
    Some(with_static("tls.c", folder, &["-lssl", "-lcrypto"]))
}

/// Keeps three jobs alive, each of which has to give these answers, and looks for what is left.
#[track_caller]
fn assert_overlaps(connector: &Path, library: &str, script: &[(&str, &str)]) {
    let engine = engine();
    let mut live = VecDeque::new();
    let mut quarantines = Vec::new();
    let before = (maps().matches(library).count(), footprint().descriptors);
    for job in 0..8 {
        live.push_back(engine.acquire(&job.to_string(), [connector]).unwrap());
        if live.len() > 3 {
            quarantines.push(unload_and_carry_on(&engine, live.pop_front().unwrap()));
        }
        for (command, answer) in script {
            assert_eq!(probe(live.back().unwrap(), command), *answer, "job {job}: {command}");
        }
    }
    assert_contains(maps(), &[&format!("unmoor:native+{library}")]);
    for lease in live {
        quarantines.push(unload_and_carry_on(&engine, lease));
    }
    engine.shutdown(PATIENCE);
    let after = footprint();
    assert_eq!(
        (maps().matches(library).count(), after.descriptors, after.copies),
        (before.0, before.1, 0)
    );
}

#[test]
fn constructors_and_finalisers_run_in_the_linkers_order_for_each_job() {
    let folder = tempfile::tempdir().unwrap();
    counter(folder.path(), "counter", &[]);
    user(folder.path());
    let connector = linking(folder.path(), "-lcounter -luser", &[]);
    let printed = run(bare_host()
        .arg(connector)
        .args(["work", "exit after work"])
        .env("UNMOOR_FIXTURE_LOUD", "1"));
    let job = "counter starts, user ends at 2, counter ends, counter destroys its statics, ";
    assert_eq!(printed, format!("{job}work: 1, swept 0, unloaded\n{job}"));
}

#[test]
fn a_host_that_links_the_same_libraries_keeps_its_own_and_its_stand_ins_apply() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let Some(tls) = with_openssl(folder) else { return };
    let counter = counter(folder, "counter", &[]);
    let own = native("interposer.c", folder, "own.o", &["-c", "-fPIE"]);
    let link = format!(
        "-Clink-args={} -Wl,--no-as-needed {} -lssl -lcrypto -lstdc++ -Wl,--allow-shlib-undefined",
        own.display(),
        counter.display()
    );
    let host = compile(
        "hosts/bare.rs",
        folder.join("bare"),
        &[&link, "-Clink-arg=-Wl,--export-dynamic-symbol=getppid"],
    );
    // On Arm a position-independent program has no copy of `environ`.
    assert!(IS_ARM || run(Command::new("readelf").arg("-rW").arg(&host)).contains("R_X86_64_COPY"));
    let answers = |connector: PathBuf, commands: &[&str]| -> Vec<String> {
        let printed = run(Command::new(&host).arg(connector).args(commands));
        assert_eq!(printed.matches("unloaded").count(), commands.len(), "{printed}");
        printed
            .lines()
            .map(|line| line.split([' ', ',']).nth(1).unwrap().to_owned())
            .collect()
    };
    assert_eq!(answers(tls, &["work", "provider", "work"]), ["0"; 3]);
    let commands = ["work", "work", "parent", "environ"];
    assert_eq!(
        answers(linking(folder, "-lcounter", &[]), &commands),
        ["1", "1", "4242", "1"]
    );
    assert_eq!(
        answers(with_static("exceptions.cpp", folder, &["-lstdc++"]), &["work", "work"]),
        ["1"; 2]
    );
}

#[test]
fn inspect_lists_the_libraries_and_what_a_vouched_one_needs_is_shared() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    counter(folder, "counter", &[]);
    fs::rename(user(folder), folder.join("libnative.so")).unwrap();
    let inspect = |connector| run(unmoor().arg("inspect").arg(connector));
    let both = "-lnative -lcounter";
    assert_contains(
        inspect(linking(folder, both, &[])),
        &["libnative.so (private), libcounter.so (private)"],
    );

    let vouching = linking(folder, both, &["--cfg=vouched"]);
    assert_contains(
        run(bare_host().arg(&vouching).arg("work")),
        &["pinned", "libnative.so, which is shared, needs it"],
    );
    assert_contains(inspect(vouching), &["libnative.so (shared), libcounter.so (shared)"]);
}

#[test]
fn gdb_breaks_in_a_private_library_and_names_its_caller() {
    let folder = tempfile::tempdir().unwrap();
    let connector = with_static("exceptions.cpp", folder.path(), &["-lstdc++"]);
    let Some(mut gdb) = crate::debugging::gdb(&["set breakpoint pending on", "break __cxa_throw", "run", "backtrace"])
    else {
        return;
    };
    gdb.arg("--args")
        .arg(output().join("examples/bare"))
        .arg(connector)
        .arg("work");
    assert_contains(
        run(&mut gdb),
        &["in __cxa_throw", "exceptions.cpp:", "connectors/native.rs:"],
    );
}

in_both_modes! {
    fn jobs_that_overlap_make_tls_connections_with_the_systems_openssl() {
        let Some(connector) = with_openssl(&scratch()) else { return };
        assert_overlaps(&connector, "libcrypto", &[("work", "0"), ("provider", "0"), ("work", "0")]);
    }

    fn cpp_throws_and_keeps_thread_locals_and_statics_of_its_own() {
        assert_overlaps(&with_static("exceptions.cpp", &scratch(), &["-lstdc++"]), "libstdc++", &[("work", "1"), ("work", "2")]);
    }

    fn a_copy_is_not_the_hosts_and_the_host_does_not_find_it() {
        let flags = ["-Wl,-soname,libcounter.so,-z,nodelete"];
        let library = counter(&scratch(), "counter", &flags);
        let connector = linking(&scratch(), "-lcounter", &[]);
        let engine = engine();
        let lease = engine.acquire("job", [&connector]).unwrap();
        assert!(!host::has_library(Path::new("libcounter.so")) && !host::has_library(&library));
        assert_unloaded(&engine.release(lease));
        engine.shutdown(PATIENCE);
        host::load_globally(&library);
        assert_overlaps(&connector, "libcounter", &[("work", "1"), ("work", "2")]);
    }

    fn what_a_library_leaves_is_swept() {
        counter(&scratch(), "counter", &[]);
        let report = cycle(&engine(), linking(&scratch(), "-lcounter", &[]), "leave");
        assert_unloaded(&report);
        assert!(report.swept.descriptors == 1 && report.swept.malloc_bytes >= 100_000, "{report:?}");
    }

    fn a_search_for_the_next_symbol_goes_as_in_a_plain_library() {
        let folder = scratch();
        let search = format!("-L{}", scratch().display());
        let link = |name, flags: &[&str]| {
            native("chain.c", &folder, name, &[&["-shared", &search, "-Wl,--no-as-needed,-rpath,$ORIGIN"], flags].concat())
        };
        link("libthird.so", &["-DDIGIT=3"]);
        link("libsecond.so", &["-DDIGIT=2", "-lthird"]);
        let plain = host::plain_library(&link("libfirst.so", &["-DDIGIT=1", "-lsecond"]));
        let lease = engine().acquire("job", [linking(&folder, "-lfirst", &[])]).unwrap();
        for command in ["chain", "+native_work", "=native_work", "+link_name", "+malloc", "=malloc", "+none", "=none"] {
            assert_eq!(probe(&lease, command), plain(command).to_string(), "{command}");
        }
        assert_eq!(plain("chain"), 321);
        assert_unloaded(&lease.release());
    }

    fn a_call_that_pins_names_the_library_that_made_it() {
        let connector = with_shared("calls.c", &scratch(), &[]);
        assert_pinned(&cycle(&engine(), &connector, "on_exit"), RootKind::Call, &["its library libnative.so called `on_exit`", "from a parent"]);
        assert_pinned(&cycle(&engine(), &connector, "popen"), RootKind::Call, &["its library libnative.so made with `popen`"]);
    }

    fn a_librarys_thread_is_a_root_under_its_name() {
        let report = cycle(&hasty(|_| ()), with_shared("spawner.c", &scratch(), &[]), "work");
        assert_pinned(&report, RootKind::Thread, &["native.rs:", "by the library libnative.so", "RetireIdleThreads"]);
        assert_eq!(report.roots.len(), 1);
    }

    fn a_library_that_cannot_be_copied_is_shared_and_the_root_says_why() {
        native("static_tls.c", &scratch(), "libtls.so", &["-shared", "-DSIZE=8"]);
        let report = cycle(&engine(), linking(&scratch(), "-ltls", &[]), "work");
        assert_pinned(&report, RootKind::Library, &["libtls.so", "`initial-exec`", "from a parent", r#"`vouch = ["libtls.so"]`"#]);
    }

    fn an_upgraded_library_is_in_the_next_job_and_a_running_one_is_unharmed() {
        let library = counter(&scratch(), "counter", &[]);
        let engine = engine();
        let connector = linking(&scratch(), "-lcounter", &[]);
        let running = engine.acquire("running", [&connector]).unwrap();
        engine.release(engine.acquire("kept", [&connector]).unwrap());
        fs::write(&library, "").unwrap();
        assert_eq!(probe(&running, "work"), "1");
        assert_contains(engine.acquire("cut", [&connector]).unwrap_err(), &["failed to load", "libcounter.so"]);
        counter(&scratch(), "counter", &["-Dgetppid=getpgrp"]);
        let next = engine.acquire("next", [&connector]).unwrap();
        assert_eq!(probe(&next, "parent"), rustix::process::getpgrp().to_string());
        engine.release(next);
        assert_unloaded(&engine.release(running));
        engine.shutdown(PATIENCE);
        assert!(!maps().contains("libcounter"));
    }

    fn a_library_that_is_opened_is_private_too_and_one_under_any_name() {
        let library = counter(&scratch(), "counter", &[]);
        std::os::unix::fs::symlink(&library, scratch().join("liblink.so")).unwrap();
        user(&scratch());
        let connector = with_static("opener.c", &scratch(), &[BESIDE]);
        let by_path = format!("open {}", library.display());
        host::load_globally(&library);
        let failures = [("loaded libcounter.so", "-3"), ("open libnone.so", "-2"), ("now libcounter.so", "-2")];
        let names = [("close libcounter.so", "1"), ("open liblink.so", "2"), (&by_path, "3"), ("loaded $ORIGIN/libcounter.so", "4")];
        assert_overlaps(&connector, "libcounter", &[&failures[..], &names, &[("open libuser.so", "5")]].concat());
        assert_overlaps(&connector, "libcounter", &[("race libuser.so", "4"), ("race libcounter.so", "8")]);
    }

    fn a_library_that_is_opened_as_global_is_so_only_within_its_image() {
        counter(&scratch(), "counter", &[]);
        native("user.c", &scratch(), "libunlinked.so", &["-shared"]);
        let script = [("default", "-1"), ("global libcounter.so", "1"), ("default", "2"), ("now libunlinked.so", "3")];
        assert_overlaps(&with_static("opener.c", &scratch(), &[BESIDE]), "libcounter", &script);
    }

    fn plugins_share_their_openers_symbols_from_its_constructors_on() {
        for name in ["libearly.so", "liblate.so"] {
            native("plugins.cpp", &scratch(), name, &["-shared", "-DPLUGIN"]);
        }
        let script = [("early", "111"), ("liblate.so", "122"), ("program", "100")];
        assert_overlaps(&with_shared("plugins.cpp", &scratch(), &[]), "libearly", &script);
    }

    fn names_that_glibc_has_too_are_the_librarys_own() {
        let rename = "-Dcounter_next=svc_register";
        let search = format!("-L{}", scratch().display());
        fs::rename(counter(&scratch(), "counter", &[rename]), scratch().join("libutil.so")).unwrap();
        native("user.c", &scratch(), "libuser.so", &["-shared", rename, &search, "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lutil"]);
        let script = [("open libuser.so", "1"), ("open libuser.so", "2")];
        assert_overlaps(&with_static("opener.c", &scratch(), &[BESIDE]), "libutil", &script);
    }

    fn a_librarys_own_version_of_a_function_that_is_wrapped_is_the_one_that_is_called() {
        let rename = "-Dcounter_next=regcomp";
        let search = format!("-L{}", scratch().display());
        counter(&scratch(), "counter", &[rename]);
        native("user.c", &scratch(), "libuser.so", &["-shared", rename, &search, "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lcounter"]);
        assert_overlaps(&with_static("opener.c", &scratch(), &[BESIDE]), "libcounter", &[("open libuser.so", "1")]);
    }

    fn a_library_that_fails_to_open_pins_nothing_and_a_new_file_is_a_new_library() {
        let connector = with_static("opener.c", &scratch(), &[BESIDE]);
        let library = counter(&scratch(), "counter", &[]);
        user(&scratch());
        fs::remove_file(&library).unwrap();
        let engine = engine();
        let lease = engine.acquire("job", [connector]).unwrap();
        assert_eq!(probe(&lease, "open libuser.so"), "-2");
        // As a file that was deleted and one that got its inode would be.
        let mut file = counter(&scratch(), "counter", &[]);
        for name in ["libone.so", "libtwo.so"] {
            fs::rename(&file, scratch().join(name)).unwrap();
            file = scratch().join(name);
            fs::write(&file, [fs::read(&file).unwrap(), vec![0]].concat()).unwrap();
            assert_eq!(probe(&lease, &format!("open {name}")), "1");
        }
        assert_unloaded(&engine.release(lease));
    }

    fn too_few_descriptors_for_the_copies_is_an_error_that_loses_nothing() {
        let (Some(connector), engine) = (with_openssl(&scratch()), engine()) else { return };
        let open = footprint().descriptors;
        let mut results = Vec::new();
        for room in 1..12 {
            let before = host::limit(libc::RLIMIT_NOFILE, open + room);
            let loaded = engine.acquire("job", [&connector]);
            host::limit(libc::RLIMIT_NOFILE, before);
            results.push(loaded.is_ok());
            match loaded {
                Ok(lease) => assert_unloaded(&engine.release(lease)),
                Err(error) => assert_contains(error, &["Too many open files"]),
            }
            assert_eq!(footprint().descriptors, open);
        }
        assert!(results.contains(&true) && results.contains(&false));
    }
}
