//! What a proxy's results are worth, in the corners.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::pin::Pin;

use futures_lite::future::block_on;
use futures_lite::{Stream, StreamExt};
use unmoor_spi::{Handle, Value, interface};

type BoxStream<'a, T> = Pin<Box<dyn Stream<Item = T> + Send + 'a>>;

#[derive(Clone, Debug, PartialEq, Value)]
struct Entry(PathBuf, f64, HashMap<u8, u8>);

#[interface(impl_for_handle)]
trait Table {
    fn entry(&self, at: usize) -> &Entry;
    fn sizes<'a>(&'a self, skipped: &Path) -> impl Iterator<Item = f64> + use<'a, Self>;
}

impl Table for Vec<Entry> {
    fn entry(&self, at: usize) -> &Entry {
        &self[at]
    }

    fn sizes<'a>(&'a self, skipped: &Path) -> impl Iterator<Item = f64> + use<'a> {
        let skipped = skipped.to_owned();
        self.iter().filter(move |entry| entry.0 != skipped).map(|entry| entry.1)
    }
}

fn entries(all: &[(&str, f64)]) -> Handle<dyn Table> {
    let entry = |&(path, size): &(&str, f64)| Entry(path.into(), size, (0..20).zip(1..).collect());
    Handle::new(all.iter().map(entry).collect::<Vec<_>>())
}

#[test]
fn results_that_are_only_equal_are_kept_apart_and_the_same_one_is_kept_once() {
    let table = entries(&[("a/b", 0.0), ("a/b/", 0.0), ("a/b", -0.0)]);
    let seen = [0, 1, 2].map(|at| format!("{} {}", table.entry(at).0.display(), table.entry(at).1));
    assert_eq!(seen, ["a/b 0", "a/b/ 0", "a/b -0"]);
    assert!(std::ptr::eq(table.entry(1), table.entry(1)));
}

#[test]
fn an_iterator_outlives_an_argument_that_it_does_not_capture() {
    let table = entries(&[("a", 1.0), ("b", 2.0)]);
    let sizes = table.sizes(&PathBuf::from("a"));
    assert_eq!(sizes.collect::<Vec<_>>(), [2.0]);
}

#[interface]
trait Amount: Display {}

impl<T: Display> Amount for T {}

#[test]
fn a_precision_is_for_the_object_to_apply() {
    let amount = Handle::<dyn Amount>::new(123.456);
    assert_eq!(format!("{amount:8.2}|{amount:<8}|"), "  123.46|123.456 |");
}

#[interface]
trait Cursor: Send {
    fn rows<'a>(self: Box<Self>) -> BoxStream<'a, u8>
    where
        Self: 'a;

    fn unbounded<'a>(self: Box<Self>) -> BoxStream<'a, u8> {
        Box::pin(futures_lite::stream::empty())
    }
}

impl Cursor for &mut Vec<u8> {
    fn rows<'a>(self: Box<Self>) -> BoxStream<'a, u8>
    where
        Self: 'a,
    {
        Box::pin(futures_lite::stream::once(()).map(move |()| self.pop().unwrap_or(0)))
    }
}

#[interface(impl_for_handle)]
trait Desk {
    fn query<'a>(&'a self, stack: &'a mut Vec<u8>) -> Box<dyn Cursor + 'a> {
        Box::new(stack)
    }
}

impl Desk for () {}

#[test]
fn the_stream_of_an_object_that_borrows_keeps_that_objects_call_open() {
    let desk = Handle::<dyn Desk>::new(());
    let mut stack = vec![1, 2];
    assert_eq!(block_on(desk.query(&mut stack).rows().collect::<Vec<_>>()), [2]);
    assert_eq!(stack, [1], "it is written back after the stream has changed it");
}

#[test]
#[should_panic(expected = "`unbounded` needs `where Self: 'a`")]
fn a_stream_that_could_outlive_what_its_object_borrows_is_not_made() {
    drop(Handle::<dyn Desk>::new(()).query(&mut Vec::new()).unbounded());
}

#[async_trait::async_trait]
#[interface]
trait Awaited: Send {
    async fn rows<'a>(self: Box<Self>) -> BoxStream<'a, u8> {
        Box::pin(futures_lite::stream::empty()) as BoxStream<'a, u8>
    }
}

impl Awaited for &() {}

#[interface]
trait Lender {
    fn lend(&self) -> Box<dyn Awaited + '_>;
}

impl Lender for () {
    fn lend(&self) -> Box<dyn Awaited + '_> {
        Box::new(self)
    }
}

#[test]
#[should_panic(expected = "`rows` needs `where Self: 'a`")]
fn the_bound_of_a_future_does_not_cover_the_stream_that_it_gives() {
    drop(Handle::<dyn Lender>::new(()).lend().unwrap().rows());
}
