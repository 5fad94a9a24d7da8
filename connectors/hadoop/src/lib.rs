//! A sink that writes Parquet to HDFS or a local folder, as a plain folder or as a Hive table.
//!
//! Clients and the comparator registry live in the parent, `hadoop-common`. No thread of this image
//! outlasts a call; what it has to clean up is what it lent to that parent.

mod cluster;
mod commit;
mod constants;
mod destination;
mod existing;
mod growth;
mod guards;
mod layout;
mod location;
mod marks;
mod memory;
mod mend;
mod names;
mod pack;
mod parquet;
mod partition;
mod places;
mod publication;
mod replace;
mod rolling;
mod rows;
mod scope;
mod settings;
mod shape;
mod sort;
mod splits;
mod table;
mod upload;
mod writer;

use unmoor_records::{
    Columns, Error, Filled, Options, Sink, Stager, Supervisor, Template, Ticket, Unsupervised, Writer,
};
use unmoor_spi::Handle;

use destination::Destination;

unmoor_spi::connector!(name = "hadoop", parents = ["hadoop-common"]);
unmoor_spi::export!(dyn Sink = Hadoop);
unmoor_spi::exercise!(cluster::exercise);

struct Hadoop;

impl Sink for Hadoop {
    fn open(&self, options: &Options) -> Result<Handle<dyn Writer>, Error> {
        self.open_supervised(options, Handle::new(Unsupervised))
    }

    fn open_supervised(
        &self,
        options: &Options,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Writer>, Error> {
        Ok(Handle::new(writer::Job::new(Destination::open(options, supervisor)?)))
    }

    fn mend(&self, options: &Options, is_dry_run: bool, supervisor: Handle<dyn Supervisor>) -> Result<(), Error> {
        mend::Mending { is_dry_run, supervisor: supervisor.clone() }.run(&Destination::open(options, supervisor)?)
    }

    fn open_stager(
        &self,
        options: &Options,
        columns: Columns,
        ticket: Ticket,
        number: u32,
        _: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Stager>, Error> {
        Ok(Handle::new(splits::Part::open(options, &columns, &ticket, number)?))
    }

    fn fill(&self, template: &Template) -> Filled {
        match template.keys.first().map(String::as_str) {
            Some("path" | "conf_dir" | "keytab") => template.as_path(),
            Some("properties") => template.fill(|value| match value.contains(['$', '{']) {
                true => Err("have no `$` or `{`, which Hadoop would expand".to_owned()),
                false => Ok(value.to_owned()),
            }),
            _ => template.as_text(),
        }
    }
}
