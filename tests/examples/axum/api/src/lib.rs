//! What the server and its pricing plugins agree on.

use unmoor_spi::{Value, interface};

#[derive(Value)]
pub struct Quote {
    pub cents: u64,
    pub tariff: String,
}

#[derive(Debug, Value)]
pub enum NoQuote {
    UnknownItem(String),
}

#[interface]
pub trait Pricing {
    fn quote(&self, item: &str, count: u32) -> Result<Quote, NoQuote>;
}
