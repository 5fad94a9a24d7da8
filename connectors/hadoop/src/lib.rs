//! A sink that writes Parquet to HDFS or a local folder, as a plain folder or as a Hive table.
//!
//! Clients and the comparator registry live in the parent, `hadoop-common`. This image starts no
//! thread; what it has to clean up is what it lent to that parent.

mod cluster;
mod commit;
mod existing;
mod layout;
mod location;
mod parquet;
mod partition;
mod rolling;
mod settings;
mod sort;
mod table;
mod writer;

use unmoor_records::{Error, Options, Sink, Writer};
use unmoor_spi::Handle;

unmoor_spi::connector!(name = "hadoop", parents = ["hadoop-common"]);
unmoor_spi::export!(dyn Sink = Hadoop);
unmoor_spi::exercise!(cluster::exercise);

struct Hadoop;

impl Sink for Hadoop {
    fn open(&self, options: &Options) -> Result<Handle<dyn Writer>, Error> {
        Ok(Handle::new(writer::Job::open(options)?))
    }
}
