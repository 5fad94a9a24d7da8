//! Unmapped copies of connector files, kept because copying costs far more than loading.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::{Content, Revision};
use crate::fork::Mutex;
use crate::host::base::ConnectorSpec;
use crate::host::sys::{self, PrivateCopy};

/// A kept copy holds a descriptor, and one for each private library.
const MAX_COPIES: usize = 64;
const MAX_DESCRIPTORS: usize = 256;

pub(crate) struct FileCache {
    contents: Mutex<HashMap<ConnectorSpec, Weak<Content>>>,
    /// Least recently used first.
    copies: Mutex<VecDeque<(Arc<Content>, PrivateCopy)>>,
    max_bytes: AtomicU64,
}

impl FileCache {
    pub fn new(max_bytes: u64) -> Self {
        Self {
            contents: Mutex::default(),
            copies: Mutex::default(),
            max_bytes: max_bytes.into(),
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
        let latest = || {
            let mut copies = self.copies.locked();
            let at = copies.iter().rposition(|(of, _)| of.id == content.id)?;
            copies.remove(at).map(|(_, copy)| copy)
        };
        std::iter::from_fn(latest).find(PrivateCopy::is_usable)
    }

    pub fn put(&self, content: Arc<Content>, copy: PrivateCopy) {
        if copy.bytes() > self.max_bytes.load(Ordering::Relaxed) {
            copy.drop_opened_libraries();
        }
        self.copies.locked().push_back((content, copy));
        self.trim();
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
        let max_copies = if sys::are_descriptors_short() { 0 } else { MAX_COPIES };
        // Declared first, so that freeing megabytes happens after the lock is released.
        let mut dropped = Vec::new();
        let mut copies = self.copies.locked();
        let mut bytes = 0;
        let mut count = 0;
        let mut descriptors = 0;
        let max_bytes = self.max_bytes.load(Ordering::Relaxed);
        for at in (0..copies.len()).rev() {
            let (content, copy) = &copies[at];
            let fits = count < max_copies
                && descriptors + copy.descriptors() <= MAX_DESCRIPTORS
                && bytes + copy.bytes() <= max_bytes;
            if fits && !content.is_superseded.load(Ordering::Relaxed) {
                bytes += copy.bytes();
                count += 1;
                descriptors += copy.descriptors();
            } else {
                dropped.push(copies.remove(at));
            }
        }
    }
}
