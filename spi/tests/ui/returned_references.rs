use unmoor_spi::interface;

#[interface]
trait Borrowed {
    fn name(&self) -> &str;
}

#[interface]
trait Static {
    fn name(&self) -> Result<u8, &'static str>;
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
