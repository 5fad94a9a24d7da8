//! Keeps a password out of a message that quotes a connection string in the wrong place.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;

/// After a user's name, unless that is a host and its port; or as a parameter. What was taken for a path has lost a `/`.
const PASSWORDS: &str = r"(://?[^/:\s]*:)(?:\d*[^/\d\s]\S*|\d+)(@)|((?i)password=)[^&\s`']+";

/// `message` with `***` in place of the password of each connection string in it.
#[doc(hidden)]
pub fn without_passwords(message: &str) -> Cow<'_, str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(PASSWORDS).expect("the pattern is valid"));
    // Nearly every message has neither, and costs no pattern then.
    if !message.contains(['@', '=']) {
        return message.into();
    }
    PATTERN.replace_all(message, "$1$3***$2")
}

#[cfg(test)]
mod tests {
    use super::without_passwords;

    #[test]
    fn only_passwords_are_replaced() {
        for (message, masked) in [
            ("no `db://u:p@s/s@h:1/d`, sorry", "no `db://u:***@h:1/d`, sorry"),
            ("db://u:123@h?sslPassword=a&b=c", "db://u:***@h?sslPassword=***&b=c"),
            ("hdfs://host:8020/to=a@b", "hdfs://host:8020/to=a@b"),
            ("db://me@host:1/d", "db://me@host:1/d"),
        ] {
            assert_eq!(without_passwords(message), masked);
        }
    }
}
