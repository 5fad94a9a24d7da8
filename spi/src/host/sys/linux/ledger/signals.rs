//! Signal dispositions.
//!
//! Handlers chain: each may save the one before it and call that. So neither the kernel nor
//! another handler ever sees an image's function, only a [`Relay`]. Each change is a *layer*, and
//! any layer can be taken out of the middle. An image has one for each of its handlers, and one for
//! the last other thing that it set, so saving and restoring a disposition uses nothing up.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use libc::{SIG_DFL, SIG_IGN, sighandler_t};

use super::relays::{Action, Relay, Sighting, current};
use crate::host::sys::linux::os::signal_safe::{PageVec, SignalSafe};

/// Oldest first.
static LAYERS: SignalSafe<PageVec<Layer>> = SignalSafe::new(PageVec::new());

#[derive(Clone, Copy)]
struct Layer {
    owner: u32,
    signal: c_int,
    /// What the image asked for.
    asked: Action,
    /// `None` if that is no function of its own: the default, ignoring, or what it found there once.
    relay: Option<Relay>,
    /// What goes back when this layer is taken out.
    previous: Action,
    /// What it replaced the first time and the last. The image may still call either.
    seen: [sighandler_t; 2],
    /// The disposition under all layers.
    base: sighandler_t,
    /// Whether another image has set this signal while this handler was there.
    is_shared: bool,
}

pub(crate) struct Signals {
    id: u32,
    /// A bit for each signal that it has set.
    used: AtomicU64,
    /// Whether it has had a handler for a signal that another image had set too.
    has_shared: AtomicBool,
    /// For each signal, the first and the last relay of another's that it has only read.
    sighted: [[Sighting; 2]; 65],
}

impl Layer {
    /// What the kernel is given.
    fn installed(&self) -> Action {
        let relayed = |relay: Relay| Action {
            sa_sigaction: relay.address(),
            sa_flags: self.asked.sa_flags | libc::SA_SIGINFO,
            ..self.asked
        };
        self.relay.map_or(self.asked, relayed)
    }

    /// Whether `action` is this layer, or what a one-shot handler turns into.
    fn shows_as(&self, signal: c_int, action: &Action) -> bool {
        let has_fired = action.sa_sigaction == SIG_DFL && self.asked.sa_flags & libc::SA_RESETHAND != 0;
        self.signal == signal && (action.sa_sigaction == self.installed().sa_sigaction || has_fired)
    }

    fn mentions(&self, relay: Relay) -> bool {
        self.installed().sa_sigaction == relay.address()
            || self.previous.sa_sigaction == relay.address()
            || self.seen.contains(&relay.address())
    }
}

/// Joins what was above a layer to what was below it.
fn take_out(layers: &mut PageVec<Layer>, at: usize) {
    let layer = layers.remove(at);
    let signal = layer.signal;
    let later = &mut layers[at..];
    if let Some(above) = later
        .iter_mut()
        .find(|above| above.signal == signal && layer.shows_as(signal, &above.previous))
    {
        above.previous = layer.previous;
    } else if let Some(now) = current(signal)
        && layer.shows_as(signal, &now)
        && !later.iter().any(|above| above.shows_as(signal, &now))
    {
        // SAFETY: it was the disposition before, or was handed down from a layer below.
        unsafe { libc::sigaction(signal, &layer.previous, null_mut()) };
    }
    // Otherwise the host has installed a handler on top, which stays.
}

impl Signals {
    pub fn new(id: u32) -> Self {
        Self {
            id,
            used: AtomicU64::new(0),
            has_shared: false.into(),
            sighted: std::array::from_fn(|_| Default::default()),
        }
    }

    /// Takes the image's layers out, and returns whether none of their handlers is running.
    pub fn undo(&self) -> bool {
        let used = self.used.load(SeqCst);
        if used == 0 {
            return true;
        }
        let mut layers = LAYERS.locked();
        // Oldest first, so that the kernel's disposition changes only once.
        while let Some(at) = layers.iter().position(|layer| layer.owner == self.id) {
            self.has_shared.fetch_or(layers[at].is_shared, SeqCst);
            if let Some(relay) = layers[at].relay {
                relay.retire();
            }
            take_out(&mut layers, at);
        }
        let signals = (1..=64).filter(|signal| used >> (signal - 1) & 1 != 0);
        !signals.flat_map(Relay::all).any(|relay| relay.is_running_for(self.id))
    }

    /// Whether a signal that was meant for it may have gone to another image, or the other way round.
    pub fn has_shared(&self) -> bool {
        let has_shared_layer = || {
            LAYERS
                .locked()
                .iter()
                .any(|layer| layer.owner == self.id && layer.is_shared)
        };
        self.has_shared.load(SeqCst) || (self.used.load(SeqCst) != 0 && has_shared_layer())
    }

    /// Installs `asked`, if given, and returns the disposition before. `None` if it cannot.
    pub fn exchange(&self, signal: c_int, asked: Option<Action>) -> Option<Action> {
        let mut layers = LAYERS.locked();
        let previous = current(signal)?;
        // The image is shown its own handler, and not the relay.
        let own = layers.iter().find(|layer| {
            self.has(layer, signal)
                && layer
                    .relay
                    .is_some_and(|relay| relay.address() == previous.sa_sigaction)
        });
        let shown = own.map_or(previous, |own| Action {
            sa_sigaction: own.asked.sa_sigaction,
            sa_flags: previous.sa_flags & !libc::SA_SIGINFO | own.asked.sa_flags & libc::SA_SIGINFO,
            ..previous
        });
        if let Some(relay) = Relay::at(signal, shown.sa_sigaction)
            && asked.is_none()
        {
            let [first, last] = &self.sighted[signal as usize];
            if first.is_empty() { first } else { last }.set(relay);
        }
        if let Some(asked) = asked {
            self.install(&mut layers, signal, asked, previous)?;
        }
        Some(shown)
    }

    fn install(&self, layers: &mut PageVec<Layer>, signal: c_int, asked: Action, previous: Action) -> Option<()> {
        layers.try_reserve(1).ok()?;
        self.used.fetch_or(1 << (signal - 1), SeqCst);
        let handler = asked.sa_sigaction;
        let replaced = previous.sa_sigaction;
        let top = layers.iter().rfind(|top| top.shows_as(signal, &previous));
        let base = match top {
            Some(top) => top.base,
            None => Relay::at(signal, replaced).map_or(replaced, Relay::base),
        };
        let mut layer = Layer {
            owner: self.id,
            signal,
            asked,
            relay: None,
            previous,
            seen: [replaced; 2],
            base,
            is_shared: false,
        };

        // A handler keeps its relay only if that still leads to the right place once it has gone.
        let is_same = |old: &Layer| self.has(old, signal) && old.relay.is_some() && old.asked.sa_sigaction == handler;
        let is_suspended = |relay: Relay| {
            let is_over_it = |top: &Layer| top.relay.is_none() && top.previous.sa_sigaction == relay.address();
            [SIG_DFL, SIG_IGN].contains(&replaced) && top.is_some_and(is_over_it)
        };
        if let Some(old) = layers.iter().find(|old| is_same(old)) {
            layer.relay = old
                .relay
                .filter(|&relay| relay.address() == replaced || relay.lies_on(replaced) || is_suspended(relay));
            layer.seen[0] = old.seen[0];
        }
        let is_new = layer.relay.is_none()
            && ![SIG_DFL, SIG_IGN, base].contains(&handler)
            && Relay::at(signal, handler).is_none();
        if is_new {
            let is_known = |relay: Relay| {
                relay.address() == replaced
                    || layers
                        .iter()
                        .any(|other| other.signal == signal && other.mentions(relay))
            };
            let relay = Relay::all(signal).find(|&relay| relay.suits(base) && !is_known(relay))?;
            layer.relay.insert(relay).take(self.id, handler, replaced, base);
        }
        // SAFETY: the kernel gets the host's code or none.
        if unsafe { libc::sigaction(signal, &layer.installed(), null_mut()) } != 0 {
            if is_new && let Some(relay) = layer.relay {
                relay.retire();
            }
            return None;
        }

        let is_anothers_handler =
            |other: &&mut Layer| other.owner != self.id && other.signal == signal && other.relay.is_some();
        for other in layers.iter_mut().filter(is_anothers_handler) {
            other.is_shared = true;
            self.has_shared.store(true, SeqCst);
        }
        layers.push(layer);
        let is_outdated = |old: &Layer| is_same(old) || (self.has(old, signal) && old.relay.is_none());
        while let Some(at) = layers[..layers.len() - 1].iter().position(is_outdated) {
            if let Some(relay) = layers[at].relay
                && Some(relay) != layer.relay
            {
                relay.retire();
            }
            take_out(layers, at);
        }
        Some(())
    }

    fn has(&self, layer: &Layer, signal: c_int) -> bool {
        layer.owner == self.id && layer.signal == signal
    }
}
