//! The host's own program, which is started again for each isolated loader.

use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, io};

use crate::host::files::Revision;

/// Tells the program that it is a warden. Its value is what the host had for [`PRELOAD`].
const MARK: &str = "UNMOOR_ISOLATED";
const PRELOAD: &str = "LD_PRELOAD";

static OWN: LazyLock<OwnFile> = LazyLock::new(OwnFile::find);

/// The file that this code is in.
#[derive(Default)]
struct OwnFile {
    addresses: Range<usize>,
    /// `None` for the program. A host may be a library too, such as a module of Python's.
    library: Option<(PathBuf, Option<Revision>)>,
}

/// Call it early, while a library's path still leads to the file that is loaded.
pub fn note_own_file() {
    LazyLock::force(&OWN);
}

/// The command for the loader with this label, which `ps` shows.
pub fn command(label: &str) -> io::Result<Command> {
    if env::var_os(MARK).is_some() {
        return Err(io::Error::other(format!(
            "`{MARK}` is set, so this program was started for a loader and has run its `main` instead"
        )));
    }
    // SAFETY: it only reads what the kernel has passed.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return Err(io::Error::other("this program has privileges that its user lacks"));
    }

    // The link leads to the file that is running, even when another has taken its path.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(env::args_os().next().unwrap_or_default());
    command.arg(format!("--unmoor-isolated={}", label.replace('\0', " ")));
    let preloaded = env::var_os(PRELOAD).unwrap_or_default();
    command.env(MARK, &preloaded);
    if let Some((path, revision)) = &OWN.library {
        let why_not = |why| io::Error::other(format!("the host is the library {}, {why}", path.display()));
        if *revision != Some(Revision::of(&path.metadata()?)) {
            return Err(why_not("which has been replaced since it was loaded"));
        }
        if path.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)) {
            return Err(why_not(
                "whose path cannot be preloaded, since it has a space or a colon",
            ));
        }
        command.env(
            PRELOAD,
            OsString::from_iter([&preloaded, OsStr::new(" "), path.as_os_str()]),
        );
    }
    Ok(command)
}

/// Whether [`command`] has started this process. If so, its environment is the host's again.
///
/// # Safety
///
/// No other thread uses the environment.
pub unsafe fn take_mark() -> bool {
    let Some(preloaded) = env::var_os(MARK) else {
        return false;
    };
    // SAFETY: the caller's promise. A privileged program must not obey whoever has started it.
    unsafe {
        if libc::getauxval(libc::AT_SECURE) != 0 {
            return false;
        }
        env::remove_var(MARK);
        if preloaded.is_empty() {
            env::remove_var(PRELOAD);
        } else {
            env::set_var(PRELOAD, preloaded);
        }
    }
    true
}

/// Names a static in a way that holds in each process of this program. `None` if it is in another file.
pub fn offset_of<T>(item: &'static T) -> Option<usize> {
    let address = std::ptr::from_ref(item).addr();
    OWN.addresses.contains(&address).then(|| address - OWN.addresses.start)
}

/// # Safety
///
/// `offset` is from [`offset_of`] for a `T`, in a process of this program.
pub unsafe fn at_offset<T>(offset: usize) -> &'static T {
    // SAFETY: the caller's promise, and a host's file stays loaded.
    unsafe { &*std::ptr::with_exposed_provenance(OWN.addresses.start + offset) }
}

impl OwnFile {
    fn find() -> Self {
        unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
            // SAFETY: the linker passes a loaded object, and the pointer below.
            unsafe {
                let addresses = addresses_of(&*object);
                if !addresses.contains(&(visit as *const ()).addr()) {
                    return 0;
                }
                let is_program = (*object).dlpi_phdr.addr() as libc::c_ulong == libc::getauxval(libc::AT_PHDR);
                let name = (!is_program).then(|| OsStr::from_bytes(CStr::from_ptr((*object).dlpi_name).to_bytes()));
                let path = name.map(|name| std::path::absolute(name).unwrap_or_default());
                let library = path.map(|path| (path.clone(), path.metadata().ok().as_ref().map(Revision::of)));
                *found.cast::<OwnFile>() = OwnFile { addresses, library };
            }
            1
        }

        let mut found = Self::default();
        // SAFETY: `visit` takes a pointer of this type.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
        found
    }
}

/// # Safety
///
/// The object is loaded.
unsafe fn addresses_of(object: &libc::dl_phdr_info) -> Range<usize> {
    // SAFETY: the caller's promise.
    let headers = unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let segments = || headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
    let start = segments().map(|segment| segment.p_vaddr).min().unwrap_or(0);
    let end = segments()
        .map(|segment| segment.p_vaddr + segment.p_memsz)
        .max()
        .unwrap_or(0);
    object.dlpi_addr.wrapping_add(start) as usize..object.dlpi_addr.wrapping_add(end) as usize
}
