//! The other shared libraries that an image uses. The ledger cannot see what they do.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};

use libloading::os::unix::Library;

use super::elf::Facts;
use crate::host::base::{Root, RootKind};

/// glibc and libgcc, whose ways the ledger knows.
const KNOWN: [&str; 12] = [
    super::arch::LINKER,
    "libanl",
    "libc",
    "libdl",
    "libgcc_s",
    "libm",
    "libmvec",
    "libpthread",
    "libresolv",
    "librt",
    "libutil",
    "linux-vdso",
];

/// `libz`, for `/lib/libz.so.1`.
fn stem(library: &str) -> &str {
    let file = library.rsplit('/').next().unwrap_or(library);
    file.split_once(".so").map_or(file, |(stem, _)| stem)
}

pub(super) fn is_known(library: &str) -> bool {
    KNOWN.contains(&stem(library))
}

/// A root for `library`, unless the author vouches for it.
pub(super) fn root(connector: &str, vouched: &[String], library: &str) -> Option<Root> {
    vouched.iter().all(|name| stem(name) != stem(library)).then(|| {
        let detail = format!("it uses the shared library {library}, whose threads and callbacks cannot be seen");
        let advice = format!(
            "link it statically, or if it keeps nothing of this connector add `vouch = [\"{library}\"]` to `connector!`"
        );
        Root::new(RootKind::Library, connector, detail, advice)
    })
}

/// The libraries beyond the known ones that the image names, or takes symbols from unnamed.
pub(super) fn foreign(facts: &Facts) -> Vec<String> {
    let mut foreign: BTreeSet<_> = facts.needed.iter().filter(|name| !is_known(name)).cloned().collect();
    // A symbol that glibc has too comes from an interposer, such as an allocator, that stands in for it.
    // SAFETY: it is loaded already, so no code runs.
    let glibc = unsafe { Library::open(Some("libc.so.6"), libc::RTLD_NOW) }.ok();
    // SAFETY: the address is not used.
    let is_glibcs = |name: &CStr| glibc.as_ref().is_some_and(|glibc| unsafe { glibc.get::<*const ()>(name) }.is_ok());
    for import in facts.imports.iter().filter(|import| !is_glibcs(&import.name)) {
        let unnamed = |file: &String| !is_known(file) && facts.needed.iter().all(|name| stem(name) != stem(file));
        foreign.extend(provider(&import.name).filter(unnamed));
    }
    foreign.into_iter().collect()
}

/// The file in the process's global scope that defines `symbol`.
fn provider(symbol: &CStr) -> Option<String> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` fills in `info` when it succeeds, with a name that outlives this call.
    unsafe {
        let found = libc::dladdr(libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()), info.as_mut_ptr()) != 0;
        found.then(|| CStr::from_ptr(info.assume_init().dli_fname).to_string_lossy().into_owned())
    }
}

/// Loads for good each foreign library that the image names, since its threads may outlive the image.
///
/// Doing it here also gives `$ORIGIN` its usual meaning, which the copy's own path would not.
pub(super) fn retain(facts: &Facts, connector: &Path) {
    let origin = connector.parent().unwrap_or(connector).to_string_lossy();
    for name in facts.needed.iter().filter(|name| !is_known(name)) {
        let folders =
            facts.search_path.iter().map(|folder| folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin));
        let mut candidates = folders.map(|folder| Path::new(&folder).join(name)).chain([PathBuf::from(name)]);
        // SAFETY: trusting a connector is trusting what it links. If none opens, the linker will
        // name the library when the image is opened.
        candidates.any(|path| unsafe { Library::open(Some(&path), libc::RTLD_LAZY | libc::RTLD_NODELETE) }.is_ok());
    }
}
