//! Has the driver read a connection string, and keeps its password out of the error.

use std::time::Duration;

use mongodb::options::ConnectionString;

/// Other drivers and tools write these, and the driver refuses them. Each asks for what is done anyway.
const NEEDLESS: [&str; 7] = [
    "authmechanism=default",
    "maxpoolsize=0",
    "tlsallowinvalidhostnames=false",
    "tlsdisablecertificaterevocationcheck=true",
    "tlsdisableocspendpointcheck=true",
    "uuidrepresentation=standard",
    "uuidrepresentation=unspecified",
];

/// Studio 3T keeps its own settings in the string, under keys that start so.
const NEEDLESS_PREFIX: &str = "3t.";

/// Returns the string as the driver has read it, and its wait for each answer, in which zero is no limit.
pub fn parse(text: &str) -> Result<(ConnectionString, Option<Duration>), String> {
    let (start, query) = text.split_once('?').unwrap_or((text, ""));
    let mut timeout = None;
    let mut socket_timeout = None;
    let mut kept = Vec::new();
    for option in query.split('&').filter(|option| !option.is_empty()) {
        let lowercase = option.to_lowercase();
        // The driver has no use for either timeout.
        let duration = |key| lowercase.strip_prefix(key)?.parse().ok().map(Duration::from_millis);
        if let Some(given) = duration("timeoutms=") {
            timeout = Some(given);
        } else if let Some(given) = duration("sockettimeoutms=") {
            socket_timeout = Some(given);
        } else if !NEEDLESS.contains(&&*lowercase) && !lowercase.starts_with(NEEDLESS_PREFIX) {
            kept.push(option);
        }
    }
    let text = format!("{start}?{}", kept.join("&"));
    let uri = ConnectionString::parse(&text).map_err(|_| explain(&text))?;
    Ok((uri, timeout.or(socket_timeout)))
}

/// The part of a connection string that follows its user and password.
pub fn after_login(text: &str) -> &str {
    text.rsplit('@').next().unwrap_or(text)
}

/// The driver quotes what it could not read, which after a stray `/` or `@` is the password. So it is asked again, without that.
fn explain(text: &str) -> String {
    let rest = after_login(text);
    let without_login = if text.contains('@') {
        format!("mongodb://user:password@{rest}")
    } else {
        text.to_owned()
    };
    let has_secret_option = ["password", "properties"]
        .iter()
        .any(|word| text.to_lowercase().contains(word));
    match ConnectionString::parse(without_login) {
        Err(error) if !has_secret_option => error.kind.to_string(),
        _ => "check its options, and write `:`, `/`, `?`, `#`, `@` and `%` in a password as %XX".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_other_tools_add_is_taken_and_any_other_unknown_option_is_refused() {
        let added = "mongodb://h/?uuidRepresentation=standard&authMechanism=DEFAULT&3t.uriVersion=3&appName=a&";
        assert_eq!(parse(added).unwrap().0.app_name.as_deref(), Some("a"));
        for query in [
            "tsl=true",
            "tls",
            "tls=maybe",
            "tls=true&tls=false",
            "timeoutMS=soon",
            "proxyHost=p",
        ] {
            assert!(parse(&format!("mongodb://h/?{query}")).is_err(), "{query}");
        }
    }

    #[test]
    fn timeout_ms_outranks_socket_timeout_ms_in_either_order() {
        for query in [
            "timeoutMS=5&socketTimeoutMS=9",
            "socketTimeoutMS=9&timeoutMS=5",
            "socketTimeoutMS=5",
        ] {
            assert_eq!(
                parse(&format!("mongodb://h?{query}")).unwrap().1,
                Some(Duration::from_millis(5))
            );
        }
    }

    #[test]
    fn no_error_quotes_a_password() {
        for text in [
            "mongodb://ann:hunter2@h/?tls=maybe",
            "mongodb://ann:hunter2/x@h",
            "mongodb://ann:x@hunter2@h",
            "mongodb://ann:x?hunter2=1@h",
            "mongodb://h/?tlsCertificateKeyFilePassword=x&hunter2",
        ] {
            let Err(error) = parse(text) else {
                panic!("{text} is taken")
            };
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
