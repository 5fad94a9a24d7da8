//! What a split says. Its paths, its server and its login stay in the options.

use std::io::{self, Read};
use std::ops::Range;

use bson::oid::ObjectId;
use serde::{Deserialize, Serialize};
use unmoor_records::{Error, Split};

use crate::bad_values::Run;
use crate::decode::{ColumnOrigin, ColumnSpec};
use crate::feed::{Bounds, Format, Ids, Input, ReadView, Section, read_range};
use crate::marks::Share;

const VERSION: u32 = 6;

#[derive(Serialize, Deserialize)]
pub struct SplitData {
    version: u32,
    /// Tells it from the same range of another read.
    pub id: ObjectId,
    pub extent: Extent,
    /// For a read of only what is new, this split's share of the documents.
    pub bounds: Option<Bounds>,
    /// In place of bounds, for a first load that is a sweep.
    pub share: Option<Share>,
    /// Where each column comes from.
    pub origins: Vec<ColumnOrigin>,
    /// Which of the job's columns those are. `None` for all.
    pub used: Option<Vec<u32>>,
    /// Whether the job has declared some columns, and takes the other fields too.
    pub takes_others: bool,
    pub run: Run,
}

#[derive(Serialize, Deserialize)]
pub enum Extent {
    Files(Vec<Piece>),
    Ids(Vec<Ids>, Box<ReadView>),
}

#[derive(Serialize, Deserialize)]
pub struct Piece {
    /// Its position in `path`.
    file: usize,
    range: Option<(Format, Range<u64>)>,
    /// Shows that the range still starts and ends where it did.
    checksum: u32,
}

impl SplitData {
    /// The split for a `extent` of the `whole` input.
    pub fn new(
        mut extent: Extent,
        share: Option<Share>,
        whole: &Input,
        columns: &[ColumnSpec],
        takes_others: bool,
        run: Run,
    ) -> Self {
        let bounds = match (&mut extent, whole) {
            (Extent::Ids(ids, _), Input::Server(collection, _)) => {
                collection.bounds.as_ref().map(|all| all.share_of(ids))
            }
            _ => None,
        };
        let origins = columns.iter().map(|column| column.origin.clone()).collect();
        Self {
            version: VERSION,
            id: ObjectId::new(),
            extent,
            bounds,
            share,
            origins,
            used: None,
            takes_others,
            run,
        }
    }

    pub fn pruned(self, kept: &[u32]) -> Self {
        let used = self.used.map_or_else(|| kept.to_vec(), |used| pick(used, kept));
        Self {
            origins: pick(self.origins, kept),
            used: Some(used),
            ..self
        }
    }

    pub fn to_split(&self) -> Result<Split, Error> {
        bson::serialize_to_vec(self).map(Split).map_err(Error::failed)
    }

    pub fn of(Split(bytes): &Split) -> Result<Self, Error> {
        let plan = bson::deserialize_from_slice::<Self>(bytes)
            .ok()
            .filter(|plan| plan.version == VERSION);
        plan.ok_or_else(|| Error::Invalid("the split is damaged, or from another source or release".to_owned()))
    }
}

impl Extent {
    pub fn of_sections(sections: Vec<(usize, Section)>) -> Result<Self, Error> {
        let piece = |(file, section): (usize, Section)| {
            Ok(Piece {
                file,
                checksum: checksum(&section)?,
                range: section.range,
            })
        };
        sections
            .into_iter()
            .map(piece)
            .collect::<Result<_, _>>()
            .map(Self::Files)
    }

    /// This part of the `whole` input.
    pub fn within(&self, whole: &Input) -> Result<Input, Error> {
        let misfit = || Error::Invalid("the split was made for another input".to_owned());
        match (self, whole) {
            (Self::Ids(ids, read_view), Input::Server(collection, _)) => {
                collection.adopt(ReadView::clone(read_view));
                Ok(Input::Server(collection.clone(), Some(ids.clone())))
            }
            (Self::Files(pieces), Input::Files(files)) => {
                let section = |piece: &Piece| {
                    let section = Section {
                        range: piece.range.clone(),
                        ..files.get(piece.file).ok_or_else(misfit)?.clone()
                    };
                    if checksum(&section)? != piece.checksum {
                        return Err(section.error(None, "it has changed since the job began"));
                    }
                    Ok(section)
                };
                pieces.iter().map(section).collect::<Result<_, _>>().map(Input::Files)
            }
            _ => Err(misfit()),
        }
    }
}

/// The items at these `positions`.
fn pick<T>(all: Vec<T>, positions: &[u32]) -> Vec<T> {
    all.into_iter()
        .zip(0..)
        .filter(|(_, at)| positions.contains(at))
        .map(|(item, _)| item)
        .collect()
}

/// The checksum of a range's first and last bytes.
fn checksum(section: &Section) -> Result<u32, Error> {
    const EDGE_BYTES: u64 = 4096;
    let Some((_, Range { start, end })) = section.range else {
        return Ok(0);
    };
    let edges = || {
        let mut bytes = Vec::new();
        read_range(&section.path, start..end.min(start + EDGE_BYTES))?.read_to_end(&mut bytes)?;
        read_range(&section.path, end.saturating_sub(EDGE_BYTES)..end)?.read_to_end(&mut bytes)?;
        io::Result::Ok(bytes)
    };
    let mut crc = flate2::Crc::new();
    crc.update(&edges().map_err(|error| section.error(None, error))?);
    Ok(crc.sum())
}
