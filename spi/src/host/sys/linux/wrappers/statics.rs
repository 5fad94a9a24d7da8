//! The calls that keep something in a static of glibc's, where another image's call would change it.
//!
//! Each is made as its reentrant twin, with the image's own [`Slots`]. Once the image is gone, it is made as it is.

use std::ffi::{c_char, c_int, c_long, c_uint};

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::ledger::statics::{Generator, Slots, initstate_r};
use crate::host::sys::linux::os::thread_state::{set_errno, uncancelled};

pub(super) fn functions() -> Functions {
    wrap! {
        "rand random" => random,
        "srand srandom" => seed,
        "initstate" => use_table::<true>,
        "setstate" => use_table::<false>,
        "drand48" => fraction,
        "lrand48" => whole::<false>,
        "mrand48" => whole::<true>,
        "srand48" => seed48,
        "seed48" => seed48_fully,
        "lcong48" => set_congruence,
        "strtok" => token,
        "gmtime" => time::<false>,
        "localtime" => time::<true>,
        "asctime" => time_text,
        "ctime" => local_time_text,
        "getpwnam" => entry::<0>,
        "getpwuid" => entry::<1>,
        "getgrnam" => entry::<2>,
        "getgrgid" => entry::<3>,
    }
}

type Congruence = *mut [u64; 3];

unsafe extern "C" {
    fn random_r(generator: *mut Generator, result: &mut i32) -> c_int;
    fn srandom_r(seed: c_uint, generator: *mut Generator) -> c_int;
    fn setstate_r(table: *mut c_char, generator: *mut Generator) -> c_int;
    fn drand48_r(congruence: Congruence, result: &mut f64) -> c_int;
    fn lrand48_r(congruence: Congruence, result: &mut c_long) -> c_int;
    fn mrand48_r(congruence: Congruence, result: &mut c_long) -> c_int;
    fn srand48_r(seed: c_long, congruence: Congruence) -> c_int;
    fn seed48_r(seed: *mut u16, congruence: Congruence) -> c_int;
    fn lcong48_r(numbers: *mut u16, congruence: Congruence) -> c_int;
    fn tzset();
}

/// Lets `work` take the call's place, and keeps the `errno` that it leaves.
///
/// # Safety
///
/// The arguments are the image's.
unsafe fn instead<const N: usize>(call: Call, arguments: [Word; N], work: impl FnOnce(&Slots) -> Word) -> Word {
    match call.ledger() {
        Some(ledger) => uncancelled(|| work(ledger.statics.slots())),
        // SAFETY: the caller's promise.
        None => unsafe { call.forward(arguments) },
    }
}

unsafe extern "C" fn random(call: Call) -> Word {
    // SAFETY: the generator is locked.
    unsafe {
        instead(call, [], |slots| {
            let (generator, _lock) = slots.generator();
            let mut result = 0;
            random_r(generator, &mut result);
            result as Word
        })
    }
}

unsafe extern "C" fn seed(call: Call, seed: c_uint) {
    // SAFETY: the generator is locked.
    unsafe {
        instead(call, [seed as Word], |slots| {
            let (generator, _lock) = slots.generator();
            srandom_r(seed, generator) as Word
        });
    }
}

/// Both return the table that was in use.
unsafe extern "C" fn use_table<const IS_NEW: bool>(call: Call, a: Word, b: Word, c: Word) -> Word {
    // SAFETY: these are the image's arguments, and the generator is locked.
    unsafe {
        instead(call, [a, b, c], |slots| {
            let (generator, _lock) = slots.generator();
            let earlier = (*generator).state.sub(1).expose_provenance();
            let error = if IS_NEW {
                initstate_r(a as c_uint, pointer(b), c, generator)
            } else {
                setstate_r(pointer(a), generator)
            };
            if error == 0 { earlier } else { 0 }
        })
    }
}

unsafe extern "C" fn fraction(call: Call) -> f64 {
    // SAFETY: it is the image's own state, or glibc's.
    unsafe {
        let Some(ledger) = call.ledger() else {
            return libc::drand48();
        };
        let mut result = 0.0;
        drand48_r(ledger.statics.slots().congruence.get(), &mut result);
        result
    }
}

unsafe extern "C" fn whole<const IS_SIGNED: bool>(call: Call) -> Word {
    let next = if IS_SIGNED { mrand48_r } else { lrand48_r };
    let mut result = 0;
    // SAFETY: it is the image's own state.
    unsafe {
        instead(call, [], |slots| {
            next(slots.congruence.get(), &mut result);
            result as Word
        })
    }
}

unsafe extern "C" fn seed48(call: Call, seed: c_long) {
    // SAFETY: it is the image's own state.
    unsafe {
        instead(call, [seed as Word], |slots| {
            srand48_r(seed, slots.congruence.get()) as Word
        })
    };
}

/// It returns the earlier seed, which a `drand48_data` has after the three numbers of the present one.
unsafe extern "C" fn seed48_fully(call: Call, seed: Word) -> Word {
    // SAFETY: it is the image's argument, and its own state.
    unsafe {
        instead(call, [seed], |slots| {
            seed48_r(pointer(seed), slots.congruence.get());
            slots.congruence.get().cast::<u16>().add(3).expose_provenance()
        })
    }
}

unsafe extern "C" fn set_congruence(call: Call, numbers: Word) {
    // SAFETY: it is the image's argument, and its own state.
    unsafe {
        instead(call, [numbers], |slots| {
            lcong48_r(pointer(numbers), slots.congruence.get()) as Word
        })
    };
}

unsafe extern "C" fn token(call: Call, text: Word, separators: Word) -> Word {
    // SAFETY: these are the image's arguments, and its own place in its text.
    unsafe {
        instead(call, [text, separators], |slots| {
            libc::strtok_r(pointer(text), pointer(separators), slots.token.get().cast()).expose_provenance()
        })
    }
}

/// # Safety
///
/// `seconds` leads to a `time_t`.
unsafe fn local_time(slots: &Slots, seconds: Word) -> *mut libc::tm {
    // SAFETY: the caller's promise. Unlike `localtime`, its twin does not look at `TZ` again.
    unsafe {
        tzset();
        libc::localtime_r(pointer(seconds), slots.time.get())
    }
}

unsafe extern "C" fn time<const IS_LOCAL: bool>(call: Call, seconds: Word) -> Word {
    // SAFETY: it is the image's argument, and its own result.
    unsafe {
        instead(call, [seconds], |slots| {
            let time = if IS_LOCAL {
                local_time(slots, seconds)
            } else {
                libc::gmtime_r(pointer(seconds), slots.time.get())
            };
            time.expose_provenance()
        })
    }
}

/// # Safety
///
/// `time` is null or valid, and the call is one of `asctime` or `ctime` with `argument`.
unsafe fn describe(call: Call, argument: Word, slots: &Slots, time: *const libc::tm) -> Word {
    // SAFETY: the caller's promise. The twin has no room for a year of five digits.
    unsafe {
        let text = libc::asctime_r(time, slots.time_text.get().cast());
        if text.is_null() {
            call.forward([argument])
        } else {
            text.expose_provenance()
        }
    }
}

unsafe extern "C" fn time_text(call: Call, time: Word) -> Word {
    // SAFETY: it is the image's argument.
    unsafe { instead(call, [time], |slots| describe(call, time, slots, pointer(time))) }
}

unsafe extern "C" fn local_time_text(call: Call, seconds: Word) -> Word {
    // SAFETY: it is the image's argument.
    unsafe {
        instead(call, [seconds], |slots| {
            describe(call, seconds, slots, local_time(slots, seconds))
        })
    }
}

/// A user or a group, by its name or its number.
unsafe extern "C" fn entry<const FUNCTION: usize>(call: Call, key: Word) -> Word {
    /// The entry comes first, in so many words, and then its strings.
    const ENTRY: usize = size_of::<libc::passwd>() / size_of::<Word>();
    let look_up = |room: &mut [Word], found: *mut Word| {
        let (entry, text) = room.split_at_mut(ENTRY);
        let entry = entry.as_mut_ptr();
        let size = size_of_val(text);
        let text = text.as_mut_ptr().cast();
        // SAFETY: it is the image's argument, and a `group` is smaller than a `passwd`.
        unsafe {
            match FUNCTION {
                0 => libc::getpwnam_r(pointer(key), entry.cast(), text, size, found.cast()),
                1 => libc::getpwuid_r(key as libc::uid_t, entry.cast(), text, size, found.cast()),
                2 => libc::getgrnam_r(pointer(key), entry.cast(), text, size, found.cast()),
                _ => libc::getgrgid_r(key as libc::gid_t, entry.cast(), text, size, found.cast()),
            }
        }
    };
    let work = |slots: &Slots| {
        let mut room = slots.entries[FUNCTION].locked();
        let mut found = 0;
        let mut error = libc::ERANGE;
        let mut length = room.len().max(256);
        while error == libc::ERANGE {
            room.resize(length, 0);
            error = look_up(&mut room, &raw mut found);
            length *= 2;
        }
        if error != 0 {
            set_errno(error);
        }
        found
    };
    // SAFETY: it is the image's argument.
    unsafe { instead(call, [key], work) }
}
