//! What each job of the `async` soak does.

use std::pin::pin;
use std::time::Duration;

use anyhow::ensure;
use futures_lite::StreamExt;
use futures_lite::future::{block_on, poll_once};
use unmoor_fixtures::feeds::{Echo, Feed};
use unmoor_spi::Handle;

pub fn work(feed: Handle<dyn Feed>, number: u64) -> anyhow::Result<()> {
    block_on(async {
        let mut ticks = feed.ticks()?;
        let mut trail = String::new();
        // Each of these is cancelled while it waits.
        poll_once(ticks.next()).await;
        poll_once(feed.keep_waker()).await;
        poll_once(feed.sleep(Duration::from_secs(3600))).await;
        feed.ask_in_task(Handle::new(Echo))?;
        if number.is_multiple_of(2) {
            feed.tour(Handle::new(Echo), &mut trail).await?;
            ensure!(
                trail == "yield timer task YIELD TIMER TASK ",
                "job {number} left the trail `{trail}`"
            );
        } else {
            let mut tour = pin!(feed.tour(Handle::new(Echo), &mut trail));
            for _ in 0..number / 2 % 3 {
                poll_once(&mut tour).await;
            }
        }
        Ok(())
    })
}
