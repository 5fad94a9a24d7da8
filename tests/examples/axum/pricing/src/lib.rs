//! A pricing plugin. It keeps a static and a thread-local, and needs no hook for either.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::LazyLock;

use shop_api::{NoQuote, Pricing, Quote};

unmoor_spi::connector!(name = "pricing");
unmoor_spi::export!(dyn Pricing = Tariff);

const TARIFF: (&str, u64) = if cfg!(feature = "sale") { ("sale", 80) } else { ("regular", 100) };

static CENTS: LazyLock<HashMap<&str, u64>> = LazyLock::new(|| [("tea", 300), ("cake", 450)].into());

thread_local! {
    static KEY: RefCell<String> = const { RefCell::new(String::new()) };
}

struct Tariff;

impl Pricing for Tariff {
    fn quote(&self, item: &str, count: u32) -> Result<Quote, NoQuote> {
        KEY.set(item.to_lowercase());
        let each =
            KEY.with_borrow(|key| CENTS.get(key.as_str())).ok_or_else(|| NoQuote::UnknownItem(item.to_owned()))?;
        Ok(Quote { cents: each * u64::from(count) * TARIFF.1 / 100, tariff: TARIFF.0.to_owned() })
    }
}
