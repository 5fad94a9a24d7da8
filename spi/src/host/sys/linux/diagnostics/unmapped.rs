//! For the leak check: ways to make a pointer into an unloaded image show.

use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::host::base::DanglingPointer;
use crate::host::sys::linux::arch::page_size;
use crate::host::sys::linux::ledger::process::open_ledgers;
use crate::host::sys::linux::linker::{libraries, objects, symbols};
use crate::host::sys::linux::os::pages::{halves, has_hole, peek, reserve, unmap};

/// Where an unloaded image and its memory were.
pub struct UnmappedRanges {
    pub(crate) files: Vec<(PathBuf, Range<usize>)>,
    pub(crate) memory: Vec<Range<usize>>,
}

/// Keeps addresses inaccessible until it is dropped.
pub struct Quarantine(Vec<Range<usize>>);

impl UnmappedRanges {
    /// Makes a dangling pointer fault, where it would otherwise land in the next image and seem to work.
    pub fn quarantine(&self) -> Quarantine {
        let files = self
            .files
            .iter()
            .map(|(_, file)| file.start..file.end.next_multiple_of(page_size()));
        let mut left = Vec::from_iter(self.memory.iter().cloned().chain(files));
        let mut reserved = Vec::new();
        while let Some(range) = left.pop() {
            if reserve(&range) {
                reserved.push(range);
            } else if has_hole(&range) {
                // Something else has a part of it by now.
                left.extend(halves(&range).into_iter().flatten());
            }
        }
        Quarantine(reserved)
    }

    /// The pointers into the image that are in the static data of other loaded objects.
    ///
    /// glibc and libgcc keep caches that they check before use, and are left out.
    pub fn dangling_pointers(&self) -> Vec<DanglingPointer> {
        // A file starts with its header, which nothing follows a pointer to. That address is the end of the mapping below.
        let file_of = |word: usize| {
            self.files
                .iter()
                .find(|(_, file)| file.contains(&word) && word != file.start)
        };
        let mut found = Vec::new();
        objects::find_map::<()>(|object| {
            // An image that has been reset is still there, and points into itself.
            let is_reset = self.files.iter().any(|(_, file)| file.start == object.base());
            if is_reset || libraries::is_known(object.path()) {
                return None;
            }
            let mut buffer = [0; 4096];
            let name = object.name();
            for Range { start, end } in object.segments(libc::PF_W) {
                for start in (start.next_multiple_of(size_of::<usize>())..end).step_by(size_of_val(&buffer)) {
                    let count = buffer.len().min((end - start) / size_of::<usize>());
                    let words = peek(start, &mut buffer[..count])
                        .iter()
                        .zip((start..).step_by(size_of::<usize>()));
                    for (&word, place) in words {
                        let target = file_of(word).map(|(path, addresses)| (&**path, word - addresses.start));
                        found.extend(target.map(|target| (name.to_owned(), place - object.base(), target)));
                    }
                }
            }
            None
        });

        let connectors = open_ledgers();
        let name = |(holder, place, (path, target)): (std::ffi::CString, usize, (&Path, usize))| {
            let file = match Path::new(OsStr::from_bytes(holder.to_bytes())) {
                _ if holder.is_empty() => std::env::current_exe().unwrap_or_default(),
                path => path.components().collect(),
            };
            DanglingPointer {
                is_in_connector: connectors.iter().any(|ledger| ledger.members.called(&holder).is_some()),
                holder: symbols::name_at(&file, place as u64),
                target: symbols::name_at(path, target as u64),
                library: file,
            }
        };
        found.into_iter().take(16).map(name).collect()
    }
}

impl Drop for Quarantine {
    fn drop(&mut self) {
        for range in &self.0 {
            // SAFETY: they are reservations of its own.
            unsafe { unmap(range) };
        }
    }
}

/// Gives the pages that `malloc` has free back to the kernel, and returns how many bytes of its arenas are in use.
pub fn trim_heap() -> u64 {
    // SAFETY: neither has preconditions.
    let arenas = unsafe {
        libc::malloc_trim(0);
        libc::mallinfo()
    };
    // `mallinfo2` needs glibc 2.33. This count wraps at 4 GiB, and the address space shows a leak of that size.
    arenas.uordblks.cast_unsigned().into()
}

/// Whether a shared library with Go's runtime is loaded.
pub fn has_go_runtime() -> bool {
    let mut files = Vec::new();
    objects::find_map::<()>(|object| {
        files.push(object.path().to_owned());
        None
    });
    let has_it = |handle| libraries::look_up(handle, c"_cgo_topofstack");
    files
        .iter()
        .any(|file| libraries::with_handle(file, has_it).flatten().is_some())
}

/// Forks a child that only runs the fork handlers, and waits for it.
pub fn fork_and_wait() -> io::Result<std::process::ExitStatus> {
    let mut status = 0;
    // SAFETY: the child makes one call, which is safe after a `fork`.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(0),
            child if child > 0 && libc::waitpid(child, &mut status, 0) == child => {}
            _ => return Err(io::Error::last_os_error()),
        }
    }
    Ok(std::os::unix::process::ExitStatusExt::from_raw(status))
}
