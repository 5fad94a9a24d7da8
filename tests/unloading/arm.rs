//! What only 64-bit Arm has.

use std::fs;

use unmoor_tests::build::{native, variant};
use unmoor_tests::process::scratch;
use unmoor_tests::{assert_contains, isolated, or_skip};

use crate::*;

/// The names of the mappings that the kernel guards against jumps.
fn guarded_mappings() -> Vec<String> {
    let smaps = fs::read_to_string("/proc/self/smaps").unwrap();
    let mut name = "";
    let mut guarded = Vec::new();
    for words in smaps.lines().map(|line| Vec::from_iter(line.split_whitespace())) {
        match words[0] {
            "VmFlags:" => guarded.extend(words.contains(&"bt").then(|| name.to_owned())),
            first if !first.ends_with(':') => name = words.get(5).unwrap_or(&"anonymous"),
            _ => {}
        }
    }
    guarded
}

isolated! {
    fn a_library_with_branch_protection_keeps_it_and_its_threads_end_or_are_retired() {
        let has_it = std::arch::is_aarch64_feature_detected!("bti").then_some(());
        let Some(()) = or_skip(has_it.ok_or("this processor has no branch protection")) else { return };
        // Debian's start-up files have no landing pads, and would take the library's mark away.
        let flags = ["-shared", "-nostartfiles", "-mbranch-protection=standard"];
        let library = format!("-Clink-arg={}", native("guarded.c", &scratch(), "libguarded.so", &flags).display());
        let connector = variant("native", &scratch(), &[&library, "--cfg=retiring"]);
        let engine = engine();
        let threads = footprint().threads;

        let lease = engine.acquire("job", [connector]).unwrap();
        assert_eq!(probe(&lease, "work"), "0");
        // The second has the thunks.
        assert_contains(guarded_mappings().join(" "), &["unmoor:native+libguarded.so", "anonymous"]);
        let report = engine.release(lease);
        assert_unloaded(&report);
        assert!(report.swept.malloc_bytes >= 10_000 && report.effects[0].call == "umask", "{report:?}");
        assert_eq!(footprint().threads, threads);
    }
}
