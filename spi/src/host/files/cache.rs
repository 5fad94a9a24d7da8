//! Copies of connector files that no loader has, kept because copying costs far more than loading.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::{Content, Revision};
use crate::fork::Mutex;
use crate::host::base::ConnectorSpec;
use crate::host::sys::{self, GuestCopy, PrivateCopy};

/// A kept copy holds a descriptor, and one for each private library.
const MAX_COPIES: usize = 64;
const MAX_DESCRIPTORS: usize = 256;

pub(crate) struct FileCache {
    contents: Mutex<HashMap<ConnectorSpec, Weak<Content>>>,
    /// Least recently used first.
    copies: Mutex<VecDeque<(Arc<Content>, Kept)>>,
    max_bytes: AtomicU64,
    /// Whether its copies are made so that their images can be reset.
    pub may_reset: bool,
}

#[cfg_attr(not(unmoor_isolates), allow(dead_code, reason = "only Linux has guests"))]
enum Kept {
    Own(PrivateCopy),
    /// With its size, which is read while it is known to be open.
    ForGuests(GuestCopy, u64),
}

impl Kept {
    fn bytes(&self) -> u64 {
        match self {
            Self::Own(copy) => copy.bytes(),
            Self::ForGuests(_, bytes) => *bytes,
        }
    }

    fn descriptors(&self) -> usize {
        match self {
            Self::Own(copy) => copy.descriptors(),
            Self::ForGuests(..) => 1,
        }
    }

    fn is_for_guests(&self) -> bool {
        matches!(self, Self::ForGuests(..))
    }
}

impl FileCache {
    pub fn new(max_bytes: u64, may_reset: bool) -> Self {
        Self {
            contents: Mutex::default(),
            copies: Mutex::default(),
            max_bytes: max_bytes.into(),
            may_reset,
        }
    }

    pub fn content(&self, spec: &ConnectorSpec, revision: Revision) -> Option<Arc<Content>> {
        self.contents
            .locked()
            .get(spec)?
            .upgrade()
            .filter(|content| content.revision == revision)
    }

    /// Makes `content` the current one of its spec, and lets go of the one before.
    pub fn introduce(&self, content: Content) -> Arc<Content> {
        let mut contents = self.contents.locked();
        match contents.get(&content.spec).and_then(Weak::upgrade) {
            Some(known) if known.revision == content.revision => return known,
            Some(old) => old.is_superseded.store(true, Ordering::Relaxed),
            None => contents.retain(|_, content| content.strong_count() > 0),
        }
        let content = Arc::new(content);
        contents.insert(content.spec.clone(), Arc::downgrade(&content));
        drop(contents);
        self.trim();
        sys::rename_replaced_images();
        content
    }

    pub fn take(&self, content: &Content) -> Option<PrivateCopy> {
        self.latest(content, false).find_map(|kept| match kept {
            Kept::Own(copy) if copy.is_usable() => Some(copy),
            _ => None,
        })
    }

    /// Returns whether it is kept with an image that was reset.
    pub fn put(&self, content: Arc<Content>, mut copy: PrivateCopy) -> bool {
        copy.shrink_to(self.max_bytes.load(Ordering::Relaxed));
        let is_mapped = copy.is_mapped();
        self.trim_with(Some((content, Kept::Own(copy)))) && is_mapped
    }

    /// One that an earlier guest has filled, or else an empty one.
    #[cfg(unmoor_isolates)]
    pub fn take_for_guest(&self, content: &Content) -> Option<GuestCopy> {
        let filled = self.latest(content, true).find_map(|kept| match kept {
            Kept::ForGuests(copy, _) if copy.is_usable() => Some(copy),
            _ => None,
        });
        filled.or_else(|| GuestCopy::empty(&content.manifest.name))
    }

    /// No process may have it mapped any more.
    #[cfg(unmoor_isolates)]
    pub fn put_for_guests(&self, content: Arc<Content>, copy: GuestCopy) {
        let bytes = copy.bytes();
        if copy.is_usable() && bytes > 0 {
            self.trim_with(Some((content, Kept::ForGuests(copy, bytes))));
        }
    }

    /// Takes out the copies of one kind, from the latest on, for as long as it is asked.
    fn latest(&self, content: &Content, is_for_guests: bool) -> impl Iterator<Item = Kept> {
        let is_wanted =
            move |(of, kept): &(Arc<Content>, Kept)| of.id == content.id && kept.is_for_guests() == is_for_guests;
        std::iter::from_fn(move || {
            let mut copies = self.copies.locked();
            let at = copies.iter().rposition(is_wanted)?;
            copies.remove(at).map(|(_, kept)| kept)
        })
    }

    pub fn bytes(&self) -> u64 {
        self.copies.locked().iter().map(|(_, copy)| copy.bytes()).sum()
    }

    pub fn set_max_bytes(&self, bytes: u64) {
        self.max_bytes.store(bytes, Ordering::Relaxed);
        self.trim();
    }

    /// Lets go of the copies that are outdated or past a limit, and of all if descriptors are short.
    pub fn trim(&self) {
        self.trim_with(None);
    }

    /// Adds `latest` first, and returns whether the most recently used copy has stayed.
    fn trim_with(&self, latest: Option<(Arc<Content>, Kept)>) -> bool {
        let max_copies = if sys::are_descriptors_short() { 0 } else { MAX_COPIES };
        // Declared first, so that freeing megabytes happens after the lock is released.
        let mut dropped = Vec::new();
        let mut copies = self.copies.locked();
        copies.extend(latest);
        let length = copies.len();
        let mut has_latest_stayed = false;
        let mut bytes = 0;
        let mut count = 0;
        let mut descriptors = 0;
        let max_bytes = self.max_bytes.load(Ordering::Relaxed);
        for at in (0..length).rev() {
            let (content, copy) = &copies[at];
            let fits = count < max_copies
                && descriptors + copy.descriptors() <= MAX_DESCRIPTORS
                && bytes + copy.bytes() <= max_bytes;
            if fits && !content.is_superseded.load(Ordering::Relaxed) {
                bytes += copy.bytes();
                count += 1;
                descriptors += copy.descriptors();
                has_latest_stayed |= at + 1 == length;
            } else {
                dropped.push(copies.remove(at));
            }
        }
        has_latest_stayed
    }
}
