//! Finds the libraries and the program under test, and builds variants of fixtures.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use cargo_metadata::{Artifact, Message};

use crate::{or_skip, root, run};

/// Passes what was built on to a test's own process, which need not ask cargo again.
pub(crate) const RLIBS_VARIABLE: &str = "UNMOOR_TEST_RLIBS";

/// Names the packages that the tests are built with, if that is not the whole workspace. Others have other features.
const PACKAGES_VARIABLE: &str = "UNMOOR_TEST_PACKAGES";

/// The libraries that a fixture may use.
const FIXTURE_LIBRARIES: [&str; 4] = ["unmoor_spi", "unmoor_fixtures", "log", "tracing"];

/// The `--extern` arguments that a fixture needs. Finding them also brings everything up to date.
pub(crate) static RLIBS: LazyLock<String> = LazyLock::new(|| std::env::var(RLIBS_VARIABLE).unwrap_or_else(|_| build()));

fn build() -> String {
    let packages = std::env::var(PACKAGES_VARIABLE).unwrap_or_else(|_| "--workspace".to_owned());
    let mut cargo = cargo(root());
    cargo.args([
        "build",
        "--lib",
        "--bins",
        "--examples",
        "--message-format=json-render-diagnostics",
    ]);
    let messages = run(cargo.args(packages.split(' ')));
    let mut arguments = String::new();
    for message in Message::parse_stream(messages.as_bytes()) {
        if let Message::CompilerArtifact(Artifact { target, filenames, .. }) = message.unwrap()
            && FIXTURE_LIBRARIES.contains(&&*target.name)
        {
            arguments += &format!("--extern={}={}\n", target.name, filenames[0]);
        }
    }
    arguments
}

/// Cargo, without what the running test's own build put in the environment, which build scripts watch.
pub fn cargo(folder: &Path) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or(env!("CARGO").into()));
    for (name, _) in std::env::vars_os().filter(|(name, _)| {
        name.to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    }) {
        cargo.env_remove(name);
    }
    cargo.current_dir(folder);
    cargo
}

/// The folder with the `unmoor` program and the real connectors.
pub fn output() -> PathBuf {
    LazyLock::force(&RLIBS);
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

pub fn fixture(name: &str) -> PathBuf {
    output().join(format!("examples/lib{}.so", name.replace('-', "_")))
}

/// The `unmoor` command, with none of this machine's settings.
pub fn unmoor() -> Command {
    let mut command = Command::new(output().join("unmoor"));
    for name in [
        "HADOOP_CONF_DIR",
        "HADOOP_HOME",
        "HADOOP_USER_NAME",
        "UNMOOR_PATH",
        "RUST_LOG",
    ] {
        command.env_remove(name);
    }
    command
}

/// Compiles a file of `fixtures/native` to `folder/output`.
pub fn native(source: &str, folder: &Path, output: &str, flags: &[&str]) -> PathBuf {
    let compiler = if source.ends_with(".cpp") { "c++" } else { "cc" };
    let source = root().join("tests/fixtures/native").join(source);
    run(Command::new(compiler)
        .args(["-fPIC", "-g", "-Wall", "-Werror"])
        .args(flags)
        .arg(source)
        .arg("-o")
        .arg(folder.join(output)));
    folder.join(output)
}

/// Builds `fixtures/native/sum.go` in this mode of Go's, or skips the test if Go is not installed.
pub fn go_library(mode: &str, product: PathBuf) -> Option<PathBuf> {
    let version = Command::new("go").arg("version").output();
    or_skip(version.map_err(|_| "Go is not installed"))?;
    let source = root().join("tests/fixtures/native/sum.go");
    run(Command::new("go")
        .args(["build", "-buildmode", mode, "-o"])
        .args([&product, &source]));
    Some(product)
}

/// Builds a fixture again, in `folder`, with more flags for rustc.
pub fn variant(name: &str, folder: &Path, flags: &[&str]) -> PathBuf {
    let flags = [&["--crate-type=cdylib"], flags].concat();
    compile(
        &format!("connectors/{name}.rs"),
        folder.join(format!("{name}.so")),
        &flags,
    )
}

/// Compiles a Rust file of `fixtures` against the libraries that cargo has built.
pub fn compile(source: &str, product: PathBuf, flags: &[&str]) -> PathBuf {
    let mut rustc = Command::new("rustc");
    rustc
        .args(["--edition=2024", "-Cdebuginfo=line-tables-only"])
        .args(RLIBS.lines())
        .args(flags);
    rustc
        .arg(format!("-Ldependency={}", output().join("deps").display()))
        .env("CARGO_PKG_VERSION", "9.9.9");
    run(rustc
        .arg(root().join("tests/fixtures").join(source))
        .arg("-o")
        .arg(&product));
    product
}

/// The `native` fixture, with `source` linked in statically.
pub fn with_static(source: &str, folder: &Path, flags: &[&str]) -> PathBuf {
    with_object(&native(source, folder, "native.o", &["-c"]), flags)
}

/// The `native` fixture, beside `object` and with it. That comes before all libraries, as GNU ld needs.
pub fn with_object(object: &Path, flags: &[&str]) -> PathBuf {
    let folder = object.parent().unwrap();
    let name = object.file_name().unwrap().display();
    let search = format!("-L{}", folder.display());
    let object = format!("-lstatic:+verbatim={name}");
    variant("native", folder, &[&[&*search, &object], flags].concat())
}

/// The `native` fixture, linked against `source` as a shared library that lies beside it.
pub fn with_shared(source: &str, folder: &Path, flags: &[&str]) -> PathBuf {
    native(source, folder, "libnative.so", &["-shared", "-Wl,-soname,libnative.so"]);
    let search = format!("-L{}", folder.display());
    variant(
        "native",
        folder,
        &[&[&*search, "-lnative", "-Clink-arg=-Wl,-rpath,$ORIGIN"], flags].concat(),
    )
}
