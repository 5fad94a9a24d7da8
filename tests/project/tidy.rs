//! Rules about the tree itself.

use std::fs;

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
fn only_the_spi_and_fixtures_may_have_unsafe_code() {
    // Everywhere else the workspace's lint denies it, unless a file switches that off.
    let allowed = files_with(&["spi", "engine", "connectors", "tests", "xtask"], |text| {
        text.contains(concat!("(unsafe", "_code"))
    });
    assert!(
        !allowed.is_empty()
            && allowed.iter().all(|path| ["spi", "tests/fixtures"]
                .iter()
                .any(|folder| path.starts_with(root().join(folder)))),
        "{allowed:?}"
    );
}

#[test]
fn every_page_of_the_manual_is_listed_and_has_its_code_compiled() {
    let [readme, doctests] =
        ["README.md", "tests/src/manual.rs"].map(|file| fs::read_to_string(root().join(file)).unwrap());
    for page in fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
    {
        assert!(
            readme.contains(&format!("docs/{page}"))
                && (!page.ends_with(".md") || doctests.contains(&format!("docs/{page}"))),
            "{page}"
        );
    }
}
