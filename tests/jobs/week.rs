//! Seven nights of the manual's own job file, against real servers.

use bson::DateTime;
use serde_json::json;
use unmoor_tests::root;

use crate::commits::kill_in_commit;
use crate::hive::cluster;
use crate::mongo::with_client;
use crate::*;

#[test]
fn after_seven_nights_hive_has_every_document_exactly_once() {
    let (Some((hdfs, metastore)), Some(uri), workspace) = (cluster(), server(MONGO), Workspace::new()) else {
        return;
    };
    let manual = fs::read_to_string(root().join("docs/jobs/nightly.md")).unwrap();
    let job = workspace.write(
        "orders.toml",
        manual
            .split("```toml\n")
            .nth(1)
            .and_then(|rest| rest.split("```").next())
            .unwrap(),
    );
    let database = unique("shop");
    let table = unique("orders");
    let night = |day: u8| {
        let mut command = unmoor();
        command
            .args(["run", "--quiet", "--json"])
            .arg(&job)
            .env("MONGO_URI", &uri)
            .env("DATABASE", &database);
        command
            .args([
                "--set",
                &format!("DAY=2024-03-0{day}"),
                "--set",
                &format!("TABLE={table}"),
            ])
            .env("METASTORE", &metastore);
        command
    };
    let rows = |day| succeeded(&mut night(day))[0];

    // Each night's first orders have the very time of the last ones before.
    let mut expected = Vec::new();
    let mut arrive = |day: u8, count: i64, has_coupon: bool| {
        let orders = (expected.len() as i64..).take(count as usize).map(|n| {
            let mut order = doc! { "_id": n, "created_at": DateTime::from_millis((n + 2) / 5 * 1000), "customer": { "city": "Oslo" } };
            if has_coupon {
                order.extend(doc! { "customer": { "city": "Oslo", "zip": "0150" }, "coupon": "A5" });
            }
            order
        });
        let orders: Vec<_> = orders.collect();
        let zip = has_coupon.then_some("0150");
        let coupon = has_coupon.then_some("A5");
        expected.extend(orders.iter().map(|order| {
            json!([
                order.get_i64("_id").unwrap(),
                ["Oslo", zip],
                coupon,
                format!("2024-03-0{day}")
            ])
        }));
        with_client(&uri, async |client| {
            client
                .database(&database)
                .collection("orders")
                .insert_many(orders)
                .await
        });
    };

    arrive(1, 10, false);
    assert_eq!(rows(1), 10);
    arrive(2, 15, false);
    assert_eq!(rows(2), 15);
    assert_eq!(rows(3), 0);
    // A field appears on the night that is killed, and nobody runs that night again.
    arrive(5, 5, true);
    kill_in_commit(&workspace, &mut night(4));
    arrive(5, 20, true);
    assert_eq!(rows(5), 25);
    arrive(6, 5, false);
    assert_eq!(rows(6), 5);
    // Orders are waiting while an earlier day is loaded again.
    arrive(7, 10, true);
    assert_eq!([rows(2), rows(3), rows(7), rows(7)], [15, 0, 10, 10]);

    let mut found = hive_rows(&metastore, &table);
    for row in found.iter_mut() {
        _ = row.as_array_mut().unwrap().remove(1);
    }
    assert_eq!(found, expected);
    let files = run(unmoor_servers::script().args(["hdfs-dfs", "-ls", "-R", &format!("{hdfs}/warehouse/{table}")]));
    let signals = [1, 2, 3, 4, 5, 6, 7].map(|day| files.contains(&format!("dt=2024-03-0{day}/_SUCCESS")));
    assert!(
        signals == [true, true, true, false, true, true, true] && !files.contains("/.unmoor/"),
        "{files}"
    );
}
