//! Unmapped copies of connector files, kept because copying costs far more than loading.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::{Content, Revision};
use crate::host::base::sync::{Lock, Mutex};
use crate::host::sys::PrivateCopy;

/// Each kept copy holds a descriptor.
const MAX_COPIES: usize = 64;

#[derive(Default)]
pub(crate) struct FileCache {
    contents: Mutex<HashMap<PathBuf, Weak<Content>>>,
    /// Least recently used first.
    copies: Mutex<VecDeque<(Arc<Content>, PrivateCopy)>>,
}

impl FileCache {
    pub fn content(&self, path: &Path, revision: Revision) -> Option<Arc<Content>> {
        self.contents.locked().get(path)?.upgrade().filter(|content| content.revision == revision)
    }

    /// Makes `content` the current one of its path, and lets go of the one before.
    pub fn introduce(&self, content: Content) -> Arc<Content> {
        let mut contents = self.contents.locked();
        match contents.get(&content.path).and_then(Weak::upgrade) {
            Some(known) if known.revision == content.revision => return known,
            Some(old) => old.is_superseded.store(true, Ordering::Relaxed),
            None => contents.retain(|_, content| content.strong_count() > 0),
        }
        let content = Arc::new(content);
        contents.insert(content.path.clone(), Arc::downgrade(&content));
        drop(contents);
        self.trim(u64::MAX);
        content
    }

    pub fn take(&self, content: &Content) -> Option<PrivateCopy> {
        let mut copies = self.copies.locked();
        let latest = copies.iter().rposition(|(of, _)| of.id == content.id)?;
        copies.remove(latest).map(|(_, copy)| copy)
    }

    pub fn put(&self, content: Arc<Content>, copy: PrivateCopy, max_bytes: u64) {
        self.copies.locked().push_back((content, copy));
        self.trim(max_bytes);
    }

    fn trim(&self, max_bytes: u64) {
        // Declared first, so that freeing megabytes happens after the lock is released.
        let mut dropped = Vec::new();
        let mut copies = self.copies.locked();
        let (mut bytes, mut count) = (0, 0);
        for at in (0..copies.len()).rev() {
            let content = &copies[at].0;
            let fits = count < MAX_COPIES && bytes + content.revision.size() <= max_bytes;
            if fits && !content.is_superseded.load(Ordering::Relaxed) {
                (bytes, count) = (bytes + content.revision.size(), count + 1);
            } else {
                dropped.push(copies.remove(at));
            }
        }
    }
}
