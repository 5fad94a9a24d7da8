//! Says where in a connector's source a call stack was, and what is at an address.

use std::cell::LazyCell;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;

use addr2line::Loader;
use object::{Object, ObjectSymbol, ReadCache};

use crate::host::sys::linux::family::Source;
use crate::host::sys::linux::image::limits::check_room;

/// Of an image's files, the connector first.
pub(crate) struct Symbols<'a>(Vec<(&'a Source, FileSymbols<'a>)>);

/// Reads a file's debug information on first use, and holds it only as long as this lives.
struct FileSymbols<'a> {
    image: Range<usize>,
    loader: LazyCell<Option<Loader>, Box<dyn FnOnce() -> Option<Loader> + 'a>>,
}

struct Frame {
    function: String,
    place: Option<(String, u32)>,
}

impl<'a> Symbols<'a> {
    pub fn new(files: impl Iterator<Item = (&'a Source, Range<usize>)>) -> Self {
        Self(
            files
                .map(|(source, image)| (source, FileSymbols::new(image, || load(source))))
                .collect(),
        )
    }

    /// The private library that a call stack was in, unless it was in the connector.
    pub fn library(&self, return_addresses: &[usize]) -> Option<String> {
        let file = return_addresses
            .iter()
            .find_map(|address| self.file_of(address))
            .filter(|&file| file > 0)?;
        Some(self.0[file].0.identity.name.display().to_string())
    }

    /// Where in the connector a call stack was, and the library that made the call if one did.
    pub fn origin(&self, return_addresses: &[usize]) -> String {
        let library = self
            .library(return_addresses)
            .map(|library| format!("by the library {library}"));
        let has_connector = return_addresses.iter().any(|address| self.file_of(address) == Some(0));
        let connector = if library.is_none() || has_connector {
            self.0.first()
        } else {
            None
        };
        Vec::from_iter(
            connector
                .map(|(_, file)| file.origin(return_addresses))
                .into_iter()
                .chain(library),
        )
        .join(" ")
    }

    fn file_of(&self, address: &usize) -> Option<usize> {
        self.0.iter().position(|(_, file)| file.image.contains(address))
    }
}

fn load(source: &Source) -> Option<Loader> {
    let file = source.snapshot()?;
    // Parsing takes a few times the file's size.
    check_room(4 * file.metadata().ok()?.len()).ok()?;
    Loader::new(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()
}

/// Where a call stack was in the file at `path`, which is no longer loaded.
pub(crate) fn origin_in(path: &Path, return_offsets: &[usize]) -> String {
    FileSymbols::new(0..usize::MAX, || Loader::new(path).ok()).origin(return_offsets)
}

impl<'a> FileSymbols<'a> {
    fn new(image: Range<usize>, load: impl FnOnce() -> Option<Loader> + 'a) -> Self {
        Self {
            image,
            loader: LazyCell::new(Box::new(load)),
        }
    }

    /// The innermost frame that the author wrote, or else the innermost outside the standard library.
    /// It also names the crate that made the call, if that may be another.
    fn origin(&self, return_addresses: &[usize]) -> String {
        let own = return_addresses.iter().filter(|address| self.image.contains(address));
        let frames: Vec<_> = own
            .flat_map(|address| self.frames((address - 1 - self.image.start) as u64))
            .collect();
        let mut callers = frames.iter().filter(|frame| !frame.is_standard());
        let (authors, Some(innermost)) = (callers.clone().find(|frame| frame.is_authors()), callers.next()) else {
            return "at an unknown place (its file has no symbols, or has been replaced)".to_owned();
        };
        let shown = authors.unwrap_or(innermost);
        let place = shown
            .place
            .iter()
            .map(|(file, line)| format!("at {file}:{line} "))
            .collect::<String>();
        let dependency = innermost
            .krate()
            .filter(|&name| Some(name) != shown.krate() || authors.is_none());
        format!(
            "{place}in `{}`{}",
            shown.function,
            dependency.map_or(String::new(), |name| format!(" by the crate `{name}`"))
        )
    }

    /// The frames at one address, inlined ones first.
    fn frames(&self, address: u64) -> Vec<Frame> {
        let Some(loader) = &*self.loader else { return Vec::new() };
        let symbol = || {
            loader
                .find_symbol(address)
                .map(|name| addr2line::demangle_auto(name.into(), None).into_owned())
        };
        let mut frames = Vec::new();
        if let Ok(mut found) = loader.find_frames(address) {
            while let Ok(Some(frame)) = found.next() {
                let function = frame
                    .function
                    .and_then(|name| name.demangle().ok().map(Into::into))
                    .or_else(symbol);
                let place = frame
                    .location
                    .and_then(|location| Some((location.file?.to_owned(), location.line?)));
                frames.extend(function.map(|function| Frame { function, place }));
            }
        }
        if frames.is_empty() {
            frames.extend(symbol().map(|function| Frame { function, place: None }));
        }
        frames
    }
}

impl Frame {
    fn is_standard(&self) -> bool {
        let function = self.function.trim_start_matches('<');
        self.is_in(&["/rustc/", "/rustlib/src/"])
            || ["std::", "core::", "alloc::"]
                .iter()
                .any(|name| function.starts_with(name))
    }

    /// `None` for a function of C.
    fn krate(&self) -> Option<&str> {
        Some(self.function.trim_start_matches('<').split_once("::")?.0)
    }

    fn is_authors(&self) -> bool {
        self.place.is_some() && !self.is_in(&["/registry/src/", "/git/checkouts/"])
    }

    fn is_in(&self, folders: &[&str]) -> bool {
        self.place
            .as_ref()
            .is_some_and(|(file, _)| folders.iter().any(|folder| file.contains(folder)))
    }
}

/// The symbol of the ELF file at `path` that covers `address`, or else that address.
pub(crate) fn name_at(path: &Path, address: u64) -> String {
    let name = || {
        let data = ReadCache::new(File::open(path).ok()?);
        let file = object::File::parse(&data).ok()?;
        let covers = |symbol: &object::Symbol<'_, '_, _>| {
            symbol.is_definition()
                && (symbol.address()..symbol.address().saturating_add(symbol.size())).contains(&address)
        };
        let symbol = file.symbols().chain(file.dynamic_symbols()).find(covers)?;
        Some(addr2line::demangle_auto(symbol.name().ok()?.into(), None).into_owned())
    };
    name().unwrap_or_else(|| format!("{address:#x}"))
}
