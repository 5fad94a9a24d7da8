//! A file's constructors and finalisers.
//!
//! The host runs them on a thread of their own, so that it can leave one behind that hangs. That thread would
//! add a third to the cost of a small connector, whose only routines are those that its toolchain wrote. So those
//! are recognised by name. A stripped file has no names and a guest reads none, so both always get the thread.

use std::collections::BTreeSet;
use std::ops::Range;

use object::read::elf::{Rela, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as Le, ReadRef, elf};

const WORD: u64 = size_of::<usize>() as u64;

/// Those of C's start-up files.
const WHOLE_NAMES: [&str; 4] = ["_init", "_fini", "frame_dummy", "__do_global_dtors_aux"];

/// Those of Rust's standard library, of `inventory` and of our own, within their mangled names.
const PARTS_OF_NAMES: [&str; 3] = ["15ARGV_INIT_ARRAY", "6__ctor", "22remember_the_arguments"];

/// Addresses are relative to the load address.
#[derive(Default)]
pub(crate) struct Routines {
    /// `DT_INIT` or `DT_FINI`.
    pub single: Option<u64>,
    pub array: u64,
    pub array_size: u64,
    /// Whether each is known to return at once.
    pub are_boilerplate: bool,
}

impl Routines {
    /// Their addresses, in the order of constructors, which is the reverse of that of finalisers.
    ///
    /// # Safety
    ///
    /// The file is mapped at `base`, and relocated.
    pub unsafe fn at(&self, base: usize) -> Vec<usize> {
        let mut routines = Vec::from_iter(self.single.map(|single| base + single as usize));
        for slot in self.slots().step_by(WORD as usize) {
            let slot = std::ptr::with_exposed_provenance::<usize>(base + slot as usize);
            // SAFETY: the linker would have read the same word.
            routines.push(unsafe { slot.read_unaligned() });
        }
        routines.retain(|&routine| routine != 0);
        routines
    }

    /// Past all that [`Self::at`] reads or returns without a relocation.
    pub(super) fn end(&self) -> u64 {
        self.array.saturating_add(self.array_size).max(self.single.unwrap_or(0))
    }

    fn slots(&self) -> Range<u64> {
        self.array..self.array.saturating_add(self.array_size / WORD * WORD)
    }
}

pub(super) fn find_boilerplate<'a, R: ReadRef<'a>>(
    lists: [&mut Routines; 2],
    sections: &SectionTable<'a, elf::FileHeader64<Le>, R>,
    data: R,
) -> object::Result<()> {
    let symbols = sections.symbols(Le, data, elf::SHT_SYMTAB)?;
    if symbols.is_empty() {
        return Ok(());
    }
    for list in lists {
        let mut in_array = Vec::new();
        for section in sections.iter() {
            let Some((relocations, _)) = section.rela(Le, data)? else {
                continue;
            };
            let is_in_array = |relocation: &&elf::Rela64<Le>| list.slots().contains(&relocation.r_offset(Le));
            let relative = relocations
                .iter()
                .filter(is_in_array)
                .filter(|it| it.symbol(Le, false).is_none());
            in_array.extend(relative.map(|relocation| relocation.r_addend(Le) as u64));
        }
        let are_all_found = in_array.len() as u64 == list.array_size / WORD;

        let mut unknown: BTreeSet<_> = in_array.into_iter().chain(list.single).collect();
        for symbol in symbols.iter() {
            let address = symbol.st_value(Le);
            if unknown.contains(&address) && symbols.symbol_name(Le, symbol).is_ok_and(is_boilerplate) {
                unknown.remove(&address);
            }
        }
        list.are_boilerplate = are_all_found && unknown.is_empty();
    }
    Ok(())
}

fn is_boilerplate(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name);
    WHOLE_NAMES.contains(&&*name) || PARTS_OF_NAMES.iter().any(|part| name.contains(part))
}
