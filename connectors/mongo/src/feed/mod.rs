//! Raw documents, read ahead on the runtime from a server or a file.

mod dump;
mod export;
mod file;
mod login;
mod server;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bson::RawDocument;
pub use login::Login;
use mongodb::raw_batch_cursor::RawBatch;
pub use server::Collection;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use unmoor_records::Error;

use crate::decode::describe;
use crate::runtime;

/// The most documents in a chunk, and so the most rows in a batch.
const CHUNK_DOCUMENTS: usize = 8192;

pub enum Input {
    File(PathBuf),
    Server(Arc<Collection>),
}

/// Where in a file a document starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Line(u64),
    Offset(u64),
}

pub enum Chunk {
    Server(RawBatch),
    /// Documents one after another, each with its end.
    File {
        bytes: Vec<u8>,
        documents: Vec<(usize, Place)>,
    },
}

pub enum Next {
    Chunk(Chunk),
    NotYet,
    End,
}

/// `None` marks the end. A producer that just stops, as after a panic, has not read everything.
type Message = Result<Option<Chunk>, Error>;

/// Dropping it stops the producer.
pub struct Feed {
    runtime: Handle,
    chunks: mpsc::Receiver<Message>,
    producer: AbortHandle,
    has_ended: bool,
}

impl Feed {
    pub fn start(input: &Input) -> Result<Self, Error> {
        let (runtime, (sender, chunks)) = (runtime::handle()?, mpsc::channel(2));
        let producer = match input {
            Input::File(path) => {
                let path = path.clone();
                runtime.spawn_blocking(move || _ = sender.blocking_send(file::read(&path, &sender).map(|()| None)))
            }
            Input::Server(collection) => {
                let collection = collection.clone();
                runtime.spawn(async move { _ = sender.send(collection.read(&sender).await.map(|()| None)).await })
            }
        };
        Ok(Self { runtime, chunks, producer: producer.abort_handle(), has_ended: false })
    }

    pub fn next(&mut self, patience: Duration) -> Result<Next, Error> {
        if self.has_ended {
            return Ok(Next::End);
        }
        let Ok(message) = self.runtime.block_on(async { tokio::time::timeout(patience, self.chunks.recv()).await })
        else {
            return Ok(Next::NotYet);
        };
        let chunk = message.ok_or_else(|| Error::failed("the reading task ended early"))??;
        self.has_ended = chunk.is_none();
        Ok(chunk.map_or(Next::End, Next::Chunk))
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.producer.abort();
    }
}

impl Chunk {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Server(batch) => batch.as_raw_document().as_bytes().len(),
            Self::File { bytes, .. } => bytes.len(),
        }
    }

    pub fn for_each(
        &self,
        mut visit: impl FnMut(&RawDocument, Option<Place>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match self {
            Self::Server(batch) => batch.doc_slices().map_err(Error::failed)?.into_iter().try_for_each(|item| {
                let document = item.map_err(Error::failed)?.as_document();
                visit(document.ok_or_else(|| Error::failed("the server sent something other than a document"))?, None)
            }),
            Self::File { bytes, documents } => {
                let mut start = 0;
                documents.iter().try_for_each(|&(end, place)| {
                    visit(
                        RawDocument::from_bytes(&bytes[std::mem::replace(&mut start, end)..end])
                            .map_err(Error::failed)?,
                        Some(place),
                    )
                })
            }
        }
    }
}

impl Input {
    /// An error that says which document has `problem`.
    pub fn error(&self, document: &RawDocument, place: Option<Place>, problem: &str) -> Error {
        let origin = match self {
            Self::File(path) => path.display().to_string(),
            Self::Server(collection) => collection.to_string(),
        };
        let place = place.map(|place| format!(", {place}")).unwrap_or_default();
        let id = document.get("_id").ok().flatten().map(|id| format!(", _id {}", describe(id))).unwrap_or_default();
        Error::failed(format!("{origin}{place}{id}: {problem}"))
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Offset(offset) => write!(f, "offset {offset}"),
        }
    }
}
