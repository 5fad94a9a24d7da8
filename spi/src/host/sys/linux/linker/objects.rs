//! What the linker knows of the objects that it has loaded.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::iter::successors;
use std::mem::MaybeUninit;
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Acquire;

use object::elf::DynamicTag;

use crate::fork::generation::lost_in_a_fork;
use crate::host::sys::linux::intercept::imports::{Word, pointer};

/// The public start of glibc's `link_map`.
#[repr(C)]
pub(crate) struct LinkMap {
    pub base: usize,
    pub name: AtomicPtr<c_char>,
    dynamic: *const [usize; 2],
    next: AtomicPtr<LinkMap>,
    previous: AtomicPtr<LinkMap>,
}

impl LinkMap {
    /// # Safety
    ///
    /// `handle` is from `dlopen`, and stays open for all of `'a`.
    pub unsafe fn of<'a>(handle: Word) -> &'a Self {
        let mut map = std::ptr::null::<Self>();
        // SAFETY: this request cannot fail for an open handle.
        unsafe {
            libc::dlinfo(pointer(handle), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            &*map
        }
    }

    pub fn file(&self) -> &CStr {
        // SAFETY: an object's name is a C string, which lives as long as it does.
        unsafe { CStr::from_ptr(self.name.load(Acquire)) }
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.file().to_bytes()))
    }

    /// The linker's number for its thread-locals, or zero if it has none.
    pub fn tls_module(&self) -> usize {
        let handle = std::ptr::from_ref(self).cast_mut().cast();
        let mut module = 0_usize;
        // SAFETY: a handle is its `link_map`, and the answer to this request is a word.
        unsafe { libc::dlinfo(handle, libc::RTLD_DI_TLS_MODID, (&raw mut module).cast()) };
        module
    }

    /// The values in its dynamic section that have `tag`.
    pub fn values(&self, tag: DynamicTag) -> impl Iterator<Item = usize> {
        // SAFETY: the section is mapped while the object is, and a null entry ends it.
        let entries = (0..).map(|index| unsafe { self.dynamic.add(index).read() });
        entries
            .take_while(|&[tag, _]| tag != 0)
            .filter(move |entry| entry[0] as i64 == tag.0)
            .map(|[_, value]| value)
    }

    /// The address that the dynamic section has under `tag`. The linker has added the base to it, unless the section is read-only.
    pub fn address(&self, tag: DynamicTag) -> Option<usize> {
        self.values(tag)
            .next()
            .map(|value| if value < self.base { self.base + value } else { value })
    }

    /// The object called `name`, in the list that this one is in.
    ///
    /// # Safety
    ///
    /// If there is one, it stays loaded for all of `'a`.
    pub unsafe fn find<'a>(&self, name: &CStr) -> Option<&'a Self> {
        // SAFETY: the list is locked while `find_map` visits, and the caller's promise covers the result.
        let follow = |link: &AtomicPtr<Self>| unsafe { link.load(Acquire).as_ref::<'a>() };
        find_map(|_| {
            let later = successors(follow(&self.next), |map| follow(&map.next));
            let earlier = successors(follow(&self.previous), |map| follow(&map.previous));
            let this = AtomicPtr::new(std::ptr::from_ref(self).cast_mut());
            Some(
                follow(&this)
                    .into_iter()
                    .chain(later)
                    .chain(earlier)
                    .find(|map| map.file() == name),
            )
        })?
    }
}

/// A variable that a library exports. That library stays loaded for good.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Variable {
    pub name: String,
    address: usize,
    words: usize,
}

impl Variable {
    /// The one that a lookup of `name` found at `address`, if it could hold a pointer that matters.
    pub fn at(address: Word, name: &CStr) -> Option<Self> {
        const RTLD_DL_SYMENT: c_int = 1;
        let is_writable = |object: Object<'_>| object.has(address, 0).then(|| object.has(address, libc::PF_W));
        // The search for its symbol is slow, and most lookups are of functions.
        find_map(is_writable).filter(|&is_writable| is_writable)?;
        let mut info = MaybeUninit::uninit();
        let mut entry = std::ptr::null_mut::<c_void>();
        // SAFETY: `dladdr1` takes any address, and gives that of a symbol's entry or null.
        let entry = unsafe {
            libc::dladdr1(pointer(address), info.as_mut_ptr(), &mut entry, RTLD_DL_SYMENT);
            entry.cast::<libc::Elf64_Sym>().as_ref()?
        };
        // `getopt` leaves `optarg` behind, and nobody reads it before setting it again.
        let is_data = entry.st_info & 0xf == object::elf::STT_OBJECT.0 && name != c"optarg";
        let words = entry.st_size as usize / size_of::<usize>();
        (is_data && words > 0 && address.is_multiple_of(align_of::<usize>())).then(|| Self {
            name: name.to_string_lossy().into_owned(),
            address,
            words,
        })
    }

    pub fn read(&self) -> Vec<usize> {
        // SAFETY: the words are within it, and stay mapped. Another thread may be writing them.
        (0..self.words)
            .map(|word| unsafe { pointer::<usize>(self.address).add(word).read_volatile() })
            .collect()
    }
}

/// One loaded object, for as long as the linker's list is locked.
pub(crate) struct Object<'a>(&'a libc::dl_phdr_info);

impl Object<'_> {
    /// Empty for the program itself.
    pub fn name(&self) -> &CStr {
        // SAFETY: it is a C string, which lives while the list is locked.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.name().to_bytes()))
    }

    pub fn base(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    pub fn has(&self, address: Word, flags: u32) -> bool {
        self.segments(flags).any(|range| range.contains(&address))
    }

    /// Its segments that have all these flags.
    pub fn segments(&self, flags: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the linker gives that many headers.
        let headers = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        let wanted = headers
            .iter()
            .filter(move |header| header.p_type == libc::PT_LOAD && header.p_flags & flags == flags);
        wanted.map(|header| {
            let start = self.base() + header.p_vaddr as usize;
            start..start + header.p_memsz as usize
        })
    }
}

/// The first answer that `visit` gives. It must not call the linker.
pub(crate) fn find_map<T>(mut visit: impl FnMut(Object<'_>) -> Option<T>) -> Option<T> {
    type Step<'a> = &'a mut dyn FnMut(Object<'_>) -> ControlFlow<()>;
    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: the linker passes its record, and what it was given below.
        unsafe { (*step.cast::<Step<'_>>())(Object(&*info)) }.is_break().into()
    }
    let mut found = None;
    let mut step: Step<'_> = &mut |object| {
        found = visit(object);
        if found.is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    // SAFETY: `each` takes `step` back as what it is.
    lost_in_a_fork(|| unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut step).cast()) });
    found
}

/// The name of the object that `address` is in.
pub(crate) fn file_at(address: Word) -> Option<PathBuf> {
    let name = find_map(|object| object.has(address, 0).then(|| object.path().to_owned()))?;
    if name.as_os_str().is_empty() {
        std::env::current_exe().ok().or(Some(name))
    } else {
        Some(name)
    }
}
