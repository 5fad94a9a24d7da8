//! The ways in which a job could lose, double or hide rows. Each stops the job, unless that allows the loss by its name.

use std::collections::BTreeSet;

use unmoor_records::Error;

use crate::commit::{Change, Mode};
use crate::destination::Destination;
use crate::existing::has_rows;
use crate::marks::{Aftermath, Ledger};
use crate::parquet::Found;
use crate::partition::Partitions;
use crate::places::Places;
use crate::replace::Replace;
use crate::rolling::Written;
use crate::scope::Scope;
use crate::shape::{Column, Shape};
use crate::table::HiveTable;

pub struct Guards<'a>(pub &'a Destination);

impl Guards<'_> {
    fn ask(&self, loss: &str, problem: &str) -> Result<(), Error> {
        self.0.folder.supervisor.ask_to_lose(loss, problem)?
    }

    /// Before the first row.
    pub fn check_shape(&self, shape: &Shape) -> Result<(), Error> {
        let Destination { table, folder, settings, location, .. } = self.0;
        if let Some(Column { name, .. }) = shape.keys.iter().find(|key| key.name.starts_with(['_', '.'])) {
            let problem = format!(
                "pyarrow and pandas skip the folders of the partition key `{name}`, since it starts with `{}`: \
                 declare that column under another name",
                &name[..1]
            );
            self.ask("hidden_partitions", &problem).map_err(Error::for_good)?;
        }
        let Some(table) = table.as_ref().filter(|table| table.shape.is_none()) else { return Ok(()) };
        // In the folder of its own name, they are those of a table that it replaces.
        let replaces_its_own = shape.keys.is_empty() && settings.mode == Mode::Overwrite && settings.path.is_none();
        // In this order, the files of a job that is making the table too are not taken for a stranger's.
        if !replaces_its_own
            && settings.replace != Replace::Table
            && has_rows(folder, &folder.path)?
            && !folder.is_unsettled()?
            && !table.exists()?
        {
            let problem = format!(
                "{table} does not exist, and {location} has files already, such as those of a dropped table, which would be \
                 taken for its rows: give it another `path`, or replace them with `mode = \"overwrite\"` and `replace = \"table\"`"
            );
            self.ask("existing_files", &problem).map_err(Error::for_good)?;
        }
        Ok(())
    }

    /// For a job that reads only what is new, before it does.
    pub fn check_day(&self, ledger: &Ledger, scope: &Scope) -> Result<(), Error> {
        let Some((own, later)) = ledger.overtaken(scope) else { return Ok(()) };
        let problem = format!(
            "{own} was never loaded, and the run for {later} has since taken its documents, so it would get the newest ones \
             in their place: no document is missing, and this run can be left out"
        );
        self.ask("earlier_partition", &problem).map_err(Error::for_good)
    }

    /// For the values that will not read back as they came.
    pub fn check_values(&self, written: &Written, partitions: &Partitions) -> Result<(), Error> {
        let supervisor = &self.0.folder.supervisor;
        for (column, count) in &written.outliers {
            supervisor.count("timestamps_out_of_range", *count)?;
            let problem = format!(
                "`{column}` has {count} timestamps outside the years 1677 to 2262. As INT96, pyarrow and pandas misread \
                 them without `coerce_int96_timestamp_unit=\"us\"`, and Hive 4 shifts those before 1582: put \
                 `timestamps = \"int64\"` in [sink] unless Hive 3 or older reads the table, and if that has rows already, \
                 write all of them anew with `replace = \"table\"`"
            );
            match self.0.settings.options.get("timestamps") {
                Some(_) => supervisor.lost(&problem)?,
                None => self.ask("timestamps_out_of_range", &problem)?,
            }
        }
        for (column, count) in partitions.nulled() {
            supervisor.count("nulled_partition_values", count)?;
            let problem = format!(
                "`{column}` is an empty string in {count} rows, which would read as NULL, since Hive has one partition for both: \
                 give those documents a value, or move that key from `partition_by` to `sort_by`"
            );
            self.ask("empty_partition_values", &problem)?;
        }
        Ok(())
    }

    /// For an overwrite of the partitions that get rows, when none does.
    pub fn check_nothing_written(&self) -> Result<(), Error> {
        let Destination { folder, location, settings, .. } = self.0;
        // With partitions, a day may well have no rows.
        let has_keys = !settings.partition_by.is_empty() || self.0.shape().is_some_and(|shape| !shape.keys.is_empty());
        if has_keys {
            return Ok(folder.supervisor.note("there are no rows, so no partition is overwritten")?);
        }
        if !has_rows(folder, &folder.path)? {
            return Ok(());
        }
        self.ask(
            "no_rows",
            &format!("there are no rows, so nothing in {location} would be overwritten, and its old rows would stay"),
        )
    }

    /// An append must not bring back the files of a partition that was dropped.
    pub fn check_new_partitions(&self, table: &HiveTable, keys: &[Column], places: &Places) -> Result<(), Error> {
        let folder = &self.0.folder;
        if self.0.settings.mode == Mode::Overwrite || table.shape.is_none() {
            return Ok(());
        }
        for place in places.new.iter().map(|&at| &places.written[at]) {
            // In this order, the files of a job that is adding the partition too are not taken for a stranger's.
            if has_rows(folder, &place.location.path)?
                && !folder.is_unsettled()?
                && table.places(keys, &BTreeSet::from([&*place.name]), None)?.is_empty()
            {
                let problem = format!(
                    "{table} has no partition {}, and {} has files already, which would be taken for its rows: \
                     move those away, or overwrite that partition",
                    place.name, place.location
                );
                self.ask("existing_files", &problem)?;
            }
        }
        Ok(())
    }

    /// With the turn, once it is known which files an overwrite with so many `rows` displaces.
    pub fn check_overwrite(
        &self,
        changes: &[Change],
        rows: u64,
        marks: &Aftermath,
        ledger: Option<&Ledger>,
    ) -> Result<(), Error> {
        let Destination { folder, location, .. } = self.0;
        if let Some(name) = marks.falsified.as_ref().filter(|_| !changes.is_empty()) {
            let problem = format!(
                "the table has the marks of `{name}`, which know nothing of this overwrite, so their next run may double or miss \
                 rows: load that partition again with the job that has those marks, or replace the whole table"
            );
            self.ask("overwritten_marks", &problem).map_err(Error::for_good)?;
        }
        let is_reload = marks.is_reload || ledger.is_some_and(Ledger::is_reload);
        if rows > 0 && !is_reload {
            return Ok(());
        }
        let mut replaced = 0;
        for Change { folder: parent, displaced, .. } in changes {
            for name in displaced.iter().filter(|name| !name.starts_with("HIVE_UNION_SUBDIR_")) {
                replaced += Found::read(&folder.files, &format!("{parent}/{name}"))?.map_or(0, |found| found.rows);
            }
        }
        if replaced > 0 {
            folder.supervisor.count("replaced_rows", replaced)?;
        }
        match replaced > rows {
            true if is_reload => {
                let problem = format!(
                    "this run would replace {replaced} rows of {location} by {rows}, and the source may no longer have the others"
                );
                self.ask("fewer_rows", &problem)
            }
            true => {
                self.ask("no_rows", &format!("there are no rows, so {location} would lose {replaced} and get none"))
            }
            false => Ok(()),
        }
    }
}
