use std::time::Instant;

use unmoor_spi::{Value, interface};

#[derive(Value)]
enum Cell {
    Number(u8),
    At(Option<Vec<Instant>>),
}

trait Unmarked {}

#[interface(impl_for_handle)]
trait Clock {
    fn cell(&self) -> Cell;
    fn now(&self) -> Result<Instant, String>;
    async fn wait(&self, rounds: u8, until: Instant, name: &str);
    fn since(&self, starts: &[Instant]);
    fn reset(&self, start: &mut Instant);
    fn observe(&self, observer: &mut dyn Unmarked);
    fn renew(&self, old: &mut unmoor_spi::Handle<unmoor_spi::Unique<dyn Plain>>);
    fn observer(&self) -> Box<dyn Unmarked>;
}

#[interface]
trait Extending: Unmarked {
    fn run(&self);
}

#[interface]
trait Plain {
    fn run(&self);
}

#[interface(impl_for_handle)]
trait ForHandle: Plain {
    fn stop(&self);
}

#[derive(Value)]
struct Single(u8);

type Text<'a> = &'a str;

#[interface(impl_for_handle)]
trait Maker {
    type Made: Unmarked;
    fn make(&self) -> Option<Self::Made>;
    fn take(&self, made: Self::Made, other: &Self::Made);
}

#[interface]
trait Lender {
    fn single(&self) -> &Single;
    fn text(&self) -> Text<'_>;
}

#[interface]
trait Sharer {
    type Made: Plain;
    fn make(&self) -> std::sync::Arc<Self::Made>;
}

unmoor_spi::remote! {
    struct Times;
}

#[interface(with = Times)]
trait Timer {
    fn starts(&self) -> Vec<Instant>;
}

fn main() {}
