//! The keys that documents have had in one place, each with what is known of it.
//!
//! Documents mostly keep one order. So each key remembers the one that last followed it, and a hash
//! is needed only where the order changes.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use crate::value::{Head, Walk};

/// The keys met in one place. It derefs to the keys and their values, in the order in which they were added.
pub struct Keys<T> {
    entries: Vec<(String, T)>,
    heads: Vec<Head>,
    positions: HashMap<Vec<u8>, usize>,
    /// The position of the key that last came first, and then of the one that last came after each key.
    successors: Vec<usize>,
}

/// How far a document has got: an index into `successors`.
#[derive(Clone, Copy, Default)]
pub struct Cursor(usize);

impl<T> Keys<T> {
    /// The position of the key that `walk` is at, if it is known.
    #[inline(always)]
    pub fn follow(&mut self, cursor: &mut Cursor, walk: &Walk<'_>) -> Option<usize> {
        let expected = *self.successors.get(cursor.0)?;
        let at = match self.entries.get(expected) {
            Some((key, _)) if walk.is_at(key, &self.heads[expected]) => expected,
            _ => self.learn_successor(*cursor, walk.key()?)?,
        };
        *cursor = Cursor(at + 1);
        Some(at)
    }

    #[inline(never)]
    fn learn_successor(&mut self, after: Cursor, key: &[u8]) -> Option<usize> {
        let at = *self.positions.get(key)?;
        self.successors[after.0] = at;
        Some(at)
    }

    pub fn position(&self, key: &str) -> Option<usize> {
        self.positions.get(key.as_bytes()).copied()
    }

    /// Takes a key that is new, and returns its position.
    pub fn add(&mut self, key: &str, value: T) -> usize {
        let at = self.entries.len();
        self.positions.insert(key.into(), at);
        self.entries.push((key.to_owned(), value));
        self.heads.push(Head::of(key));
        self.successors.resize(at + 1, 0);
        self.successors.push(at + 1);
        at
    }

    pub fn into_vec(self) -> Vec<(String, T)> {
        self.entries
    }
}

impl<T> Default for Keys<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            heads: Vec::new(),
            positions: HashMap::new(),
            successors: Vec::new(),
        }
    }
}

impl<T> Deref for Keys<T> {
    type Target = [(String, T)];

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

impl<T> DerefMut for Keys<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.entries
    }
}
