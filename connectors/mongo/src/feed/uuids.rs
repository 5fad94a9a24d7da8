//! UUIDs of binary subtype 3, whose byte order is that of the driver that wrote them.

use bson::spec::BinarySubtype;
use bson::{RawBsonRef, RawDocument};

use super::chunk::Chunk;
use crate::value::{ByteOrder, Value, elements};

/// MongoDB's own limit on nesting.
const MAX_NESTING: usize = 100;

impl ByteOrder {
    /// Makes each UUID of subtype 3 in `chunk` a standard one, of subtype 4, so that nothing later has to know.
    pub fn standardise(self, chunk: Chunk) -> Chunk {
        let base = chunk.bytes().as_ptr().addr();
        let mut addresses = Vec::new();
        for document in (0..chunk.len()).flat_map(|at| chunk.document(at)) {
            find(document, 0, &mut addresses);
        }
        chunk.edited(|bytes| {
            for start in addresses.into_iter().map(|address| address - base) {
                bytes[start - 1] = BinarySubtype::Uuid.into();
                self.swap(&mut bytes[start..]);
            }
        })
    }
}

/// Collects the addresses of a document's UUIDs of subtype 3. What is damaged is left for the decoder to name.
fn find(document: &RawDocument, depth: usize, addresses: &mut Vec<usize>) {
    for (_, value) in elements(document).flatten() {
        match value {
            Value::Bson(RawBsonRef::Binary(uuid))
                if uuid.subtype == BinarySubtype::UuidOld && uuid.bytes.len() == 16 =>
            {
                addresses.push(uuid.bytes.as_ptr().addr());
            }
            Value::Bson(RawBsonRef::Document(inner)) | Value::Array(inner) if depth < MAX_NESTING => {
                find(inner, depth + 1, addresses);
            }
            _ => {}
        }
    }
}
