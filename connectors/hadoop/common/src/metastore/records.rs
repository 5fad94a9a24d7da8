//! Between the metastore's records and ours.

use std::time::SystemTime;

use hive_metastore as hive;
use pilota::{AHashMap, FastStr};
use unmoor_hadoop_services::{Column, Partition, Storage, Table};

type Parameters = Option<AHashMap<FastStr, FastStr>>;

pub fn fast(text: &str) -> FastStr {
    FastStr::new(text)
}

pub fn text(value: Option<FastStr>) -> String {
    value.map(String::from).unwrap_or_default()
}

fn now() -> Option<i32> {
    SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs().try_into().ok()
}

fn columns(fields: Option<Vec<hive::FieldSchema>>) -> Vec<Column> {
    fields.into_iter().flatten().map(|field| (text(field.name), text(field.r#type))).collect()
}

fn fields(columns: &[Column]) -> Option<Vec<hive::FieldSchema>> {
    Some(
        columns
            .iter()
            .map(|(name, kind)| hive::FieldSchema { name: Some(fast(name)), r#type: Some(fast(kind)), comment: None })
            .collect(),
    )
}

fn storage(descriptor: hive::StorageDescriptor) -> Storage {
    let is_bucketed = descriptor.bucket_cols.is_some_and(|columns| !columns.is_empty());
    Storage { location: text(descriptor.location), input_format: text(descriptor.input_format), is_bucketed }
}

pub fn table(table: hive::Table) -> Table {
    let mut descriptor = table.sd.unwrap_or_default();
    Table {
        kind: text(table.table_type),
        columns: columns(descriptor.cols.take()),
        partition_keys: columns(table.partition_keys),
        storage: storage(descriptor),
        parameters: table.parameters.into_iter().flatten().map(|(key, value)| (key.into(), value.into())).collect(),
    }
}

pub fn partition(partition: hive::Partition) -> Partition {
    Partition {
        values: partition.values.into_iter().flatten().map(String::from).collect(),
        storage: storage(partition.sd.unwrap_or_default()),
    }
}

pub fn new_table(
    database: &str,
    name: &str,
    location: &str,
    columns: &[Column],
    partition_keys: &[Column],
) -> hive::Table {
    let class = |name: &str| Some(fast(&format!("org.apache.hadoop.hive.ql.io.parquet.{name}")));
    let one = |key, value| Some([(fast(key), fast(value))].into_iter().collect());
    let serde = hive::SerDeInfo {
        name: None,
        serialization_lib: class("serde.ParquetHiveSerDe"),
        parameters: one("serialization.format", "1"),
    };
    hive::Table {
        db_name: Some(fast(database)),
        table_name: Some(fast(name)),
        create_time: now(),
        // The type alone is not enough: without the parameter, the server makes it a managed table.
        table_type: Some(fast("EXTERNAL_TABLE")),
        parameters: one("EXTERNAL", "TRUE"),
        partition_keys: fields(partition_keys),
        sd: Some(hive::StorageDescriptor {
            cols: fields(columns),
            location: Some(fast(location)),
            input_format: class("MapredParquetInputFormat"),
            output_format: class("MapredParquetOutputFormat"),
            num_buckets: Some(-1),
            serde_info: Some(serde),
            bucket_cols: Some(Vec::new()),
            sort_cols: Some(Vec::new()),
            parameters: Some(AHashMap::default()),
            ..Default::default()
        }),
        ..Default::default()
    }
}

/// Those that it had keep their comments.
pub fn set_columns(table: &mut hive::Table, columns: &[Column]) {
    let descriptor = table.sd.get_or_insert_default();
    let old = std::mem::replace(&mut descriptor.cols, fields(columns));
    descriptor
        .cols
        .iter_mut()
        .flatten()
        .zip(old.into_iter().flatten())
        .for_each(|(new, old)| new.comment = old.comment);
}

pub fn new_partition(table: &hive::Table, values: &[String], location: &str) -> hive::Partition {
    hive::Partition {
        values: Some(values.iter().map(|value| fast(value)).collect()),
        db_name: table.db_name.clone(),
        table_name: table.table_name.clone(),
        create_time: now(),
        sd: table.sd.clone().map(|descriptor| hive::StorageDescriptor { location: Some(fast(location)), ..descriptor }),
        parameters: Some(AHashMap::default()),
        ..Default::default()
    }
}

/// Removes what Hive and Spark counted, and returns whether there was any.
pub fn without_statistics(parameters: &mut Parameters) -> bool {
    let is_statistic = |key: &str| {
        ["COLUMN_STATS_ACCURATE", "numRows", "rawDataSize"].contains(&key) || key.starts_with("spark.sql.statistics.")
    };
    parameters.iter_mut().any(|parameters| parameters.extract_if(|key, _| is_statistic(key)).count() > 0)
}
