use unmoor_spi::interface;

#[interface]
struct NotATrait;

#[interface]
trait Generic<'a> {}

#[interface]
trait Inheriting: Clone {}

#[interface(version = 2)]
trait UnknownOption {}

#[interface]
trait Associated {
    type Item<'a>;
}

#[interface]
trait GenericMethod {
    fn run<T>(&self, value: T);
}

#[interface]
trait Counted {
    fn run(self: std::sync::Arc<Self>);
}

#[interface]
trait Conditional {
    #[cfg(unix)]
    fn run(&self);
}

#[interface]
trait Cloning {
    fn copy(&self) -> Box<Self>;
}

#[interface]
trait Opening {
    fn open(&self) -> Box<dyn Counted>;
}

fn main() {}
