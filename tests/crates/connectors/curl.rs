//! Fetches a page over HTTPS, with a handle that keeps its connection.

use std::sync::{LazyLock, Mutex};

use curl::easy::Easy;
use unmoor_crates::{Outcome, PAGE, Web};

unmoor_spi::connector!(name = "curl");
unmoor_spi::exercise!(work);

static HANDLE: LazyLock<Mutex<Easy>> = LazyLock::new(|| Mutex::new(Easy::new()));

fn work() -> Outcome {
    let web = Web::find()?;
    let mut handle = HANDLE.lock().unwrap();
    let mut page = Vec::new();
    handle.url(&web.url("https"))?;
    handle.cainfo(&web.authority)?;
    let mut transfer = handle.transfer();
    transfer.write_function(|bytes| {
        page.extend_from_slice(bytes);
        Ok(bytes.len())
    })?;
    transfer.perform()?;
    drop(transfer);
    assert_eq!(page, PAGE.as_bytes());
    Ok(())
}
