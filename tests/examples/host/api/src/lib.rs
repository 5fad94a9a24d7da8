//! What the host and its plugins agree on.

#[derive(Debug, unmoor_spi::Value)]
pub enum Snub {
    Stranger,
}

#[unmoor_spi::interface]
pub trait Greeter {
    fn greet(&self, name: &str) -> Result<String, Snub>;
}
