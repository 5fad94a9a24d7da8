//! Thread-local destructors and pthread keys, both kept here instead of in glibc.
//!
//! glibc would pin an image for a destructor on any live thread, would call a key's destructor in
//! an image that is gone, and has only 1,024 keys for the whole process.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use libc::pthread_key_t as Key;

use super::{Call, Functions, Word, wrap};
use crate::host::gate::Gate;
use crate::host::sync::Lock;
use crate::host::sys::linux::visitor;

pub(super) fn functions() -> Functions {
    wrap! {
        "__cxa_thread_atexit_impl" => at_thread_exit,
        "pthread_key_create __pthread_key_create" => create,
        "pthread_key_delete" => delete,
        "pthread_getspecific" => get,
        "pthread_setspecific" => set,
    }
}

type Destructor = unsafe extern "C" fn(Word);

/// One image's keys. Numbers are not reused, so a deleted key's values cannot come back.
pub(super) struct Locals {
    gate: Arc<Gate>,
    keys: Mutex<BTreeMap<Key, Option<Destructor>>>,
    next: AtomicU32,
}

/// What one thread has for one image.
struct Visit {
    image: Arc<Locals>,
    destructors: Vec<(Destructor, Word)>,
    values: Vec<(Key, Word)>,
}

thread_local! {
    /// Not dropped by the standard library, since it is in use while that drops thread-locals.
    static VISITS: ManuallyDrop<RefCell<Vec<Visit>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// `None` in a signal handler that interrupted another use.
fn with_visits<T>(work: impl FnOnce(&mut Vec<Visit>) -> Option<T>) -> Option<T> {
    VISITS.with(|visits| work(&mut *visits.try_borrow_mut().ok()?))
}

impl Locals {
    pub fn new(gate: Arc<Gate>) -> Arc<Self> {
        Arc::new(Self { gate, keys: Mutex::default(), next: AtomicU32::new(1) })
    }

    pub fn keys(&self) -> u64 {
        self.keys.locked().len() as u64
    }

    fn visit(self: &Arc<Self>, work: impl FnOnce(&mut Visit)) -> c_int {
        let done = with_visits(|visits| {
            let known = visits.iter().rposition(|visit| Arc::ptr_eq(&visit.image, self));
            let visit = match known {
                Some(at) => &mut visits[at],
                None => {
                    // A long-lived thread would otherwise grow with every load.
                    visits.retain(|visit| !visit.image.gate.is_shut());
                    visitor::call_at_exit();
                    visits.push_mut(Visit { image: self.clone(), destructors: Vec::new(), values: Vec::new() })
                }
            };
            work(visit);
            Some(0)
        });
        done.unwrap_or(libc::ENOMEM)
    }
}

/// Does at a thread's end what glibc would: thread-locals, newest first, then rounds of keys.
pub(in super::super) fn run_destructors() {
    /// `PTHREAD_DESTRUCTOR_ITERATIONS`.
    const ROUNDS: usize = 4;
    let run = |image: &Locals, destructor: Destructor, value| {
        // SAFETY: the image registered both, and the gate keeps it mapped or skips the call.
        image.gate.pass(|| unsafe { destructor(value) });
    };
    let next_local = |visits: &mut Vec<Visit>| {
        visits.iter_mut().rev().find_map(|visit| Some((visit.destructors.pop()?, visit.image.clone())))
    };
    let all_keys = |visits: &mut Vec<Visit>| {
        let keys = visits.iter().flat_map(|visit| visit.values.iter().map(|&(key, _)| (visit.image.clone(), key)));
        Some(keys.collect::<Vec<_>>())
    };

    for _ in 0..ROUNDS {
        while let Some(((destructor, value), image)) = with_visits(next_local) {
            run(&image, destructor, value);
        }
        for (image, key) in with_visits(all_keys).unwrap_or_default() {
            let Some(destructor) = image.keys.locked().get(&key).copied().flatten() else { continue };
            match with_value(&image, key, std::mem::take) {
                Some(0) | None => {}
                Some(value) => run(&image, destructor, value),
            }
        }
    }
    with_visits(|visits| Some(std::mem::take(visits)));
}

fn with_value(image: &Arc<Locals>, key: Key, work: impl FnOnce(&mut Word) -> Word) -> Option<Word> {
    with_visits(|visits| {
        let visit = visits.iter_mut().rfind(|visit| Arc::ptr_eq(&visit.image, image))?;
        visit.values.iter_mut().find(|entry| entry.0 == key).map(|entry| work(&mut entry.1))
    })
}

extern "C" fn at_thread_exit(call: Call, destructor: Destructor, value: Word) -> c_int {
    call.ledger().locals.visit(|visit| visit.destructors.push((destructor, value)))
}

extern "C" fn create(call: Call, key: &mut std::mem::MaybeUninit<Key>, destructor: Option<Destructor>) -> c_int {
    let locals = &call.ledger().locals;
    let Ok(number) = locals.next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |next| next.checked_add(1)) else {
        return libc::EAGAIN;
    };
    locals.keys.locked().insert(*key.write(number), destructor);
    0
}

extern "C" fn delete(call: Call, key: Key) -> c_int {
    call.ledger().locals.keys.locked().remove(&key).map_or(libc::EINVAL, |_| 0)
}

extern "C" fn get(call: Call, key: Key) -> Word {
    with_value(&call.ledger().locals, key, |value| *value).unwrap_or(0)
}

extern "C" fn set(call: Call, key: Key, value: Word) -> c_int {
    let locals = &call.ledger().locals;
    if with_value(locals, key, |old| std::mem::replace(old, value)).is_some() {
        return 0;
    }
    let keys = locals.keys.locked();
    if !keys.contains_key(&key) {
        return libc::EINVAL;
    }
    locals.visit(|visit| {
        visit.values.retain(|(key, _)| keys.contains_key(key));
        visit.values.push((key, value));
    })
}
