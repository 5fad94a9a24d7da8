//! Where a table keeps one partition.

use super::partition::own_spelling;
use super::shape::Column;
use crate::options::location::Location;

/// One partition as the table has it, or a folder on the way to some.
#[derive(Clone)]
pub struct Place {
    /// The place's name in the table. That of the table's own folder is empty.
    pub name: String,
    /// The name that this sink would give to the place's values.
    pub own_name: String,
    /// The partition's values, for a metastore. A folder that no metastore knows has none.
    pub values: Vec<String>,
    pub location: Location,
}

impl Place {
    pub fn new(name: String, values: Vec<String>, location: Location, keys: &[Column]) -> Self {
        Self {
            own_name: own_spelling(&name, keys),
            name,
            values,
            location,
        }
    }

    /// Whether a metastore has this place as a partition, or will after the commit.
    pub fn is_registered(&self) -> bool {
        !self.values.is_empty()
    }
}
