//! The calls that allocate their result, and leave it to the caller to free.
//!
//! Each result is made of `malloc` blocks, which are listed as if the image had asked for them one by one. So the
//! image may free a part of a list, or keep one string of it, as glibc allows.

use std::ffi::{c_char, c_int};
use std::iter::successors;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::arch::{Arguments, VaList};
use crate::host::sys::linux::intercept::imports::{Treatment, Word, int, pointer};

pub(super) fn functions() -> Functions {
    let mut functions = wrap! {
        "canonicalize_file_name get_current_dir_name tempnam backtrace_symbols" => block,
        "realpath __realpath_chk" => block_unless_given::<1>,
        "getcwd __getcwd_chk" => block_unless_given::<0>,
        "vasprintf __vasprintf_chk" => print,
        "scandir scandir64" => scan::<1>,
        "scandirat scandirat64" => scan::<2>,
        "getifaddrs" => get_interfaces,
        "freeifaddrs" => free::<INTERFACES>,
        "getaddrinfo" => get_addresses,
        "freeaddrinfo" => free::<ADDRESSES>,
        "if_nameindex" => get_names,
        "if_freenameindex" => free::<NAMES>,
        "glob glob64" => glob,
        "wordexp" => expand,
        "globfree globfree64 wordfree" => free::<WORDS>,
    };
    let variadic = |wrapper: unsafe extern "C-unwind" fn(Call, &Arguments) -> c_int| {
        Treatment::WrapVariadic((wrapper as *const ()).expose_provenance())
    };
    functions.push(("asprintf=vasprintf __asprintf=vasprintf", variadic(print_variadic::<2>)));
    functions.push(("__asprintf_chk=__vasprintf_chk", variadic(print_variadic::<3>)));
    functions
}

const INTERFACES: u8 = 0;
const ADDRESSES: u8 = 1;
const NAMES: u8 = 2;
const WORDS: u8 = 3;

/// How both `glob_t` and `wordexp_t` start.
#[repr(C)]
struct Words {
    count: usize,
    list: *const Word,
    /// The null entries that come first.
    skipped: usize,
}

/// The blocks that make up a result.
///
/// # Safety
///
/// `result` is null, or a live result of that kind.
unsafe fn blocks_of(kind: u8, result: Word) -> Vec<Word> {
    let text = |text: *mut c_char| text.expose_provenance();
    // SAFETY: the caller's promise.
    unsafe {
        match kind {
            _ if result == 0 => Vec::new(),
            ADDRESSES => successors(pointer::<libc::addrinfo>(result).as_ref(), |entry| {
                entry.ai_next.as_ref()
            })
            .flat_map(|entry| [std::ptr::from_ref(entry).expose_provenance(), text(entry.ai_canonname)])
            .collect(),
            NAMES => {
                let names = (0..).map(|index| text((*pointer::<libc::if_nameindex>(result).add(index)).if_name));
                names.take_while(|&name| name != 0).chain([result]).collect()
            }
            WORDS => match *pointer::<Words>(result) {
                Words { list, .. } if list.is_null() => Vec::new(),
                Words { count, list, skipped } => [
                    std::slice::from_raw_parts(list.add(skipped), count),
                    &[list.expose_provenance()],
                ]
                .concat(),
            },
            _ => vec![result],
        }
    }
}

impl Call {
    /// # Safety
    ///
    /// As for [`blocks_of`].
    unsafe fn own_result(self, kind: u8, result: Word) {
        // SAFETY: the caller's promise.
        self.note_made(|ledger| unsafe {
            for block in blocks_of(kind, result) {
                ledger.blocks.own(block);
            }
        });
    }

    /// # Safety
    ///
    /// As for [`blocks_of`].
    unsafe fn disown_result(self, kind: u8, result: Word) {
        // SAFETY: the caller's promise.
        self.note(|ledger| unsafe {
            for block in blocks_of(kind, result) {
                _ = ledger.blocks.disown(block);
            }
        });
    }
}

unsafe extern "C-unwind" fn block(call: Call, a: Word, b: Word) -> Word {
    // SAFETY: these are the image's arguments, and the result is a block or null.
    unsafe { call.own_block(call.forward([a, b])) }
}

unsafe extern "C-unwind" fn block_unless_given<const BUFFER: usize>(call: Call, a: Word, b: Word, c: Word) -> Word {
    // SAFETY: these are the image's arguments. Without a buffer, the result is a block or null.
    unsafe {
        let result = call.forward([a, b, c]);
        if [a, b][BUFFER] == 0 {
            call.own_block(result)
        } else {
            result
        }
    }
}

unsafe extern "C-unwind" fn print(call: Call, place: Word, b: Word, c: Word, d: Word) -> c_int {
    // SAFETY: these are the image's arguments, and on success `place` holds a block.
    unsafe {
        let length = int(call.forward([place, b, c, d]));
        if length >= 0 {
            call.own_block(pointer::<Word>(place).read());
        }
        length
    }
}

/// The function has `NAMED` arguments before those that are printed.
unsafe extern "C-unwind" fn print_variadic<const NAMED: usize>(call: Call, arguments: &Arguments) -> c_int {
    let mut rest = VaList::new(arguments, NAMED);
    let mut words = [0; 4];
    words[..NAMED].copy_from_slice(&arguments.words[..NAMED]);
    words[NAMED] = (&raw mut rest).expose_provenance();
    // SAFETY: these are the image's arguments, as the function that takes a `va_list` has them.
    unsafe { print(call, words[0], words[1], words[2], words[3]) }
}

unsafe extern "C-unwind" fn scan<const PLACE: usize>(call: Call, a: Word, b: Word, c: Word, d: Word, e: Word) -> c_int {
    // SAFETY: these are the image's arguments, and on success the place holds a list of that many blocks.
    unsafe {
        let count = int(call.forward([a, b, c, d, e]));
        if count > 0 {
            let list = call.own_block(pointer::<Word>([a, b, c][PLACE]).read());
            for index in 0..count as usize {
                _ = call.own_block(pointer::<Word>(list).add(index).read());
            }
        }
        count
    }
}

unsafe extern "C-unwind" fn get_interfaces(call: Call, place: Word) -> c_int {
    // SAFETY: it is the image's argument, and on success holds a result.
    unsafe {
        let error = int(call.forward([place]));
        if error == 0 {
            call.own_result(INTERFACES, pointer::<Word>(place).read());
        }
        error
    }
}

unsafe extern "C-unwind" fn get_addresses(call: Call, name: Word, service: Word, hints: Word, place: Word) -> c_int {
    // SAFETY: these are the image's arguments, and on success `place` holds a result.
    unsafe {
        let error = int(call.forward([name, service, hints, place]));
        if error == 0 {
            call.own_result(ADDRESSES, pointer::<Word>(place).read());
        }
        error
    }
}

unsafe extern "C-unwind" fn get_names(call: Call) -> Word {
    // SAFETY: it takes no arguments, and returns a result or null.
    unsafe {
        let names = call.forward([]);
        call.own_result(NAMES, names);
        names
    }
}

unsafe extern "C-unwind" fn glob(call: Call, pattern: Word, flags: Word, on_error: Word, words: Word) -> c_int {
    let appends = int(flags) & libc::GLOB_APPEND != 0;
    // SAFETY: these are the image's arguments. A call that finds nothing leaves the earlier words.
    unsafe {
        fill(call, words, appends, || {
            match int(call.forward([pattern, flags, on_error, words])) {
                error @ libc::GLOB_NOMATCH => (error, appends),
                error => (error, error == 0),
            }
        })
    }
}

unsafe extern "C-unwind" fn expand(call: Call, text: Word, words: Word, flags: Word) -> c_int {
    const WRDE_APPEND_OR_REUSE: c_int = 2 | 8;
    // SAFETY: these are the image's arguments.
    unsafe {
        fill(call, words, int(flags) & WRDE_APPEND_OR_REUSE != 0, || {
            let error = int(call.forward([text, words, flags]));
            (error, error == 0)
        })
    }
}

/// `make` calls the real function, and also returns whether `words` is a result afterwards.
///
/// # Safety
///
/// That is true, and so is `has_earlier`, which says the same of now.
unsafe fn fill(call: Call, words: Word, has_earlier: bool, make: impl Fn() -> (c_int, bool)) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        if has_earlier {
            call.disown_result(WORDS, words);
        }
        let (error, is_result) = make();
        if is_result {
            call.own_result(WORDS, words);
        }
        error
    }
}

unsafe extern "C" fn free<const KIND: u8>(call: Call, result: Word) {
    // SAFETY: it is the image's argument, and so a result of that kind.
    unsafe {
        call.disown_result(KIND, result);
        call.forward([result]);
    }
}
