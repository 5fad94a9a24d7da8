//! Compiles the C++ of the `cxx` connector.

fn main() {
    println!("cargo::rerun-if-changed=connectors/cxx.rs");
    println!("cargo::rerun-if-changed=connectors/cxx.hpp");
    #[cfg(feature = "cxx")]
    {
        // Cargo would link it into every connector, so the one that needs it names it in a `#[link]`.
        cxx_build::bridge("connectors/cxx.rs")
            .std("c++17")
            .cargo_metadata(false)
            .compile("bridge");
        println!(
            "cargo::rustc-link-search=native={}",
            std::env::var("OUT_DIR").expect("cargo sets it")
        );
    }
}
