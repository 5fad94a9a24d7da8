//! The loader's tests: fixtures, really loaded, each test in a process of its own. They need none of the real connectors.

mod abi;
mod advice;
#[cfg(target_arch = "aarch64")]
mod arm;
mod awaiting;
mod buffers;
mod calls;
mod check;
mod concurrency;
mod debugging;
mod endings;
mod files;
mod glibcs;
mod growth;
mod guest_copies;
mod hazards;
mod header;
mod hosts;
mod interfaces;
mod isolation;
mod libraries;
mod lifecycle;
mod limits;
mod logs;
mod opened;
mod overlap;
mod pins;
mod plain;
mod records;
mod released;
// On Arm, the libraries that its fixture links reach their thread-locals through descriptors.
#[cfg(target_arch = "x86_64")]
mod resetting;
mod retiring;
mod separate;
mod shapes;
mod signals;
mod statics;
mod sweep;
mod unseen;
mod upgrades;
mod versions;

use std::path::Path;
use std::time::Duration;

use unmoor_engine::{Config, Engine, Lease, Loader, Outcome, Report, RootKind};
use unmoor_fixtures::Probe;
use unmoor_tests::build::output;
use unmoor_tests::loaders::*;
use unmoor_tests::process::footprint;
