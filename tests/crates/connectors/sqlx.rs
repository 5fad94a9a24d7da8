//! Writes a row to PostgreSQL and reads it back, through a pool.

use sqlx::PgPool;
use tokio::runtime::Runtime;
use unmoor_crates::{Outcome, endpoint};

unmoor_spi::connector!(name = "sqlx", runtime = RUNTIME.get()?);
unmoor_spi::exercise!(work);

unmoor_spi::lazy! {
    static RUNTIME: Runtime = try Runtime::new();
    static POOL: PgPool = try connect();
}

fn connect() -> Outcome<PgPool> {
    Ok(PgPool::connect_lazy(&endpoint("UNMOOR_TEST_POSTGRES")?)?)
}

async fn work() -> Outcome {
    let mut transaction = POOL.get()?.begin().await?;
    sqlx::query("CREATE TEMPORARY TABLE orders (id integer) ON COMMIT DROP")
        .execute(&mut *transaction)
        .await?;
    sqlx::query("INSERT INTO orders VALUES ($1)")
        .bind(42_i32)
        .execute(&mut *transaction)
        .await?;
    let id: i32 = sqlx::query_scalar("SELECT id FROM orders")
        .fetch_one(&mut *transaction)
        .await?;
    assert_eq!(id, 42);
    Ok(transaction.commit().await?)
}
