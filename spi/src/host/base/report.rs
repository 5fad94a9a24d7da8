//! What a release found. All of it is owned by the host, and can be kept and printed at any time.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Crash;
use crate::LoaderId;

/// How one loader's release went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// What became of the images.
    pub outcome: Outcome,
    /// With [`Settings::reset`](super::Settings::reset), whether each image of an unloaded loader was reset or unmapped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resets: Vec<Reset>,
    /// The hooks that ran, in order. When a pinned loader unloads later, only those of statics that were made since.
    pub hooks: Vec<HookReport>,
    /// Why the images are still mapped, if they are pinned.
    pub roots: Vec<Root>,
    /// Whether one of those can never go, so that only a process of its own would let this connector unload.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_isolation: bool,
    /// The threads that [`RetireIdleThreads`](crate::RetireIdleThreads) has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<RetiredThread>,
    /// What keeps it in use, if it is: the oldest leases, up to 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leases: Vec<LeaseStatus>,
    /// What its connectors changed in the process. That stays, whether they are unloaded or not.
    pub effects: Vec<Effect>,
    /// What the images' statics left, and the host took back.
    pub swept: Usage,
    /// Bytes from `malloc` that a library did not free, and that were left because its caller may have. See
    /// [`PlainLibrary::sweep_all`](crate::host::PlainLibrary::sweep_all).
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unswept_bytes: u64,
    /// Whether the sweep took memory or a stream that it would have left, had a symbol of that library been taken.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_sweep_all: bool,
    /// Why its process ended before its release was done, if it is isolated and that has happened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crash: Option<Crash>,
    /// The most memory that it has had. In the host's process that is what its images' heaps and `malloc` gave out. For an
    /// isolated loader it is the resident memory of its process.
    #[serde(default)]
    pub peak_bytes: u64,
    /// The CPU time of its process and of all that this started. In the host's process, that cannot be told from the host's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_seconds: Option<f64>,
    /// The loader.
    pub loader: LoaderId,
    /// The job or other label that it was loaded under.
    pub label: String,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// What became of a loader when a lease on it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Its images are gone from the process, or have been [reset](Report::resets) so that nothing of its job is in them.
    Unloaded,
    /// Its hooks ran, and its images stay mapped because of the report's roots.
    Pinned,
    /// It stays loaded for later jobs.
    Cached,
    /// Another lease on it remains.
    InUse,
}

/// What became of an image that was to be reset in place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reset {
    /// The connector.
    pub connector: String,
    /// Why it was unmapped instead, if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
}

/// How one hook went.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HookReport {
    /// The connector that owns it.
    pub connector: String,
    /// The name of its type.
    pub name: String,
    /// How it ended.
    pub result: HookResult,
    /// Its error or panic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// How a hook ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookResult {
    /// It returned `Ok`.
    Ok,
    /// It returned an error.
    Failed,
    /// It panicked.
    Panicked,
    /// It had not returned by its deadline.
    TimedOut,
}

/// A reason that an image cannot be unmapped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Root {
    /// What sort of thing it is.
    pub kind: RootKind,
    /// The connector that owns it.
    pub connector: String,
    /// What it is, and where it was made.
    pub detail: String,
    /// What to do about it.
    pub advice: String,
}

/// What sort of thing a [`Root`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RootKind {
    /// A thread that the image started.
    Thread,
    /// A child process that the image started, and that somebody has to wait for.
    Process,
    /// An object of the image that another loader or the host still holds.
    Loan,
    /// A hook that has not returned.
    Hook,
    /// The dynamic linker will not let the image go.
    Linker,
    /// A shared library whose doings the ledger cannot see.
    Library,
    /// A C library call whose effect cannot be undone, or an `async` call that has not ended.
    Call,
    /// A destructor or signal handler that is running on another's thread.
    Callback,
    /// A pinned loader that has this one as a parent.
    Child,
    /// The settings or the platform rule out unmapping.
    Policy,
}

/// One lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LeaseStatus {
    /// A plain lease, a child loader, or a handle with the place that made its object.
    pub what: String,
    /// The file and line that took it.
    pub taken_at: String,
}

/// A thread that was ended where it waited.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RetiredThread {
    /// The connector that it belonged to.
    pub connector: String,
    /// Its name, if it was given one.
    pub name: Option<String>,
    /// The private library that started it, if one did.
    pub library: Option<String>,
}

/// A call that changed the whole process, such as `setenv` or `chdir`. It holds no image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effect {
    /// The C library's function.
    pub call: String,
    /// The connector that called it.
    pub connector: String,
}

/// What images hold of the process's resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Threads that run, or that ended and were never joined.
    pub threads: u64,
    /// Open descriptors, those of directory and file streams included.
    pub descriptors: u64,
    /// pthread keys.
    pub keys: u64,
    /// Bytes in use in the private heap.
    pub heap_bytes: u64,
    /// Bytes from `malloc`.
    pub malloc_bytes: u64,
    /// Bytes from `mmap`.
    pub mapped_bytes: u64,
    /// Handles to objects of the host or another loader.
    pub handles: u64,
}

/// A word in a library's static data that leads into an image which has been unloaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DanglingPointer {
    /// The file of the library or program that has it.
    pub library: PathBuf,
    /// The symbol there that holds it, or its address if that has no name.
    pub holder: String,
    /// The connector's symbol that it leads to, or its address.
    pub target: String,
    /// Whether that library is a connector, whose statics keep stale bytes wherever a value was moved out.
    pub is_in_connector: bool,
}

impl Report {
    /// One that has nothing else to say.
    pub(crate) fn new(loader: LoaderId, label: String, outcome: Outcome) -> Self {
        Self {
            outcome,
            resets: Vec::new(),
            hooks: Vec::new(),
            roots: Vec::new(),
            needs_isolation: false,
            retired: Vec::new(),
            leases: Vec::new(),
            effects: Vec::new(),
            swept: Usage::default(),
            unswept_bytes: 0,
            needs_sweep_all: false,
            crash: None,
            peak_bytes: 0,
            cpu_seconds: None,
            loader,
            label,
        }
    }
}

impl Root {
    pub(crate) fn new(kind: RootKind, connector: &str, detail: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            kind,
            connector: connector.to_owned(),
            detail: detail.into(),
            advice: advice.into(),
        }
    }

    pub(crate) fn lost_in_fork(connector: &str) -> Self {
        let detail = "this process was forked while another thread was changing the host's records, which are lost";
        Self::new(RootKind::Policy, connector, detail, "load it after the fork")
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            threads: a.threads + b.threads,
            descriptors: a.descriptors + b.descriptors,
            keys: a.keys + b.keys,
            heap_bytes: a.heap_bytes + b.heap_bytes,
            malloc_bytes: a.malloc_bytes + b.malloc_bytes,
            mapped_bytes: a.mapped_bytes + b.mapped_bytes,
            handles: a.handles + b.handles,
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outcome.fmt(f)?;
        let (reset, unmapped): (Vec<_>, Vec<_>) = self.resets.iter().partition(|reset| reset.obstacle.is_none());
        if !reset.is_empty() {
            let connectors: Vec<_> = reset.iter().map(|reset| &*reset.connector).collect();
            write!(f, " (reset in place: {})", connectors.join(", "))?;
        }
        for reset in unmapped {
            write!(f, "\n  {reset}")?;
        }
        if let Some(crash) = &self.crash {
            write!(f, "\n  its process {crash}")?;
        }
        let troubled = self.hooks.iter().filter(|hook| hook.result != HookResult::Ok);
        for hook in troubled {
            write!(f, "\n  {hook}")?;
        }
        for root in &self.roots {
            write!(f, "\n  {root}")?;
        }
        if self.needs_isolation {
            f.write_str(
                "\n  it can never unload from this process: give it one of its own, with `isolation = process`, \
                 `Config::isolate` or `--isolate`",
            )?;
        }
        for lease in &self.leases {
            write!(f, "\n  {lease}")?;
        }
        if !self.retired.is_empty() {
            let threads: Vec<_> = self.retired.iter().map(RetiredThread::to_string).collect();
            write!(f, "\n  retired: {}", threads.join(", "))?;
        }
        for effect in &self.effects {
            write!(f, "\n  {effect}")?;
        }
        if self.unswept_bytes > 0 {
            write!(
                f,
                "\n  {} malloc bytes were not swept, since the library's caller may have freed them: if it frees \
                 none, use `PlainLibrary::sweep_all` or `UNMOOR_SWEEP_ALL()`",
                self.unswept_bytes
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Reset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.obstacle {
            None => write!(f, "`{}` was reset in place", self.connector),
            Some(obstacle) => write!(f, "`{}` was unmapped and not reset, because {obstacle}", self.connector),
        }
    }
}

impl fmt::Display for LeaseStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "held by a {}, taken at {}", self.what, self.taken_at)
    }
}

impl fmt::Display for RetiredThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = self.library.as_ref().unwrap_or(&self.connector);
        match &self.name {
            Some(name) => write!(f, "`{name}` of {owner}"),
            None => write!(f, "an unnamed thread of {owner}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for HookReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: hook `{}`: ", self.connector, self.name)?;
        self.result.serialize(&mut *f)?;
        if let Some(message) = &self.message {
            write!(f, ": {message}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {}", self.connector, self.detail, self.advice)
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: it called `{}`, which changes the whole process and is not undone",
            self.connector, self.call
        )
    }
}

impl fmt::Display for DanglingPointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "`{}` in {} still points to `{}`",
            self.holder,
            self.library.display(),
            self.target
        )
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            (self.threads, "thread"),
            (self.descriptors, "descriptor"),
            (self.keys, "pthread key"),
            (self.handles, "handle"),
            (self.heap_bytes, "heap byte"),
            (self.malloc_bytes, "malloc byte"),
            (self.mapped_bytes, "mapped byte"),
        ];
        let present = counts.iter().filter(|(count, _)| *count > 0);
        let parts: Vec<_> = present
            .map(|(count, noun)| format!("{count} {noun}{}", if *count == 1 { "" } else { "s" }))
            .collect();
        if parts.is_empty() {
            f.write_str("nothing")
        } else {
            f.write_str(&parts.join(", "))
        }
    }
}
