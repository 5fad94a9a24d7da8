//! A loss fails its job, unless the job asks for that very loss.

use crate::*;

const OUT: &str = "path = 'out'";
const OVERWRITE: &str = "path = 'out'\nmode = 'overwrite'";

/// A job whose file starts with these lines.
fn headed(workspace: &Workspace, head: &str, source: &str, sink: &str) -> Output {
    let file = workspace.job_file(source, sink);
    fs::write(&file, format!("{head}\n{}", fs::read_to_string(&file).unwrap())).unwrap();
    unmoor().args(["run", "--json"]).arg(file).output().unwrap()
}

#[test]
fn a_placeholder_that_nobody_has_filled_is_refused_and_no_password_is_quoted() {
    let workspace = Workspace::new();
    let source = workspace.export(r#"{"n":1}"#);
    let by_day = "path = 'out'\nconstants.dt = '${DAY}'\n[variables]\nDAY = {}";
    for value in ["{{ ds }}", "{{ ds }}T00", "$DAY"] {
        let unfilled = workspace
            .job(source, by_day)
            .arg(format!("--set=DAY={value}"))
            .output()
            .unwrap();
        assert_failed(unfilled, 2, &["the value of `DAY` is a placeholder"]);
    }
    workspace.refuse(
        "placeholders",
        source,
        "path = 'out'\nconstants.dt = '{{ macros.ds_add(ds, -1) }}'",
        &["`dt`"],
    );
    workspace.lose(
        "placeholders",
        source,
        "path = 'out/dt={{ ds }}'",
        &["`path` in [sink] has `{{ ds }}`"],
    );

    let secret = workspace
        .job("uri = 'mongodb://ann:${hunter2}@127.0.0.1:1/d'\ncollection = 'c'", OUT)
        .output();
    assert!(!assert_failed(secret.unwrap(), 2, &["`uri` in [source] has a placeholder"]).contains("hunter2"));
}

#[test]
fn an_empty_source_neither_wipes_a_table_nor_leaves_it_stale_in_silence() {
    let workspace = Workspace::new();
    let none = workspace.dump("none.bson", []);
    assert_eq!(workspace.result(&none, OVERWRITE)["rows"], 0);
    workspace.result(workspace.export(r#"{"n":1}"#), OVERWRITE);
    workspace.refuse(
        "no_rows",
        &none,
        &format!("{OVERWRITE}\nreplace = 'table'"),
        &["would lose 1"],
    );
    workspace.lose("no_rows", &none, OVERWRITE, &["its old rows would stay"]);
    assert_eq!(numbers(&workspace.path("out")), [1]);

    let by_day = "path = 'days'\npartition_by = ['k']\nmode = 'overwrite'";
    workspace.result(&workspace.dump("in.bson", numbered(0..1, 1)), by_day);
    workspace.noted(&none, by_day, &["no partition is overwritten"]);
}

#[test]
fn a_job_file_allows_just_the_losses_that_it_names() {
    let workspace = Workspace::new();
    let source = workspace.export(r#"{"n":1,"k":"","at":{"$date":"9999-12-31T00:00:00Z"}}"#);
    let sink = "path = 'out'\npartition_by = ['k']";
    let one = headed(&workspace, "allow = ['timestamps_out_of_range']", source, sink);
    assert_failed(one, 1, &["`k` is an empty string"]);
    let both = headed(
        &workspace,
        "allow = ['timestamps_out_of_range', 'empty_partition_values']",
        source,
        sink,
    );
    assert_eq!(
        results(str::from_utf8(&both.stdout).unwrap())[0]["losses"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(numbers(&workspace.path("out")), [1]);
}

#[test]
fn a_partition_key_that_readers_would_skip_is_refused() {
    let workspace = Workspace::new();
    let source = workspace.export(r#"{"n":1,"_tenant":"a"}"#);
    workspace.refuse(
        "hidden_partitions",
        source,
        "path = 'out'\npartition_by = ['_tenant']",
        &["`_tenant`"],
    );
}

#[test]
fn a_job_file_can_be_strict_about_a_doubt() {
    let workspace = Workspace::new();
    let source = workspace.export(r#"{"c":{"first_name":1}}"#).to_owned() + "columns = { c = 'struct<firstname:int>' }";
    assert_failed(
        headed(&workspace, "strict = true", &source, OUT),
        1,
        &["the job is strict", "`c.firstname`"],
    );
    workspace.warned(&source, OUT, &["`c.firstname`"]);
}
