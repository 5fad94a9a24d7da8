use unmoor_spi::interface;

#[interface]
struct NotATrait;

#[interface]
trait Generic<T> {}

#[interface]
trait Inheriting: std::fmt::Debug {}

#[interface(version = 2)]
trait UnknownOption {}

#[interface]
trait Associated {
    type Item;
}

#[interface]
trait Asynchronous {
    async fn run(&self);
}

#[interface]
trait GenericMethod {
    fn run<T>(&self, value: T);
}

#[interface]
trait Consuming {
    fn run(self);
}

#[interface]
trait Conditional {
    #[cfg(unix)]
    fn run(&self);
}

fn main() {}
