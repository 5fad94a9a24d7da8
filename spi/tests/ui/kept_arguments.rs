use std::sync::OnceLock;

use unmoor_spi::interface;

#[interface]
trait Forever {
    fn keep(&self, name: &'static str);
}

#[interface]
trait Nested {
    fn keep(&self, names: [&str; 2]);
}

#[interface]
trait Lent {
    fn keep(&self, name: &str);
}

impl Lent for &'static OnceLock<&'static str> {
    fn keep(&self, name: &str) {
        self.get_or_init(|| name);
    }
}

fn main() {}
