//! Which file of the product imports which: no circles, and the host's layers point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use syn::visit::{self, Visit};
use syn::{Item, UseTree, Visibility};
use unmoor_tests::root;

use crate::*;

const CRATES: [&str; 15] = [
    "spi",
    "connectors/hadoop/gssapi",
    "spi/macros",
    "spi/records",
    "engine",
    "engine/cli",
    "engine/cluster",
    "engine/job",
    "connectors/adbc",
    "connectors/names",
    "connectors/mongo",
    "connectors/print",
    "connectors/hadoop",
    "connectors/hadoop/common",
    "connectors/hadoop/services",
];

/// Each may use only those before it.
const LAYERS: [&str; 8] = [
    "base",
    "sys",
    "files",
    "instance",
    "isolation",
    "loader",
    "guest",
    "api",
];

/// Files whose types are truly recursive.
const RECURSIVE: [(&str, &[&str]); 2] = [
    // A value describes itself to the catalog, which has the values that it is made of describe themselves.
    (
        "spi",
        &[
            "interface::catalog",
            "interface::param",
            "interface::traits",
            "interface::value",
        ],
    ),
    // A struct's fields are columns, and a column may be a struct.
    ("connectors/mongo", &["decode::column", "decode::fields"]),
];

/// A module's path, or a path as a module spells it.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// What its `use` items call each path.
    names: Vec<(String, Segments)>,
    /// Every path that it uses. One that it only passes on is not among them.
    paths: Vec<Segments>,
}

impl Module {
    fn add_use(&mut self, tree: &UseTree, mut path: Segments, is_passed_on: bool) {
        let (last, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path, is_passed_on);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.add_use(tree, path.clone(), is_passed_on));
            }
            UseTree::Name(name) if name.ident != "self" => (Some(&name.ident), name.ident.to_string()),
            UseTree::Rename(rename) => (Some(&rename.ident), rename.rename.to_string()),
            UseTree::Name(_) | UseTree::Glob(_) => (None, path[path.len() - 1].clone()),
        };
        path.extend(last.map(ToString::to_string));
        self.paths.extend((!is_passed_on).then(|| path.clone()));
        self.names.push((name, path));
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if module.ident == "tests" || module.ident == "__private" => {}
            Item::Use(item) => self.add_use(&item.tree, Vec::new(), !matches!(item.vis, Visibility::Inherited)),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths
            .push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(name: &str) -> Self {
        let mut modules = Self(BTreeMap::new());
        modules.add(&root().join(name).join("src"), &[]);
        modules
    }

    fn add(&mut self, folder: &Path, parent: &[String]) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_string_lossy().into_owned();
            let module = if ["lib", "main", "mod"].contains(&&*name) {
                parent.to_vec()
            } else {
                [parent, &[name]].concat()
            };
            if path.ends_with("tests") {
                continue;
            }
            if path.is_dir() {
                self.add(&path, &module);
            } else if path.extension() == Some("rs".as_ref()) && !path.ends_with("tests.rs") {
                self.0
                    .entry(module)
                    .or_default()
                    .visit_file(&syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap());
            }
        }
    }

    /// The modules that define what `path` names from within `from`, through any re-exports.
    fn definers(&self, from: &[String], path: &[String]) -> Vec<Segments> {
        let [first, rest @ ..] = path else {
            return vec![from.to_vec()];
        };
        let child = [from, &path[..1]].concat();
        let imported = self.0[from]
            .names
            .iter()
            .filter(|(name, target)| name == first && target[0] != *first);
        let imported: Vec<_> = imported.map(|(_, target)| [target, rest].concat()).collect();
        match first.as_str() {
            "crate" => self.definers(&[], rest),
            "super" => self.definers(&from[..from.len() - 1], rest),
            _ if self.0.contains_key(&child) => self.definers(&child, rest),
            _ if imported.is_empty() => vec![from.to_vec()],
            _ => imported
                .iter()
                .filter(|path| self.is_inside(from, path))
                .flat_map(|path| self.definers(from, path))
                .collect(),
        }
    }

    /// Whether `path` leads somewhere in this crate.
    fn is_inside(&self, from: &[String], path: &[String]) -> bool {
        let is_alias = self.0[from]
            .names
            .iter()
            .any(|(name, target)| *name == path[0] && target[0] != path[0]);
        ["crate", "super"].contains(&&*path[0]) || self.0.contains_key(&[from, &path[..1]].concat()) || is_alias
    }

    fn imports(&self) -> BTreeSet<(String, String)> {
        let mut imports = BTreeSet::new();
        for (from, module) in &self.0 {
            let inside = module
                .paths
                .iter()
                .filter(|path| path.len() > 1 && self.is_inside(from, path));
            let others = inside
                .flat_map(|path| self.definers(from, path))
                .filter(|to| to != from);
            imports.extend(others.map(|to| (from.join("::"), to.join("::"))));
        }
        imports
    }
}

/// The imports that lie on a circle.
fn circles(imports: &BTreeSet<(String, String)>) -> Vec<&(String, String)> {
    let leads_back = |(start, next): &&(String, String)| {
        let mut reached = BTreeSet::from([next]);
        let mut left = vec![next];
        while let Some(module) = left.pop() {
            left.extend(
                imports
                    .iter()
                    .filter(|(from, to)| from == module && reached.insert(to))
                    .map(|(_, to)| to),
            );
        }
        reached.contains(start)
    };
    imports.iter().filter(leads_back).collect()
}

#[test]
fn only_truly_recursive_types_import_each_other() {
    let mut found = Vec::new();
    for name in CRATES {
        let imports = Crate::read(name).imports();
        let allowed = RECURSIVE
            .iter()
            .find(|(of, _)| *of == name)
            .map_or(&[][..], |(_, files)| files);
        let on_circles: BTreeSet<_> = circles(&imports).into_iter().map(|(from, _)| from.as_str()).collect();
        if !on_circles.iter().eq(allowed) {
            found.push(format!("{name}: {:?}", circles(&imports)));
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn each_layer_of_the_host_uses_only_those_below_it() {
    let layer = |module: &str| {
        let folder = module.strip_prefix("host::")?.split("::").next()?;
        Some(
            LAYERS
                .iter()
                .position(|layer| *layer == folder)
                .unwrap_or_else(|| panic!("{module} is in no layer")),
        )
    };
    let imports = Crate::read("spi").imports();
    let between: Vec<_> = imports
        .iter()
        .filter_map(|(from, to)| Some((layer(from)?, layer(to)?, from, to)))
        .collect();
    let upward: Vec<_> = between.iter().filter(|(from, to, ..)| from < to).collect();
    assert!(
        between.iter().any(|(from, to, ..)| from > to) && upward.is_empty(),
        "{upward:?}"
    );
}
