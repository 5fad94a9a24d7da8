//! The objects and tasks that the other side may use, and the borrow checker's rules for them.
//!
//! Each call takes a [`Borrow`]. It also *claims* the export for its thread, which matters to an object that is not `Sync`. A task
//! that is `Send` keeps its borrow between polls, but *parks* it, which gives up the claim.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::fault::{Fault, Result};
use crate::fork::Mutex;
use crate::interface::thread::this_thread;

const MAX_EXPORTS: usize = 1 << 20;

/// A chain of results that each borrow from the last is dropped by recursion.
const MAX_DEPTH: usize = 128;

#[derive(Default)]
pub struct Exports {
    last_id: AtomicU64,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    entries: BTreeMap<u64, Entry>,
    is_closed: bool,
}

/// A message that sends a proxy home can be overtaken, on another thread's socket, by the release of that proxy.
/// So the release says how often it was sent, and the entry stays until it has arrived that often.
struct Entry {
    export: Arc<Export>,
    arrivals: u64,
    arrivals_due: Option<u64>,
}

/// Fields drop in order, so the target goes before what it borrows from.
pub struct Export {
    pub target: Box<dyn Any + Send + Sync>,
    threads: Threads,
    usage: Mutex<Usage>,
    pub sources: Sources,
}

/// Which threads may use an export.
#[derive(Clone, Copy)]
pub struct Threads {
    home: u64,
    is_send: bool,
    is_sync: bool,
}

/// How a method takes its object.
#[derive(Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum Receiver {
    Shared,
    Exclusive,
    Moved,
}

#[derive(Default)]
struct Usage {
    borrows: usize,
    is_exclusive: bool,
    is_spent: bool,
    /// How many of the borrows are in use on `thread`. The others are parked.
    claims: usize,
    thread: u64,
}

/// The right to call an export in one way.
pub struct Borrow {
    export: Arc<Export>,
    is_parked: bool,
}

/// What an export borrows from, however indirectly. Exports are kept until it goes, and a lifetime takes it along.
#[derive(Clone, Default)]
pub struct Sources {
    exports: Vec<Arc<Export>>,
    depth: usize,
    lifetimes: Vec<Arc<Lifetime>>,
}

/// The length of one call that has lent objects. Each export that depends on those has a count of it.
#[derive(Default)]
pub struct Lifetime {
    is_over: AtomicBool,
}

impl Exports {
    /// The first is 1.
    pub fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn insert(&self, id: u64, export: Export) -> Result<()> {
        let mut table = self.table.locked();
        let fault = if table.is_closed {
            Fault::Gone
        } else if export.sources.is_over() {
            Fault::Broken("it used an object after the call that lent it")
        } else if table.entries.len() >= MAX_EXPORTS {
            Fault::refused(format_args!(
                "a process may hold {MAX_EXPORTS} objects of another, and no more"
            ))
        } else if export.sources.depth > MAX_DEPTH {
            Fault::refused(format_args!(
                "results borrow from each other more than {MAX_DEPTH} deep"
            ))
        } else {
            let entry = Entry {
                export: Arc::new(export),
                arrivals: 0,
                arrivals_due: None,
            };
            table.entries.insert(id, entry);
            return Ok(());
        };
        // Dropping the export runs its owner's code.
        drop(table);
        Err(fault)
    }

    pub fn get(&self, id: u64) -> Result<Arc<Export>> {
        Ok(self.table.locked().entry(id)?.export.clone())
    }

    /// Notes that its proxy has been dropped, and takes it out unless that is still on its way home.
    pub fn release(&self, id: u64, times_sent_home: u64) -> Result<Option<Arc<Export>>> {
        let mut table = self.table.locked();
        table.entry(id)?.arrivals_due = Some(times_sent_home);
        Ok(table.remove_if_due(id))
    }

    /// Notes that its proxy has come home. Also says whether the other side has none left.
    pub fn arrive(&self, id: u64) -> Result<(Arc<Export>, bool)> {
        let mut table = self.table.locked();
        let entry = table.entry(id)?;
        entry.arrivals += 1;
        let export = entry.export.clone();
        Ok((export, table.remove_if_due(id).is_some()))
    }

    /// Drops all that depends on `lifetime`, and returns whether none of that is still being called.
    pub fn end(&self, lifetime: &Arc<Lifetime>) -> bool {
        // The table's lock orders this with the look at it in `insert`.
        lifetime.is_over.store(true, Ordering::Relaxed);
        if Arc::strong_count(lifetime) > 1 {
            self.drop_where(|sources| sources.lifetimes.iter().any(|own| Arc::ptr_eq(own, lifetime)));
        }
        let is_last = Arc::strong_count(lifetime) == 1;
        // What another thread did with the lent objects comes before the caller's next use of them.
        std::sync::atomic::fence(Ordering::Acquire);
        is_last
    }

    /// Drops all that the other side has left. What was lent is its lender's to drop, who knows whether it is still there.
    pub fn close(&self) {
        self.table.locked().is_closed = true;
        self.drop_where(|sources| sources.lifetimes.is_empty());
    }

    fn drop_where(&self, goes: impl Fn(&Sources) -> bool) {
        let mut table = self.table.locked();
        let gone: Vec<_> = table
            .entries
            .extract_if(.., |_, entry| goes(&entry.export.sources))
            .collect();
        drop(table);
        drop(gone);
    }
}

impl Table {
    fn entry(&mut self, id: u64) -> Result<&mut Entry> {
        self.entries
            .get_mut(&id)
            .ok_or(Fault::Broken("it named an object that it does not have"))
    }

    fn remove_if_due(&mut self, id: u64) -> Option<Arc<Export>> {
        let entry = self.entries.get(&id)?;
        if entry.arrivals < entry.arrivals_due? {
            return None;
        }
        self.entries.remove(&id).map(|entry| entry.export)
    }
}

impl Export {
    pub fn new(target: impl Any + Send + Sync, threads: Threads, sources: Sources) -> Self {
        Self {
            target: Box::new(target),
            threads,
            usage: Mutex::default(),
            sources,
        }
    }

    pub fn borrow(self: Arc<Self>, receiver: Receiver) -> Result<Borrow> {
        let thread = this_thread();
        let mut usage = self.usage.locked();
        if !usage.allows(receiver) {
            return Err(Fault::refused("another call has the object, or has used it up"));
        }
        if !self.threads.allow(thread, receiver, &usage) {
            return Err(Fault::refused("the object cannot be used on this thread"));
        }
        *usage = Usage {
            claims: usage.claims + 1,
            borrows: usage.borrows + 1,
            is_exclusive: receiver != Receiver::Shared,
            is_spent: receiver == Receiver::Moved,
            thread,
        };
        drop(usage);
        Ok(Borrow {
            export: self,
            is_parked: false,
        })
    }
}

impl Borrow {
    pub fn export(&self) -> &Arc<Export> {
        &self.export
    }

    pub fn target<T: Any>(&self) -> Result<&T> {
        self.export
            .target
            .downcast_ref()
            .ok_or(Fault::Broken("it took a task for an object, or an object for a task"))
    }

    /// For a task that is `Send`. That keeps nothing of an object that is not `Sync`, so any thread may call the object.
    pub fn park(&mut self) {
        if !std::mem::replace(&mut self.is_parked, true) {
            let mut usage = self.export.usage.locked();
            usage.claims = usage.claims.saturating_sub(1);
        }
    }

    /// Refuses all later borrows.
    pub fn spend(&self) {
        self.export.usage.locked().is_spent = true;
    }
}

impl Drop for Borrow {
    fn drop(&mut self) {
        self.park();
        let mut usage = self.export.usage.locked();
        usage.borrows = usage.borrows.saturating_sub(1);
    }
}

impl Threads {
    /// For something that this thread is sending.
    pub fn new(is_send: bool, is_sync: bool) -> Self {
        let home = this_thread();
        Self { home, is_send, is_sync }
    }

    fn allow(self, thread: u64, receiver: Receiver, usage: &Usage) -> bool {
        if self.is_sync && receiver == Receiver::Shared {
            return true;
        }
        let is_claimed_by_another = usage.claims > 0 && usage.thread != thread;
        !is_claimed_by_another && (self.is_send || thread == self.home)
    }
}

impl Usage {
    fn allows(&self, receiver: Receiver) -> bool {
        let are_all_shared = !self.is_exclusive && receiver == Receiver::Shared;
        !self.is_spent && (self.borrows == 0 || are_all_shared)
    }
}

impl Sources {
    pub fn within(lifetime: Arc<Lifetime>) -> Self {
        Self {
            lifetimes: vec![lifetime],
            ..Self::default()
        }
    }

    pub fn of<'a>(exports: impl IntoIterator<Item = &'a Arc<Export>>) -> Self {
        let mut sources = Self::default();
        for export in exports {
            sources.depth = sources.depth.max(export.sources.depth + 1);
            sources.lifetimes.extend_from_slice(&export.sources.lifetimes);
            sources.exports.push(export.clone());
        }
        sources.lifetimes.sort_by_key(Arc::as_ptr);
        sources.lifetimes.dedup_by(|one, other| Arc::ptr_eq(one, other));
        sources
    }

    pub fn is_empty(&self) -> bool {
        self.exports.is_empty() && self.lifetimes.is_empty()
    }

    fn is_over(&self) -> bool {
        let is_over = |lifetime: &Arc<Lifetime>| lifetime.is_over.load(Ordering::Relaxed);
        self.lifetimes.iter().any(is_over)
    }
}
