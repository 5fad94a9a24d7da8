//! Descriptors.
//!
//! One may be closed where the ledger cannot see, and its number then given to someone else. So a
//! descriptor is swept only if three things agree: the table, its inode, and a mark on the open
//! file. The mark tells apart what inodes cannot: two eventfds, or one file opened twice.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::pins::Effect;
use super::{Call, Functions, Word, int, pointer, wrap};

pub(super) fn functions() -> Functions {
    wrap! {
        "open open64 __open __open64 __open_2 __open64_2 openat openat64 __openat_2 __openat64_2 creat creat64
         open_by_handle_at open_tree fsopen fsmount fspick shm_open memfd_create mq_open __mq_open_2
         mkstemp mkstemp64 mkstemps mkstemps64 mkostemp mkostemp64 mkostemps mkostemps64 posix_openpt getpt
         socket accept accept4 rresvport rresvport_af dup epoll_create epoll_create1 eventfd timerfd_create
         inotify_init inotify_init1 fanotify_init pidfd_open pidfd_getfd" => open,
        "signalfd" => signalfd,
        "pipe __pipe pipe2" => pipe,
        "socketpair" => socketpair,
        "openpty" => openpty,
        "pidfd_spawn pidfd_spawnp" => spawn,
        "dup2 __dup2 dup3" => dup2,
        "fcntl __fcntl fcntl64" => fcntl,
        "recvmsg" => recvmsg,
        "recvmmsg" => recvmmsg,
        "close __close mq_close" => close,
    }
}

/// Sets the signal for I/O readiness. `SIGIO` is what an unmarked file sends anyway.
const F_SETSIG: c_int = 10;
const F_GETSIG: c_int = 11;
const F_SETOWN_EX: c_int = 15;

/// By number: the owning ledger above a hash of the inode, or zero. Only used pages cost memory.
///
/// It has no lock because `close` must work in a signal handler and after `fork`. The kernel's
/// default ceiling on descriptors is its size.
static OWNERS: [AtomicU64; 1 << 20] = [const { AtomicU64::new(0) }; 1 << 20];

pub(super) struct Descriptors {
    id: u32,
    /// Above every number that this image has had.
    ceiling: AtomicUsize,
}

fn slot(descriptor: c_int) -> Option<&'static AtomicU64> {
    OWNERS.get(usize::try_from(descriptor).ok()?)
}

pub(super) fn disown(descriptor: c_int) {
    slot(descriptor).inspect(|slot| slot.store(0, Ordering::SeqCst));
}

impl Descriptors {
    pub fn new(id: u32) -> Self {
        Self { id, ceiling: AtomicUsize::new(0) }
    }

    /// Records a descriptor that a call has just returned, if it did not fail.
    pub fn own(&self, descriptor: c_int) -> c_int {
        if let Some((slot, entry)) = slot(descriptor).and_then(|slot| Some((slot, self.entry(descriptor)?))) {
            // The table before the mark: a sweeper that sees the mark then sees the new owner.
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

    /// Takes a descriptor off the books, and says whether it is certainly still this image's.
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
    unsafe fn own_received(&self, message: *const libc::msghdr) {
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

unsafe extern "C-unwind" fn open(call: Call, a: Word, b: Word, c: Word, d: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    call.ledger().descriptors.own(int(unsafe { call.forward([a, b, c, d]) }))
}

unsafe extern "C" fn signalfd(call: Call, existing: Word, b: Word, c: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    let descriptor = int(unsafe { call.forward([existing, b, c]) });
    if int(existing) == -1 { call.ledger().descriptors.own(descriptor) } else { descriptor }
}

unsafe extern "C" fn pipe(call: Call, pair: Word, flags: Word) -> c_int {
    // SAFETY: these are the image's arguments, and the call writes two descriptors.
    unsafe { call.ledger().descriptors.own_written(call.forward([pair, flags]), pair, 2) }
}

unsafe extern "C" fn socketpair(call: Call, a: Word, b: Word, c: Word, pair: Word) -> c_int {
    // SAFETY: these are the image's arguments, and the call writes two descriptors.
    unsafe { call.ledger().descriptors.own_written(call.forward([a, b, c, pair]), pair, 2) }
}

unsafe extern "C-unwind" fn openpty(call: Call, first: Word, second: Word, c: Word, d: Word, e: Word) -> c_int {
    let descriptors = &call.ledger().descriptors;
    // SAFETY: these are the image's arguments, and the call writes a descriptor to each place.
    unsafe {
        let result = call.forward([first, second, c, d, e]);
        descriptors.own_written(result, first, 1);
        descriptors.own_written(result, second, 1)
    }
}

unsafe extern "C" fn spawn(call: Call, process: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> c_int {
    // SAFETY: these are the image's arguments, and the call writes one descriptor unless told not to.
    unsafe {
        call.ledger().descriptors.own_written(
            call.forward([process, b, c, d, e, f]),
            process,
            usize::from(process != 0),
        )
    }
}

unsafe extern "C" fn dup2(call: Call, from: Word, to: Word, flags: Word) -> c_int {
    let descriptors = &call.ledger().descriptors;
    // SAFETY: the first only reads flags, and the second has the image's arguments.
    let (was_open, result) =
        unsafe { (libc::fcntl(int(to), libc::F_GETFD) != -1, int(call.forward([from, to, flags]))) };
    if result == -1 || int(from) == int(to) {
        return result;
    }
    if !was_open || descriptors.is_listed(result) {
        return descriptors.own(result);
    }
    // It has redirected something of the host's, such as standard output.
    call.keep_for_good(Effect::Process);
    result
}

unsafe extern "C-unwind" fn fcntl(call: Call, descriptor: Word, command: Word, argument: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    let result = int(unsafe { call.forward([descriptor, command, argument]) });
    match int(command) {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => call.ledger().descriptors.own(result),
        // These have the kernel send signals, whose handler goes before the descriptor does.
        libc::F_SETOWN | F_SETOWN_EX | libc::F_SETLEASE | libc::F_NOTIFY if result != -1 => {
            call.keep_for_good_as("fcntl(F_SETOWN or its like)", Effect::Process);
            result
        }
        _ => result,
    }
}

unsafe extern "C-unwind" fn recvmsg(call: Call, socket: Word, message: Word, flags: Word) -> isize {
    // SAFETY: these are the image's arguments, and the message is read only if it was filled in.
    unsafe {
        let length = call.forward([socket, message, flags]).cast_signed();
        if length >= 0 {
            call.ledger().descriptors.own_received(pointer(message));
        }
        length
    }
}

unsafe extern "C-unwind" fn recvmmsg(call: Call, socket: Word, messages: Word, c: Word, d: Word, e: Word) -> c_int {
    // SAFETY: these are the image's arguments, and only messages that were filled in are read.
    unsafe {
        let count = int(call.forward([socket, messages, c, d, e]));
        for index in 0..count.max(0) as usize {
            call.ledger().descriptors.own_received(&raw const (*pointer::<libc::mmsghdr>(messages).add(index)).msg_hdr);
        }
        count
    }
}

unsafe extern "C-unwind" fn close(call: Call, descriptor: Word) -> c_int {
    // Before the call, since the number is free for another thread as soon as it returns.
    disown(int(descriptor));
    // SAFETY: it is the image's argument.
    int(unsafe { call.forward([descriptor]) })
}
