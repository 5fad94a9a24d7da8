//! What an embedder asks to have loaded.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A shared library that was not written for Unmoor, and how to clean up after it.
///
/// It loads and unloads as any connector does. Reach its functions with [`Lease::symbol`](crate::host::Lease::symbol).
///
/// ```
/// use unmoor_spi::host::PlainLibrary;
///
/// let library = PlainLibrary::new("/usr/lib/libxml2.so.2").init("xmlInitParser").hook("xmlCleanupParser");
/// ```
///
/// Each function that is named here takes no arguments, and its result is ignored. The host cannot check that, so
/// naming a function is a part of trusting the library. If the file turns out to be a connector, it keeps its own
/// name and hooks, and gets these as well.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct PlainLibrary {
    path: PathBuf,
    description: Description,
}

/// One connector to load: a name or a path, or a [`PlainLibrary`]. Each of those converts into this.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConnectorSpec {
    pub(crate) path: PathBuf,
    pub(crate) description: Option<Description>,
}

/// What the embedder says of a plain library, in place of its author.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Description {
    pub name: String,
    pub inits: Vec<String>,
    pub exercises: Vec<String>,
    pub hooks: Vec<String>,
    pub vouched: Vec<String>,
    pub retires_threads: bool,
    pub sweeps_all: bool,
}

impl PlainLibrary {
    /// The library at `path`, named after its file: `libxml2.so.2` is `xml2`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = file
            .split_once(std::env::consts::DLL_SUFFIX)
            .map_or(&*file, |(stem, _)| stem);
        let description = Description {
            name: stem.strip_prefix("lib").unwrap_or(stem).to_owned(),
            ..Description::default()
        };
        Self { path, description }
    }

    /// Gives it another name, for reports and for [`Lease::symbol_from`](crate::host::Lease::symbol_from).
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.description.name = name.into();
        self
    }

    /// Calls `function` at each load, after the library's constructors.
    pub fn init(mut self, function: impl Into<String>) -> Self {
        self.description.inits.push(function.into());
        self
    }

    /// Has a leak check call `function` between each load and its release.
    pub fn exercise(mut self, function: impl Into<String>) -> Self {
        self.description.exercises.push(function.into());
        self
    }

    /// Makes `function` a release hook. These run in the order given, after the loader's other hooks.
    pub fn hook(mut self, function: impl Into<String>) -> Self {
        self.description.hooks.push(function.into());
        self
    }

    /// Adds the hook [`RetireIdleThreads`](crate::RetireIdleThreads).
    pub fn retire_threads(mut self) -> Self {
        self.description.retires_threads = true;
        self
    }

    /// Has it share `library` with the process, as `vouch` in [`connector!`](crate::connector) does.
    pub fn vouch(mut self, library: impl Into<String>) -> Self {
        self.description.vouched.push(library.into());
        self
    }

    /// Gives your word that only the library's own functions free or close what it has made.
    ///
    /// Many C functions return memory for their caller to `free`, which the ledger does not see. So without this word,
    /// a library whose symbols were taken keeps what it has allocated since its constructors ran, which is reported as
    /// [`unswept_bytes`](crate::host::Report::unswept_bytes).
    pub fn sweep_all(mut self) -> Self {
        self.description.sweeps_all = true;
        self
    }
}

impl ConnectorSpec {
    /// The connector's name, or the path of its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The same request, for the file at `path`.
    pub fn at(&self, path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            description: self.description.clone(),
        }
    }
}

impl<P: AsRef<Path>> From<P> for ConnectorSpec {
    fn from(path: P) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            description: None,
        }
    }
}

impl From<PlainLibrary> for ConnectorSpec {
    fn from(library: PlainLibrary) -> Self {
        Self {
            path: library.path,
            description: Some(library.description),
        }
    }
}

impl From<&PlainLibrary> for ConnectorSpec {
    fn from(library: &PlainLibrary) -> Self {
        library.clone().into()
    }
}

impl From<&Self> for ConnectorSpec {
    fn from(spec: &Self) -> Self {
        spec.clone()
    }
}
