//! Reading a shared library as the linker would.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::mem::offset_of;
use std::ops::Range;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, Rela, SectionHeader, Sym};
use object::{LittleEndian as Le, ReadCache, SectionIndex, StringTable, elf};

use super::routines::{self, Routines};
use crate::host::base::Unfit;
use crate::host::base::isolation::is_guest;
use crate::host::sys::linux::arch::{IS_STATIC_TLS_FLAGGED, MACHINE, STATIC_TLS_RELOCATION, page_size};

pub(super) type Header = elf::FileHeader64<Le>;
pub(super) type Segment = elf::ProgramHeader64<Le>;
pub(super) type Section = elf::SectionHeader64<Le>;
pub(super) type Symbol = elf::Sym64<Le>;
pub(super) type Dynamic = elf::Dyn64<Le>;
type Data<'a> = &'a ReadCache<&'a File>;
type Sections<'a> = object::read::elf::SectionTable<'a, Header, Data<'a>>;

/// Where in the file something is, and what.
pub(super) type Placed<T> = (u64, T);

/// Addresses are relative to the load address.
#[derive(Default)]
pub(crate) struct Facts {
    /// The parts of the file that the linker reads.
    pub mapped: Vec<Range<u64>>,
    /// The end of the last segment.
    pub extent: u64,
    /// Where in the file a connector's pointer to its `HostLink` is.
    pub link_offset: Option<u64>,
    pub imports: Vec<Import>,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// Each a library of `needed`, and a version of symbols that it must have.
    pub needed_versions: Vec<(String, Vec<u8>)>,
    pub defined_versions: Vec<Vec<u8>>,
    pub search_path: Vec<String>,
    /// Whether that is a `DT_RUNPATH`, which comes after `LD_LIBRARY_PATH` and is not inherited.
    pub has_runpath: bool,
    pub constructors: Routines,
    pub finalisers: Routines,
    /// Whether it has Go's runtime, which starts threads and never ends.
    pub is_go: bool,
    pub has_robust_mutexes: bool,
    /// The size of its thread-locals, if they need a fixed place in every thread.
    pub static_tls: Option<u64>,
    pub exports_thread_locals: bool,
    /// Where a block of its thread-locals has [a stamp](crate::host::sys::linux::reset::thread_locals), if it has room for one.
    pub stamp_at: Option<usize>,
    /// Offsets into `strings`, sorted by name. Thousands of allocations would leave the host's heap full of holes.
    exports: Vec<u32>,
    pub(super) segments: Vec<Segment>,
    /// Where in the file those are.
    pub(super) segments_at: u64,
    pub(super) dynamic: Vec<Placed<Dynamic>>,
    pub(super) unique_symbols: Vec<Import>,
    pub(super) strings: Vec<u8>,
    pub(super) strings_section: Option<Placed<Section>>,
    /// Each field that names a library, by an offset into `strings`.
    pub(super) mentions: Vec<Placed<String>>,
}

/// A symbol that the linker may look for in other files.
#[derive(Clone)]
pub(crate) struct Import {
    pub name: CString,
    pub(super) entry: Placed<Symbol>,
}

/// A reason for refusing a file.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("it is truncated or damaged ({0})")]
    Damaged(#[from] object::Error),
    #[error("{0}")]
    Other(&'static str),
}

impl From<Flaw> for Unfit {
    fn from(flaw: Flaw) -> Self {
        Self::NotAConnector(flaw.to_string())
    }
}

/// Whether it is for this processor. The linker's search passes over any other.
pub(crate) fn is_native(file: &File) -> bool {
    Header::parse(&ReadCache::new(file)).is_ok_and(|header| header.e_machine(Le) == MACHINE)
}

impl Import {
    pub fn may_be_data(&self) -> bool {
        [elf::STT_OBJECT, elf::STT_NOTYPE].contains(&self.entry.1.st_type())
    }

    pub fn is_weak(&self) -> bool {
        self.entry.1.st_bind() == elf::STB_WEAK
    }

    pub fn is_thread_local(&self) -> bool {
        self.entry.1.st_type() == elf::STT_TLS
    }
}

impl Facts {
    pub fn read(file: &File) -> Result<Self, Flaw> {
        let mut facts = Self::default();
        let data = &ReadCache::new(file);
        let header = Header::parse(data)?;
        let thread_locals = facts.read_segments(header, data, file.metadata().map_or(0, |file| file.len()))?;
        let sections = header.sections(Le, data)?;
        let link = sections
            .section_by_name(Le, b".unmoor_mooring")
            .and_then(|(_, section)| section.file_range(Le));
        facts.link_offset = link.filter(|&(_, size)| size == 8).map(|(offset, _)| offset);
        facts.read_dynamic(header, &sections, data)?;
        facts.is_go = sections.section_by_name(Le, b".go.buildinfo").is_some();
        facts.read_symbols(&sections, data)?;
        let robust = [c"pthread_mutexattr_setrobust", c"pthread_mutex_consistent"];
        facts.has_robust_mutexes = facts
            .imports
            .iter()
            .any(|import| robust.contains(&import.name.as_c_str()));
        // A guest loads a file once, and reading its names would cost more than the thread that they save.
        if !is_guest() {
            routines::find_boilerplate([&mut facts.constructors, &mut facts.finalisers], &sections, data)?;
        }
        facts.read_version_needs(&sections, data)?;
        facts.read_version_definitions(&sections, data)?;
        // The flag also stands for a use of another library's.
        let may_have = !IS_STATIC_TLS_FLAGGED || facts.has_flag(elf::DT_FLAGS, elf::DF_STATIC_TLS.0);
        if may_have && has_static_thread_locals(&sections, data)? {
            facts.static_tls = Some(thread_locals);
        }
        facts
            .is_consistent()
            .then_some(facts)
            .ok_or(Flaw::Other("its sections do not agree with its segments"))
    }

    pub fn exports(&self, name: &CStr) -> bool {
        self.exports
            .binary_search_by(|&export| name_at(&self.strings, export).cmp(name))
            .is_ok()
    }

    /// The address of its unique symbol `name`.
    pub fn unique(&self, name: &CStr) -> Option<usize> {
        let symbol = self
            .unique_symbols
            .iter()
            .find(|symbol| symbol.name.as_c_str() == name)?;
        Some(symbol.entry.1.st_value(Le) as usize)
    }

    pub fn is_nodelete(&self) -> bool {
        self.has_flag(elf::DT_FLAGS_1, elf::DF_1_NODELETE.0)
    }

    /// Whether the linker resolves its functions at once, even when asked to be lazy.
    pub fn binds_now(&self) -> bool {
        self.has_flag(elf::DT_FLAGS, elf::DF_BIND_NOW.0)
    }

    pub(super) fn value(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.dynamic
            .iter()
            .find(|(_, entry)| entry.tag(Le) == tag)
            .map(|(_, entry)| entry.val(Le))
    }

    fn has_flag(&self, tag: elf::DynamicTag, flag: u64) -> bool {
        self.value(tag).is_some_and(|flags| flags & flag != 0)
    }

    /// The length of a copy of the parts that are mapped.
    pub fn mapped_length(&self) -> u64 {
        self.mapped.iter().map(|part| part.end).max().unwrap_or(0)
    }

    /// The pages of such a copy that edits can change.
    pub fn editable_pages(&self) -> impl Iterator<Item = Range<u64>> {
        let size = page_size() as u64;
        let pages = |(offset, length): (u64, usize)| offset / size..(offset + length as u64).div_ceil(size);
        let numbers: BTreeSet<_> = self.editable().flat_map(pages).collect();
        numbers.into_iter().map(move |page| page * size..(page + 1) * size)
    }

    /// The offset and the size of each thing that an edit can change.
    fn editable(&self) -> impl Iterator<Item = (u64, usize)> {
        let symbols = self
            .imports
            .iter()
            .chain(&self.unique_symbols)
            .map(|import| &import.entry);
        symbols
            .map(|&(offset, _)| (offset, size_of::<Symbol>()))
            .chain(self.dynamic.iter().map(|&(offset, _)| (offset, size_of::<Dynamic>())))
            .chain(self.mentions.iter().map(|&(offset, _)| (offset, size_of::<u32>())))
            .chain(self.link_offset.map(|offset| (offset, 8)))
            .chain([
                (0, size_of::<Header>()),
                (self.segments_at, size_of_val(&*self.segments)),
            ])
    }

    /// Whether all that will be edited or called is in what gets mapped.
    fn is_consistent(&self) -> bool {
        let is_mapped = |(offset, size): (u64, usize)| {
            self.mapped
                .iter()
                .any(|part| part.start <= offset && offset.saturating_add(size as u64) <= part.end)
        };
        self.editable().all(is_mapped) && self.constructors.end().max(self.finalisers.end()) <= self.extent
    }

    /// Returns the size of its thread-locals.
    fn read_segments(&mut self, header: &Header, data: Data<'_>, length: u64) -> Result<u64, Flaw> {
        let segments = header.program_headers(Le, data)?;
        let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type(Le) == kind);
        if of_kind(elf::PT_LOAD).next().is_none_or(|first| first.p_vaddr(Le) != 0) {
            return Err(Flaw::Other("it is linked for a fixed address"));
        }
        let table = header.e_phoff(Le);
        self.mapped = vec![
            0..size_of::<Header>() as u64,
            table..table.saturating_add(size_of_val(segments) as u64),
        ];
        for segment in of_kind(elf::PT_LOAD) {
            let (start, size) = segment.file_range(Le);
            // The linker would map it all the same, and the first touch would be a SIGBUS.
            let end = start.checked_add(size).filter(|&end| end <= length);
            self.mapped.push(start..end.ok_or(Flaw::Other("it is truncated"))?);
            self.extent = self.extent.max(segment.p_vaddr(Le).saturating_add(segment.p_memsz(Le)));
        }
        self.segments = segments.to_vec();
        self.segments_at = table;
        Ok(of_kind(elf::PT_TLS).next().map_or(0, |segment| segment.p_memsz(Le)))
    }

    fn read_dynamic<'a>(&mut self, header: &Header, sections: &Sections<'a>, data: Data<'a>) -> Result<(), Flaw> {
        let section = sections.iter().find(|section| section.sh_type(Le) == elf::SHT_DYNAMIC);
        let (Some(section), Some((entries, names))) = (section, sections.dynamic(Le, data)?) else {
            return Err(Flaw::Other("it has no dynamic section"));
        };
        let table = sections.section(names)?;
        let place = header.e_shoff(Le) + (names.0 * size_of::<Section>()) as u64;
        self.strings = table.data(Le, data)?.to_vec();
        self.strings_section = Some((place, *table));
        let names = strings(sections, data, names)?;
        for (entry, offset) in entries
            .iter()
            .zip((section.sh_offset(Le)..).step_by(size_of::<Dynamic>()))
        {
            let tag = entry.tag(Le);
            let value = entry.val(Le);
            let text = || {
                entry
                    .string(Le, names)
                    .map(|text| String::from_utf8_lossy(text).into_owned())
            };
            match tag {
                elf::DT_SONAME => self.soname = Some(text()?),
                elf::DT_NEEDED => self.needed.push(text()?),
                elf::DT_RPATH | elf::DT_RUNPATH if !self.has_runpath => {
                    self.search_path = text()?.split(':').map(str::to_owned).collect();
                    self.has_runpath = tag == elf::DT_RUNPATH;
                }
                elf::DT_INIT => self.constructors.single = Some(value),
                elf::DT_INIT_ARRAY => self.constructors.array = value,
                elf::DT_INIT_ARRAYSZ => self.constructors.array_size = value,
                elf::DT_FINI => self.finalisers.single = Some(value),
                elf::DT_FINI_ARRAY => self.finalisers.array = value,
                elf::DT_FINI_ARRAYSZ => self.finalisers.array_size = value,
                elf::DT_FILTER | elf::DT_AUXILIARY => return Err(Flaw::Other("it is a filter for another library")),
                _ => {}
            }
            if [elf::DT_SONAME, elf::DT_NEEDED].contains(&tag) {
                self.mentions
                    .push((offset + offset_of!(Dynamic, d_val) as u64, text()?));
            }
            self.dynamic.push((offset, *entry));
        }
        Ok(())
    }

    fn read_symbols<'a>(&mut self, sections: &Sections<'a>, data: Data<'a>) -> Result<(), Flaw> {
        let symbols = sections.symbols(Le, data, elf::SHT_DYNSYM)?;
        let offsets = (sections.section(symbols.section())?.sh_offset(Le)..).step_by(size_of::<Symbol>());
        for (&entry, offset) in symbols.iter().zip(offsets).skip(1) {
            let name = entry.st_name(Le);
            if name as usize >= self.strings.len() {
                return Err(Flaw::Other("the name of a symbol is outside its string table"));
            }
            let import = || Import {
                name: name_at(&self.strings, name).to_owned(),
                entry: (offset, entry),
            };
            if entry.is_undefined(Le) {
                self.imports.push(import());
                continue;
            }
            if entry.st_bind() == elf::STB_GNU_UNIQUE {
                self.unique_symbols.push(import());
            }
            self.exports_thread_locals |= entry.st_type() == elf::STT_TLS;
            self.exports.push(name);
        }
        self.exports
            .sort_by_cached_key(|&export| name_at(&self.strings, export));
        Ok(())
    }

    fn read_version_needs<'a>(&mut self, sections: &Sections<'a>, data: Data<'a>) -> Result<(), Flaw> {
        let section = sections
            .iter()
            .find(|section| section.sh_type(Le) == elf::SHT_GNU_VERNEED);
        let (Some(section), Some((needs, names))) = (section, sections.gnu_verneed(Le, data)?) else {
            return Ok(());
        };
        let names = strings(sections, data, names)?;
        let mut offset = section.sh_offset(Le);
        for need in needs {
            let (need, versions) = need?;
            let name = String::from_utf8_lossy(need.file(Le, names)?).into_owned();
            for version in versions {
                self.needed_versions
                    .push((name.clone(), version?.name(Le, names)?.to_vec()));
            }
            self.mentions
                .push((offset + offset_of!(elf::Verneed<Le>, vn_file) as u64, name));
            offset += u64::from(need.vn_next.get(Le));
        }
        Ok(())
    }

    fn read_version_definitions<'a>(&mut self, sections: &Sections<'a>, data: Data<'a>) -> Result<(), Flaw> {
        let Some((definitions, names)) = sections.gnu_verdef(Le, data)? else {
            return Ok(());
        };
        let names = strings(sections, data, names)?;
        for definition in definitions {
            // Its other names are those of the versions that it builds on.
            if let Some(own) = definition?.1.next()? {
                self.defined_versions.push(own.name(Le, names)?.to_vec());
            }
        }
        Ok(())
    }
}

fn name_at(strings: &[u8], offset: u32) -> &CStr {
    strings
        .get(offset as usize..)
        .and_then(|rest| CStr::from_bytes_until_nul(rest).ok())
        .unwrap_or_default()
}

/// In one read, where the cache would make one for each name.
fn strings<'a>(sections: &Sections<'a>, data: Data<'a>, index: SectionIndex) -> object::Result<StringTable<'a>> {
    let bytes = sections.section(index)?.data(Le, data)?;
    Ok(StringTable::new(bytes, 0, bytes.len() as u64))
}

fn has_static_thread_locals<'a>(sections: &Sections<'a>, data: Data<'a>) -> object::Result<bool> {
    let symbols = sections.symbols(Le, data, elf::SHT_DYNSYM)?;
    let is_own = |relocation: &elf::Rela64<Le>| {
        relocation
            .symbol(Le, false)
            .is_none_or(|index| symbols.symbol(index).is_ok_and(|symbol| !symbol.is_undefined(Le)))
    };
    for section in sections.iter() {
        let relocations = section.rela(Le, data)?.map_or(&[][..], |(relocations, _)| relocations);
        if relocations
            .iter()
            .any(|relocation| relocation.r_type(Le, false) == STATIC_TLS_RELOCATION && is_own(relocation))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
