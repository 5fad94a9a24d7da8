//! Hadoop's configuration as clusters have it, against a real NameNode.

use unmoor_servers::HDFS;

use crate::*;

/// Writes a folder whose `hdfs-site.xml` has these properties, and returns the option that names it.
fn configure(workspace: &Workspace, properties: &[(&str, &str)]) -> &'static str {
    let property =
        |(name, value): &(&str, &str)| format!("<property><name>{name}</name><value>{value}</value></property>\r\n");
    let properties: String = properties.iter().map(property).collect();
    fs::create_dir_all(workspace.path("conf")).unwrap();
    workspace.write(
        "conf/hdfs-site.xml",
        format!("<configuration>{properties}</configuration>"),
    );
    "conf_dir = 'conf'\n"
}

#[test]
fn a_nameservice_is_found_however_the_site_files_spell_it() {
    let (Some(hdfs), workspace) = (server(HDFS), Workspace::new()) else {
        return;
    };
    let (host, port) = hdfs.trim_start_matches("hdfs://").split_once(':').unwrap();
    let conf = configure(
        &workspace,
        &[
            ("fs.default.name", "hdfs://${main}"),
            ("main", "ProdHA"),
            ("dfs.nameservices", "ProdHA, single"),
            ("dfs.ha.namenodes.ProdHA", "nn0, nn1"),
            ("nn.port", port),
            (
                "dfs.namenode.rpc-address.ProdHA.nn1",
                &format!("\n  {host}:${{nn.port}}\n"),
            ),
            ("dfs.namenode.rpc-address.single", &format!("{host}:{port}")),
            ("fs.viewfs.mounttable.View.linkFallback", "hdfs://single/"),
        ],
    );
    let source = workspace.dump("in.bson", numbered(0..1, 1));
    let name = unique("sites");
    let roots = [
        "hdfs://ProdHA",
        "hdfs://prodha:8020",
        "hdfs://single",
        "hdfs://",
        "viewfs://View",
    ];
    for root in roots {
        workspace.succeed(&source, &format!("{conf}path = '{root}/{name}'"));
    }
    let listing = run(unmoor_servers::script().args(["hdfs-dfs", "-ls", "-C", &format!("{hdfs}/{name}")]));
    assert_eq!(listing.matches(".parquet").count(), roots.len(), "{listing}");
}

#[test]
fn new_files_and_folders_have_hadoops_umask() {
    let (Some(hdfs), workspace, name) = (server(HDFS), Workspace::new(), unique("private")) else {
        return;
    };
    let conf = configure(&workspace, &[("fs.permissions.umask-mode", "007")]);
    // More files than may be closing at once.
    let source = workspace.dump("in.bson", numbered(0..70, 70));
    workspace.succeed(
        &source,
        &format!("{conf}path = '{hdfs}/{name}/a/t'\npartition_by = ['k']"),
    );
    let listing = run(unmoor_servers::script().args(["hdfs-dfs", "-ls", "-R", &format!("{hdfs}/{name}")]));
    let count = |mode| listing.lines().filter(|line| line.starts_with(mode)).count();
    assert_eq!(
        [count("drwxrwx---"), count("-rw-rw----"), count("")],
        [73, 71, 144],
        "{listing}"
    );
}

#[test]
fn a_damaged_site_file_is_named_and_does_not_stop_a_local_job() {
    let workspace = Workspace::new();
    let conf = configure(&workspace, &[("a", "<")]);
    let source = workspace.dump("in.bson", numbered(0..1, 1));
    let output = workspace
        .job(&source, &format!("{conf}path = 'hdfs://127.0.0.1:1/t'"))
        .output()
        .unwrap();
    assert_failed(output, 2, &["conf/hdfs-site.xml"]);
    succeeded(
        workspace
            .job(&source, "path = 'out'")
            .env("HADOOP_CONF_DIR", workspace.path("conf")),
    );
}
