//! Where documents come from, and one pass over them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bson::RawDocument;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use unmoor_records::Error;

use super::chunk::{Chunk, Message, Place};
use super::file;
use super::server::Collection;
use crate::runtime;
use crate::value::{elements, text};

/// How long a read waits before it lets the job see whether it has been cancelled.
const TICK: Duration = Duration::from_millis(100);

pub enum Input {
    File(PathBuf),
    Server(Arc<Collection>),
}

pub enum Next {
    Chunk(Chunk),
    NotYet,
    End,
}

/// Dropping it stops the producer.
pub struct Feed {
    runtime: Handle,
    chunks: mpsc::Receiver<Message>,
    producer: AbortHandle,
    has_ended: bool,
}

impl Feed {
    pub fn start(input: &Input) -> Result<Self, Error> {
        let (runtime, (sender, chunks)) = (runtime::handle()?, mpsc::channel(1));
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

    pub fn next(&mut self) -> Result<Next, Error> {
        if self.has_ended {
            return Ok(Next::End);
        }
        let Ok(message) = self.runtime.block_on(async { tokio::time::timeout(TICK, self.chunks.recv()).await }) else {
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

impl Input {
    /// Whether it can be read only once.
    pub fn is_pipe(&self) -> bool {
        matches!(self, Self::File(path) if path.metadata().is_ok_and(|file| !file.is_file()))
    }

    /// An error that says which document has `problem`.
    pub fn error(&self, document: &RawDocument, place: Option<Place>, problem: &str) -> Error {
        let origin = match self {
            Self::File(path) => path.display().to_string(),
            Self::Server(collection) => collection.to_string(),
        };
        let place = place.map(|place| format!(", {place}")).unwrap_or_default();
        let id = elements(document).flatten().find(|(key, _)| *key == "_id");
        let id = id.map(|(_, id)| format!(", _id {}", text::describe(id))).unwrap_or_default();
        Error::failed(format!("{origin}{place}{id}: {problem}"))
    }
}
