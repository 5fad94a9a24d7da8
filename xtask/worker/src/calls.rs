//! The cost of one call, by what it passes.

use std::hint::black_box;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use futures_lite::future::block_on;
use unmoor_fixtures::interfaces::{Account, Sizer};
use unmoor_spi::{CallError, Handle};

const MEBIBYTE: usize = 1 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Passing {
    Nothing,
    /// An `async fn` that is ready at once
    Ready,
    /// An `async fn` that is ready at once, through `async_trait` and without a connector
    AsyncTrait,
    Slice,
    Account,
    Bytes,
    /// Few enough to be copied
    NoBytes,
    Vec,
}

#[async_trait]
trait Native {
    async fn ready(&self, sum: u64) -> u64;
}

#[async_trait]
impl Native for () {
    async fn ready(&self, sum: u64) -> u64 {
        sum + 1
    }
}

/// Each call needs the one before, so none overlap.
fn time(calls: u32, step: usize, call: impl AsyncFn(u64) -> Result<u64, CallError>) -> Result<f64, CallError> {
    block_on(async {
        let start = Instant::now();
        let mut sum = 0;
        for _ in 0..black_box(calls) {
            sum = call(sum).await?;
        }
        assert_eq!(sum, u64::from(calls) * step as u64);
        Ok(start.elapsed().as_secs_f64() / f64::from(calls))
    })
}

impl Passing {
    pub fn time(self, sizer: &Handle<dyn Sizer>) -> Result<f64, CallError> {
        let data = Bytes::from(vec![1; MEBIBYTE]);
        let native = black_box::<&(dyn Native + Sync)>(&());
        let account = Account {
            key: &data[..32],
            data: &data,
            balance: 1,
        };
        match self {
            Self::Nothing => time(100_000_000, 1, async |sum| sizer.nothing(sum)),
            Self::Ready => time(10_000_000, 1, async |sum| sizer.ready(sum).await),
            Self::AsyncTrait => time(10_000_000, 1, async |sum| Ok(native.ready(sum).await)),
            Self::Slice => time(100_000_000, MEBIBYTE, async |sum| sizer.slice(sum, &data)),
            Self::Account => time(100_000_000, MEBIBYTE, async |sum| sizer.account(sum, &account)),
            Self::Bytes => time(1_000_000, MEBIBYTE, async |sum| sizer.bytes(sum, data.clone())),
            Self::NoBytes => time(1_000_000, 0, async |sum| sizer.bytes(sum, Bytes::new())),
            Self::Vec => time(1000, MEBIBYTE, async |sum| sizer.copy(sum, data.to_vec())),
        }
    }
}
