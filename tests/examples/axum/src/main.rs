//! `shop-server PLUGIN` quotes prices on loopback. Rename a new plugin over the file to upgrade it.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use shop_api::Pricing;
use unmoor_engine::{Config, Engine};

#[derive(Clone)]
struct App {
    engine: Engine,
    plugin: PathBuf,
}

type Failure = (StatusCode, String);

fn internal(error: impl Error) -> Failure {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

async fn quote(State(app): State<App>, Path((item, count)): Path<(String, u32)>) -> Result<String, Failure> {
    // This looks at the file, and blocks for a load if it is new.
    let acquire = move || app.engine.acquire("quote", [app.plugin]);
    let lease = tokio::task::spawn_blocking(acquire).await.map_err(internal)?.map_err(internal)?;
    let pricing = lease.get::<dyn Pricing>().map_err(internal)?;
    let quote =
        pricing.quote(&item, count).map_err(internal)?.map_err(|why| (StatusCode::NOT_FOUND, format!("{why:?}")))?;
    // If this request is the old plugin's last, returning starts its release on another thread.
    Ok(format!("{} cents ({})\n", quote.cents, quote.tariff))
}

async fn metrics(State(app): State<App>) -> String {
    app.engine.counters().metrics().map(|(name, value)| format!("{name} {value}\n")).collect()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let plugin = std::env::args_os().nth(1).ok_or("usage: shop-server PLUGIN")?.into();
    let engine = Engine::new(Config::default().cache(true));
    let router = Router::new()
        .route("/quote/{item}/{count}", get(quote))
        .route("/status", get(async |State(app): State<App>| Json(app.engine.status())))
        .route("/metrics", get(metrics))
        .with_state(App { engine: engine.clone(), plugin });

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    axum::serve(listener, router).with_graceful_shutdown(async { _ = tokio::signal::ctrl_c().await }).await?;
    for report in tokio::task::spawn_blocking(move || engine.shutdown(Duration::from_secs(10))).await? {
        eprintln!("{}: {report}", report.label);
    }
    Ok(())
}
