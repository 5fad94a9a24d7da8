//! The first SIGINT or SIGTERM cancels, and a later one ends the process at once.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use unmoor_job::Progress;

/// Signals this close together are one request: `timeout` signals its child, and then the child's group.
const ECHO: Duration = Duration::from_millis(500);

pub fn cancel_through(progress: Arc<Progress>) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let listen = move || {
        let mut first = None;
        for signal in &mut signals {
            progress.cancel();
            if first.get_or_insert_with(Instant::now).elapsed() > ECHO {
                _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        }
    };
    thread::Builder::new()
        .name("unmoor-signals".to_owned())
        .spawn(listen)
        .map(drop)
}
