//! What a connector file says about itself.

use serde::{Deserialize, Serialize};

/// What a connector's file records about it. A plain library's is made from its description.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The connector's name.
    pub name: String,
    /// How it was made a connector.
    #[serde(default)]
    pub kind: ConnectorKind,
    /// The version of its crate, or empty if it is not written in Rust.
    pub version: String,
    /// The version of `unmoor-spi` that it was built with, or empty for a plain library.
    pub spi_version: String,
    /// The connectors that it needs as shared parents.
    pub parents: Vec<String>,
    /// The shared libraries that its author vouches for.
    pub vouched: Vec<String>,
    /// Whether its author or its embedder has said that only its own functions free or close what it makes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sweeps_all: bool,
    /// Whether its author has said that it needs a process of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_process: bool,
    /// The host's services that it cannot do without, beyond those of the first release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
}

/// How a library was made a connector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ConnectorKind {
    /// With [`connector!`](crate::connector).
    #[default]
    Rust,
    /// With `UNMOOR_CONNECTOR` of the header `unmoor.h`, in C or C++.
    C,
    /// By its embedder, as a [`PlainLibrary`](crate::host::PlainLibrary).
    Plain,
}

impl Manifest {
    pub(crate) fn is_rust(&self) -> bool {
        self.kind == ConnectorKind::Rust
    }
}
