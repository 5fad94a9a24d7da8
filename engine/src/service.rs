//! Finds the loader that a route leads to, or loads it and its parents, or falls back on older files.

use std::fmt;
use std::io::ErrorKind;
use std::path::PathBuf;

use unmoor_spi::__private::Mutex;
use unmoor_spi::LoaderId;
use unmoor_spi::host::{Host, Plan, Trusted};

use crate::family::{Ancestry, ancestors, locate_parent};
use crate::registry::{Edition, Fallback, Found, Key, Registry, Route, Scope};
use crate::search::{locate, resolved};
use crate::{Config, ConnectorSpec, Counters, Error, Lease, LoadError, Loader, Unfit};

pub(crate) struct Service {
    pub config: Config,
    pub host: Host,
    pub registry: Registry,
    counters: Mutex<Counters>,
}

impl Service {
    pub fn new(config: Config) -> Self {
        Self {
            host: Host::new(config.settings.clone()),
            config,
            registry: Registry::default(),
            counters: Mutex::default(),
        }
    }

    pub fn locate(&self, connector: &ConnectorSpec) -> Result<ConnectorSpec, Error> {
        let folders = self.config.search_path.iter().map(PathBuf::as_path);
        Ok(connector.at(locate(connector.path(), folders, None)?))
    }

    /// `located` has the route's connectors by their files, in their order. `descendants` are the
    /// connectors that are waiting for this one as their ancestor.
    #[track_caller]
    pub fn acquire(&self, route: &Route, located: &[ConnectorSpec], descendants: &[String]) -> Result<Lease, Error> {
        let mut tries = 0;
        let error = loop {
            tries += 1;
            // A file that never stops changing must not starve the job.
            match self.try_acquire(route, located, descendants, tries >= 8) {
                Ok(Some(lease)) => return Ok(lease),
                Ok(None) => {}
                Err(error) => break error,
            }
        };
        // A fallback that has just failed for this route would fail again.
        if !is_broken_file(&error) || matches!(error, Error::Stranded { .. }) && self.registry.has_made_way(route) {
            return Err(error);
        }
        let Some(lease) = self.fall_back(route, descendants, &error)? else {
            return Err(error);
        };
        tracing::warn!(target: "unmoor_engine", "loader {} serves on, since its replacement did not load: {error}", lease.loader().id());
        Ok(lease)
    }

    /// A loader of the files that `route` last led to, if there were any. `cause` is why the new ones did not load.
    #[track_caller]
    fn fall_back(
        &self,
        route: &Route,
        descendants: &[String],
        cause: &dyn fmt::Display,
    ) -> Result<Option<Lease>, Error> {
        let lease = match self.registry.last_served(route) {
            None => return Ok(None),
            Some(Fallback::Loaded(lease)) => lease,
            Some(Fallback::Gone(reservation)) => {
                let Some((files, old)) = reservation.former_files() else {
                    return Ok(None);
                };
                let (lease, parents) = self.reload(route, files, &old, descendants).map_err(|error| {
                    reservation.forget_refusal();
                    let roots = old
                        .status()
                        .roots
                        .into_iter()
                        .map(|root| format!("\n  its last loader is pinned: {root}"));
                    Error::Stranded {
                        new: cause.to_string(),
                        old: error.to_string() + &roots.collect::<String>(),
                    }
                })?;
                reservation.restore(&lease, parents);
                lease
            }
        };
        self.count(|counters| counters.fallbacks += 1);
        Ok(Some(lease))
    }

    /// Loads the files of `old`, which has made way. Also returns the new loader's parents.
    #[track_caller]
    fn reload(
        &self,
        route: &Route,
        mut files: Vec<Trusted>,
        old: &Loader,
        descendants: &[String],
    ) -> Result<(Lease, Vec<LoaderId>), Error> {
        let located: Vec<_> = files.iter().map(|file| file.spec().clone()).collect();
        let ancestry = if old.is_isolated() {
            // The ancestors' files were kept after one for each connector of the route.
            Ancestry::Own(files.split_off(route.connectors.len()))
        } else {
            Ancestry::Shared(self.parents(route, &located, &files, descendants)?)
        };
        let ids = ancestry.loaders();
        let lease = self.host.load(plan(route, files, ancestry).succeeding(old.clone()))?;
        self.count(|counters| counters.loads += 1);
        Ok((lease, ids))
    }

    /// An idle predecessor is released first, so that its hooks come before the new `init`.
    #[track_caller]
    fn load(&self, plan: Plan, predecessor: Option<Loader>) -> Result<Lease, LoadError> {
        let release = |leases: Vec<Lease>| {
            for lease in leases {
                drop(lease.release());
            }
        };
        let lease = match predecessor {
            None => self.host.load(plan)?,
            Some(old) if self.config.overlap_upgrades => self.host.load(plan.succeeding(old))?,
            Some(old) => {
                let make_way = || release(self.registry.make_way(old.id()));
                let lease = self.host.load_after(plan.succeeding(old.clone()), make_way)?;
                // They would keep a busy parent beyond its last job.
                release(self.registry.dismiss_idle_children(old.id()));
                lease
            }
        };
        self.count(|counters| counters.loads += 1);
        Ok(lease)
    }

    /// `None` if an upgrade has overtaken it, unless it `insists`. Loading would put the old version back.
    #[track_caller]
    fn try_acquire(
        &self,
        route: &Route,
        located: &[ConnectorSpec],
        descendants: &[String],
        insists: bool,
    ) -> Result<Option<Lease>, Error> {
        let files = located
            .iter()
            .map(|spec| self.host.trust(spec))
            .collect::<Result<Vec<_>, _>>()?;
        let ancestry = self.ancestry(route, located, &files, descendants)?;
        let all_files = || files.iter().chain(ancestry.files());
        let edition = Edition {
            revisions: all_files().map(Trusted::revision).collect(),
            parents: ancestry.loaders(),
        };
        let key = Key {
            scope: route.scope.clone(),
            isolation: route.isolation,
            files: files.iter().map(|file| file.spec().clone()).collect(),
        };
        let mut reservation = match self.registry.find(key, route, &edition)? {
            Found::Absent(reservation) => reservation,
            Found::Loaded(lease) => return Ok(Some(self.count_hit(route, lease))),
            Found::Older(lease) => {
                self.count(|counters| counters.fallbacks += 1);
                return Ok(Some(lease));
            }
            Found::Refused => return self.fall_back(route, descendants, &"it has failed a moment ago"),
        };
        let is_current = || {
            files.iter().zip(located).all(|(file, spec)| file.is_at(spec.path()))
                && edition.parents.iter().all(|&parent| self.registry.has(parent))
        };
        let is_shared = !matches!(route.scope, Scope::Job(_));
        if is_shared && !insists && !is_current() {
            return Ok(None);
        }

        let kept = if is_shared {
            all_files().map(Trusted::keep).collect()
        } else {
            Vec::new()
        };
        let loaded = match reservation.loaded.take() {
            Some(lease) => Ok(self.count_hit(route, lease)),
            None if is_shared => self.load(plan(route, files, ancestry), reservation.predecessor(route)),
            None => self.load(plan(route, files, ancestry), None),
        };
        match loaded {
            // A symlink was repointed meanwhile, and the route may have a newer loader by now.
            Ok(lease) if is_shared && located.iter().any(|spec| !reservation.is_for(&resolved(spec))) => {
                Ok(Some(lease))
            }
            Ok(lease) => {
                reservation.fulfil(&lease, route, edition, kept)?;
                Ok(Some(lease))
            }
            Err(error) => {
                reservation.refuse(route, edition);
                Err(error.into())
            }
        }
    }

    /// A loader is isolated if its job asks for that, or if any of its connectors or their ancestors does.
    fn ancestry(
        &self,
        route: &Route,
        located: &[ConnectorSpec],
        files: &[Trusted],
        descendants: &[String],
    ) -> Result<Ancestry, Error> {
        let needs_process = |files: &[Trusted]| files.iter().any(|file| file.manifest().needs_process);
        // A job's own search has been through all of its parents.
        if route.scope != Scope::Parent {
            // In this process, a parent whose file is broken may serve on.
            let ancestors = ancestors(&self.host, &self.config.search_path, files);
            if route.isolation.is_some() || needs_process(files) || ancestors.as_deref().is_ok_and(needs_process) {
                return ancestors.map(Ancestry::Own);
            }
        }
        self.parents(route, located, files, descendants).map(Ancestry::Shared)
    }

    /// In the order of their children's names.
    fn parents(
        &self,
        route: &Route,
        located: &[ConnectorSpec],
        files: &[Trusted],
        descendants: &[String],
    ) -> Result<Vec<Lease>, Error> {
        let mut children: Vec<_> = files.iter().zip(located).zip(&route.connectors).collect();
        children.sort_by_key(|((child, _), _)| &child.manifest().name);
        let mut parents: Vec<Lease> = Vec::new();
        for ((child, spec), connector) in children {
            let chain = [descendants, std::slice::from_ref(&child.manifest().name)].concat();
            if descendants.contains(&child.manifest().name) {
                return Err(Error::Cycle { chain });
            }
            for name in &child.manifest().parents {
                let (route, path) = match locate_parent(&self.config.search_path, child, spec.path(), name)? {
                    (path, true) => (Route::new(Scope::Parent, [&path]), path),
                    (path, false) => {
                        let names = [&route.parents[..], std::slice::from_ref(name)].concat();
                        let route = Route {
                            parents: names,
                            ..Route::new(Scope::Parent, [connector])
                        };
                        (route, path)
                    }
                };
                let parent = self.acquire(&route, &[path.into()], &chain)?;
                if parents.iter().all(|other| other.loader().id() != parent.loader().id()) {
                    parents.push(parent);
                }
            }
        }
        Ok(parents)
    }

    fn count_hit(&self, route: &Route, lease: Lease) -> Lease {
        self.count(|counters| counters.cache_hits += u64::from(route.scope == Scope::Cache));
        lease
    }

    pub fn count<T>(&self, work: impl FnOnce(&mut Counters) -> T) -> T {
        work(&mut self.counters.locked())
    }
}

fn plan(route: &Route, files: Vec<Trusted>, ancestry: Ancestry) -> Plan {
    let mut names: Vec<_> = files.iter().map(|file| &*file.manifest().name).collect();
    names.sort_unstable();
    let plan = match &route.scope {
        Scope::Job(job) => Plan::new(job),
        Scope::Cache => Plan::shared(format!("cache:{}", names.join("+"))),
        Scope::Parent => Plan::shared(format!("parent:{}", names.join("+"))),
    };
    let plan = files.into_iter().fold(plan, Plan::with);
    match ancestry {
        Ancestry::Shared(parents) => parents.into_iter().fold(plan, Plan::under),
        Ancestry::Own(ancestors) => {
            let plan = plan.isolated(route.isolation.unwrap_or_default());
            ancestors.into_iter().fold(plan, Plan::with_ancestor)
        }
    }
}

/// Whether the file is there and does not load. One that was deleted was meant to go.
fn is_broken_file(error: &Error) -> bool {
    match error {
        Error::Load(LoadError::Refused {
            reason: Unfit::Unreadable(cause),
            ..
        }) => cause.kind() != ErrorKind::NotFound,
        Error::Load(LoadError::Process(_)) => false,
        Error::Load(_) | Error::NotFound { needed_by: Some(_), .. } | Error::Cycle { .. } | Error::Stranded { .. } => {
            true
        }
        _ => false,
    }
}
