//! The names that keys get in Hive. Tables keep them, so a key must always get the same.
//!
//! A plain name and a distinct name depend on the key alone, so a source can find a table's column for any key.

/// Whether Hive takes `name` as it is, for a table, column or field.
pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_plain)
}

fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Signs that tell one key from another, as in `growth %` or `C++`. All others only part words.
const SIGNS: [(char, &str); 9] = [
    ('#', "hash"),
    ('$', "dollar"),
    ('%', "percent"),
    ('&', "and"),
    ('+', "plus"),
    ('<', "lt"),
    ('=', "eq"),
    ('>', "gt"),
    ('@', "at"),
];

/// The words of `key` in lower-case ASCII, joined by `_`. Beyond the Latin script many keys sound
/// alike, so those get their [`distinct_name`].
pub fn plain_name(key: &str) -> String {
    const LAST_LATIN: char = '\u{24f}';
    if key.chars().any(|letter| letter > LAST_LATIN) {
        distinct_name(key)
    } else {
        words(key)
    }
}

/// The name for a key whose plain name is also a sibling's: its words, and its FNV-1a hash.
pub fn distinct_name(key: &str) -> String {
    let hash = key.bytes().fold(0x811c_9dc5, |hash: u32, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    format!("{}_{hash:08x}", words(key))
}

/// The name that stands for `key` among those that are stored, if any does.
pub fn stored_name(key: &str, is_stored: impl Fn(&String) -> bool) -> Option<String> {
    [distinct_name(key), key.to_lowercase(), plain_name(key)]
        .into_iter()
        .find(is_stored)
}

fn words(key: &str) -> String {
    let mut text = deunicode::deunicode(key.strip_prefix('$').unwrap_or(key)).to_lowercase();
    for (sign, word) in SIGNS {
        if text.contains(sign) {
            text = text.replace(sign, &format!(" {word} "));
        }
    }
    let words: Vec<_> = text
        .split(|letter| !is_plain(letter))
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() {
        "field".to_owned()
    } else {
        words.join("_")
    }
}

/// Whether `name` may be some key's [`distinct_name`].
pub fn looks_distinct(name: &str) -> bool {
    name.rsplit_once('_')
        .is_some_and(|(_, hash)| hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_get_the_names_that_stored_tables_have() {
        for (key, name) in [
            ("_id", "_id"),
            ("userId", "userid"),
            ("$ref", "ref"),
            ("content-type", "content_type"),
            ("app.version", "app_version"),
            ("Price ($)", "price_dollar"),
            ("C++", "c_plus_plus"),
            ("Größe", "grosse"),
            ("", "field"),
        ] {
            assert_eq!(plain_name(key), name);
        }
        assert!(plain_name("买").starts_with("mai_") && plain_name("买") != plain_name("卖"));
        // FNV-1a's published value for "a".
        assert_eq!(distinct_name("a"), "a_e40c292c");
        assert!(looks_distinct(&distinct_name("A")) && !looks_distinct("a_b"));
    }
}
