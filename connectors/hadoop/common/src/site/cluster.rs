//! Finds the NameNodes that a URL names, and says so in the few ways that the driver understands.

use std::collections::BTreeMap;

use super::properties::Properties;

const DEFAULT_PORT: &str = "8020";
const NAMENODES: &str = "dfs.ha.namenodes.";
const ADDRESS: &str = "dfs.namenode.rpc-address.";

/// All that decides how a client behaves. Jobs for which it is equal share one.
#[derive(PartialEq, Eq)]
pub struct Cluster {
    pub url: String,
    pub properties: BTreeMap<String, String>,
}

impl Cluster {
    /// Finds the cluster at `root`, which is a scheme and an authority. Without the latter, it is that of
    /// `fs.defaultFS`.
    pub fn find(root: &str, properties: &Properties) -> Result<Self, String> {
        let mut cluster = Self {
            url: String::new(),
            properties: properties.all(),
        };
        if let Some(method) = cluster.properties.get_mut("hadoop.security.authentication") {
            method.make_ascii_lowercase();
        }
        let url = if root.ends_with("//") {
            cluster
                .value("fs.defaultFS")?
                .ok_or("it names no host, and fs.defaultFS is not set")?
        } else {
            root.to_owned()
        };
        cluster.url = match url.split_once("://") {
            Some(("viewfs", rest)) => cluster.mount_table(rest.trim_end_matches('/'))?,
            Some(("hdfs", rest)) => cluster.hdfs(rest)?,
            // As Hadoop's first releases spelt it.
            None if !url.starts_with("file:") => cluster.hdfs(&url)?,
            _ => return Err(format!("it names no host, and fs.defaultFS is {url}")),
        };
        Ok(cluster)
    }

    /// A value that the job depends on. One that is not an address would only show as a timeout.
    fn value(&self, key: &str) -> Result<Option<String>, String> {
        match self.properties.get(key) {
            Some(value) if value.contains("${") => Err(format!("{key} is {value}, and that variable has no value")),
            value => Ok(value.cloned()),
        }
    }

    /// The name within a key, as the configuration spells it: itself, or else in another case.
    fn spelling(&self, name: &str, prefix: &str, ending: impl Fn(&str) -> bool) -> Option<String> {
        let names = self
            .properties
            .keys()
            .filter_map(|key| key.strip_prefix(prefix)?.split_at_checked(name.len()));
        let alike = names.filter(|(other, rest)| other.eq_ignore_ascii_case(name) && ending(rest));
        alike
            .max_by_key(|(other, _)| *other == name)
            .map(|(other, _)| other.to_owned())
    }

    fn mount_table(&mut self, name: &str) -> Result<String, String> {
        const TABLES: &str = "fs.viewfs.mounttable.";
        let name = if name.is_empty() { "default" } else { name };
        let name = self
            .spelling(name, TABLES, |rest| rest.starts_with(".link"))
            .unwrap_or_else(|| name.to_owned());
        let prefix = format!("{TABLES}{name}.link");
        for key in self
            .properties
            .keys()
            .filter(|key| key.starts_with(&prefix))
            .cloned()
            .collect::<Vec<_>>()
        {
            if let Some(target) = self
                .value(&key)?
                .as_deref()
                .and_then(|target| target.strip_prefix("hdfs://"))
            {
                let target = self.hdfs(target)?;
                self.properties.insert(key, target);
            }
        }
        Ok(format!("viewfs://{name}"))
    }

    /// The URL for what follows `hdfs://`.
    fn hdfs(&mut self, rest: &str) -> Result<String, String> {
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        // Hive adds the default port to a nameservice too.
        let name = authority.strip_suffix(&format!(":{DEFAULT_PORT}")).unwrap_or(authority);
        let authority = if let Some(service) = self.spelling(name, NAMENODES, str::is_empty) {
            self.tidy_namenodes(&service)?;
            service
        } else if let Some(service) = self.spelling(authority, ADDRESS, str::is_empty) {
            with_port(&self.value(&format!("{ADDRESS}{service}"))?.unwrap_or_default())
        } else if self
            .properties
            .get("dfs.nameservices")
            .is_some_and(|all| list(all).any(|one| one == authority))
        {
            return Err(format!(
                "the nameservice has neither {NAMENODES}{authority} nor {ADDRESS}{authority}"
            ));
        } else {
            with_port(authority)
        };
        Ok(format!("hdfs://{authority}{path}"))
    }

    fn tidy_namenodes(&mut self, service: &str) -> Result<(), String> {
        let key = format!("{NAMENODES}{service}");
        let mut found = Vec::new();
        for node in list(&self.value(&key)?.unwrap_or_default()) {
            let key = format!("{ADDRESS}{service}.{node}");
            if let Some(address) = self.value(&key)? {
                self.properties.insert(key, with_port(&address));
                found.push(node.to_owned());
            }
        }
        if found.is_empty() {
            return Err(format!("none of {key} has a {ADDRESS}{service}.NAME"));
        }
        self.properties.insert(key, found.join(","));
        Ok(())
    }
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

fn with_port(address: &str) -> String {
    let address = address.trim_start_matches("hdfs://").trim_end_matches('/');
    let has_port = address.contains(':') && !address.ends_with(']');
    if has_port {
        address.to_owned()
    } else {
        format!("{address}:{DEFAULT_PORT}")
    }
}
