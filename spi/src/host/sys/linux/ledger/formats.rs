//! The conversions that one image has added to `printf`. [`printing`](super::printing) calls them.

use std::collections::BTreeMap;
use std::ffi::c_int;

use crate::fork::Mutex;
use crate::host::sys::linux::intercept::imports::Word;

/// The addresses of an image's functions.
#[derive(Default)]
pub(crate) struct Formats {
    /// By letter: the one that prints, and the one that describes the arguments. Either may be null.
    pub(super) conversions: Mutex<BTreeMap<c_int, [Word; 2]>>,
    pub(super) fetchers: Mutex<Vec<Word>>,
}
