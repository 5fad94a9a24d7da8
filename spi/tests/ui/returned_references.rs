use unmoor_spi::interface;

#[interface]
trait Mutable {
    fn name(&mut self) -> &mut String;
}

#[interface]
trait Awaited {
    async fn words(&self) -> impl futures_core::Stream<Item = String>;
}

#[interface]
trait Static {
    fn names(&self) -> std::collections::BTreeSet<&'static str>;
}

#[interface]
trait Pointer {
    fn data(&self) -> *const u8;
}

#[interface]
trait Function {
    fn handler(&self) -> fn();
}

fn main() {}
