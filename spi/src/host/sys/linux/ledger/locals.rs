//! Thread-local destructors and pthread keys, both kept here instead of in glibc.
//!
//! glibc would pin an image for a destructor on any live thread, would call a key's destructor in
//! an image that is gone, and has only 1,024 keys for the whole process.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use libc::pthread_key_t as Key;

use crate::fork::Mutex;
use crate::host::base::gate::Gate;
use crate::host::sys::linux::intercept::imports::Word;
use crate::host::sys::linux::os::thread_state::SignalsBlocked;
use crate::host::sys::linux::process::thread_end;

pub(crate) type Destructor = unsafe extern "C" fn(Word);

/// One image's keys. Numbers are not reused, so a deleted key's values cannot come back.
pub(crate) struct Locals {
    gate: Arc<Gate>,
    pub keys: Mutex<BTreeMap<Key, Option<Destructor>>>,
    pub next: AtomicU32,
}

/// What one thread has for one image.
pub(crate) struct ThreadValues {
    image: Arc<Locals>,
    destructors: Vec<(Destructor, Word)>,
    pub values: Vec<(Key, Cell<Word>)>,
}

thread_local! {
    /// Not dropped by the standard library, since it is in use while that drops thread-locals.
    static THREAD_VALUES: ManuallyDrop<RefCell<Vec<ThreadValues>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// For changes to the lists, which a handler that reads a key must not find half made.
fn with_thread_values<T>(work: impl FnOnce(&mut Vec<ThreadValues>) -> Option<T>) -> Option<T> {
    let _blocked = SignalsBlocked::new();
    THREAD_VALUES.with(|all| work(&mut *all.try_borrow_mut().ok()?))
}

impl Locals {
    pub fn new(gate: Arc<Gate>) -> Arc<Self> {
        Arc::new(Self {
            gate,
            keys: Mutex::default(),
            next: AtomicU32::new(1),
        })
    }

    pub fn keys(&self) -> u64 {
        self.keys.locked().len() as u64
    }

    pub fn add_destructor(self: &Arc<Self>, destructor: Destructor, value: Word) -> c_int {
        self.update(|own| own.destructors.push((destructor, value)))
    }

    pub fn update(self: &Arc<Self>, work: impl FnOnce(&mut ThreadValues)) -> c_int {
        let done = with_thread_values(|all| {
            let known = all.iter().rposition(|own| Arc::ptr_eq(&own.image, self));
            let at = known.unwrap_or_else(|| {
                // A long-lived thread would otherwise grow with every load.
                all.retain(|own| !own.image.gate.is_shut());
                thread_end::run_at_exit(run_destructors);
                all.push(ThreadValues {
                    image: self.clone(),
                    destructors: Vec::new(),
                    values: Vec::new(),
                });
                all.len() - 1
            });
            work(&mut all[at]);
            Some(0)
        });
        done.unwrap_or(libc::ENOMEM)
    }
}

/// Does at a thread's end what glibc would: thread-locals, newest first, then rounds of keys.
fn run_destructors() {
    /// `PTHREAD_DESTRUCTOR_ITERATIONS`.
    const ROUNDS: usize = 4;
    let run = |image: &Locals, destructor: Destructor, value| {
        // One that finds its static gone can only wait for ever, which a thread of the host's must not.
        let may_run = || thread_end::is_thread_dedicated() || !image.gate.lacks_statics();
        // SAFETY: the image registered both, and the gate keeps it mapped or skips the call.
        image.gate.pass(|| may_run().then(|| unsafe { destructor(value) }));
    };
    let next_local = |all: &mut Vec<ThreadValues>| {
        all.iter_mut()
            .rev()
            .find_map(|own| Some((own.destructors.pop()?, own.image.clone())))
    };
    let all_keys = |all: &mut Vec<ThreadValues>| {
        let keys = all
            .iter()
            .flat_map(|own| own.values.iter().map(|(key, _)| (own.image.clone(), *key)));
        Some(keys.collect::<Vec<_>>())
    };

    let has_work =
        |own: &ThreadValues| !own.destructors.is_empty() || own.values.iter().any(|(_, value)| value.get() != 0);

    for _ in (0..ROUNDS).take_while(|_| THREAD_VALUES.with(|all| all.borrow().iter().any(has_work))) {
        while let Some(((destructor, value), image)) = with_thread_values(next_local) {
            run(&image, destructor, value);
        }
        for (image, key) in with_thread_values(all_keys).unwrap_or_default() {
            let Some(destructor) = image.keys.locked().get(&key).copied().flatten() else {
                continue;
            };
            match with_value(&image, key, Cell::take) {
                Some(0) | None => {}
                Some(value) => run(&image, destructor, value),
            }
        }
    }
    with_thread_values(|all| Some(std::mem::take(all)));
}

pub(crate) fn with_value(image: &Arc<Locals>, key: Key, work: impl FnOnce(&Cell<Word>) -> Word) -> Option<Word> {
    THREAD_VALUES.with(|all| {
        let all = all.try_borrow().ok()?;
        let own = all.iter().rfind(|own| Arc::ptr_eq(&own.image, image))?;
        own.values
            .iter()
            .find(|entry| entry.0 == key)
            .map(|entry| work(&entry.1))
    })
}
