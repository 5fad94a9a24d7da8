//! Signal dispositions.
//!
//! Handlers chain: each may save the one before it and call that. So neither the kernel nor
//! another handler ever sees an image's function, only a *relay* in the host that can be pointed
//! elsewhere. Each installation is a *layer*, and any layer can be taken out of the middle.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use libc::{SIG_DFL, SIG_IGN, sighandler_t};

use crate::host::base::sync::Lock;
use crate::host::sys::linux::imports::pointer;

pub(crate) type Action = libc::sigaction;
type Handler = unsafe extern "C-unwind" fn(c_int, *mut c_void, *mut c_void);

macro_rules! relays {
    ($($depth:literal)*) => { [$(relay::<$depth>),*] };
}

/// An image that finds every relay of a signal taken gets its handler installed as it is, and pins.
const ENTRIES: [Handler; 32] =
    relays!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);

static RELAYS: [[Relay; ENTRIES.len()]; 65] = [const { [const { Relay::new() }; ENTRIES.len()] }; 65];

/// Oldest first. Locked only with signals blocked, since handlers install handlers.
static LAYERS: Mutex<Vec<Layer>> = Mutex::new(Vec::new());

struct Relay {
    is_taken: AtomicBool,
    target: AtomicUsize,
    running: AtomicUsize,
}

struct Layer {
    owner: u32,
    signal: c_int,
    depth: usize,
    /// What the image asked for.
    asked: Action,
    /// What goes back when this layer is taken out.
    previous: Action,
    /// The relay of a layer that was below this one and is gone. The image may still call it.
    inherited: Option<&'static Relay>,
}

pub(crate) struct Signals {
    id: u32,
    /// Spares most images the lock.
    is_used: AtomicBool,
    /// Relays that led into this image, and may have a call in flight.
    draining: Mutex<Vec<&'static Relay>>,
}

impl Relay {
    const fn new() -> Self {
        Self { is_taken: AtomicBool::new(false), target: AtomicUsize::new(SIG_IGN), running: AtomicUsize::new(0) }
    }

    /// Its target stays, for a signal that the kernel is already delivering.
    fn free(&self) {
        self.is_taken.store(false, SeqCst);
    }
}

unsafe extern "C-unwind" fn relay<const DEPTH: usize>(signal: c_int, info: *mut c_void, context: *mut c_void) {
    let Some(relay) = RELAYS.get(signal as usize).map(|relays| &relays[DEPTH]) else { return };
    relay.running.fetch_add(1, SeqCst);
    // SAFETY: an image is closed only after its relays were retargeted and then seen idle. A
    // handler that takes one argument ignores the other two.
    unsafe {
        match relay.target.load(SeqCst) {
            // Reached by a chain, there is nothing to do. Put back by the host, it stands for the default.
            SIG_DFL if current(signal).is_some_and(|action| action.sa_sigaction == address(DEPTH)) => {
                libc::signal(signal, SIG_DFL);
                libc::raise(signal);
            }
            SIG_DFL | SIG_IGN => {}
            target => std::mem::transmute::<*const (), Handler>(pointer(target))(signal, info, context),
        }
    }
    relay.running.fetch_sub(1, SeqCst);
}

fn address(depth: usize) -> sighandler_t {
    ENTRIES[depth] as sighandler_t
}

fn current(signal: c_int) -> Option<Action> {
    let mut action = MaybeUninit::zeroed();
    // SAFETY: this only reads, and zero is a valid `sigaction`.
    unsafe { (libc::sigaction(signal, null(), action.as_mut_ptr()) == 0).then(|| action.assume_init()) }
}

fn with_layers<T>(work: impl FnOnce(&mut Vec<Layer>) -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled in before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
        let result = work(&mut LAYERS.locked());
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        result
    }
}

impl Layer {
    fn relay(&self) -> &'static Relay {
        &RELAYS[self.signal as usize][self.depth]
    }

    /// What the kernel is given.
    fn installed(&self) -> Action {
        match self.asked.sa_sigaction {
            SIG_DFL | SIG_IGN => self.asked,
            _ => Action {
                sa_sigaction: address(self.depth),
                sa_flags: self.asked.sa_flags | libc::SA_SIGINFO,
                ..self.asked
            },
        }
    }

    /// Whether `action` is this layer, or what a one-shot handler turns into.
    fn shows_as(&self, action: &Action) -> bool {
        action.sa_sigaction == self.installed().sa_sigaction
            || (action.sa_sigaction == SIG_DFL && self.asked.sa_flags & libc::SA_RESETHAND != 0)
    }

    fn install(&self) -> c_int {
        self.relay().target.store(self.asked.sa_sigaction, SeqCst);
        // SAFETY: the kernel gets the host's code or none.
        unsafe { libc::sigaction(self.signal, &self.installed(), null_mut()) }
    }

    /// Joins what was above this layer to what was below it.
    fn remove(self, later: &mut [Layer]) {
        let relay = self.relay();
        relay.target.store(self.previous.sa_sigaction, SeqCst);
        self.inherited.into_iter().for_each(Relay::free);

        if let Some(above) =
            later.iter_mut().find(|above| above.signal == self.signal && self.shows_as(&above.previous))
        {
            above.previous = self.previous;
            let saved = *above.inherited.get_or_insert(relay);
            saved.target.store(self.previous.sa_sigaction, SeqCst);
            if !std::ptr::eq(saved, relay) {
                relay.free();
            }
        } else if current(self.signal).is_some_and(|action| self.shows_as(&action)) {
            // SAFETY: it was the disposition before, or was handed down from a layer below.
            unsafe { libc::sigaction(self.signal, &self.previous, null_mut()) };
            relay.free();
        }
        // Otherwise the host has installed a handler on top, and may call this relay for ever.
    }
}

impl Signals {
    pub fn new(id: u32) -> Self {
        Self { id, is_used: false.into(), draining: Mutex::default() }
    }

    /// Takes the image's layers out, and returns whether none of their handlers is running.
    pub fn undo(&self) -> bool {
        let undo = |layers: &mut Vec<Layer>| {
            let mut draining = self.draining.locked();
            while let Some(at) = layers.iter().rposition(|layer| layer.owner == self.id) {
                let layer = layers.remove(at);
                draining.push(layer.relay());
                layer.remove(&mut layers[at..]);
            }
            draining.retain(|relay| relay.running.load(SeqCst) > 0);
            draining.is_empty()
        };
        !self.is_used.load(SeqCst) || with_layers(undo)
    }

    /// Installs `asked`, if given, and returns the disposition before. `None` if it cannot.
    pub fn exchange(&self, signal: c_int, asked: Option<Action>) -> Option<Action> {
        self.is_used.fetch_or(asked.is_some(), SeqCst);
        with_layers(|layers| {
            let previous = current(signal)?;
            let top = layers.iter_mut().rfind(|layer| layer.signal == signal);
            if let Some(own) = top.filter(|top| top.owner == self.id && top.shows_as(&previous)) {
                let shown = if previous.sa_sigaction == address(own.depth) { own.asked } else { previous };
                own.asked = asked.unwrap_or(own.asked);
                return (asked.is_none() || own.install() == 0).then_some(shown);
            }
            let Some(asked) = asked else { return Some(previous) };
            // One whose handler jumped out and never returned would look busy to this image too.
            let take = |relay: &Relay| relay.running.load(SeqCst) == 0 && !relay.is_taken.swap(true, SeqCst);
            let depth = RELAYS[signal as usize].iter().position(take)?;
            let layer = Layer { owner: self.id, signal, depth, asked, previous, inherited: None };
            if layer.install() != 0 {
                layer.relay().free();
                return None;
            }
            layers.push(layer);
            Some(previous)
        })
    }
}
