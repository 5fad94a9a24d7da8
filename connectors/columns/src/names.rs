//! The names that keys get in Hive. Tables keep them, so a key must always get the same.
//!
//! Both depend on the key alone, which lets a source find a table's column for a key that it meets.

/// Whether Hive takes `name` as it is, for a table, column or field.
pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_plain)
}

fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// The words of `key` in lower-case ASCII, joined by `_`.
pub fn plain_name(key: &str) -> String {
    let ascii = deunicode::deunicode(key).to_lowercase();
    let words: Vec<_> = ascii.split(|letter| !is_plain(letter)).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "field".to_owned() } else { words.join("_") }
}

/// For a key whose plain name is also a sibling's: that name, and the key's FNV-1a hash.
pub fn distinct_name(key: &str) -> String {
    let hash = key.bytes().fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{}_{hash:08x}", plain_name(key))
}

/// Whether `name` may be some key's [`distinct_name`].
pub fn looks_distinct(name: &str) -> bool {
    name.rsplit_once('_').is_some_and(|(_, hash)| hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_get_the_names_that_stored_tables_have() {
        let keys = ["_id", "userId", "$ref", "content-type", "app.version", "Price ($)", "Größe", "名字", "$", ""];
        let names =
            ["_id", "userid", "ref", "content_type", "app_version", "price", "grosse", "ming_zi", "field", "field"];
        assert_eq!(keys.map(plain_name), names);
        // FNV-1a's published value for "a".
        assert_eq!(distinct_name("a"), "a_e40c292c");
        assert!(looks_distinct(&distinct_name("A")) && !looks_distinct("a_b"));
    }
}
