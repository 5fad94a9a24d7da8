//! Interrupts a long statement when its job is cancelled.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use adbc_core::CancelHandle;
use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

const PAUSE: Duration = Duration::from_millis(100);

/// Once it has been dropped, it interrupts nothing.
pub struct Canceller(Option<(Sender<()>, JoinHandle<()>)>);

impl Canceller {
    pub fn start(connection: Box<dyn CancelHandle>, supervisor: Handle<dyn Supervisor>) -> Result<Self, Error> {
        let (stop, stopped) = mpsc::channel();
        let watch = move || {
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                if supervisor.go_on().is_err() {
                    // Where a driver cannot do that, the job stops after the statement.
                    _ = connection.try_cancel();
                }
            }
        };
        let thread = thread::Builder::new()
            .name("adbc-cancel".to_owned())
            .spawn(watch)
            .map_err(Error::failed)?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Canceller {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
