//! Reads a site file, and those that it includes.

use std::path::Path;

use roxmltree::{Document, Node, ParsingOptions};

use super::properties::Properties;

/// Deeper than this, a file includes itself.
const MAX_INCLUDES: usize = 16;

pub fn load(path: &Path, properties: &mut Properties) -> Result<(), String> {
    File { path, depth: 0 }.load(properties)
}

struct File<'a> {
    path: &'a Path,
    depth: usize,
}

fn read(path: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.into_owned())
}

impl File<'_> {
    fn load(&self, properties: &mut Properties) -> Result<(), String> {
        let text = read(self.path).map_err(|error| self.problem(error))?;
        let entities = bumpalo::Bump::new();
        let entity = |_: Option<&str>, uri: &str| {
            let text = read(&self.beside(uri)).map_err(|error| format!("{uri}: {error}"))?;
            Ok(Some(&*entities.alloc_str(&text)))
        };
        let options = ParsingOptions {
            allow_dtd: true,
            entity_resolver: Some(&entity),
            ..Default::default()
        };
        let document = Document::parse_with_options(text.trim_start(), options).map_err(|error| self.problem(error))?;
        self.visit(document.root(), properties)
    }

    fn visit(&self, parent: Node<'_, '_>, properties: &mut Properties) -> Result<(), String> {
        for node in parent.children() {
            match node.tag_name().name() {
                "property" => {
                    if let Some(name) = field(node, "name") {
                        let is_final = field(node, "final").is_some_and(|flag| flag == "true");
                        properties.declare(&name, field(node, "value"), is_final);
                    }
                }
                "include" => self.include(node, properties)?,
                _ => self.visit(node, properties)?,
            }
        }
        Ok(())
    }

    fn include(&self, node: Node<'_, '_>, properties: &mut Properties) -> Result<(), String> {
        let Some(path) = node.attribute("href").map(|href| self.beside(href)) else {
            return Ok(());
        };
        match node.children().find(|child| child.tag_name().name() == "fallback") {
            Some(fallback) if !path.exists() => self.visit(fallback, properties),
            _ if self.depth == MAX_INCLUDES => Err(self.problem("it includes itself")),
            _ => File {
                path: &path,
                depth: self.depth + 1,
            }
            .load(properties),
        }
    }

    fn beside(&self, reference: &str) -> std::path::PathBuf {
        self.path.with_file_name(reference.trim_start_matches("file:"))
    }

    fn problem(&self, cause: impl std::fmt::Display) -> String {
        format!("{}: {cause}", self.path.display())
    }
}

/// A part of a property, as an element or an attribute. An empty element is none.
fn field(property: Node<'_, '_>, tag: &str) -> Option<String> {
    let element = property.children().rfind(|child| child.tag_name().name() == tag);
    let pieces = element
        .iter()
        .flat_map(Node::children)
        .filter(Node::is_text)
        .filter_map(|piece| piece.text());
    Some(pieces.collect::<String>())
        .filter(|text| !text.is_empty())
        .or_else(|| Some(property.attribute(tag)?.to_owned()))
}
