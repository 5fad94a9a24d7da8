//! Objects of glibc's that hold only memory, and need their own function to be freed.

use std::collections::BTreeMap;

use libc::pid_t;

use crate::fork::Mutex;
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::os::tasks::{has_ended, this_thread};

#[derive(Default)]
pub(crate) struct Opaques {
    /// By the address that glibc has allocated.
    objects: Mutex<BTreeMap<Word, Opaque>>,
    /// The locale that the image has last given to each thread.
    in_use: Mutex<BTreeMap<pid_t, Word>>,
}

pub(crate) enum Opaque {
    Converter,
    Locale,
    /// A copy of its `regex_t`, since the image's goes with the image.
    Pattern([Word; size_of::<libc::regex_t>() / size_of::<Word>()]),
}

impl Opaques {
    pub fn own(&self, address: Word, object: Opaque) {
        self.objects.locked().insert(address, object);
    }

    pub fn disown(&self, address: Word) {
        self.objects.locked().remove(&address);
    }

    pub fn note_used(&self, locale: Word) {
        let is_own = self.objects.locked().contains_key(&locale);
        let mut in_use = self.in_use.locked();
        in_use.remove(&this_thread());
        in_use.extend(is_own.then(|| (this_thread(), locale)));
    }

    /// Whether a thread that outlives the image has been left with one of its locales.
    pub fn is_locale_left(&self) -> bool {
        self.in_use.locked().keys().any(|&thread| !has_ended(thread))
    }

    /// # Safety
    ///
    /// The image is gone.
    pub unsafe fn sweep(&self) {
        let left = std::mem::take(&mut *self.objects.locked());
        let keeps_locales = self.is_locale_left();
        for (address, object) in left {
            // SAFETY: the image made it as this kind, and nothing uses it any more.
            unsafe {
                match object {
                    Opaque::Converter => _ = libc::iconv_close(pointer(address)),
                    Opaque::Locale if keeps_locales => {}
                    Opaque::Locale => libc::freelocale(pointer(address)),
                    Opaque::Pattern(mut pattern) => libc::regfree(pattern.as_mut_ptr().cast()),
                }
            }
        }
    }
}
