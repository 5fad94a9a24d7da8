//! The job's table in the metastore.

use std::collections::BTreeSet;
use std::fmt;

use unmoor_hadoop_services::{Metastore, Storage, Table};
use unmoor_names::stored_name;
use unmoor_records::{ColumnType, Error};
use unmoor_spi::Handle;

use super::growth;
use super::partition::{self, own_spelling};
use super::place::Place;
use super::scope::Scope;
use super::shape::{Column, Shape};
use crate::commit::alteration::Alteration;
use crate::options::location::Location;
use crate::options::settings::{Settings, TableName};
use crate::parent::Parent;

pub struct HiveTable {
    pub metastore: Handle<dyn Metastore>,
    name: TableName,
    pub location: Location,
    /// The table's columns, or `None` if the job is to create the table.
    pub shape: Option<Shape>,
}

impl HiveTable {
    /// Finds the table or its place, and refuses one that plain Parquet files would corrupt.
    pub fn open(parent: &Parent, name: TableName, settings: &Settings, may_change: bool) -> Result<Self, Error> {
        let metastore = parent.metastore(&name.metastores)?;
        let options = &settings.options;
        let refuse = |problem: String| options.invalid("table", problem);
        let (location, shape) = match metastore.table(&name.database, &name.name)? {
            Some(table) => describe(&table)
                .map(|(location, shape)| (location, Some(shape)))
                .map_err(refuse)?,
            None => {
                let problem = format!(
                    "is in database `{}`, which does not exist: create it, or set `create_database = true`",
                    name.database
                );
                let folder = database_folder(&metastore, &name, may_change)?.ok_or_else(|| refuse(problem))?;
                let beside_the_others = || Location::parse(&format!("{folder}/{}", name.name)).map_err(refuse);
                (settings.path.clone().map_or_else(beside_the_others, Ok)?, None)
            }
        };
        if settings.path.as_ref().is_some_and(|path| !is_same(path, &location)) {
            return Err(options.invalid("path", format!("is not where the table is, at {location}: remove it")));
        }
        let keys = shape
            .as_ref()
            .map(|shape| shape.keys.iter().map(|key| key.name.as_str()).collect::<Vec<_>>());
        let is_named = |keys: &[&str]| {
            let stored = settings
                .partition_by
                .iter()
                .map(|key| stored_name(key, |name| keys.contains(&&**name)));
            stored.eq(keys.iter().map(|&key| Some(key.to_owned())))
        };
        if let Some(keys) = keys.filter(|keys| options.get("partition_by").is_some() && !is_named(keys)) {
            return Err(options.invalid(
                "partition_by",
                format!("is not the table's, which is {keys:?}: remove it"),
            ));
        }
        Ok(Self {
            metastore,
            name,
            location,
            shape,
        })
    }

    /// Whether the table exists now.
    pub fn exists(&self) -> Result<bool, Error> {
        Ok(self.metastore.table(&self.name.database, &self.name.name)?.is_some())
    }

    /// Creates the table if need be, and confirms that it is still what the files were written for, or will be
    /// after the alteration that this returns.
    pub fn ensure(&self, shape: &Shape, settings: &Settings) -> Result<Option<Alteration>, Error> {
        let TableName { database, name, .. } = &self.name;
        if self.shape.is_none() {
            let [data, keys] =
                [&shape.data, &shape.keys].map(|all| all.iter().map(Column::as_text).collect::<Vec<_>>());
            self.metastore
                .create_table(database, name, &self.location.to_string(), &data, &keys)?;
        }
        let misfit = || {
            Error::failed(format!(
                "{self} was created or changed by someone else while the job ran, and no longer fits its rows"
            ))
        };
        let table = self.metastore.table(database, name)?.ok_or_else(misfit)?;
        let is_ours = |(location, now): &(Location, Shape)| is_same(location, &self.location) && now.keys == shape.keys;
        let (_, now) = describe(&table).ok().filter(is_ours).ok_or_else(misfit)?;
        // What was added at the end reads as NULL from our files.
        if growth::of_columns(&shape.data, &now.data).is_some() {
            return Ok(None);
        }
        let is_unchanged = self.shape.as_ref().is_some_and(|before| before.data == now.data);
        let retyped = || {
            shape
                .data
                .iter()
                .filter(|column| !now.data.contains(column))
                .cloned()
                .collect()
        };
        let added = match growth::of_columns(&now.data, &shape.data) {
            Some(added) if settings.adds_columns() => added,
            _ if settings.may_retype() && is_unchanged => retyped(),
            _ => return Err(misfit()),
        };
        if table
            .parameters
            .get("spark.sql.sources.provider")
            .is_some_and(|name| name.eq_ignore_ascii_case("parquet"))
        {
            return Err(Error::Invalid(format!(
                "Spark keeps a schema of its own for {self}, and would not see new columns: have Spark add {}",
                growth::list(&added)
            )));
        }
        let spell = |(at, column): (usize, &Column)| {
            if now.data.get(at) == Some(column) {
                table.columns[at].clone()
            } else {
                column.as_text()
            }
        };
        let after = shape.data.iter().enumerate().map(spell).collect();
        Ok(Some(Alteration {
            database: database.clone(),
            table: name.clone(),
            before: table.columns,
            after,
        }))
    }

    /// The table's partitions that have the values of the `written` ones, or are within `scope`.
    pub fn places(
        &self,
        keys: &[Column],
        written: &BTreeSet<&str>,
        scope: Option<&Scope>,
    ) -> Result<Vec<Place>, Error> {
        let TableName { database, name, .. } = &self.name;
        if keys.is_empty() {
            return Ok(vec![Place::new(String::new(), Vec::new(), self.location.clone(), keys)]);
        }
        let mut asked: BTreeSet<_> = written.iter().map(|&name| name.to_owned()).collect();
        if scope.is_some() || keys.iter().any(|key| key.kind != ColumnType::String) {
            let is_meant = |own: String| written.contains(&*own) || scope.is_some_and(|scope| scope.contains(&own));
            asked.extend(
                self.metastore
                    .partition_names(database, name)?
                    .into_iter()
                    .filter(|name| is_meant(own_spelling(name, keys))),
            );
        }
        // Derby and MySQL compare names without the spaces at their ends.
        let confusion = |name: &str| {
            Error::failed(format!(
                "a metastore cannot tell partition `{name}` of {self} from another, whose value differs only by spaces at its end: \
                 trim those values in a `pipeline`, or move that key from `partition_by` to `sort_by`"
            ))
        };
        let mut trimmed = BTreeSet::new();
        if let Some(name) = written.iter().find(|name| !trimmed.insert(name.trim_end_matches(' '))) {
            return Err(confusion(name));
        }
        let place = |found: unmoor_hadoop_services::Partition| {
            let levels = keys
                .iter()
                .zip(&found.values)
                .map(|(key, value)| partition::level(&key.name, value));
            let name = levels.collect::<Vec<_>>().join("/");
            let is_alike = |own: &&&str| own.trim_end_matches(' ') == name.trim_end_matches(' ');
            if !asked.contains(&name)
                && let Some(own) = written.iter().find(is_alike)
            {
                return Err(confusion(own));
            }
            let location = self.locate(&name, &found.storage)?;
            Ok(Place::new(name, found.values, location, keys))
        };
        self.metastore
            .partitions(database, name, &Vec::from_iter(asked.iter().cloned()))?
            .into_iter()
            .map(place)
            .collect()
    }

    fn locate(&self, partition: &str, storage: &Storage) -> Result<Location, Error> {
        let location = check_storage(storage).and_then(|location| {
            if location.shares_root(&self.location) {
                Ok(location)
            } else {
                Err(format!(
                    "is at {location}, and files cannot be moved there from the table's file system"
                ))
            }
        });
        location.map_err(|problem| Error::failed(format!("partition {partition} of {self} {problem}")))
    }

    pub fn drop_partitions(&self, names: &[String]) -> Result<(), Error> {
        if names.is_empty() {
            Ok(())
        } else {
            self.metastore
                .drop_partitions(&self.name.database, &self.name.name, names)
        }
    }

    /// The folders of all of the table's partitions that this sink could have written to.
    pub fn partition_folders(&self) -> Result<Vec<String>, Error> {
        let TableName { database, name, .. } = &self.name;
        let partitions = self
            .metastore
            .partitions(database, name, &self.metastore.partition_names(database, name)?)?;
        let locations = partitions
            .iter()
            .filter_map(|partition| check_storage(&partition.storage).ok());
        Ok(locations
            .filter(|location| location.shares_root(&self.location))
            .map(|location| location.path)
            .collect())
    }

    /// Tells the metastore of files that are now in place, and of the `changed` partitions' other rows.
    pub fn announce(&self, written: &[Place], changed: &[String]) -> Result<(), Error> {
        let TableName { database, name, .. } = &self.name;
        self.metastore.forget_statistics(database, name, changed)?;
        let named = written.iter().filter(|place| place.is_registered());
        let added: Vec<_> = named
            .map(|place| (place.values.clone(), place.location.to_string()))
            .collect();
        if added.is_empty() {
            Ok(())
        } else {
            self.metastore.add_partitions(database, name, &added)
        }
    }
}

impl fmt::Display for HiveTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "table {}.{}", self.name.database, self.name.name)
    }
}

/// Creates a missing database if the job asks for that, and `may_change` anything. `None` if it stays missing.
fn database_folder(
    metastore: &Handle<dyn Metastore>,
    table: &TableName,
    may_change: bool,
) -> Result<Option<String>, Error> {
    let folder = metastore.database_location(&table.database)?;
    if folder.is_some() || !table.may_create_database {
        return Ok(folder);
    }
    if !may_change {
        // That is where a metastore puts a new one.
        let warehouse = metastore.database_location("default")?;
        return Ok(warehouse.map(|warehouse| format!("{warehouse}/{}.db", table.database)));
    }
    metastore.create_database(&table.database)?;
    metastore.database_location(&table.database)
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
    if let Some(format) = provider
        .or_else(|| parameter("table_type"))
        .or_else(|| parameter("storage_handler"))
    {
        return Err(format!("is not plain Parquet, but {format}"));
    }
    let is_bucketed = table.storage.is_bucketed || parameter("spark.sql.sources.schema.numBuckets").is_some();
    let location = check_storage(&Storage {
        is_bucketed,
        ..table.storage.clone()
    })?;
    let column = |(name, kind): &(String, String)| match kind.parse::<ColumnType>() {
        Ok(kind) => Ok(Column {
            name: name.to_lowercase(),
            kind: kind.lowercase(),
        }),
        Err(_) => Err(format!(
            "has the column `{name}` of type {kind}, which is not supported"
        )),
    };
    let columns = |columns: &[(String, String)]| columns.iter().map(column).collect::<Result<_, _>>();
    Ok((
        location,
        Shape {
            data: columns(&table.columns)?,
            keys: columns(&table.partition_keys)?,
        },
    ))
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
