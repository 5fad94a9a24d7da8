//! Troubles that must end unloaded, while other loaders are alive and the host goes about its business.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::hint::black_box;
use std::os::unix::fs::FileExt;
use std::thread;

use unmoor_fixtures::host;
use unmoor_spi::host::{Quarantine, UnmappedRanges};
use unmoor_tests::in_both_modes;
use unmoor_tests::process::scratch;

use crate::*;

/// What `/proc` says, apart from memory that glibc keeps.
#[derive(Debug, PartialEq)]
struct Kernel {
    descriptors: BTreeSet<String>,
    /// Those of files, and those that are read-only.
    mappings: Vec<String>,
    status: Vec<String>,
    children: String,
}

fn kernel() -> Kernel {
    footprint();
    let target = |entry: fs::DirEntry| {
        Some(format!(
            "{:?} {:?}",
            entry.file_name(),
            fs::read_link(entry.path()).ok()?
        ))
    };
    let is_kept = |line: &&str| {
        ["Threads", "SigIgn", "SigCgt", "VmLck"]
            .iter()
            .any(|key| line.starts_with(key))
    };
    Kernel {
        descriptors: fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|entry| target(entry.ok()?))
            .collect(),
        mappings: maps()
            .lines()
            .filter(|line| line.contains('/') || line.contains(" r--p "))
            .map(str::to_owned)
            .collect(),
        status: fs::read_to_string("/proc/self/status")
            .unwrap()
            .lines()
            .filter(is_kept)
            .map(str::to_owned)
            .collect(),
        children: fs::read_to_string("/proc/thread-self/children").unwrap(),
    }
}

/// Releases it, makes a pointer into it fault, and does what any host does.
#[track_caller]
pub fn unload_and_carry_on(engine: &Engine, lease: Lease) -> Vec<Quarantine> {
    let loader = lease.loader();
    let report = engine.release(lease);
    assert_eq!(report.outcome, Outcome::Unloaded, "{}: {report}", report.label);
    let quarantine = loader
        .unmapped_ranges()
        .iter()
        .map(UnmappedRanges::quarantine)
        .collect();
    let use_memory = || black_box((std::env::vars_os().count(), vec![vec![1_u8; 4000]; 200])).0 > 0;
    assert!(use_memory() && host::in_child(use_memory) && thread::spawn(use_memory).join().unwrap());
    quarantine
}

/// Runs `jobs` jobs of each command, up to six at once, and compares `/proc` before and after.
#[track_caller]
fn assert_all_unload(commands: &[&str], jobs: usize) {
    let run = |command: &str| {
        let engine = engine();
        let mut live = VecDeque::new();
        let mut quarantines = Vec::new();
        for job in 0..jobs {
            live.push_back(trouble(&engine, &format!("{command} {job}"), command));
            while live.len() > 1 + job % 6 {
                quarantines.push(unload_and_carry_on(&engine, live.pop_front().unwrap()));
            }
        }
        for lease in live.into_iter().rev() {
            quarantines.push(unload_and_carry_on(&engine, lease));
        }
        engine.shutdown(PATIENCE);
    };
    // glibc sets a few things up when it first cancels a thread.
    run("cancellation");
    let before = kernel();
    for command in commands {
        run(command);
        assert_eq!(kernel(), before, "{command}");
    }
}

in_both_modes! {
    fn pages_are_ordinary_again_and_fixed_mappings_are_gone() {
        let blocks = ["guard_page", "read_only_page", "secret_page", "map_over_block"];
        assert_all_unload(&[&blocks[..], &["map_fixed", "map_fixed_around_own", "move_fixed", "thread_on_static_stack"]].concat(), 10);
    }

    fn no_stream_or_socket_blocks_or_kills_the_sweep() {
        host::reset(libc::SIGPIPE);
        assert_all_unload(&["full_pipe", "broken_pipe", "full_socket", "lingering_socket", "locked_stream", "paths"], 4);
    }

    fn handlers_and_finalisers_run_in_time_and_are_forgotten() {
        assert_all_unload(&["fork_handlers", "join_in_finaliser", "many_at_exit", "c11"], 10);
    }

    fn what_was_put_back_pins_nothing() {
        assert_all_unload(&["ignore_and_restore_sigpipe", "borrow_signal_stack", "borrow_stderr", "open_and_close_itself"], 10);
    }

    fn wrappers_keep_errno_and_may_be_called_from_handlers_and_after_a_fork() {
        assert_all_unload(&["errno", "signal_safety", "fork_while_busy 100", "fork_by_clone", "nothing_shows"], 2);
    }

    fn a_cancelled_call_loses_nothing_and_no_other_call_is_cancelled() {
        let engine = engine();
        let swept = engine.release(trouble(&engine, "job", "cancellation")).swept;
        assert_eq!((swept.threads, swept.descriptors), (1, 1));
    }

    fn exit_functions_use_up_no_slots_of_glibcs() {
        let engine = engine();
        let mut older = trouble(&engine, "first", "many_at_exit");
        let mut in_use = Vec::new();
        for job in 0..120 {
            let newer = trouble(&engine, &job.to_string(), "many_at_exit");
            assert_eq!(engine.release(std::mem::replace(&mut older, newer)).outcome, Outcome::Unloaded);
            in_use.push(host::malloc_bytes());
        }
        // glibc's caches fill now and then. Slots would cost 19 kB for every job.
        let mut rises: Vec<_> = in_use.array_windows().map(|[before, after]| after.saturating_sub(*before)).collect();
        rises.sort_unstable();
        assert!(rises[rises.len() / 2] < 5000, "{in_use:?}");
    }

    fn random_sequences_of_calls_leave_the_kernel_as_it_was_and_the_hosts_files_alone() {
        let own = scratch().join("own");
        fs::write(&own, "mine").unwrap();
        host::handle(libc::SIGUSR1);
        let run = |seeds: std::ops::Range<usize>| {
            let engine = engine();
            let mut live = Vec::<Lease>::new();
            let mut files = VecDeque::new();
            for seed in seeds {
                live.push(trouble(&engine, &seed.to_string(), &format!("random {seed}")));
                assert_eq!(probe(&live[seed % live.len()], &format!("random {}", seed + 1000)), "0", "seed {seed}");
                // These take the numbers that images have lost.
                files.extend([File::open(&own).unwrap(), File::open("/dev/null").unwrap()]);
                if live.len() > 3 {
                    unload_and_carry_on(&engine, live.remove(seed % 4));
                    let lengths: Vec<_> = files.iter().map(|file| file.read_at(&mut [0; 9], 0).unwrap()).collect();
                    assert_eq!(lengths, [4, 0].repeat(files.len() / 2), "seed {seed}");
                    files.drain(..2);
                }
            }
            for lease in live {
                drop(unload_and_carry_on(&engine, lease));
            }
            engine.shutdown(PATIENCE);
        };
        run(0..50);
        let before = kernel();
        let heap = host::malloc_bytes();
        run(50..150);
        assert_eq!(kernel(), before);
        assert!(host::malloc_bytes() < heap + 100_000, "{} bytes more", host::malloc_bytes() - heap);
    }
}
