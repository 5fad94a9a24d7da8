//! What Hadoop's client decides for each new file, and the driver leaves to its caller.

use super::properties::Properties;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewFiles {
    /// The number of replicas, or `None` for the NameNode's default.
    pub replication: Option<u32>,
    pub block_size: Option<u64>,
}

impl NewFiles {
    pub fn of(properties: &Properties) -> Result<Self, String> {
        let read = |key: &str| {
            let invalid = || format!("the Hadoop property {key} is not a number");
            properties
                .get(key)
                .map(|text| scaled(&text).ok_or_else(invalid))
                .transpose()
        };
        Ok(Self {
            replication: read("dfs.replication")?.map(|count| count.try_into().unwrap_or(u32::MAX)),
            block_size: read("dfs.blocksize")?,
        })
    }
}

/// Reads a number that may end in `k`, `m`, `g` or `t`, as Hadoop's sizes do.
fn scaled(text: &str) -> Option<u64> {
    let text = text.to_lowercase();
    let suffixed = "kmgt"
        .chars()
        .zip(1..)
        .find_map(|(unit, power)| Some((text.strip_suffix(unit)?, 10 * power)));
    let (digits, shift) = suffixed.unwrap_or((&text, 0));
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}
