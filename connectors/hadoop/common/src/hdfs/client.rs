//! Clients that outlive the jobs that first asked for them.

use std::sync::{Arc, Mutex};

use hdfs_native::{Client, ClientBuilder, HdfsError};
use unmoor_gssapi::Login;
use unmoor_records::Error;

use crate::lock::lock;
use crate::runtime;
use crate::site::{Cluster, login_failure};

unmoor_spi::lazy! {
    static HDFS_CLIENTS: Mutex<Vec<(Arc<Cluster>, Client)>> = Mutex::default();
}

/// The client that jobs with this configuration share. Also returns the configuration that they share.
pub fn shared(cluster: &Arc<Cluster>, login: Option<&Login>) -> Result<(Arc<Cluster>, Client), String> {
    let clients = HDFS_CLIENTS.get();
    let mut clients = lock(&clients);
    if let Some(known) = clients.iter().find(|(other, _)| other == cluster) {
        return Ok(known.clone());
    }
    let client = connect(cluster, login)
        .map_err(|error| error.to_string())?
        .map_err(|error| describe(error, login))?;
    clients.push((cluster.clone(), client.clone()));
    Ok((cluster.clone(), client))
}

/// Has the next request connect anew. The driver would wait on a silent connection for ever.
pub fn forget(cluster: &Arc<Cluster>) {
    let _gone: Vec<_> = lock(&HDFS_CLIENTS.get())
        .extract_if(.., |(other, _)| other == cluster)
        .collect();
}

fn connect(cluster: &Cluster, login: Option<&Login>) -> Result<hdfs_native::Result<Client>, Error> {
    let runtime = runtime::handle()?;
    let _within = runtime.enter();
    let mut builder = ClientBuilder::new()
        .with_url(&cluster.url)
        .with_config(cluster.properties.clone())
        // No folder, so that the driver reads no file by its own rules.
        .with_config_dir("/dev/null")
        .with_io_runtime(runtime.clone());
    if let Some(principal) = login.and_then(|login| login.principal.as_ref()) {
        builder = builder.with_kerberos_principal(principal);
    }
    if let Some((keytab, cache)) = login.and_then(|login| login.keytab.as_ref().zip(login.private_cache())) {
        builder = builder.with_kerberos_keytab(keytab).with_kerberos_cache(cache);
    }
    Ok(builder.build())
}

pub fn describe(error: HdfsError, login: Option<&Login>) -> String {
    match (error.to_string(), error, login) {
        // The first status is of no use to anyone.
        (_, HdfsError::GSSAPIError(_, _, statuses), Some(login)) => {
            login_failure(login, statuses.split_once(": ").map_or(&*statuses, |(_, minor)| minor))
        }
        // The driver keeps to itself why it had no credential, so the library is asked again.
        (text, HdfsError::NoSASLMechanism, Some(login)) => match login.name() {
            Err(cause) => login_failure(login, cause),
            Ok(_) => login_failure(login, text),
        },
        (text, ..) if text.contains("SIMPLE authentication is disabled by the client") => {
            "the NameNode does not use Kerberos, and the job's configuration asks for Kerberos or for a protection that needs it \
             (`principal`, hadoop.security.authentication, hadoop.rpc.protection)"
                .to_owned()
        }
        (text, ..) if text.contains("encryption zone") => {
            "it is in an encryption zone, and those are not supported".to_owned()
        }
        // The rest is a Java stack trace.
        (text, ..) => text.lines().next().unwrap_or_default().to_owned(),
    }
}
