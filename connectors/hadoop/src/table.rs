//! The job's table in the metastore.

use std::collections::HashMap;
use std::fmt;

use unmoor_columns::HiveType;
use unmoor_hadoop_services::{Metastore, Storage, Table};
use unmoor_records::Error;
use unmoor_spi::Handle;

use crate::cluster::Cluster;
use crate::location::Location;
use crate::partition::Partition;
use crate::settings::{Settings, TableName};
use crate::shape::{Column, Shape};

pub struct HiveTable {
    metastore: Handle<dyn Metastore>,
    name: TableName,
    pub location: Location,
    /// `None` if the job is to create it.
    pub shape: Option<Shape>,
}

impl HiveTable {
    /// Finds the table or its place, and refuses one that plain Parquet files would corrupt.
    pub fn open(cluster: &Cluster, name: TableName, settings: &Settings) -> Result<Self, Error> {
        let (metastore, options) = (cluster.metastore(&name.metastores)?, &settings.options);
        let refuse = |problem: String| options.invalid("table", problem);
        let (location, shape) = match metastore.table(&name.database, &name.name)?? {
            Some(table) => describe(&table).map(|(location, shape)| (location, Some(shape))).map_err(refuse)?,
            None => {
                let folder = metastore.database_location(&name.database)??;
                let folder = folder
                    .ok_or_else(|| refuse(format!("is in database `{}`, which does not exist", name.database)))?;
                let beside_the_others = || Location::parse(&format!("{folder}/{}", name.name)).map_err(refuse);
                (settings.path.clone().map_or_else(beside_the_others, Ok)?, None)
            }
        };
        if settings.path.as_ref().is_some_and(|path| !is_same(path, &location)) {
            return Err(options.invalid("path", format!("is not where the table is, at {location}: remove it")));
        }
        let keys = shape.as_ref().map(|shape| shape.keys.iter().map(|key| key.name.as_str()).collect::<Vec<_>>());
        let is_named = |keys: &[&str]| {
            let stored =
                settings.partition_by.iter().map(|key| crate::names::find(key, |name| keys.contains(&&**name)));
            stored.eq(keys.iter().map(|&key| Some(key.to_owned())))
        };
        if let Some(keys) = keys.filter(|keys| options.get("partition_by").is_some() && !is_named(keys)) {
            return Err(options.invalid("partition_by", format!("is not the table's, which is {keys:?}: remove it")));
        }
        Ok(Self { metastore, name, location, shape })
    }

    /// Creates the table if need be, and confirms that it is still what the files were written for.
    pub fn ensure(&self, shape: &Shape) -> Result<(), Error> {
        let TableName { database, name, .. } = &self.name;
        if self.shape.is_none() {
            let spell = |columns: &[Column]| {
                columns.iter().map(|column| (column.name.clone(), column.kind.to_string())).collect::<Vec<_>>()
            };
            self.metastore.create_table(
                database,
                name,
                &self.location.to_string(),
                &spell(&shape.data),
                &spell(&shape.keys),
            )??;
        }
        let now = self.metastore.table(database, name)??.and_then(|table| describe(&table).ok());
        // Columns that were added at the end read as NULL from our files.
        if now.is_some_and(|(location, now)| {
            is_same(&location, &self.location) && now.data.starts_with(&shape.data) && now.keys == shape.keys
        }) {
            return Ok(());
        }
        Err(Error::failed(format!(
            "{self} was created or changed by someone else while the job ran, and no longer fits its rows"
        )))
    }

    /// Where each partition is or will be.
    pub fn locations(&self, partitions: &[Partition]) -> Result<Vec<Location>, Error> {
        let existing = self.metastore.partitions(&self.name.database, &self.name.name, &names(partitions))??;
        let existing: HashMap<_, _> =
            existing.into_iter().map(|partition| (partition.values, partition.storage)).collect();
        let locate = |partition: &Partition| {
            let Some(storage) = existing.get(&partition.values) else { return Ok(partition.within(&self.location)) };
            let location = check_storage(storage).and_then(|location| match location.shares_root(&self.location) {
                true => Ok(location),
                false => Err(format!("is at {location}, and files cannot be moved there from the table's file system")),
            });
            location.map_err(|problem| Error::failed(format!("partition {} of {self} {problem}", partition.name)))
        };
        partitions.iter().map(locate).collect()
    }

    /// The folders of all of its partitions that this sink could have written to.
    pub fn partition_folders(&self) -> Result<Vec<String>, Error> {
        let TableName { database, name, .. } = &self.name;
        let partitions =
            self.metastore.partitions(database, name, &self.metastore.partition_names(database, name)??)??;
        let locations = partitions.iter().filter_map(|partition| check_storage(&partition.storage).ok());
        Ok(locations.filter(|location| location.shares_root(&self.location)).map(|location| location.path).collect())
    }

    /// Tells the metastore of files that are now in place.
    pub fn announce(&self, partitions: &[Partition], locations: &[Location]) -> Result<(), Error> {
        let TableName { database, name, .. } = &self.name;
        self.metastore.forget_statistics(database, name, &names(partitions))??;
        let named = partitions.iter().zip(locations).filter(|(partition, _)| !partition.values.is_empty());
        let added: Vec<_> =
            named.map(|(partition, location)| (partition.values.clone(), location.to_string())).collect();
        if added.is_empty() { Ok(()) } else { self.metastore.add_partitions(database, name, &added)? }
    }
}

impl fmt::Display for HiveTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "table {}.{}", self.name.database, self.name.name)
    }
}

fn names(partitions: &[Partition]) -> Vec<String> {
    partitions.iter().map(|partition| partition.name.clone()).filter(|name| !name.is_empty()).collect()
}

fn is_same(a: &Location, b: &Location) -> bool {
    a.shares_root(b) && a.path == b.path
}

fn describe(table: &Table) -> Result<(Location, Shape), String> {
    let parameter = |key: &str| table.parameters.get(key).map(|value| value.to_lowercase());
    let provider =
        parameter("spark.sql.sources.provider").filter(|provider| !["parquet", "hive"].contains(&provider.as_str()));
    if table.kind.ends_with("VIEW") {
        return Err("is a view".to_owned());
    }
    if parameter("transactional").is_some_and(|value| value == "true") {
        return Err("is transactional, and only Hive itself can write to such a table".to_owned());
    }
    if let Some(format) = provider.or_else(|| parameter("table_type")).or_else(|| parameter("storage_handler")) {
        return Err(format!("is not plain Parquet, but {format}"));
    }
    let is_bucketed = table.storage.is_bucketed || parameter("spark.sql.sources.schema.numBuckets").is_some();
    let location = check_storage(&Storage { is_bucketed, ..table.storage.clone() })?;
    let column = |(name, kind): &(String, String)| match kind.parse::<HiveType>() {
        Ok(kind) => Ok(Column { name: name.to_lowercase(), kind: kind.lowercase() }),
        Err(_) => Err(format!("has the column `{name}` of type {kind}, which is not supported")),
    };
    let columns = |columns: &[(String, String)]| columns.iter().map(column).collect::<Result<_, _>>();
    Ok((location, Shape { data: columns(&table.columns)?, keys: columns(&table.partition_keys)? }))
}

fn check_storage(storage: &Storage) -> Result<Location, String> {
    if !storage.input_format.ends_with(".MapredParquetInputFormat") {
        return Err(format!("is not Parquet: it is read with {}", storage.input_format));
    }
    if storage.is_bucketed {
        return Err("is bucketed, and these files would not be".to_owned());
    }
    Location::parse(&storage.location)
}
