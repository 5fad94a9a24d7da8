//! Tests a source or a sink against what every job expects of it. Call these from a test of your connector.
//!
//! They take a handle, so the connector may be in the test's own crate (`Handle::new(MySource)`) or in a loader
//! (`lease.get()`). Each capability that the connector offers is tested: splits, pruning, stagers and marks.
//! The error says which rule was broken.

mod sink;
mod source;

use std::path::Path;

pub use sink::check_sink;
pub use source::check_source;
use unmoor_records::{Entry, Error, Options, Setting};
use unmoor_spi::{Handle, Interface};

use crate::clients::{Client, ConnectorConfig};
use crate::file::parse;
use crate::reporter::{Policy, Reporter};

/// A client with the TOML `options`, whose relative paths start from the working folder.
fn client<I: Interface + ?Sized>(export: Handle<I>, table: &str, options: &str) -> Result<Client<I>, Error> {
    let entries = parse::options(Path::new("options"), options)?.entries().to_vec();
    let options = Options::new("options", table, entries);
    let config = ConnectorConfig {
        table: table.to_owned(),
        connector: table.into(),
        options,
    };
    Ok(Client {
        export,
        config,
        name: table.to_owned(),
        reporter: Reporter::new(Policy::default(), || false),
    })
}

/// The `client` with one more option, which no connector knows.
fn with_unknown_option<I: Interface + ?Sized>(client: &Client<I>) -> Client<I>
where
    Handle<I>: Clone,
{
    let mut client = client.reporting_to(&client.reporter);
    let mut entries = client.config.options.entries().to_vec();
    entries.push(Entry {
        key: "no_such_option".to_owned(),
        line: 1,
        value: Setting::Boolean(true),
    });
    client.config.options = client.config.options.with_entries(entries);
    client
}

/// Fails with the `rule` unless it `holds`.
fn require(holds: bool, rule: &str) -> Result<(), Error> {
    if holds {
        Ok(())
    } else {
        Err(Error::failed(format!("a rule is broken: {rule}")))
    }
}
