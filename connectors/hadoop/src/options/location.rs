//! A folder on some file system.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A folder and its file system. As in Hadoop, the path is plain text: `%`, `?` and `#` mean themselves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// `file:`, or a scheme and authority such as `hdfs://host:9000`.
    pub root: String,
    /// The absolute path, with no `.`, empty or trailing part.
    pub path: String,
}

impl Location {
    /// Whether `text` starts with a scheme, and so is not a plain path.
    pub fn is_url(text: &str) -> bool {
        text.split_once(":/")
            .is_some_and(|(scheme, _)| scheme.len() > 1 && scheme.chars().all(|letter| letter.is_ascii_alphanumeric()))
    }

    /// Reads a URL or an absolute local path.
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_url = Self::is_url(text);
        let (scheme, rest) = match text.split_once(':') {
            Some(parts) if is_url => parts,
            _ => ("file", text),
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) if is_url => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            _ => ("", rest),
        };
        let root = match (scheme.to_lowercase().as_str(), authority) {
            (_, authority) if authority.contains('@') => {
                return Err("has a user in it; set HADOOP_USER_NAME instead".to_owned());
            }
            ("file", "" | "localhost") => "file:".to_owned(),
            ("file", _) => return Err("names a host; write a local folder as file:///path".to_owned()),
            // Without a port it may be a nameservice, whose name has a case.
            (scheme @ ("hdfs" | "viewfs"), name) if !name.contains(':') => format!("{scheme}://{name}"),
            (scheme @ ("hdfs" | "viewfs"), host) => format!("{scheme}://{}", host.to_lowercase()),
            (scheme, _) => {
                return Err(format!(
                    "is on {scheme}://, and only hdfs://, viewfs:// and local folders are supported"
                ));
            }
        };
        let path: String = path
            .split('/')
            .filter(|part| !["", "."].contains(part))
            .flat_map(|part| ["/", part])
            .collect();
        if path.is_empty() {
            Err("is the root of a file system; name a folder in it".to_owned())
        } else {
            Ok(Self { root, path })
        }
    }

    pub fn join(&self, name: &str) -> Self {
        Self {
            root: self.root.clone(),
            path: format!("{}/{name}", self.path),
        }
    }

    /// Whether both are on one file system. `hdfs:///` is taken for whichever parent the other names.
    pub fn shares_root(&self, other: &Self) -> bool {
        let [a, b] = [self, other].map(|location| location.root.trim_end_matches(":8020").to_lowercase());
        a == b || (a.ends_with("//") && b.starts_with(&a)) || (b.ends_with("//") && a.starts_with(&b))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.root, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::Location;

    #[test]
    fn spellings_of_a_folder_come_out_alike() {
        let read = |text| Location::parse(text).map(|location| location.to_string());
        for text in ["/a/b%20#?", "file:/a/b%20#?/", "file:///a/./b%20#?", "//a//b%20#?"] {
            assert_eq!(read(text).as_deref(), Ok("file:/a/b%20#?"));
        }
        assert_eq!(read("HDFS://Name:9000/w//t/").as_deref(), Ok("hdfs://name:9000/w/t"));
        assert!(read("s3a://bucket/t").unwrap_err().contains("s3a://"));
        assert!(read("hdfs://name:9000").unwrap_err().contains("root"));
    }
}
