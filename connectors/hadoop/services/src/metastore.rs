//! The little of Hive's metastore that a sink needs.

use std::collections::BTreeMap;

use unmoor_records::Error;
use unmoor_spi::{Value, interface};

/// A metastore. Every method can safely be called again.
#[interface(name = "unmoor.hadoop.Metastore", impl_for_handle)]
pub trait Metastore {
    /// The folder of a database, or `None` if there is no such database.
    fn database_location(&self, database: &str) -> Result<Option<String>, Error>;

    /// The table of that name, or `None` if there is no such table.
    fn table(&self, database: &str, name: &str) -> Result<Option<Table>, Error>;

    /// Makes an external Parquet table, unless one of that name exists.
    fn create_table(
        &self,
        database: &str,
        name: &str,
        location: &str,
        columns: &[Column],
        partition_keys: &[Column],
    ) -> Result<(), Error>;

    /// Looks up partitions by their `names`, each as `key=value/...`, and returns those that exist.
    fn partitions(&self, database: &str, table: &str, names: &[String]) -> Result<Vec<Partition>, Error>;

    /// Adds partitions, each given by its values and its location, where they do not exist.
    fn add_partitions(&self, database: &str, table: &str, partitions: &[(Vec<String>, String)]) -> Result<(), Error>;

    /// Drops the row counts and the sizes of the table and of these partitions, which readers may answer from.
    /// It also gives those partitions the table's columns.
    fn forget_statistics(&self, database: &str, table: &str, names: &[String]) -> Result<(), Error>;

    /// The names of all of a table's partitions.
    fn partition_names(&self, database: &str, table: &str) -> Result<Vec<String>, Error>;

    /// Gives a table whose columns are `from`, and its partitions, the columns `to`. Returns whether it has those now.
    fn swap_columns(&self, database: &str, table: &str, from: &[Column], to: &[Column]) -> Result<bool, Error>;

    /// Drops those of these partitions that exist, and leaves their files.
    fn drop_partitions(&self, database: &str, table: &str, names: &[String]) -> Result<(), Error>;

    /// Makes a database in the metastore's warehouse, unless one of that name exists.
    fn create_database(&self, database: &str) -> Result<(), Error>;
}

/// A column's name and the name of its type.
pub type Column = (String, String);

/// A table or view.
#[derive(Clone, Debug, Value)]
pub struct Table {
    /// The table's type, such as `EXTERNAL_TABLE` or `VIRTUAL_VIEW`.
    pub kind: String,
    /// The columns in its files.
    pub columns: Vec<Column>,
    /// The columns in its folders' names.
    pub partition_keys: Vec<Column>,
    /// Where and how it is stored.
    pub storage: Storage,
    /// Its `TBLPROPERTIES`.
    pub parameters: BTreeMap<String, String>,
}

/// One partition of a table.
#[derive(Clone, Debug, Value)]
pub struct Partition {
    /// The partition's value for each key.
    pub values: Vec<String>,
    /// Where and how it is stored, which may differ from its table.
    pub storage: Storage,
}

/// Where and how rows are stored.
#[derive(Clone, Debug, Default, Value)]
pub struct Storage {
    /// A folder, with its scheme.
    pub location: String,
    /// The Java class that reads its files.
    pub input_format: String,
    /// Whether rows must be in the file that their hash selects.
    pub is_bucketed: bool,
}
