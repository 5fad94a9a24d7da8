//! Timing a piece of work.

use std::time::Instant;

/// The mean of `count` runs, after one that fills the caches.
pub fn time(count: u32, mut work: impl FnMut() -> anyhow::Result<()>) -> anyhow::Result<f64> {
    work()?;
    let start = Instant::now();
    for _ in 0..count {
        work()?;
    }
    Ok(start.elapsed().as_secs_f64() / f64::from(count))
}
