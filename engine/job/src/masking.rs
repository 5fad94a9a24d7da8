//! Keeps a password out of a message that quotes a connection string in the wrong place.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;

/// How the names of secret parameters end, without their punctuation.
const SECRET_ENDINGS: [&str; 14] = [
    "password",
    "passwd",
    "passphrase",
    "pass",
    "pwd",
    "secret",
    "token",
    "credential",
    "credentials",
    "apikey",
    "accesskey",
    "accountkey",
    "privatekey",
    "secretkey",
];

/// What was taken for a path has lost a slash. Digits and a slash are a port, and the start of a path.
const LOGIN: &str = r"(?<user>://?[^/:\[\s]*:)(?:\d+[^/\d\s]\S*|\d+|[^\d\s]\S*)@";

/// After a slash, a name and its value are a partition. In a list of properties, a name is in capitals and has a colon.
const PARAMETER: &str = r"(?:^|[^/\w.-])(?<name>[\w.-]+\s*=\s*|[A-Z_]+:)";
const VALUE: &str = r#"^(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^&\s`]*[^&\s`'])"#;

/// Whether a parameter of a connection string that has this name is a secret.
#[doc(hidden)]
pub fn is_secret(name: &str) -> bool {
    let letters = name
        .to_lowercase()
        .replace(|letter: char| !letter.is_alphanumeric(), "");
    SECRET_ENDINGS.iter().any(|ending| letters.ends_with(ending))
}

/// `message` with `***` in place of the password of each connection string in it.
#[doc(hidden)]
pub fn without_passwords(message: &str) -> Cow<'_, str> {
    static PATTERNS: LazyLock<[Regex; 3]> =
        LazyLock::new(|| [LOGIN, PARAMETER, VALUE].map(|pattern| Regex::new(pattern).expect("it is valid")));
    if !message.contains(['@', '=']) {
        return message.into();
    }
    let [login, parameter, value] = &*PATTERNS;
    let message = login.replace_all(message, "${user}***@");
    let mut masked = String::new();
    let mut rest = &*message;
    while let Some(name) = parameter.captures(rest).and_then(|found| found.name("name")) {
        masked += &rest[..name.end()];
        rest = &rest[name.end()..];
        if is_secret(name.as_str())
            && let Some(secret) = value.find(rest)
        {
            masked += "***";
            rest = &rest[secret.end()..];
        }
    }
    (masked + rest).into()
}

#[cfg(test)]
mod tests {
    use super::without_passwords;

    #[test]
    fn only_passwords_are_replaced() {
        for (message, masked) in [
            ("no `db://u:p@s/s@h:1/d`, sorry", "no `db://u:***@h:1/d`, sorry"),
            ("db://u:123@h?sslPassword=a&b=c", "db://u:***@h?sslPassword=***&b=c"),
            ("db://u:/x@h/d?pwd=a", "db://u:***@h/d?pwd=***"),
            ("db://h?a=1&api_key=k&key=2", "db://h?a=1&api_key=***&key=2"),
            (
                "db://h?x-api-key=k&how=A_TOKEN:t",
                "db://h?x-api-key=***&how=A_TOKEN:***",
            ),
            (r#"password='a\'b c' pwd="a b" x=1"#, "password=*** pwd=*** x=1"),
            (r#"password="a\"b c" 'pwd=a'b' x"#, "password=*** 'pwd=***' x"),
            ("host=h password = 'a b' user=u", "host=h password = *** user=u"),
            ("file:/t/has_password=true/0", "file:/t/has_password=true/0"),
            ("fs://host:8020/to=a@b", "fs://host:8020/to=a@b"),
            ("db://me@host:1/d", "db://me@host:1/d"),
        ] {
            assert_eq!(without_passwords(message), masked);
        }
    }
}
