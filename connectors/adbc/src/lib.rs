//! A source and a sink for every database that has an ADBC driver.
//!
//! The driver is opened with `dlopen`, so each job has a private copy of it, which unloads with the job. It needs no hook.
//!
//! Drivers and databases change values without a word: they round, wrap, flatten and truncate. So the `dialect` of each
//! known database rewrites a query until its driver cannot do that, and the `sink` reads its rows back before it commits.

mod database;
mod dialect;
mod rows;
mod settings;
mod sink;
mod source;
mod sql;
mod tables;
mod values;

use unmoor_records::{Sink, Source};

unmoor_spi::connector!(name = "adbc");
unmoor_spi::export!(dyn Source = source::AdbcSource);
unmoor_spi::export!(dyn Sink = sink::AdbcSink);
