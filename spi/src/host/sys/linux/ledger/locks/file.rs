//! The kernel's calls for one file's locks. A signal handler may make them all.

use std::ffi::{CStr, c_int, c_short};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{F_RDLCK, F_UNLCK, F_WRLCK, flock};
use rustix::fs::{Mode, OFlags};

use crate::host::sys::linux::ledger::descriptors::{self, disown};
use crate::host::sys::linux::os::signal_safe::PageVec;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
    pub is_regular: bool,
}

/// A lock that an image asks for, or asks about.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub descriptor: c_int,
    pub file: FileId,
    /// It does not depend on a descriptor's position.
    pub lock: flock,
}

impl FileId {
    pub fn of(descriptor: c_int) -> Option<Self> {
        Self::at(descriptor, c"", libc::AT_EMPTY_PATH)
    }

    /// It takes the arguments of `fstatat`.
    pub fn at(folder: c_int, path: &CStr, flags: c_int) -> Option<Self> {
        let mut status = MaybeUninit::uninit();
        // SAFETY: the call fills in `status` when it succeeds.
        let status = unsafe {
            (libc::fstatat(folder, path.as_ptr(), status.as_mut_ptr(), flags) == 0).then(|| status.assume_init())
        }?;
        let is_regular = status.st_mode & libc::S_IFMT == libc::S_IFREG;
        Some(Self {
            device: status.st_dev,
            inode: status.st_ino,
            is_regular,
        })
    }
}

impl Request {
    pub fn new(descriptor: c_int, mut lock: flock) -> io::Result<Self> {
        let file = FileId::of(descriptor).ok_or_else(io::Error::last_os_error)?;
        if c_int::from(lock.l_whence) == libc::SEEK_CUR {
            // SAFETY: this only reads the position.
            let position = unsafe { libc::lseek(descriptor, 0, libc::SEEK_CUR) }.max(0);
            lock.l_start = lock
                .l_start
                .checked_add(position)
                .ok_or(io::Error::from_raw_os_error(libc::EOVERFLOW))?;
            lock.l_whence = libc::SEEK_SET as c_short;
        }
        Ok(Self {
            descriptor,
            file,
            lock: flock { l_pid: 0, ..lock },
        })
    }

    pub fn kind(&self) -> c_int {
        self.lock.l_type.into()
    }
}

/// A path in `/proc`, made without `malloc`.
pub(super) struct ShortPath([u8; 48]);

impl ShortPath {
    pub fn new(path: std::fmt::Arguments<'_>) -> Self {
        let mut bytes = [0; 48];
        _ = (&mut bytes[..47]).write_fmt(path);
        Self(bytes)
    }
}

impl std::ops::Deref for ShortPath {
    type Target = CStr;

    fn deref(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

pub(super) fn read_all(path: &CStr) -> Option<PageVec<u8>> {
    let file = rustix::fs::open(path, OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut text = PageVec::new();
    let mut part = [0_u8; 512];
    while let length @ 1.. = rustix::io::read(&file, &mut part).ok()? {
        text.extend_from_slice(&part[..length]);
    }
    Some(text)
}

/// What `F_GETFL` says.
pub(super) fn status_flags(descriptor: c_int) -> c_int {
    // SAFETY: this only reads.
    unsafe { libc::fcntl(descriptor, libc::F_GETFL) }
}

/// Whether a descriptor was opened in a way that allows this kind of lock.
pub(super) fn allows(descriptor: c_int, kind: c_int) -> bool {
    match (status_flags(descriptor) & (libc::O_ACCMODE | libc::O_PATH), kind) {
        (libc::O_RDONLY, F_WRLCK) | (libc::O_WRONLY, F_RDLCK) => false,
        (access, _) => access & libc::O_PATH == 0,
    }
}

pub(super) fn whole_file(kind: c_int) -> flock {
    flock {
        l_type: kind as c_short,
        l_whence: libc::SEEK_SET as c_short,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    }
}

pub(super) fn set(description: c_int, lock: &flock) -> io::Result<()> {
    // SAFETY: the command takes a `flock`, and only reads it.
    let result = unsafe { libc::fcntl(description, libc::F_OFD_SETLK, lock) };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// The first lock that would keep `description` from taking this one.
pub(super) fn conflict(description: c_int, mut lock: flock) -> io::Result<Option<flock>> {
    // SAFETY: the command takes a `flock`.
    if unsafe { libc::fcntl(description, libc::F_OFD_GETLK, &mut lock) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((c_int::from(lock.l_type) != F_UNLCK).then_some(lock))
}

/// A lock that anybody has on its file, other than through this very description.
pub(super) fn any_lock(descriptor: c_int) -> Option<flock> {
    conflict(descriptor, whole_file(F_WRLCK)).ok().flatten()
}

/// Keeps a file that has no name from being freed, which can take a second. Dropping the result ends no lock.
pub(super) fn keep_if_deleted(descriptor: c_int) -> Option<OwnedFd> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the call fills in `status` when it succeeds, and the new descriptor is nobody else's.
    unsafe {
        let is_deleted = libc::fstat(descriptor, status.as_mut_ptr()) == 0 && status.assume_init().st_nlink == 0;
        is_deleted
            .then(|| open_again(descriptor, libc::O_PATH))
            .flatten()
            .map(|path| OwnedFd::from_raw_fd(path))
    }
}

/// Gives the error that `close` would. A network file system writes then, and may only then find its disk full.
pub(super) fn flush_if_remote(descriptor: c_int) -> io::Result<()> {
    // SAFETY: it takes no pointer.
    let has_failed =
        allows(descriptor, F_WRLCK) && !is_local(descriptor) && unsafe { libc::fdatasync(descriptor) } != 0;
    let error = has_failed
        .then(io::Error::last_os_error)
        .filter(|error| error.raw_os_error() != Some(libc::EINVAL));
    error.map_or(Ok(()), Err)
}

/// A new description of the same file, which need not have a name any more.
pub(super) fn open_again(descriptor: c_int, access: c_int) -> Option<c_int> {
    let path = ShortPath::new(format_args!("/proc/self/fd/{descriptor}"));
    // SAFETY: the first call only asks, and the path is a C string.
    let opened = unsafe {
        // That would break the lease, with a signal that ends the process.
        if [F_RDLCK, F_WRLCK].contains(&libc::fcntl(descriptor, libc::F_GETLEASE)) {
            return None;
        }
        libc::open(path.as_ptr(), access | libc::O_CLOEXEC | libc::O_NONBLOCK)
    };
    (opened >= 0).then_some(opened)
}

/// Whether its file system is one of the usual ones for a disk or for memory.
pub(super) fn is_local(descriptor: c_int) -> bool {
    use libc::{
        BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, XFS_SUPER_MAGIC,
    };
    const ZFS: libc::c_long = 0x2fc1_2fc1;
    let local = [
        BTRFS_SUPER_MAGIC,
        EXT4_SUPER_MAGIC,
        F2FS_SUPER_MAGIC,
        OVERLAYFS_SUPER_MAGIC,
        TMPFS_MAGIC,
        XFS_SUPER_MAGIC,
        ZFS,
    ];
    let mut status = MaybeUninit::uninit();
    // SAFETY: the call fills in `status` when it succeeds.
    unsafe { libc::fstatfs(descriptor, status.as_mut_ptr()) == 0 && local.contains(&status.assume_init().f_type) }
}

/// The locks that belong to a description.
pub(super) fn locks_of(description: c_int) -> Option<PageVec<flock>> {
    let text = read_all(&ShortPath::new(format_args!("/proc/self/fdinfo/{description}")))?;
    let mut locks = PageVec::new();
    locks.extend(str::from_utf8(&text).ok()?.lines().filter_map(parse_lock));
    Some(locks)
}

/// Such as `lock: 1: OFDLCK ADVISORY READ -1 08:01:123 0 EOF`.
fn parse_lock(line: &str) -> Option<flock> {
    let mut fields = line.strip_prefix("lock:")?.split_ascii_whitespace();
    fields.nth(1).filter(|&family| family == "OFDLCK")?;
    let kind = if fields.nth(1)? == "WRITE" { F_WRLCK } else { F_RDLCK };
    let last = fields.next_back()?;
    let l_start = fields.next_back()?.parse().ok()?;
    let l_len = if last == "EOF" {
        0
    } else {
        last.parse::<i64>().ok()? - l_start + 1
    };
    Some(flock {
        l_start,
        l_len,
        ..whole_file(kind)
    })
}

/// # Safety
///
/// Nobody else will use or close it.
pub(super) unsafe fn close(descriptor: c_int) {
    disown(descriptor);
    // SAFETY: the caller's promise.
    unsafe { descriptors::close(descriptor) };
}
