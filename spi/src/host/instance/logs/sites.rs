//! The host's own copies of images' call sites.
//!
//! Subscribers keep `&'static` metadata, so a copy is never freed. There is one for each distinct
//! site, however many times its connector is loaded.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::{Level, Metadata, dispatcher};
use tracing_core::callsite::{self, Callsite, Identifier};
use tracing_core::field::FieldSet;
use tracing_core::{Interest, Kind};

use crate::abi::{LogSite, Place};
use crate::fork::Mutex;

pub(super) const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];

/// `log` targets can be computed, and upgrades move lines. Past this many sites, new ones share
/// a general target and lose their place in the source.
const MAX_SITES: usize = 16_384;

/// By a 64-bit hash of all that a site says: a collision is far less likely than a flipped bit.
static SITES: Mutex<BTreeMap<u64, &'static Site>> = Mutex::new(BTreeMap::new());

struct Site {
    metadata: OnceLock<Metadata<'static>>,
    is_never_wanted: AtomicBool,
}

impl Callsite for Site {
    fn set_interest(&self, interest: Interest) {
        self.is_never_wanted.store(interest.is_never(), Ordering::Relaxed);
    }

    fn metadata(&self) -> &Metadata<'_> {
        self.metadata.wait()
    }
}

/// The site's metadata, if the current subscriber wants it.
pub(super) fn enabled(site: &LogSite<'_>) -> Option<&'static Metadata<'static>> {
    let site = intern(site, MAX_SITES).or_else(|| {
        let place = Place {
            file: "".into(),
            line: 0,
        };
        let general = LogSite {
            target: "connector".into(),
            name: "log".into(),
            module: "".into(),
            place,
            fields: site.fields.clone(),
            ..*site
        };
        // These differ only in their fields, which a broken guest can make up.
        intern(&general, 2 * MAX_SITES)
    })?;
    let metadata = site.metadata.get()?;
    let is_wanted =
        !site.is_never_wanted.load(Ordering::Relaxed) && dispatcher::get_default(|current| current.enabled(metadata));
    is_wanted.then_some(metadata)
}

fn intern(site: &LogSite<'_>, limit: usize) -> Option<&'static Site> {
    let LogSite {
        level,
        is_span,
        name,
        target,
        module,
        place,
        fields,
    } = site;
    let mut hasher = DefaultHasher::new();
    (level, is_span, name, target, module, place.file, place.line, fields).hash(&mut hasher);
    let key = hasher.finish();
    let mut sites = SITES.locked();
    if sites.contains_key(&key) || sites.len() >= limit {
        return sites.get(&key).copied();
    }
    let keep = |text: &str| &*text.to_owned().leak();
    let known = |text: &str| (!text.is_empty()).then(|| keep(text));
    let copy: &'static Site = Box::leak(Box::new(Site {
        metadata: OnceLock::new(),
        is_never_wanted: false.into(),
    }));
    copy.metadata.get_or_init(|| {
        Metadata::new(
            keep(name),
            keep(target),
            LEVELS[usize::from(*level) - 1],
            known(&place.file),
            (place.line > 0).then_some(place.line),
            known(module),
            FieldSet::new(
                fields.iter().map(|field| keep(field)).collect::<Vec<_>>().leak(),
                Identifier(copy),
            ),
            if *is_span { Kind::SPAN } else { Kind::EVENT },
        )
    });
    sites.insert(key, copy);
    drop(sites);
    callsite::register(copy);
    Some(copy)
}

pub(crate) fn max_level() -> u8 {
    let current = tracing::level_filters::LevelFilter::current();
    LEVELS.iter().take_while(|&&level| level <= current).count() as u8
}
