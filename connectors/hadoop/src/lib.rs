//! A sink that writes Parquet to HDFS or a local folder, as a plain folder or as a Hive table.
//!
//! A job's `transaction` parses its `options`, and looks at its `table`. Each task then has a stager `write` its rows as
//! `parquet` files in a staging folder, and the `commit` moves those into the table.
//!
//! Clients and the comparator registry live in the `parent`, `hadoop-common`. No thread of this image
//! outlasts a call; what it has to clean up is what it lent to that parent.

mod commit;
mod options;
mod parent;
mod parquet;
mod table;
mod transaction;
mod write;

use unmoor_records::{
    Claim, Columns, Error, Filled, Intent, Opened, Options, Sink, Stager, Suggestion, Supervisor, Template, Ticket,
    Writer,
};
use unmoor_spi::Handle;

use crate::options::settings::Settings;
use crate::table::destination::Destination;
use crate::write::stager::TaskStager;

unmoor_spi::connector!(name = "hadoop", parents = ["hadoop-common"]);
unmoor_spi::export!(dyn Sink = Hadoop);
unmoor_spi::exercise!(parent::exercise);

struct Hadoop;

impl Sink for Hadoop {
    fn open(&self, options: &Options) -> Result<Handle<dyn Writer>, Error> {
        unmoor_records::write_in_one_stream(Self, options)
    }

    fn begin(&self, options: &Options, intent: Intent, supervisor: Handle<dyn Supervisor>) -> Result<Opened, Error> {
        let to = if intent.is_dry_run {
            Destination::open(options, supervisor)?
        } else {
            Destination::open_for_writing(options, supervisor)?
        };
        transaction::begin(to, intent)
    }

    fn open_stager(
        &self,
        options: &Options,
        columns: Columns,
        ticket: Ticket,
        number: u32,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Stager>, Error> {
        Ok(Handle::new(TaskStager::open(
            options, &columns, &ticket, number, supervisor,
        )?))
    }

    fn fill(&self, template: &Template) -> Filled {
        match template.keys.first().map(String::as_str) {
            Some("path" | "conf_dir" | "keytab") => template.as_path(),
            Some("properties") => template.fill(|value| {
                if value.contains(['$', '{']) {
                    return Err("have no `$` or `{`, which Hadoop would expand".to_owned());
                }
                Ok(value.to_owned())
            }),
            _ => template.as_text(),
        }
    }

    fn mend(&self, options: &Options, is_dry_run: bool, supervisor: Handle<dyn Supervisor>) -> Result<(), Error> {
        commit::mend::mend(&Destination::open(options, supervisor)?, is_dry_run)
    }

    fn suggest(&self, folder: &str) -> Option<Suggestion> {
        let mut mirror = Suggestion::of([("path", folder), ("mode", "overwrite"), ("replace", "table")]);
        mirror.flags.push("add_columns".to_owned());
        Some(mirror)
    }

    fn claims(&self, options: &Options) -> Result<Vec<Claim>, Error> {
        Ok(options::claims::of(&Settings::parse(options)?))
    }
}
