//! What a connector file says about itself.

use serde::{Deserialize, Serialize};

/// What `connector!` recorded in a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The connector's name.
    pub name: String,
    /// The version of its crate.
    pub version: String,
    /// The version of `unmoor-spi` that it was built with.
    pub spi_version: String,
    /// The connectors that it needs as shared parents.
    pub parents: Vec<String>,
    /// The shared libraries that its author vouches for.
    pub vouched: Vec<String>,
    /// The host's services that it cannot do without, beyond those of the first release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
}
