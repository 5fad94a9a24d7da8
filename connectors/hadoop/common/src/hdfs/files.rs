//! Files that are open on HDFS.

use bytes::Bytes;
use hdfs_native::file::{FileReader, FileWriter};
use hdfs_native::{HdfsError, WriteOptions};
use tokio::task::JoinHandle;
use unmoor_hadoop_services::{Input, Output};
use unmoor_records::Error;

use super::server::Hdfs;
use crate::runtime;

/// How often a file is begun again, while the NameNode goes on offering a DataNode that has died.
const MAX_BEGINNINGS: u32 = 24;

/// How much of a file is kept to begin it again. The driver sends no more than 13 MiB before DataNodes have answered.
const MAX_KEPT_BYTES: usize = 16 << 20;

pub struct NewFile {
    hdfs: Hdfs,
    path: String,
    state: State,
    /// All of the file's bytes, until DataNodes are known to take them.
    kept: Option<Vec<Bytes>>,
    /// The replication that the file is to have, if it is being written with less.
    owed_replication: Option<u32>,
}

enum Step {
    Append(Bytes),
    Close,
}

/// The outcome of one try at writing. The inner error is that of a DataNode.
type Attempt = Result<Result<(), Error>, Error>;

/// The error, and the bytes with which the file can be written again.
type FailedClose = (HdfsError, Option<Vec<Bytes>>);

enum State {
    Open(Box<FileWriter>),
    /// A task is closing the file. It has the bytes that were kept, and gives those back only if it fails.
    Closing(JoinHandle<Result<(), FailedClose>>),
    Closed,
}

pub struct OldFile {
    pub hdfs: Hdfs,
    pub path: String,
    pub reader: FileReader,
}

impl NewFile {
    pub fn create(hdfs: Hdfs, path: &str) -> Result<Self, Error> {
        let state = begin(&hdfs, path, hdfs.new_files.replication, false)?;
        Ok(Self {
            hdfs,
            path: path.to_owned(),
            state,
            kept: Some(Vec::new()),
            owed_replication: None,
        })
    }

    /// Does `step`. The driver cannot ask for other DataNodes, so a file whose first block fails is begun again, soon
    /// with fewer replicas, as Hadoop's client would leave it. The NameNode adds the others later.
    fn retry(&mut self, step: &Step) -> Result<(), Error> {
        let mut outcome = self.attempt(step)?;
        for beginning in 1..MAX_BEGINNINGS {
            let (Err(_), Some(kept)) = (&outcome, self.kept.clone()) else {
                break;
            };
            let replication = self.wanted_replication()?.saturating_sub(beginning / 4).max(1);
            self.state = begin(&self.hdfs, &self.path, Some(replication), true)?;
            outcome = self.attempt_after(kept, step)?;
        }
        outcome
    }

    fn attempt_after(&mut self, pieces: Vec<Bytes>, step: &Step) -> Attempt {
        for piece in pieces {
            if let failed @ Err(_) = self.attempt(&Step::Append(piece))? {
                return Ok(failed);
            }
        }
        self.attempt(step)
    }

    fn attempt(&mut self, step: &Step) -> Attempt {
        let request = async |_: &_| {
            let answer = match (&mut self.state, step) {
                (State::Open(writer), Step::Append(piece)) => writer.write_bytes(piece.clone()).await.map(drop),
                (State::Open(writer), Step::Close) => writer.close().await,
                (State::Closing(task), Step::Close) => {
                    let closed = task
                        .await
                        .map_err(|error| HdfsError::InternalError(error.to_string()))?;
                    closed.map_err(|(error, kept)| {
                        self.kept = kept;
                        error
                    })
                }
                (State::Closed, Step::Close) => Ok(()),
                _ => Err(HdfsError::OperationFailed("it is closed".to_owned())),
            };
            match answer {
                Err(error @ (HdfsError::IOError(_) | HdfsError::DataTransferError(_))) => Ok(Err(error)),
                answer => answer.map(Ok),
            }
        };
        let outcome = self.hdfs.ask("write", &self.path, request)?;
        Ok(outcome.map_err(|error| self.hdfs.failure("write", &self.path, &error.to_string())))
    }

    fn abandon(&mut self) {
        if let State::Closing(task) = std::mem::replace(&mut self.state, State::Closed) {
            task.abort();
        }
    }

    fn wanted_replication(&mut self) -> Result<u32, Error> {
        if let Some(wanted) = self.owed_replication {
            return Ok(wanted);
        }
        let found = self.hdfs.ask("write", &self.path, async |client| {
            client.get_file_info(&self.path).await
        })?;
        Ok(*self.owed_replication.insert(found.replication.unwrap_or(1)))
    }
}

fn begin(hdfs: &Hdfs, path: &str, replication: Option<u32>, overwrite: bool) -> Result<State, Error> {
    let block_size = hdfs.new_files.block_size;
    let options = WriteOptions {
        replication,
        block_size,
        permission: 0o666,
        overwrite,
        create_parent: false,
    };
    Ok(State::Open(
        hdfs.ask("create", path, async |client| client.create(path, &options).await)?
            .into(),
    ))
}

impl Input for OldFile {
    fn length(&self) -> u64 {
        self.reader.file_length() as u64
    }

    fn read_at(&self, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        Ok(self
            .hdfs
            .ask("read", &self.path, async |_| {
                self.reader.read_range(offset as usize, length as usize).await
            })?
            .into())
    }
}

impl Output for NewFile {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        // In pieces, so that the time limit is on progress and not on size.
        for piece in bytes.chunks(1 << 20).map(Bytes::copy_from_slice) {
            self.retry(&Step::Append(piece.clone()))?;
            let Some(kept) = &mut self.kept else { continue };
            kept.push(piece);
            if kept.iter().map(Bytes::len).sum::<usize>() > MAX_KEPT_BYTES {
                self.kept = None;
            }
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), Error> {
        let closed = self.retry(&Step::Close);
        self.abandon();
        closed?;
        if let Some(replication) = self.owed_replication.take() {
            self.hdfs.ask("write", &self.path, async |client| {
                client.set_replication(&self.path, replication).await
            })?;
        }
        Ok(())
    }

    /// Closes the file in a task of its own. A NameNode that has not yet heard from the DataNodes says to ask again,
    /// and the driver then sleeps for half a second.
    fn begin_close(&mut self) -> Result<(), Error> {
        let runtime = runtime::handle()?;
        self.state = match std::mem::replace(&mut self.state, State::Closed) {
            State::Open(mut writer) => {
                let kept = self.kept.take();
                State::Closing(runtime.spawn(async move { writer.close().await.map_err(|error| (error, kept)) }))
            }
            later => later,
        };
        Ok(())
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        self.abandon();
    }
}
