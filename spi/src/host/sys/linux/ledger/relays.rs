//! The host's functions that stand in for images' signal handlers.
//!
//! Whoever reads a disposition may save it and call it for ever, so a relay always leads somewhere
//! safe: to its handler while that is installed, and then to what was beneath it. It is used again
//! only over the same *base*, the disposition under all images' handlers. A handler of the host's
//! that has saved it is itself a new base, and so can never be led back to itself.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, Ordering::SeqCst};

use libc::{SIG_DFL, SIG_IGN, sighandler_t};

use crate::host::sys::linux::intercept::imports::pointer;
use crate::host::sys::linux::os::stack;

pub(crate) type Action = libc::sigaction;
type Handler = unsafe extern "C-unwind" fn(c_int, *mut c_void, *mut c_void);

macro_rules! entries {
    ($($high:literal)*) => { [$(entries!($high; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
    ($high:literal; $($low:literal)*) => { [$(entry::<{ $high * 16 + $low }>),*] };
}

/// A static, so that each has one address.
static ENTRIES: [[Handler; 16]; 16] = entries!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// For each signal. An image that finds none free gets its handler installed as it is, and pins.
const COUNT: usize = 16 * 16;

static STATES: [[State; COUNT]; 65] = [const { [const { State::new() }; COUNT] }; 65];

struct State {
    target: AtomicUsize,
    /// What it will lead to when its handler is gone. If that is a relay, it is an older one that is in use.
    beneath: AtomicUsize,
    base: AtomicUsize,
    /// The ledger that had it last, or zero.
    owner: AtomicU32,
    running: AtomicUsize,
    /// How many [`Sighting`]s there are of it.
    sightings: AtomicU32,
}

impl State {
    const fn new() -> Self {
        let target = AtomicUsize::new(0);
        let beneath = AtomicUsize::new(0);
        let base = AtomicUsize::new(0);
        Self {
            target,
            beneath,
            base,
            owner: AtomicU32::new(0),
            running: AtomicUsize::new(0),
            sightings: AtomicU32::new(0),
        }
    }
}

/// All its changes are made under one lock.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Relay {
    signal: c_int,
    index: usize,
}

/// A relay that an image has been shown, and may chain to at any time. It is not used again meanwhile.
#[derive(Default)]
pub(super) struct Sighting(AtomicPtr<State>);

impl Sighting {
    pub fn is_empty(&self) -> bool {
        self.0.load(SeqCst).is_null()
    }

    pub fn set(&self, relay: Relay) {
        relay.state().sightings.fetch_add(1, SeqCst);
        drop(Self(
            self.0.swap(std::ptr::from_ref(relay.state()).cast_mut(), SeqCst).into(),
        ));
    }
}

impl Drop for Sighting {
    fn drop(&mut self) {
        // SAFETY: it is null or one of `STATES`.
        if let Some(state) = unsafe { self.0.get_mut().as_ref() } {
            state.sightings.fetch_sub(1, SeqCst);
        }
    }
}

unsafe extern "C-unwind" fn entry<const INDEX: usize>(signal: c_int, info: *mut c_void, context: *mut c_void) {
    // SAFETY: these are the arguments that the kernel, or a chaining handler, passed.
    unsafe { run(Relay { signal, index: INDEX }, info, context) }
}

#[inline(never)]
unsafe fn run(relay: Relay, info: *mut c_void, context: *mut c_void) {
    let signal = relay.signal;
    let Some(state) = STATES.get(signal as usize).map(|states| &states[relay.index]) else {
        return;
    };
    let _running = Running::start(state);
    // SAFETY: an image is closed only after its relays were retired and then seen idle. A handler
    // that takes one argument ignores the other two.
    unsafe {
        match state.target.load(SeqCst) {
            // Reached by a chain, there is nothing to do. Put back by someone, it stands for the default.
            SIG_DFL if current(signal).is_some_and(|action| action.sa_sigaction == relay.address()) => {
                libc::signal(signal, SIG_DFL);
                libc::raise(signal);
            }
            SIG_DFL | SIG_IGN => {}
            target => std::mem::transmute::<*const (), Handler>(pointer(target))(signal, info, context),
        }
    }
}

thread_local! {
    /// The relays whose handlers this thread is counted in. [`note_jump`] takes some out early.
    static COUNTED: [Cell<Option<&'static State>>; 8] = const { [const { Cell::new(None) }; 8] };
}

/// Counts a handler as running until it returns or unwinds. A `longjmp` skips its drop, which then has nothing left to do.
struct Running {
    state: &'static State,
    /// In `COUNTED`, unless that is full.
    place: Option<usize>,
}

impl Running {
    fn start(state: &'static State) -> Self {
        state.running.fetch_add(1, SeqCst);
        let take_place = |counted: &[Cell<Option<_>>; 8]| {
            let at = counted.iter().position(|place| place.get().is_none())?;
            counted[at].set(Some(state));
            Some(at)
        };
        Self {
            state,
            place: COUNTED.with(take_place),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self
            .place
            .is_none_or(|at| COUNTED.with(|counted| counted[at].take()).is_some())
        {
            self.state.running.fetch_sub(1, SeqCst);
        }
    }
}

/// Call it before an image's `longjmp`, which may leave its handlers for good.
///
/// A jump out needs a frame of the image's beneath them. That frame keeps the image mapped by itself, so they need
/// not be counted any more, wherever the jump lands. Returns whether there is such a frame.
pub(crate) fn note_jump(owner: u32, is_in_image: impl Fn(usize) -> bool) -> bool {
    let is_its = |place: &&Cell<Option<&State>>| place.get().is_some_and(|state| state.owner.load(SeqCst) == owner);
    if COUNTED.with(|counted| counted.iter().find(is_its).is_none()) {
        return false;
    }
    let mut has_handler = false;
    let mut has_frame_beneath = false;
    stack::walk(|address, _, was_interrupted| {
        has_handler |= was_interrupted;
        // Only what is beneath the outermost handler counts.
        has_frame_beneath = has_handler && (is_in_image(address) || has_frame_beneath && !was_interrupted);
        true
    });
    if has_frame_beneath {
        COUNTED.with(|counted| {
            for state in counted.iter().filter(is_its).filter_map(Cell::take) {
                state.running.fetch_sub(1, SeqCst);
            }
        });
    }
    has_frame_beneath
}

/// The kernel's disposition, or `None` if there is no such signal.
pub(super) fn current(signal: c_int) -> Option<Action> {
    let mut action = MaybeUninit::zeroed();
    // SAFETY: this only reads, and zero is a valid `sigaction`.
    unsafe { (libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr()) == 0).then(|| action.assume_init()) }
}

impl Relay {
    /// Those of a signal that has a disposition.
    pub fn all(signal: c_int) -> impl Iterator<Item = Self> {
        (0..COUNT).map(move |index| Self { signal, index })
    }

    pub fn at(signal: c_int, address: sighandler_t) -> Option<Self> {
        Self::all(signal).find(|relay| relay.address() == address)
    }

    pub fn address(self) -> sighandler_t {
        ENTRIES.as_flattened()[self.index] as sighandler_t
    }

    pub fn base(self) -> sighandler_t {
        self.state().base.load(SeqCst)
    }

    /// Whether it may be taken, once no layer has it or has seen it.
    ///
    /// One whose handler has left by `setcontext` would look busy to its next image too.
    pub fn suits(self, base: sighandler_t) -> bool {
        let state = self.state();
        state.running.load(SeqCst) == 0
            && state.sightings.load(SeqCst) == 0
            && (state.owner.load(SeqCst) == 0 || self.base() == base)
    }

    pub fn take(self, owner: u32, handler: sighandler_t, previous: sighandler_t, base: sighandler_t) {
        let beneath = self.resolve(previous);
        let state = self.state();
        state.owner.store(owner, SeqCst);
        state.base.store(base, SeqCst);
        state.beneath.store(beneath, SeqCst);
        state.target.store(handler, SeqCst);
    }

    /// Whether it will lead to `disposition` when its handler is gone.
    pub fn lies_on(self, disposition: sighandler_t) -> bool {
        self.state().beneath.load(SeqCst) == self.resolve(disposition)
    }

    /// What `disposition` comes to, if it is a retired relay of this signal.
    fn resolve(self, disposition: sighandler_t) -> sighandler_t {
        let retired = Self::at(self.signal, disposition).filter(|relay| relay.is_retired());
        retired.map_or(disposition, |relay| relay.state().beneath.load(SeqCst))
    }

    /// Leads it, and each relay that would come to it, past its handler.
    pub fn retire(self) {
        let beneath = self.state().beneath.load(SeqCst);
        self.state().target.store(beneath, SeqCst);
        for state in Self::all(self.signal)
            .map(Self::state)
            .take_while(|state| state.owner.load(SeqCst) != 0)
        {
            for link in [&state.beneath, &state.target] {
                _ = link.compare_exchange(self.address(), beneath, SeqCst, SeqCst);
            }
        }
    }

    pub fn is_running_for(self, owner: u32) -> bool {
        self.state().owner.load(SeqCst) == owner && self.state().running.load(SeqCst) > 0
    }

    fn is_retired(self) -> bool {
        self.state().target.load(SeqCst) == self.state().beneath.load(SeqCst)
    }

    fn state(self) -> &'static State {
        &STATES[self.signal as usize][self.index]
    }
}
