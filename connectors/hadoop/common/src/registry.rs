//! Configurations and comparators, each under the loader that made it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use unmoor_hadoop_services::{BYTES, Comparator, Configuration, FileSystem, Metastore, Registry};
use unmoor_records::Error;
use unmoor_spi::{Handle, LoaderId};

use crate::hdfs::Hdfs;
use crate::local::Local;
use crate::lock::lock;
use crate::metastore::Thrift;
use crate::site::Site;

type Entries<I> = Mutex<BTreeMap<(LoaderId, String), Handle<I>>>;

// Dropping or calling an entry runs a job's code, so neither is done under these locks.
static CONFIGURATIONS: Entries<dyn Configuration> = Mutex::new(BTreeMap::new());
static COMPARATORS: Entries<dyn Comparator> = Mutex::new(BTreeMap::new());

pub struct Shared;

struct Bytewise;

impl Comparator for Bytewise {
    fn compare(&self, a: &[u8], b: &[u8]) -> i8 {
        a.cmp(b) as i8
    }
}

/// The comparators, with the shared ones among them under this parent's own loader.
fn comparators() -> std::sync::MutexGuard<'static, BTreeMap<(LoaderId, String), Handle<dyn Comparator>>> {
    let mut comparators = lock(&COMPARATORS);
    comparators
        .entry((unmoor_spi::loader(), BYTES.to_owned()))
        .or_insert_with(|| Handle::new(Bytewise));
    comparators
}

fn site(loader: LoaderId, name: &str) -> Result<Site, Error> {
    let configuration = lock(&CONFIGURATIONS).get(&(loader, name.to_owned())).cloned();
    Site::of(
        &configuration.ok_or_else(|| Error::failed(format!("loader {loader} has bound no configuration `{name}`")))?,
    )
}

impl Registry for Shared {
    fn bind(&self, configuration: Handle<dyn Configuration>) -> Result<(), Error> {
        let key = (Handle::owner(&configuration), configuration.name()?);
        let _replaced = lock(&CONFIGURATIONS).insert(key, configuration);
        Ok(())
    }

    fn register(&self, key_type: &str, comparator: Handle<dyn Comparator>) {
        let _replaced = comparators().insert((Handle::owner(&comparator), key_type.to_owned()), comparator);
    }

    fn comparator(&self, loader: LoaderId, key_type: &str) -> Option<Handle<dyn Comparator>> {
        let comparators = comparators();
        [loader, unmoor_spi::loader()]
            .into_iter()
            .find_map(|owner| comparators.get(&(owner, key_type.to_owned())))
            .cloned()
    }

    fn detach(&self, loader: LoaderId) {
        let _configurations: Vec<_> = lock(&CONFIGURATIONS)
            .extract_if(.., |(owner, _), _| *owner == loader)
            .collect();
        let _comparators: Vec<_> = comparators().extract_if(.., |(owner, _), _| *owner == loader).collect();
    }

    fn entries(&self) -> Vec<(LoaderId, String)> {
        let label = |kind: &str, (owner, name): &(LoaderId, String)| (*owner, format!("{kind} {name}"));
        let mut entries: Vec<_> = lock(&CONFIGURATIONS)
            .keys()
            .map(|key| label("configuration", key))
            .collect();
        entries.extend(comparators().keys().map(|key| label("comparator", key)));
        entries
    }

    fn file_system(&self, loader: LoaderId, configuration: &str, root: &str) -> Result<Handle<dyn FileSystem>, Error> {
        let site = site(loader, configuration)?;
        Ok(if root == "file:" {
            Handle::new(Local)
        } else {
            Handle::new(Hdfs::open(root, &site)?)
        })
    }

    fn metastore(
        &self,
        loader: LoaderId,
        configuration: &str,
        addresses: &[String],
    ) -> Result<Handle<dyn Metastore>, Error> {
        Ok(Handle::new(Thrift::open(addresses, &site(loader, configuration)?)?))
    }
}
