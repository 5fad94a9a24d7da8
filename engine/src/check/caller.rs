//! A thread that exercises loaders on request, and ends when it is told to.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use crate::Lease;

/// What is done with each loader.
pub(super) type Work = &'static (dyn Fn(&Lease) -> Result<(), String> + Sync);

pub(super) struct Caller {
    /// `None` once it has ended.
    thread: Option<(Sender<Lease>, JoinHandle<()>)>,
    results: Receiver<Result<(), String>>,
}

impl Caller {
    pub fn start(work: Work) -> io::Result<Self> {
        let (leases, requests) = mpsc::channel::<Lease>();
        let (answers, results) = mpsc::channel();
        // Each lease is dropped before its answer is sent, so the release is the asker's to make.
        let serve = move || {
            for lease in requests {
                let result = work(&lease);
                drop(lease);
                if answers.send(result).is_err() {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().name("exercise".to_owned()).spawn(serve)?;
        Ok(Self {
            thread: Some((leases, thread)),
            results,
        })
    }

    pub fn exercise(&self, lease: &Lease) -> io::Result<Result<(), String>> {
        self.begin(lease)?;
        self.finish()
    }

    pub fn begin(&self, lease: &Lease) -> io::Result<()> {
        if let Some((leases, _)) = &self.thread {
            leases.send(lease.clone()).map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// Waits for the oldest exercise that has begun.
    pub fn finish(&self) -> io::Result<Result<(), String>> {
        self.results.recv().map_err(io::Error::other)
    }

    /// Returns when its thread-locals have been destroyed.
    pub fn end(&mut self) {
        if let Some((leases, thread)) = self.thread.take() {
            drop(leases);
            _ = thread.join();
        }
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.end();
    }
}
