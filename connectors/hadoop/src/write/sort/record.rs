//! A row as a run holds it: its partition's number, the lengths of its key and its values, and then those.

use std::cmp::Ordering;
use std::io::{self, BufRead, Write};

use unmoor_hadoop_services::Comparator;
use unmoor_spi::Handle;

pub const HEADER_BYTES: usize = 12;

/// Records in order.
pub type Run = Box<dyn BufRead + Send + Sync>;

/// What a record's place depends on.
pub type Rank<'a> = (u32, &'a [u8]);

/// The order of rows within a partition. With no comparator, they keep the order in which they came.
#[derive(Clone)]
pub struct Order(pub Option<Handle<dyn Comparator>>);

impl Order {
    pub fn compare(&self, a: Rank<'_>, b: Rank<'_>) -> Ordering {
        a.0.cmp(&b.0).then_with(|| match &self.0 {
            // A sort cannot stop halfway, so a comparator's failure goes on as this call's panic.
            Some(comparator) => comparator.compare(a.1, b.1).expect("the comparator works").cmp(&0),
            None => Ordering::Equal,
        })
    }
}

pub struct Header {
    pub partition: u32,
    pub key_bytes: usize,
    pub value_bytes: usize,
}

impl Header {
    pub fn of(record: &[u8]) -> Self {
        let number = |at: usize| u32::from_le_bytes([record[at], record[at + 1], record[at + 2], record[at + 3]]);
        Self {
            partition: number(0),
            key_bytes: number(4) as usize,
            value_bytes: number(8) as usize,
        }
    }
}

pub fn write(out: &mut impl Write, (partition, key): Rank<'_>, values: &[u8]) -> io::Result<()> {
    let length = |bytes: &[u8]| u32::try_from(bytes.len()).map_err(|_| io::Error::other("a row has more than 4 GiB"));
    out.write_all(
        [partition, length(key)?, length(values)?]
            .map(u32::to_le_bytes)
            .as_flattened(),
    )?;
    out.write_all(key)?;
    out.write_all(values)
}

pub fn failed(error: io::Error) -> unmoor_records::Error {
    unmoor_records::Error::failed(format!("cannot sort in {}: {error}", std::env::temp_dir().display()))
}
