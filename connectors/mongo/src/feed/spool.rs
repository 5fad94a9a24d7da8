//! Chunks that wait in a temporary file, which has no name.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, Write};

use super::chunk::{Chunk, Place};

pub struct Spool {
    file: File,
    /// Only this much of a chunk stays in memory, so that a long input takes no more than a short one.
    chunks: VecDeque<Label>,
    is_rewound: bool,
}

struct Label {
    bytes: usize,
    places: usize,
    section: usize,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            file: tempfile::tempfile()?,
            chunks: VecDeque::new(),
            is_rewound: false,
        })
    }

    /// The disk space for spools that only save time: a quarter of what is free, or nothing on a tmpfs, which is
    /// memory.
    pub fn spare_bytes() -> u64 {
        const TMPFS: u64 = 0x0102_1994;
        let folder = rustix::fs::statfs(std::env::temp_dir())
            .ok()
            .filter(|folder| folder.f_type as u64 != TMPFS);
        folder.map_or(0, |folder| folder.f_bavail.saturating_mul(folder.f_bsize as u64) / 4)
    }

    /// Appends a chunk. It must not be called after a `pop`.
    pub fn push(&mut self, chunk: &Chunk) -> io::Result<()> {
        let places: Vec<_> = chunk.places.iter().map(|place| encode(*place).to_le_bytes()).collect();
        let documents = chunk.joined();
        self.file.write_all(&documents)?;
        self.file.write_all(places.as_flattened())?;
        self.chunks.push_back(Label {
            bytes: documents.len(),
            places: places.len(),
            section: chunk.section,
        });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn pop(&mut self, mut room: Vec<u8>) -> io::Result<Option<Chunk>> {
        if !std::mem::replace(&mut self.is_rewound, true) {
            self.file.rewind()?;
        }
        let Some(Label { bytes, places, section }) = self.chunks.pop_front() else {
            return Ok(None);
        };
        room.resize(bytes + places * size_of::<u64>(), 0);
        self.file.read_exact(&mut room)?;
        let places = room[bytes..]
            .as_chunks()
            .0
            .iter()
            .map(|place| decode(u64::from_le_bytes(*place)))
            .collect();
        room.truncate(bytes);
        Ok(Some(Chunk::of_file(room, section, places)))
    }
}

fn encode(place: Place) -> u64 {
    match place {
        Place::Line(line) => line << 1,
        Place::Offset(offset) => offset << 1 | 1,
    }
}

fn decode(word: u64) -> Place {
    if word & 1 == 0 {
        Place::Line(word >> 1)
    } else {
        Place::Offset(word >> 1)
    }
}
