use unmoor_spi::{Handle, interface};

#[interface]
trait Named {
    fn name(&self) -> String;
}

impl Named for &str {
    fn name(&self) -> String {
        self.to_string()
    }
}

fn lend(name: &str) -> Handle<dyn Named> {
    Handle::new(name)
}

fn main() {}
