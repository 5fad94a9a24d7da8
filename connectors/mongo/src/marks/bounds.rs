//! A read's bounds travel in its options, and so reach each split wherever that is opened.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use unmoor_records::{Entry, Error, Options, Setting};

use crate::feed::Bounds;

const KEY: &str = "(bounds)";

pub fn pack(options: &Options, bounds: &Bounds) -> Result<Options, Error> {
    let text = STANDARD.encode(bson::serialize_to_vec(bounds).map_err(Error::failed)?);
    let entry = Entry { key: KEY.to_owned(), line: 0, value: Setting::Text(text) };
    Ok(options.with_entries(options.entries().iter().cloned().chain([entry]).collect()))
}

/// The job's own options, and the bounds that were put among them.
pub fn unpack(options: &Options) -> Result<(Options, Option<Bounds>), Error> {
    let read = |text| bson::deserialize_from_slice(&STANDARD.decode(text).ok()?).ok();
    let bounds = options.text(KEY)?.map(|text| read(text).ok_or_else(|| options.invalid(KEY, "is not an option")));
    let own = options.entries().iter().filter(|entry| entry.key != KEY).cloned().collect();
    Ok((options.with_entries(own), bounds.transpose()?))
}
