//! Descriptors.
//!
//! One may be closed where the ledger cannot see, and its number then given to someone else. So a
//! descriptor is swept only if three things agree: the table, its inode, and a mark on the open
//! file. The mark tells apart what inodes cannot: two eventfds, or one file opened twice.
//!
//! The mark is `F_SETSIG` with `SIGIO`, which an unmarked file sends anyway, so it changes nothing.
//! `own` writes the table and then the mark; `reclaim` reads the mark and then the table. A sweep
//! that sees a new owner's mark therefore sees its entry too, and leaves the descriptor alone.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use crate::host::sys::linux::imports::{Word, int, pointer};

const F_SETSIG: c_int = 10;
const F_GETSIG: c_int = 11;

/// By number: the owning ledger above a hash of the inode, or zero. Only used pages cost memory.
///
/// It has no lock because `close` must work in a signal handler and after `fork`. The kernel's
/// default ceiling on descriptors is its size.
static OWNERS: [AtomicU64; 1 << 20] = [const { AtomicU64::new(0) }; 1 << 20];

pub(crate) struct Descriptors {
    id: u32,
    /// Above every number that this image has had.
    ceiling: AtomicUsize,
}

fn slot(descriptor: c_int) -> Option<&'static AtomicU64> {
    OWNERS.get(usize::try_from(descriptor).ok()?)
}

pub(crate) fn disown(descriptor: c_int) {
    slot(descriptor).inspect(|slot| slot.store(0, Ordering::SeqCst));
}

impl Descriptors {
    pub fn new(id: u32) -> Self {
        Self { id, ceiling: AtomicUsize::new(0) }
    }

    /// Records a descriptor that a call has just returned, if it did not fail.
    pub fn own(&self, descriptor: c_int) -> c_int {
        if let Some((slot, entry)) = slot(descriptor).and_then(|slot| Some((slot, self.entry(descriptor)?))) {
            slot.store(entry, Ordering::SeqCst);
            self.ceiling.fetch_max(descriptor as usize + 1, Ordering::Relaxed);
            // SAFETY: this changes nothing that the file's users can rely on.
            unsafe { libc::fcntl(descriptor, F_SETSIG, libc::SIGIO) };
        }
        descriptor
    }

    pub fn is_listed(&self, descriptor: c_int) -> bool {
        slot(descriptor).is_some_and(|slot| slot.load(Ordering::SeqCst) >> 32 == u64::from(self.id))
    }

    /// Takes a descriptor out of the table, and says whether it is certainly still this image's.
    pub fn reclaim(&self, descriptor: c_int) -> bool {
        // SAFETY: these only read flags. A path-only descriptor cannot carry the mark.
        let is_marked = unsafe {
            match libc::fcntl(descriptor, F_GETSIG) {
                -1 => libc::fcntl(descriptor, libc::F_GETFL) != -1,
                signal => signal == libc::SIGIO,
            }
        };
        let entry = self.entry(descriptor);
        let take = |found: u64| (found >> 32 == u64::from(self.id)).then_some(0);
        let listed = slot(descriptor).and_then(|slot| slot.fetch_update(Ordering::SeqCst, Ordering::SeqCst, take).ok());
        is_marked && listed.is_some() && listed == entry
    }

    pub fn count(&self) -> u64 {
        self.listed().count() as u64
    }

    /// # Safety
    ///
    /// The image is gone.
    pub unsafe fn sweep(&self) -> u64 {
        let own = self.listed().filter(|&descriptor| self.reclaim(descriptor));
        // SAFETY: it is still the image's, and the image will not use it.
        own.map(|descriptor| unsafe { libc::close(descriptor) }).filter(|&result| result == 0).count() as u64
    }

    fn listed(&self) -> impl Iterator<Item = c_int> {
        (0..self.ceiling.load(Ordering::Relaxed) as c_int).filter(|&descriptor| self.is_listed(descriptor))
    }

    fn entry(&self, descriptor: c_int) -> Option<u64> {
        let mut status = MaybeUninit::uninit();
        // SAFETY: `fstat` fills in `status` when it succeeds.
        let status = unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
        let mut hasher = DefaultHasher::new();
        (status.st_dev, status.st_ino).hash(&mut hasher);
        Some(u64::from(self.id) << 32 | hasher.finish() >> 32)
    }

    /// Records the `count` descriptors at `place`, if `result` says that a call wrote them.
    ///
    /// # Safety
    ///
    /// It did, if `result` is zero.
    pub unsafe fn own_written(&self, result: Word, place: Word, count: usize) -> c_int {
        for index in (0..count).filter(|_| int(result) == 0) {
            // SAFETY: the caller's promise.
            self.own(unsafe { pointer::<c_int>(place).add(index).read_unaligned() });
        }
        int(result)
    }

    /// # Safety
    ///
    /// The kernel has just filled in `message`.
    pub unsafe fn own_received(&self, message: *const libc::msghdr) {
        // SAFETY: the control messages are well formed, being the kernel's.
        unsafe {
            let mut next = libc::CMSG_FIRSTHDR(message);
            while let Some(header) = next.as_ref() {
                if (header.cmsg_level, header.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
                    let count = (header.cmsg_len - libc::CMSG_LEN(0) as usize) / size_of::<c_int>();
                    self.own_written(0, libc::CMSG_DATA(next).expose_provenance(), count);
                }
                next = libc::CMSG_NXTHDR(message, next);
            }
        }
    }
}
