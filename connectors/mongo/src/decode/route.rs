//! The tree of the paths that columns want, and which of them a document's key stands for.

use std::collections::HashMap;

use unmoor_names::{distinct_name, is_plain_name, looks_distinct, plain_name};

use super::keys::Keys;
use super::losses::MAX_NAMED;

/// How much a route remembers of the keys that it has met.
const MAX_OTHER_KEYS: usize = 2048;
const MAX_KEY_BYTES: usize = 256;

/// The position of the child that a key leads to, if any, and how it spells that.
pub type Lead = Option<(Spelling, usize)>;

/// Which of a document's keys match the key of a route's child.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Matching {
    Exact,
    /// The children's keys are the documents' own, in some case.
    Similar,
    /// The children's keys may also be plain names that were made from the documents' keys.
    AlsoPlain,
}

/// What is wanted of one value: its place in some columns, and values within it.
#[derive(Default)]
pub struct Route {
    pub key: String,
    pub columns: Vec<usize>,
    /// The second columns, in their order, for a value that the route's first column cannot hold.
    pub variants: Vec<usize>,
    /// Whether this route's column is one of a sibling's `variants`.
    pub is_second: bool,
    pub children: Vec<Route>,
    /// Whether this route is the child of another.
    pub is_inner: bool,
    /// Each child's position, by its key and then by that key in lower case.
    exact: HashMap<String, usize>,
    folded: HashMap<String, usize>,
    has_distinct_names: bool,
    pub leads: Keys<Lead>,
    /// The last document that had this route's key, counted from 1, and how it spelt the key.
    pub visit: Option<(u64, Spelling)>,
    /// How many values within this route no child wanted, by their keys.
    pub dropped: Vec<(String, u64)>,
    /// The first two keys that have led to this route and differ in more than case.
    pub keys: Vec<String>,
}

/// How a key relates to its route's. Of two keys in one document, the earlier kind gets the route.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spelling {
    Exact,
    /// The route has the name by which the sink tells the key from a sibling of the same plain name.
    Distinct,
    /// The key differs only in case, which Hive's names do not have.
    OtherCase,
    /// `content-type` for `content_type`.
    Plain,
    /// One key for a whole path, as `"a.b"`.
    Dotted,
}

impl Route {
    pub fn add_child(&mut self, key: &str) -> &mut Self {
        let at = *self.exact.entry(key.to_owned()).or_insert(self.children.len());
        if at == self.children.len() {
            self.folded.insert(key.to_lowercase(), at);
            self.has_distinct_names |= looks_distinct(key);
            self.children.push(Self {
                key: key.to_owned(),
                is_inner: true,
                ..Self::default()
            });
        }
        &mut self.children[at]
    }

    /// The child that `key` leads to. The answer is remembered, unless there are so many keys that they must be data.
    pub fn lead(&mut self, key: &str, matching: Matching) -> Lead {
        let lead = match self.exact.get(key) {
            Some(&at) => Some((Spelling::Exact, at)),
            None if matching == Matching::Exact => None,
            None => self.similar(key, matching == Matching::AlsoPlain),
        };
        if self.leads.len() < self.children.len() + MAX_OTHER_KEYS && key.len() <= MAX_KEY_BYTES {
            self.leads.add(key, lead);
        }
        lead
    }

    /// The position of the child that a key with no exact one leads to.
    fn similar(&self, key: &str, takes_plain: bool) -> Lead {
        let by = |spelling, name: &str| self.folded.get(name).map(|&at| (spelling, at));
        if takes_plain
            && self.has_distinct_names
            && let Some(found) = by(Spelling::Distinct, &distinct_name(key))
        {
            return Some(found);
        }
        if is_plain_name(key) {
            let has_capitals = key.bytes().any(|byte| byte.is_ascii_uppercase());
            return if has_capitals {
                by(Spelling::OtherCase, &key.to_lowercase())
            } else {
                by(Spelling::OtherCase, key)
            };
        }
        by(Spelling::OtherCase, &key.to_lowercase())
            .or_else(|| takes_plain.then(|| by(Spelling::Plain, &plain_name(key)))?)
            .or_else(|| Some((Spelling::Dotted, *self.exact.get(key.split_once('.')?.0)?)))
    }

    /// The route below this one that the parts of `path` lead to.
    pub fn follow(&mut self, path: &str) -> Option<&mut Self> {
        path.split('.').try_fold(self, |route, key| {
            route.exact.get(key).copied().map(|at| &mut route.children[at])
        })
    }

    /// Whether any document has had this route's key, or any key within it.
    pub fn is_met(&self) -> bool {
        self.visit.is_some() || self.children.iter().any(Self::is_met)
    }

    /// Remembers a key that leads to this route, before its visit. Only a plain name can stand for two keys.
    #[inline]
    pub fn note(&mut self, key: &str, spelling: Spelling) {
        let was_plain = self.visit.is_some_and(|(_, last)| last == Spelling::Plain);
        let is_new = match &self.keys[..] {
            [] => true,
            [first] => (was_plain || spelling == Spelling::Plain) && !first.eq_ignore_ascii_case(key),
            _ => false,
        };
        if is_new {
            self.keys.push(key.to_owned());
        }
    }

    pub fn count_dropped(&mut self, key: &str) {
        const OTHERS: &str = "*";
        let position = |key: &str| self.dropped.iter().position(|(other, _)| other == key);
        match position(key).or_else(|| (self.dropped.len() >= MAX_NAMED).then_some(MAX_NAMED - 1)) {
            Some(at) => self.dropped[at].1 += 1,
            None if self.dropped.len() == MAX_NAMED - 1 => self.dropped.push((OTHERS.to_owned(), 1)),
            None => self.dropped.push((key.to_owned(), 1)),
        }
    }
}
