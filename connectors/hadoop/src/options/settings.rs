//! All of the options, parsed and checked.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::time::Duration;

use parquet::basic::Compression;
use unmoor_hadoop_services::{KEYTAB, PRINCIPAL};
use unmoor_names::is_plain_name;
use unmoor_records::{Entry, Error, Options, Setting};

use super::constants::{self, Constant};
use super::location::Location;
use super::replace::Replace;
use crate::parent::JobConfiguration;
use crate::parquet::{Format, Timestamps};

const KEYS: [&str; 21] = [
    "path",
    "metastore",
    "table",
    "create_database",
    "partition_by",
    "sort_by",
    "constants",
    "mode",
    "replace",
    "add_columns",
    "success_file",
    "compression",
    "timestamps",
    "max_file_bytes",
    "max_partitions",
    "sort_buffer_bytes",
    "conf_dir",
    "properties",
    "principal",
    "keytab",
    "timeout_seconds",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Append,
    Overwrite,
}

pub struct Settings {
    /// The options as they came, for errors that name an option's line.
    pub options: Options,
    pub path: Option<Location>,
    pub table: Option<TableName>,
    /// The partition keys, as the job spells them.
    pub partition_by: Vec<String>,
    pub sort_by: Vec<String>,
    pub constants: Vec<Constant>,
    pub mode: Mode,
    pub replace: Replace,
    /// The option `add_columns`. `None` is false for a table, and lets a folder take new columns as they come.
    pub add_columns: Option<bool>,
    pub writes_success: bool,
    pub format: Format,
    pub max_file_bytes: u64,
    pub max_partitions: usize,
    pub sort_buffer_bytes: usize,
    pub configuration: JobConfiguration,
}

#[derive(Clone)]
pub struct TableName {
    /// The metastore servers, each as `host:port`.
    pub metastores: Vec<String>,
    pub database: String,
    pub name: String,
    /// The option `create_database`.
    pub may_create_database: bool,
}

impl Settings {
    pub fn adds_columns(&self) -> bool {
        self.add_columns == Some(true)
    }

    /// Whether a column may get another type, since no old file stays.
    pub fn may_retype(&self) -> bool {
        self.adds_columns() && self.replace == Replace::Table
    }

    /// Whether no file that is in the table now stays.
    pub fn replaces_all(&self) -> bool {
        self.replace == Replace::Table || (self.mode == Mode::Overwrite && self.partition_by.is_empty())
    }

    pub fn parse(options: &Options) -> Result<Self, Error> {
        options.allow(&KEYS)?;
        let names_a_table = options.get("metastore").is_some() || options.get("table").is_some();
        let table = if names_a_table {
            Some(table_name(options)?)
        } else {
            options.forbid(&["create_database"], "needs a `metastore` and a `table`")?;
            None
        };
        if table.is_none() && options.get("path").is_none() {
            return Err(options.invalid(
                "path",
                "is missing: give a folder's `path`, or a `metastore` and a `table`",
            ));
        }
        let path = options.get("path").map(|_| path(options)).transpose()?;
        if table.is_none() && path.as_ref().is_some_and(|path| path.root == "file:") {
            options.forbid(
                &["conf_dir", "properties", "principal", "keytab", "timeout_seconds"],
                "cannot apply to a local folder",
            )?;
        }
        let mode = options.choice("mode", &[("append", Mode::Append), ("overwrite", Mode::Overwrite)])?;
        if mode == Mode::Append {
            options.forbid(&["replace"], "applies only with `mode = \"overwrite\"`")?;
        }
        let compressions = [
            ("snappy", Compression::SNAPPY),
            ("zstd", Compression::ZSTD(Default::default())),
            ("gzip", Compression::GZIP(Default::default())),
            ("none", Compression::UNCOMPRESSED),
        ];
        Ok(Self {
            options: options.clone(),
            path,
            table,
            partition_by: names(options, "partition_by")?,
            sort_by: names(options, "sort_by")?,
            constants: constants::parse(options)?,
            mode,
            replace: Replace::parse(options)?,
            add_columns: options.flag("add_columns")?,
            writes_success: options.flag("success_file")?.unwrap_or(false),
            format: Format {
                compression: options.choice("compression", &compressions)?,
                timestamps: options.choice(
                    "timestamps",
                    &[("int96", Timestamps::Int96), ("int64", Timestamps::Int64)],
                )?,
            },
            max_file_bytes: options.number("max_file_bytes", 4096..=1 << 40)?.unwrap_or(256 << 20),
            max_partitions: options.number("max_partitions", 1..=1_000_000)?.unwrap_or(10_000) as usize,
            sort_buffer_bytes: options.number("sort_buffer_bytes", 4096..=1 << 30)?.unwrap_or(64 << 20) as usize,
            configuration: configuration(options)?,
        })
    }
}

fn path(options: &Options) -> Result<Location, Error> {
    let text = options.required("path")?;
    let resolved = options.resolve(text);
    let absolute = if Location::is_url(text) {
        Some(text)
    } else {
        resolved.to_str()
    };
    absolute
        .ok_or("is not UTF-8".to_owned())
        .and_then(Location::parse)
        .map_err(|problem| options.invalid("path", problem))
}

fn names(options: &Options, key: &str) -> Result<Vec<String>, Error> {
    let names: Vec<_> = options.texts(key)?.into_iter().map(str::to_owned).collect();
    let mut seen = HashSet::new();
    match names.iter().find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => Err(options.invalid(key, format!("has `{name}` twice"))),
        None => Ok(names),
    }
}

fn table_name(options: &Options) -> Result<TableName, Error> {
    let address = |uri: &str| {
        let address = uri.trim().strip_prefix("thrift://")?.trim_end_matches('/');
        let is_bare_ipv6 = address.ends_with(']');
        let port = if is_bare_ipv6 { None } else { address.rsplit_once(':') };
        let is_valid = !address.is_empty()
            && !address.contains(['/', '@'])
            && port.is_none_or(|(_, port)| port.parse::<u16>().is_ok());
        is_valid.then(|| {
            if port.is_some() {
                address.to_owned()
            } else {
                format!("{address}:9083")
            }
        })
    };
    // Commas too, as in `hive.metastore.uris`.
    let metastores: Option<Vec<_>> = options
        .texts("metastore")?
        .into_iter()
        .flat_map(|uris| uris.split(','))
        .map(address)
        .collect();
    let metastores = metastores.filter(|addresses| !addresses.is_empty());
    let metastores =
        metastores.ok_or_else(|| options.invalid("metastore", "must be one or more of thrift://host:port"))?;

    let table = options.required("table")?.to_lowercase();
    let (database, name) = table.split_once('.').unwrap_or(("default", &table));
    if !is_plain_name(database) || !is_plain_name(name) {
        return Err(options.invalid("table", "must be database.table, in letters, digits and `_`"));
    }
    Ok(TableName {
        metastores,
        database: database.to_owned(),
        name: name.to_owned(),
        may_create_database: options.flag("create_database")?.unwrap_or(false),
    })
}

fn configuration(options: &Options) -> Result<JobConfiguration, Error> {
    let folder = options.path("conf_dir")?;
    if folder.as_ref().is_some_and(|folder| !folder.is_dir()) {
        return Err(options.invalid("conf_dir", "is not a folder"));
    }
    let mut properties = BTreeMap::new();
    if let Some(table) = options.table("properties")? {
        flatten("", table.entries(), &mut properties)
            .map_err(|key| table.invalid(&key, "must be a string, a number or a boolean"))?;
    }
    if let Some(keytab) = options.path("keytab")? {
        File::open(&keytab).map_err(|error| options.invalid("keytab", format!("cannot be read: {error}")))?;
        options.required("principal")?;
        properties.insert(KEYTAB.to_owned(), keytab.display().to_string());
    }
    if options.get("principal").is_some() {
        properties.insert(PRINCIPAL.to_owned(), options.required("principal")?.to_owned());
        properties
            .entry("hadoop.security.authentication".to_owned())
            .or_insert_with(|| "kerberos".to_owned());
    }
    let timeout = Duration::from_secs(options.number("timeout_seconds", 1..=86_400)?.unwrap_or(60));
    Ok(JobConfiguration {
        folder,
        properties,
        timeout,
    })
}

/// Adds `entries` to `properties` under dotted names. TOML reads an unquoted `dfs.replication` as nested tables.
fn flatten(prefix: &str, entries: &[Entry], properties: &mut BTreeMap<String, String>) -> Result<(), String> {
    for Entry { key, value, .. } in entries {
        let name = format!("{prefix}{key}");
        match (value, value.spelling()) {
            (Setting::Table(inner), _) => flatten(&format!("{name}."), inner, properties)?,
            (_, Some(text)) => _ = properties.insert(name, text),
            (_, None) => return Err(name),
        }
    }
    Ok(())
}
