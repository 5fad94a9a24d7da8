//! A part of a table, by its folders.

/// Folders below the table's own, and all that is in them. The table's own has the empty name.
#[derive(Clone)]
pub struct Scope(pub Vec<String>);

impl Scope {
    /// Whether all of the folder `name` is in the scope.
    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|folder| is_within(name, folder))
    }

    /// Whether any of the folder `name` is in the scope.
    pub fn overlaps(&self, name: &str) -> bool {
        self.0
            .iter()
            .any(|folder| is_within(name, folder) || is_within(folder, name))
    }

    pub fn is_whole(&self) -> bool {
        self.contains("")
    }
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.is_whole() {
            f.write_str("all")
        } else {
            f.write_str(&self.0.join(", "))
        }
    }
}

fn is_within(name: &str, folder: &str) -> bool {
    folder.is_empty()
        || name
            .strip_prefix(folder)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
