//! Finding and starting a driver.

use std::path::Path;

use adbc_core::LOAD_FLAG_DEFAULT;
use adbc_core::error::Status;
use adbc_core::options::AdbcVersion;
use adbc_driver_manager::ManagedDriver;
use unmoor_records::Error;

use crate::settings::Settings;

/// A word of a driver's name, and how to get that driver.
const SOURCES: [(&str, &str); 3] = [
    (
        "postgres",
        "`pip install adbc-driver-postgresql` brings libadbc_driver_postgresql.so, and `pip show -f` says where",
    ),
    (
        "sqlite",
        "`pip install adbc-driver-sqlite` brings libadbc_driver_sqlite.so, and `pip show -f` says where",
    ),
    (
        "duckdb",
        "DuckDB is its own driver, and `conda install -c conda-forge libduckdb` brings libduckdb.so",
    ),
];

pub fn load(library: &Path, settings: &Settings) -> Result<ManagedDriver, Error> {
    let entrypoint = settings.entrypoint.as_deref().map(str::as_bytes);
    let load = |version| ManagedDriver::load_from_name(library, entrypoint, version, LOAD_FLAG_DEFAULT, None);
    let loaded = match load(AdbcVersion::V110) {
        Err(error) if error.status == Status::NotImplemented => load(AdbcVersion::V100),
        loaded => loaded,
    };
    loaded.map_err(|error| {
        let name = settings.driver_name();
        let advice = if !settings.driver.is_file() {
            let known = SOURCES.iter().find(|(word, _)| name.contains(word));
            let source = known.map_or("https://arrow.apache.org/adbc/ lists the drivers", |(_, source)| source);
            format!(": {source}; set `driver` to the path of that file, or put its folder in LD_LIBRARY_PATH")
        } else if error.message.contains("AdbcDriverInit") {
            ": if it is an ADBC driver, `entrypoint` can name the function that starts it".to_owned()
        } else {
            String::new()
        };
        Error::Invalid(format!(
            "cannot load the driver {}: {}{advice}",
            settings.driver.display(),
            error.message
        ))
    })
}
