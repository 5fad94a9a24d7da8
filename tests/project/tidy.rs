//! Rules about the tree itself.

use std::fs;

use cargo_metadata::{MetadataCommand, Package};
use unmoor_tests::{root, run};

use crate::*;

/// The Rust files and manifests under `folder`, with their text.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let visit = |path: PathBuf| match path.extension().and_then(|ending| ending.to_str()) {
        Some("rs" | "toml") => vec![(path.clone(), fs::read_to_string(path).unwrap())],
        _ if path.is_dir() && !path.ends_with("target") => sources(&path),
        _ => Vec::new(),
    };
    fs::read_dir(folder)
        .unwrap()
        .flat_map(|entry| visit(entry.unwrap().path()))
        .collect()
}

fn files_with(folders: &[&str], has: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let all = folders.iter().flat_map(|folder| sources(&root().join(folder)));
    all.filter(|(_, text)| has(text)).map(|(path, _)| path).collect()
}

fn names_a_library(text: &str) -> bool {
    let text = text.to_lowercase();
    let mut words = text.split(|letter: char| !letter.is_ascii_alphabetic());
    words.any(|word| {
        word == "hive"
            || ["mongo", "bson", "hadoop", "hdfs"]
                .iter()
                .any(|name| word.starts_with(name))
    })
}

#[test]
fn the_spi_and_the_engine_neither_name_nor_depend_on_a_connectors_library() {
    assert!(!files_with(&["connectors"], names_a_library).is_empty());
    assert_eq!(files_with(&["spi", "engine"], names_a_library), [] as [PathBuf; 0]);
    let tree = run(build::cargo(root()).args([
        "tree",
        "--locked",
        "--package=unmoor",
        "--edges=normal",
        "--format={lib}",
    ]));
    assert!(tree.contains("unmoor_spi") && !names_a_library(&tree), "{tree}");
}

#[test]
fn nothing_under_spi_or_engine_has_a_dependency_in_connectors() {
    let mut folders = Vec::new();
    for workspace in ["Cargo.toml", "engine/cluster/Cargo.toml"] {
        let metadata = MetadataCommand::new()
            .manifest_path(root().join(workspace))
            .no_deps()
            .exec()
            .unwrap();
        let is_ours = |package: &Package| {
            ["spi", "engine"]
                .iter()
                .any(|top| package.manifest_path.starts_with(root().join(top)))
        };
        for package in metadata.packages.into_iter().filter(is_ours) {
            folders.extend(
                package
                    .dependencies
                    .into_iter()
                    .filter_map(|dependency| dependency.path),
            );
        }
    }
    assert!(folders.iter().any(|folder| folder.ends_with("spi/records")));
    folders.retain(|folder| folder.starts_with(root().join("connectors")));
    assert!(folders.is_empty(), "{folders:?}");
}

/// The crates that may have `unsafe`, by their sources, and why.
const UNSAFE: [(&str, &str); 8] = [
    ("spi/src", "it loads and unloads code"),
    ("spi/tests", "they call through the ABI"),
    ("spi/records", "it imports the Arrow arrays of plain libraries"),
    ("engine/cluster/arrow59", "it passes them between two versions of Arrow"),
    ("connectors/hadoop/gssapi", "it calls the system's Kerberos"),
    ("tests/crates", "two of its connectors call C and C++"),
    ("tests/fixtures", "they misbehave on purpose"),
    ("tests/unloading/plain.rs", "it calls plain libraries"),
];

#[test]
fn only_the_listed_crates_may_have_unsafe_code() {
    // Everywhere else the workspace's lint denies it, unless a file switches that off or a crate does not take it.
    let mut allowing = files_with(&["spi", "engine", "connectors", "tests", "xtask"], |text| {
        let is_package = text.contains("[package]\n") && !text.contains("fn ");
        let has_the_lint = text.contains("[lints]\nworkspace = true") || text.contains("unsafe_code = \"deny\"");
        text.contains(concat!("(unsafe", "_code")) || (is_package && !has_the_lint)
    });
    assert!(!allowing.is_empty());
    allowing.retain(|path| !UNSAFE.iter().any(|(folder, _)| path.starts_with(root().join(folder))));
    assert!(allowing.is_empty(), "{allowing:?}");
}
