//! One job file for every night, whose variables are only ever text.

use serde_json::json;

use crate::mongo::collection;
use crate::*;

/// `unmoor run` on a job that declares `variables`.
fn declaring(workspace: &Workspace, variables: &str, source: &str, sink: &str) -> Command {
    workspace.job(source, &format!("{sink}\n[variables]\n{variables}"))
}

#[test]
fn a_value_comes_from_the_command_or_the_environment_or_the_file() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", numbered(0..1, 1));
    let job = |variables| {
        declaring(
            &workspace,
            variables,
            &source,
            "path = 'out/${UNMOOR_DAY}-$${UNMOOR_DAY}'",
        )
    };
    succeeded(job("UNMOOR_DAY = 'file'").arg("--strict"));
    succeeded(job("UNMOOR_DAY = 'file'").env("UNMOOR_DAY", "env"));
    succeeded(
        job("UNMOOR_DAY = {}")
            .env("UNMOOR_DAY", "env")
            .args(["--set", "UNMOOR_DAY=a='b' \"${X}"]),
    );
    let folders: Vec<_> = data_files(&workspace.path("out"))
        .iter()
        .map(|file| file.parent().unwrap().to_owned())
        .collect();
    let expected = ["a='b' \"${X}", "env", "file"].map(|value| workspace.path(&format!("out/{value}-${{UNMOOR_DAY}}")));
    assert_eq!(folders, expected);

    for (job, cause) in [
        (&mut job("UNMOOR_DAY = {}"), "`UNMOOR_DAY` in [variables] has no value"),
        (job("UNMOOR_DAY = 1").env("UNMOOR_DAY", ""), "is given an empty value"),
        (&mut job("OTHER = 1"), "`${UNMOOR_DAY}`, which is not in [variables]"),
        (
            job("UNMOOR_DAY = 1").arg("--set=DAY=2"),
            "`DAY`, which is in no job file's [variables]",
        ),
        (job("UNMOOR_DAY = {}").arg("--set=UNMOOR_DAY=../../up"), "adds `..`"),
        (
            &mut declaring(&workspace, "X = '${env.HOME}/a'", &source, "properties.a = '${X}'"),
            "Hadoop would expand",
        ),
    ] {
        assert_failed(job.output().unwrap(), 2, &[cause]);
    }
    assert_eq!(data_files(&workspace.path("out")).len(), 3);
}

#[test]
fn a_job_on_the_standard_input_has_its_server_from_the_environment_and_no_value_is_an_operator() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let tricks = [
        r#"x", "$ne": "y"#,
        "x' }, n: { $gte: 0",
        "\\",
        ".*",
        "$n",
        "\nconnector = 'x'",
    ];
    let source = collection(
        &uri,
        tricks
            .iter()
            .zip(0_i64..)
            .map(|(text, n)| doc! { "_id": n, "text": text }),
    );
    let job = format!(
        "[variables]\nMONGO_URI = {{}}\nTEXT = {{}}\n[sink]\nconnector = 'print'\n[source]\nconnector = 'mongo'\n{}{}",
        source.replace(&uri, "${MONGO_URI}"),
        r#"filter = """{ $or: [{ text: "${TEXT}" }, { text: '${TEXT}' }, { text: /^${TEXT}$/ }] }""""#
    );
    let job = workspace.write("job.toml", job);
    let command = |uri: &str, text: &str| {
        let mut command = unmoor();
        command
            .args(["run", "-q", "-"])
            .env("MONGO_URI", uri)
            .env("TEXT", text)
            .stdin(File::open(&job).unwrap());
        command
    };
    for (n, text) in tricks.iter().enumerate() {
        assert_eq!(
            results(&run(&mut command(&uri, text))),
            [json!({ "_id": n, "text": text })]
        );
    }
    let refusal = command("mongodb://ann:hun/ter2@127.0.0.1", "x")
        .env("RUST_LOG", "trace")
        .output()
        .unwrap();
    assert!(!assert_failed(refusal, 2, &["`uri`"]).contains("ter2"));
}
