use unmoor_spi::{Value, interface};

#[derive(Clone, Value)]
struct Failure;

#[interface(impl_for_handle)]
trait Plugin {
    fn run(&self) -> Result<(), Failure>;
    fn configure(&self, #[cross(serde)] settings: u8) -> Result<(), Failure>;
    #[cross(serde)]
    fn settings(&self) -> Result<u8, Failure>;
}

#[interface(impl_for_handle)]
trait Listing {
    fn last(&self) -> &Failure;
}

fn main() {}
