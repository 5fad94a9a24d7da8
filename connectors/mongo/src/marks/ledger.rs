//! The keys of the documents that one reader has brought, by page. Most of them wait in a temporary file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use super::index::Digest;
use super::key::Key;
use super::roster::Page;

const MAX_BYTES_AT_HAND: usize = 2 << 20;

#[derive(Default)]
pub struct Ledger {
    accounts: BTreeMap<Page, Account>,
    bytes_at_hand: usize,
    file: Option<File>,
    filed_bytes: u64,
}

/// What a ledger has of one page.
struct Account {
    at_hand: Vec<u8>,
    /// Where its other keys start in the file, and their length.
    filed: Vec<(u64, usize)>,
    digest: Option<Digest>,
}

impl Ledger {
    /// Enters a document. A page that has one without a `hash` has no digest.
    pub fn enter(&mut self, page: Page, key: Key, hash: Option<i64>) -> io::Result<()> {
        let account = self.accounts.entry(page).or_insert(Account {
            at_hand: Vec::new(),
            filed: Vec::new(),
            digest: Some(Digest::default()),
        });
        account.at_hand.extend(key.to_bytes());
        account.digest = Digest::of_both(account.digest, hash.map(|sum| Digest { count: 1, sum }));
        self.bytes_at_hand += Key::BYTES;
        if self.bytes_at_hand >= MAX_BYTES_AT_HAND {
            self.file_away()?;
        }
        Ok(())
    }

    pub fn keys(&self, page: Page) -> io::Result<Vec<Key>> {
        let Some(account) = self.accounts.get(&page) else {
            return Ok(Vec::new());
        };
        let mut bytes = account.at_hand.clone();
        if let Some(file) = &self.file {
            for &(offset, length) in &account.filed {
                let start = bytes.len();
                bytes.resize(start + length, 0);
                file.read_exact_at(&mut bytes[start..], offset)?;
            }
        }
        Ok(bytes.as_chunks().0.iter().map(Key::from_bytes).collect())
    }

    pub fn digest(&self, page: Page) -> Option<Digest> {
        let account = self.accounts.get(&page);
        account.map_or(Some(Digest::default()), |account| account.digest)
    }

    fn file_away(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = self.file.insert(file);
        for account in self.accounts.values_mut() {
            let bytes = std::mem::take(&mut account.at_hand);
            if !bytes.is_empty() {
                file.write_all(&bytes)?;
                account.filed.push((self.filed_bytes, bytes.len()));
                self.filed_bytes += bytes.len() as u64;
            }
        }
        self.bytes_at_hand = 0;
        Ok(())
    }
}

pub fn cannot_keep(error: io::Error) -> unmoor_records::Error {
    let folder = std::env::temp_dir();
    unmoor_records::Error::failed(format!("cannot keep the roster in {}: {error}", folder.display()))
}
