//! mongodump's format: BSON documents, one after another.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use super::chunk::{Framer, Place};
use crate::json::MAX_DOCUMENT_BYTES;
use crate::shortcuts;

/// What ends a block of an archive, in the place of a document's length.
const TERMINATOR: [u8; 4] = [0xff; 4];

pub struct Dump<R> {
    input: R,
    offset: u64,
}

impl<R: BufRead> Dump<R> {
    pub fn new(input: R) -> Self {
        Self { input, offset: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Passes over bytes that have been looked at in the input's buffer.
    pub fn skip(&mut self, count: usize) {
        self.input.consume(count);
        self.offset += count as u64;
    }

    pub fn skip_the_rest(&mut self) -> Result<(), String> {
        self.offset += io::copy(&mut self.input, &mut io::sink()).map_err(|error| error.to_string())?;
        Ok(())
    }

    /// Appends the next document of an archive's block. Returns false at the block's end.
    pub fn in_block(&mut self, bson: &mut Vec<u8>) -> Result<bool, String> {
        let start = bson.len();
        let length = match self.document(bson) {
            Ok(0) => return Err("the file is truncated: the archive ends before its collection does".to_owned()),
            Ok(length) => length,
            Err(_) if bson[start..] == TERMINATOR => {
                bson.truncate(start);
                self.offset += TERMINATOR.len() as u64;
                return Ok(false);
            }
            Err(problem) => return Err(problem),
        };
        self.offset += length as u64;
        Ok(true)
    }

    /// An error must not be put off until the next read: a gzip decoder reports a wrong checksum only once.
    fn buffered(&mut self) -> Result<&[u8], String> {
        self.input.fill_buf().map_err(|error| error.to_string())
    }

    fn document(&mut self, bson: &mut Vec<u8>) -> Result<usize, String> {
        if let Some(document) = first_document(self.buffered()?) {
            let length = document.len();
            bson.extend_from_slice(document);
            self.input.consume(length);
            return Ok(length);
        }
        let start = bson.len();
        let mut append = |bson: &mut Vec<u8>, count: usize| {
            self.input
                .by_ref()
                .take(count as u64)
                .read_to_end(bson)
                .map_err(|error| error.to_string())
        };
        append(bson, 4)?;
        let length = match bson[start..] {
            [] => return Ok(0),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]) as usize,
            _ => return Err("the file is truncated: it ends within a document's length".to_owned()),
        };
        if !(5..=MAX_DOCUMENT_BYTES).contains(&length) {
            return Err(format!(
                "a document claims {length} bytes, and the limit is 16 MiB: the file is corrupt, or is not BSON"
            ));
        }
        match 4 + append(bson, length - 4)? {
            found if found < length => Err(format!(
                "the file is truncated: a document of {length} bytes has only {found}"
            )),
            _ if bson.last() != Some(&0) => {
                Err("the file is corrupt: a document does not end where its length says".to_owned())
            }
            _ => Ok(length),
        }
    }
}

impl<R: BufRead + Send + Sync> Framer for Dump<R> {
    fn next(&mut self, bson: &mut Vec<u8>) -> Result<Option<Place>, (Place, String)> {
        let place = Place::Offset(self.offset);
        let length = self.document(bson).map_err(|problem| (place, problem))?;
        self.offset += length as u64;
        Ok((length > 0).then_some(place))
    }

    fn next_at_hand(
        &mut self,
        bson: &mut Vec<u8>,
        ranges: &mut Vec<Range<usize>>,
        places: &mut Vec<Place>,
    ) -> Result<(), (Place, String)> {
        let offset = self.offset;
        let buffered = self.buffered().map_err(|problem| (Place::Offset(offset), problem))?;
        let mut taken = 0;
        while let Some(document) = first_document(&buffered[taken..]) {
            let start = bson.len() + taken;
            ranges.push(start..start + document.len());
            places.push(Place::Offset(offset + taken as u64));
            taken += document.len();
        }
        bson.extend_from_slice(&buffered[..taken]);
        self.skip(taken);
        Ok(())
    }
}

/// A shortcut to the document that `bytes` start with, if all of it is there and it ends as it should.
#[inline]
fn first_document(bytes: &[u8]) -> Option<&[u8]> {
    if !shortcuts::are_on() {
        return None;
    }
    let length = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
    match bytes.get(..length)? {
        document @ [_, _, _, _, .., 0] => Some(document),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_document, seeded};

    proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_cut_dump_yields_its_whole_documents_and_names_the_offset_of_the_rest(
        documents in prop::collection::vec(any_document(), 1..5),
        cut in any::<prop::sample::Index>(),
    ) {
        let encoded: Vec<_> = documents.iter().map(|document| document.to_vec().unwrap()).collect();
        let all = encoded.concat();
        let cut = cut.index(all.len() + 1);
        let mut whole = 0;
        for bytes in &encoded {
            if whole + bytes.len() > cut {
                break;
            }
            whole += bytes.len();
        }

        let mut dump = Dump::new(&all[..cut]);
        let mut read = Vec::new();
        let ending = std::iter::from_fn(|| dump.next(&mut read).transpose()).find_map(Result::err);
        prop_assert_eq!(&read[..whole], &all[..whole]);
        prop_assert_eq!(ending.map(|(place, _)| place), (whole < cut).then_some(Place::Offset(whole as u64)));
    }
    }
}
