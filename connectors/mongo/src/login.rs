//! How to reach a server. It holds a password, so it is neither `Debug` nor `Display`.

use std::time::Duration;

use mongodb::error::{Error as DriverError, ErrorKind};
use mongodb::options::{ClientOptions, ConnectionString, HostInfo, ReadConcernLevel, ReadPreference, Tls};
use unmoor_records::{Error, Options};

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
    pub fn parse(options: &Options, warnings: &mut Vec<String>) -> Result<Self, Error> {
        const ESCAPE: &str = "write `:`, `/`, `?`, `#`, `@` and `%` in a password as %XX";
        let text = options.required("uri")?.trim();
        let invalid = |cause: String| options.invalid("uri", format!("is not a valid connection string: {cause}"));
        let sorted = uri::sort(text).map_err(|cause| invalid(format!("{cause}; {ESCAPE}")))?;
        let mut uri = ConnectionString::parse(&sorted.text).map_err(|error| {
            // The driver quotes what it could not read, which after a stray `/` or `@` is the password.
            let may_be_secret = text.contains('@') || text.to_lowercase().contains("password");
            invalid(match (sorted.kept.iter().find(|pair| !pair.is_valid()), may_be_secret) {
                (Some(pair), _) => format!("{} has a wrong value, or is not supported", pair.label),
                (None, true) => format!("check its options, and {ESCAPE}"),
                (None, false) => error.kind.to_string(),
            })
        })?;
        // `user:12/34@host` would otherwise be read as port 12 of a host called `user`.
        if text.contains('@') && uri.credential.as_ref().is_none_or(|credential| credential.username.is_none()) {
            return Err(
                options.invalid("uri", "has an `@` and no user: write `/`, `?` and `@` in a password or option as %XX")
            );
        }

        if let Some(variable) = options.text("password_env")? {
            let credential = uri.credential.as_mut().filter(|credential| credential.password.is_none());
            let credential = credential
                .ok_or_else(|| options.invalid("password_env", "needs a `uri` with a user and no password"))?;
            credential.password = Some(
                std::env::var(variable)
                    .map_err(|_| options.invalid("password_env", "names a variable that is not set"))?,
            );
        }
        // A name in DNS turns TLS on by itself.
        if uri.tls.is_none()
            && !text.starts_with("mongodb+srv:")
            && let Some(doubt) = &sorted.about_tls
        {
            return Err(options.invalid(
                "uri",
                format!(
                    "has {doubt}, which does not turn TLS on: add `tls=true`, or `tls=false` to connect in the clear"
                ),
            ));
        }
        if let Some(Tls::Enabled(tls)) = &mut uri.tls {
            for path in [&mut tls.ca_file_path, &mut tls.cert_key_file_path].into_iter().flatten() {
                *path = options.resolve(&path.to_string_lossy());
                if !path.is_file() {
                    return Err(options
                        .invalid("uri", format!("names the certificate {}, which is not a file", path.display())));
                }
            }
        }
        warnings.extend(sorted.warnings.iter().map(|warning| options.invalid("uri", warning).to_string()));
        Ok(Self { uri, timeout: sorted.timeout })
    }

    pub fn default_database(&self) -> Option<String> {
        self.uri.default_database.clone()
    }

    /// Whether its reads may go to any of several members.
    pub fn reads_secondaries(&self) -> bool {
        let prefers_others = self.uri.read_preference.as_ref().is_some_and(|choice| *choice != ReadPreference::Primary);
        prefers_others && self.uri.direct_connection != Some(true)
    }

    /// It does unless its `readConcernLevel` says otherwise.
    pub fn reads_majority(&self) -> bool {
        self.uri.read_concern.as_ref().is_none_or(|concern| concern.level == ReadConcernLevel::Majority)
    }

    /// The servers that it names.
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
        options.app_name.get_or_insert_with(|| "unmoor".to_owned());
        Ok(options)
    }

    /// The driver's error, without the password even if the driver or a server has quoted it.
    pub fn explain(&self, error: &DriverError) -> String {
        let message = match &*error.kind {
            ErrorKind::ServerSelection { message, .. } => format!("no server could be reached: {message}"),
            kind => kind.to_string(),
        };
        match self.uri.credential.as_ref().and_then(|credential| credential.password.as_deref()) {
            Some(password) if !password.is_empty() => message.replace(password, "***"),
            _ => message,
        }
    }
}
