//! The threads that every job's requests run on.

use std::fmt::Display;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;
use unmoor_hadoop_services::Heartbeat;
use unmoor_records::Error;

unmoor_spi::lazy! {
    /// The async runtime. The HDFS client's lease renewer ends only with it.
    static RUNTIME: Runtime = try start();
}

fn start() -> std::io::Result<Runtime> {
    // tokio panics if it has no descriptors for its signals, and gives an error for all others.
    drop([std::io::pipe()?, std::io::pipe()?, std::io::pipe()?]);
    Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("hadoop-common")
        .enable_all()
        .build()
}

/// The runtime, which the first call starts.
pub fn handle() -> Result<Handle, Error> {
    Ok(RUNTIME.get().map_err(Error::failed)?.handle().clone())
}

/// Waits for `request` on this thread, for no longer than `timeout`.
pub fn wait<T, E: Display>(timeout: Duration, request: impl Future<Output = Result<T, E>>) -> Result<T, String> {
    match handle()
        .map_err(|error| error.to_string())?
        .block_on(async { tokio::time::timeout(timeout, request).await })
    {
        Ok(answer) => answer.map_err(|error| error.to_string()),
        Err(_) => Err(silence(timeout)),
    }
}

pub fn silence(timeout: Duration) -> String {
    format!("no answer within {timeout:?} (`timeout_seconds`)")
}

/// Runs `beat` every `period` until the result is dropped.
pub fn heartbeat<F: Future + Send>(
    period: Duration,
    beat: impl Fn() -> F + Send + 'static,
) -> Result<unmoor_spi::Handle<dyn Heartbeat>, Error> {
    struct Beating(AbortHandle);

    impl Heartbeat for Beating {}

    impl Drop for Beating {
        fn drop(&mut self) {
            self.0.abort();
        }
    }

    let task = handle()?.spawn(async move {
        loop {
            tokio::time::sleep(period).await;
            _ = tokio::time::timeout(period, beat()).await;
        }
    });
    Ok(unmoor_spi::Handle::new(Beating(task.abort_handle())))
}
