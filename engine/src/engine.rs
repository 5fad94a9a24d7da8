//! What an embedder leases loaders from.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use unmoor_spi::host::Host;

use crate::registry::{Route, Scope};
use crate::search::{names_in, resolved};
use crate::service::Service;
use crate::{
    Config, ConnectorSpec, Counters, Error, Lease, Limits, Loader, LoaderState, Outcome, Released, Report, Status,
};

/// Gives each job a loader of its own, or in cache mode a shared one. Clones share everything.
///
/// Dropping the last clone evicts the shared loaders without waiting; [`shutdown`](Self::shutdown) waits.
#[derive(Clone)]
pub struct Engine {
    service: Arc<Service>,
    /// If its jobs are isolated.
    isolation: Option<Limits>,
}

impl Engine {
    /// An engine with nothing loaded.
    ///
    /// # Panics
    ///
    /// If [`Config::evict_after`] is set and no thread can be started for it.
    pub fn new(config: Config) -> Self {
        let service = Arc::new(Service::new(config));
        let weak = Arc::downgrade(&service);
        service.host.on_release(move |report| {
            if let Some(service) = weak.upgrade() {
                service.registry.forget(report.loader);
                service.count(|counters| counters.add(report));
            }
        });
        if let Some(idle) = service.config.evict_after {
            let weak = Arc::downgrade(&service);
            let evictor = thread::Builder::new().name("unmoor-evict".to_owned());
            evictor
                .spawn(move || evict_idle(&weak, idle))
                .expect("a thread for idle eviction");
        }
        let isolation = service.config.isolate.then(Limits::default);
        Self { service, isolation }
    }

    /// This engine, for jobs that each get a process of their own within these limits.
    ///
    /// A job that has a limit shares its loader with no other, even in cache mode.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # use unmoor_engine::{Config, Engine, Limits};
    /// let engine = Engine::new(Config::default().search_in("plugins"));
    /// let limits = Limits::default().time(Duration::from_secs(600)).memory(2 << 30);
    /// let lease = engine.isolated(limits).acquire("job-1", ["english"])?;
    /// # Ok::<_, unmoor_engine::Error>(())
    /// ```
    pub fn isolated(&self, limits: Limits) -> Self {
        Self {
            service: self.service.clone(),
            isolation: Some(limits),
        }
    }

    /// A lease on the loader of `job` with these connectors, which it loads if need be.
    ///
    /// A connector is a name, looked for on the search path, or the path of a file, or a
    /// [`PlainLibrary`](crate::PlainLibrary). Giving it is the decision to trust it.
    /// Loading blocks: from async code, use [`acquire_async`](Self::acquire_async).
    ///
    /// If a file has been replaced, new jobs get the new one while running jobs keep the old. If
    /// the new one does not load, a shared loader of the old one serves on.
    #[track_caller]
    pub fn acquire(&self, job: &str, connectors: impl IntoIterator<Item: Into<ConnectorSpec>>) -> Result<Lease, Error> {
        let service = &self.service;
        let has_limit = self.isolation.is_some_and(|limits| limits != Limits::default());
        let scope = if service.config.cache && !has_limit {
            Scope::Cache
        } else {
            Scope::Job(job.to_owned())
        };
        let route = self.route(scope, connectors);
        let located = route.connectors.iter().map(|connector| service.locate(connector));
        // A closure would hide the caller's place.
        let lease = match located.collect::<Result<Vec<_>, _>>() {
            Ok(located) => service.acquire(&route, &located, &[]),
            Err(error) => Err(error),
        };
        if lease.is_err() {
            service.count(|counters| counters.failed_loads += 1);
        }
        lease
    }

    /// Ends a lease and says what became of its loader. The last one blocks for the release.
    ///
    /// To end a lease without blocking, drop it.
    pub fn release(&self, lease: Lease) -> Report {
        self.evict_if_crashed(&lease);
        self.with_cache_noted(lease.release())
    }

    /// So that its last job gets the report of its release.
    pub(crate) fn evict_if_crashed(&self, lease: &Lease) {
        drop(self.service.registry.take_if_crashed(&lease.loader()));
    }

    pub(crate) fn with_cache_noted(&self, mut report: Report) -> Report {
        if report.outcome == Outcome::InUse && self.service.registry.touch_resident(report.loader) {
            report.outcome = Outcome::Cached;
            report.leases.clear();
        }
        report
    }

    /// Evicts the cached or parent loader of these connectors, without blocking. It is released
    /// when its last job ends. Returns `None` if there is none.
    pub fn evict(&self, connectors: impl IntoIterator<Item: Into<ConnectorSpec>>) -> Option<Released> {
        let file = |connector| self.service.locate(connector).ok().map(|located| resolved(&located));
        let route = self.route(Scope::Cache, connectors);
        let files: Option<BTreeSet<_>> = route.connectors.iter().map(file).collect();
        self.service
            .registry
            .evict(&files.unwrap_or_default(), &route)
            .first()
            .map(|lease| lease.loader().released())
    }

    /// The names of the connectors on the search path. It reads their manifests, and runs none of their code.
    pub fn installed(&self) -> Vec<String> {
        let is_connector = |name: &String| {
            let located = self.service.locate(&name.into());
            located.is_ok_and(|file| self.service.host.trust(file).is_ok())
        };
        let mut names = names_in(&self.service.config.search_path);
        names.retain(is_connector);
        names
    }

    /// Calls `observer` with the report of each release, and again when a pinned loader unloads.
    ///
    /// It runs on the releasing thread, so it should be quick.
    pub fn on_release(&self, observer: impl Fn(&Report) + Send + Sync + 'static) {
        self.service.host.on_release(observer);
    }

    /// Every loader that is live, being released or pinned, oldest first.
    pub fn loaders(&self) -> Vec<Loader> {
        self.service.host.loaders()
    }

    /// Every loader that is live or pinned, and the counters.
    pub fn status(&self) -> Status {
        let loaders = self.service.host.loaders().iter().map(Loader::status).collect();
        Status {
            loaders,
            counters: self.counters(),
            kept_bytes: self.service.host.kept_bytes(),
        }
    }

    /// The counters alone, which is cheap enough for every scrape of a metrics exporter.
    pub fn counters(&self) -> Counters {
        self.service.count(|counters| *counters)
    }

    /// Refuses further jobs, releases children before their parents, and waits up to `timeout`.
    ///
    /// Returns a report for each loader that was left, children first. One that is still leased or
    /// being released at the deadline is `in-use`; its hooks run when its last lease ends.
    pub fn shutdown(&self, timeout: Duration) -> Vec<Report> {
        let start = Instant::now();
        self.service.host.set_max_kept_bytes(0);
        let residents = self.service.registry.close(timeout);
        let mut loaders = self.service.host.loaders();
        loaders.reverse();
        // Each child holds a lease on its parents, which gives the order.
        drop(residents);
        for loader in &loaders {
            loader.released().wait(timeout.saturating_sub(start.elapsed()));
        }
        // A parent's hook may have dropped the loan that pinned its child, which in turn pinned it.
        let mut left = usize::MAX;
        while std::mem::replace(&mut left, self.service.host.loaders().len()) > left {
            self.service.host.revisit_pinned();
        }
        loaders.iter().map(latest_report).collect()
    }

    pub(crate) fn host(&self) -> &Host {
        &self.service.host
    }

    fn route(&self, scope: Scope, connectors: impl IntoIterator<Item: Into<ConnectorSpec>>) -> Route {
        Route {
            isolation: self.isolation,
            ..Route::new(scope, connectors)
        }
    }
}

/// The report of its release, with what has happened to a pinned loader since.
fn latest_report(loader: &Loader) -> Report {
    let mut report = loader.report();
    let status = loader.status();
    if report.outcome == Outcome::Pinned {
        report.roots = status.roots;
        if status.state == LoaderState::Unloaded {
            report.outcome = Outcome::Unloaded;
        }
    }
    report
}

fn evict_idle(service: &Weak<Service>, idle: Duration) {
    while service
        .upgrade()
        .map(|service| service.registry.evict_idle(idle))
        .is_some()
    {
        thread::sleep((idle / 4).clamp(Duration::from_millis(5), Duration::from_secs(1)));
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("config", &self.service.config)
            .finish_non_exhaustive()
    }
}
