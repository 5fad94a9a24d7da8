//! `source-server PLUGIN` serves a source's messages on loopback. Rename a new plugin over the file to upgrade it.

use std::collections::HashMap;
use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use source_sdk::{Bytes, Source};
use tokio::sync::Mutex;
use unmoor_engine::{Config, Engine};

#[derive(Clone)]
struct App {
    engine: Engine,
    plugin: PathBuf,
    /// Where each consumer is. It outlives every version of the plugin.
    states: Arc<Mutex<HashMap<String, Arc<Mutex<Value>>>>>,
}

/// The engine's own logic, which would be the same for a source that is compiled in.
async fn consume(mut source: Box<dyn Source>, state: &mut Value) -> Result<Vec<Bytes>, source_sdk::Error> {
    source.open(&json!({ "batch": 2 }), state).await?;
    let produced = source.poll().await?;
    source.close().await?;
    *state = produced.state;
    Ok(produced.payloads)
}

fn internal(error: impl Error) -> (StatusCode, String) {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

async fn messages(State(app): State<App>, Path(consumer): Path<String>) -> Result<Vec<u8>, (StatusCode, String)> {
    let state = app.states.lock().await.entry(consumer).or_default().clone();
    // This looks at the file, and loads it if it is new.
    let lease = app
        .engine
        .acquire_async("messages", [&app.plugin])
        .await
        .map_err(internal)?;
    let source = Box::new(lease.get::<dyn Source>().map_err(internal)?);
    let payloads = consume(source, &mut *state.lock().await).await.map_err(internal)?;
    // If this request is the old plugin's last, returning starts its release on another thread.
    Ok(payloads
        .into_iter()
        .flat_map(|payload| payload.into_iter().chain([b'\n']))
        .collect())
}

async fn metrics(State(app): State<App>) -> String {
    app.engine
        .counters()
        .metrics()
        .map(|(name, value)| format!("{name} {value}\n"))
        .collect()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let plugin = std::env::args_os().nth(1).ok_or("usage: source-server PLUGIN")?.into();
    let engine = Engine::new(Config::default().cache(true));
    let router = Router::new()
        .route("/messages/{consumer}", get(messages))
        .route("/status", get(async |State(app): State<App>| Json(app.engine.status())))
        .route("/metrics", get(metrics))
        .with_state(App {
            engine: engine.clone(),
            plugin,
            states: Arc::default(),
        });

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    axum::serve(listener, router)
        .with_graceful_shutdown(async { _ = tokio::signal::ctrl_c().await })
        .await?;
    for report in engine.shutdown_async(Duration::from_secs(10)).await {
        eprintln!("{}: {report}", report.label);
    }
    Ok(())
}
