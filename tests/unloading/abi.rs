//! The ABI's way to grow.

use std::fs;

use unmoor_tests::build::fixture;
use unmoor_tests::process::scratch;
use unmoor_tests::{assert_contains, isolated};

use crate::*;

isolated! {
    fn a_connector_gets_the_service_that_it_requires_or_is_refused_by_its_name() {
        let engine = engine();
        let lease = engine.acquire("job", ["demanding"]).unwrap();
        assert_eq!(probe(&lease, ""), env!("CARGO_PKG_VERSION"));
        assert_unloaded(&engine.release(lease));

        let mut bytes = fs::read(fixture("demanding")).unwrap();
        let known = b"abi=1+host-version";
        let unknown = b"abi=1+later-things";
        while let Some(at) = bytes.windows(known.len()).position(|window| window == known) {
            bytes[at..][..known.len()].copy_from_slice(unknown);
        }
        let later = scratch().join("later.so");
        fs::write(&later, bytes).unwrap();
        assert_contains(engine.acquire("job", [later]).unwrap_err(), &["requires the service `later-things`"]);
    }
}
