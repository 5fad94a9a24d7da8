//! One pass over some sections of files.

use bson::RawDocument;
use tokio::sync::mpsc::Sender;

use super::chunk::{Chunk, Framer, Message};
use super::section::Section;

pub struct Files {
    sections: Vec<Section>,
    /// The number of the section at hand, and its framer once that is open.
    at: usize,
    framer: Option<Box<dyn Framer>>,
}

impl Files {
    pub fn new(sections: Vec<Section>) -> Self {
        Self {
            sections,
            at: 0,
            framer: None,
        }
    }

    /// The next chunk, or `None` after the last section. A pipe needs the `job` that it is read for.
    pub fn next(&mut self, mut room: Vec<u8>, job: Option<&Sender<Message>>) -> Message {
        while let Some(section) = self.sections.get(self.at) {
            let framer = match &mut self.framer {
                Some(framer) => framer,
                none => none.insert(section.open(job).map_err(|error| section.error(None, error))?),
            };
            let chunk = Chunk::gather(&mut **framer, self.at, room)
                .map_err(|(place, problem)| section.error(Some(place), problem))?;
            if chunk.is_empty() {
                self.at += 1;
                self.framer = None;
                room = chunk.into_room();
            } else if is_bucket(chunk.document(0)?) {
                let problem = "it holds the packed buckets of a time-series collection, and not its measurements: \
                               read the collection from the server, with `uri`, or export it with mongoexport";
                return Err(section.error(None, problem));
            } else {
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }

    /// Sends every chunk, and then the end or the error.
    pub fn send_all(mut self, job: &Sender<Message>) {
        loop {
            let message = self.next(Vec::new(), Some(job));
            let is_last = !matches!(message, Ok(Some(_)));
            if job.blocking_send(message).is_err() || is_last {
                return;
            }
        }
    }
}

/// Whether a document is a time series' bucket. Its shape tells, since from MongoDB 8.3 on the file's name does not.
fn is_bucket(document: &RawDocument) -> bool {
    let is_control = |control: &RawDocument| {
        control.get_i32("version").is_ok() && ["min", "max"].iter().all(|bound| control.get_document(bound).is_ok())
    };
    document.get_document("control").is_ok_and(is_control)
        && document.get_document("data").is_ok()
        && document
            .iter_elements()
            .flatten()
            .all(|field| ["_id", "control", "meta", "data"].contains(&field.key().as_str()))
}
