//! Some rows, taken apart by column. Parquet's levels have an entry for every NULL too, so they are
//! worked out only when a leaf is encoded.

use std::iter::repeat_n;
use std::ops::Range;

use unmoor_records::ColumnType;

use crate::table::shape::Column;
use crate::write::pack::Packed;

#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub(super) columns: Vec<Node>,
    pub rows: usize,
    /// The memory that its values take.
    pub bytes: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Node {
    /// The rows, the parent's structs or the parent's items in which this node has a value.
    pub positions: Vec<u32>,
    /// Whether the node may be NULL. Only a map's entries and keys may not.
    is_optional: bool,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Content {
    Leaf(Values),
    Struct(Vec<Node>),
    List {
        lengths: Vec<u32>,
        items: u32,
        item: Box<Node>,
    },
}

/// A leaf's values, without its NULLs.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Words(Vec<i64>),
    Bytes { ends: Vec<u32>, bytes: Vec<u8> },
}

/// The position of each field on the way to a leaf.
pub type Path = Vec<usize>;

/// A leaf's entries: each a value, or the NULL or empty list that stands where its values would.
#[derive(Clone, Default)]
pub struct Levels {
    /// For each entry, how many of the optional and repeated levels above it are present.
    pub definitions: Vec<i16>,
    /// For each entry, the depth of the list that it continues; 0 starts a row. Empty for a leaf that is in no list.
    pub repetitions: Vec<i16>,
}

impl Piece {
    pub fn new(columns: &[Column]) -> Self {
        Self {
            columns: columns.iter().map(|column| Node::new(&column.kind)).collect(),
            rows: 0,
            bytes: 0,
        }
    }

    /// The path of each leaf, in the order of the file's columns.
    pub fn leaves(&self) -> Vec<Path> {
        paths(&self.columns)
    }

    pub fn push(&mut self, row: &[u8]) {
        push_fields(&mut self.columns, self.rows as u32, &mut Packed(row), &mut self.bytes);
        self.rows += 1;
    }

    /// Gives back the room that more rows would have had.
    pub fn shrink(&mut self) {
        for column in &mut self.columns {
            column.shrink();
        }
    }

    /// Takes a leaf's values out.
    pub fn take(&mut self, leaf: &[usize]) -> (Levels, Values) {
        let mut levels = Levels {
            definitions: vec![0; self.rows],
            repetitions: Vec::new(),
        };
        let mut node = &mut self.columns[leaf[0]];
        let mut path = leaf[1..].iter();
        let mut depth = 0;
        // The entry of each value of the node at hand.
        let mut entries = node.positions.clone();
        loop {
            if node.is_optional {
                for &entry in entries.iter() {
                    levels.definitions[entry as usize] += 1;
                }
            }
            node = match &mut node.content {
                Content::Leaf(values) => return (levels, std::mem::replace(values, Values::Words(Vec::new()))),
                Content::Struct(fields) => &mut fields[*path.next().expect("a path ends at a leaf")],
                Content::List { lengths, item, .. } => {
                    depth += 1;
                    entries = levels.unfold(&entries, lengths, depth);
                    item
                }
            };
            entries = node
                .positions
                .iter()
                .map(|&position| entries[position as usize])
                .collect();
        }
    }
}

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Self::Words(words) => words.len(),
            Self::Bytes { ends, .. } => ends.len(),
        }
    }

    /// The size of some values.
    pub fn bytes(&self, range: Range<usize>) -> usize {
        match self {
            Self::Words(words) => size_of_val(&words[range]),
            Self::Bytes { ends, .. } => {
                start_of(ends, range.end) - start_of(ends, range.start) + size_of_val(&ends[range])
            }
        }
    }

    /// Some values of a leaf that has words.
    pub fn words(&self, range: Range<usize>) -> impl Iterator<Item = i64> {
        let Self::Words(words) = self else {
            unreachable!("the values and the Parquet type are both made from the column's type")
        };
        words[range].iter().copied()
    }

    /// Some values of a leaf that has bytes.
    pub fn slices(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        let Self::Bytes { ends, bytes } = self else {
            unreachable!("the values and the Parquet type are both made from the column's type")
        };
        let mut start = start_of(ends, range.start);
        ends[range]
            .iter()
            .map(move |&end| &bytes[std::mem::replace(&mut start, end as usize)..end as usize])
    }
}

fn start_of(ends: &[u32], value: usize) -> usize {
    ends[..value].last().map_or(0, |&end| end as usize)
}

/// The float that a word stands for.
pub fn float(word: i64) -> f64 {
    f64::from_bits(word.cast_unsigned())
}

impl Levels {
    /// The first entry from `entry` on that starts a row, or else the end.
    pub fn row_start_from(&self, entry: usize) -> usize {
        let onward = self.repetitions.iter().skip(entry);
        entry + onward.take_while(|&&depth| depth > 0).count()
    }

    /// Replaces the entry of each list that has items by an entry for each item, and returns those.
    fn unfold(&mut self, lists: &[u32], lengths: &[u32], depth: i16) -> Vec<u32> {
        self.repetitions.resize(self.definitions.len(), 0);
        let folded = std::mem::take(self);
        let mut items = Vec::new();
        let mut copied = 0;
        for (&list, &length) in lists.iter().zip(lengths).filter(|(_, length)| **length > 0) {
            let list = list as usize;
            let first = self.definitions.len() + list - copied;
            self.definitions.extend(&folded.definitions[copied..list]);
            self.definitions
                .extend(repeat_n(folded.definitions[list] + 1, length as usize));
            self.repetitions.extend(&folded.repetitions[copied..=list]);
            self.repetitions.extend(repeat_n(depth, length as usize - 1));
            items.extend(first as u32..first as u32 + length);
            copied = list + 1;
        }
        self.definitions.extend(&folded.definitions[copied..]);
        self.repetitions.extend(&folded.repetitions[copied..]);
        items
    }
}

impl Node {
    fn new(kind: &ColumnType) -> Self {
        let list = |item: Self| Content::List {
            lengths: Vec::new(),
            items: 0,
            item: item.into(),
        };
        let node = |is_optional, content| Self {
            positions: Vec::new(),
            is_optional,
            content,
        };
        let content = match kind {
            ColumnType::Array(item) => list(Self::new(item)),
            ColumnType::Map(key, value) => list(node(
                false,
                Content::Struct(vec![node(false, Self::new(key).content), Self::new(value)]),
            )),
            ColumnType::Struct(fields) => Content::Struct(fields.iter().map(|(_, kind)| Self::new(kind)).collect()),
            ColumnType::String
            | ColumnType::Varchar(_)
            | ColumnType::Char(_)
            | ColumnType::Binary
            | ColumnType::Decimal { .. } => Content::Leaf(Values::Bytes {
                ends: Vec::new(),
                bytes: Vec::new(),
            }),
            _ => Content::Leaf(Values::Words(Vec::new())),
        };
        node(true, content)
    }

    fn push(&mut self, position: u32, row: &mut Packed<'_>, size: &mut usize) {
        let ordinal = self.positions.len() as u32;
        self.positions.push(position);
        *size += 4;
        match &mut self.content {
            Content::Leaf(Values::Words(words)) => {
                words.push(row.word());
                *size += 8;
            }
            Content::Leaf(Values::Bytes { ends, bytes }) => {
                let value = row.bytes();
                bytes.extend_from_slice(value);
                ends.push(bytes.len() as u32);
                *size += 4 + value.len();
            }
            Content::Struct(fields) => push_fields(fields, ordinal, row, size),
            Content::List { lengths, items, item } => {
                let length = row.number() as u32;
                lengths.push(length);
                // A NULL item takes nothing here, and its levels once they are worked out.
                *size += 4 + 2 * length as usize;
                for position in *items..*items + length {
                    if row.number() != 0 {
                        item.push(position, row, size);
                    }
                }
                *items += length;
            }
        }
    }

    fn shrink(&mut self) {
        self.positions.shrink_to_fit();
        match &mut self.content {
            Content::Leaf(Values::Words(words)) => words.shrink_to_fit(),
            Content::Leaf(Values::Bytes { ends, bytes }) => {
                ends.shrink_to_fit();
                bytes.shrink_to_fit();
            }
            Content::Struct(fields) => {
                for field in fields {
                    field.shrink();
                }
            }
            Content::List { lengths, item, .. } => {
                lengths.shrink_to_fit();
                item.shrink();
            }
        }
    }

    fn paths(&self) -> Vec<Path> {
        match &self.content {
            Content::Leaf(_) => vec![Path::new()],
            Content::Struct(fields) => paths(fields),
            Content::List { item, .. } => item.paths(),
        }
    }
}

fn push_fields(fields: &mut [Node], position: u32, row: &mut Packed<'_>, size: &mut usize) {
    while let Some(field) = row.number().checked_sub(1) {
        fields[field].push(position, row, size);
    }
}

fn paths(fields: &[Node]) -> Vec<Path> {
    let within = |(at, field): (usize, &Node)| field.paths().into_iter().map(move |rest| [vec![at], rest].concat());
    fields.iter().enumerate().flat_map(within).collect()
}
