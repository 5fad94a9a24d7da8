//! Waits for a delay, which the crate's own thread ends.

use std::time::{Duration, Instant};

use futures_timer::Delay;

unmoor_spi::connector!(name = "futures-timer");
unmoor_spi::exercise!(work);
unmoor_spi::release_hook!(unmoor_spi::RetireIdleThreads);

fn work() {
    let start = Instant::now();
    let delay = Duration::from_millis(1);
    futures_lite::future::block_on(Delay::new(delay));
    assert!(start.elapsed() >= delay);
}
