//! Sorts a connection string's options as the URI options specification asks.
//!
//! The driver refuses an option that it does not know, where the specification has it ignored with
//! a warning. So it gets only those that it can use.

use std::time::Duration;

use mongodb::options::ConnectionString;

/// Without these, the job would reach its server less safely, or as someone else. They go to the
/// driver even if it will refuse them.
const ESSENTIAL: [&str; 14] = [
    "authmechanism",
    "authmechanismproperties",
    "authsource",
    "proxyhost",
    "proxypassword",
    "proxyport",
    "proxyusername",
    "ssl",
    "tls",
    "tlsallowinvalidcertificates",
    "tlscafile",
    "tlscertificatekeyfile",
    "tlscertificatekeyfilepassword",
    "tlsinsecure",
];

/// What other drivers call them.
const ALIASES: [(&str, &str); 3] =
    [("ssl_ca_certs", "tlscafile"), ("sslcertificateauthorityfile", "tlscafile"), ("sslcafile", "tlscafile")];

/// The pairs that the specification forbids, whatever their values.
const CONFLICTS: [[&str; 2]; 7] = [
    ["tlsInsecure", "tlsAllowInvalidCertificates"],
    ["tlsInsecure", "tlsAllowInvalidHostnames"],
    ["tlsInsecure", "tlsDisableOCSPEndpointCheck"],
    ["tlsInsecure", "tlsDisableCertificateRevocationCheck"],
    ["tlsAllowInvalidCertificates", "tlsDisableOCSPEndpointCheck"],
    ["tlsAllowInvalidCertificates", "tlsDisableCertificateRevocationCheck"],
    ["tlsDisableOCSPEndpointCheck", "tlsDisableCertificateRevocationCheck"],
];

#[derive(Default)]
pub struct Sorted {
    /// The string for the driver.
    pub text: String,
    /// From `timeoutMS` or `socketTimeoutMS`. Zero is no limit.
    pub timeout: Option<Duration>,
    pub warnings: Vec<String>,
    /// What looks like a wish for TLS, as a message may name it.
    pub about_tls: Option<String>,
    /// Those that the driver has, each as it may be named in a message.
    pub kept: Vec<Pair>,
}

pub struct Pair {
    /// In lower case.
    key: String,
    value: String,
    pub label: String,
}

impl Pair {
    fn may_ask_for_tls(&self) -> bool {
        let key = self.key.as_str();
        let has_word =
            ["tls", "ssl", "tsl", "cert", "cafile", "encrypt", "secure"].iter().any(|word| key.contains(word));
        let is_its_value = ["tls", "ssl"].iter().any(|name| self.value.eq_ignore_ascii_case(name)) && !self.is_valid();
        has_word || is_its_value || ["tls", "ssl"].iter().any(|name| strsim::osa_distance(key, name) == 1)
    }

    /// Whether the driver takes it, as far as that does not depend on other options.
    pub fn is_valid(&self) -> bool {
        let context = match self.key.as_str() {
            "maxstalenessseconds" | "readpreferencetags" => "readPreference=nearest&",
            _ => "",
        };
        let scheme = if self.key.starts_with("srv") { "mongodb+srv" } else { "mongodb" };
        let user = if self.value == "MONGODB-X509" { "" } else { "u:p@" };
        ConnectionString::parse(format!("{scheme}://{user}a.b.invalid/?{context}{}={}", self.key, self.value)).is_ok()
    }
}

/// No message quotes a value, which may be secret.
pub fn sort(text: &str) -> Result<Sorted, String> {
    let (start, query) = text.split_once('?').unwrap_or((text, ""));
    let mut sorted = Sorted::default();
    let pairs = split(query, &mut sorted.warnings)?;
    let has = |key: &&str| pairs.iter().any(|pair| pair.key.eq_ignore_ascii_case(key));
    if let Some([a, b]) = CONFLICTS.iter().find(|both| both.iter().all(has)) {
        return Err(format!("`{a}` and `{b}` cannot both be given"));
    }
    sorted.about_tls = pairs.iter().find(|pair| pair.may_ask_for_tls()).map(|pair| pair.label.clone());
    // A wrong sign makes it a part of the database's name, or of another option's value.
    let after_login = text.rsplit('@').next().unwrap_or(text).to_lowercase();
    if ["tls=", "ssl=", ";tls", ";ssl"].iter().any(|wish| after_login.contains(wish)) {
        sorted.about_tls.get_or_insert_with(|| "`tls` or `ssl` in a wrong place".to_owned());
    }
    pairs.into_iter().for_each(|pair| sorted.add(pair));
    let options: Vec<_> = sorted.kept.iter().map(|Pair { key, value, .. }| format!("{key}={value}")).collect();
    sorted.text = format!("{start}?{}", options.join("&"));
    Ok(sorted)
}

/// Of two options with one key, the later stays.
fn split(query: &str, warnings: &mut Vec<String>) -> Result<Vec<Pair>, String> {
    // `&amp;` is how a string comes out of an XML file, and older drivers took `;` for `&`.
    let query = query.replace("&amp;", "&");
    let by_semicolon =
        |part| str::split(part, if str::split(part, ';').all(|pair| pair.contains('=')) { ';' } else { '&' });
    let parts: Vec<_> = query.split('&').flat_map(by_semicolon).filter(|part| !part.is_empty()).collect();
    let mut pairs = Vec::<Pair>::new();
    for (at, part) in parts.iter().enumerate() {
        let (spelt, value) = part.split_once('=').ok_or_else(|| format!("option {} has no `=`", at + 1))?;
        let key = spelt.trim().to_ascii_lowercase();
        let key = ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, key)| (*key).to_owned());
        // What stands before an `@`, or after a secret, may be the rest of a password that was not escaped.
        let may_be_secret = parts[at..].iter().any(|part| part.contains('@'))
            || pairs.iter().any(|pair| pair.key.contains("pass") || pair.key.ends_with("properties"));
        let is_named = !may_be_secret || ESSENTIAL.contains(&key.as_str());
        let label = if is_named { format!("option `{spelt}`") } else { format!("option {}", at + 1) };
        let is_flag = ["True", "False", "TRUE", "FALSE"].contains(&value);
        let value = if is_flag { value.to_lowercase() } else { value.to_owned() };
        if let Some(before) = pairs.iter().position(|pair| pair.key == key && key != "readpreferencetags")
            && pairs.remove(before).value != value
        {
            if ["tls", "ssl"].contains(&key.as_str()) {
                return Err(format!("{label} is given twice, with different values"));
            }
            warnings.push(format!("has {label} twice, and the later one counts"));
        }
        pairs.push(Pair { key, value, label });
    }
    Ok(pairs)
}

impl Sorted {
    fn add(&mut self, mut pair: Pair) {
        let why = match (pair.key.as_str(), pair.value.as_str()) {
            // These ask for what is done anyway.
            ("authmechanism", "DEFAULT")
            | ("maxpoolsize" | "connecttimeoutms", "0")
            | ("tlsallowinvalidhostnames" | "sslinvalidhostnameallowed", "false")
            | ("tlsdisableocspendpointcheck" | "tlsdisablecertificaterevocationcheck", "true" | "false")
            | ("uuidrepresentation", "standard" | "unspecified" | "STANDARD") => return,
            ("timeoutms" | "sockettimeoutms", millis) if millis.parse::<u64>().is_ok() => {
                if pair.key == "timeoutms" || self.timeout.is_none() {
                    self.timeout = millis.parse().ok().map(Duration::from_millis);
                }
                return;
            }
            ("tlsallowinvalidhostnames" | "sslinvalidhostnameallowed", _) => {
                "a host's name is checked whenever its certificate is"
            }
            ("uuidrepresentation", _) => {
                "UUIDs of subtype 3 are read as binary data, unless `legacy_uuid` names their byte order"
            }
            ("compressors", names) => {
                let names = names.replace("%2C", ",");
                let (known, unknown): (Vec<_>, Vec<_>) =
                    names.split(',').partition(|name| ["snappy", "zlib", "zstd"].contains(name));
                if unknown.iter().any(|name| !["", "none", "disabled"].contains(name)) {
                    self.warnings
                        .push("has a compressor other than snappy, zlib and zstd, which is ignored".to_owned());
                }
                pair.value = known.join(",");
                return self.kept.extend(Some(pair).filter(|pair| !pair.value.is_empty()));
            }
            // The driver finds fault with these only when it connects.
            ("heartbeatfrequencyms", millis) if millis.parse().is_ok_and(|millis: u64| millis < 500) => {
                "it is below 500"
            }
            ("tls" | "ssl" | "tlsinsecure" | "tlsallowinvalidcertificates", "") => "it has no value",
            ("maxconnecting", "0") => "it must be positive",
            (key, _) if ESSENTIAL.contains(&key) || pair.is_valid() => {
                return self.kept.push(pair);
            }
            _ => "the driver does not know it, or its value",
        };
        self.warnings.push(format!("has {}, which is ignored: {why}", pair.label));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(query: &str) -> (String, Vec<String>) {
        let sorted = sort(&format!("mongodb://h/?{query}")).unwrap();
        (sorted.text.replace("mongodb://h/?", ""), sorted.warnings)
    }

    #[test]
    fn the_driver_gets_what_it_can_use() {
        for (query, expected, warning) in [
            ("compressors=zstd,zlib&TLS=True&", "compressors=zstd,zlib&tls=true", None),
            ("tls=true&amp;w=1", "tls=true&w=1", None),
            ("w=1&replicaSet=rs;ssl=true", "w=1&replicaset=rs&ssl=true", None),
            ("maxStalenessSeconds=soon", "", Some("is ignored")),
            ("tls=", "", Some("no value")),
            ("appName=a;b", "appname=a;b", None),
            ("uuidRepresentation=standard&authMechanism=DEFAULT&maxPoolSize=0&socketTimeoutMS=0", "", None),
            ("ssl_ca_certs=ca.pem&tlsAllowInvalidHostnames=false", "tlscafile=ca.pem", None),
            ("readPreferenceTags=a:b&readPreferenceTags=", "readpreferencetags=a:b&readpreferencetags=", None),
            ("compressors=lz4,snappy", "compressors=snappy", Some("a compressor other than")),
            ("3t.uriVersion=3&w=1", "w=1", Some("`3t.uriVersion`, which is ignored")),
            ("maxPoolSize=many", "", Some("`maxPoolSize`, which is ignored")),
            ("w=1&w=2", "w=2", Some("`w` twice")),
            ("tlsAllowInvalidHostnames=true", "", Some("name is checked")),
            ("hunter2=x@host/", "", Some("has option 1, which")),
        ] {
            let (text, warnings) = sorted(query);
            assert_eq!((&*text, warnings.len()), (expected, usize::from(warning.is_some())), "{query}: {warnings:?}");
            assert!(warning.is_none_or(|part| warnings[0].contains(part)), "{warnings:?}");
        }
    }

    #[test]
    fn timeout_ms_outranks_socket_timeout_ms_in_either_order() {
        for query in ["timeoutMS=5&socketTimeoutMS=9", "socketTimeoutMS=9&timeoutMS=5"] {
            assert_eq!(sort(&format!("mongodb://h?{query}")).unwrap().timeout, Some(Duration::from_millis(5)));
        }
    }

    #[test]
    fn what_leaves_safety_in_doubt_is_refused() {
        for query in ["tls", "tls=true&tls=false", "tlsInsecure=false&tlsAllowInvalidHostnames=false"] {
            assert!(sort(&format!("mongodb://h/?{query}")).is_err(), "{query}");
        }
        assert_eq!(sorted("tls=maybe&proxyHost=p").0, "tls=maybe&proxyhost=p");
    }
}
