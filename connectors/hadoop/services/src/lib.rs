//! What `hadoop-common`, loaded once as a shared parent, offers to each job's `hadoop` connector.

mod files;
mod metastore;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub use files::{FileStatus, FileSystem, Heartbeat, Input, Output};
pub use metastore::{Column, Metastore, Partition, Storage, Table};
use unmoor_records::Error;
use unmoor_spi::{Handle, LoaderId, interface};

/// The key type that every job shares, whose keys compare as plain bytes.
pub const BYTES: &str = "bytes";

/// The property of a [`Configuration`] that names who it is to Kerberos.
pub const PRINCIPAL: &str = "unmoor.kerberos.principal";
/// The property that has the path of the Kerberos principal's keytab.
pub const KEYTAB: &str = "unmoor.kerberos.keytab";

/// The process-wide state. What a job leaves here is a loan, which pins it until it is detached.
#[interface(name = "unmoor.hadoop.Registry")]
pub trait Registry {
    /// Keeps `configuration` for the loader that made it, in place of one of the same name.
    fn bind(&self, configuration: Handle<dyn Configuration>) -> Result<(), Error>;

    /// Keeps `comparator` for the loader that made it, under a key type of that loader's own.
    fn register(&self, key_type: &str, comparator: Handle<dyn Comparator>);

    /// The comparator of one of the loader's own key types, or else of a shared one.
    fn comparator(&self, loader: LoaderId, key_type: &str) -> Option<Handle<dyn Comparator>>;

    /// Drops the loader's configurations and comparators, and nothing else.
    fn detach(&self, loader: LoaderId);

    /// The loader and the name of each configuration and comparator that is kept here.
    fn entries(&self) -> Vec<(LoaderId, String)>;

    /// The file system at `root`, such as `hdfs://host:9000` or `file:`, under a bound configuration.
    fn file_system(&self, loader: LoaderId, configuration: &str, root: &str) -> Result<Handle<dyn FileSystem>, Error>;

    /// The metastore at any of these `host:port` addresses, under a bound configuration.
    fn metastore(
        &self,
        loader: LoaderId,
        configuration: &str,
        addresses: &[String],
    ) -> Result<Handle<dyn Metastore>, Error>;
}

/// A job's Hadoop settings.
#[interface(name = "unmoor.hadoop.Configuration")]
pub trait Configuration {
    /// A name that tells this configuration from the others of its loader, of which cache mode can have several.
    fn name(&self) -> String;

    /// The folder with `core-site.xml` and its like. Without one, the driver asks the environment.
    fn folder(&self) -> Option<PathBuf>;

    /// Properties that override the folder's.
    fn properties(&self) -> BTreeMap<String, String>;

    /// How long a server may take over one request.
    fn timeout(&self) -> Duration;
}

/// Orders serialised keys of one type.
#[interface(name = "unmoor.hadoop.Comparator")]
pub trait Comparator {
    /// Negative, zero or positive as `a` sorts before, with or after `b`.
    fn compare(&self, a: &[u8], b: &[u8]) -> i8;
}
