use unmoor_spi::{Value, interface};

#[derive(Clone, Value)]
struct Failure;

#[interface(impl_for_handle)]
trait Plugin {
    fn run(&self) -> Result<(), Failure>;
}

#[interface(impl_for_handle)]
trait Listing {
    fn last(&self) -> &Failure;
}

fn main() {}
