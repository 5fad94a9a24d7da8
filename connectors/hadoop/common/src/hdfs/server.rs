//! One job's way to a NameNode.

use std::sync::Arc;
use std::time::Duration;

use hdfs_native::Client;
use unmoor_gssapi::Login;
use unmoor_records::Error;

use super::client::{self, describe};
use crate::runtime;
use crate::site::{Cluster, NewFiles, Site, login};

#[derive(Clone)]
pub struct Hdfs {
    cluster: Arc<Cluster>,
    root: String,
    pub(super) new_files: NewFiles,
    /// The Kerberos login, or `None` without Kerberos.
    login: Option<Login>,
    timeout: Duration,
}

impl Hdfs {
    pub fn open(root: &str, site: &Site) -> Result<Self, Error> {
        let invalid = |problem| Error::Invalid(format!("cannot use {root}: {problem}"));
        let properties = site.properties(&["core-site.xml", "hdfs-site.xml"]).map_err(invalid)?;
        let cluster = Cluster::find(root, &properties).map_err(invalid)?;
        let new_files = NewFiles::of(&properties).map_err(invalid)?;
        let is_secured = cluster
            .properties
            .get("hadoop.security.authentication")
            .is_some_and(|how| how == "kerberos");
        let login = is_secured.then(|| login(&properties));
        runtime::handle()?;
        let (cluster, _) = client::shared(&Arc::new(cluster), login.as_ref()).map_err(invalid)?;
        Ok(Self {
            cluster,
            root: root.to_owned(),
            new_files,
            login,
            timeout: site.timeout,
        })
    }

    pub(super) fn client(&self) -> Result<Client, String> {
        client::shared(&self.cluster, self.login.as_ref()).map(|(_, client)| client)
    }

    /// Whether the job's own configuration asks for a trash. The NameNode may ask for one too.
    pub(super) fn wants_trash(&self) -> bool {
        self.cluster
            .properties
            .get("fs.trash.interval")
            .is_some_and(|minutes| minutes.parse().is_ok_and(|minutes: f64| minutes > 0.0))
    }

    pub(super) fn ask<T>(
        &self,
        action: &str,
        path: &str,
        request: impl AsyncFnOnce(&Client) -> hdfs_native::Result<T>,
    ) -> Result<T, Error> {
        let answer = self.client().and_then(|client| {
            runtime::wait(self.timeout, async {
                request(&client)
                    .await
                    .map_err(|error| describe(error, self.login.as_ref()))
            })
        });
        answer.map_err(|problem| {
            let is_silent = problem.starts_with("no answer") || problem.contains("listener disconnected");
            if is_silent {
                client::forget(&self.cluster);
            }
            // A secured NameNode refuses a plain request, and may hang up before the driver has read why.
            let may_want_kerberos = is_silent || problem.contains("SIMPLE authentication is not enabled");
            let hint = if may_want_kerberos && self.login.is_none() {
                "; if it uses Kerberos, give `principal`, or a `conf_dir` that says so"
            } else {
                ""
            };
            self.failure(action, path, &format!("{problem}{hint}"))
        })
    }

    pub(super) fn failure(&self, action: &str, path: &str, problem: &str) -> Error {
        Error::failed(format!("cannot {action} {}{path}: {problem}", self.root))
    }
}
