//! Writes an object to S3, reads it back and deletes it.

use object_store::ObjectStoreExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use tokio::runtime::Runtime;
use unmoor_crates::{Outcome, endpoint, unique_key};

unmoor_spi::connector!(name = "object_store", runtime = RUNTIME.get()?);
unmoor_spi::exercise!(work);

unmoor_spi::lazy! {
    static RUNTIME: Runtime = try Runtime::new();
    static STORE: AmazonS3 = try connect();
}

fn connect() -> Outcome<AmazonS3> {
    let server = AmazonS3Builder::new()
        .with_endpoint(endpoint("UNMOOR_TEST_S3")?)
        .with_allow_http(true);
    // Without keys it would ask a cloud's metadata service for some.
    let account = server
        .with_access_key_id("unmoor")
        .with_secret_access_key("unmoor-test");
    Ok(account.with_bucket_name("unmoor").build()?)
}

async fn work() -> Outcome {
    let store = STORE.get()?;
    let path = Path::from(unique_key()?);
    store.put(&path, "1,2".into()).await?;
    assert_eq!(store.get(&path).await?.bytes().await?, "1,2");
    Ok(store.delete(&path).await?)
}
