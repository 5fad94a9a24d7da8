//! The libraries that an image shares with the process. The ledger cannot see what they do.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libloading::os::unix::Library;

use super::objects::{self, LinkMap};
use crate::host::base::{ConnectorKind, Manifest, Root, RootKind};
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::intercept::side_effects::FROM_A_PARENT;

/// glibc and libgcc, whose ways the ledger knows. Without their versions, these are names that others use too.
const KNOWN: [&str; 12] = [
    crate::host::sys::linux::arch::LINKER,
    "libanl.so.1",
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libmvec.so.1",
    "libpthread.so.0",
    "libresolv.so.2",
    "librt.so.1",
    "libutil.so.1",
    "linux-vdso.so.1",
];

/// Why a library has no private copy.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Sharing {
    Platform,
    Vouched,
    /// Copies of it would use up glibc's reserve.
    StaticTls,
    Go,
    Unreadable(String),
    NeededBy(PathBuf),
    /// The image takes a symbol from it, and does not link it.
    Unnamed,
    /// The image takes a symbol from the host program itself, as an extension does.
    Program,
}

impl Sharing {
    /// For the `file` that an image takes a symbol from without linking it.
    pub fn of_unlinked(file: &Path) -> Self {
        if std::env::current_exe().is_ok_and(|program| program == file) {
            Self::Program
        } else {
            Self::Unnamed
        }
    }
}

/// `libz`, for `/lib/libz.so.1`.
fn stem(library: &Path) -> &str {
    let file = library.file_name().and_then(OsStr::to_str).unwrap_or_default();
    file.split_once(".so").map_or(file, |(stem, _)| stem)
}

pub(crate) fn is_known(library: impl AsRef<Path>) -> bool {
    library
        .as_ref()
        .file_name()
        .is_some_and(|name| KNOWN.iter().any(|known| name == *known))
}

/// Whether two names are of one library, in any version.
pub(crate) fn is_same(one: &Path, other: &Path) -> bool {
    stem(one) == stem(other)
}

pub(crate) fn is_vouched(vouched: &[String], library: &Path) -> bool {
    vouched.iter().any(|name| is_same(name.as_ref(), library))
}

/// A root for `library`, unless the author vouches for it.
pub(crate) fn root(manifest: &Manifest, library: &Path, why: &Sharing) -> Option<Root> {
    let file = format!("{}.so", stem(library));
    let vouching = match manifest.kind {
        ConnectorKind::Rust => format!(
            "{FROM_A_PARENT}, or add `vouch = [\"{file}\"]` to `connector!` if it keeps nothing of yours after your hooks"
        ),
        ConnectorKind::C => format!("add `UNMOOR_VOUCH(\"{file}\")` if it keeps nothing of yours after your hooks"),
        ConnectorKind::Plain => format!(
            "vouch for it (`--vouch {file}`, or `PlainLibrary::vouch`) if it keeps nothing of this library after the hooks"
        ),
    };
    let for_go = format!("load the connector once, in cache mode (`unmoor run --cache`), or {vouching}");
    let (why, advice) = match why {
        Sharing::Platform | Sharing::Vouched => return None,
        // The embedder's own `unsafe` code gets whatever such a call passes, and answers for it. Rust has interfaces for that.
        Sharing::Program if !manifest.is_rust() => return None,
        Sharing::StaticTls => (
            "it has `initial-exec` thread-locals, which linking it statically would keep".to_owned(),
            &*vouching,
        ),
        Sharing::Go => ("it has Go's runtime, which can never be stopped".to_owned(), &*for_go),
        Sharing::Unreadable(why) => (why.clone(), &*vouching),
        Sharing::NeededBy(user) => (
            format!("{}, which is shared, needs it", user.display()),
            "make that one private, by not vouching for it",
        ),
        Sharing::Unnamed if !manifest.is_rust() => ("the library does not link it".to_owned(), &*vouching),
        Sharing::Unnamed | Sharing::Program => (
            "the connector does not link it".to_owned(),
            "link that library, or open it with `dlopen`",
        ),
    };
    let detail = format!(
        "it uses the process's own {}, which has no private copy because {why}",
        library.display()
    );
    (!is_vouched(&manifest.vouched, library)).then(|| Root::new(RootKind::Library, &manifest.name, detail, advice))
}

/// What a library's `handle`, or the global scope for zero, has under `name`. It leaves `dlerror` clear.
pub(crate) fn look_up(handle: Word, name: &CStr) -> Option<Word> {
    // SAFETY: callers pass zero or a handle that stays open.
    let address = unsafe { libc::dlsym(pointer(handle), name.as_ptr()) };
    // SAFETY: it has no preconditions.
    unsafe { libc::dlerror() };
    (!address.is_null()).then(|| address.expose_provenance())
}

/// Handles to glibc, which before 2.34 had many of its functions in libraries of their own.
///
/// They stay loaded, since some keep threads, and an image's thunks lead into them.
pub(crate) fn glibc() -> &'static [Word] {
    static PARTS: LazyLock<Vec<Word>> = LazyLock::new(|| {
        let open = |name| {
            Some(
                // SAFETY: they are parts of the C library, whose constructors do no harm.
                unsafe { Library::open(Some(name), libc::RTLD_NOW) }
                    .ok()?
                    .into_raw()
                    .expose_provenance(),
            )
        };
        let mut parts = Vec::from_iter(open("libc.so.6"));
        if parts.iter().all(|&libc| look_up(libc, c"timer_create").is_none()) {
            parts.extend(
                [
                    "libpthread.so.0",
                    "libdl.so.2",
                    "librt.so.1",
                    "libutil.so.1",
                    "libanl.so.1",
                ]
                .into_iter()
                .filter_map(open),
            );
        }
        parts
    });
    &PARTS
}

pub(crate) fn glibc_minor_version() -> u32 {
    // SAFETY: it returns a static C string, such as "2.36".
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }
        .to_str()
        .unwrap_or_default();
    version
        .split('.')
        .nth(1)
        .and_then(|minor| minor.parse().ok())
        .unwrap_or(0)
}

fn is_glibcs(symbol: &CStr) -> bool {
    KNOWN.iter().any(|part| {
        with_handle(part.as_ref(), |part| look_up(part, symbol))
            .flatten()
            .is_some()
    })
}

/// The library beyond the known ones that has `symbol` at `address`, if that is where it is.
///
/// A symbol that glibc has too comes from an interposer, such as an allocator, that stands in for it.
pub(crate) fn provider(symbol: &CStr, address: Word) -> Option<PathBuf> {
    objects::file_at(address).filter(|file| !is_known(file) && !is_glibcs(symbol))
}

/// Whether `symbol` at `address` is the program's own or stands in for glibc's. Either stays for good.
pub(crate) fn is_hosts_choice(symbol: &CStr, address: Word) -> bool {
    let file = objects::find_map(|object| object.has(address, 0).then(|| object.path().to_owned()));
    file.is_some_and(|file| file.as_os_str().is_empty() || (!is_known(file) && is_glibcs(symbol)))
}

/// Lends `work` a handle to the library that the process has under `name`, if it has one.
pub(crate) fn with_handle<T>(name: &Path, work: impl FnOnce(Word) -> T) -> Option<T> {
    // SAFETY: it loads nothing, so no code runs.
    let library = unsafe { Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()?;
    let handle = library.into_raw().expose_provenance();
    let result = work(handle);
    // SAFETY: whoever loaded it still has it open.
    unsafe { close(handle) };
    Some(result)
}

/// Shows `look` the linker's record of a library, if that is loaded.
pub(crate) fn with_loaded<T>(name: &Path, look: impl FnOnce(&LinkMap) -> T) -> Option<T> {
    // SAFETY: the handle is open while it is looked at.
    with_handle(name, |handle| look(unsafe { LinkMap::of(handle) }))
}

/// The file of that library.
pub(crate) fn loaded_file(name: &Path) -> Option<PathBuf> {
    with_loaded(name, |library| library.path().to_owned())
}

/// What to ask the linker for, to get the shared library `name` that was found at `path`.
///
/// It would search as for the host, and must not load a second library of one name.
pub(crate) fn name_to_open(name: &Path, path: &Path) -> CString {
    let name = if loaded_file(name).is_some() { name } else { path };
    CString::new(name.as_os_str().as_bytes()).unwrap_or_default()
}

/// Loads a library for good, and returns whether it did. `scope` is `RTLD_LOCAL` or `RTLD_GLOBAL`.
pub(crate) fn retain(name: &Path, path: &Path, scope: c_int) -> bool {
    let name = name_to_open(name, path);
    // SAFETY: trusting a connector is trusting what it links. If it does not open, the linker
    // will name the library when the image is opened.
    unsafe {
        Library::open(
            Some(OsStr::from_bytes(name.to_bytes())),
            libc::RTLD_LAZY | libc::RTLD_NODELETE | scope,
        )
    }
    .is_ok()
}

/// # Safety
///
/// The caller gives up a reference from `dlopen`, and nothing needs what that may unmap.
pub(crate) unsafe fn close(handle: Word) {
    // SAFETY: the caller's promise.
    unsafe { libc::dlclose(pointer(handle)) };
}

/// The folders that the linker searches for the program, in order.
pub(crate) fn search_path_of_host() -> &'static [PathBuf] {
    /// `Dl_serinfo` starts with one, as its size and its number of entries. Each entry is one too.
    #[derive(Clone, Copy, Default)]
    #[repr(C)]
    struct Pair(Word, c_uint);

    static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let program = Library::this().into_raw();
        let mut head = Pair::default();
        // SAFETY: the second request gets the room that the first asked for, and puts C strings in it.
        unsafe {
            libc::dlinfo(program, libc::RTLD_DI_SERINFOSIZE, (&raw mut head).cast());
            let mut list = vec![head; head.0.div_ceil(size_of::<Pair>()) + 1];
            libc::dlinfo(program, libc::RTLD_DI_SERINFO, list.as_mut_ptr().cast());
            let folder = |entry: &Pair| OsStr::from_bytes(CStr::from_ptr(pointer::<c_char>(entry.0)).to_bytes()).into();
            list[1..=head.1 as usize].iter().map(folder).collect()
        }
    });
    &FOLDERS
}
