use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use unmoor_tests::{or_skip, run};

use super::properties::Properties;
use super::*;

fn read(folder: &Path, overrides: &[(&str, &str)]) -> Result<Properties, String> {
    let overrides = overrides
        .iter()
        .map(|&(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    Site {
        folder: Some(folder.to_owned()),
        overrides,
        timeout: Duration::ZERO,
    }
    .properties(&["core-site.xml", "hdfs-site.xml"])
}

fn of(pairs: &[(&str, &str)]) -> Properties {
    read(Path::new("/dev/null"), pairs).unwrap()
}

fn p(name: &str, value: &str) -> String {
    format!("<property><name>{name}</name><value>{value}</value></property>")
}

fn site(body: &str) -> String {
    format!(r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{body}</configuration>"#)
}

#[test]
fn site_files_read_as_they_do_in_hadoop() {
    let Some(()) = or_skip(unmoor_servers::install("hdfs")) else {
        return;
    };
    let last = |value: &str| format!("<property><name>a</name>{value}<final>true</final></property>");
    let include = |inside: &str| format!(r#"<xi:include href="{inside}</xi:include>"#);
    let fallback = format!(r#""><xi:fallback>{}</xi:fallback>"#, p("b", "fallback"));
    // Each is core-site.xml and hdfs-site.xml.
    let cases = [
        (site(&p("\n a ", "\n 1\t\n")), site(&(p("b", "x") + &p("b", "y")))),
        (site(&(p("a", "1") + &p("b", "1"))), site(&(p("a", "2") + &p("b", "")))),
        (site(&last("<value>1</value>")), site(&p("a", "2"))),
        (site(&last("")), site(&p("a", "2"))),
        (
            site(&p("a", "${b}:${c${b}}")),
            site(&(p("b", "1") + &p("c1", "${b}${b}"))),
        ),
        (
            site(&(p("a", "${none}${b}") + &p("b", "${b}x"))),
            site(&p("c", "$${d}${ d}${}")),
        ),
        (
            site(&(p("a", "${env.HOME}") + &p("b", "${env.UNMOOR_UNSET:-x}"))),
            site(&p("c", "${env.UNMOOR_UNSET-y-z}")),
        ),
        (
            site(&p("a", "x<!-- c -->y<![CDATA[<z>]]>&amp;&#x41;")),
            site(r#"<property name="b" value="1"/>"#),
        ),
        (
            site(&(p("a", "0") + &include(r#"more/extra.xml">"#))),
            site(&format!("<configuration>{}</configuration>", p("b", "1"))),
        ),
        (site(&include(&format!("none.xml{fallback}"))), site("")),
        (site(&include(&format!("more/extra.xml{fallback}"))), site("")),
        (site(&include(r#"none.xml">"#)), site("")),
        (
            format!(
                "\u{feff}<?xml version=\"1.0\"?>\r\n{}",
                site(&p("fs.default.name", "hdfs://h"))
            ),
            site(""),
        ),
        (
            format!(r#"<!DOCTYPE configuration [<!ENTITY e "1">]>{}"#, site(&p("a", "&e;"))),
            site(""),
        ),
        (site("<property>"), site("")),
    ];
    let root = tempfile::tempdir().unwrap();
    let keys = ["a", "b", "c", "d", "fs.defaultFS"];
    let mut requests = Vec::new();
    for (at, (core, hdfs)) in cases.iter().enumerate() {
        let folder = root.path().join(at.to_string());
        fs::create_dir_all(folder.join("more")).unwrap();
        for (name, text) in [
            ("core-site.xml", core),
            ("hdfs-site.xml", hdfs),
            ("more/extra.xml", &site(&p("a", "extra"))),
        ] {
            fs::write(folder.join(name), text).unwrap();
        }
        requests.push(json!({ "folder": folder, "keys": keys, "properties": { "d": "${a}!" } }));
    }
    fs::write(root.path().join("requests"), json!(requests).to_string()).unwrap();
    let answers = run(unmoor_servers::script()
        .arg("hadoop-conf")
        .stdin(File::open(root.path().join("requests")).unwrap()));
    let answers: Vec<Value> = serde_json::from_str(&answers).unwrap();

    assert_eq!(answers.len(), cases.len());
    for (at, theirs) in answers.iter().enumerate() {
        let ours = read(&root.path().join(at.to_string()), &[("d", "${a}!")]);
        let ours = ours.map(|properties| {
            keys.map(|key| (key, properties.get(key)))
                .into_iter()
                .collect::<Value>()
        });
        assert_eq!(ours.ok().as_ref(), theirs.get("values"), "{:?}: {theirs}", cases[at]);
    }
}

#[test]
fn a_url_leads_to_its_namenodes() {
    let properties = of(&[
        ("fs.defaultFS", "hdfs://ProdHA/"),
        ("dfs.nameservices", "ProdHA, single, empty, vague"),
        ("dfs.ha.namenodes.ProdHA", "nn0 ,\n nn1,nn2"),
        ("dfs.namenode.rpc-address.ProdHA.nn1", "a"),
        ("dfs.namenode.rpc-address.ProdHA.nn2", "hdfs://b:1"),
        ("dfs.namenode.rpc-address.single", "c:2"),
        ("dfs.namenode.rpc-address.vague", "c:${port}"),
        ("fs.viewfs.mounttable.View.linkFallback", "hdfs://single/data"),
    ]);
    let find = |root| Cluster::find(root, &properties);
    for (root, url) in [
        ("hdfs://", "hdfs://ProdHA/"),
        ("hdfs://prodha", "hdfs://ProdHA"),
        ("hdfs://prodha:8020", "hdfs://ProdHA"),
        ("hdfs://single", "hdfs://c:2"),
        ("hdfs://host", "hdfs://host:8020"),
        ("hdfs://host:9000", "hdfs://host:9000"),
        ("viewfs://view", "viewfs://View"),
    ] {
        assert_eq!(find(root).map(|cluster| cluster.url).as_deref(), Ok(url));
    }
    let given = find("hdfs://ProdHA").unwrap().properties;
    let keys = [
        "dfs.ha.namenodes.ProdHA",
        "dfs.namenode.rpc-address.ProdHA.nn1",
        "dfs.namenode.rpc-address.ProdHA.nn2",
    ];
    assert_eq!(keys.map(|key| &*given[key]), ["nn1,nn2", "a:8020", "b:1"]);
    assert_eq!(
        find("viewfs://View").unwrap().properties["fs.viewfs.mounttable.View.linkFallback"],
        "hdfs://c:2/data"
    );
    assert!(find("hdfs://empty").is_err_and(|problem| problem.contains("dfs.namenode.rpc-address.empty")));
    assert!(find("hdfs://vague").is_err_and(|problem| problem.contains("c:${port}, and that variable has no value")));
}

#[test]
fn new_files_follow_the_properties() {
    let new_files = NewFiles::of(&of(&[("dfs.replication", "2"), ("dfs.block.size", "64M")]));
    assert_eq!(
        new_files,
        Ok(NewFiles {
            replication: Some(2),
            block_size: Some(64 << 20)
        })
    );
}
