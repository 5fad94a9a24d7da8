//! Names the platform conditions that the crate has, and keeps its version out of the ABI.

fn main() {
    let is =
        |key: &str, value: &str| std::env::var(format!("CARGO_CFG_TARGET_{key}")).is_ok_and(|found| found == value);
    println!("cargo::rustc-check-cfg=cfg(unmoor_unloads, unmoor_isolates)");
    println!("cargo::rerun-if-env-changed=UNMOOR_PORTABLE");
    // Setting the variable builds what other platforms get, so that it can be tested on this one.
    let is_portable = std::env::var_os("UNMOOR_PORTABLE").is_some();
    let is_known_processor =
        (is("ARCH", "x86_64") || is("ARCH", "aarch64")) && is("POINTER_WIDTH", "64") && is("ENDIAN", "little");
    if is("OS", "linux") && is("ENV", "gnu") && is_known_processor && !is_portable {
        println!("cargo::rustc-cfg=unmoor_unloads");
    }
    if is("OS", "linux") && std::env::var_os("CARGO_FEATURE_HOST").is_some() {
        println!("cargo::rustc-cfg=unmoor_isolates");
    }

    // `abi_stable` puts this variable in the layout of each of our types, and refuses one of another minor version. Those
    // types change only with the ABI, so they keep the version that ABI 1 came with.
    println!("cargo::rustc-env=CARGO_PKG_VERSION=0.1.0");
    println!("cargo::rustc-env=UNMOOR_VERSION={}", env!("CARGO_PKG_VERSION"));
}
