//! What a call leaves behind that no sweep takes back, and what a report says of it.

use crate::host::base::{ConnectorKind, Manifest, Root, RootKind};

pub(crate) const FROM_A_PARENT: &str = "use that library from a parent connector, which is loaded once";

/// A call that leaves something when it has certain arguments.
pub(crate) struct LastingCall(pub &'static str, pub SideEffect);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SideEffect {
    Thread,
    Callback,
    Pointer,
    Signals,
    Unseen,
    /// A change to the process that needs nothing of the image. It is an effect, and no root.
    Process,
    /// A change to the process that is a root while one of its timers is set, since its handler would be gone.
    Timer,
}

impl SideEffect {
    /// `None` if it does not pin for good. `library` is the private one that made the call.
    pub fn root(self, manifest: &Manifest, function: &str, library: Option<String>) -> Option<Root> {
        let (what, advice) = match self {
            Self::Thread => (
                "starts a thread that cannot be followed",
                "use `pthread_create` or `std::thread`",
            ),
            Self::Callback => ("leaves a callback with the process", "do that work in a release hook"),
            Self::Pointer => (
                "gives the C library memory of this image to keep",
                "use a variant that copies, or leave the call to the host",
            ),
            Self::Signals => (
                "has the kernel send signals that only its handler expects",
                "wait with `epoll` instead",
            ),
            Self::Unseen => (
                "takes something that the ledger cannot give back",
                "avoid it, or keep this connector in cache mode",
            ),
            Self::Process | Self::Timer => return None,
        };
        // No author can change what another's library calls.
        let advice = match (manifest.kind, &library) {
            (ConnectorKind::Rust | ConnectorKind::C, None) => advice,
            (ConnectorKind::Rust, Some(_)) => FROM_A_PARENT,
            _ => "load it once, in cache mode",
        };
        Some(Root::new(
            RootKind::Call,
            &manifest.name,
            format!("{} called `{function}`, which {what}", caller(library)),
            advice,
        ))
    }
}

/// The root for something that the image can undo, as `advice` says.
pub(crate) fn still_there(connector: &str, function: &str, library: Option<String>, advice: &str) -> Root {
    Root::new(
        RootKind::Call,
        connector,
        format!("what {} made with `{function}` is still there", caller(library)),
        advice,
    )
}

/// Who made a call, as the subject of a sentence about a connector.
pub(crate) fn caller(library: Option<String>) -> String {
    library.map_or("it".to_owned(), |library| format!("its library {library}"))
}
