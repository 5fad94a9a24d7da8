//! The one transaction that moves staged rows into their table.

use unmoor_records::{Columns, Commit, Committed, Error};

use super::layout::{Column, Layout};
use super::target::{Mode, TargetTable};
use crate::database::Database;
use crate::dialect::Dialect;
use crate::sql::{Sql, quote};

/// It is temporary, so each connection has its own.
pub const STAGING_TABLE: &str = "unmoor_staged_rows";

/// No user's name reaches a driver's own SQL.
pub fn staged_name(index: usize) -> String {
    format!("c{index}")
}

/// Staged rows that a table of this layout holds exactly.
pub struct Verified {
    pub database: Database,
    pub dialect: &'static dyn Dialect,
    pub target: TargetTable,
    pub given: Columns,
    pub layout: Layout,
    pub rows: u64,
}

impl Commit for Verified {
    fn commit(mut self) -> Result<Committed, Error> {
        self.database.ignore_cancellation();
        let table = self.target.name.quoted();
        self.dialect.begin_commit(&self.database, &self.target.name)?;

        // Another job may have created the table meanwhile, which does no harm if it has the same types.
        let now = Layout::new(&self.database, self.dialect, &self.target, &self.given)?;
        if now.columns != self.layout.columns {
            return Err(Error::failed(format!(
                "the columns of the table {table} have changed during the job: run it again"
            )));
        }
        match (now.has_table, self.target.mode) {
            (false, _) => self.create_table()?,
            (true, Mode::Append | Mode::Create) => {}
            (true, Mode::Replace) => self.dialect.empty(&self.database, &self.target.name)?,
            (true, Mode::Recreate) => {
                self.database.run_text(&format!("DROP TABLE {table}"))?;
                self.create_table()?;
            }
        }
        self.insert_rows()?;
        if self.target.mode.removes_rows() {
            self.dialect.check_references(&self.database, &self.target.name)?;
        }
        self.database.run_text("COMMIT").map_err(|error| {
            Error::failed(format!(
                "the commit was not confirmed, so look at the table {table} before the next run: {error}"
            ))
        })?;
        Ok(self.target.committed(self.rows))
    }
}

impl Verified {
    fn create_table(&self) -> Result<(), Error> {
        let columns = self.list(|_, column| format!("{} {}", quote(&column.target.name), column.target.sql_type));
        self.database
            .run_text(&format!("CREATE TABLE {} ({columns})", self.target.name.quoted()))
    }

    fn insert_rows(&self) -> Result<(), Error> {
        let table = self.target.name.quoted();
        let names = self.list(|_, column| quote(&column.target.name));
        let values = self.list(|index, column| self.dialect.cast(&staged_name(index), &column.target.sql_type));
        let start = self.dialect.insert(&format!("{table} ({names})"));
        let insert = format!("{start} SELECT {values} FROM {STAGING_TABLE}");
        match self.database.run(&Sql::new(insert))? {
            Some(inserted) if u64::try_from(inserted) != Ok(self.rows) => Err(Error::Invalid(format!(
                "the table {table} has taken {inserted} of {} rows, so a trigger or a rule of it drops or diverts some",
                self.rows
            ))),
            _ => Ok(()),
        }
    }

    fn list(&self, item: impl Fn(usize, &Column) -> String) -> String {
        let items: Vec<_> = self
            .layout
            .columns
            .iter()
            .enumerate()
            .map(|(index, column)| item(index, column))
            .collect();
        items.join(", ")
    }
}
