//! What Hadoop's client decides for each new file, and the driver leaves to its caller.

use super::properties::Properties;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewFiles {
    /// `None` takes the NameNode's default.
    pub replication: Option<u32>,
    pub block_size: Option<u64>,
    pub umask: u32,
}

impl NewFiles {
    pub fn of(properties: &Properties) -> Result<Self, String> {
        let read = |key: &str, what: &str, parse: fn(&str) -> Option<u64>| {
            let invalid = || format!("the Hadoop property {key} is not {what}");
            properties.get(key).map(|text| parse(&text).ok_or_else(invalid)).transpose()
        };
        Ok(Self {
            replication: read("dfs.replication", "a number", scaled)?.map(|count| count.try_into().unwrap_or(u32::MAX)),
            block_size: read("dfs.blocksize", "a number", scaled)?,
            umask: read("fs.permissions.umask-mode", "a umask, such as 027 or u=rwx,g=rx,o=", umask)?.unwrap_or(0o022)
                as u32,
        })
    }
}

/// Reads a number that may end in `k`, `m`, `g` or `t`, as Hadoop's sizes do.
fn scaled(text: &str) -> Option<u64> {
    let text = text.to_lowercase();
    let suffixed = "kmgt".chars().zip(1..).find_map(|(unit, power)| Some((text.strip_suffix(unit)?, 10 * power)));
    let (digits, shift) = suffixed.unwrap_or((&text, 0));
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}

/// Octal digits name what is withheld. Clauses such as `g=rx` name what is allowed, starting from nothing.
fn umask(text: &str) -> Option<u64> {
    if let Ok(octal) = u64::from_str_radix(text, 8) {
        return (octal <= 0o777).then_some(octal);
    }
    let union = |letters: &str, known: &[(char, u64)]| {
        letters.chars().try_fold(0, |bits, letter| Some(bits | known.iter().find(|(name, _)| *name == letter)?.1))
    };
    let mut allowed = 0;
    for clause in text.split(',').map(str::trim) {
        let (classes, rest) = clause.split_at(clause.find(['=', '+', '-'])?);
        let classes = if classes.is_empty() { "a" } else { classes };
        let classes = union(classes, &[('u', 0o700), ('g', 0o070), ('o', 0o007), ('a', 0o777)])?;
        let bits = classes & union(&rest[1..], &[('r', 0o444), ('w', 0o222), ('x', 0o111)])?;
        allowed = match &rest[..1] {
            "=" => allowed & !classes | bits,
            "+" => allowed | bits,
            _ => allowed & !bits,
        };
    }
    Some(0o777 & !allowed)
}
