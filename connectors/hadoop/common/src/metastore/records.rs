//! Between the metastore's records and ours. The fields' numbers are those of Hive's `hive_metastore.thrift`.

use std::time::SystemTime;

use unmoor_hadoop_services::{Column, Partition, Storage, Table};

use super::value::{Record, Value};

pub mod table {
    pub const NAME: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const OWNER: i16 = 3;
    pub const CREATED: i16 = 4;
    pub const STORAGE: i16 = 7;
    pub const KEYS: i16 = 8;
    pub const PARAMETERS: i16 = 9;
    pub const KIND: i16 = 12;
    pub const CATALOG: i16 = 17;
}

pub mod partition {
    pub const VALUES: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const TABLE: i16 = 3;
    pub const CREATED: i16 = 4;
    pub const STORAGE: i16 = 6;
    pub const PARAMETERS: i16 = 7;
    pub const CATALOG: i16 = 9;
}

mod storage {
    pub const COLUMNS: i16 = 1;
    pub const LOCATION: i16 = 2;
    pub const INPUT_FORMAT: i16 = 3;
    pub const OUTPUT_FORMAT: i16 = 4;
    pub const BUCKETS: i16 = 6;
    pub const SERDE: i16 = 7;
    pub const BUCKET_COLUMNS: i16 = 8;
    pub const SORT_COLUMNS: i16 = 9;
    pub const PARAMETERS: i16 = 10;
}

mod serde {
    pub const LIBRARY: i16 = 2;
    pub const PARAMETERS: i16 = 3;
}

mod column {
    pub const NAME: i16 = 1;
    pub const KIND: i16 = 2;
}

pub mod database {
    pub const NAME: i16 = 1;
    pub const LOCATION: i16 = 3;
    pub const OWNER: i16 = 6;
    pub const OWNER_KIND: i16 = 7;
    pub const CATALOG: i16 = 8;
}

fn now() -> Value {
    Value::I32(
        SystemTime::UNIX_EPOCH
            .elapsed()
            .map_or(0, |since| since.as_secs() as i32),
    )
}

fn columns(fields: &[Value]) -> Vec<Column> {
    fields
        .iter()
        .map(Value::record)
        .map(|field| (field.text(column::NAME), field.text(column::KIND)))
        .collect()
}

/// The metastore's records for `columns`. Those that are among the `old` ones keep their comments.
fn fields(columns: &[Column], old: &[Value]) -> Value {
    let field = |(at, (name, kind)): (usize, &Column)| {
        old.get(at)
            .map(Value::record)
            .unwrap_or_default()
            .with(column::NAME, &**name)
            .with(column::KIND, &**kind)
    };
    Value::records(columns.iter().enumerate().map(field))
}

fn storage(descriptor: &Record) -> Storage {
    Storage {
        location: descriptor.text(storage::LOCATION),
        input_format: descriptor.text(storage::INPUT_FORMAT),
        is_bucketed: !descriptor.items(storage::BUCKET_COLUMNS).is_empty(),
    }
}

pub fn table(record: &Record) -> Table {
    let descriptor = record.record(table::STORAGE);
    Table {
        kind: record.text(table::KIND),
        columns: columns(descriptor.items(storage::COLUMNS)),
        partition_keys: columns(record.items(table::KEYS)),
        storage: storage(&descriptor),
        parameters: record.pairs(table::PARAMETERS),
    }
}

pub fn partition(record: &Record) -> Partition {
    let values = record.items(partition::VALUES).iter().map(Value::text).collect();
    Partition {
        values,
        storage: storage(&record.record(partition::STORAGE)),
    }
}

pub fn new_table(database: &str, name: &str, location: &str, columns: &[Column], keys: &[Column]) -> Record {
    let class = |name: &str| Value::from(&*format!("org.apache.hadoop.hive.ql.io.parquet.{name}"));
    let serde = Record::default()
        .with(serde::LIBRARY, class("serde.ParquetHiveSerDe"))
        .with(serde::PARAMETERS, Value::pairs([("serialization.format", "1")]));
    let descriptor = Record::default()
        .with(storage::COLUMNS, fields(columns, &[]))
        .with(storage::LOCATION, location)
        .with(storage::INPUT_FORMAT, class("MapredParquetInputFormat"))
        .with(storage::OUTPUT_FORMAT, class("MapredParquetOutputFormat"))
        .with(storage::BUCKETS, Value::I32(-1))
        .with(storage::SERDE, serde)
        .with(storage::BUCKET_COLUMNS, Value::texts(&[]))
        .with(storage::SORT_COLUMNS, Value::records([]))
        .with(storage::PARAMETERS, Value::pairs([]));
    Record::default()
        .with(table::DATABASE, database)
        .with(table::NAME, name)
        .with(table::CREATED, now())
        // The type alone is not enough: without the parameter, the server makes it a managed table.
        .with(table::KIND, "EXTERNAL_TABLE")
        .with(table::PARAMETERS, Value::pairs([("EXTERNAL", "TRUE")]))
        .with(table::KEYS, fields(keys, &[]))
        .with(table::STORAGE, descriptor)
}

/// The `record` of a table or a partition, whose storage is in that `field`, with other `columns`.
pub fn with_columns(record: Record, field: i16, columns: &[Column]) -> Record {
    let descriptor = record.record(field);
    let fields = fields(columns, descriptor.items(storage::COLUMNS));
    record.with(field, descriptor.with(storage::COLUMNS, fields))
}

pub fn new_partition(parent: &Record, values: &[String], location: &str) -> Record {
    Record::default()
        .with(partition::VALUES, Value::texts(values))
        .with(partition::DATABASE, &*parent.text(table::DATABASE))
        .with(partition::TABLE, &*parent.text(table::NAME))
        .with(partition::CREATED, now())
        .with(
            partition::STORAGE,
            parent.record(table::STORAGE).with(storage::LOCATION, location),
        )
        .with(partition::PARAMETERS, Value::pairs([]))
        .with_some(partition::CATALOG, parent.0.get(&table::CATALOG).cloned())
}

/// The `record` without what Hive and Spark have counted, in the parameters of that `field`. A server measures the
/// sizes again.
pub fn without_statistics(mut record: Record, field: i16) -> Record {
    const COUNTS: [&str; 6] = [
        "COLUMN_STATS_ACCURATE",
        "numRows",
        "rawDataSize",
        "totalSize",
        "numFiles",
        "numFilesErasureCoded",
    ];
    let is_statistic = |key: &str| COUNTS.contains(&key) || key.starts_with("spark.sql.statistics.");
    if let Some(Value::Map(_, _, pairs)) = record.0.get_mut(&field) {
        pairs.retain(|(key, _)| !is_statistic(&key.text()));
    }
    record
}

#[cfg(test)]
mod tests {
    use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};

    use super::*;

    fn sent(record: &Record) -> Record {
        let mut bytes = Vec::new();
        record.write(&mut TBinaryOutputProtocol::new(&mut bytes, true)).unwrap();
        Record::read(&mut TBinaryInputProtocol::new(&bytes[..], true)).unwrap()
    }

    #[test]
    fn a_change_keeps_the_fields_that_are_not_known_here_and_no_stale_size() {
        const OWNER_KIND: i16 = 18;
        let columns = ["a", "b"].map(|name| (name.to_owned(), "int".to_owned()));
        let of_a_role = |columns| new_table("d", "t", "file:/t", columns, &[]).with(OWNER_KIND, Value::I32(2));
        let counted = Value::pairs([
            ("EXTERNAL", "TRUE"),
            ("totalSize", "9"),
            ("numFiles", "1"),
            ("numRows", "3"),
        ]);
        let old = sent(&of_a_role(&columns[..1]).with(table::PARAMETERS, counted));
        let new = sent(&without_statistics(
            with_columns(old, table::STORAGE, &columns),
            table::PARAMETERS,
        ));
        assert!(new.with(table::CREATED, Value::I32(0)) == of_a_role(&columns).with(table::CREATED, Value::I32(0)));
    }
}
