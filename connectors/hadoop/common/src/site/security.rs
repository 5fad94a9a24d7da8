//! What a configuration says about Kerberos.

use std::fmt::Display;

use unmoor_gssapi::Login;
use unmoor_hadoop_services::{KEYTAB, PRINCIPAL};

use super::properties::Properties;

/// What is done for each message after the login. The values are the bits of RFC 4752.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    Authentication = 1,
    Integrity = 2,
    Privacy = 4,
}

impl Protection {
    /// Every protection, the weakest first.
    pub const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// How to log in to a metastore.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Security {
    pub login: Login,
    /// The server's principal, which may have `_HOST` in it.
    pub service: String,
    pub at_least: Protection,
}

impl Security {
    /// Reads how to log in from `properties`. Returns `None` if the metastore is a plain one.
    pub fn of(properties: &Properties) -> Result<Option<Self>, String> {
        let get = |key| {
            properties
                .get(&format!("metastore.{key}"))
                .or(properties.get(&format!("hive.metastore.{key}")))
        };
        if !get("sasl.enabled").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let service = get("kerberos.principal").ok_or(
            "hive.metastore.sasl.enabled is set, but not hive.metastore.kerberos.principal, such as hive/_HOST@EXAMPLE.COM",
        )?;
        let listed = properties
            .get("hadoop.rpc.protection")
            .unwrap_or(Protection::Authentication.name());
        let is_listed = |one: &Protection| {
            listed
                .split(',')
                .any(|name| name.trim().eq_ignore_ascii_case(&one.name()))
        };
        let at_least = Protection::ALL.into_iter().find(is_listed).ok_or_else(|| {
            format!("hadoop.rpc.protection is {listed}, and must be authentication, integrity or privacy")
        })?;
        Ok(Some(Self {
            login: login(properties),
            service,
            at_least,
        }))
    }

    /// This login for the server at `host:port`, whose host takes the place of `_HOST`.
    pub fn at(&self, address: &str) -> Self {
        let host = address
            .rsplit_once(':')
            .map_or(address, |(host, _)| host)
            .to_lowercase();
        Self {
            service: self.service.replace("/_HOST", &format!("/{host}")),
            ..self.clone()
        }
    }
}

pub fn login(properties: &Properties) -> Login {
    Login {
        principal: properties.get(PRINCIPAL),
        keytab: properties.get(KEYTAB),
    }
}

/// Adds to the library's words whose login it was, and what to do.
pub fn login_failure(login: &Login, cause: impl Display) -> String {
    let who = login
        .principal
        .as_ref()
        .map(|principal| format!(" as {principal}"))
        .unwrap_or_default();
    match &login.keytab {
        Some(keytab) => format!("the Kerberos login{who} with the keytab {keytab} failed: {cause}"),
        None => format!(
            "the Kerberos login{who} from the ticket cache failed: {cause} (get a ticket with `kinit`, or give `principal` and `keytab`)"
        ),
    }
}
