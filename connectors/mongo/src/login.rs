//! How to reach a server. It holds a password, so it is neither `Debug` nor `Display`.

use std::time::Duration;

use mongodb::error::{Error as DriverError, ErrorKind};
use mongodb::options::{
    ClientOptions, ConnectionString, HostInfo, ReadConcernLevel, ReadPreference, ServerMonitoringMode, Tls,
};
use unmoor_records::{Error, Options, Supervisor};

use crate::uri;

/// How long to look for a server, unless the URI says.
const SELECTION_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq)]
pub struct Login {
    uri: ConnectionString,
    /// The wait for each answer, if the URI has one. Zero is no limit.
    pub timeout: Option<Duration>,
}

impl Login {
    pub fn parse(options: &Options, supervisor: &impl Supervisor) -> Result<Self, Error> {
        let text = options.required("uri")?.trim();
        let invalid = |cause| options.invalid("uri", format!("is not a valid connection string: {cause}"));
        let (mut uri, timeout) = uri::parse(text).map_err(invalid)?;
        // `user:12/34@host` would otherwise be read as port 12 of a host called `user`.
        if text.contains('@')
            && uri
                .credential
                .as_ref()
                .is_none_or(|credential| credential.username.is_none())
        {
            return Err(options.invalid(
                "uri",
                "has an `@` and no user: write `/`, `?` and `@` in a password or option as %XX",
            ));
        }

        if let Some(variable) = options.text("password_env")? {
            let credential = uri
                .credential
                .as_mut()
                .filter(|credential| credential.password.is_none());
            let credential = credential
                .ok_or_else(|| options.invalid("password_env", "needs a `uri` with a user and no password"))?;
            let password = supervisor.variable(variable);
            credential.password =
                Some(password.ok_or_else(|| options.invalid("password_env", "names a variable that is not set"))?);
        }
        // A wrong sign makes it a part of the database's name, or of another option's value. A name in DNS turns TLS on by itself.
        if uri::mentions_tls(text) && uri.tls.is_none() && !text.starts_with("mongodb+srv:") {
            let problem = "has `tls` or `ssl` in a wrong place, which does not turn TLS on: \
                           add `tls=true`, or `tls=false` to connect in the clear";
            return Err(options.invalid("uri", problem));
        }
        if uri.uuid_representation.is_some() && options.get("legacy_uuid").is_none() {
            return Err(options.invalid(
                "uri",
                "has a `uuidRepresentation`, which changes no value: set `legacy_uuid`",
            ));
        }
        if let Some(Tls::Enabled(tls)) = &mut uri.tls {
            for path in [&mut tls.ca_file_path, &mut tls.cert_key_file_path]
                .into_iter()
                .flatten()
            {
                *path = options.resolve(&path.to_string_lossy());
                if !path.is_file() {
                    return Err(options.invalid(
                        "uri",
                        format!("names the certificate {}, which is not a file", path.display()),
                    ));
                }
            }
        }
        Ok(Self { uri, timeout })
    }

    pub fn default_database(&self) -> Option<String> {
        self.uri.default_database.clone()
    }

    /// Whether reads may go to any of several members.
    pub fn reads_secondaries(&self) -> bool {
        let prefers_others = self
            .uri
            .read_preference
            .as_ref()
            .is_some_and(|choice| *choice != ReadPreference::Primary);
        prefers_others && self.uri.direct_connection != Some(true)
    }

    /// Whether reads see only what a majority has. They do unless the URI's `readConcernLevel` says otherwise.
    pub fn reads_majority(&self) -> bool {
        self.uri
            .read_concern
            .as_ref()
            .is_none_or(|concern| concern.level == ReadConcernLevel::Majority)
    }

    /// The servers that the URI names.
    pub fn hosts(&self) -> Vec<String> {
        match &self.uri.host_info {
            HostInfo::HostIdentifiers(addresses) => addresses.iter().map(ToString::to_string).collect(),
            HostInfo::DnsRecord(name) => vec![name.clone()],
            _ => Vec::new(),
        }
    }

    pub async fn client_options(&self) -> mongodb::error::Result<ClientOptions> {
        let mut options = ClientOptions::parse(self.uri.clone()).await?;
        options.server_selection_timeout.get_or_insert(SELECTION_TIMEOUT);
        // Streaming takes a further connection to each server, which a small job has to wait for.
        options.server_monitoring_mode.get_or_insert(ServerMonitoringMode::Poll);
        options.app_name.get_or_insert_with(|| "unmoor".to_owned());
        Ok(options)
    }

    /// A server gives the same answer to a wrong password, and to a user that it keeps in another database.
    fn advice_on_logins(&self) -> String {
        let chosen = self
            .uri
            .credential
            .as_ref()
            .and_then(|credential| credential.source.as_ref());
        let source = chosen
            .or(self.uri.default_database.as_ref())
            .map_or("admin", String::as_str);
        let example = if source == "admin" {
            ""
        } else {
            ", as with `?authSource=admin`"
        };
        format!(
            "; the user was looked for in the database `{source}`. If the password is right, have `authSource` in `uri` name \
             the database that the user was created in{example}"
        )
    }

    /// The driver's error, without the password even if the driver or a server has quoted it.
    pub fn explain(&self, error: &DriverError) -> String {
        let quoted = match &*error.kind {
            ErrorKind::ServerSelection { message, .. } => message.clone(),
            kind => kind.to_string(),
        };
        let credential = self.uri.credential.as_ref();
        let quoted = match credential.and_then(|credential| credential.password.as_deref()) {
            Some(password) if !password.is_empty() => quoted.replace(password, "***"),
            _ => quoted,
        };
        // A gap in our own words would give the password away.
        match &*error.kind {
            ErrorKind::ServerSelection { .. } => format!("no server could be reached: {quoted}"),
            ErrorKind::Authentication { .. } => quoted + &self.advice_on_logins(),
            _ => quoted,
        }
    }
}
