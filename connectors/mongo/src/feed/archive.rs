//! The format of `mongodump --archive`, which has several collections in one stream.
//!
//! ```text
//! magic, header, one description for each collection, terminator
//! block: its collection's name, documents, terminator        the blocks of several collections take turns
//! last block of each collection: its name and checksum, terminator
//! ```

use std::fmt;
use std::io::BufRead;

use bson::RawDocument;
use crc::{CRC_64_XZ, Crc, Digest, Table};
use unmoor_records::did_you_mean;

use super::chunk::{Framer, Place};
use super::dump::Dump;

pub const MAGIC: [u8; 4] = [0x6d, 0xe2, 0x99, 0x81];

/// What Go calls CRC-64-ECMA.
static CHECKSUM: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_XZ);

/// The options `database` and `collection`. Either may be left out where the other is enough.
#[derive(Clone, Default, PartialEq)]
pub struct Selection {
    pub database: Option<String>,
    pub collection: Option<String>,
}

/// One collection of an archive.
pub struct Member {
    pub database: String,
    pub collection: String,
    pub is_view: bool,
    is_time_series: bool,
}

/// Reads one member's documents.
pub struct Archive<R> {
    dump: Dump<R>,
    member: Member,
    is_in_its_block: bool,
    is_pipe: bool,
    /// `None` after the member's last block.
    checksum: Option<Digest<'static, u64, Table<16>>>,
}

/// Reads an archive's start.
pub fn members<R: BufRead>(dump: &mut Dump<R>) -> Result<Vec<Member>, String> {
    dump.skip(MAGIC.len());
    let mut bytes = Vec::new();
    dump.in_block(&mut bytes)?;
    let mut members = Vec::new();
    loop {
        bytes.clear();
        if !dump.in_block(&mut bytes)? {
            return Ok(members);
        }
        members.push(Member::of(&bytes)?);
    }
}

impl<R: BufRead> Archive<R> {
    pub fn open(input: R, selection: &Selection, is_pipe: bool) -> Result<Self, String> {
        let mut dump = Dump::new(input);
        let member = selection.choose(members(&mut dump)?)?;
        if member.is_view || member.is_time_series {
            let kind = if member.is_view { "view" } else { "time series" };
            return Err(format!(
                "{member} is a {kind}, whose documents an archive does not have as they are: read it from the server, with `uri`"
            ));
        }
        Ok(Self {
            dump,
            member,
            is_in_its_block: false,
            is_pipe,
            checksum: Some(CHECKSUM.digest()),
        })
    }

    /// Appends the member's next document, and returns where it was.
    fn document(&mut self, bson: &mut Vec<u8>) -> Result<Option<u64>, String> {
        while let Some(checksum) = &mut self.checksum {
            if !self.is_in_its_block {
                self.start_block()?;
                continue;
            }
            let offset = self.dump.offset();
            let start = bson.len();
            if self.dump.in_block(bson)? {
                checksum.update(&bson[start..]);
                return Ok(Some(offset));
            }
            self.is_in_its_block = false;
        }
        // The program that writes to a pipe would fail if its reader left.
        if self.is_pipe {
            self.dump.skip_the_rest()?;
        }
        Ok(None)
    }

    /// Reads a block's name, and passes over the block if it is another collection's.
    fn start_block(&mut self) -> Result<(), String> {
        let mut bytes = Vec::new();
        self.dump.in_block(&mut bytes)?;
        let owner = Member::of(&bytes)?;
        if owner.database != self.member.database || owner.collection != self.member.collection {
            while self.dump.in_block(&mut bytes)? {
                bytes.clear();
            }
            return Ok(());
        }
        let header = RawDocument::from_bytes(&bytes).map_err(|error| error.to_string())?;
        if !header.get_bool("EOF").unwrap_or(false) {
            self.is_in_its_block = true;
            return Ok(());
        }
        let found = self.checksum.take().map(|checksum| checksum.finalize().cast_signed());
        if header.get_i64("CRC").ok() != found {
            return Err(format!(
                "the file is corrupt: the documents of {} do not match their checksum",
                self.member
            ));
        }
        Ok(())
    }
}

impl<R: BufRead + Send + Sync> Framer for Archive<R> {
    fn next(&mut self, bson: &mut Vec<u8>) -> Result<Option<Place>, (Place, String)> {
        match self.document(bson) {
            Ok(offset) => Ok(offset.map(Place::Offset)),
            Err(problem) => Err((Place::Offset(self.dump.offset()), problem)),
        }
    }
}

impl Member {
    fn of(bytes: &[u8]) -> Result<Self, String> {
        let header = RawDocument::from_bytes(bytes).ok();
        let text = |key| Some(header?.get_str(key).ok()?.to_owned());
        let corrupt = || "the file is corrupt: a part of the archive names no collection".to_owned();
        // Old versions write no `type`, and `--viewsAsCollections` leaves it at `view`.
        let metadata = text("metadata").and_then(|json| serde_json::from_str::<serde_json::Value>(&json).ok());
        let is_time_series = text("type").as_deref() == Some("timeseries");
        Ok(Self {
            database: text("db").ok_or_else(corrupt)?,
            collection: text("collection").ok_or_else(corrupt)?,
            is_view: !is_time_series && metadata.is_some_and(|metadata| metadata["options"]["viewOn"].is_string()),
            is_time_series,
        })
    }

    /// Whether it is the server's own, or the log of changes during the dump.
    pub fn is_internal(&self) -> bool {
        ["", "admin", "config", "local"].contains(&&*self.database) || is_internal(&self.collection)
    }
}

/// Whether a collection has the server's views, profiles, buckets of time series, indexes of encrypted fields, or users and roles.
pub fn is_internal(collection: &str) -> bool {
    let prefixes = ["system.", "enxcol_.", "$admin."];
    prefixes.iter().any(|prefix| collection.starts_with(prefix))
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.collection)
    }
}

impl Selection {
    fn choose(&self, mut members: Vec<Member>) -> Result<Member, String> {
        let names: Vec<_> = members.iter().map(|member| member.collection.clone()).collect();
        members.retain(|member| self.database.as_ref().is_none_or(|name| *name == member.database));
        members.retain(|member| match &self.collection {
            Some(name) => *name == member.collection,
            None => !member.is_internal(),
        });
        match (&members[..], &self.collection) {
            ([_], _) => Ok(members.remove(0)),
            ([], None) => Err("the archive has no collection in that database".to_owned()),
            ([], Some(name)) => {
                let others = names.iter().map(String::as_str).filter(|other| other != name);
                Err(format!(
                    "the archive has no collection `{name}` in that database{}",
                    did_you_mean(name, others)
                ))
            }
            (several, _) => {
                let shown: Vec<_> = several.iter().take(10).map(Member::to_string).collect();
                Err(format!(
                    "the archive has {} collections, such as {}: choose one with `database` and `collection`, or many with `collections`",
                    several.len(),
                    shown.join(", ")
                ))
            }
        }
    }
}
