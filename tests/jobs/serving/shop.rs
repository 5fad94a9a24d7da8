//! The operator's tutorial: one file and one worker mirror a shop for a week. Hive reads the tables each morning.

use std::collections::BTreeMap;

use bson::Bson;
use futures_lite::StreamExt;
use unmoor_tests::root;

use super::*;
use crate::hive::cluster;
use crate::mongo::with_client;

const COLLECTIONS: [&str; 12] = [
    "orders",
    "customers",
    "products",
    "orderItems",
    "OrderItems",
    "carts",
    "reviews",
    "fs.files",
    "_jobs",
    "Größen",
    "stock levels",
    "coupons",
];

/// The job file in the tutorial.
fn tutorials_file() -> String {
    let page = fs::read_to_string(root().join("docs/tutorials/whole-database.md")).unwrap();
    let block = page
        .split("```toml\n")
        .find(|block| block.contains("create_database"))
        .unwrap();
    block.split("```").next().unwrap().to_owned()
}

/// On each night the documents come, go and change, and `value` drifts from whole numbers through fractions to text.
async fn live_a_day(database: &mongodb::Database, night: i64) -> mongodb::error::Result<()> {
    let value = |id: i64| match night {
        1 | 2 => Bson::Int64(id + night),
        3 | 4 => Bson::Double(id as f64 + 0.5),
        _ => Bson::String(format!("v{id}")),
    };
    let newcomer = (night >= 4).then_some("returns");
    for name in COLLECTIONS.into_iter().chain(newcomer) {
        let collection = database.collection::<Document>(name);
        let new = (night * 10..night * 10 + 6).map(|id| doc! { "_id": id, "owner": name, "value": value(id) });
        collection.insert_many(new).await?;
        collection.delete_one(doc! { "_id": night * 10 - 9 }).await?;
        let update = doc! { "$set": { "value": value(-night), format!("since_{night}"): true } };
        collection.update_one(doc! { "_id": 10 }, update).await?;
    }
    if night == 6 {
        database.collection::<Document>("carts").delete_many(doc! {}).await?;
    }
    Ok(())
}

/// Each document's id, owner and value, as text.
async fn contents(database: &mongodb::Database, name: &str) -> mongodb::error::Result<Vec<[String; 3]>> {
    let cursor = database
        .collection::<Document>(name)
        .find(doc! {})
        .sort(doc! { "_id": 1 })
        .await?;
    let documents: Vec<_> = cursor.try_collect().await?;
    let cell = |value: &Bson| text_of(&value.clone().into_relaxed_extjson());
    Ok(Vec::from_iter(documents.iter().map(|document| {
        ["_id", "owner", "value"].map(|key| cell(&document[key]))
    })))
}

/// A number is the same in a column of any type.
fn text_of(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    text.parse::<f64>().map_or(text, |number| number.to_string())
}

#[test]
fn one_file_and_one_worker_mirror_a_shop_for_seven_nights() {
    let (Some((_, metastore)), Some(uri)) = (cluster(), server(MONGO)) else {
        return;
    };
    let shop = unique("shop");
    let workspace = Workspace::new();
    let text = tutorials_file()
        .replace("thrift://127.0.0.1:9083", &metastore)
        .replace("\"shop.", &format!("\"{shop}."));
    let job = workspace.write("shop.toml", text);
    let worker = Worker::start(&[]);

    let mut expected = BTreeMap::new();
    let mut tables = BTreeMap::new();
    for night in 1..=7 {
        with_client(&uri, async |client| live_a_day(&client.database(&shop), night).await);
        let mut submit = worker.submit(&job);
        submit
            .arg("--concurrency=2")
            .env("MONGO_URI", uri.replace("/?", &format!("/{shop}?")));
        let ended = results(&run(&mut submit));
        assert_eq!(ended.len(), if night < 4 { 12 } else { 13 });

        let mut requests = Vec::new();
        for result in &ended {
            let [name, table] = ["source_table", "table"].map(|key| result[key].as_str().unwrap().to_owned());
            let rows = with_client(&uri, async |client| contents(&client.database(&shop), &name).await);
            assert_eq!(*tables.entry(name.clone()).or_insert(table.clone()), table);
            expected.insert(requests.len(), (name, rows));
            requests.push(json!({ "metastore": metastore, "table": table }));
        }
        for (at, answer) in read_with("hive4-row", &requests).iter().enumerate() {
            let rows = answer["rows"].as_array().unwrap_or_else(|| panic!("{answer}"));
            let mut rows = Vec::from_iter(rows.iter().map(|row| [0, 1, 2].map(|column| text_of(&row[column]))));
            rows.sort_by_key(|row| row[0].parse::<i64>().unwrap());
            let (name, wanted) = &expected[&at];
            assert_eq!(&rows, wanted, "{name} after night {night}: {answer}");
        }
    }
    assert_eq!(worker.metric("unmoor_pins_total"), 0.0);
}
