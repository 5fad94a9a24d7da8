//! Generated orders, and the driver used directly.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use bson::oid::ObjectId;
use bson::{DateTime, Document, doc};
use futures::TryStreamExt;
use mongodb::Client;

/// Every job file of the soak test and the benchmarks names it.
const DATABASE: &str = "unmoor_soak";

fn scramble(n: u64) -> u64 {
    n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20
}

pub fn order(n: u64) -> Document {
    let scrambled = scramble(n);
    doc! {
        "_id": ObjectId::from_bytes(*u128::from(n).to_be_bytes().last_chunk().expect("16 is more than 12")),
        "n": n as i64,
        "price": (scrambled % 100_000) as f64 / 100.0,
        "name": format!("customer {}", scrambled % 50_000),
        "day": DateTime::from_millis(1_500_000_000_000 + (scrambled % 3000) as i64 * 86_400_000),
        "active": n.is_multiple_of(3),
    }
}

/// It also has `part`, which goes round 200 values.
pub fn sparse(n: u64, keys: u64) -> Document {
    let fields = (0..3).map(|at| (format!("k{}", (scramble(n) + at) % keys), (n as i64).into()));
    doc! { "part": (n % 200) as i64 }.into_iter().chain(fields).collect()
}

fn with_client<T>(uri: &str, work: impl AsyncFnOnce(&Client) -> anyhow::Result<T>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = Client::with_uri_str(uri).await?;
        let result = work(&client).await;
        client.shutdown().immediate(true).await;
        result
    })
}

pub fn seed(uri: &str, collection: &str, count: u64) -> anyhow::Result<()> {
    with_client(uri, async |client| {
        let collection = client.database(DATABASE).collection::<Document>(collection);
        collection.drop().await?;
        for start in (0..count).step_by(10_000) {
            collection.insert_many((start..count.min(start + 10_000)).map(order)).await?;
        }
        Ok(())
    })
}

pub fn dump(path: &Path, mut documents: impl Iterator<Item = Document>) -> anyhow::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    documents.try_for_each(|document| document.to_writer(&mut file))?;
    Ok(file.flush()?)
}

pub fn create_user(uri: &str, user: &str, password: &str) -> anyhow::Result<()> {
    let command = doc! { "createUser": user, "pwd": password, "roles": ["root"] };
    with_client(uri, async |client| Ok(client.database("admin").run_command(command).await.map(drop)?))
}

/// Counts the documents of one cursor, and decodes none.
pub fn drain(uri: &str, collection: &str) -> anyhow::Result<usize> {
    with_client(uri, async |client| {
        let collection = client.database(DATABASE).collection::<Document>(collection);
        let (mut cursor, mut count) = (collection.find(doc! {}).batch_size(8192).batch().await?, 0);
        while let Some(batch) = cursor.try_next().await? {
            count += batch.doc_slices()?.into_iter().count();
        }
        Ok(count)
    })
}
