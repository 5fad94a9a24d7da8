//! The driver, used directly.

use std::time::Duration;

use bson::{Document, doc};
use futures::TryStreamExt;
use mongodb::{Client, IndexModel};

use crate::documents::Shape;

/// Every job file of the soak test and the benchmarks names it.
const DATABASE: &str = "unmoor_soak";

fn with_client<T>(uri: &str, work: impl AsyncFnOnce(&Client) -> anyhow::Result<T>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            let client = Client::with_uri_str(uri).await?;
            let result = work(&client).await;
            client.shutdown().immediate(true).await;
            result
        })
}

pub fn seed(uri: &str, collection: &str, count: u64, shape: Shape) -> anyhow::Result<()> {
    with_client(uri, async |client| {
        let collection = client.database(DATABASE).collection::<Document>(collection);
        collection.drop().await?;
        for start in (0..count).step_by(10_000) {
            collection
                .insert_many((start..count.min(start + 10_000)).map(|n| shape.document(n)))
                .await?;
        }
        Ok(())
    })
}

/// Adds so many flat documents after the last, and sees to an index on their field `n`.
pub fn add(uri: &str, collection: &str, count: u64) -> anyhow::Result<()> {
    with_client(uri, async |client| {
        let collection = client.database(DATABASE).collection::<Document>(collection);
        let index = IndexModel::builder().keys(doc! { "n": 1 }).build();
        collection.create_index(index).await?;
        let start = collection.estimated_document_count().await?;
        if count > 0 {
            let documents = (start..start + count).map(|n| Shape::Flat.document(n));
            collection.insert_many(documents).await?;
        }
        Ok(())
    })
}

/// Makes a replica set of this one server, and waits until it takes writes.
pub fn initiate(uri: &str) -> anyhow::Result<()> {
    with_client(uri, async |client| {
        let admin = client.database("admin");
        admin.run_command(doc! { "replSetInitiate": {} }).await?;
        while !admin
            .run_command(doc! { "hello": 1 })
            .await?
            .get_bool("isWritablePrimary")?
        {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    })
}

pub fn create_user(uri: &str, user: &str, password: &str) -> anyhow::Result<()> {
    let command = doc! { "createUser": user, "pwd": password, "roles": ["root"] };
    with_client(uri, async |client| {
        Ok(client.database("admin").run_command(command).await.map(drop)?)
    })
}

/// Counts the documents of one cursor, and decodes none.
pub fn drain(uri: &str, collection: &str) -> anyhow::Result<usize> {
    with_client(uri, async |client| {
        let collection = client.database(DATABASE).collection::<Document>(collection);
        let mut cursor = collection.find(doc! {}).batch_size(8192).batch().await?;
        let mut count = 0;
        while let Some(batch) = cursor.try_next().await? {
            count += batch.doc_slices()?.into_iter().count();
        }
        Ok(count)
    })
}
