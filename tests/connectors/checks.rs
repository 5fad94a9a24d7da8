//! `unmoor check` and `unmoor inspect` on them.

use serde_json::{Value, json};
use unmoor_tests::build::unmoor;

use crate::*;

#[test]
fn the_default_run_is_past_1024_cycles_and_the_real_connectors_are_clean() {
    // An emulator translates each new image's code anew, and would take half an hour.
    let is_emulated = std::env::var_os("UNMOOR_TEST_EMULATED").is_some();
    let (arguments, least) = if is_emulated {
        (&["--cycles=100"][..], 99)
    } else {
        (&[][..], 1024)
    };
    for connector in ["mongo", "hadoop", "hadoop-common"] {
        let (status, found) = check(connector, arguments, "");
        assert_eq!(
            (status, &found["verdict"], &found["roots"]),
            (Some(0), &json!("clean"), &json!([])),
            "{found}"
        );
        assert!(
            found["cycles"].as_u64() > Some(least) && found["hooks"][0]["result"] == "ok",
            "{found}"
        );
    }
}

#[test]
fn inspect_lists_hooks_in_their_order_and_interfaces() {
    let found: Value = serde_json::from_str(&unmoor_tests::run(unmoor().args(["inspect", "mongo", "--json"]))).unwrap();
    let version = json!(env!("CARGO_PKG_VERSION"));
    assert_eq!(
        [&found["name"], &found["version"], &found["spi_version"]],
        [&json!("mongo"), &version, &version]
    );
    assert_eq!(
        [&found["hooks"], &found["interfaces"]],
        [&json!(["close_clients", "RUNTIME"]), &json!(["unmoor.Source"])]
    );
}
