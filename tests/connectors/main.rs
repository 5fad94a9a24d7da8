//! Our own connectors in loaders, with no job and no server.

mod checks;
mod loaders;
mod portable;
mod ports;

use unmoor_engine::{Engine, Outcome, Report, RootKind};
use unmoor_tests::loaders::*;
