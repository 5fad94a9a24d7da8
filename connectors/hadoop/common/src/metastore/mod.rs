//! Hive's metastore, over Thrift. Every call used here exists from Hive 2.3 to 4.

mod connection;
mod records;
mod sasl;

pub use connection::Thrift;
use hive_metastore as hive;
use hive_metastore::{
    ThriftHiveMetastoreCreateTableException as CreateFailure,
    ThriftHiveMetastoreDropPartitionByNameException as DropFailure,
    ThriftHiveMetastoreGetDatabaseException as DatabaseFailure,
    ThriftHiveMetastoreGetTableReqException as TableFailure,
};
use records::{fast, without_statistics};
use unmoor_hadoop_services::{Column, Metastore, Partition, Table};
use unmoor_records::Error;

/// How many partitions go in one request, as in Hive's own client.
const BATCH: usize = 300;

impl Thrift {
    fn hive_table(&self, database: &str, name: &str) -> Result<Option<hive::Table>, Error> {
        // Without it, the server will not even describe an insert-only table, to be refused by name.
        let insert_only_tables = hive::ClientCapability::from(2);
        let capabilities = Some(hive::ClientCapabilities { values: vec![insert_only_tables] });
        let request = hive::GetTableRequest { db_name: fast(database), tbl_name: fast(name), capabilities };
        match self.ask(async |client| client.get_table_req(request.clone()).await)? {
            Err(TableFailure::O2(_no_such_object)) => Ok(None),
            answer => accepted("describe the table", answer).map(|found| Some(found.table)),
        }
    }

    fn existing_table(&self, database: &str, name: &str) -> Result<hive::Table, Error> {
        self.hive_table(database, name)?
            .ok_or_else(|| Error::failed(format!("table {database}.{name} was dropped while the job ran")))
    }

    fn hive_partitions(&self, database: &str, table: &str, names: &[String]) -> Result<Vec<hive::Partition>, Error> {
        let names = || names.iter().map(|name| fast(name)).collect();
        accepted(
            "list partitions",
            self.ask(async |client| client.get_partitions_by_names(fast(database), fast(table), names()).await)?,
        )
    }
}

fn accepted<T>(action: &str, answer: Result<T, impl std::fmt::Debug>) -> Result<T, Error> {
    answer.map_err(|exception| {
        // Each method has its own enum of exceptions, which have only their debug form in common.
        let text = format!("{exception:?}");
        let message = text
            .split_once("message: Some(\"")
            .and_then(|(_, rest)| rest.rsplit_once("\")"))
            .map_or(&*text, |(message, _)| message);
        Error::failed(format!("the metastore refused to {action}: {message}"))
    })
}

impl Metastore for Thrift {
    fn database_location(&self, database: &str) -> Result<Option<String>, Error> {
        match self.ask(async |client| client.get_database(fast(database)).await)? {
            Err(DatabaseFailure::O1(_no_such_object)) => Ok(None),
            answer => accepted("describe the database", answer).map(|found| Some(records::text(found.location_uri))),
        }
    }

    fn table(&self, database: &str, name: &str) -> Result<Option<Table>, Error> {
        Ok(self.hive_table(database, name)?.map(records::table))
    }

    fn create_table(
        &self,
        database: &str,
        name: &str,
        location: &str,
        columns: &[Column],
        partition_keys: &[Column],
    ) -> Result<(), Error> {
        let table = hive::Table {
            owner: self.user()?.map(Into::into),
            ..records::new_table(database, name, location, columns, partition_keys)
        };
        match self.ask(async |client| client.create_table(table.clone()).await)? {
            Err(CreateFailure::O1(_already_exists)) => Ok(()),
            // The loser of a race may get a constraint violation instead.
            Err(_) if self.hive_table(database, name)?.is_some() => Ok(()),
            answer => accepted("create the table", answer),
        }
    }

    fn partitions(&self, database: &str, table: &str, names: &[String]) -> Result<Vec<Partition>, Error> {
        let mut found = Vec::new();
        for batch in names.chunks(BATCH) {
            found.extend(self.hive_partitions(database, table, batch)?.into_iter().map(records::partition));
        }
        Ok(found)
    }

    fn add_partitions(&self, database: &str, table: &str, partitions: &[(Vec<String>, String)]) -> Result<(), Error> {
        let parent = self.existing_table(database, table)?;
        partitions.chunks(BATCH).try_for_each(|batch| {
            let request = hive::AddPartitionsRequest {
                db_name: fast(database),
                tbl_name: fast(table),
                parts: batch
                    .iter()
                    .map(|(values, location)| records::new_partition(&parent, values, location))
                    .collect(),
                if_not_exists: true,
                need_result: Some(false),
                cat_name: None,
            };
            self.insist("add partitions", async |client| client.add_partitions_req(request.clone()).await)
        })
    }

    fn partition_names(&self, database: &str, table: &str) -> Result<Vec<String>, Error> {
        const ALL: i16 = -1;
        let names = self.ask(async |client| client.get_partition_names(fast(database), fast(table), ALL).await)?;
        Ok(accepted("list partitions", names)?.into_iter().map(String::from).collect())
    }

    fn swap_columns(&self, database: &str, name: &str, from: &[Column], to: &[Column]) -> Result<bool, Error> {
        let Some(mut table) = self.hive_table(database, name)? else { return Ok(false) };
        let now = records::table(table.clone()).columns;
        if now != from {
            return Ok(now == to);
        }
        records::set_columns(&mut table, to);
        self.insist("change the table's columns", async |client| {
            client.alter_table_with_cascade(fast(database), fast(name), table.clone(), true).await
        })?;
        Ok(true)
    }

    fn drop_partitions(&self, database: &str, table: &str, names: &[String]) -> Result<(), Error> {
        const WITH_FILES: bool = false;
        names.iter().try_for_each(|name| {
            match self.ask(async |client| {
                client.drop_partition_by_name(fast(database), fast(table), fast(name), WITH_FILES).await
            })? {
                Err(DropFailure::O1(_no_such_object)) => Ok(()),
                answer => accepted("drop a partition", answer).map(drop),
            }
        })
    }

    fn forget_statistics(&self, database: &str, table: &str, names: &[String]) -> Result<(), Error> {
        let mut parent = self.existing_table(database, table)?;
        if without_statistics(&mut parent.parameters) {
            self.insist("update the table", async |client| {
                client.alter_table(fast(database), fast(table), parent.clone()).await
            })?;
        }
        for batch in names.chunks(BATCH) {
            let mut stale = self.hive_partitions(database, table, batch)?;
            stale.retain_mut(|partition| without_statistics(&mut partition.parameters));
            if !stale.is_empty() {
                self.insist("update partitions", async |client| {
                    client.alter_partitions(fast(database), fast(table), stale.clone()).await
                })?;
            }
        }
        Ok(())
    }
}
