//! Loads a job's connectors in a guest, under loaders of its own for their ancestors.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::LoaderId;
use crate::host::base::counter::Hold;
use crate::host::base::{LoadError, Report};
use crate::host::files::Trusted;
use crate::host::loader::{self, HostState, LoaderRecord, Request};

/// Every loader of the process.
pub struct Family {
    host: Arc<HostState>,
    /// The job's. The ancestors have them too, since they serve nobody else.
    label: String,
    is_shared: bool,
    /// Each comes after its parents, so the job's is the last.
    loaders: Vec<(Arc<LoaderRecord>, Hold)>,
    /// The report of the loader that has failed to load, if one has.
    failure: Option<Report>,
}

/// The ancestors that are not loaded yet.
type Waiting = Vec<(LoaderId, Trusted)>;

impl Family {
    pub fn new(host: Arc<HostState>, job: &Request) -> Self {
        Self {
            host,
            label: job.label.clone(),
            is_shared: job.is_shared,
            loaders: Vec::new(),
            failure: None,
        }
    }

    /// `make_way` is called once the first loader is linked, before any code runs. An ancestor that no manifest names is a parent of the job.
    pub fn load(
        &mut self,
        mut job: Request,
        mut ancestors: Waiting,
        make_way: &mut dyn FnMut(),
    ) -> Result<(), LoadError> {
        job.parents = self.parents_of(&job.files, &mut ancestors, make_way)?;
        while !ancestors.is_empty() {
            job.parents.push(self.load_ancestor(0, &mut ancestors, make_way)?);
        }
        self.add(job, make_way).map(drop)
    }

    /// The job's.
    pub fn loader(&self) -> Option<Arc<LoaderRecord>> {
        self.loaders.last().map(|(loader, _)| loader.clone())
    }

    pub fn loaders(&self) -> impl Iterator<Item = &Arc<LoaderRecord>> {
        self.loaders.iter().map(|(loader, _)| loader)
    }

    /// Children go before their parents, and so do their reports.
    pub fn release(self) -> Vec<Report> {
        let released = self.loaders.into_iter().rev().filter_map(|(_, lease)| lease.release());
        self.failure.into_iter().chain(released).collect()
    }

    fn parents_of(
        &mut self,
        children: &[Trusted],
        waiting: &mut Waiting,
        make_way: &mut dyn FnMut(),
    ) -> Result<Vec<Arc<LoaderRecord>>, LoadError> {
        let mut seen = BTreeSet::new();
        let names = children.iter().flat_map(|child| &child.manifest().parents);
        let mut parents = Vec::new();
        for name in names {
            if !seen.insert(name) {
                continue;
            }
            match waiting.iter().position(|(_, file)| file.manifest().name == *name) {
                Some(at) => parents.push(self.load_ancestor(at, waiting, make_way)?),
                None => parents.extend(self.loaders().find(|it| it.connectors.names() == *name).cloned()),
            }
        }
        Ok(parents)
    }

    fn load_ancestor(
        &mut self,
        at: usize,
        waiting: &mut Waiting,
        make_way: &mut dyn FnMut(),
    ) -> Result<Arc<LoaderRecord>, LoadError> {
        let (id, file) = waiting.remove(at);
        let mut request = Request::new(id, self.label.clone(), vec![file]);
        request.is_shared = self.is_shared;
        request.parents = self.parents_of(&request.files, waiting, make_way)?;
        self.add(request, make_way)
    }

    fn add(&mut self, request: Request, make_way: &mut dyn FnMut()) -> Result<Arc<LoaderRecord>, LoadError> {
        let (loader, lease) = loader::load_here(&self.host, request, Some(make_way)).inspect_err(|error| {
            if let LoadError::Failed { report, .. } = error {
                self.failure = Some(Report::clone(report));
            }
        })?;
        self.loaders.push((loader.clone(), lease));
        Ok(loader)
    }
}
