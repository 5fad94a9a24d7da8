//! What earlier releases stored opens whole.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use unmoor_servers::Server;
use unmoor_tests::root;

use crate::hive::{cluster, table};
use crate::mongo::with_client;
use crate::*;

pub fn fixtures() -> PathBuf {
    root().join("tests/fixtures/released")
}

/// Copies one of that release's folders to `table`, beside its job file and that job's input.
pub fn restore(workspace: &Workspace, folder: &str) {
    _ = fs::remove_dir_all(workspace.path("table"));
    for (from, to) in [
        (folder, "table"),
        ("table.toml", "table.toml"),
        ("rows.json", "rows.json"),
    ] {
        run(Command::new("cp")
            .arg("-RT")
            .arg(fixtures().join(from))
            .arg(workspace.path(to)));
    }
}

fn run_its_job(workspace: &Workspace) {
    assert_eq!(
        succeeded(
            unmoor()
                .args(["run", "--json", "--strict"])
                .arg(workspace.path("table.toml"))
        ),
        [4]
    );
}

#[test]
fn its_job_file_appends_to_its_table() {
    let workspace = Workspace::new();
    restore(&workspace, "table");
    run_its_job(&workspace);
    assert_eq!(numbers(&workspace.path("table")), [1, 1, 2, 2, 3, 3, 4, 4]);
    let partitions: BTreeSet<_> = workspace
        .published()
        .iter()
        .map(|file| file.parent().unwrap().to_owned())
        .collect();
    assert_eq!(partitions.len(), 3);
}

/// Makes the interrupted job look as if it had last been alive at `time`.
fn backdate_staging(workspace: &Workspace, time: SystemTime) {
    let mut folders = fs::read_dir(workspace.path("table/.unmoor")).unwrap();
    let staging = folders.next().unwrap().unwrap().path();
    File::open(staging).unwrap().set_modified(time).unwrap();
}

#[test]
fn its_interrupted_overwrite_is_undone() {
    let workspace = Workspace::new();
    restore(&workspace, "interrupted");
    assert_eq!(numbers(&workspace.path("table")), [3, 10, 11]);
    backdate_staging(&workspace, SystemTime::now() - Duration::from_secs(601));
    run_its_job(&workspace);
    assert_eq!(numbers(&workspace.path("table")), [1, 1, 2, 2, 3, 3, 4, 4]);
}

#[test]
fn its_marks_go_on_after_its_interrupted_night_and_each_of_its_days_can_be_loaded_again() {
    // A server of its own, since it can have only one collection with the identity below.
    let (Some(mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let uri = mongod.uri();
    let database = unique("released");
    restore(&workspace, "marked");
    backdate_staging(&workspace, SystemTime::UNIX_EPOCH);
    let job = workspace.write("marked.toml", fs::read(fixtures().join("marked.toml")).unwrap());
    let command = |day: u8| {
        let mut night = unmoor();
        night
            .args(["run", "--json", "--strict"])
            .arg(&job)
            .env("MONGO_URI", &uri)
            .env("DATABASE", &database);
        night.env("DAY", format!("2024-03-0{day}"));
        night
    };
    let night = |day: u8| succeeded(&mut command(day))[0];
    let delete = |n: i64| {
        let orders = async |client: mongodb::Client| {
            client
                .database(&database)
                .collection::<Document>("orders")
                .delete_one(doc! { "_id": n })
                .await
        };
        with_client(&uri, orders);
    };
    let order = |(n, at): (i64, i64)| doc! { "_id": n, "n": n, "at": at };
    let insert = |orders: Vec<Document>| {
        with_client(&uri, async |client| {
            client
                .database(&database)
                .collection("orders")
                .insert_many(orders)
                .await
        });
    };
    // The marks know their collection by this, wherever it is.
    let identity = bson::Uuid::from_bytes(0x00112233_44554677_8899aabb_ccddeeff_u128.to_be_bytes());
    let creation = doc! { "op": "c", "ns": format!("{database}.$cmd"), "ui": identity, "o": { "create": "orders" } };
    with_client(&uri, async |client| {
        client
            .database("admin")
            .run_command(doc! { "applyOps": [creation] })
            .await
    });
    // Each night began with the very value of the mark before it.
    insert([(1, 10), (2, 20), (3, 20), (4, 30), (5, 30), (6, 40)].map(order).into());
    insert(vec![doc! { "_id": 0_i64, "n": 0_i64 }]);

    // Its marks cannot say which document came late, or has gone. Its rows show that one did.
    insert(vec![order((9, 15))]);
    assert_failed(
        command(3).output().unwrap(),
        2,
        &["at least 1 documents", "missed_documents"],
    );
    [9, 3].into_iter().for_each(delete);
    assert_failed(command(2).output().unwrap(), 1, &["1 of the documents", "fewer_rows"]);
    insert(vec![order((3, 20))]);

    // A day that has been dropped lacks nothing.
    fs::rename(workspace.path("table/dt=2024-03-01"), workspace.path("dropped")).unwrap();
    assert_eq!(night(3), 2);
    insert(vec![order((7, 15))]);
    assert_eq!([4, 1, 2, 5].map(night), [1, 3, 2, 0]);
    let numbers_of = |day: u8| numbers(&workspace.path(&format!("table/dt=2024-03-0{day}")));
    assert_eq!([1, 2, 3, 4].map(numbers_of), [&[0, 1, 2][..], &[3, 4], &[5, 6], &[7]]);
}

#[test]
fn its_interrupted_commit_that_added_a_column_is_undone_in_the_metastore_too() {
    let (Some((_, metastore)), workspace, name) = (cluster(), Workspace::new(), unique("altered")) else {
        return;
    };
    let sink = table(&metastore, &name) + "path = 'table'\npartition_by = ['k']";
    let nothing = workspace.dump("none.bson", []);
    workspace.succeed(
        &format!("{nothing}columns = {{ n = 'bigint', extra = 'string', k = 'bigint' }}"),
        &sink,
    );
    restore(&workspace, "altered");
    let staging = workspace.path("table/.unmoor/elsewhere.ed0f2c908d83430ba0c6664fdb84e401");
    let journal = fs::read_to_string(staging.join("journal.json")).unwrap();
    fs::write(staging.join("journal.json"), journal.replace("altered", &name)).unwrap();
    File::open(staging)
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();

    assert_eq!(workspace.result(&nothing, &sink)["counts"]["undone_commits"], 1);
    assert_eq!(numbers(&workspace.path("table")), [1]);
    let dry_run = results(&run(workspace.job(&nothing, &sink).arg("--dry-run"))).remove(0);
    let columns = dry_run["target"]["columns"].as_array().unwrap();
    assert_eq!(
        columns.iter().map(|column| &column["name"]).collect::<Vec<_>>(),
        ["n", "k"]
    );
}
