//! Every interleaving of the lease and release state machines, compiled against loom.

#![allow(dead_code, reason = "the models use only part of each module")]

#[path = "../src/host/base/gate.rs"]
mod gate;
#[path = "../src/host/base/holds.rs"]
mod holds;
#[path = "../src/host/base/proof.rs"]
mod proof;

mod sync {
    pub use loom::sync::atomic::{AtomicUsize, Ordering};
    pub use loom::thread::yield_now;

    #[derive(Default)]
    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn locked(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }

    // No model forks.

    pub trait Repair {
        fn replacement() -> Self;
    }

    pub fn generation() -> u32 {
        0
    }
}

use std::sync::Arc;

use gate::Gate;
use holds::{Holds, Ticket};
use loom::cell::UnsafeCell;
use loom::thread;
use sync::Mutex;

/// Loom fails the model if a read and a write of `code` are not ordered.
struct Loader {
    holds: Holds<()>,
    gate: Gate,
    /// How many threads each of two images has.
    threads: [Mutex<usize>; 2],
    hooks: Mutex<usize>,
    code: UnsafeCell<()>,
    is_unmapped: Mutex<bool>,
}

impl Loader {
    fn new() -> (Arc<Self>, Ticket) {
        let (holds, ticket) = Holds::new(());
        let threads = [Mutex::new(0), Mutex::new(0)];
        #[allow(
            clippy::arc_with_non_send_sync,
            reason = "loom's threads take turns on one real thread"
        )]
        let loader = Arc::new(Self {
            holds,
            gate: Gate::new(),
            threads,
            hooks: Mutex::new(0),
            code: UnsafeCell::new(()),
            is_unmapped: Mutex::new(false),
        });
        (loader, ticket)
    }

    fn run_code(&self) {
        self.code.with(|_| assert!(!*self.is_unmapped.locked()));
    }

    fn surrender(&self, ticket: Ticket) {
        if self.holds.surrender(ticket).is_some() {
            self.run_code();
            *self.hooks.locked() += 1;
            self.try_unmap();
        }
    }

    fn try_unmap(&self) {
        if proof::is_unreachable(self, &self.holds, &self.gate, |step| step()) {
            self.code.with_mut(|_| *self.is_unmapped.locked() = true);
        }
    }

    fn start_thread(self: &Arc<Self>, image: usize, body: impl FnOnce(&Arc<Self>) + 'static) {
        *self.threads[image].locked() += 1;
        self.gate.note_new_entry();
        let loader = self.clone();
        thread::spawn(move || {
            loader.run_code();
            body(&loader);
            *loader.threads[image].locked() -= 1;
        });
    }
}

impl proof::Audited for Loader {
    fn is_idle(&self) -> bool {
        self.threads.iter().all(|count| *count.locked() == 0)
    }

    fn has_passive_root(&self) -> bool {
        false
    }

    fn disarm(&self) -> bool {
        true
    }
}

#[test]
fn hooks_run_exactly_once_and_never_under_a_lease() {
    loom::model(|| {
        let (loader, first) = Loader::new();
        let users = [loader.clone(), loader.clone()].map(|loader| {
            thread::spawn(move || {
                if let Ok(ticket) = loader.holds.lease(()) {
                    loader.run_code();
                    assert_eq!(*loader.hooks.locked(), 0);
                    loader.surrender(ticket);
                }
            })
        });
        loader.surrender(first);
        for user in users {
            user.join().unwrap();
        }
        assert_eq!((*loader.hooks.locked(), *loader.is_unmapped.locked()), (1, true));
    });
}

#[test]
fn a_destructor_runs_before_the_unmapping_or_not_at_all() {
    loom::model(|| {
        let (loader, lease) = Loader::new();
        let other = loader.clone();
        let ending = thread::spawn(move || other.gate.pass(|| other.run_code()));
        loader.surrender(lease);
        let has_run = ending.join().unwrap().is_some();
        assert!(has_run || *loader.is_unmapped.locked());
    });
}

#[test]
fn a_loan_that_comes_and_goes_cannot_hide_the_thread_that_it_started() {
    loom::model(|| {
        let (loader, lease) = Loader::new();
        let other = loader.clone();
        thread::spawn(move || {
            if let Ok(loan) = other.holds.lend(()) {
                other.run_code();
                other.start_thread(0, |_| ());
                other.surrender(loan);
            }
        });
        loader.surrender(lease);
    });
}

#[test]
fn a_thread_that_hands_over_to_one_in_an_image_already_audited_is_not_missed() {
    loom::model(|| {
        let (loader, lease) = Loader::new();
        loader.start_thread(1, |loader| loader.start_thread(0, |_| ()));
        loader.surrender(lease);
    });
}

#[test]
fn code_that_moves_between_images_behind_each_look_is_not_missed() {
    loom::model(|| {
        let (loader, lease) = Loader::new();
        // The proof looks three times. One of loom's threads stands for all that take over.
        loader.start_thread(1, |loader| {
            for (from, to) in [(1, 0), (0, 1)].repeat(3) {
                *loader.threads[to].locked() += 1;
                loader.gate.note_new_entry();
                *loader.threads[from].locked() -= 1;
            }
            loader.run_code();
        });
        loader.surrender(lease);
    });
}
