//! A read's bounds travel in its options, and so reach each split wherever that is opened.

use bson::{Bson, doc};
use unmoor_records::{Entry, Error, Options, Setting};

use crate::feed::Bounds;
use crate::query;

const KEY: &str = "(bounds)";

pub fn pack(options: &Options, Bounds { after, until }: Bounds) -> Options {
    let text = Bson::from(doc! { "after": after, "until": until }).into_canonical_extjson().to_string();
    let entry = Entry { key: KEY.to_owned(), line: 0, value: Setting::Text(text) };
    options.with_entries(options.entries().iter().cloned().chain([entry]).collect())
}

/// The job's own options, and the bounds that were put among them.
pub fn unpack(options: &Options) -> Result<(Options, Option<Bounds>), Error> {
    let read = |text| {
        let both = query::parse(text).ok()?.content;
        let [after, until] = ["after", "until"].map(|key| both.get_document(key).ok().cloned());
        Some(Bounds { after: after?, until: until? })
    };
    let bounds = options.text(KEY)?.map(|text| read(text).ok_or_else(|| options.invalid(KEY, "is not an option")));
    let own = options.entries().iter().filter(|entry| entry.key != KEY).cloned().collect();
    Ok((options.with_entries(own), bounds.transpose()?))
}
