//! Platforms without a ledger. Each loader has its own copy, hooks run, and images stay mapped.

use std::alloc::{GlobalAlloc, Layout, System};
use std::convert::Infallible;
use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::process::ExitStatus;
use std::ptr::NonNull;
use std::sync::Arc;

use libloading::Library;
use tempfile::TempPath;

use crate::abi::{HeapTable, HostLink};
use crate::fork::Mutex;
use crate::host::base::gate::Gate;
use crate::host::base::{DanglingPointer, Effect, LibraryInfo, Manifest, RetiredThread, Root, Unfit, Usage};

pub(crate) const CANNOT_UNLOAD: Option<(&str, &str)> = Some((
    "this platform cannot prove that unmapping is safe",
    "share loaders between jobs, or run on Linux with glibc, on x86-64 or 64-bit Arm",
));

/// A `HostLink` here has no heap, so images go to the system's allocator by themselves. So does this.
pub(crate) const HEAP: HeapTable = HeapTable {
    allocate,
    allocate_zeroed,
    free,
    resize,
};

/// There is no ledger here.
pub(crate) extern "C" fn give_descriptor(_: *const std::ffi::c_void, _: std::ffi::c_int) {}

pub(crate) use give_descriptor as take_descriptor;

/// How many more pthread keys the process could make. Not measured on this platform.
pub fn free_thread_keys() -> Option<usize> {
    None
}

pub(crate) fn check_room(_: u64) -> io::Result<()> {
    Ok(())
}

pub(crate) fn are_descriptors_short() -> bool {
    false
}

pub(crate) fn is_thread_ending() -> bool {
    false
}

pub(crate) fn prepare_process() {}

/// Nothing unloads here, so no check gets far enough to ask.
pub fn has_go_runtime() -> bool {
    false
}

/// No image is reset here.
pub fn dormant_files() -> u64 {
    0
}

pub(crate) fn dedicate_thread() {}

/// Here it may wait, on a thread that can be left behind.
///
/// # Safety
///
/// As for the real one.
pub(crate) unsafe fn unless_it_waits(work: extern "C" fn()) {
    work();
}

/// Here only `unmoor.h` catches exceptions.
///
/// # Safety
///
/// As for the real one.
pub(crate) unsafe fn call_catching(address: usize, [first, second, third]: [usize; 3]) -> Option<c_int> {
    type Function = unsafe extern "C-unwind" fn(usize, usize, usize) -> c_int;
    // SAFETY: the caller's promise.
    Some(unsafe {
        std::mem::transmute::<*const (), Function>(std::ptr::with_exposed_provenance(address))(first, second, third)
    })
}

pub(crate) fn is_within_an_image() -> bool {
    crate::image::link::link().is_some()
}

pub(crate) fn rename_replaced_images() {}

pub(crate) fn freeze_threads(_: &[&Image], _: &[Image]) -> bool {
    false
}

/// Does nothing on this platform, where no image unloads.
pub fn trim_heap() -> u64 {
    0
}

/// Does nothing on this platform, where no image unloads.
pub fn fork_and_wait() -> io::Result<ExitStatus> {
    Ok(ExitStatus::default())
}

/// Says where leaked memory was allocated. There is none on this platform.
pub struct AllocationTracer(Infallible);

#[allow(missing_docs, reason = "there is no value to call them on")]
impl AllocationTracer {
    pub fn start() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn record(&self) -> io::Result<()> {
        match self.0 {}
    }

    pub fn finish(self, _: usize) -> Vec<(usize, String)> {
        match self.0 {}
    }
}

/// Where an unloaded image was. There is none on this platform.
pub struct UnmappedRanges(Infallible);

/// There is none on this platform.
pub struct Quarantine(());

#[allow(missing_docs, reason = "there is no value to call them on")]
impl UnmappedRanges {
    pub fn quarantine(&self) -> Quarantine {
        match self.0 {}
    }

    pub fn dangling_pointers(&self) -> Vec<DanglingPointer> {
        match self.0 {}
    }
}

pub(crate) struct PrivateCopy(TempPath);

/// Each guest makes a copy of its own here.
pub(crate) struct GuestCopy(Infallible);

pub(crate) struct Image {
    library: &'static Library,
    link: &'static HostLink,
}

#[derive(Clone)]
pub(crate) struct Exports(&'static Library);

pub(crate) struct Closed(Infallible);

pub(crate) struct Meter {
    pub copy_bytes: u64,
}

// SAFETY: the `HostLink` is never written, and what it points to is shared between threads.
unsafe impl Send for Image {}

#[cfg_attr(not(unmoor_isolates), allow(dead_code, reason = "only Linux has guests"))]
impl GuestCopy {
    pub fn empty(_: &str) -> Option<Self> {
        None
    }

    pub fn lend(&self) -> Option<File> {
        match self.0 {}
    }

    pub fn bytes(&self) -> u64 {
        match self.0 {}
    }

    pub fn is_usable(&self) -> bool {
        match self.0 {}
    }
}

impl PrivateCopy {
    pub fn new(mut file: &File, _: &Path, manifest: &Manifest, _: Option<&File>, _: bool) -> Result<Self, Unfit> {
        // The linker knows a library by its path even when the file is gone, so none is reused.
        static MADE: Mutex<u64> = Mutex::new(0);
        let mut made = MADE.locked();
        *made += 1;
        let prefix = format!("unmoor-{}-{}-", manifest.name, *made);
        drop(made);
        let mut copy = tempfile::Builder::new()
            .prefix(&prefix)
            .suffix(std::env::consts::DLL_SUFFIX)
            .tempfile()?;
        file.rewind()?;
        std::io::copy(&mut file, &mut copy)?;
        Ok(Self(copy.into_temp_path()))
    }

    pub fn bytes(&self) -> u64 {
        0
    }

    pub fn descriptors(&self) -> usize {
        1
    }

    pub fn shrink_to(&mut self, _: u64) {}

    pub fn is_mapped(&self) -> bool {
        false
    }

    pub fn is_usable(&self) -> bool {
        true
    }

    pub fn check_room(&self) -> io::Result<()> {
        Ok(())
    }

    pub fn open(self, link: HostLink, _: Arc<Gate>, _: bool) -> Result<Image, String> {
        // SAFETY: the embedder trusts the file's constructors.
        #[cfg(unix)]
        let library = unsafe { libloading::os::unix::Library::open(Some(&*self.0), libc::RTLD_NOW | libc::RTLD_LOCAL) }
            .map(Library::from);
        // SAFETY: as above.
        #[cfg(not(unix))]
        let library = unsafe { Library::new(&*self.0) };
        Ok(Image {
            library: Box::leak(Box::new(library.map_err(super::entry::linker_message)?)),
            link: Box::leak(Box::new(link)),
        })
    }
}

impl Image {
    pub fn library(&self) -> &Library {
        self.library
    }

    pub fn exports(&self) -> Exports {
        Exports(self.library)
    }

    /// The linker has run its constructors.
    pub fn starts_at_once(&self) -> bool {
        true
    }

    pub unsafe fn constructor(&self) -> impl FnOnce() -> Result<(), String> + Send + use<> {
        || Ok(())
    }

    pub fn ends_at_once(&self) -> bool {
        false
    }

    pub fn frozen_threads(&self) -> Vec<RetiredThread> {
        Vec::new()
    }

    pub fn link(&self) -> *const HostLink {
        self.link
    }

    pub fn set_user(&self, _: &str) {}

    pub fn meter(&self) -> Meter {
        Meter { copy_bytes: 0 }
    }

    pub fn libraries(&self) -> Vec<LibraryInfo> {
        Vec::new()
    }

    pub fn static_tls(&self) -> Option<String> {
        None
    }

    // With no ledger, no audit can pass.

    pub fn is_idle(&self) -> bool {
        false
    }

    pub fn open_ring(&self) -> Option<Root> {
        None
    }

    pub fn is_pinned_for_good(&self) -> bool {
        true
    }

    pub fn has_left_something_open(&self) -> bool {
        false
    }

    pub fn running(&self, _: bool) -> Vec<Root> {
        Vec::new()
    }

    pub fn passive_roots(&self) -> Vec<Root> {
        Vec::new()
    }

    pub fn disarm(&self) -> bool {
        false
    }

    pub fn threads(&self) -> u64 {
        0
    }

    pub fn has_children(&self) -> bool {
        false
    }

    pub fn thaw_threads(&self) {}

    pub unsafe fn retire_threads(&self) {}

    pub fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    pub unsafe fn finaliser(&self) -> impl FnOnce() + Send + use<> {
        || ()
    }

    pub unsafe fn close(self) -> Closed {
        unreachable!("an image is closed only after it was found idle")
    }
}

impl Exports {
    pub unsafe fn find(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: any symbol can be taken as a raw pointer.
        NonNull::new(*unsafe { self.0.get::<*mut c_void>(name) }.ok()?)
    }

    /// That is not known here.
    pub fn is_code(&self, _: NonNull<c_void>) -> bool {
        true
    }

    pub fn note_lent(&self) {}
}

impl Closed {
    pub fn needs_sweep_all(&self) -> bool {
        false
    }

    pub fn will_reset(&self) -> Option<Result<(), String>> {
        match self.0 {}
    }

    pub fn unswept_bytes(&self) -> u64 {
        match self.0 {}
    }

    pub fn root(&self) -> Option<Root> {
        match self.0 {}
    }

    pub fn unmapped_ranges(&self) -> UnmappedRanges {
        match self.0 {}
    }

    pub unsafe fn sweep(self) -> (Usage, PrivateCopy) {
        match self.0 {}
    }
}

impl Meter {
    pub fn usage(&self) -> Usage {
        Usage::default()
    }

    pub fn peak_bytes(&self) -> u64 {
        0
    }
}

/// Does nothing on this platform, where the host does not know whose code is where.
pub fn name_crashes() {}

unsafe extern "C" fn allocate(_: *const c_void, size: usize, align: usize) -> *mut u8 {
    // SAFETY: the arguments are `GlobalAlloc`'s.
    unsafe { System.alloc(Layout::from_size_align_unchecked(size, align)) }
}

unsafe extern "C" fn allocate_zeroed(_: *const c_void, size: usize, align: usize) -> *mut u8 {
    // SAFETY: the arguments are `GlobalAlloc`'s.
    unsafe { System.alloc_zeroed(Layout::from_size_align_unchecked(size, align)) }
}

unsafe extern "C" fn free(_: *const c_void, block: *mut u8, size: usize, align: usize) {
    // SAFETY: the arguments are `GlobalAlloc`'s.
    unsafe { System.dealloc(block, Layout::from_size_align_unchecked(size, align)) }
}

unsafe extern "C" fn resize(_: *const c_void, block: *mut u8, size: usize, align: usize, new: usize) -> *mut u8 {
    // SAFETY: the arguments are `GlobalAlloc`'s.
    unsafe { System.realloc(block, Layout::from_size_align_unchecked(size, align), new) }
}
