//! Spares the server the sending of fields that no declared column wants.
//!
//! A column also matches its key in another case, or a key with dots, and a projection cannot ask for those.
//! So it names what to leave out: keys that some documents have shown, and that no column could match.

use std::collections::HashSet;

use bson::{Bson, Document};

use super::chunk::Chunk;
use crate::decode::ColumnSpec;
use crate::value::Walk;

const MAX_KEYS: usize = 2000;

/// The first key of each column's path, in lower case.
#[derive(Clone)]
pub struct Wanted(HashSet<String>);

impl Wanted {
    /// The keys that `columns` want, or `None` if a column takes the whole document.
    pub fn by(columns: &[ColumnSpec]) -> Option<Self> {
        columns
            .iter()
            .map(|column| Some(column.path.first()?.to_lowercase()))
            .collect::<Option<_>>()
            .map(Self)
    }

    /// The projection that leaves out what is unwanted in `sample`, if anything is. The path `needed` stays.
    pub fn exclusion(&self, sample: &Chunk, needed: Option<&str>) -> Option<Document> {
        let needed = needed.and_then(|path| path.split('.').next());
        let documents = (0..sample.len()).flat_map(|at| sample.document(at));
        let keys = documents.flat_map(Walk::new).flatten().map(|(key, _)| key);
        // Messages name a document by its `_id`. To a projection, dots and dollars are syntax.
        let can_go = |key: &&str| *key != "_id" && !key.is_empty() && !key.contains(['.', '$']);
        let unwanted = keys
            .filter(can_go)
            .filter(|key| Some(*key) != needed)
            .filter(|key| !self.0.contains(&key.to_lowercase()))
            .take(MAX_KEYS);
        Some(unwanted.map(|key| (key.to_owned(), Bson::Int32(0))).collect()).filter(|all: &Document| !all.is_empty())
    }
}
