//! For the leak check: where the `malloc` blocks were allocated that nobody freed.
//!
//! glibc has no hooks any more, but it and every other library call `malloc` through an address in
//! their own data. Writing a tracer's address over each sees all those calls.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_int};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::fork::Mutex;
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::linker::{libraries, objects, symbols};
use crate::host::sys::linux::os::thread_state::keeping_errno;

/// The addresses of `malloc`, `calloc`, `realloc` and `free`. They are on the heap, where no scan replaces them.
static REAL: OnceLock<Vec<Word>> = OnceLock::new();
static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static BLOCKS: Mutex<Option<HashMap<Word, (usize, Stack)>>> = Mutex::new(None);

thread_local! {
    static IS_IN_TRACER: Cell<bool> = const { Cell::new(false) };
}

/// The frames outside the program and glibc, innermost first: each a file and an offset.
type Stack = Vec<(PathBuf, usize)>;

/// Sees every allocation in the process, for good, and slowly. It is for a process that exists to be measured.
pub struct AllocationTracer(());

impl AllocationTracer {
    /// Start it before the first load, in a process that has `LD_BIND_NOW` set.
    pub fn start() -> io::Result<Self> {
        let find = |name: &CStr| libraries::look_up(0, name).ok_or(io::ErrorKind::Unsupported);
        let real = [c"malloc", c"calloc", c"realloc", c"free"]
            .into_iter()
            .map(find)
            .collect::<Result<_, _>>()?;
        REAL.get_or_init(|| real);
        // The unwinder is loaded at its first use, which must not be within `malloc`.
        capture();
        redirect()?;
        Ok(Self(()))
    }

    /// Records from now on, also in the libraries that were loaded since the start.
    pub fn record(&self) -> io::Result<()> {
        redirect()?;
        IS_RECORDING.store(true, SeqCst);
        Ok(())
    }

    /// The places that have at least `blocks` blocks left, each with their bytes, most first.
    pub fn finish(self, blocks: usize) -> Vec<(usize, String)> {
        IS_RECORDING.store(false, SeqCst);
        let mut places = BTreeMap::<_, (usize, usize)>::new();
        for (size, stack) in untraced(|| BLOCKS.locked().take())
            .flatten()
            .unwrap_or_default()
            .into_values()
        {
            let (bytes, count) = places.entry(stack).or_default();
            *bytes += size;
            *count += 1;
        }
        let mut places: Vec<_> = places.into_iter().filter(|(_, (_, count))| *count >= blocks).collect();
        places.sort_by_key(|(_, (bytes, _))| std::cmp::Reverse(*bytes));
        places
            .into_iter()
            .take(3)
            .map(|(stack, (bytes, _))| (bytes, describe(&stack)))
            .collect()
    }
}

/// The tracer for the function at `address`, if there is one, or else that address.
pub(crate) fn traced(address: Word) -> Word {
    let tracers = [malloc as *const (), calloc as _, realloc as _, free as _];
    let index = REAL
        .get()
        .and_then(|real| real.iter().position(|&real| real == address));
    index.map_or(address, |index| tracers[index].expose_provenance())
}

/// Writes through `/proc`, since most of those addresses are in read-only pages by now.
fn redirect() -> io::Result<()> {
    let memory = File::options().read(true).write(true).open("/proc/self/mem")?;
    let mut segments = Vec::new();
    objects::find_map::<()>(|object| {
        // The linker allocates while its list is half changed, and frees its own blocks.
        let is_linker = libraries::is_same(object.path(), crate::host::sys::linux::arch::LINKER.as_ref());
        if !is_linker {
            segments.extend(object.segments(libc::PF_W));
        }
        None
    });
    for segment in segments {
        let start = segment.start.next_multiple_of(size_of::<Word>());
        let mut bytes = vec![0; segment.end.saturating_sub(start)];
        memory.read_exact_at(&mut bytes, start as u64)?;
        for (&word, place) in bytes
            .as_chunks()
            .0
            .iter()
            .zip((start as u64..).step_by(size_of::<Word>()))
        {
            let tracer = traced(Word::from_ne_bytes(word)).to_ne_bytes();
            if tracer != word {
                memory.write_all_at(&tracer, place)?;
            }
        }
    }
    Ok(())
}

/// `None` within the tracer, whose own allocations come back to it.
fn untraced<T>(work: impl FnOnce() -> T) -> Option<T> {
    (!IS_IN_TRACER.replace(true)).then(|| (keeping_errno(work), IS_IN_TRACER.set(false)).0)
}

fn capture() -> Stack {
    let mut frames = [0; 64];
    // SAFETY: `frames` has room for what is asked.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr().cast(), frames.len() as c_int) };
    let place = |&address: &Word| {
        objects::find_map(|object| {
            let is_of_interest =
                object.has(address, 0) && !object.name().is_empty() && !libraries::is_known(object.path());
            is_of_interest.then(|| (object.path().components().collect(), address - object.base()))
        })
    };
    frames[..depth as usize].iter().filter_map(place).collect()
}

/// The file that allocated, and the one that first called.
fn describe(stack: &Stack) -> String {
    let mut files: Vec<_> = stack
        .first()
        .into_iter()
        .chain(stack.last())
        .map(|(file, _)| file)
        .collect();
    files.dedup();
    let place = |file: &PathBuf| {
        let offsets: Vec<_> = stack
            .iter()
            .filter(|frame| frame.0 == *file)
            .map(|frame| frame.1)
            .collect();
        format!(
            "{} of {}",
            symbols::origin_in(file, &offsets),
            file.file_name().unwrap_or_default().display()
        )
    };
    files.into_iter().map(place).collect::<Vec<_>>().join(", called ")
}

/// Calls the function of `REAL` at `index`, which frees `old` or not, and may return a block of `size` bytes.
///
/// # Safety
///
/// The arguments suit that function.
unsafe fn trace(index: usize, [a, b]: [Word; 2], old: Word, size: Option<usize>) -> Word {
    let is_recording = IS_RECORDING.load(SeqCst);
    // First, since another thread may get the address at once.
    if is_recording && old != 0 {
        untraced(|| BLOCKS.locked().as_mut().map(|blocks| blocks.remove(&old)));
    }
    let real = REAL.get().map_or(0, |real| real[index]);
    // SAFETY: `REAL` is set before any tracer is handed out. An extra argument is harmless.
    let block =
        unsafe { std::mem::transmute::<*mut (), unsafe extern "C" fn(Word, Word) -> Word>(pointer(real))(a, b) };
    if let Some(size) = size
        && is_recording
        && block != 0
    {
        let note = |stack: Stack| BLOCKS.locked().get_or_insert_default().insert(block, (size, stack));
        untraced(|| Some(capture()).filter(|stack| !stack.is_empty()).map(note).map(drop));
    }
    block
}

unsafe extern "C" fn malloc(size: usize) -> Word {
    // SAFETY: these are the caller's arguments, as in the three below.
    unsafe { trace(0, [size, 0], 0, Some(size)) }
}

unsafe extern "C" fn calloc(count: usize, size: usize) -> Word {
    // SAFETY: as above.
    unsafe { trace(1, [count, size], 0, Some(count.saturating_mul(size))) }
}

unsafe extern "C" fn realloc(block: Word, size: usize) -> Word {
    // SAFETY: as above.
    unsafe { trace(2, [block, size], block, Some(size)) }
}

unsafe extern "C" fn free(block: Word) {
    // SAFETY: as above.
    unsafe { trace(3, [block, 0], block, None) };
}
