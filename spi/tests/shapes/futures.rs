use std::error::Error;
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use futures_core::future::BoxFuture;
use futures_core::stream::BoxStream;
use futures_lite::future::{block_on, poll_fn, poll_once, yield_now};
use futures_lite::{Stream, StreamExt, stream};
use unmoor_spi::{CallError, Handle, Items, Serde, Value, interface};

#[derive(Value)]
struct Account<'a> {
    key: &'a [u8],
}

#[interface]
trait Feed {
    async fn next(&self, after: std::time::SystemTime) -> Result<Option<Vec<u8>>, io::Error>;
    async fn append(&mut self, account: &Account<'_>, text: &str, to: &mut String);
    async fn child(&self) -> Result<Handle<dyn Feed>, Box<dyn Error + Send + Sync>>;
    async fn wait(&self);
    async fn fail(&self, mut rounds: u8) -> Result<u8, Box<dyn Error + Send + Sync>> {
        while let Some(left) = rounds.checked_sub(1) {
            if left == 9 {
                return Err(Box::new(io::Error::other("too many")));
            }
            rounds = left;
            () = yield_now().await;
        }
        panic!("at last")
    }
    fn opaque(&self, config: Serde<u8>) -> impl Future<Output = u8>;
    fn boxed<'a>(&'a self, text: &'a str) -> BoxFuture<'a, &'a str>;
    fn words(&self, text: &str) -> impl Stream<Item = String>;
    fn numbers(&self) -> BoxStream<'static, u32>;
    async fn subscribe(&self) -> io::Result<Pin<Box<dyn Stream<Item = u32> + Send>>>;
    async fn sum(&self, numbers: Items<u32>) -> u32;
    #[cross(serde)]
    async fn close(self) -> u32;
}

#[derive(Clone, Default)]
struct Feeder {
    made: Arc<AtomicU32>,
    wakers: Arc<Mutex<Vec<Waker>>>,
}

impl Feed for Feeder {
    async fn next(&self, _: std::time::SystemTime) -> io::Result<Option<Vec<u8>>> {
        Ok(Some(vec![1]))
    }

    async fn append(&mut self, account: &Account<'_>, text: &str, to: &mut String) {
        to.push_str(text);
        yield_now().await;
        to.push_str(str::from_utf8(account.key).unwrap());
    }

    async fn child(&self) -> Result<Handle<dyn Feed>, Box<dyn Error + Send + Sync>> {
        Ok(Handle::new(self.clone()))
    }

    async fn wait(&self) {
        let _held = self.made.clone();
        poll_fn(|context| (self.wakers.lock().unwrap().push(context.waker().clone()), Poll::Pending).1).await
    }

    async fn opaque(&self, Serde(number): Serde<u8>) -> u8 {
        number
    }

    fn boxed<'a>(&'a self, text: &'a str) -> BoxFuture<'a, &'a str> {
        Box::pin(async { text.trim() })
    }

    fn words(&self, text: &str) -> impl Stream<Item = String> {
        self.made.fetch_add(100, SeqCst);
        stream::iter(text.split(' ')).then(async |word| {
            self.made.fetch_add(1, SeqCst);
            yield_now().await;
            assert_ne!(word, "boom");
            word.to_owned()
        })
    }

    fn numbers(&self) -> BoxStream<'static, u32> {
        let made = self.made.clone();
        stream::repeat(made)
            .then(async |made| (yield_now().await, made.fetch_add(1, SeqCst)).1)
            .take(4)
            .boxed()
    }

    async fn subscribe(&self) -> io::Result<BoxStream<'static, u32>> {
        Ok(self.numbers())
    }

    async fn sum(&self, numbers: Items<u32>) -> u32 {
        numbers.fold(0, |sum, number| sum + number.unwrap()).await
    }

    async fn close(self) -> u32 {
        yield_now().await;
        self.made.load(SeqCst)
    }
}

fn feed() -> (Feeder, Handle<dyn Feed>) {
    let feeder = Feeder::default();
    (feeder.clone(), Handle::new(feeder))
}

#[derive(Default)]
struct Wakes(AtomicU32);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

#[test]
fn a_future_that_holds_handles_calls_and_streams_is_send() {
    let work = async {
        let mut child = feed().1.child().await??;
        let key = b"key".to_vec();
        let mut text = String::new();
        child.append(&Account { key: &key }, "a ", &mut text).await?;
        let (first, second) = futures_lite::future::zip(child.child(), child.boxed(" b ")).await;
        let words: Vec<_> = child.words("c d")?.try_collect().await?;
        let numbers: Vec<_> = first??.subscribe().await??.collect().await;
        assert_eq!(
            (child.next(std::time::UNIX_EPOCH).await??, child.opaque(Serde(7)).await?),
            (Some(vec![1]), 7)
        );
        Ok::<_, Box<dyn Error + Send + Sync>>(format!(
            "{text} {} {words:?} {numbers:?} {}",
            second?,
            child.close().await?
        ))
    };
    let told = std::thread::spawn(|| block_on(work)).join().unwrap().unwrap();
    assert_eq!(told, r#"a key b ["c", "d"] [102, 103, 104, 105] 106"#);
}

#[test]
fn dropping_a_future_cancels_it_and_gives_back_what_it_was_lent() {
    let (feeder, mut feed) = feed();
    let mut text = String::new();
    assert_eq!(
        block_on(poll_once(feed.append(&Account { key: b"never" }, "half", &mut text))),
        None
    );
    assert_eq!(text, "half");
    let mut waiting = Box::pin(feed.wait());
    assert_eq!(
        (block_on(poll_once(&mut waiting)), Arc::strong_count(&feeder.made)),
        (None, 3)
    );
    drop(waiting);
    assert_eq!(Arc::strong_count(&feeder.made), 2);
}

#[test]
fn the_latest_waker_is_woken_and_none_is_kept_after_the_call() {
    let (feeder, feed) = feed();
    let wakes = [(); 2].map(|()| Arc::new(Wakes::default()));
    let counts = || {
        wakes
            .each_ref()
            .map(|wakes| (wakes.0.load(SeqCst), Arc::strong_count(wakes)))
    };
    let wake_first = || feeder.wakers.lock().unwrap()[0].wake_by_ref();
    let mut waiting = Box::pin(feed.wait());
    let mut poll = |at: usize| {
        assert!(
            waiting
                .as_mut()
                .poll(&mut Context::from_waker(&wakes[at].clone().into()))
                .is_pending()
        )
    };
    poll(0);
    wake_first();
    poll(0);
    poll(1);
    wake_first();
    poll(0);
    assert_eq!(counts(), [(1, 2), (1, 1)]);
    drop(waiting);
    wake_first();
    assert_eq!(counts(), [(1, 1), (1, 1)]);
}

#[test]
fn a_panic_ends_a_future_or_a_stream_with_an_error() {
    let feed = feed().1;
    assert_eq!(block_on(feed.fail(10)).unwrap().unwrap_err().to_string(), "too many");
    let panicked = CallError::Panicked {
        interface: "Feed",
        method: "fail",
        message: "at last".into(),
    };
    assert_eq!(block_on(feed.fail(2)).unwrap_err(), panicked);
    let words: Vec<_> = block_on(feed.words("a boom b").unwrap().collect());
    assert!(
        matches!(&words[..], [Ok(_), Err(CallError::Panicked { method: "words", .. })]),
        "{words:?}"
    );
}

#[test]
fn a_stream_starts_at_the_call_and_makes_only_what_is_asked_for() {
    let (feeder, feed) = feed();
    let mut words = pin!(feed.words("a b c").unwrap());
    assert_eq!(feeder.made.load(SeqCst), 100);
    assert_eq!(
        (block_on(words.next()), feeder.made.load(SeqCst)),
        (Some(Ok("a".into())), 101)
    );
}

#[test]
fn a_stream_that_is_passed_on_wakes_its_new_holder() {
    let mut numbers = feed().1.numbers().unwrap();
    assert_eq!(
        (block_on(numbers.next()), block_on(poll_once(numbers.next()))),
        (Some(Ok(0)), None)
    );
    let summer = feed().1;
    let wakes = Arc::new(Wakes::default());
    let mut sum = pin!(summer.sum(numbers));
    assert!(
        sum.as_mut()
            .poll(&mut Context::from_waker(&wakes.clone().into()))
            .is_pending()
    );
    assert_eq!((wakes.0.load(SeqCst), block_on(sum)), (1, Ok(1 + 2 + 3)));
}
