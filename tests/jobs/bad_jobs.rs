//! Each gets a message that names the cause, with nothing written and nothing left loaded.

use unmoor_servers::free_port;

use crate::*;

#[test]
fn bad_options_are_refused_by_name_and_line() {
    let workspace = Workspace::new();
    let file = &*workspace.dump("in.bson", numbered(0..2, 2));
    let server = "uri = 'mongodb://127.0.0.1:1'\ndatabase = 'd'\ncollection = 'c'\n";
    for (source, sink, cause) in [
        (
            file.to_owned(),
            "path = 'out'\npartiton_by = ['k']",
            ".toml:8: `partiton_by` in [sink] is not an option; did you mean `partition_by`?",
        ),
        (
            file.to_owned(),
            "path = 'out'\nmode = 'replace'",
            "must be one of \"append\", \"overwrite\"",
        ),
        (
            file.to_owned(),
            "path = 'out'\nsort_by = ['m']",
            "names `m`, and the columns are n, k",
        ),
        (
            file.to_owned(),
            "path = 'out'\npartition_by = ['n', 'k']",
            "leaves no column",
        ),
        (
            file.to_owned(),
            "path = 'out'\nproperties = { a = 1 }",
            "`properties` in [sink] cannot apply to a local folder",
        ),
        (file.to_owned(), "path = 's3a://bucket/out'", "only hdfs://"),
        (file.to_owned(), "table = 'a.b'", "`metastore` in [sink] must be"),
        (
            file.to_owned(),
            "metastore = 'thrift://127.0.0.1:1'\ntable = 't'\nproperties.hive.metastore.sasl.enabled = true",
            "but not hive.metastore.kerberos.principal",
        ),
        (
            file.to_owned(),
            "path = 'hdfs://127.0.0.1:1/t'\nprincipal = 'etl'\nkeytab = 'none'",
            "`keytab` in [sink] cannot be read",
        ),
        (
            file.to_owned(),
            "path = 'out'\nreplace = 'table'",
            "applies only with `mode",
        ),
        (
            format!("{file}other_fields = 'infer'"),
            "path = 'out'",
            "only beside declared columns",
        ),
        (
            format!("{file}incremental_field = 'n'"),
            "path = 'out'",
            "cannot apply to a file",
        ),
        (
            format!("{file}max_bad_documents = 1"),
            "path = 'out'",
            "set `on_bad_value`",
        ),
        (
            format!("{file}on_bad_value = 'skip'\nmax_bad_documents = 0.5"),
            "path = 'out'",
            "a share such as",
        ),
        (
            format!("{file}columns.n = {{ type = 'int', convert = 'round' }}"),
            "path = 'out'",
            "gives a decimal",
        ),
        (
            format!("{file}columns.n = {{ type = 'date', convert = 'epoch' }}"),
            "path = 'out'",
            "\"epoch_seconds\"",
        ),
        (
            format!("{server}incremental_field = 'n'\npipeline = '[{{ $limit: 1 }}]'"),
            "path = 'out'",
            "has $limit",
        ),
        (
            format!("{server}lag_seconds = 5"),
            "path = 'out'",
            "needs an `incremental_field`",
        ),
        (
            format!("{server}pipeline = '[]'\nfilter = '{{}}'"),
            "path = 'out'",
            "make it a stage",
        ),
        (
            format!("{server}resume = true\nprojection = '{{ _id: 0 }}'"),
            "path = 'out'",
            "needs each document's `_id`",
        ),
        (
            file.to_owned(),
            "path = 'out'\n[sources.more]\nconnector = 'mongo'",
            "needs `sql` above it",
        ),
        (file.to_owned(), "path = 'out", ".toml:7: is not valid TOML"),
        (
            format!("{file}filter = '{{}}'"),
            "path = 'out'",
            ".toml:4: `filter` in [source] cannot apply to a file",
        ),
        (
            format!("{file}columns = {{ n = 'long' }}"),
            "path = 'out'",
            "`long` is not a type",
        ),
        (
            format!("{file}columns = {{ n = {{ type = 'int' }} }}"),
            "path = 'out'",
            "is ambiguous",
        ),
        (
            format!("{server}filter = '{{ a: paid }}'"),
            "path = 'out'",
            "text needs quotes",
        ),
    ] {
        assert_failed(workspace.job(&source, sink).output().unwrap(), 2, &[cause]);
    }
    assert!(!workspace.path("out").exists());
}

#[test]
fn a_connector_that_is_missing_or_is_none_is_named() {
    let workspace = Workspace::new();
    workspace.write("notes.so", "nothing but some notes, saved under the wrong name");
    for (text, parts) in [
        (
            "[source]\nconnector = 'mango'\n[sink]\nconnector = 'hadoop'",
            &["`mango` was not found; tried:", "libunmoor_mango.so"][..],
        ),
        (
            "[source]\nconnector = 'notes.so'\n[sink]\nconnector = 'hadoop'",
            &["notes.so: is not a connector"],
        ),
        (
            "[source]\nconnector = 'hadoop'\n[sink]\nconnector = 'hadoop'",
            &["`unmoor.Source` is not exported by `hadoop`"],
        ),
        (
            "[source]\nconector = 'mongo'\n[sink]",
            &["job.toml:2: `conector`", "did you mean `connector`?"],
        ),
        ("[source]\nconnector = 'mongo'", &["add a [sink] table"]),
    ] {
        assert_failed(
            unmoor()
                .args(["run", "--json"])
                .arg(workspace.write("job.toml", text))
                .output()
                .unwrap(),
            2,
            parts,
        );
    }
}

#[test]
fn bad_input_is_named_by_its_place_and_publishes_nothing() {
    let workspace = Workspace::new();
    // Enough good rows first for some to have been staged.
    let good = "{\"n\":1}\n".repeat(20_000);
    let mut dump: Vec<_> = numbered(0..2, 2)
        .flat_map(|document| document.to_vec().unwrap())
        .collect();
    dump.pop();
    for (name, bytes, parts) in [
        (
            "cut.json",
            format!("{good}{{\"n\":").into_bytes(),
            &["cut.json, line 20001", "truncated"][..],
        ),
        (
            "lossy.json",
            format!("{good}{{\"_id\":7,\"n\":1.5}}").into_bytes(),
            &["line 20001, _id 7: field `n` has the double 1.5", "as bigint"],
        ),
        ("cut.bson", dump, &["cut.bson, offset 27", "truncated"]),
        (
            "huge.bson",
            vec![0, 0, 0, 0x70, 1],
            &["offset 0", "the limit is 16 MiB"],
        ),
    ] {
        workspace.write(name, bytes);
        assert_failed(
            workspace
                .job(
                    &format!("path = '{name}'\ncolumns = {{ n = 'bigint' }}"),
                    "path = 'new/out'",
                )
                .output()
                .unwrap(),
            1,
            parts,
        );
        assert!(!workspace.path("new").exists());
    }
}

#[test]
fn a_server_that_is_down_is_named_and_no_password_is_printed() {
    let workspace = Workspace::new();
    let port = free_port().unwrap();
    let file = workspace.dump("in.bson", numbered(0..2, 2));
    let address = format!("127.0.0.1:{port}");
    let mongo = |password| {
        format!(
            "uri = 'mongodb://ann:{password}@{address}/d?directConnection=true&serverSelectionTimeoutMS=300'\ncollection = 'c'"
        )
    };
    for (source, sink, status, parts) in [
        (
            mongo("hunter2"),
            "path = 'out'".to_owned(),
            1,
            [&*address, "no server could be reached"],
        ),
        (
            mongo("hunter2/@"),
            "path = 'out'".to_owned(),
            2,
            ["`uri` in [source]", "%XX"],
        ),
        (
            mongo("hunter2'"),
            "path = 'out'".to_owned(),
            2,
            [".toml:3", "not valid TOML"],
        ),
        (
            mongo("hunter2").replace("uri", "path"),
            "path = 'out'".to_owned(),
            2,
            ["`path` in [source]", "`uri`"],
        ),
        (
            file.clone(),
            format!("path = 'hdfs://{address}/out'\ntimeout_seconds = 3"),
            1,
            [&address, "cannot look at"],
        ),
        (
            file.clone(),
            format!("metastore = 'thrift://{address}'\ntable = 't'"),
            1,
            [&address, "no metastore answered"],
        ),
    ] {
        let printed = assert_failed(
            workspace.job(&source, &sink).env("RUST_LOG", "trace").output().unwrap(),
            status,
            &parts,
        );
        assert!(
            !printed.contains("hunter2") && !workspace.path("out").exists(),
            "{printed}"
        );
    }
}

#[test]
fn a_folder_with_other_files_partitions_or_types_is_left_alone() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", numbered(0..2, 2));
    workspace.succeed(&source, "path = 'flat'");
    workspace.succeed(&source, "path = 'split'\npartition_by = ['k']");
    for (columns, sink, status, cause) in [
        ("", "path = '.'\nmode = 'overwrite'", 1, "is not a Parquet file"),
        (
            "",
            "path = 'flat'\nmode = 'overwrite'\npartition_by = ['k']",
            2,
            "the job writes k=... there",
        ),
        ("", "path = 'split'", 2, "the job writes files there"),
        (
            "columns = { n = 'double' }",
            "path = 'flat'",
            2,
            "column `n` has another type",
        ),
    ] {
        assert_failed(
            workspace.job(&(source.clone() + columns), sink).output().unwrap(),
            status,
            &[cause],
        );
    }
    assert_eq!(
        [numbers(&workspace.path("flat")), numbers(&workspace.path("split"))],
        [[0, 1]; 2]
    );
}
