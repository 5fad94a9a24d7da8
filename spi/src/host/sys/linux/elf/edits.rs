//! The changes that make a copy private, each as bytes to write over it.

use std::ffi::CStr;
use std::mem::offset_of;

use object::read::elf::{Dyn, ProgramHeader};
use object::{I64, LittleEndian as Le, U32, U64, bytes_of, bytes_of_slice, elf};

use super::facts::{Dynamic, Facts, Flaw, Header, Import, Placed, Section, Segment};
use crate::host::sys::linux::arch::page_size;

pub(crate) type Edit = Placed<Vec<u8>>;

impl Import {
    /// Binds it to `address` instead.
    ///
    /// The linker looks no further for a hidden local symbol, and does not relocate an absolute one.
    pub fn bound_to(&self, address: usize) -> Edit {
        let (offset, mut entry) = self.entry;
        entry.set_st_info(elf::STB_LOCAL, elf::STT_FUNC);
        // Its other bits can tell the linker that a lazy binding would lose vector registers.
        entry.st_other = entry.st_other.with_visibility(elf::STV_HIDDEN);
        entry.st_shndx.set(Le, elf::SHN_ABS);
        entry.st_value.set(Le, address as u64);
        (offset, bytes_of(&entry).to_vec())
    }
}

impl Facts {
    /// Whether a copy that is restored for the next guest would lose all of these edits.
    pub fn restoring_undoes(&self, edits: &[Edit]) -> bool {
        let mut restored: Vec<_> = self.editable_pages().collect();
        restored.push(self.mapped_length()..u64::MAX);
        let is_restored = |offset| restored.iter().any(|part| part.contains(&offset));
        edits
            .iter()
            .all(|(start, bytes)| is_restored(*start) && is_restored(start + bytes.len() as u64 - 1))
    }

    /// Leaves them to the host, which gives them a deadline, and audits what they did before it unmaps anything.
    pub fn without_constructors_and_finalisers(&self) -> Vec<Edit> {
        let emptied = [
            (elf::DT_INIT, elf::DT_INIT_ARRAYSZ),
            (elf::DT_INIT_ARRAYSZ, elf::DT_INIT_ARRAYSZ),
            (elf::DT_FINI, elf::DT_FINI_ARRAYSZ),
            (elf::DT_FINI_ARRAYSZ, elf::DT_FINI_ARRAYSZ),
        ];
        let empty = |(tag, size)| self.entries(tag).map(move |(offset, _)| entry(offset, size, 0));
        emptied.into_iter().flat_map(empty).collect()
    }

    /// The linker would share each with the whole process, and keep its first owner for good.
    ///
    /// `earlier` has the address of one that the image has already.
    pub fn without_unique_symbols(&self, mut earlier: impl FnMut(&Import) -> Option<usize>) -> Vec<Edit> {
        let demote = |symbol: &Import| {
            if let Some(address) = (!symbol.is_thread_local()).then(|| earlier(symbol)).flatten() {
                return symbol.bound_to(address);
            }
            let (offset, mut entry) = symbol.entry;
            entry.set_st_info(elf::STB_GLOBAL, entry.st_type());
            (offset, bytes_of(&entry).to_vec())
        };
        self.unique_symbols.iter().map(demote).collect()
    }

    /// Adds a word to the end of its thread-locals. [`Self::with_stamp`] then has the edit.
    pub fn make_room_for_stamp(&mut self) {
        let is_wanted = |segment: &&mut Segment| segment.p_type(Le) == elf::PT_TLS && segment.p_memsz(Le) > 0;
        // Room in static TLS is scarce, and such a file is never reset.
        if self.static_tls.is_none()
            && let Some(segment) = self.segments.iter_mut().find(is_wanted)
        {
            let size = segment.p_memsz(Le);
            segment.p_memsz.set(Le, size.saturating_add(size_of::<usize>() as u64));
            self.stamp_at = Some(size as usize);
        }
    }

    pub fn with_stamp(&self) -> Option<Edit> {
        self.stamp_at?;
        Some((self.segments_at, bytes_of_slice(&self.segments).to_vec()))
    }

    pub fn without_nodelete(&self) -> Vec<Edit> {
        let clear = |(offset, flags): Placed<u64>| entry(offset, elf::DT_FLAGS_1, flags & !elf::DF_1_NODELETE.0);
        self.entries(elf::DT_FLAGS_1).map(clear).collect()
    }

    /// For a copy that ends before its section headers. The count and the index of names are adjacent.
    pub fn without_sections() -> Vec<Edit> {
        vec![
            (offset_of!(Header, e_shoff) as u64, vec![0; 8]),
            (offset_of!(Header, e_shnum) as u64, vec![0; 4]),
        ]
    }

    /// Calls libraries by the names that `rename` has for them, in a copy of `length` bytes.
    ///
    /// The string table has no room, so it moves to a new last segment. The table of segments has
    /// no room for that one, and moves there too.
    pub fn with_names<'a>(
        &self,
        length: u64,
        has_sections: bool,
        rename: impl Fn(&str) -> Option<&'a CStr>,
    ) -> Result<Vec<Edit>, Flaw> {
        let too_large = || Flaw::Other("it is too large");
        let mut edits = Vec::new();
        let mut names = Vec::new();
        for (field, name) in self
            .mentions
            .iter()
            .filter_map(|(field, name)| Some((*field, rename(name)?)))
        {
            let offset = u32::try_from(self.strings.len() + names.len()).map_err(|_| too_large())?;
            edits.push((field, offset.to_le_bytes().to_vec()));
            names.extend(name.to_bytes_with_nul());
        }
        if edits.is_empty() {
            return Ok(edits);
        }

        // Its address is its offset, so that `e_phoff` also leads to the table in memory.
        let start = self
            .extent
            .max(length)
            .checked_next_multiple_of(page_size() as u64)
            .ok_or_else(too_large)?;
        let table_size = (self.segments.len() + 1) * size_of::<Segment>();
        let strings_size = self.strings.len() + names.len();
        edits.extend(self.with_strings_at(start + table_size as u64, strings_size as u64, has_sections));

        let moved = |old: &Segment| match old.p_type(Le) {
            elf::PT_PHDR => segment(elf::PT_PHDR, start, table_size),
            _ => *old,
        };
        let added = segment(elf::PT_LOAD, start, table_size + strings_size);
        let table: Vec<_> = self.segments.iter().map(moved).chain([added]).collect();
        edits.push((start, [bytes_of_slice(&table), &self.strings, &names].concat()));
        edits.push((offset_of!(Header, e_phoff) as u64, start.to_le_bytes().to_vec()));
        edits.push((
            offset_of!(Header, e_phnum) as u64,
            (table.len() as u16).to_le_bytes().to_vec(),
        ));
        Ok(edits)
    }

    fn with_strings_at(&self, start: u64, size: u64, has_sections: bool) -> Vec<Edit> {
        let set = |tag, value| self.entries(tag).map(move |(offset, _)| entry(offset, tag, value));
        let mut edits = Vec::from_iter(set(elf::DT_STRTAB, start).chain(set(elf::DT_STRSZ, size)));
        // A debugger goes by the section.
        if has_sections && let Some((offset, old)) = self.strings_section {
            let moved = Section {
                sh_addr: U64::new(Le, start),
                sh_offset: U64::new(Le, start),
                sh_size: U64::new(Le, size),
                ..old
            };
            edits.push((offset, bytes_of(&moved).to_vec()));
        }
        edits
    }

    fn entries(&self, tag: elf::DynamicTag) -> impl Iterator<Item = Placed<u64>> {
        let tagged = self.dynamic.iter().filter(move |(_, entry)| entry.tag(Le) == tag);
        tagged.map(|(offset, entry)| (*offset, entry.val(Le)))
    }
}

fn entry(offset: u64, tag: elf::DynamicTag, value: u64) -> Edit {
    (
        offset,
        bytes_of(&Dynamic {
            d_tag: I64::new(Le, tag),
            d_val: U64::new(Le, value),
        })
        .to_vec(),
    )
}

/// A read-only one.
fn segment(kind: elf::ProgramType, start: u64, size: usize) -> Segment {
    let start = U64::new(Le, start);
    let size = U64::new(Le, size as u64);
    Segment {
        p_type: U32::new(Le, kind),
        p_flags: U32::new(Le, elf::PF_R),
        p_offset: start,
        p_vaddr: start,
        p_paddr: start,
        p_filesz: size,
        p_memsz: size,
        p_align: U64::new(Le, page_size() as u64),
    }
}

#[cfg(test)]
mod tests {
    use super::super::facts::Symbol;
    use super::*;

    #[test]
    fn a_bound_import_keeps_its_calling_convention() {
        const HIDDEN: u8 = 2;
        const VARIANT_PCS: u8 = 0x80;
        let mut bytes = [0_u8; size_of::<Symbol>()];
        bytes[offset_of!(Symbol, st_other)] = VARIANT_PCS;
        let import = Import {
            name: c"sine".into(),
            entry: (0, *object::from_bytes(&bytes).unwrap().0),
        };
        assert_eq!(import.bound_to(1).1[offset_of!(Symbol, st_other)], VARIANT_PCS | HIDDEN);
    }
}
