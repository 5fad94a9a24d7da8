//! Job files. The job takes `connector` from each table, and passes the rest on to that connector unread.

pub(crate) mod parse;
mod placeholders;
mod tables;
mod variables;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tables::{Overrides, Selected, overridden};
use unmoor_records::{Error, Filled, Options, Template};
pub(crate) use variables::Filler;
pub use variables::Given;
use variables::{Environment, Variables};

use crate::clients::ConnectorConfig;
use crate::confinement::Confinement;
use crate::reporter::Policy;

/// A job file: a source and a sink, or a query over any sources and a sink. It can be run any number of times.
#[derive(Clone)]
pub struct Job {
    pub(crate) sources: Vec<ConnectorConfig>,
    pub(crate) sink: ConnectorConfig,
    /// For a query, the top of the file with only its `sql`.
    pub(crate) query: Option<Options>,
    pub(crate) variables: Variables,
    /// If the file is for many tables, and this is not yet the job of one.
    pub(crate) overrides: Option<Overrides>,
    /// If this is the job of one of them.
    pub(crate) table: Option<Selected>,
    pub(crate) confinement: Option<Arc<Confinement>>,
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
        Self::parse(&path, &Self::read_text(&path)?, given)
    }

    /// The text of the job file at `path`, or of the standard input if that is `-`.
    pub fn read_text(path: impl AsRef<Path>) -> Result<String, Error> {
        parse::read_text(path.as_ref())
    }

    /// The text of a job file that has these `bytes`. Errors name `path`.
    pub fn decode(path: impl AsRef<Path>, bytes: &[u8]) -> Result<String, Error> {
        parse::decode(path.as_ref(), bytes)
    }

    /// Parses the `text` of a job file. Errors name `path`, and the job's relative paths start from its folder.
    pub fn parse(path: impl AsRef<Path>, text: &str, given: &Given) -> Result<Self, Error> {
        Self::new(path.as_ref(), text, given, &Environment::Own)
    }

    /// Parses a job file that somebody else has sent, and that gets no more of this process than `confinement` has.
    pub fn parse_confined(
        path: impl AsRef<Path>,
        text: &str,
        given: &Given,
        confinement: Confinement,
    ) -> Result<Self, Error> {
        let mut job = Self::new(path.as_ref(), text, given, &Environment::Only(&confinement.environment))?;
        for config in job.sources.iter_mut().chain([&mut job.sink]) {
            if !is_connectors_name(&config.connector) {
                config.connector = confinement.allowed_library(&config.connector)?;
            }
        }
        job.confinement = Some(Arc::new(confinement));
        Ok(job)
    }

    /// Parses a job file that another process is to run. A variable may lack its value, since that process may have one.
    #[doc(hidden)]
    pub fn parse_to_send(path: impl AsRef<Path>, text: &str, given: &Given) -> Result<Self, Error> {
        Self::new(path.as_ref(), text, given, &Environment::Partial)
    }

    fn new(path: &Path, text: &str, given: &Given, environment: &Environment<'_>) -> Result<Self, Error> {
        let root = parse::options(path, text)?;
        root.allow(&[
            "source",
            "sink",
            "strict",
            "allow",
            "variables",
            "tables",
            "sql",
            "sources",
        ])?;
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
        let sink = connector_config(&root, "sink")?;
        let mut variables = Variables::declared(&root, given, environment)?;
        let overrides = if variables::mentions_the_table(&sink.options) {
            root.forbid(
                &["sql"],
                "cannot apply with `${source.table}`, which makes a job of each table",
            )?;
            // The source is asked for its tables before any has a name.
            variables.set_table("table");
            Some(Overrides::parse(&root)?)
        } else {
            root.forbid(&["tables"], "applies only to a file whose [sink] has `${source.table}`")?;
            None
        };
        Ok(Self {
            sources,
            sink,
            query,
            variables,
            overrides,
            table: None,
            confinement: None,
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

    /// The names of the environment variables that it may read: its own variables, and the value of each option whose key ends in `_env`.
    pub fn environment_names(&self) -> BTreeSet<String> {
        let mut names: BTreeSet<_> = self.variables.declared_names().map(str::to_owned).collect();
        let usual = self.configs().map(|config| &config.options);
        for options in usual.chain(self.overrides.iter().flat_map(Overrides::options)) {
            // What cannot be filled in fails the job when it runs.
            let filled = self.variables.fill(options, &|template| Ok(template.as_text()));
            let entries = filled.iter().flat_map(Options::entries);
            let naming = entries.filter(|entry| entry.key.ends_with("_env"));
            names.extend(naming.filter_map(|entry| entry.value.spelling()));
        }
        names
    }

    /// Whether the file is for many tables. It cannot be run itself then, but each of its [`tables`](Self::tables) can.
    pub fn has_tables(&self) -> bool {
        self.overrides.is_some()
    }

    /// For one of a file's [`tables`](Self::tables), the name that the table has at its source.
    pub fn source_table(&self) -> Option<&str> {
        self.table.as_ref().map(|table| &*table.name)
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

    pub(crate) fn of_table(&self, table: Selected) -> Self {
        let mut job = Self {
            sources: self.sources.clone(),
            sink: self.sink.clone(),
            query: None,
            variables: self.variables.clone(),
            overrides: None,
            table: None,
            confinement: self.confinement.clone(),
            policy: self.policy.clone(),
        };
        job.variables.set_table(&table.safe_name);
        if let Some(own) = &table.own_settings {
            for (config, own) in [(&mut job.sources[0], &own.source), (&mut job.sink, &own.sink)] {
                config.options = overridden(&config.options, own.as_ref().map_or(&[], Options::entries));
            }
            job.policy.allowed.extend(own.allowed.iter().cloned());
        }
        job.table = Some(table);
        job
    }
}

/// It shows no value, since any may be secret.
impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("sources", &self.sources)
            .field("sink", &self.sink)
            .field("variables", &self.variables)
            .field("source_table", &self.source_table())
            .finish_non_exhaustive()
    }
}

/// The engine takes anything else for a path.
fn is_connectors_name(connector: &Path) -> bool {
    let is_in_a_name = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    connector.to_string_lossy().chars().all(is_in_a_name)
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
