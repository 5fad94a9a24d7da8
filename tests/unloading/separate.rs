//! Whatever is right in two processes is right in two images: one script runs in each, and the answers are compared.
//!
//! A step is who makes it and a command of `separate.c`. The actors `a`, `b` and `c` are jobs, and `h` is their
//! host. In the oracle all four are processes that know nothing of Unmoor.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use unmoor_fixtures::host;
use unmoor_fixtures::sqlite::{Database, JOURNAL_MODES};
use unmoor_tests::build::{native, with_static};
use unmoor_tests::process::scratch;
use unmoor_tests::{eventually, in_both_modes, root};

use crate::*;

/// One source, built in the three ways.
struct Workload {
    connector: PathBuf,
    library: PathBuf,
    program: PathBuf,
}

static SEPARATE: LazyLock<Workload> = LazyLock::new(|| Workload::build("separate.c"));

/// Answers commands, and ends when it is dropped.
type Actor = Box<dyn FnMut(&str) -> String>;

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        assert!(self.0.wait().unwrap().success());
    }
}

struct Job(Option<Lease>);

impl Drop for Job {
    fn drop(&mut self) {
        let report = self.0.take().unwrap().release();
        assert!(
            report.outcome == Outcome::Unloaded || std::thread::panicking(),
            "{report}"
        );
    }
}

impl Workload {
    fn build(source: &str) -> Self {
        let main = root().join("tests/fixtures/native/process.c");
        Self {
            connector: with_static(source, &scratch(), &[]),
            library: native(source, &scratch(), "libplain.so", &["-shared"]),
            program: native(source, &scratch(), "program", &[main.to_str().unwrap()]),
        }
    }

    fn process(&self) -> Actor {
        let mut process = Process(
            Command::new(&self.program)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let mut answers = BufReader::new(process.0.stdout.take().unwrap()).lines();
        Box::new(move |command| {
            let process = &mut process;
            writeln!(process.0.stdin.as_ref().unwrap(), "{command}").unwrap();
            answers.next().unwrap().unwrap()
        })
    }

    fn job(&self) -> Actor {
        let job = Job(Some(engine().acquire("job", [&self.connector]).unwrap()));
        Box::new(move |command| probe({ &job }.0.as_ref().unwrap(), command))
    }

    fn host(&self) -> Actor {
        let library = host::plain_library(&self.library);
        Box::new(move |command| library(command).to_string())
    }

    /// Returns the answers, which are the same both ways. `end` ends an actor, and its next step starts it anew.
    #[track_caller]
    fn compare(&self, script: &str) -> String {
        let in_processes = play(script, |_| self.process());
        let in_images = play(script, |name| if name == "h" { self.host() } else { self.job() });
        for (at, (process, image)) in in_processes.iter().zip(&in_images).enumerate() {
            assert_eq!(
                image,
                process,
                "in images and in processes, after {:?}",
                &steps(script).collect::<Vec<_>>()[..=at]
            );
        }
        in_images.join(" ")
    }
}

fn steps(script: &str) -> impl Iterator<Item = (&str, &str)> {
    script.split([',', '\n']).filter_map(|step| step.trim().split_once(' '))
}

fn with_files() -> tempfile::TempDir {
    let folder = tempfile::tempdir_in(scratch()).unwrap();
    for name in ["0", "1"].iter() {
        fs::write(folder.path().join(name), "").unwrap();
    }
    folder
}

fn start(mut actor: Actor, folder: &Path) -> Actor {
    actor(&format!("folder {}", folder.display()));
    actor
}

fn play(script: &str, new: impl Fn(&str) -> Actor) -> Vec<String> {
    let folder = with_files();
    let mut actors = BTreeMap::new();
    let step = |(name, command)| match command {
        "end" => actors.remove(name).map_or("-", |_| "end").to_owned(),
        _ => actors.entry(name).or_insert_with(|| start(new(name), folder.path()))(command),
    };
    steps(script).map(step).collect()
}

fn random_script(seed: u8) -> String {
    let words =
        "open open fopen dup close lock lock lock lock syscall lockf ask ask flock write tell flags child_locks end";
    let words = Vec::from_iter(words.split(' '));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut below = |limit: usize| random.random_range(0..limit);
    let mut script = String::new();
    for _ in 0..400 {
        let name = ["a", "b", "c", "h"][below(4)];
        let word = words[below(words.len())];
        script += &match word {
            // The host outlives its jobs, and would wait for any child.
            "end" | "child_locks" if name == "h" => continue,
            "end" => format!("{name} end\n"),
            _ => format!("{name} {word} {} {} {} {}\n", below(3), below(12), below(16), below(5)),
        };
    }
    script + "h close 0, h close 1, h close 2"
}

/// How many requests for locks on this file are waiting, as the kernel says.
fn waiting_for(file: &Path) -> usize {
    let inode = format!(":{} ", std::os::unix::fs::MetadataExt::ino(&file.metadata().unwrap()));
    fs::read_to_string("/proc/locks")
        .unwrap()
        .lines()
        .filter(|line| line.contains("->") && line.contains(&inode))
        .count()
}

in_both_modes! {
    fn a_lock_excludes_other_jobs_and_the_host_until_a_close_or_the_end() {
        let script = "a open 0 0 2, b open 0 0 2, h open 0 0 2, a lock 0 1, b lock 0 0, h lock 0 0
                      a open 1 0 0, a close 1, b lock 0 1, a lock 0 1, b end, h lock 0 1, h close 0";
        assert_eq!(SEPARATE.compare(script), "0 0 0 0 -11 -11 0 0 0 -11 end 0 0");
    }

    fn no_close_of_a_jobs_drops_a_lock_of_the_hosts_and_no_descriptor_piles_up() {
        let job = "a open 0 0 2, a close 0, a fopen 0 0 0, a dup 1 0, a close 1, a dup 1 0, a close 0, a open 0 0 2, a lock 0 0 4 1, a end";
        let script = |jobs| format!("h open 0 0 2, h lock 0 1 0 1, {} b open 0 0 2, b lock 0 1", format!("{job},").repeat(jobs));
        assert!(SEPARATE.compare(&(script(3) + ", h close 0")).ends_with("end 0 -11 0"));

        let folder = with_files();
        let before = footprint().descriptors;
        let mut host = start(SEPARATE.host(), folder.path());
        assert_eq!([host("open 0 0 2"), host("lock 0 1 0 1")], ["0", "0"]);
        let run_job = |_| {
            let mut actor = start(SEPARATE.job(), folder.path());
            for (_, command) in steps(job).filter(|step| step.1 != "end") {
                assert_eq!(actor(command), "0");
            }
            drop(actor);
            footprint().descriptors
        };
        let open: Vec<_> = (0..10).map(run_job).collect();
        assert_eq!(open[1], open[9], "{open:?}");
        host("close 0");
        drop(SEPARATE.job());
        assert_eq!(footprint().descriptors, before);
    }

    fn a_file_that_a_job_has_locked_is_not_closed_while_the_host_has_it_open_and_may_lock_it() {
        let folder = with_files();
        let before = footprint().descriptors;
        let mut host = start(SEPARATE.host(), folder.path());
        assert_eq!(host("open 0 0 2"), "0");
        let mut job = start(SEPARATE.job(), folder.path());
        assert_eq!([job("open 0 0 0"), job("lock 0 0"), job("close 0")], ["0"; 3]);
        drop(job);
        host("close 0");
        assert!(footprint().descriptors > before);
        drop(SEPARATE.job());
        assert_eq!(footprint().descriptors, before);
    }

    fn duplicates_of_a_description_that_has_a_lock_of_its_own_do_not_pile_up() {
        let folder = with_files();
        let mut job = start(SEPARATE.job(), folder.path());
        assert_eq!([job("open 0 0 2"), job("own_lock 0 1")], ["0"; 2]);
        let open_after_a_duplicate = |_| {
            assert_eq!([job("dup 1 0"), job("close 1")], ["0"; 2]);
            footprint().descriptors
        };
        let open: Vec<_> = (0..10).map(open_after_a_duplicate).collect();
        assert_eq!(open[1], open[9], "{open:?}");
    }

    fn a_flock_ends_with_its_descriptor_though_that_is_parked_and_the_job_has_a_child() {
        let script = "h open 0 0 2, h lock 0 0, a spawn 0 300, a open 0 0 2, a flock 0 1, b open 0 0 2, b flock 0 1
                      a dup 1 0, a close 0, b flock 0 1, a close 1, b flock 0 1, a wait, h close 0";
        assert_eq!(SEPARATE.compare(script), "0 0 0 0 0 0 -11 0 0 -11 0 0 0 0");
        // A child that has inherited it keeps it locked.
        let script = "h open 0 0 2, h lock 0 0, a open 0 0 2, a flock 0 1, a spawn 0 1000, a close 0, b open 0 0 2, b flock 0 1
                      a wait, b flock 0 1, h close 0";
        assert_eq!(SEPARATE.compare(script), "0 0 0 0 0 0 0 -11 0 0 0");
    }

    fn a_close_breaks_no_lease_and_leaves_no_writer_behind() {
        // Only a file that nobody has open for writing gives a lease for reading.
        let script = "a open 0 0 2, h writers, a own_lock 0 1, a close 0, h writers
                      h open 0 0 0, h lease 0 0, a open 0 0 0, a lock 0 0, a close 0, h lease 0 2, h close 0";
        assert_eq!(SEPARATE.compare(script), "0 -11 0 0 0 0 0 0 0 0 0 0");
    }

    fn a_job_that_only_reads_a_file_never_drops_a_lock_that_the_host_is_just_taking() {
        static IS_OVER: AtomicBool = AtomicBool::new(false);
        for kind in ["1", "0"] {
            let folder = with_files();
            let [mut host, mut witness] = [SEPARATE.host(), SEPARATE.process()].map(|actor| start(actor, folder.path()));
            assert_eq!([host("open 0 0 2"), witness("open 0 0 2"), host("lock 0 0")], ["0"; 3]);
            let mut job = start(SEPARATE.job(), folder.path());
            assert_eq!([job("open 0 0 0"), job("close 0")], ["0"; 2]);
            drop(job);
            IS_OVER.store(false, SeqCst);
            let lost = std::thread::scope(|scope| {
                scope.spawn(|| {
                    let mut job = start(SEPARATE.job(), folder.path());
                    while !IS_OVER.load(SeqCst) {
                        job("churn 0");
                    }
                });
                let mut is_lost = |_: &u32| host("lock 0 2") != host(&format!("block 0 {kind}")) || witness("ask 0 1") != "1";
                let lost = (0..3000).filter(&mut is_lost).count();
                IS_OVER.store(true, SeqCst);
                lost
            });
            assert_eq!((lost, host("close 0")), (0, "0".to_owned()));
        }
    }

    fn a_lock_that_is_awaited_through_a_file_open_for_reading_is_the_jobs_like_any_other() {
        let folder = with_files();
        let [mut a, mut b] = [(); 2].map(|()| start(SEPARATE.job(), folder.path()));
        assert_eq!([b("open 0 0 2"), b("lock 0 1 0 1"), a("open 0 0 0"), a("open 1 0 2"), a("await 0 0 0 1")], ["0"; 5]);
        eventually(|| waiting_for(&folder.path().join("0")) == 1);
        assert_eq!([a("lock 1 1 4 1"), b("lock 0 2"), a("join"), b("ask 0 1 0 1")], ["0", "0", "0", "1"]);
        assert_eq!([a("lock 1 2"), b("ask 0 1")], ["0"; 2]);
    }

    fn random_locks_opens_and_closes_go_as_between_processes() {
        let answers: String = (0..24).map(|seed| SEPARATE.compare(&random_script(seed))).collect();
        assert!(answers.matches("-11").count() > 100, "few of these locks were refused");
    }

    fn a_job_learns_who_has_a_lock_and_is_told_of_a_deadlock() {
        for new in [Workload::process, Workload::job] {
            let folder = with_files();
            let [mut a, mut b] = [(); 2].map(|()| start(new(&SEPARATE), folder.path()));
            let ids = [a("pid"), b("pid")];
            assert_eq!([a("open 0 0 2"), b("open 0 0 2"), a("lock 0 1 0 1"), b("lock 0 1 1 1")], ["0"; 4]);
            assert_eq!([b("holder 0 1 0 1"), a("holder 0 1 1 1")], ids);
            a("await 0 1 1 1");
            eventually(|| waiting_for(&folder.path().join("0")) == 1);
            assert_eq!(b("block 0 1 0 1"), (-libc::EDEADLK).to_string());
            drop(b);
            assert_eq!(a("join"), "0");
        }
    }

    fn names_made_of_the_process_id_and_a_counter_do_not_collide() {
        let script = "h name, a name, b name, a share, b share, a unshare, b unshare, a self, a end, a name, a name";
        assert_eq!(SEPARATE.compare(script), "0 0 0 0 0 0 0 0 end 0 0");
        assert_eq!(SEPARATE.compare("a credentials"), "1");
        assert_eq!(unmoor_tests::process::threads_named("unmoor-pid"), 0);
    }

    fn a_wait_for_any_child_takes_only_the_jobs_own() {
        let script = "a spawn 1, b spawn 2 200, b waitpid 1 1, b wait, b wait, c waitid, a spawn 3 50, a waitid, a waitpid 0, a wait";
        assert_eq!(SEPARATE.compare(script), "0 0 0 2 -10 -10 0 1 3 -10");
        assert_eq!(SEPARATE.compare("a spawn 1, b wait4, a wait4"), "0 -10 1");
    }

    fn a_handler_that_reaps_misses_no_child_and_does_not_cut_a_wait_short() {
        assert_eq!(SEPARATE.compare("a interrupted 20, a reap 100"), "0 100");
    }

    fn a_semaphore_is_given_back_at_the_end_if_the_job_asked_for_that() {
        let script = "h semget 3, a semop -1 1, a semop -1 0, b semop -1 1, c semop -1 1, a end, c semop -1 1, c end, h semrm";
        assert_eq!(SEPARATE.compare(script), "0 0 0 0 -11 end 0 end 1");
        assert_eq!(SEPARATE.compare("h semget 1, a semop -1 1, b semget 1, a end, h semrm"), "0 0 0 end 1");
        assert_eq!(SEPARATE.compare("h semget 0, a semop 2 1, b semop -1 0, a end, h semrm"), "0 0 0 end 0");
    }

    fn glibcs_hidden_statics_are_each_jobs_own() {
        SEPARATE.compare(
            "a rand, b rand, a srand 1, b srand 2, h srand 3, a rand, b rand, h rand, b initstate 5, a rand, b rand, b end, h rand
             a split 10, b split 20, a token, b token, a token, a token, a look_up 0, b look_up 1, a recall, b recall, a asprintf 1",
        );
    }

    fn each_job_has_its_own_conversions_for_printf_however_many_have_had_some() {
        let earlier = "c hook 9, c print, c end,".repeat(20);
        SEPARATE.compare(&format!("{earlier} a hook 1, b hook 2, a print, b print, h print, c print, b end, a print, a end, h print"));
    }

    fn jobs_that_overlap_write_every_row_to_one_sqlite_file_beside_their_host() {
        let engine = engine();
        for mode in JOURNAL_MODES {
            let file = scratch().join(mode);
            let own = Database::create(&file, mode).unwrap();
            let run_jobs = || {
                for job in 0..10 {
                    let lease = engine.acquire(&format!("{:?}", std::thread::current().id()), ["troubles"]).unwrap();
                    for _ in 0..10 {
                        assert_eq!(probe(&lease, &format!("add_row {}", file.display())), "0");
                    }
                    if job % 2 == 0 {
                        probe(&lease, "close_databases");
                    }
                    assert_eq!(lease.release().outcome, Outcome::Unloaded);
                }
            };
            let mut rows = 400;
            std::thread::scope(|scope| {
                let threads = [(); 4].map(|()| scope.spawn(run_jobs));
                while !threads.iter().all(|thread| thread.is_finished()) {
                    own.add_row().unwrap();
                    rows += 1;
                    std::thread::sleep(Duration::from_millis(1));
                }
            });
            assert_eq!(own.count_rows(), Ok(rows));
        }
    }
}
