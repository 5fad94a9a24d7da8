//! Why a job got no lease.

use std::path::PathBuf;

use crate::LoadError;

/// Why [`Engine::acquire`](crate::Engine::acquire) failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// No file has the connector's name.
    #[error("connector `{name}`{} was not found; tried:{}", needed_by.iter().map(|child| format!(", which `{child}` needs,")).collect::<String>(), list(tried))]
    NotFound {
        name: String,
        needed_by: Option<String>,
        tried: Vec<PathBuf>,
    },
    /// A connector is its own ancestor.
    #[error("connectors are each other's parents: {}", chain.join(" needs "))]
    Cycle { chain: Vec<String> },
    /// A file was refused, or failed to load.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// A shared loader was released for an upgrade, and neither version loads now. Each `acquire` tries again.
    #[error(
        "the new version did not load: {new}\nand the old one, which was released for it, does not load again: {old}"
    )]
    Stranded { new: String, old: String },
    /// An observer or a connector asked for the loader whose load it was called from.
    #[error("that loader was asked for from within its own load")]
    Reentered,
    /// [`Engine::shutdown`](crate::Engine::shutdown) has been called.
    #[error("the engine has been shut down")]
    ShutDown,
}

fn list(paths: &[PathBuf]) -> String {
    match paths {
        [] => " nothing, since the search path is empty".to_owned(),
        _ => paths.iter().map(|path| format!("\n  {}", path.display())).collect(),
    }
}
