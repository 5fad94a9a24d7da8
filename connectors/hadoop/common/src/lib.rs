//! The shared parent of the `hadoop` connector: clients that jobs reuse, and the registry.
//!
//! Its hook runs when the parent itself is released, and never at the end of a job.

mod hdfs;
mod local;
mod lock;
mod metastore;
mod registry;
mod runtime;
mod site;

use unmoor_hadoop_services::Registry;
use unmoor_spi::{HookError, ReleaseContext, ReleaseHook};

unmoor_spi::connector!(name = "hadoop-common");
unmoor_spi::export!(dyn Registry = registry::Shared);
unmoor_spi::release_hook!(StopClients);
unmoor_spi::exercise!(|| runtime::handle().map(drop));

struct StopClients;

impl ReleaseHook for StopClients {
    fn release(&self, context: &ReleaseContext) -> Result<(), HookError> {
        hdfs::drop_clients();
        metastore::drop_clients();
        // The HDFS client's lease renewer ends only with its runtime.
        runtime::stop(context.time_left() / 2);
        Ok(())
    }
}
