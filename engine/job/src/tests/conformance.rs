use unmoor_records::Error;
use unmoor_spi::Handle;

use super::fakes::{Flaw, ROWS, World, batch};
use crate::conformance::{check_sink, check_source};

fn world(flaw: Option<Flaw>) -> World {
    let world = World::default();
    world.state().flaw = flaw;
    world
}

fn sink_with(flaw: Option<Flaw>) -> Result<(), Error> {
    let world = world(flaw);
    check_sink(Handle::new(world.clone()), "", &batch(0..3), || {
        world.state().published.len() as u64
    })
}

#[test]
fn connectors_that_keep_the_rules_pass() {
    for options in ["", "only_new = true"] {
        assert_eq!(check_source(Handle::new(world(None)), options), Ok(ROWS.into()));
    }
    assert_eq!(sink_with(None), Ok(()));
}

#[test]
fn each_flaw_is_named_by_its_rule() {
    let source_with = |flaw| check_source(Handle::new(world(Some(flaw))), "only_new = true").map(drop);
    for (result, rule) in [
        (source_with(Flaw::OverlappingSplits), "each row once"),
        (source_with(Flaw::IgnoredWindow), "no row that was read before"),
        (sink_with(Some(Flaw::EarlyRows)), "before their commit"),
        (sink_with(Some(Flaw::IgnoredRival)), "the second commits nothing"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(rule), "{error}");
    }
}
