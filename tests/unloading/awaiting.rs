//! Futures and streams across images, with tokio on one side and smol on the other.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpListener;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;
use futures_lite::StreamExt;
use futures_lite::future::{block_on, poll_fn, poll_once, zip};
use unmoor_engine::LoaderState;
use unmoor_fixtures::feeds::{Archive, Echo, Feed, Oracle};
use unmoor_spi::{Handle, Items};
use unmoor_tests::process::events;
use unmoor_tests::{eventually, in_both_modes, in_both_placements};

use crate::*;

const FEEDS: [&str; 2] = ["feed", "smol-feed"];
const FOR_EVER: Duration = Duration::from_secs(3600);

fn feed(engine: &Engine, name: &str) -> (Lease, Handle<dyn Feed>) {
    let lease = engine.acquire(name, [name]).unwrap();
    let feed = lease.get().unwrap();
    (lease, feed)
}

/// One thread, so that a call which blocked it would hang the test.
fn tokio_host() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
}

/// An oracle that sleeps on the host's own timer.
struct Sleeper<F>(F);

impl<F: Fn() -> T + Sync, T: Future<Output: Send> + Send> Oracle for Sleeper<F> {
    async fn answer(&self, question: &str) -> String {
        (self.0)().await;
        format!("{} bytes", question.len())
    }
}

/// An oracle that keeps its wakers, and never answers.
#[derive(Clone, Default)]
struct Silent(Arc<Mutex<Vec<Waker>>>);

impl Oracle for Silent {
    async fn answer(&self, _: &str) -> String {
        poll_fn(|context| (self.0.lock().unwrap().push(context.waker().clone()), Poll::Pending).1).await
    }
}

impl Silent {
    fn wake(&self) -> usize {
        let wakers = self.0.lock().unwrap().clone();
        wakers.into_iter().map(Waker::wake).count()
    }
}

#[derive(Default)]
struct Wakes(AtomicU32);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// A whole job, in which a socket, a timer, a task and the host's oracle are all awaited.
async fn job(engine: Engine, name: &str, oracle: Handle<dyn Oracle>) -> Report {
    let lease = engine.acquire_async("job", [name]).await.unwrap();
    let feed = lease.get::<dyn Feed>().unwrap();
    let mut trail = String::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    // The server answers only after the tour, so the two have to be under way together.
    let serve = async {
        feed.tour(oracle, &mut trail).await.unwrap();
        { server }.accept().unwrap().0.write_all(b"hello").unwrap();
    };
    let (fetched, ()) = zip(feed.fetch(address), serve).await;
    assert_eq!(
        (&fetched.unwrap().unwrap()[..], &*trail),
        (&b"hello"[..], "yield timer task 17 bytes")
    );
    assert_eq!(
        feed.fetch(address).await.unwrap().unwrap_err().kind(),
        ErrorKind::ConnectionRefused
    );
    drop(feed);
    engine.release_async(lease).await
}

/// Drives `future` until it has been pending `times` times, and returns whether it ended first.
fn pend(times: usize, mut future: Pin<&mut impl Future>) -> bool {
    let mut polls = 0;
    block_on(poll_fn(|context| {
        if polls < times && future.as_mut().poll(context).is_ready() {
            return Poll::Ready(true);
        }
        polls += 1;
        if polls >= times {
            Poll::Ready(false)
        } else {
            Poll::Pending
        }
    }))
}

in_both_placements! {
    fn a_tokio_host_and_a_smol_connector_await_each_other() {
        let oracle = Handle::new(Sleeper(|| tokio::time::sleep(Duration::from_millis(1))));
        assert_unloaded(&tokio_host().block_on(async { tokio::spawn(job(engine(), "smol-feed", oracle)).await.unwrap() }));
    }

    fn a_smol_host_and_a_tokio_connector_await_each_other_and_its_hook_awaits_too() {
        let oracle = Handle::new(Sleeper(|| smol::Timer::after(Duration::from_millis(1))));
        let report = smol::block_on(smol::spawn(job(engine(), "feed", oracle)));
        assert_unloaded(&report);
        let hooks: Vec<_> = report.hooks.iter().map(|hook| &hook.name).collect();
        assert_eq!(hooks, ["say_goodbye", "RUNTIME"]);
        assert!(report.hooks.iter().all(|hook| hook.result == unmoor_engine::HookResult::Ok), "{report}");
        assert_eq!((report.outcome, events()), (Outcome::Unloaded, vec!["goodbye".into()]));
    }

    fn a_connectors_own_thread_polls_the_hosts_future_within_the_hosts_runtime() {
        let host = tokio::runtime::Runtime::new().unwrap();
        let runtime = host.handle().clone();
        unmoor_spi::set_runtime(move |work| (runtime.enter(), work()).1);
        let engine = engine();
        for (done, name) in FEEDS.into_iter().enumerate() {
            let (lease, feed) = feed(&engine, name);
            { feed }.ask_in_task(Handle::new(Sleeper(|| tokio::time::sleep(Duration::from_millis(1))))).unwrap();
            eventually(|| events().iter().filter(|event| *event == "4 bytes").count() > done);
            assert_unloaded(&engine.release(lease));
        }
    }

    fn one_connector_awaits_another() {
        let engine = engine();
        let (asking, smol) = feed(&engine, "smol-feed");
        let (asked, tokio) = feed(&engine, "feed");
        let mut trail = String::new();
        block_on(smol.tour(asked.get().unwrap(), &mut trail)).unwrap();
        assert_eq!(trail, "yield timer task tokio heard yield timer task ");
        drop((smol, tokio));
        assert_eq!(engine.release(asking).outcome, Outcome::Unloaded);
        assert_unloaded(&engine.release(asked));
    }

    fn a_pending_call_holds_its_image_and_dropping_it_closes_its_socket() {
        let engine = engine();
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        for name in FEEDS {
            let (lease, feed) = feed(&engine, name);
            let address = server.local_addr().unwrap();
            let loader = lease.loader();
            let mut call = Box::pin(async move { feed.fetch(address).await });
            assert!(block_on(poll_once(&mut call)).is_none());
            let mut connection = server.accept().unwrap().0;
            assert_eq!((engine.release(lease).outcome, footprint().images), (Outcome::InUse, 1));
            drop(call);
            assert_eq!(connection.read(&mut [0]).unwrap(), 0);
            assert_unloaded(&released(&loader));
        }
    }

    fn dropping_a_future_cancels_it_there_and_then() {
        let engine = engine();
        for name in FEEDS {
            let (_lease, feed) = feed(&engine, name);
            let mut call = Box::pin(feed.sleep(FOR_EVER));
            assert_eq!((block_on(poll_once(&mut call)), feed.counts()), (None, Ok((1, 0))));
            drop(call);
            assert_eq!(feed.counts(), Ok((0, 0)));
        }
    }

    fn a_call_may_be_cancelled_at_each_await_while_its_lease_ends() {
        let engine = engine();
        let mut trails = std::collections::BTreeSet::new();
        for (round, name) in (0..240).zip(FEEDS.into_iter().cycle()) {
            let (lease, feed) = feed(&engine, name);
            let mut trail = String::new();
            let loader = lease.loader();
            std::thread::scope(|scope| {
                scope.spawn(|| (std::thread::sleep(Duration::from_micros(round as u64 * 7 % 1500)), drop(lease)));
                pend(round / 2 % 8, pin!(async { { feed }.tour(Handle::new(Echo), &mut trail).await }));
            });
            assert_unloaded(&released(&loader));
            trails.insert(trail);
        }
        assert_eq!(Vec::from_iter(trails), ["", "yield ", "yield timer ", "yield timer task ", "yield timer task YIELD TIMER TASK "]);
    }

    fn a_connector_that_keeps_a_waker_has_nothing_of_the_hosts() {
        let engine = engine();
        let wakes = Arc::new(Wakes::default());
        for name in FEEDS {
            let (lease, feed) = feed(&engine, name);
            assert!(pin!(feed.keep_waker()).poll(&mut Context::from_waker(&wakes.clone().into())).is_pending());
            drop(feed);
            assert_eq!(Arc::strong_count(&wakes), 1);
            // Its hook wakes what it kept.
            assert_unloaded(&engine.release(lease));
        }
        assert_eq!(wakes.0.load(SeqCst), 0);
    }

    fn a_connectors_waker_neither_pins_it_nor_does_harm_when_it_is_gone() {
        let engine = engine();
        let oracle = Silent::default();
        for (name, is_forgotten) in [("feed", false), ("feed", true), ("smol-feed", true)] {
            let (lease, feed) = feed(&engine, name);
            let before = oracle.wake();
            if is_forgotten { block_on(feed.ask_and_forget(Handle::new(oracle.clone()))).unwrap() } else { feed.ask_in_task(Handle::new(oracle.clone())).unwrap() }
            drop(feed);
            eventually(|| oracle.0.lock().unwrap().len() > before);
            assert_unloaded(&engine.release(lease));
            oracle.wake();
        }
        oracle.0.lock().unwrap().clear();
    }

    fn buffers_in_flight_to_the_host_do_not_hold_up_the_hook_that_cancels_their_call() {
        struct Stalled;
        impl Archive for Stalled {
            fn watch(&self, filter: Bytes) -> Result<Items<u32>, String> {
                Ok(Items::new(futures_lite::stream::repeat_with(move || filter.len() as u32)))
            }

            async fn upload(&self, _header: Bytes, chunks: Items<Bytes>) {
                let _in_flight = chunks.skip(100).next().await;
                std::future::pending().await
            }
        }
        let (lease, feed) = feed(&engine(), "smol-feed");
        block_on({ feed }.upload_and_forget(Handle::new(Stalled))).unwrap();
        assert_unloaded(&lease.release());
    }

    fn wakes_may_race_the_release_of_the_side_that_they_wake() {
        let engine = engine();
        for name in FEEDS.into_iter().cycle().take(200) {
            let (lease, feed) = feed(&engine, name);
            let oracle = Silent::default();
            block_on({ feed }.ask_and_forget(Handle::new(oracle.clone()))).unwrap();
            let loader = lease.loader();
            drop(lease);
            while loader.status().state != LoaderState::Unloaded {
                assert_eq!(oracle.wake(), 1);
                assert_ne!(loader.status().state, LoaderState::Pinned, "{}", released(&loader));
            }
        }
        assert_eq!(footprint().images, 0);
    }

    fn a_stream_makes_only_what_is_asked_for_and_holds_its_image_until_its_end() {
        let engine = engine();
        for name in FEEDS {
            let (lease, feed) = feed(&engine, name);
            let mut ticks = feed.ticks().unwrap();
            let loader = lease.loader();
            assert_eq!(block_on(ticks.next()), Some(Ok(0)));
            block_on(feed.sleep(Duration::from_millis(20))).unwrap();
            assert_eq!({ feed }.counts(), Ok((1, 1)));
            assert_eq!(engine.release(lease).outcome, Outcome::InUse);
            assert_eq!(block_on((&mut ticks).collect::<Vec<_>>()), [Ok(1), Ok(2)]);
            assert_unloaded(&released(&loader));
            assert_eq!(block_on(ticks.next()), None);
        }
    }

    fn a_load_that_is_given_up_blocks_nobody_and_is_released() {
        let engine = engine();
        let mut load = Box::pin(engine.acquire_async("job", ["slow-init"]));
        eventually(|| footprint().images == 1);
        assert!(block_on(poll_once(&mut load)).is_none());
        drop(load);
        unmoor_fixtures::open_latch();
        eventually(|| footprint().images == 0);
        assert_eq!(events(), ["hook"]);
    }

    fn a_shutdown_waits_for_a_lease_on_the_thread_that_has_it() {
        let engine = engine();
        let lease = block_on(engine.acquire_async("job", ["feed"])).unwrap();
        let line = line!() - 1;
        assert_eq!(lease.loader().status().leases[0].taken_at, format!("{}:{line}", file!()));
        let (reports, ()) = block_on(zip(engine.shutdown_async(PATIENCE), async {
            eventually(|| engine.acquire("late", ["plain"]).is_err());
            drop(lease);
        }));
        reports.iter().filter(|report| report.label == "job").for_each(assert_unloaded);
        assert_eq!((footprint().images, events().contains(&"goodbye".into())), (0, true));
    }
}

in_both_modes! {
    fn a_runtime_that_cannot_be_entered_fails_the_call_and_the_object_is_still_dropped() {
        struct NeedsRuntime(Arc<()>);
        impl Drop for NeedsRuntime {
            fn drop(&mut self) {
                tokio::spawn(std::future::ready(self.0.clone()));
            }
        }
        unmoor_spi::set_runtime(|_| panic!("no runtime"));
        let token = Arc::new(());
        let held = NeedsRuntime(token.clone());
        let probe = Handle::<dyn Probe>::new(move |_: &str| format!("{:p}", &held));
        assert_eq!({ probe }.run("").unwrap_err().to_string(), "`Probe::run` panicked: no runtime");
        assert_eq!(Arc::strong_count(&token), 1);
    }

    fn a_call_to_the_host_that_is_left_pending_is_a_root() {
        let (lease, feed) = feed(&without_hooks(), "smol-feed");
        let oracle = Silent::default();
        block_on({ feed }.ask_and_forget(Handle::new(oracle))).unwrap();
        assert_pinned(&lease.release(), RootKind::Call, &["`Oracle::answer`", "is pending"]);
    }
}
