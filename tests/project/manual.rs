//! The manual's pages: each can be found, its links lead somewhere, and its job files are valid.
//! `tests/src/manual.rs` has its Rust compiled.

use std::fs;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use unmoor_job::{Given, Job};
use unmoor_tests::root;

use crate::*;

#[derive(Default)]
struct Page {
    links: Vec<String>,
    /// Each heading, as a link names it.
    anchors: Vec<String>,
    toml_blocks: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let markdown = fs::read_to_string(path).unwrap();
        let mut page = Self::default();
        let mut text = String::new();
        let mut is_toml = false;
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string())
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    is_toml = kind == CodeBlockKind::Fenced("toml".into());
                    text.clear();
                }
                Event::Text(more) | Event::Code(more) => text += &more,
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) if is_toml => page.toml_blocks.push(text.clone()),
                _ => {}
            }
        }
        page
    }
}

fn anchor(heading: &str) -> String {
    let kept = heading
        .chars()
        .filter(|letter| letter.is_alphanumeric() || " -_".contains(*letter));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            pages.extend(pages_in(&path));
        } else if path.extension().is_some_and(|ending| ending == "md") {
            pages.push(path);
        }
    }
    pages
}

fn all_pages() -> Vec<PathBuf> {
    [
        pages_in(&root().join("docs")),
        ["README.md", "CHANGELOG.md"].map(|name| root().join(name)).into(),
    ]
    .concat()
}

#[test]
fn every_page_is_listed_in_the_readme_and_has_its_code_compiled() {
    let listed = Page::read(&root().join("README.md")).links;
    let doctests = fs::read_to_string(root().join("tests/src/manual.rs")).unwrap();
    for page in pages_in(&root().join("docs")) {
        let name = page.strip_prefix(root()).unwrap().to_str().unwrap();
        assert!(
            listed.iter().any(|link| link == name) && doctests.contains(name),
            "{name}"
        );
    }
}

#[test]
fn every_link_leads_to_a_file_and_to_its_heading() {
    let mut broken = Vec::new();
    for page in all_pages() {
        for link in Page::read(&page).links.iter().filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            if !target.exists() || !(heading.is_empty() || Page::read(&target).anchors.iter().any(|it| it == heading)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_whole_job_file_is_read_without_an_error() {
    let mut count = 0;
    for page in all_pages() {
        let blocks = Page::read(&page).toml_blocks;
        for text in blocks
            .iter()
            .filter(|text| text.contains("[sink]") && text.matches("connector =").count() > 1)
        {
            let unset = text.lines().filter_map(|line| Some(line.split_once(" = {}")?.0));
            let given: Given = unset.map(|name| (name.to_owned(), "1".to_owned())).collect();
            if let Err(error) = Job::parse(&page, text, &given) {
                panic!("{error}");
            }
            count += 1;
        }
    }
    assert!(count > 3);
}
