//! Libraries that know nothing of Unmoor, as connectors.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use arrow_array::cast::AsArray;
use arrow_array::ffi::FFI_ArrowArray;
use arrow_array::types::Int64Type;
use unmoor_engine::{ConnectorSpec, HookResult, PlainLibrary};
use unmoor_records::arrow_schema::DataType;
use unmoor_spi::LookupError;
use unmoor_tests::build::{compile, native, unmoor, with_static};
use unmoor_tests::process::{events, scratch};
use unmoor_tests::{assert_contains, in_both_modes, run};

use crate::*;

type Action = unsafe extern "C" fn();
type Number = unsafe extern "C" fn() -> c_int;
type Add = unsafe extern "C" fn(c_int) -> c_int;

/// `plain.c` as `libplain.so`, in a new file.
fn build(folder: &Path, version: u8, flags: &[&str]) -> PathBuf {
    let version = format!("-DVERSION={version}");
    let built = native("plain.c", folder, "new.so", &[&["-shared", &version], flags].concat());
    fs::rename(built, folder.join("libplain.so")).unwrap();
    folder.join("libplain.so")
}

fn plain() -> PlainLibrary {
    PlainLibrary::new(build(&scratch(), 1, &[]))
}

fn call(lease: &Lease, name: &str) {
    // SAFETY: the tests name functions that take no arguments.
    unsafe { lease.symbol::<Action>(name).unwrap()() }
}

fn add(lease: &Lease, number: c_int) -> c_int {
    // SAFETY: that is its signature.
    unsafe { lease.symbol::<Add>("plain_add").unwrap()(number) }
}

pub fn number(lease: &Lease, name: &str) -> c_int {
    // SAFETY: the tests name functions that have this signature.
    unsafe { lease.symbol::<Number>(name).unwrap()() }
}

fn version(lease: &Lease) -> c_int {
    number(lease, "plain_version")
}

in_both_modes! {
    fn a_plain_library_loads_only_on_request_and_each_job_has_its_own() {
        let engine = engine();
        let path = build(&scratch(), 1, &[]);
        assert_contains(engine.acquire("job", [&path]).unwrap_err(), &["is not a connector", "`PlainLibrary`"]);
        let library = PlainLibrary::new(&path);
        let [first, second] = ["first", "second"].map(|job| engine.acquire(job, [&library]).unwrap());
        assert_eq!((add(&first, 1), add(&second, 10), add(&first, 1), footprint().images), (1, 10, 2, 2));
        // SAFETY: that is the variable's type.
        assert_eq!(unsafe { second.symbol::<*const c_int>("plain_count").unwrap().read() }, 10);
        // Having loaded it as plain does not make it a connector.
        assert!(engine.acquire("first", [&path]).is_err());
        assert_eq!(engine.release(first).outcome, Outcome::Unloaded);
        assert_unloaded(&engine.release(second));
    }

    fn a_symbol_and_what_is_tied_hold_the_lease_to_their_very_end() {
        struct CallsWhenDropped(Action);
        impl Drop for CallsWhenDropped {
            fn drop(&mut self) {
                std::thread::sleep(Duration::from_millis(50));
                // SAFETY: it is tied.
                unsafe { self.0() }
            }
        }
        let engine = engine();
        let lease = engine.acquire("job", [plain().hook("plain_shutdown")]).unwrap();
        let loader = lease.loader();
        let flush = lease.symbol::<Action>("plain_flush").unwrap();
        let report = engine.release(lease);
        assert_eq!(report.outcome, Outcome::InUse);
        assert_contains(&report, &["unloading/plain.rs:"]);
        let object = unmoor_engine::Tied::lease(&flush).tie(CallsWhenDropped(*flush));
        drop(flush);
        assert_eq!(loader.lease_count(), 1);
        drop(object);
        assert_unloaded(&released(&loader));
        assert_eq!(events(), ["flush", "shutdown"]);
    }

    fn every_slice_of_an_imported_array_holds_the_lease() {
        let engine = engine();
        let library = native("arrays.c", &scratch(), "libarrays.so", &["-shared"]);
        let lease = engine.acquire("job", [PlainLibrary::new(library)]).unwrap();
        let loader = lease.loader();
        let export = lease.symbol::<unsafe extern "C" fn(*mut FFI_ArrowArray, *mut c_int)>("export_numbers").unwrap();
        let mut exported = FFI_ArrowArray::empty();
        let releases = std::sync::atomic::AtomicI32::new(0);
        // SAFETY: that is its signature, and it exports numbers of this type.
        let array = unsafe {
            export(&mut exported, releases.as_ptr());
            unmoor_records::import_array(exported, DataType::Int64, export).unwrap()
        };
        let slice = array.slice(1, 2);
        drop(array);
        assert_eq!(engine.release(lease).outcome, Outcome::InUse);
        assert_eq!(slice.as_primitive::<Int64Type>().values(), &[20, 30]);
        drop(slice);
        assert_unloaded(&released(&loader));
        assert_eq!(releases.into_inner(), 1);
    }

    fn only_the_images_own_symbols_are_found_and_namesakes_need_a_name() {
        let engine = engine();
        let library = plain();
        let lease = engine.acquire("job", [library.clone().named("other"), library]).unwrap();
        for name in ["malloc", "plain_missing", "plain\0add", ""] {
            let error = lease.symbol::<Action>(name).unwrap_err();
            assert!(matches!(error, LookupError::NotExported { .. }), "{name}: {error}");
        }
        assert_contains(lease.symbol::<Add>("plain_add").unwrap_err(), &["other and plain"]);
        let [one, other] = ["plain", "other"].map(|name| *lease.symbol_from::<Add>(name, "plain_add").unwrap() as usize);
        assert_ne!(one, other);
        assert_contains(lease.symbol_from::<Add>("third", "plain_add").unwrap_err(), &["`third`"]);
        assert_unloaded(&engine.release(lease));
    }

    fn its_thread_pins_it_until_a_hook_is_named_or_threads_are_retired() {
        let engine = hasty(|_| {});
        let started = plain().init("plain_start");
        let release = |library: PlainLibrary| engine.release(engine.acquire("job", [library]).unwrap());
        let report = release(started.clone().hook("plain_shutdown").hook("plain_flush"));
        assert_unloaded(&report);
        assert!(report.hooks.iter().all(|hook| hook.result == HookResult::Ok), "{report}");
        assert_eq!(events(), ["shutdown", "flush"]);
        let report = release(started.clone().retire_threads());
        assert_unloaded(&report);
        assert_eq!(report.retired.len(), 1);
        assert_pinned(&release(started), RootKind::Thread, &["plain.c:", "`--hook`", "`--retire-threads`"]);
    }

    fn a_function_that_is_missing_fails_the_load_before_any_code_runs() {
        let engine = engine();
        let library = plain().init("plain_flush");
        for (name, problem) in [("plain_stop", "no function `plain_stop`"), ("plain_count", "not a function"), ("abort", "no function")] {
            assert_contains(engine.acquire("job", [library.clone().hook(name)]).unwrap_err(), &[problem]);
        }
        assert_eq!((events().len(), footprint().images), (0, 0));
    }

    fn an_exception_from_a_named_hook_is_reported_and_the_next_hook_runs() {
        let engine = engine();
        let library = native("throwing.cpp", &scratch(), "libthrowing.so", &["-shared", "-DPLAIN"]);
        let lease = engine.acquire("job", [PlainLibrary::new(library).hook("throwing_shutdown"), plain().named("z").hook("plain_flush")]);
        let report = engine.release(lease.unwrap());
        assert_unloaded(&report);
        assert_contains(report, &["throwing: hook `throwing_shutdown`: failed: it threw an exception"]);
        assert_eq!(events(), ["flush"]);
    }

    fn an_exception_from_a_constructor_fails_the_load_and_one_from_a_finaliser_stops_nothing() {
        let engine = engine();
        let build = |at: &str| native("throwing.cpp", &scratch(), &format!("lib{at}.so"), &["-shared", "-DPLAIN", &format!("-DAT={at}")]);
        let error = engine.acquire("job", [PlainLibrary::new(build("constructor"))]).unwrap_err();
        assert_contains(error, &["libconstructor.so threw an exception"]);
        let lease = engine.acquire("job", [with_static("opener.c", &scratch(), &[])]).unwrap();
        for _ in 0..2 {
            assert_eq!(probe(&lease, "global $ORIGIN/libconstructor.so"), "-2");
        }
        assert_eq!(probe(&lease, "default"), "-1");
        assert_unloaded(&engine.release(lease));
        let lease = engine.acquire("job", [PlainLibrary::new(build("destructor"))]).unwrap();
        assert_unloaded(&engine.release(lease));
    }

    fn a_connector_beside_it_reaches_its_symbols_from_init_to_the_hooks() {
        let engine = engine();
        let library = plain().hook("plain_shutdown");
        let lease = engine.acquire("job", [ConnectorSpec::from("plain-helper"), library.into()]).unwrap();
        assert_eq!(add(&lease, 1), 6);
        probe(&lease, "give it a block");
        let report = engine.release(lease);
        assert_unloaded(&report);
        assert!(report.swept.malloc_bytes < 100_000, "{report:?}");
        assert_eq!(events(), ["sum=5", "sum=106", "shutdown"]);
        assert_contains(engine.acquire("alone", ["plain-helper"]).unwrap_err(), &["`plain_add`", "any `plain` in this loader"]);
    }

    fn memory_that_its_caller_frees_is_not_freed_again() {
        let engine = engine();
        let lease = engine.acquire("job", [plain()]).unwrap();
        let greeting = lease.symbol::<unsafe extern "C" fn() -> *mut c_char>("plain_greeting").unwrap();
        // SAFETY: that is its signature. The second block takes the place of the first, and would be wiped by a sweep.
        unsafe {
            libc::free(greeting().cast());
            let ours = libc::strdup(c"ours".as_ptr());
            drop(greeting);
            let report = engine.release(lease);
            assert_eq!(CStr::from_ptr(ours), c"ours");
            assert_unloaded(&report);
            assert!((5000..6000).contains(&report.swept.malloc_bytes), "{report:?}");
            assert_contains(report, &["malloc bytes were not swept", "`PlainLibrary::sweep_all`"]);
        }
        let lease = engine.acquire("job", [plain().sweep_all()]).unwrap();
        call(&lease, "plain_hoard");
        let report = engine.release(lease);
        assert!(report.swept.malloc_bytes >= 105_000 && report.unswept_bytes == 0, "{report:?}");
    }

    fn memory_from_before_its_first_symbol_was_taken_is_not_freed_again_either() {
        let engine = engine();
        let lease = engine.acquire("job", [plain().init("plain_prepare")]).unwrap();
        for name in ["plain_prepared", "plain_trimmed"] {
            // SAFETY: that is the signature of both, and their caller frees the result.
            unsafe { libc::free(lease.symbol::<unsafe extern "C" fn() -> *mut c_char>(name).unwrap()().cast()) };
        }
        let report = engine.release(lease);
        assert!(report.swept.malloc_bytes == 0 && report.unswept_bytes >= 25_000, "{report:?}");
    }

    fn a_stream_that_its_caller_may_have_closed_is_not_closed_again() {
        let engine = hasty(|_| {});
        let library = plain().init("plain_open");
        let report = engine.release(engine.acquire("job", [&library]).unwrap());
        assert_unloaded(&report);
        assert!(report.needs_sweep_all);
        let lease = engine.acquire("job", [library]).unwrap();
        // SAFETY: that is its signature, and its caller closes the result.
        unsafe { libc::fclose(lease.symbol::<unsafe extern "C" fn() -> *mut libc::FILE>("plain_opened").unwrap()()) };
        assert_pinned(&engine.release(lease), RootKind::Call, &["stream", "`PlainLibrary::sweep_all`"]);
    }

    fn neither_a_linker_flag_nor_its_own_dlopen_keeps_it() {
        let engine = engine();
        let library = PlainLibrary::new(build(&scratch(), 1, &["-Wl,-z,nodelete"]));
        let lease = engine.acquire("job", [library]).unwrap();
        call(&lease, "plain_pin_itself");
        assert_unloaded(&engine.release(lease));
    }

    fn in_cache_mode_it_is_shared_upgraded_and_evicted() {
        let engine = Engine::new(config().cache(true));
        let library = plain().hook("plain_shutdown");
        let job = |library: &PlainLibrary| {
            let lease = engine.acquire("job", [library]).unwrap();
            (version(&lease), add(&lease, 1), engine.release(lease).outcome)
        };
        assert_eq!([job(&library), job(&library)], [(1, 1, Outcome::Cached), (1, 2, Outcome::Cached)]);
        assert!(events().is_empty());
        build(&scratch(), 2, &[]);
        assert_eq!((job(&library), events().len()), ((2, 1, Outcome::Cached), 1));

        // Another description is another connector.
        let other = library.clone().hook("plain_flush");
        assert_eq!(job(&other), (2, 1, Outcome::Cached));
        assert_eq!(engine.evict([&library]).unwrap().wait(PATIENCE).unwrap().hooks.len(), 1);
        assert_unloaded(&engine.evict([scratch().join("libplain.so")]).unwrap().wait(PATIENCE).unwrap());
    }

    fn a_part_of_glibc_is_refused() {
        let libc = maps().lines().filter_map(|line| line.split_whitespace().last()).find(|path| path.ends_with("/libc.so.6")).map(PathBuf::from);
        assert_contains(engine().acquire("job", [PlainLibrary::new(libc.unwrap())]).unwrap_err(), &["can never be unloaded", "glibc"]);
    }
}

#[test]
fn it_takes_symbols_from_its_host_and_keeps_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let library = build(folder, 3, &[]);
    let extension = native("extension.c", folder, "extension.so", &["-shared"]);
    let object = native("plain.c", folder, "plain.o", &["-c", "-DVERSION=2"]);
    let host = |name: &str, link: String| {
        compile(
            "hosts/extended.rs",
            folder.join(name),
            &[&format!("-Clink-args={link}")],
        )
    };
    let exporting = host(
        "exporting",
        format!("{} -Wl,--export-dynamic-symbol=plain_*", object.display()),
    );
    let linking = host("linking", format!("-Wl,--no-as-needed {}", library.display()));
    let printed =
        |host: &Path, library: &Path, arguments: &[&str]| run(Command::new(host).arg(library).args(arguments));

    assert_eq!(
        printed(&exporting, &extension, &["extension_work"]),
        "20 unloaded\n40 unloaded\n"
    );
    for host in [&exporting, &linking] {
        assert_eq!(
            printed(host, &library, &["plain_add_twice"]),
            "2 unloaded\n2 unloaded\n"
        );
    }
    // A library of the host's could keep anything of it, unless the embedder says otherwise.
    assert_contains(
        printed(&linking, &extension, &["extension_work"]),
        &["pinned", "`--vouch libplain.so`"],
    );
    assert_eq!(
        printed(&linking, &extension, &["extension_work", "libplain.so"]),
        "30 unloaded\n60 unloaded\n"
    );
}

#[test]
fn one_command_says_whether_it_unloads_and_why_not() {
    let folder = tempfile::tempdir().unwrap();
    let library = build(folder.path(), 1, &[]);
    let verdict = |flags: &[&str]| {
        let (status, findings) = check(&library, &[&["--cycles=40"], flags].concat(), "");
        (
            status,
            findings["verdict"]
                .as_str()
                .unwrap_or_else(|| panic!("{findings}"))
                .to_owned(),
        )
    };
    assert_eq!(verdict(&[]), (Some(0), "clean".into()));
    assert_eq!(verdict(&["--strict"]), (Some(1), "failed".into()));
    let work = ["--strict", "--call", "plain_hoard", "--call", "plain_start"];
    assert_eq!(verdict(&work), (Some(1), "pinned".into()));
    for cure in [
        &["--hook", "plain_flush", "--hook", "plain_shutdown"][..],
        &["--retire-threads"],
    ] {
        assert_eq!(verdict(&[&work, cure].concat()), (Some(0), "clean".into()));
    }
    let warnings = |flags: &[&str]| check(&library, &[&["--cycles=2"], flags].concat(), "").1["warnings"].to_string();
    let flags: [&[&str]; 3] = [&[], &["--call=plain_hoard"], &["--call=plain_hoard", "--sweep-all"]];
    assert_eq!(
        flags.map(|flags| warnings(flags).contains("sweep_all")),
        [false, true, false]
    );
    let (status, message) = check(&library, &["--hook", "plain_stop"], "");
    assert_eq!(status, Some(2));
    assert_contains(message, &["no function `plain_stop`"]);
    let inspected = run(unmoor().arg("inspect").arg(&library).args(["--hook", "plain_shutdown"]));
    assert_contains(inspected, &["plain (a plain library)", "hooks        plain_shutdown"]);
}
