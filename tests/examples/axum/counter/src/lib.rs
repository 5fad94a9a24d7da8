//! A source that counts, at the pace of its own tokio timer.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value as Json, json};
use source_sdk::{Error, Produced, Source, async_trait};
use tokio::runtime::{Builder, Runtime};

source_sdk::connector!(name = "counter", runtime = RUNTIME.get()?);
source_sdk::export!(dyn Source = Counter::default());
source_sdk::lazy! {
    static RUNTIME: Runtime = try Builder::new_multi_thread().worker_threads(1).enable_time().build();
}

#[derive(Default)]
struct Counter {
    batch: u64,
    next: AtomicU64,
}

#[async_trait]
impl Source for Counter {
    async fn open(&mut self, config: &Json, state: &Json) -> Result<(), Error> {
        self.batch = config["batch"]
            .as_u64()
            .ok_or_else(|| Error::Config("`batch` has to be a number".to_owned()))?;
        self.next = state["next"].as_u64().unwrap_or(0).into();
        Ok(())
    }

    async fn poll(&self) -> Result<Produced, Error> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let first = self.next.fetch_add(self.batch, Ordering::Relaxed);
        let spell = |number| {
            if cfg!(feature = "hex") {
                format!("{number:#x}")
            } else {
                format!("{number}")
            }
        };
        let payloads = (first..first + self.batch).map(|number| spell(number).into()).collect();
        Ok(Produced {
            payloads,
            state: json!({ "next": first + self.batch }),
        })
    }

    async fn close(&mut self) -> Result<(), Error> {
        Ok(())
    }
}
