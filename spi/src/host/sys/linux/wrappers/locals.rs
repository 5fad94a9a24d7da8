//! The calls for thread-local destructors and pthread keys.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use libc::pthread_key_t as Key;

use super::call::{C11_ERROR, Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::Word;
use crate::host::sys::linux::ledger::locals::{Destructor, Locals, with_value};

pub(super) fn functions() -> Functions {
    wrap! {
        // The second is libstdc++'s, which only passes the call on.
        "__cxa_thread_atexit_impl __cxa_thread_atexit=__cxa_thread_atexit_impl" => at_thread_exit,
        "pthread_key_create __pthread_key_create" => create,
        "tss_create" => create_c11,
        "tss_set" => set_c11,
        "pthread_key_delete tss_delete" => delete,
        "pthread_getspecific __pthread_getspecific tss_get" => get,
        "pthread_setspecific __pthread_setspecific" => set,
    }
}

/// An error number, or zero. The keys of an image that is gone are invalid.
fn with_locals(call: Call, work: impl FnOnce(&Arc<Locals>) -> c_int) -> c_int {
    call.note(|ledger| work(&ledger.locals)).unwrap_or(libc::EINVAL)
}

extern "C" fn at_thread_exit(call: Call, destructor: Destructor, value: Word) -> c_int {
    with_locals(call, |locals| locals.add_destructor(destructor, value))
}

extern "C" fn create(call: Call, key: &mut std::mem::MaybeUninit<Key>, destructor: Option<Destructor>) -> c_int {
    with_locals(call, |locals| {
        let Ok(number) = locals
            .next
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |next| next.checked_add(1))
        else {
            return libc::EAGAIN;
        };
        locals.keys.locked().insert(*key.write(number), destructor);
        0
    })
}

extern "C" fn delete(call: Call, key: Key) -> c_int {
    with_locals(call, |locals| {
        locals.keys.locked().remove(&key).map_or(libc::EINVAL, |_| 0)
    })
}

extern "C" fn get(call: Call, key: Key) -> Word {
    call.note(|ledger| with_value(&ledger.locals, key, Cell::get))
        .flatten()
        .unwrap_or(0)
}

extern "C" fn set(call: Call, key: Key, value: Word) -> c_int {
    with_locals(call, |locals| {
        if with_value(locals, key, |old| old.replace(value)).is_some() {
            return 0;
        }
        let keys = locals.keys.locked();
        if !keys.contains_key(&key) {
            return libc::EINVAL;
        }
        locals.update(|own| {
            own.values.retain(|(key, _)| keys.contains_key(key));
            own.values.push((key, value.into()));
        })
    })
}

extern "C" fn create_c11(call: Call, key: &mut std::mem::MaybeUninit<Key>, destructor: Option<Destructor>) -> c_int {
    if create(call, key, destructor) == 0 {
        0
    } else {
        C11_ERROR
    }
}

extern "C" fn set_c11(call: Call, key: Key, value: Word) -> c_int {
    if set(call, key, value) == 0 { 0 } else { C11_ERROR }
}
