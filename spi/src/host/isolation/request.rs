//! Turns an order into the request that a guest gets.

use std::io;
use std::sync::Arc;

use super::order::Order;
use super::protocol::{LoadRequest, OpenFile};
use crate::host::files::{Content, Trusted};
use crate::host::instance::outside::Serving;
use crate::host::sys::GuestCopy;
use crate::{Handle, LoaderId, Serde};

/// A request has room for 200 descriptors, and a file with a copy takes two.
const MAX_FILES_WITH_COPIES: usize = 100;

/// The copies that one guest has to itself.
pub type LentCopies = Vec<(Arc<Content>, GuestCopy)>;

/// Also returns the copies that the request lends.
pub fn request(order: Order<'_>) -> io::Result<(LoadRequest, LentCopies)> {
    let mut copies = LentCopies::new();
    let has_room = order.files.len() + order.ancestors.len() <= MAX_FILES_WITH_COPIES;
    let mut open = |trusted: &Trusted| -> io::Result<_> {
        let copy = if has_room {
            order.cache.take_for_guest(&trusted.content)
        } else {
            None
        };
        let lent = copy.as_ref().and_then(GuestCopy::lend);
        copies.extend(copy.map(|copy| (trusted.content.clone(), copy)));
        Ok(OpenFile {
            file: trusted.file.try_clone()?,
            path: trusted.path().to_owned(),
            description: Serde(trusted.spec().description.clone()),
            reading: Serde(trusted.content.reading()),
            lent,
        })
    };
    let files = order.files.iter().map(&mut open).collect::<io::Result<_>>()?;
    let ancestors = order.ancestors.iter().map(|file| Ok((LoaderId::new(), open(file)?)));
    let ancestors = ancestors.collect::<io::Result<_>>()?;

    let all = order.files.iter().chain(order.ancestors);
    let services = Serving {
        logs: order.logs,
        spans: Default::default(),
        from_predecessor: order.loader.from_predecessor.clone(),
        for_successor: order.loader.for_successor.clone(),
        names: all.map(|file| file.manifest().name.clone()).collect(),
    };
    let request = LoadRequest {
        id: order.loader.id,
        label: order.label.to_owned(),
        is_shared: order.is_shared,
        files,
        ancestors,
        settings: Serde(order.settings.clone()),
        host: Handle::new(services),
    };
    Ok((request, copies))
}
