//! Each SIGINT or SIGTERM takes the next step towards stopping, and the one after the last step ends the process at once.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use unmoor_job::Progress;

/// Signals this close together are one request: `timeout` signals its child, and then the child's group.
const ECHO: Duration = Duration::from_millis(500);

pub type Step = Box<dyn FnOnce() + Send>;

pub fn cancel_through(progress: Arc<Progress>) -> io::Result<()> {
    stop_in_steps(vec![Box::new(move || progress.cancel())])
}

pub fn stop_in_steps(steps: Vec<Step>) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let listen = move || {
        let mut steps = steps.into_iter();
        let mut last: Option<Instant> = None;
        for signal in &mut signals {
            if last.is_some_and(|last| last.elapsed() <= ECHO) {
                continue;
            }
            last = Some(Instant::now());
            match steps.next() {
                Some(step) => step(),
                None => _ = signal_hook::low_level::emulate_default_handler(signal),
            }
        }
    };
    thread::Builder::new()
        .name("unmoor-signals".to_owned())
        .spawn(listen)
        .map(drop)
}
