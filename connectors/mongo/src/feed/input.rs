//! Where documents come from, and one pass over them.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use unmoor_records::{Error, Supervisor};

use super::chunk::{Chunk, Message};
use super::delivery::Deliveries;
use super::file::Files;
use super::ids::Ids;
use super::section::Section;
use super::server::Collection;
use crate::runtime::{self, TICK};
use crate::value::text;

#[derive(Clone)]
pub enum Input {
    Files(Vec<Section>),
    /// A collection, and its parts to read. Without a list of parts, the whole collection is read.
    Server(Arc<Collection>, Option<Vec<Ids>>),
}

pub enum Next {
    Chunk(Chunk),
    NotYet,
    End,
}

pub enum Feed {
    /// Regular files never keep their reader waiting, so it needs no other thread.
    Files(Files),
    Ahead(Ahead),
}

/// A producer on the runtime. Dropping this stops it.
pub struct Ahead {
    runtime: Handle,
    chunks: mpsc::Receiver<Message>,
    producer: AbortHandle,
    has_ended: bool,
}

impl Feed {
    pub fn start(input: &Input) -> Result<Self, Error> {
        if let Input::Files(sections) = input
            && !input.is_pipe()
        {
            return Ok(Self::Files(Files::new(sections.clone())));
        }
        let runtime = runtime::handle()?;
        let (sender, chunks) = mpsc::channel(1);
        let producer = match input {
            Input::Files(sections) => {
                let files = Files::new(sections.clone());
                runtime.spawn_blocking(move || files.send_all(&sender))
            }
            Input::Server(collection, ids) => {
                let collection = collection.clone();
                let ids = ids.clone();
                runtime.spawn(async move { _ = sender.send(collection.read(ids, &sender).await.map(|()| None)).await })
            }
        };
        Ok(Self::Ahead(Ahead {
            runtime,
            chunks,
            producer: producer.abort_handle(),
            has_ended: false,
        }))
    }

    /// The next chunk, if one is ready. `room` is memory that the chunk may reuse.
    pub fn next(&mut self, room: Vec<u8>) -> Result<Next, Error> {
        match self {
            Self::Files(files) => Ok(files.next(room, None)?.map_or(Next::End, Next::Chunk)),
            Self::Ahead(ahead) => ahead.next(),
        }
    }
}

impl Ahead {
    fn next(&mut self) -> Result<Next, Error> {
        if self.has_ended {
            return Ok(Next::End);
        }
        let Ok(message) = self
            .runtime
            .block_on(async { tokio::time::timeout(TICK, self.chunks.recv()).await })
        else {
            return Ok(Next::NotYet);
        };
        let chunk = message.ok_or_else(|| Error::failed("the reading task ended early"))??;
        self.has_ended = chunk.is_none();
        Ok(chunk.map_or(Next::End, Next::Chunk))
    }
}

impl Drop for Ahead {
    fn drop(&mut self) {
        self.producer.abort();
    }
}

impl Input {
    /// Whether the input can be read only once.
    pub fn is_pipe(&self) -> bool {
        matches!(self, Self::Files(sections) if sections.iter().any(Section::is_pipe))
    }

    /// Where the document `at` that place in `chunk` is from.
    pub fn place(&self, chunk: &Chunk, at: usize) -> String {
        match self {
            Self::Files(sections) => sections[chunk.section].name(Some(chunk.places[at])),
            Self::Server(collection, _) => collection.to_string(),
        }
    }

    /// An error that says that this document has `problem`.
    pub fn error(&self, chunk: &Chunk, at: usize, problem: &str) -> Error {
        let id = chunk
            .id(at)
            .map(|id| format!(", _id {}", text::describe(id)))
            .unwrap_or_default();
        Error::failed(format!("{}{id}: {problem}", self.place(chunk, at)))
    }

    /// Warns if a server will be read with fewer cursors than the job asks for.
    pub fn warn_of_obstacle(&self, supervisor: &unmoor_spi::Handle<dyn Supervisor>) -> Result<(), Error> {
        if let Self::Server(collection, _) = self
            && collection.parallelism.is_some()
            && let Some(lack) = runtime::finish(collection.obstacle(), &|| supervisor.go_on())?
        {
            supervisor.warn(&format!(
                "one cursor reads {collection}, since `parallelism` needs {lack}"
            ));
        }
        Ok(())
    }

    /// Tells whoever watches the job about how many documents there are.
    pub fn announce(&self, supervisor: &unmoor_spi::Handle<dyn Supervisor>) -> Result<(), Error> {
        if self.is_pipe() || !supervisor.is_watched() {
            return Ok(());
        }
        let estimate = match self {
            Self::Files(sections) => sections.iter().map(Section::estimate).sum(),
            Self::Server(collection, _) => runtime::finish(collection.estimate(), &|| supervisor.go_on())?,
        };
        if let Some(documents) = estimate {
            supervisor.expect_rows(documents);
        }
        Ok(())
    }

    /// Has a server send every field, whatever columns are declared.
    pub fn want_all_fields(&mut self) {
        if let Self::Server(collection, _) = self
            && let Some(collection) = Arc::get_mut(collection)
        {
            collection.wanted = None;
        }
    }

    /// What this input's own parts have brought, if it is a read within bounds.
    pub fn deliveries(&self) -> Deliveries {
        let Self::Server(collection, own) = self else {
            return Deliveries::default();
        };
        let mut deliveries = collection
            .deliveries
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        if let Some(own) = own {
            let is_part = |ids: &Ids, number| matches!(ids, Ids::Part(at) if collection.parts()[*at].number == number);
            deliveries
                .0
                .retain(|&number, _| own.iter().any(|ids| is_part(ids, number)));
        }
        deliveries
    }

    /// How often a read has gone on after losing its cursor.
    pub fn resumptions(&self) -> u64 {
        if let Self::Server(collection, _) = self {
            collection.resumptions.load(Ordering::Relaxed)
        } else {
            0
        }
    }
}
