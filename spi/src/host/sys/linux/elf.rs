//! What the host needs to know of a connector's ELF file.

use std::ffi::CString;
use std::fs::File;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, ReadCache, elf};

use crate::host::base::Unfit;

type Header = elf::FileHeader64<Le>;
type Symbol = elf::Sym64<Le>;

pub(super) struct Facts {
    /// Where in the file the pointer to the `HostLink` is.
    pub link_offset: u64,
    /// The address of the entry point, relative to the load address.
    pub entry: u64,
    /// The end of the last segment, relative to the load address.
    pub extent: u64,
    pub imports: Vec<Import>,
    pub needed: Vec<String>,
    pub search_path: Vec<String>,
    /// Why the linker will never unload it.
    pub why_not_unloadable: Option<String>,
}

/// An undefined symbol.
pub(super) struct Import {
    pub name: CString,
    /// Where in the file its entry is.
    pub offset: u64,
    entry: Symbol,
}

impl Import {
    /// The entry that binds it to `address` instead.
    ///
    /// The linker looks no further for a local symbol, and does not relocate an absolute one.
    pub fn bound_to(&self, address: usize) -> Vec<u8> {
        let mut entry = self.entry;
        entry.set_st_info(elf::STB_LOCAL, elf::STT_FUNC);
        entry.st_shndx.set(Le, elf::SHN_ABS);
        entry.st_value.set(Le, address as u64);
        object::bytes_of(&entry).to_vec()
    }
}

impl Facts {
    pub fn read(file: &File) -> Result<Self, Unfit> {
        let length = file.metadata()?.len();
        Self::parse(&ReadCache::new(file), length).map_err(Unfit::damaged)?.map_err(Unfit::not_a_connector)
    }

    fn parse(data: &ReadCache<&File>, length: u64) -> object::Result<Result<Self, &'static str>> {
        let header = Header::parse(data)?;
        let mut extent = 0;
        for segment in header.program_headers(Le, data)?.iter().filter(|segment| segment.p_type(Le) == elf::PT_LOAD) {
            // The linker would map it all the same, and the first touch would be a SIGBUS.
            if segment.p_offset(Le).saturating_add(segment.p_filesz(Le)) > length {
                return Ok(Err("it is truncated"));
            }
            extent = extent.max(segment.p_vaddr(Le).saturating_add(segment.p_memsz(Le)));
        }
        let sections = header.sections(Le, data)?;
        let link = sections.section_by_name(Le, b".unmoor_mooring").and_then(|(_, section)| section.file_range(Le));
        let Some((link_offset, 8)) = link else { return Ok(Err("its `.unmoor_mooring` section is missing")) };
        let mut facts = Self {
            link_offset,
            entry: 0,
            extent,
            imports: Vec::new(),
            needed: Vec::new(),
            search_path: Vec::new(),
            why_not_unloadable: None,
        };

        let symbols = sections.symbols(Le, data, elf::SHT_DYNSYM)?;
        let table = sections.section(symbols.section())?.sh_offset(Le);
        for (index, &entry) in symbols.enumerate().skip(1) {
            let name = symbols.symbol_name(Le, &entry)?;
            if entry.is_undefined(Le) {
                let offset = table + (index.0 * size_of::<Symbol>()) as u64;
                facts.imports.push(Import { name: CString::new(name).unwrap_or_default(), offset, entry });
            } else if entry.st_bind() == elf::STB_GNU_UNIQUE {
                facts.why_not_unloadable =
                    Some(format!("it has the unique symbol `{}`", String::from_utf8_lossy(name)));
            } else if name == b"unmoor_connector" {
                facts.entry = entry.st_value(Le);
            }
        }
        if facts.entry == 0 {
            return Ok(Err("it does not export `unmoor_connector`"));
        }

        let Some((entries, strings)) = sections.dynamic(Le, data)? else {
            return Ok(Err("it is not a shared library"));
        };
        let strings = sections.strings(Le, data, strings)?;
        for entry in entries {
            let text = || entry.string(Le, strings).map(String::from_utf8_lossy);
            match entry.tag(Le) {
                elf::DT_NEEDED => facts.needed.push(text()?.into_owned()),
                elf::DT_RPATH | elf::DT_RUNPATH => facts.search_path.extend(text()?.split(':').map(str::to_owned)),
                elf::DT_FLAGS_1 if entry.val(Le) & elf::DF_1_NODELETE.0 != 0 => {
                    facts.why_not_unloadable = Some("it is linked with `-z nodelete`".to_owned());
                }
                _ => {}
            }
        }
        Ok(Ok(facts))
    }
}
