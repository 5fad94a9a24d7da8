use std::rc::Rc;

use unmoor_spi::{Handle, interface};

#[interface]
trait Counter {
    fn next(&mut self) -> u8;
}

impl Counter for Rc<u8> {
    fn next(&mut self) -> u8 {
        **self
    }
}

trait Unmarked {}

fn unmarked(_: Handle<dyn Unmarked>) {}

fn alias(counter: Handle<dyn Counter>) -> Handle<dyn Counter> {
    Handle::clone(&counter)
}

fn main() {
    Handle::<dyn Counter>::new(Rc::new(1));
    Handle::<dyn Counter>::new("no counter");
}
