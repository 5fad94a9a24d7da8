//! Keeps a password out of a message that quotes a connection string in the wrong place.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;

/// A password after a user's name, or the value of a secret's parameter.
const PASSWORDS: &str = r"(?xi)
    # What was taken for a path has lost a slash. Digits and a slash are a port, and the start of a path.
    (?<user> ://? [^/:\[\s]* : ) (?: \d+[^/\d\s]\S* | \d+ | [^\d\s]\S* ) (?<at>@)
    # After a slash, a name and its value are a partition.
    | (?<name> (?:^|[^/\w]) \w*(?:password|pwd|secret|token) \s*=\s* ) (?: '[^']*' | [^&\s`']+ )";

/// `message` with `***` in place of the password of each connection string in it.
#[doc(hidden)]
pub fn without_passwords(message: &str) -> Cow<'_, str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(PASSWORDS).expect("the pattern is valid"));
    if !message.contains(['@', '=']) {
        return message.into();
    }
    PATTERN.replace_all(message, "${user}${name}***${at}")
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
            ("host=h password = 'a b' user=u", "host=h password = *** user=u"),
            ("file:/t/has_password=true/0", "file:/t/has_password=true/0"),
            ("fs://host:8020/to=a@b", "fs://host:8020/to=a@b"),
            ("db://me@host:1/d", "db://me@host:1/d"),
        ] {
            assert_eq!(without_passwords(message), masked);
        }
    }
}
