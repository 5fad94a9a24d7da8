//! Plain data, and counters that know nothing of what they count.

pub(super) mod counter;
mod error;
pub(super) mod gate;
pub(super) mod holds;
pub(super) mod isolation;
mod manifest;
pub(super) mod proof;
mod report;
mod settings;
pub(super) mod spawn;
mod spec;
mod status;
mod sync;

pub use error::{LoadError, Unfit};
pub use isolation::{Crash, Limits};
pub use manifest::{ConnectorKind, Manifest};
pub use report::{
    DanglingPointer, Effect, HookReport, HookResult, LeaseStatus, Outcome, Report, Reset, RetiredThread, Root,
    RootKind, Usage,
};
pub use settings::Settings;
pub(crate) use spec::Description;
pub use spec::{ConnectorSpec, PlainLibrary};
pub use status::{ConnectorInfo, LibraryInfo, LoaderState, LoaderStatus};
