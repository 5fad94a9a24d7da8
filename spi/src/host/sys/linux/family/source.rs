//! A copy of one file that no longer changes, and the two names that its images go by.
//!
//! The linker opens a copy by its descriptor, in `/proc`. Once loaded, the image is renamed to the
//! path of its file, which is where debuggers, core files and backtraces look for symbols. The
//! linker takes two objects of one name to be one, so each name is spelt in a way of its own.

use std::ffi::{CStr, CString, c_char};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, SystemTime};

use super::identity::{Found, Identity};
use super::links::{Links, Setting};
use super::memory::MemoryFile;
use super::search::SearchPath;
use crate::fork::{Mutex, Repair};
use crate::host::base::Unfit;
use crate::host::sys::linux::elf::{Edit, Facts};
use crate::host::sys::linux::image::raw_calls::RawCalls;

static SPELLINGS: Mutex<Spellings> = Mutex::new(Spellings(Vec::new()));

/// Which are in use.
struct Spellings(Vec<bool>);

impl Repair for Spellings {
    /// Each copy has had a descriptor, so there were no more than a process can have of those.
    fn replacement() -> Self {
        Self(vec![true; 1 << 20])
    }
}

pub(crate) struct Source {
    pub identity: Identity,
    pub facts: Facts,
    pub search: SearchPath,
    /// Whether it has the whole file, for a debugger.
    pub is_whole: bool,
    /// It has the process's number and not `self`, so that a debugger can open it too.
    pub copy_name: CString,
    /// What the linker knows the libraries that it needs by, in the order of its `DT_NEEDED`.
    needs: OnceLock<Vec<CString>>,
    links: OnceLock<Links>,
    /// From its first load on.
    pub raw_calls: OnceLock<RawCalls>,
    memory: MemoryFile,
    file_name: CString,
    /// `file_name`, and after its end a suffix that shows once the file is another.
    shown_name: Box<[AtomicU8]>,
    version: Version,
    changed: SystemTime,
    spelling: usize,
}

type Version = (u64, u64, u64, i64, i64);

fn version(file: &Metadata) -> Version {
    (file.dev(), file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

/// `cp -p` and `tar` set the modification time to whatever they like, but not this one.
fn last_change(file: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32)
}

/// `path`, with `number` written in its last separator.
fn numbered_spelling(path: &Path, number: usize) -> io::Result<CString> {
    let folder = path.parent().unwrap_or(path);
    let name = path.file_name().unwrap_or_default();
    let digits = format!("/./{number:b}").replace('0', "/").replace('1', "./");
    Ok(CString::new(
        [folder.as_os_str().as_bytes(), digits.as_bytes(), name.as_bytes()].concat(),
    )?)
}

impl Source {
    /// `/proc` shows it as `label`. It has to be sealed before it is opened.
    pub(super) fn new(label: &str, identity: Identity, found: Found, is_whole: bool) -> Result<Self, Unfit> {
        let Found {
            file,
            status,
            facts,
            search,
            lent,
        } = found;
        // File times advance in ticks. Past the tick of the last write, any other write shows.
        if let Ok(age) = last_change(&status).elapsed() {
            std::thread::sleep(Duration::from_millis(10).saturating_sub(age));
        }
        let whole = is_whole.then_some(0..status.len());
        let memory = match lent {
            Some(lent) if !is_whole => MemoryFile::restore(lent, &file, &facts, last_change(&status))?,
            _ => MemoryFile::copy(label, &file, facts.mapped.iter().cloned().chain(whole))?,
        };
        if version(&file.metadata()?) != version(&status) {
            return Err(Unfit::Changed);
        }
        let copy = memory.path()?;

        let spellings = &mut SPELLINGS.locked().0;
        let spelling = spellings
            .iter()
            .position(|&is_used| !is_used)
            .unwrap_or(spellings.len());
        let copy_name = numbered_spelling(&copy, spelling)?;
        let file_name = numbered_spelling(&identity.path, spelling)?;
        let count = spellings.len().max(spelling + 1);
        spellings.resize(count, false);
        spellings[spelling] = true;

        let shown_name = file_name
            .as_bytes_with_nul()
            .iter()
            .chain(b"replaced\0")
            .map(|&byte| byte.into())
            .collect();
        let needs = OnceLock::new();
        let version = version(&status);
        Ok(Self {
            identity,
            facts,
            search,
            is_whole,
            copy_name,
            needs,
            links: OnceLock::new(),
            raw_calls: OnceLock::new(),
            memory,
            file_name,
            shown_name,
            version,
            changed: last_change(&status),
            spelling,
        })
    }

    pub(super) fn length(&self) -> io::Result<u64> {
        Ok(self.memory.metadata()?.len())
    }

    /// Returns the memory that it takes.
    pub(super) fn seal(&self, edits: Vec<Edit>, needs: Vec<CString>, links: Links) -> Result<u64, Unfit> {
        debug_assert!(self.is_whole || self.facts.restoring_undoes(&edits));
        self.needs.get_or_init(|| needs);
        self.memory.edit(&edits)?;
        if self.links.get_or_init(|| links).has_addresses() {
            self.memory.seal_size()?;
        } else {
            self.memory.seal()?;
        }
        Ok(self.memory.metadata()?.blocks() * 512)
    }

    /// Fits it to the image of `setting`, which has yet to map it. Returns whether that could be done.
    pub(super) fn relink(&self, setting: &Setting<'_>, may_change: bool) -> bool {
        match self.links.get().and_then(|links| links.renewed(setting)) {
            Some(edits) if edits.is_empty() => true,
            Some(edits) => may_change && self.memory.edit(&edits).is_ok(),
            None => false,
        }
    }

    pub fn needs(&self) -> &[CString] {
        self.needs.get().map_or(&[], Vec::as_slice)
    }

    pub fn path(&self) -> &Path {
        &self.identity.path
    }

    /// Whether its name still leads to it.
    pub fn is_open(&self) -> bool {
        self.memory.is_open()
    }

    /// Whether its path still leads to what was copied.
    pub fn is_current(&self) -> bool {
        self.path().metadata().is_ok_and(|file| version(&file) == self.version)
    }

    /// Whether it is current beyond doubt. A new link to the file, or a new mode, raises one.
    pub fn is_untouched(&self) -> bool {
        let is_same = |file: Metadata| version(&file) == self.version && last_change(&file) == self.changed;
        self.path().metadata().is_ok_and(is_same)
    }

    pub fn is_called(&self, name: &[u8]) -> bool {
        name == self.copy_name.to_bytes()
            || matches!(name.strip_prefix(self.file_name.to_bytes()), Some(b"" | b".replaced"))
    }

    pub fn is_file_name(&self, name: &CStr) -> bool {
        name == self.file_name.as_c_str()
    }

    /// A C string, for as long as `self` lives.
    pub fn shown_name(&self) -> *mut c_char {
        self.shown_name.as_ptr().cast_mut().cast()
    }

    /// No symbols are better than another version's.
    pub fn rename_if_replaced(&self) {
        if !self.is_current() {
            self.shown_name[self.file_name.count_bytes()].store(b'.', Ordering::Relaxed);
        }
    }

    /// The whole file, unless it has changed. It is sealed, so reading its symbols from a mapping cannot fault.
    pub fn snapshot(&self) -> Option<MemoryFile> {
        let file = File::open(self.path()).ok()?;
        let is_same = || file.metadata().is_ok_and(|file| version(&file) == self.version);
        let copy = || MemoryFile::copy("unmoor-symbols", &file, std::iter::once(0..self.version.2));
        let whole = is_same().then(copy)?.ok()?;
        (whole.seal().is_ok() && is_same()).then_some(whole)
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        SPELLINGS.locked().0[self.spelling] = false;
    }
}
