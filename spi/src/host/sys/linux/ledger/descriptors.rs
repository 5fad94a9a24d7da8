//! Descriptors.
//!
//! One may be closed where the ledger cannot see, and its number then given to someone else. So a
//! descriptor is swept only if three things agree: the table, its inode, and some [`Evidence`] that
//! it is the same open file. That tells apart what inodes cannot: two eventfds, or one file opened twice.
//!
//! `own` writes the table and then the tag; `is_own` reads the tag and then the table. A sweep
//! that sees a new owner's tag therefore sees its entry too, and leaves the descriptor alone. The tag is
//! a plain word of the kernel's, so each side has a fence between the two.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, fence};

use crate::host::base::{Root, RootKind};
use crate::host::sys::linux::intercept::imports::{Word, pointer};

const F_SETSIG: c_int = 10;
pub(crate) const F_GETSIG: c_int = 11;
const F_DUPFD_QUERY: c_int = 1027;
const KCMP_FILE: c_int = 0;

/// The kernel's default ceiling on descriptors.
const NUMBERS: usize = 1 << 20;

/// By number: an [`Entry`], or zero. Only used pages cost memory.
///
/// It has no lock because `close` must work in a signal handler and after `fork`.
static OWNERS: [AtomicU64; NUMBERS] = [const { AtomicU64::new(0) }; NUMBERS];
static WITNESSES: [AtomicI32; NUMBERS] = [const { AtomicI32::new(0) }; NUMBERS];

/// Owns what the host keeps open for the sake of [file locks](super::locks). No image has its id.
pub(super) static KEEPER: Descriptors = Descriptors::new(u32::MAX);

#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// `F_SETSIG` with `SIGIO`, which an untagged file sends anyway.
    Tag,
    /// A duplicate in `WITNESSES`, for an `O_PATH` descriptor, which can carry no tag.
    Witness,
    /// The open file is someone else's too, so their own duplicate would look just the same.
    Nothing,
}

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    owner: u32,
    evidence: Evidence,
    /// A hash of 30 bits.
    inode: u32,
}

pub(crate) struct Descriptors {
    pub id: u32,
    /// Above every number that this image has had. Only the sweep needs it exact, and comes after all its code.
    ceiling: AtomicUsize,
    /// Above every number for which this image has had no evidence.
    unprovable_ceiling: AtomicUsize,
}

impl Entry {
    fn pack(self) -> u64 {
        u64::from(self.owner) << 32 | (self.evidence as u64) << 30 | u64::from(self.inode)
    }

    fn unpack(bits: u64) -> Self {
        let evidence = match bits >> 30 & 3 {
            0 => Evidence::Tag,
            1 => Evidence::Witness,
            _ => Evidence::Nothing,
        };
        Self {
            owner: (bits >> 32) as u32,
            evidence,
            inode: bits as u32 & ((1 << 30) - 1),
        }
    }
}

fn slot(descriptor: c_int) -> Option<&'static AtomicU64> {
    OWNERS.get(usize::try_from(descriptor).ok()?)
}

/// `fcntl`, for commands that take a number and cannot block.
fn control(descriptor: c_int, command: c_int, argument: c_int) -> c_int {
    // SAFETY: no such command touches memory.
    unsafe { libc::fcntl(descriptor, command, argument) }
}

fn inode(descriptor: c_int) -> Option<u32> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `fstat` fills in `status` when it succeeds.
    let status = unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    let mut hasher = DefaultHasher::new();
    (status.st_dev, status.st_ino).hash(&mut hasher);
    Some((hasher.finish() >> 34) as u32)
}

fn are_one_file(a: c_int, b: c_int) -> bool {
    match control(a, F_DUPFD_QUERY, b) {
        // SAFETY: it only compares. Kernels before 6.10 have no other way.
        -1 => unsafe { libc::syscall(libc::SYS_kcmp, libc::getpid(), libc::getpid(), KCMP_FILE, a, b) == 0 },
        answer => answer == 1,
    }
}

/// # Safety
///
/// Nobody else will use or close it.
pub(super) unsafe fn close(descriptor: c_int) -> bool {
    // SAFETY: the caller's promise. glibc's own function is a cancellation point.
    unsafe { libc::syscall(libc::SYS_close, descriptor) == 0 }
}

/// Whether it is listed as anybody's.
pub(super) fn has_owner(descriptor: c_int) -> bool {
    slot(descriptor).is_some_and(|slot| slot.load(SeqCst) != 0)
}

pub(crate) fn disown(descriptor: c_int) {
    if let Some(slot) = slot(descriptor) {
        dismiss_witness(descriptor, Entry::unpack(slot.swap(0, SeqCst)));
    }
}

/// The caller has just taken `entry` out of the table.
fn dismiss_witness(descriptor: c_int, entry: Entry) {
    if entry.evidence != Evidence::Witness {
        return;
    }
    let witness = WITNESSES[descriptor as usize].load(SeqCst);
    if inode(witness) == Some(entry.inode) && control(witness, libc::F_GETFL, 0) & libc::O_PATH != 0 {
        // SAFETY: the number is far from those in use, and still has a path-only descriptor of that file.
        unsafe { close(witness) };
    }
}

impl Descriptors {
    pub const fn new(id: u32) -> Self {
        Self {
            id,
            ceiling: AtomicUsize::new(0),
            unprovable_ceiling: AtomicUsize::new(0),
        }
    }

    /// Records a descriptor that a call has just returned, if it did not fail.
    pub fn own(&self, descriptor: c_int) {
        if !self.list(descriptor, Evidence::Tag) {
            return;
        }
        fence(Release);
        match control(descriptor, F_GETSIG, 0) {
            0 | libc::SIGIO => _ = control(descriptor, F_SETSIG, libc::SIGIO),
            -1 => self.own_path(descriptor),
            // It came over a socket, and its sender needs the signal that it has.
            _ => _ = self.list(descriptor, Evidence::Nothing),
        }
    }

    /// Records the duplicate of `original` that a call has just returned, if it did not fail.
    pub fn own_duplicate(&self, descriptor: c_int, original: c_int) {
        if self.is_own(original) {
            self.own(descriptor)
        } else {
            _ = self.list(descriptor, Evidence::Nothing)
        }
    }

    fn own_path(&self, descriptor: c_int) {
        // Well above, so that the image's next descriptors get the numbers that it expects.
        let witness = control(descriptor, libc::F_DUPFD_CLOEXEC, descriptor + 64);
        if witness >= 0 && are_one_file(descriptor, witness) {
            WITNESSES[descriptor as usize].store(witness, SeqCst);
            self.list(descriptor, Evidence::Witness);
        } else {
            // SAFETY: it was just made, or is -1.
            unsafe { close(witness) };
            self.list(descriptor, Evidence::Nothing);
        }
    }

    fn list(&self, descriptor: c_int, evidence: Evidence) -> bool {
        let Some((slot, inode)) = slot(descriptor).and_then(|slot| Some((slot, inode(descriptor)?))) else {
            return false;
        };
        dismiss_witness(
            descriptor,
            Entry::unpack(
                slot.swap(
                    Entry {
                        owner: self.id,
                        evidence,
                        inode,
                    }
                    .pack(),
                    SeqCst,
                ),
            ),
        );
        self.ceiling.fetch_max(descriptor as usize + 1, Relaxed);
        if evidence == Evidence::Nothing {
            self.unprovable_ceiling.fetch_max(descriptor as usize + 1, SeqCst);
        }
        true
    }

    pub fn is_listed(&self, descriptor: c_int) -> bool {
        self.entry(descriptor).is_some()
    }

    /// Whether it is certainly still this image's.
    pub fn is_own(&self, descriptor: c_int) -> bool {
        let is_tagged = control(descriptor, F_GETSIG, 0) == libc::SIGIO;
        fence(Acquire);
        self.unchanged(descriptor).is_some_and(|evidence| match evidence {
            Evidence::Tag => is_tagged,
            Evidence::Witness => are_one_file(descriptor, WITNESSES[descriptor as usize].load(SeqCst)),
            Evidence::Nothing => false,
        })
    }

    pub fn count(&self) -> u64 {
        self.listed().count() as u64
    }

    /// A root for each that seems to be open still, and that the sweep could not safely close.
    pub fn roots(&self, connector: &str) -> Vec<Root> {
        let root = |descriptor| {
            let file = std::fs::read_link(format!("/proc/self/fd/{descriptor}"))
                .unwrap_or_default()
                .display()
                .to_string();
            let detail = format!(
                "descriptor {descriptor}, from `dup` or its like, is still open on {file}, and cannot be told from another's of the same file"
            );
            Root::new(RootKind::Call, connector, detail, "close it in a release hook")
        };
        let numbers = 0..self.unprovable_ceiling.load(SeqCst) as c_int;
        numbers
            .filter(|&descriptor| self.unchanged(descriptor) == Some(Evidence::Nothing))
            .map(root)
            .collect()
    }

    /// `take_over` is offered each before it is closed, and says whether it has dealt with it.
    ///
    /// # Safety
    ///
    /// The image is gone.
    pub unsafe fn sweep(&self, take_over: impl Fn(c_int) -> bool) -> u64 {
        let mut closed = 0;
        for descriptor in self.listed() {
            let is_own = self.is_own(descriptor);
            if is_own && take_over(descriptor) {
                closed += 1;
                continue;
            }
            let take = |bits| (Entry::unpack(bits).owner == self.id).then_some(0);
            let Ok(bits) = OWNERS[descriptor as usize].fetch_update(SeqCst, SeqCst, take) else {
                continue;
            };
            dismiss_witness(descriptor, Entry::unpack(bits));
            if is_own {
                stop_lingering(descriptor);
                // SAFETY: it is still the image's, and the image will not use it.
                closed += u64::from(unsafe { close(descriptor) });
            }
        }
        closed
    }

    fn listed(&self) -> impl Iterator<Item = c_int> {
        (0..self.ceiling.load(Relaxed) as c_int).filter(|&descriptor| self.is_listed(descriptor))
    }

    fn entry(&self, descriptor: c_int) -> Option<Entry> {
        Some(Entry::unpack(slot(descriptor)?.load(SeqCst))).filter(|entry| entry.owner == self.id)
    }

    /// Its evidence, if it is listed and has the same inode.
    fn unchanged(&self, descriptor: c_int) -> Option<Evidence> {
        self.entry(descriptor)
            .filter(|entry| inode(descriptor) == Some(entry.inode))
            .map(|entry| entry.evidence)
    }

    /// # Safety
    ///
    /// A call has just written `count` descriptors at `place`.
    pub unsafe fn own_written(&self, place: Word, count: usize) {
        for index in 0..count {
            // SAFETY: the caller's promise.
            self.own(unsafe { pointer::<c_int>(place).add(index).read_unaligned() });
        }
    }

    /// # Safety
    ///
    /// The kernel has just filled in `message`.
    pub unsafe fn own_received(&self, message: *const libc::msghdr) {
        const SCM_PIDFD: c_int = 4;
        // SAFETY: the control messages are well formed, being the kernel's.
        unsafe {
            let mut next = libc::CMSG_FIRSTHDR(message);
            while let Some(header) = next.as_ref() {
                if header.cmsg_level == libc::SOL_SOCKET && [libc::SCM_RIGHTS, SCM_PIDFD].contains(&header.cmsg_type) {
                    let count = (header.cmsg_len - libc::CMSG_LEN(0) as usize) / size_of::<c_int>();
                    self.own_written(libc::CMSG_DATA(next).expose_provenance(), count);
                }
                next = libc::CMSG_NXTHDR(message, next);
            }
        }
    }
}

/// With `SO_LINGER`, closing waits for the peer. Without, the kernel goes on sending by itself.
fn stop_lingering(socket: c_int) {
    let mut linger = libc::linger {
        l_onoff: 0,
        l_linger: 0,
    };
    let mut size = size_of::<libc::linger>() as u32;
    // SAFETY: both calls have a `linger` and its size. Anything but a socket fails the first.
    unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_LINGER,
            (&raw mut linger).cast(),
            &mut size,
        );
        if linger.l_onoff != 0 && linger.l_linger != 0 {
            linger.l_onoff = 0;
            libc::setsockopt(
                socket,
                libc::SOL_SOCKET,
                libc::SO_LINGER,
                (&raw const linger).cast(),
                size,
            );
        }
    }
}
