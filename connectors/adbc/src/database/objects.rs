//! Reads the answer to ADBC's `GetObjects`, in which catalogues have lists of schemas, and those have lists of tables.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;

use crate::sql::TableName;

/// Each table, and its type. `None` if the batch has another form.
pub fn tables_in(batch: &RecordBatch) -> Option<Vec<(TableName, String)>> {
    let mut found = Vec::new();
    let catalogues = batch.column_by_name("catalog_db_schemas")?.as_list_opt::<i32>()?;
    for schemas in catalogues.iter().flatten() {
        let schemas = schemas.as_struct_opt()?;
        let names = schemas.column_by_name("db_schema_name")?.as_string_opt::<i32>()?;
        let lists = schemas.column_by_name("db_schema_tables")?.as_list_opt::<i32>()?;
        for (schema, tables) in names.iter().zip(lists.iter()) {
            let Some(tables) = tables else { continue };
            let tables = tables.as_struct_opt()?;
            let names = tables.column_by_name("table_name")?.as_string_opt::<i32>()?;
            let kinds = tables.column_by_name("table_type")?.as_string_opt::<i32>()?;
            for (name, kind) in names.iter().zip(kinds) {
                let table = TableName {
                    schema: schema.filter(|schema| !schema.is_empty()).map(str::to_owned),
                    name: name?.to_owned(),
                };
                found.push((table, kind?.to_owned()));
            }
        }
    }
    Some(found)
}
