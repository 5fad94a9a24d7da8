//! Conversions that an image adds to `printf`, as libquadmath does for its 128-bit numbers.
//!
//! glibc has one table of those for the process, calls them on any thread, and has room for only 16 modifiers. So it
//! is given the host's relays, once and for good. A relay looks down the stack for the image that is printing, and
//! calls that image's function, which is mapped since it has a frame there. For anyone else it declines, and glibc
//! does as it would have without it.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Arc;

use super::Ledger;
use super::formats::Formats;
use super::process::open_ledgers;
use crate::fork::Mutex;
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::os::stack;
use crate::host::sys::linux::os::thread_state::keeping_errno;

type Print = unsafe extern "C-unwind" fn(Word, *const Conversion, Word) -> c_int;
type Describe = unsafe extern "C-unwind" fn(*const Conversion, Word, Word, Word) -> c_int;
type Fetch = unsafe extern "C-unwind" fn(Word, Word);

unsafe extern "C" {
    fn register_printf_specifier(letter: c_int, print: Print, describe: Describe) -> c_int;
    fn register_printf_type(fetch: Fetch) -> c_int;
    fn register_printf_modifier(letters: *const libc::wchar_t) -> c_int;
}

/// The start of `printf_info`.
#[repr(C)]
struct Conversion {
    precision: c_int,
    width: c_int,
    letter: libc::wchar_t,
}

/// An image's first type of argument is fetched by the first of these, and so on.
const FETCHERS: [Fetch; 8] = [
    fetch::<0>, fetch::<1>, fetch::<2>, fetch::<3>, fetch::<4>, fetch::<5>, fetch::<6>, fetch::<7>,
];

/// What glibc has answered, for each fetcher and each modifier.
static TYPES: Mutex<BTreeMap<usize, c_int>> = Mutex::new(BTreeMap::new());
static MODIFIERS: Mutex<BTreeMap<Vec<libc::wchar_t>, c_int>> = Mutex::new(BTreeMap::new());

impl Formats {
    pub fn set_conversion(&self, letter: c_int, functions: [Word; 2]) -> c_int {
        self.conversions.locked().insert(letter, functions);
        // SAFETY: these are the host's functions, which stay.
        unsafe { register_printf_specifier(letter, print, describe) }
    }

    /// `None` if the image has too many.
    pub fn add_type(&self, fetch: Word) -> Option<c_int> {
        let mut fetchers = self.fetchers.locked();
        let index = fetchers.len();
        let relay = *FETCHERS.get(fetchers.len())?;
        fetchers.push(fetch);
        // SAFETY: it is the host's function, which stays.
        Some(
            *TYPES
                .locked()
                .entry(index)
                .or_insert_with(|| unsafe { register_printf_type(relay) }),
        )
    }
}

/// # Safety
///
/// It is a wide C string.
pub(crate) unsafe fn modifier(letters: *const libc::wchar_t) -> c_int {
    // SAFETY: the caller's promise. glibc copies the string.
    unsafe {
        let name = std::slice::from_raw_parts(letters, libc::wcslen(letters)).to_vec();
        *MODIFIERS
            .locked()
            .entry(name)
            .or_insert_with(|| register_printf_modifier(letters))
    }
}

/// The function that `choose` picks, of the innermost image on this thread's stack.
fn of_caller(choose: impl FnOnce(&Formats) -> Option<Word>) -> Option<*const ()> {
    keeping_errno(|| {
        let ledgers = open_ledgers();
        let mut caller = None::<Arc<Ledger>>;
        stack::walk(|address, _, _| {
            // One that is closed, and not yet swept, may list addresses that have gone to another since.
            let has_it = |ledger: &&Arc<Ledger>| ledger.members.at(address).is_some() && !ledger.members.are_closed();
            caller = ledgers.iter().find(has_it).cloned();
            caller.is_none()
        });
        choose(&caller?.formats)
            .filter(|&function| function != 0)
            .map(|function| pointer::<()>(function).cast_const())
    })
}

unsafe extern "C-unwind" fn print(stream: Word, conversion: *const Conversion, values: Word) -> c_int {
    const DECLINED: c_int = -2;
    // SAFETY: these are glibc's arguments, for a function of this type that is mapped.
    unsafe {
        let function = of_caller(|formats| Some(formats.conversions.locked().get(&((*conversion).letter as _))?[0]));
        function.map_or(DECLINED, |function| {
            std::mem::transmute::<*const (), Print>(function)(stream, conversion, values)
        })
    }
}

unsafe extern "C-unwind" fn describe(conversion: *const Conversion, b: Word, c: Word, d: Word) -> c_int {
    const DECLINED: c_int = -1;
    // SAFETY: as above.
    unsafe {
        let function = of_caller(|formats| Some(formats.conversions.locked().get(&((*conversion).letter as _))?[1]));
        function.map_or(DECLINED, |function| {
            std::mem::transmute::<*const (), Describe>(function)(conversion, b, c, d)
        })
    }
}

/// glibc calls it only after the image's own function has described an argument as of this type.
unsafe extern "C-unwind" fn fetch<const INDEX: usize>(place: Word, arguments: Word) {
    if let Some(function) = of_caller(|formats| formats.fetchers.locked().get(INDEX).copied()) {
        // SAFETY: as above.
        unsafe { std::mem::transmute::<*const (), Fetch>(function)(place, arguments) };
    }
}
