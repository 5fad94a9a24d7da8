//! Supertraits and associated types without `impl_for_handle`, and the traits that a proxy must not disturb.

use std::io::Write;
use std::pin::Pin;

use futures_lite::future::block_on;
use unmoor_spi::{Handle, interface};

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

#[interface]
trait Reads {
    fn read(&self) -> u8;
}

#[interface]
trait Writes {
    fn write(&mut self, number: u8);
    fn close(self) -> u8;
}

#[interface]
trait Cell: Reads + Writes + std::fmt::Display {
    type Twin: Reads;
    type Label: Clone;
    fn twin(&self, label: Self::Label) -> Option<(Self::Twin, Self::Label)>;
}

/// It has a blanket implementation, as such traits do.
#[interface]
trait Pipe: std::io::Read + Write {}

impl<T: std::io::Read + Write> Pipe for T {}

impl Reads for u8 {
    fn read(&self) -> u8 {
        *self
    }
}

impl Writes for u8 {
    fn write(&mut self, number: u8) {
        *self = number;
    }

    fn close(self) -> u8 {
        self
    }
}

impl Cell for u8 {
    type Twin = u8;
    type Label = char;

    fn twin(&self, label: char) -> Option<(u8, char)> {
        Some((self + 1, label))
    }
}

#[test]
fn a_handle_has_the_methods_of_every_supertrait() {
    let mut cell = Handle::<dyn Cell<Label = char>>::new(1);
    cell.write(5).unwrap();
    let (twin, label) = cell.twin('t').unwrap().unwrap();
    assert_eq!(
        (cell.read(), twin.read(), label, cell.to_string()),
        (Ok(5), Ok(6), 't', "5".to_owned())
    );
    assert_eq!(WritesByValue::close(cell), Ok(5));
}

#[interface]
trait Plumber {
    fn pipe(&self) -> Box<dyn Pipe> {
        Box::new(std::collections::VecDeque::new())
    }
}

impl Plumber for () {}

#[test]
fn a_trait_that_only_joins_others_crosses_by_them() {
    let mut pipe = Handle::<dyn Plumber>::new(()).pipe().unwrap();
    pipe.write_all(b"round").unwrap();
    assert_eq!(std::io::read_to_string(pipe).unwrap(), "round");
}

/// No proxy could implement this, or return that reference.
#[interface]
trait Awkward {
    fn make() -> impl Sized
    where
        Self: Sized;
    fn fill(&self, bytes: &mut Vec<u8>) -> BoxFuture<'_, ()>;
    fn echo<'a>(&self, text: &'a str) -> BoxFuture<'a, usize>;
}

impl<W: Write> Awkward for W {
    fn make() -> impl Sized {}

    fn fill(&self, bytes: &mut Vec<u8>) -> BoxFuture<'_, ()> {
        bytes.push(1);
        Box::pin(async {})
    }

    fn echo<'a>(&self, text: &'a str) -> BoxFuture<'a, usize> {
        Box::pin(async { text.len() })
    }
}

#[interface]
trait Logs {
    fn last(&self) -> &Incomparable {
        &Incomparable(3)
    }
}

#[derive(Clone, unmoor_spi::Value)]
struct Incomparable(u8);

impl<W: Write> Logs for W {}

#[test]
fn an_interface_that_asks_for_no_proxy_is_not_refused_for_want_of_one() {
    _ = <Vec<u8> as Awkward>::make();
    let awkward = Handle::<dyn Awkward>::new(Vec::new());
    let mut bytes = Vec::new();
    block_on(awkward.fill(&mut bytes)).unwrap();
    assert_eq!((bytes, block_on(awkward.echo("four"))), (vec![1], Ok(4)));
    assert_eq!(Handle::<dyn Logs>::new(Vec::new()).last().unwrap().0, 3);
}

mod aliased {
    use std::any::Any;

    use super::*;

    type BoxFuture<T> = super::BoxFuture<'static, T>;

    #[interface]
    trait Borrowing {
        fn call(&self) -> BoxFuture<u8>;
    }

    #[interface(impl_for_handle)]
    trait Service {
        fn as_any(&self) -> &dyn Any;
        fn call(&mut self) -> BoxFuture<u8>;
    }

    impl Service for u8 {
        fn as_any(&self) -> &dyn Any {
            self
        }

        fn call(&mut self) -> BoxFuture<u8> {
            *self += 1;
            Box::pin(std::future::ready(*self))
        }
    }

    #[test]
    fn an_alias_without_a_lifetime_is_static_and_no_downcast_reaches_the_other_side() {
        let mut service = Handle::<dyn Service>::new(0);
        let calls = [service.call(), service.call()];
        assert!(!service.as_any().is::<u8>());
        drop(service);
        assert_eq!(calls.map(block_on), [1, 2]);
    }
}
