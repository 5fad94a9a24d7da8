//! Every call that pins does so, under its name. `calls.rs` has those whose effects are real.

use std::fs;
use std::process::Command;

use libc::*;
use unmoor_tests::build::with_object;
use unmoor_tests::{assert_contains, in_both_modes, root, run};

use crate::*;

#[test]
fn each_function_in_the_table_pins_or_is_an_effect() {
    let table = fs::read_to_string(root().join("spi/src/host/sys/linux/wrappers/pins.rs")).unwrap();
    let listed = table.split('"').skip(1).step_by(2).flat_map(str::split_whitespace);
    let mut names: Vec<_> = listed.map(|name| name.split('@').next().unwrap()).collect();
    names.extend(["ioperm", "iopl", "modify_ldt"].into_iter().filter(|_| !IS_ARM));
    assert!(names.contains(&"chroot"));

    // No process survives them all, so a preloaded library stands in for each.
    let folder = tempfile::tempdir().unwrap();
    let compile = |text: String, product: &str, flag| {
        let source = folder.path().join("source.c");
        let product = folder.path().join(product);
        fs::write(&source, text).unwrap();
        run(Command::new("cc")
            .args(["-fPIC", "-w", "-fno-builtin", flag, "-o"])
            .arg(&product)
            .arg(source));
        product
    };
    let each = |form: &str| names.iter().map(|name| form.replace("NAME", name)).collect::<String>();
    let stand_ins = compile(each("int NAME() { return 0; }"), "libc.so.stand-ins", "-shared");
    let caller = compile(
        format!(
            "{} int native_work() {{ return 0 {}; }}",
            each("int NAME();"),
            each("| NAME()")
        ),
        "caller.o",
        "-c",
    );
    let library = with_object(&caller, &[]);

    let printed = run(bare_host().arg(library).arg("all").env("LD_PRELOAD", stand_ins));
    for name in names.iter() {
        assert_contains(&printed, &["all: 0, swept 0, pinned", &format!("it called `{name}`")]);
    }
}

in_both_modes! {
    fn calls_that_pin_by_their_arguments() {
        let engine = engine();
        let assert_pins = |command: &str, name: &str| {
            let report = engine.release(trouble(&engine, command, command));
            assert_pinned(&report, RootKind::Call, &[&format!("`{name}")]);
            assert_eq!(report.roots.len(), 1, "{report}");
        };
        let functions = "fcntl sbrk fdopen fmemopen open_memstream fts_open shmat munmap dup dlopen timer_create sigaction";
        for name in functions.split(' ') {
            assert_pins(name, name);
        }
        assert_pins("leave_signal_stack", "sigaltstack");
        for (numbers, name) in [
            (&[SYS_timer_create][..], "timer_create"),
            (&[SYS_clone, SYS_clone3], "clone"),
            (&[SYS_rt_sigaction], "rt_sigaction"),
            (&[SYS_rseq, SYS_set_robust_list], "rseq"),
            (&[SYS_mseal], "mseal"),
        ] {
            for number in numbers.iter() {
                assert_pins(&format!("syscall {number}"), &format!("syscall({name}"));
            }
        }
        assert_pinned(&engine.release(trouble(&engine, "job", "open_itself")), RootKind::Linker, &["opened itself"]);
    }

    fn calls_that_are_effects_by_their_arguments() {
        let engine = engine();
        let system_calls = [SYS_seccomp, SYS_landlock_restrict_self, SYS_unshare, SYS_setns].map(|number| format!("syscall {number}"));
        let functions = [("prlimit", "prlimit"), ("freopen", "freopen"), ("syscall_prctl", "syscall(prctl)"), ("alarm 0", "alarm")];
        for (command, call) in system_calls.iter().map(|command| (&**command, "syscall(seccomp or its like)")).chain(functions) {
            let report = engine.release(trouble(&engine, command, command));
            assert_eq!((report.outcome, &*report.effects[0].call), (Outcome::Unloaded, call));
        }
    }

    fn a_timer_pins_while_it_is_set() {
        let engine = engine();
        assert_pinned(&engine.release(trouble(&engine, "set", "alarm 500")), RootKind::Call, &["`alarm`"]);
        engine.release(trouble(&engine, "cancel", "alarm 0"));
        unmoor_tests::eventually(|| footprint().images == 0);
    }

    fn a_signal_stack_left_on_a_thread_pins_until_that_thread_ends() {
        let engine = engine();
        std::thread::scope(|scope| {
            scope.spawn(|| assert_pinned(&engine.release(trouble(&engine, "job", "leave_signal_stack")), RootKind::Call, &["`sigaltstack`"]));
        });
        unmoor_tests::eventually(|| footprint().images == 0);
    }
}
