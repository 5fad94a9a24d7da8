//! This job's dealings with the shared parent, and the hook that ends them.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::time::Duration;

use unmoor_hadoop_services::{Comparator, Configuration, FileSystem, Metastore, Registry};
use unmoor_records::{ColumnType, Error};
use unmoor_spi::{Handle, HookError, ReleaseContext};

use crate::options::location::Location;
use crate::write::sort::{KeyType, Order};

/// Hadoop's settings, as the job gives them.
#[derive(Clone, Default, Hash)]
pub struct JobConfiguration {
    pub folder: Option<PathBuf>,
    pub properties: BTreeMap<String, String>,
    pub timeout: Duration,
}

impl Configuration for JobConfiguration {
    fn name(&self) -> String {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }

    fn folder(&self) -> Option<PathBuf> {
        self.folder.clone()
    }

    fn properties(&self) -> BTreeMap<String, String> {
        self.properties.clone()
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }
}

/// The parent's services, under a configuration that is bound there.
pub struct Parent {
    registry: Handle<dyn Registry>,
    configuration: String,
}

impl Parent {
    pub fn join(configuration: JobConfiguration) -> Result<Self, Error> {
        let registry = unmoor_spi::shared::<dyn Registry>()?;
        let registry = registry.ok_or_else(|| {
            Error::Invalid("the hadoop connector must be loaded under its parent, hadoop-common".to_owned())
        })?;
        let name = configuration.name();
        registry.bind(Handle::new(configuration))??;
        Ok(Self {
            registry,
            configuration: name,
        })
    }

    pub fn file_system(&self, location: &Location) -> Result<Handle<dyn FileSystem>, Error> {
        self.registry
            .file_system(unmoor_spi::loader(), &self.configuration, &location.root)?
    }

    pub fn metastore(&self, addresses: &[String]) -> Result<Handle<dyn Metastore>, Error> {
        self.registry
            .metastore(unmoor_spi::loader(), &self.configuration, addresses)?
    }

    /// The order of rows that are sorted by columns of these `types`.
    pub fn order(&self, types: &[ColumnType]) -> Result<Order, Error> {
        if types.is_empty() {
            return Ok(Order(None));
        }
        Ok(Order(Some(self.comparator(&KeyType::new(types.to_vec()))?)))
    }

    /// The registered comparator for `key_type`, which is registered first if it has none.
    fn comparator(&self, key_type: &KeyType) -> Result<Handle<dyn Comparator>, Error> {
        let loader = unmoor_spi::loader();
        let name = key_type.name();
        if self.registry.comparator(loader, &name)?.is_none() {
            self.registry.register(&name, Handle::new(key_type.clone()))?;
        }
        self.registry
            .comparator(loader, &name)?
            .ok_or_else(|| Error::failed(format!("the registry lost the comparator for {name}")))
    }
}

/// Takes this loader's configurations and comparators out of the parent, where they would pin it.
fn detach_from_registry(context: &ReleaseContext) -> Result<(), HookError> {
    if let Some(registry) = context.shared::<dyn Registry>()? {
        registry.detach(context.loader())?;
    }
    Ok(())
}

unmoor_spi::release_hook!(detach_from_registry);

/// Lends the parent what a sorting job does.
pub fn exercise() -> Result<(), Error> {
    Parent::join(JobConfiguration::default())?
        .comparator(&KeyType::new(vec![ColumnType::BigInt]))
        .map(drop)
}
