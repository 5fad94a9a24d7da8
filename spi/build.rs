//! Names the one platform condition that the crate has.

fn main() {
    let is =
        |key: &str, value: &str| std::env::var(format!("CARGO_CFG_TARGET_{key}")).is_ok_and(|found| found == value);
    println!("cargo::rustc-check-cfg=cfg(unmoor_unloads)");
    println!("cargo::rerun-if-env-changed=UNMOOR_PORTABLE");
    // Setting the variable builds what other platforms get, so that it can be tested on this one.
    let is_portable = std::env::var_os("UNMOOR_PORTABLE").is_some();
    let is_known_processor =
        (is("ARCH", "x86_64") || is("ARCH", "aarch64")) && is("POINTER_WIDTH", "64") && is("ENDIAN", "little");
    if is("OS", "linux") && is("ENV", "gnu") && is_known_processor && !is_portable {
        println!("cargo::rustc-cfg=unmoor_unloads");
    }
}
