//! What the real mongodump writes for a whole database.

use crate::databases::{by_table, database};
use crate::mongo::with_client;
use crate::*;

const EACH: &str = "path = 'lake/${source.table}'\nmode = 'overwrite'";

fn dump(uri: &str, database: &str, workspace: &Workspace, flags: &[&str]) {
    let mut mongodump = unmoor_servers::script();
    mongodump
        .args(["tool", "mongodump", "--uri", uri, "--db", database])
        .args(flags);
    run(mongodump.current_dir(workspace.path("")));
}

#[test]
fn an_archive_or_a_folder_gives_each_collection_packed_or_not() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let (name, _) = database(&uri, &["a b+c/é", "users"]);
    // These are large enough for their blocks to take turns.
    let padded = || (0..20_000_i64).map(|n| doc! { "n": n, "text": "x".repeat(1000) });
    with_client(&uri, async |client| {
        let database = client.database(&name);
        database
            .run_command(doc! { "create": "view", "viewOn": "users" })
            .await?;
        database.create_collection("empty").await?;
        database.collection("first").insert_many(padded()).await?;
        database.collection("second").insert_many(padded()).await
    });
    let folder = format!("dump/{name}");
    let forms = [
        ("plain", &["--archive=plain"][..]),
        ("packed", &["--archive=packed", "--gzip"]),
        (&folder, &[]),
    ];
    for (path, flags) in forms {
        dump(&uri, &name, &workspace, flags);
        let (status, ended) = by_table(&mut workspace.job(&format!("path = '{path}'\ncollections = '*'"), EACH));
        let found = Vec::from_iter(
            ended
                .iter()
                .map(|(name, result)| (name.as_str(), result["rows"].as_u64().unwrap())),
        );
        let expected = [
            ("a b+c/é", 1),
            ("empty", 0),
            ("first", 20_000),
            ("second", 20_000),
            ("users", 2),
        ];
        assert_eq!((status, &found[..]), (0, &expected[..]), "{path}: {ended:?}");
        assert!(numbers(&workspace.path("lake/second")).into_iter().eq(0..20_000));
    }

    let mut piped = workspace.job("path = '/dev/stdin'\ncollection = 'users'", "path = 'piped'");
    assert_eq!(
        succeeded(piped.stdin(File::open(workspace.path("packed")).unwrap())),
        [2]
    );
    workspace.fail(
        "path = 'plain'",
        "path = 'out'",
        1,
        &["has 6 collections", "`collection`"],
    );
    workspace.fail(
        "path = 'plain'\ncollection = 'user'",
        "path = 'out'",
        1,
        &["did you mean `users`"],
    );
    workspace.fail("path = 'plain'\ncollection = 'view'", "path = 'out'", 1, &["is a view"]);
    workspace.fail(
        &format!("path = '{folder}/users.bson'\ncollection = 'first'"),
        "path = 'out'",
        1,
        &["no archive"],
    );
}

#[test]
fn a_dump_gives_long_names_whole_and_views_that_it_has_the_rows_of_and_no_users() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let long = "订单".repeat(15);
    let (name, _) = database(&uri, &[&long]);
    with_client(&uri, async |client| {
        let database = client.database(&name);
        database.run_command(doc! { "create": "view", "viewOn": &long }).await?;
        let role = doc! { "createRole": "clerk", "privileges": [], "roles": [] };
        database.run_command(role).await
    });
    let tables = |path: &str| {
        let (status, ended) = by_table(&mut workspace.job(&format!("path = '{path}'\ncollections = '*'"), EACH));
        assert_eq!(status, 0, "{ended:?}");
        Vec::from_iter(ended.into_keys())
    };
    dump(&uri, &name, &workspace, &["--dumpDbUsersAndRoles", "--gzip"]);
    dump(&uri, &name, &workspace, &["--dumpDbUsersAndRoles", "--archive=roles"]);
    dump(&uri, &name, &workspace, &["--viewsAsCollections", "--archive=views"]);
    assert_eq!([tables(&format!("dump/{name}")), tables("roles")], [[long.as_str()]; 2]);
    assert_eq!(tables("views"), ["view"]);

    workspace.write(&format!("dump/{name}/lost.metadata.json"), "{}");
    let (status, ended) = by_table(&mut workspace.job(&format!("path = 'dump/{name}'\ncollections = '*'"), EACH));
    assert_ne!(status, 0);
    assert_contains(&ended["lost"]["error"], &["lost.bson"]);

    workspace.write("dump/oplog.bson", "");
    workspace.fail(
        "path = 'dump'\ncollections = '*'",
        EACH,
        1,
        &["one of its databases", &name],
    );
}

#[test]
fn an_archive_that_is_cut_or_changed_publishes_nothing() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let (name, _) = database(&uri, &[]);
    with_client(&uri, async |client| {
        client
            .database(&name)
            .collection("only")
            .insert_one(doc! { "text": "abcdefgh" })
            .await
    });
    dump(&uri, &name, &workspace, &["--archive=whole"]);
    assert_eq!(workspace.printed("path = 'whole'")[0]["text"], "abcdefgh");

    let mut bytes = fs::read(workspace.path("whole")).unwrap();
    let text = bytes.windows(8).position(|window| window == b"abcdefgh").unwrap();
    // Within the document, after it, after its block, and within the last block.
    for end in [text, text + 10, text + 14, bytes.len() - 10] {
        workspace.write("cut", &bytes[..end]);
        workspace.fail("path = 'cut'", "path = 'out'", 1, &["truncated"]);
    }
    bytes[text] = b'A';
    workspace.write("changed", bytes);
    workspace.fail("path = 'changed'", "path = 'out'", 1, &["checksum"]);
    assert_eq!(workspace.published(), [] as [PathBuf; 0]);
}
