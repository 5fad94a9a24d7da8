//! Finalisers, exit and fork handlers, and pointers that reach a library without a call.

use std::sync::atomic::{AtomicU8, Ordering};
use std::thread;

use unmoor_fixtures::{host, open_latch};
use unmoor_tests::build::{native, with_static};
use unmoor_tests::process::scratch;
use unmoor_tests::{eventually, in_both_modes, run};

use crate::*;

#[test]
fn exit_functions_and_finalisers_run_once_at_the_release_or_else_at_the_exit() {
    let printed = run(bare_host()
        .arg(output().join("libunmoor_troubles.so"))
        .args(["speak_at_exit", "exit after speak_at_exit"]));
    assert_eq!(
        printed,
        "first second last\nspeak_at_exit: 0, swept 0, unloaded\nfirst second last\n"
    );
}

in_both_modes! {
    fn what_a_finaliser_or_an_exit_function_does_can_pin() {
        let engine = engine();
        for command in ["putenv_in_finaliser", "putenv_at_exit"] {
            assert_pinned(&engine.release(trouble(&engine, command, command)), RootKind::Call, &["`putenv`"]);
            assert_eq!(std::env::var("UNMOOR_LAST").unwrap(), "words");
        }
        assert_pinned(&engine.release(trouble(&engine, "job", "child_in_finaliser")), RootKind::Process, &["`sleep`"]);
        eventually(|| footprint().images == 2);
    }

    fn a_fork_handler_that_is_running_holds_the_image() {
        static TURN: AtomicU8 = AtomicU8::new(0);
        let engine = engine();
        let lease = trouble(&engine, "job", &format!("slow_fork_handler {}", TURN.as_ptr().expose_provenance()));
        let forking = thread::spawn(|| host::in_child(|| true));
        eventually(|| TURN.load(Ordering::SeqCst) == 1);
        assert_pinned(&engine.release(lease), RootKind::Callback, &["fork handler"]);
        TURN.store(2, Ordering::SeqCst);
        assert!(forking.join().unwrap());
        eventually(|| footprint().images == 0);
        assert!(host::in_child(|| true));
    }

    fn a_forked_host_can_use_and_release_its_loaders_and_make_more() {
        let engine = engine();
        open_latch();
        let with_init = engine.acquire("init", ["slow-init"]).unwrap();
        let live = trouble(&engine, "live", "guard_page");
        let other = trouble(&engine, "other", "paths");
        engine.release(other);
        assert!(host::in_child(|| {
            let fresh = trouble(&engine, "fresh", "paths");
            [fresh, live, with_init].map(|lease| engine.release(lease).outcome) == [Outcome::Unloaded; 3]
        }));
    }

    fn a_pointer_in_an_exported_variable_pins_while_it_is_there() {
        let engine = engine();
        let lease = trouble(&engine, "restored", "own_environment");
        probe(&lease, "hosts_environment");
        assert_unloaded(&engine.release(lease));
        let variables = [("own_variable", "environ`"), ("own_environment", "environ`"), ("own_name", "`program_invocation_name`"), ("own_stderr", "`stderr`")];
        for (command, variable) in variables {
            assert_pinned(&engine.release(trouble(&engine, command, command)), RootKind::Call, &[variable]);
        }
        assert_eq!(std::env::var("UNMOOR_OWN").unwrap(), "1");
    }

    fn a_symbol_found_in_a_library_of_the_hosts_pins_as_that_library() {
        host::load_globally(&native("keeper.c", &scratch(), "libkeeper.so", &["-shared"]));
        let engine = engine();
        assert_pinned(&engine.release(trouble(&engine, "job", "find_keeper")), RootKind::Library, &["libkeeper.so"]);
    }

    fn a_thread_local_of_cpp_does_not_outlive_the_statics_that_it_uses() {
        let engine = engine();
        let library = with_static("thread_local.cpp", &scratch(), &["--cfg=vouched", "-lstdc++"]);
        thread::scope(|scope| scope.spawn(|| assert_unloaded(&cycle(&engine, library, "work"))).join().unwrap());
    }

    fn a_connectors_handlers_run_around_those_of_a_library_that_it_uses() {
        native("keeper.c", &scratch(), "libnative.so", &["-shared"]);
        let library = with_static("giver.c", &scratch(), &["--cfg=vouched", "-Clink-arg=-Wl,-rpath,$ORIGIN"]);
        let printed = run(bare_host().arg(library).arg("exit after handlers"));
        assert_eq!(printed, "connector prepares, library prepares, connector exits, library exits, ");
    }

    fn dlopen_searches_the_connectors_own_path() {
        let folder = scratch().join("private");
        std::fs::create_dir(&folder).unwrap();
        native("keeper.c", &folder, "libnative.so", &["-shared"]);
        let library = with_static("giver.c", &scratch(), &["--cfg=vouched", "-Clink-arg=-Wl,--enable-new-dtags,-rpath,$ORIGIN/private"]);
        for name in ["bare", "again", "$ORIGIN/private/libnative.so"] {
            let engine = engine();
            let lease = engine.acquire("job", [&library]).unwrap();
            assert_eq!(probe(&lease, name), "0");
            assert_unloaded(&engine.release(lease));
        }
    }
}
