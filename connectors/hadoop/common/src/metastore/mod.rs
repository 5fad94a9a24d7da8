//! Hive's metastore, over Thrift. Every call used here exists from Hive 2.3 to 4.

mod connection;
mod records;
mod sasl;
mod servers;
mod socket;
mod value;

use connection::{Call, Exception};
use records::{database, partition, table, with_columns, without_statistics};
pub use servers::Thrift;
use thrift::protocol::TType;
use unmoor_hadoop_services::{Column, Metastore, Partition, Table};
use unmoor_records::Error;
use value::{Record, Value};

/// How many partitions go in one request, as in Hive's own client.
const BATCH: usize = 300;

impl Thrift {
    /// How a call that has no field for the catalog names a database.
    fn qualified(&self, database: &str) -> Value {
        self.catalog.as_ref().map_or(database.into(), |catalog| {
            Value::from(&*format!("@{catalog}#{database}"))
        })
    }

    /// A call whose first two arguments name a table.
    fn call_on<const N: usize>(&self, method: &'static str, database: &str, table: &str, more: [Value; N]) -> Call {
        Call::new(method, [self.qualified(database), table.into()].into_iter().chain(more))
    }

    fn hive_table(&self, database: &str, name: &str) -> Result<Option<Record>, Error> {
        const NO_SUCH_OBJECT: i16 = 2;
        // Without it, the server will not even describe an insert-only table, to be refused by name.
        let insert_only_tables = Record::default().with(1, Value::List(TType::I32, vec![Value::I32(2)]));
        let request = Record::default()
            .with(1, database)
            .with(2, name)
            .with(3, insert_only_tables);
        let request = request.with_some(4, self.catalog.as_deref());
        let found = match self.ask(&[Call::new("get_table_req", [request.into()])])? {
            Err(Exception {
                number: NO_SUCH_OBJECT, ..
            }) => return Ok(None),
            answer => accepted("describe the table", answer)?.record().record(1),
        };
        // Hive 2 knows no catalogs, and takes no notice of one.
        match self
            .catalog
            .as_ref()
            .filter(|catalog| !found.text(table::CATALOG).eq_ignore_ascii_case(catalog))
        {
            Some(catalog) => Err(Error::Invalid(format!(
                "the metastore has no catalogs, and metastore.catalog.default is {catalog}"
            ))),
            None => Ok(Some(found)),
        }
    }

    fn existing_table(&self, database: &str, name: &str) -> Result<Record, Error> {
        self.hive_table(database, name)?
            .ok_or_else(|| Error::failed(format!("table {database}.{name} was dropped while the job ran")))
    }

    fn hive_partitions(&self, database: &str, table: &str, names: &[String]) -> Result<Vec<Record>, Error> {
        let answer = self.ask(&[self.call_on("get_partitions_by_names", database, table, [Value::texts(names)])])?;
        Ok(accepted("list partitions", answer)?
            .items()
            .iter()
            .map(Value::record)
            .collect())
    }
}

fn accepted(action: &str, answer: Result<Value, Exception>) -> Result<Value, Error> {
    answer.map_err(|exception| exception.refusal_to(action))
}

impl Metastore for Thrift {
    fn database_location(&self, database: &str) -> Result<Option<String>, Error> {
        const NO_SUCH_OBJECT: i16 = 1;
        match self.ask(&[Call::new("get_database", [self.qualified(database)])])? {
            Err(Exception {
                number: NO_SUCH_OBJECT, ..
            }) => Ok(None),
            answer => Ok(Some(
                accepted("describe the database", answer)?
                    .record()
                    .text(database::LOCATION),
            )),
        }
    }

    fn create_database(&self, name: &str) -> Result<(), Error> {
        const USER: i32 = 1;
        let owner = self.user()?;
        let database = Record::default()
            .with(database::NAME, name)
            .with_some(database::OWNER, owner.as_deref())
            .with_some(database::OWNER_KIND, owner.as_ref().map(|_| Value::I32(USER)))
            .with_some(database::CATALOG, self.catalog.as_deref());
        match self.ask(&[Call::new("create_database", [database.into()])])? {
            // The loser of a race may get any error.
            Err(_) if self.database_location(name)?.is_some() => Ok(()),
            answer => accepted("create the database", answer).map(drop),
        }
    }

    fn table(&self, database: &str, name: &str) -> Result<Option<Table>, Error> {
        Ok(self.hive_table(database, name)?.as_ref().map(records::table))
    }

    fn create_table(
        &self,
        database: &str,
        name: &str,
        location: &str,
        columns: &[Column],
        partition_keys: &[Column],
    ) -> Result<(), Error> {
        const ALREADY_EXISTS: i16 = 1;
        let table = records::new_table(database, name, location, columns, partition_keys)
            .with_some(table::OWNER, self.user()?.as_deref())
            .with_some(table::CATALOG, self.catalog.as_deref());
        match self.ask(&[Call::new("create_table", [table.into()])])? {
            Err(Exception {
                number: ALREADY_EXISTS, ..
            }) => Ok(()),
            // The loser of a race may get a constraint violation instead.
            Err(_) if self.hive_table(database, name)?.is_some() => Ok(()),
            answer => accepted("create the table", answer).map(drop),
        }
    }

    fn partitions(&self, database: &str, table: &str, names: &[String]) -> Result<Vec<Partition>, Error> {
        let mut found = Vec::new();
        for batch in names.chunks(BATCH) {
            found.extend(
                self.hive_partitions(database, table, batch)?
                    .iter()
                    .map(records::partition),
            );
        }
        Ok(found)
    }

    fn add_partitions(&self, database: &str, table: &str, partitions: &[(Vec<String>, String)]) -> Result<(), Error> {
        const IF_NOT_EXISTS: i16 = 4;
        const NEED_RESULT: i16 = 5;
        let parent = self.existing_table(database, table)?;
        for batch in partitions.chunks(BATCH) {
            let parts = batch
                .iter()
                .map(|(values, location)| records::new_partition(&parent, values, location));
            let request = Record::default()
                .with(1, database)
                .with(2, table)
                .with(3, Value::records(parts));
            let request = request
                .with(IF_NOT_EXISTS, Value::Bool(true))
                .with(NEED_RESULT, Value::Bool(false));
            let request = request.with_some(6, self.catalog.as_deref());
            self.retry("add partitions", &[Call::new("add_partitions_req", [request.into()])])?;
        }
        Ok(())
    }

    fn partition_names(&self, database: &str, table: &str) -> Result<Vec<String>, Error> {
        const ALL: Value = Value::I16(-1);
        let answer = self.ask(&[self.call_on("get_partition_names", database, table, [ALL])])?;
        Ok(accepted("list partitions", answer)?
            .items()
            .iter()
            .map(Value::text)
            .collect())
    }

    fn swap_columns(&self, database: &str, name: &str, from: &[Column], to: &[Column]) -> Result<bool, Error> {
        const CASCADE: Value = Value::Bool(true);
        let Some(table) = self.hive_table(database, name)? else {
            return Ok(false);
        };
        let now = records::table(&table).columns;
        if now != from {
            return Ok(now == to);
        }
        // A type changes only with all files, or changes back with them. The setting holds for this connection.
        let any_change = Call::new(
            "setMetaConf",
            [
                "hive.metastore.disallow.incompatible.col.type.changes".into(),
                "false".into(),
            ],
        );
        let altered = with_columns(table, table::STORAGE, to);
        let change = self.call_on("alter_table_with_cascade", database, name, [altered.into(), CASCADE]);
        self.retry("change the table's columns", &[any_change, change])?;
        Ok(true)
    }

    fn drop_partitions(&self, database: &str, table: &str, names: &[String]) -> Result<(), Error> {
        const NO_SUCH_OBJECT: i16 = 1;
        const WITH_FILES: Value = Value::Bool(false);
        for name in names {
            let call = self.call_on(
                "drop_partition_by_name",
                database,
                table,
                [name.as_str().into(), WITH_FILES],
            );
            let answer = self.ask(&[call])?;
            let was_gone = matches!(
                answer,
                Err(Exception {
                    number: NO_SUCH_OBJECT,
                    ..
                })
            );
            if !was_gone {
                accepted("drop a partition", answer)?;
            }
        }
        Ok(())
    }

    fn forget_statistics(&self, database: &str, name: &str, names: &[String]) -> Result<(), Error> {
        let parent = self.existing_table(database, name)?;
        let fresh = without_statistics(parent.clone(), table::PARAMETERS);
        if fresh != parent {
            self.retry(
                "update the table",
                &[self.call_on("alter_table", database, name, [fresh.into()])],
            )?;
        }
        let columns = records::table(&parent).columns;
        let refresh = |stale: Record| {
            let fresh = without_statistics(
                with_columns(stale.clone(), partition::STORAGE, &columns),
                partition::PARAMETERS,
            );
            (fresh != stale).then_some(fresh)
        };
        for batch in names.chunks(BATCH) {
            let fresh: Vec<_> = self
                .hive_partitions(database, name, batch)?
                .into_iter()
                .filter_map(refresh)
                .collect();
            if !fresh.is_empty() {
                self.retry(
                    "update partitions",
                    &[self.call_on("alter_partitions", database, name, [Value::records(fresh)])],
                )?;
            }
        }
        Ok(())
    }
}
