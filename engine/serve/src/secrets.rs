//! The token that a worker on TCP asks for.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use subtle::ConstantTimeEq;

const MIN_LENGTH: usize = 16;

/// It is not `Debug`.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// Reads the one line of a file.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read the token in {}", path.display()))?;
        let token = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            token.len() >= MIN_LENGTH && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "{} must have one token of at least {MIN_LENGTH} ASCII characters, such as `openssl rand -hex 32` prints",
            path.display()
        );
        Ok(Self(token.to_owned()))
    }

    /// The value of the header `Authorization`.
    pub(crate) fn header(&self) -> String {
        format!("Bearer {}", self.0)
    }

    /// The time that this takes says nothing of how much was right.
    pub(crate) fn is_in(&self, header: &str) -> bool {
        let Some((scheme, token)) = header.split_once(' ') else {
            return false;
        };
        scheme.eq_ignore_ascii_case("bearer") && token.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
    }
}
