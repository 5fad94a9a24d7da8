//! Has the driver read a connection string, and keeps its password out of the error.

use std::time::Duration;

use mongodb::options::ConnectionString;

/// Other drivers and tools write these, and the driver refuses them. Each asks for what is done anyway.
const NEEDLESS: [&str; 12] = [
    "authmechanism=default",
    "compressors=disabled",
    "compressors=none",
    "maxpoolsize=0",
    "sslinvalidhostnameallowed=false",
    "tlsallowinvalidhostnames=false",
    "tlsdisablecertificaterevocationcheck=false",
    "tlsdisablecertificaterevocationcheck=true",
    "tlsdisableocspendpointcheck=false",
    "tlsdisableocspendpointcheck=true",
    "uuidrepresentation=standard",
    "uuidrepresentation=unspecified",
];

/// The options that are true or false. Python's users write `True`, which the driver refuses.
const FLAGS: [&str; 9] = [
    "directconnection",
    "journal",
    "loadbalanced",
    "retryreads",
    "retrywrites",
    "ssl",
    "tls",
    "tlsallowinvalidcertificates",
    "tlsinsecure",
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
        // The driver would take all that follows for a part of the first option's value.
        if option.split_once(';').is_some_and(|(_, rest)| rest.contains('=')) {
            return Err("separate its options with `&`, and write `;` in a value as %3B".to_owned());
        }
        let lowercase = option.to_lowercase();
        // The driver has no use for either timeout.
        let duration = |key| lowercase.strip_prefix(key)?.parse().ok().map(Duration::from_millis);
        if let Some(given) = duration("timeoutms=") {
            timeout = Some(given);
        } else if let Some(given) = duration("sockettimeoutms=") {
            socket_timeout = Some(given);
        } else if NEEDLESS.contains(&&*lowercase) || lowercase.starts_with(NEEDLESS_PREFIX) {
            continue;
        } else if lowercase.split_once('=').is_some_and(|(key, _)| FLAGS.contains(&key)) {
            kept.push(lowercase);
        } else {
            kept.push(option.to_owned());
        }
    }
    let text = format!("{start}?{}", kept.join("&"));
    let uri = ConnectionString::parse(&text).map_err(|_| explain(&text))?;
    Ok((uri, timeout.or(socket_timeout)))
}

/// Whether the string names TLS after its login, even where the driver takes that for a part of some name or value.
pub fn mentions_tls(text: &str) -> bool {
    let is_mentioned = |part: &str| {
        let part = part.to_lowercase();
        ["tls=", "ssl=", ";tls", ";ssl"].iter().any(|wish| part.contains(wish))
    };
    is_mentioned(after_login(text)) || is_mentioned(query(text))
}

/// The part of a connection string that follows its user and password.
fn after_login(text: &str) -> &str {
    text.rsplit('@').next().unwrap_or(text)
}

fn query(text: &str) -> &str {
    text.split_once('?').map_or("", |(_, query)| query)
}

/// The driver quotes what it could not read, which after a stray `/` or `@` is the password. So it is asked again, without that.
fn explain(text: &str) -> String {
    const ADVICE: &str = "check its options, and write `:`, `/`, `?`, `#`, `@` and `%` in a password as %XX";
    let options = query(text).to_lowercase();
    if options.contains("password") || options.contains("properties") {
        return ADVICE.to_owned();
    }
    let rest = after_login(text);
    if let Some(key) = unknown_key(query(rest)) {
        return format!("the driver has no option `{key}`");
    }
    let without_login = if text.contains('@') {
        format!("mongodb://user:password@{rest}")
    } else {
        text.to_owned()
    };
    match ConnectionString::parse(without_login) {
        Err(error) => error.kind.to_string(),
        Ok(_) => ADVICE.to_owned(),
    }
}

/// The first key that the driver does not know. Its own error gives only an offset.
fn unknown_key(query: &str) -> Option<&str> {
    let is_unknown = |key: &&str| {
        ConnectionString::parse(format!("mongodb://host/?{key}=1"))
            .is_err_and(|error| error.to_string().contains("Unsupported option"))
    };
    query
        .split('&')
        .filter_map(|option| option.split_once('='))
        .map(|(key, _)| key)
        .find(is_unknown)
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
            "appName=a;tls=true",
            "w=majority;replicaSet=other",
        ] {
            assert!(parse(&format!("mongodb://h/?{query}")).is_err(), "{query}");
        }
    }

    #[test]
    fn a_flag_may_have_capitals() {
        let (uri, _) = parse("mongodb://h/?ssl=True&directConnection=FALSE&compressors=none&replicaSet=TRUE").unwrap();
        assert!(matches!(uri.tls, Some(mongodb::options::Tls::Enabled(_))));
        assert_eq!(uri.direct_connection, Some(false));
        assert_eq!(uri.replica_set.as_deref(), Some("TRUE"));
    }

    #[test]
    fn an_unknown_option_is_named() {
        let error = parse("mongodb://ann:hunter2@h/passwords?timeoutMS=5&appName=a&tsl=true").unwrap_err();
        assert_eq!(error, "the driver has no option `tsl`");
    }

    #[test]
    fn tls_is_mentioned_anywhere_but_in_the_login() {
        assert!(mentions_tls("mongodb://h/shop&tls=true"));
        assert!(mentions_tls("mongodb://ann:x@h/?appName=a,tls=true&replicaSet=a@b"));
        assert!(!mentions_tls("mongodb://ann:tls=x@h/?appName=a"));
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
            "mongodb://h/?proxyPassword=x&hunter2=1",
            "mongodb://h/?tlsCertificateKeyFilePassword=x&hunter2",
        ] {
            let Err(error) = parse(text) else {
                panic!("{text} is taken")
            };
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
