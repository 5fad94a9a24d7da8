//! Job files. The job takes `connector` from each table, and passes the rest on to that connector unread.

pub(crate) mod parse;
mod placeholders;
mod variables;

use std::path::Path;

use unmoor_records::{Error, Filled, Options, Template};
pub use variables::Given;
use variables::Variables;

use crate::clients::ConnectorConfig;
use crate::reporter::Policy;

/// A job file: a source and a sink, or a query over any sources and a sink. It can be run any number of times.
#[derive(Debug)]
pub struct Job {
    pub(crate) sources: Vec<ConnectorConfig>,
    pub(crate) sink: ConnectorConfig,
    /// For a query, the top of the file with only its `sql`.
    pub(crate) query: Option<Options>,
    pub(crate) variables: Variables,
    /// What fails the job.
    pub policy: Policy,
}

impl Job {
    /// Reads the job file at `path`, or the standard input if that is `-`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read_with(path, &Given::new())
    }

    /// Reads a job file, with `given` values for its variables. The others come from the environment, or are defaults.
    pub fn read_with(path: impl AsRef<Path>, given: &Given) -> Result<Self, Error> {
        Self::parse(&path, &parse::read_text(path.as_ref())?, given)
    }

    /// Parses the `text` of a job file. Errors name `path`, and the job's relative paths start from its folder.
    pub fn parse(path: impl AsRef<Path>, text: &str, given: &Given) -> Result<Self, Error> {
        let root = parse::options(path.as_ref(), text)?;
        root.allow(&["source", "sink", "strict", "allow", "variables", "sql", "sources"])?;
        let query = query(&root)?;

        let mut sources = Vec::new();
        if query.is_none() {
            root.forbid(&["sources"], "needs `sql` above it, to say what becomes of them")?;
        }
        if query.is_none() || root.get("source").is_some() {
            sources.push(connector_config(&root, "source")?);
        }
        if let Some(named) = root.table("sources")? {
            for entry in named.entries() {
                sources.push(connector_config(&named, &entry.key)?);
            }
        }
        Ok(Self {
            sources,
            sink: connector_config(&root, "sink")?,
            query,
            variables: Variables::declared(&root, given)?,
            policy: Policy {
                is_strict: root.flag("strict")?.unwrap_or(false),
                allowed: root.texts("allow")?.into_iter().map(str::to_owned).collect(),
            },
        })
    }

    /// Whether the file has a variable of this `name`.
    pub fn declares(&self, name: &str) -> bool {
        self.variables.has(name)
    }

    /// The tables of the sources, and then that of the sink. Their variables are not filled in.
    pub fn configs(&self) -> impl Iterator<Item = &ConnectorConfig> {
        self.sources.iter().chain([&self.sink])
    }

    /// The names or paths of the sources' connectors, and then that of the sink's.
    pub fn connectors(&self) -> impl Iterator<Item = &Path> {
        self.configs().map(|config| &*config.connector)
    }

    /// Whether the file has `sql`.
    pub fn is_query(&self) -> bool {
        self.query.is_some()
    }

    /// The file's `sql`, in which `fill` has written the variables' values.
    pub fn sql(&self, fill: fn(&Template) -> Filled) -> Result<Option<String>, Error> {
        let Some(query) = &self.query else { return Ok(None) };
        let filled = self.variables.fill(query, &|template| Ok(fill(template)))?;
        Ok(filled.text("sql")?.map(str::to_owned))
    }

    /// A message for each placeholder that nobody has filled in. A partition called `{{ ds }}` would be replaced every night.
    pub(crate) fn placeholders(&self, configs: &[&ConnectorConfig]) -> Result<Vec<String>, Error> {
        let mut problems = Vec::new();
        for options in configs.iter().map(|config| &config.options).chain(&self.query) {
            problems.extend(placeholders::in_options(&self.variables.blank(options)?));
        }
        problems.extend(
            self.variables
                .values()
                .filter_map(|(name, value)| placeholders::in_value(name, value)),
        );
        Ok(problems)
    }
}

fn query(root: &Options) -> Result<Option<Options>, Error> {
    let Some(entry) = root.entries().iter().find(|entry| entry.key == "sql") else {
        return Ok(None);
    };
    root.required("sql")?;
    Ok(Some(root.with_entries(vec![entry.clone()])))
}

fn connector_config(parent: &Options, table: &str) -> Result<ConnectorConfig, Error> {
    let missing = || parent.invalid(table, format!("is missing: add a [{table}] table"));
    let mut options = parent.table(table)?.ok_or_else(missing)?;
    let connector = options.required("connector")?;
    let connector = if connector.contains(['/', '.']) {
        options.resolve(connector)
    } else {
        connector.into()
    };
    options.remove("connector");
    Ok(ConnectorConfig {
        table: table.to_owned(),
        connector,
        options,
    })
}
