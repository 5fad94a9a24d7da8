//! The table that a job writes to, and what becomes of the rows that it has.

use unmoor_records::{Committed, Error, Published, Supervisor};
use unmoor_spi::Handle;

use crate::sql::TableName;

pub struct TargetTable {
    pub name: TableName,
    pub mode: Mode,
}

/// In each mode a missing table is created.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Append,
    /// Fails if the table exists.
    Create,
    /// Replaces the rows, and keeps the table with its indexes and grants.
    Replace,
    /// Drops the table, and makes one with the job's columns.
    Recreate,
}

impl Mode {
    pub const NAMES: [(&str, Self); 4] = [
        ("append", Self::Append),
        ("create", Self::Create),
        ("replace", Self::Replace),
        ("recreate", Self::Recreate),
    ];

    pub fn removes_rows(self) -> bool {
        matches!(self, Self::Replace | Self::Recreate)
    }
}

impl TargetTable {
    /// What a job does to a table that exists, as the start of a sentence.
    pub fn action(&self) -> String {
        let verb = match self.mode {
            Mode::Append => "append to",
            Mode::Create => "create",
            Mode::Replace => "replace the rows of",
            Mode::Recreate => "drop and create",
        };
        format!("{verb} the table {}", self.name.quoted())
    }

    /// Call it before a commit of no rows removes some.
    pub fn ask_to_empty(&self, supervisor: &Handle<dyn Supervisor>) -> Result<(), Error> {
        let message = format!(
            "the source has no rows, so the table {} would be emptied",
            self.name.quoted()
        );
        supervisor.ask_to_lose("no_rows", &message)
    }

    pub fn committed(&self, rows: u64) -> Committed {
        let parts: Vec<_> = self.name.schema.iter().chain([&self.name.name]).cloned().collect();
        let published = Published {
            table: parts.join("."),
            ..Published::default()
        };
        Committed {
            rows,
            published: Some(published),
        }
    }
}
