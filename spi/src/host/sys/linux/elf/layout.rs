//! Where a file's parts are, once it is loaded.

use std::ops::Range;

use object::read::elf::ProgramHeader;
use object::{LittleEndian as Le, elf};

use super::facts::{Facts, Segment};
use crate::host::sys::linux::os::pages::page_of;

impl Facts {
    /// Where its readable code is, when it is loaded at `base`.
    pub fn code(&self, base: usize) -> impl Iterator<Item = Range<usize>> {
        self.loaded_with(elf::PF_R | elf::PF_X).map(move |segment| {
            let start = base + segment.p_vaddr(Le) as usize;
            start..start + segment.p_filesz(Le) as usize
        })
    }

    /// The first values of its thread-locals, when it is loaded at `base`, and the size of them all.
    pub fn thread_locals(&self, base: usize) -> Option<(Range<usize>, usize)> {
        let segment = self.segments.iter().find(|segment| segment.p_type(Le) == elf::PT_TLS)?;
        let start = base + segment.p_vaddr(Le) as usize;
        Some((
            start..start + segment.p_filesz(Le) as usize,
            segment.p_memsz(Le) as usize,
        ))
    }

    /// The pages that the linker makes read-only after it has relocated them, when it is loaded at `base`.
    pub fn relocated(&self, base: usize) -> Range<usize> {
        // Of several, the linker takes the last.
        let segment = self
            .segments
            .iter()
            .rfind(|segment| segment.p_type(Le) == elf::PT_GNU_RELRO);
        let range = segment.map_or(0..0, |segment| in_memory(segment, base));
        page_of(range.start)..page_of(range.end)
    }

    /// The data that stays writable, when it is loaded at `base`.
    pub fn writable(&self, base: usize) -> impl Iterator<Item = Range<usize>> {
        let relocated = self.relocated(base);
        let around_relocated = move |range: Range<usize>| {
            let before = range.start..range.end.min(relocated.start);
            let after = range.start.max(relocated.end)..range.end;
            [before, after]
        };
        self.loaded_with(elf::PF_W)
            .map(move |segment| in_memory(segment, base))
            .flat_map(around_relocated)
            .filter(|range| !range.is_empty())
    }

    pub fn has_writable_code(&self) -> bool {
        self.loaded_with(elf::PF_W | elf::PF_X).next().is_some()
    }

    fn loaded_with(&self, flags: elf::ProgramFlags) -> impl Iterator<Item = &Segment> {
        let is_wanted =
            move |segment: &&Segment| segment.p_type(Le) == elf::PT_LOAD && segment.p_flags(Le).contains(flags);
        self.segments.iter().filter(is_wanted)
    }
}

fn in_memory(segment: &Segment, base: usize) -> Range<usize> {
    let start = base + segment.p_vaddr(Le) as usize;
    start..start + segment.p_memsz(Le) as usize
}
