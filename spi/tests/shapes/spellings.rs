//! Other ways in which engines spell the same things.

#![deny(warnings)]

use std::future::Ready;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use futures_lite::future::block_on;
use unmoor_spi::{Handle, interface};

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
type Answer<'a> = BoxFuture<'a, Result<u8, String>>;
type Numbers<'a> = Box<dyn Iterator<Item = u8> + 'a>;

#[interface(impl_for_handle)]
trait Service<Request>
where
    Self: Send,
    Request: Send,
{
    type Response;
    type Future: Future<Output = Result<Self::Response, String>>;
    fn name() -> &'static str
    where
        Self: Sized;
    fn call(&mut self, request: &Request, last: &mut Self::Response) -> Self::Future;
}

impl Service<String> for () {
    type Response = usize;
    type Future = Ready<Result<usize, String>>;

    fn name() -> &'static str {
        "length"
    }

    fn call(&mut self, request: &String, last: &mut usize) -> Self::Future {
        *last += 1;
        std::future::ready(Ok(request.len()))
    }
}

#[test]
fn a_service_has_a_parameter_a_future_of_its_own_and_a_function_that_nobody_calls_on_its_handle() {
    let mut service = Handle::<dyn Service<String, Response = usize>>::new(());
    let mut last = 0;
    let calls = ["a", "bc"].map(|request| service.call(&request.to_owned(), &mut last));
    assert_eq!(
        (calls.map(block_on), last, <() as Service<String>>::name()),
        ([Ok(1), Ok(2)], 2, "length")
    );
}

#[interface(impl_for_handle)]
trait Queue: Send + Sync {
    fn push(&self) -> BoxFuture<'_, u8>;
    fn answer(&self, question: &str) -> Answer<'_>;
    fn numbers(&self) -> Numbers<'_>;
    fn length<K: AsRef<str> + ?Sized>(&self, key: &K) -> usize {
        key.as_ref().len()
    }
    fn twice(&self) -> usize {
        self.length("abc") * 2
    }
    fn four_times(&self) -> usize {
        self.twice() * 2
    }
    fn keep(&self, queue: Arc<dyn Queue>) -> Arc<dyn Queue> {
        queue
    }
}

impl Queue for AtomicU8 {
    fn push(&self) -> BoxFuture<'_, u8> {
        Box::pin(std::future::ready(self.fetch_add(1, SeqCst)))
    }

    fn answer(&self, question: &str) -> Answer<'_> {
        let length = question.len() as u8;
        Box::pin(async move { Ok(self.load(SeqCst) + length) })
    }

    fn numbers(&self) -> Numbers<'_> {
        Box::new(std::iter::repeat_with(|| self.fetch_add(1, SeqCst)))
    }
}

fn queue() -> Handle<dyn Queue> {
    Handle::new(AtomicU8::new(0))
}

#[test]
fn a_method_that_makes_its_own_future_runs_at_the_call() {
    let queue = queue();
    drop(queue.push());
    let first = queue.push();
    let second = queue.push();
    assert_eq!([block_on(second), block_on(first)], [2, 1]);
}

#[test]
fn an_alias_may_borrow_and_a_provided_method_may_call_a_generic_one() {
    let queue = queue();
    assert_eq!(queue.numbers().nth(2), Some(2));
    let answer = queue.answer(&String::from("why"));
    assert_eq!(
        (block_on(answer), queue.length("a"), queue.four_times()),
        (Ok(6), 1, 12)
    );
}

#[test]
fn an_arc_that_comes_back_is_the_original() {
    let own: Arc<dyn Queue> = Arc::new(AtomicU8::new(0));
    assert!(Arc::ptr_eq(&own, &queue().keep(own.clone())));
}

#[async_trait::async_trait]
#[interface(impl_for_handle)]
trait Named: Send + Sync {
    async fn name(&self) -> &str {
        "nobody"
    }
}

impl Named for () {}

#[interface(without_proxy)]
trait Anything {
    fn size(&self) -> usize;
}

impl<T> Anything for T {
    fn size(&self) -> usize {
        size_of::<T>()
    }
}

#[test]
fn the_attributes_may_be_in_either_order_and_a_trait_may_be_for_every_type() {
    assert_eq!(block_on(Handle::<dyn Named>::new(()).name()), "nobody");
    assert_eq!(AnythingCalls::size(&Handle::<dyn Anything>::new(0_u16)), Ok(2));
}

#[interface(impl_for_handle)]
trait Odd<T>
where
    Self::Part: Queue,
{
    type Part;
    #[cfg(any())]
    fn absent() -> u8
    where
        Self: Sized;
    fn kind() -> u8
    where
        Self: Sized;
    fn own_kind(&self) -> u8
    where
        Self: Sized,
    {
        Self::kind()
    }
    fn part(&self, items: &mut dyn Iterator<Item = T>) -> Self::Part;
    extern "C" fn advice(&self) -> usize {
        "call self.part() first".len()
    }
}

impl Odd<std::fs::File> for () {
    type Part = AtomicU8;

    fn kind() -> u8 {
        7
    }

    fn part(&self, items: &mut dyn Iterator<Item = std::fs::File>) -> AtomicU8 {
        AtomicU8::new(items.count() as u8)
    }
}

#[test]
fn a_where_clause_a_default_that_calls_what_does_not_cross_and_items_that_are_not_clone() {
    let odd = Handle::<dyn Odd<std::fs::File>>::new(());
    let part = odd.part(&mut std::fs::File::open("/dev/null").into_iter());
    assert_eq!((odd.own_kind(), block_on(part.push())), (7, 1));
    assert_eq!((&odd as &dyn Odd<_>).advice(), 22);
}
