//! HDFS, through clients that outlive the jobs that first asked for them.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use unmoor_hadoop_services::{FileStatus, FileSystem, Heartbeat, Output};
use unmoor_records::Error;
use unmoor_spi::Handle;

use crate::site::{Settings, Site};
use crate::{lock, runtime};

static CLIENTS: Mutex<Vec<(String, Settings, Client)>> = Mutex::new(Vec::new());

pub fn drop_clients() {
    lock(&CLIENTS).clear();
}

#[derive(Clone)]
pub struct Hdfs {
    client: Client,
    root: String,
    new_files: WriteOptions,
    timeout: Duration,
}

struct HdfsFile {
    hdfs: Hdfs,
    path: String,
    writer: FileWriter,
}

impl Hdfs {
    pub fn open(root: &str, site: Site) -> Result<Self, Error> {
        let (new_files, Site { settings, timeout }) = (site.write_options()?, site);
        let mut clients = lock(&CLIENTS);
        let client = match clients.iter().find(|(other, theirs, _)| other == root && *theirs == settings) {
            Some((.., client)) => client.clone(),
            None => {
                let client = connect(root, &settings)?;
                clients.push_mut((root.to_owned(), settings, client)).2.clone()
            }
        };
        Ok(Self { client, root: root.to_owned(), new_files, timeout })
    }

    fn ask<T>(
        &self,
        action: &str,
        path: &str,
        request: impl Future<Output = hdfs_native::Result<T>>,
    ) -> Result<T, Error> {
        runtime::wait(self.timeout, request).map_err(|problem| {
            // The rest is a Java stack trace.
            Error::failed(format!(
                "cannot {action} {}{path}: {}",
                self.root,
                problem.lines().next().unwrap_or_default()
            ))
        })
    }

    async fn stamp(client: Client, folder: String) -> hdfs_native::Result<()> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        // -1 leaves the access time, which a cluster may not keep.
        client.set_times(&folder, now, u64::MAX).await
    }
}

fn connect(root: &str, settings: &Settings) -> Result<Client, Error> {
    let runtime = runtime::handle()?;
    let _within = runtime.enter();
    let mut builder = ClientBuilder::new().with_config(settings.properties.clone()).with_io_runtime(runtime.clone());
    // `hdfs:///path` means the configuration's `fs.defaultFS`.
    if !root.ends_with("//") {
        builder = builder.with_url(root);
    }
    if let Some(folder) = &settings.folder {
        builder = builder.with_config_dir(folder.to_string_lossy());
    }
    builder.build().map_err(|error| Error::Invalid(format!("cannot use {root}: {error}")))
}

async fn if_there<T>(request: impl Future<Output = hdfs_native::Result<T>>) -> hdfs_native::Result<Option<T>> {
    match request.await {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        Err(HdfsError::RPCError(class, _)) if class.ends_with("FileNotFoundException") => Ok(None),
        answer => answer.map(Some),
    }
}

fn status(status: hdfs_native::client::FileStatus) -> FileStatus {
    let age = (SystemTime::UNIX_EPOCH + Duration::from_millis(status.modification_time)).elapsed().unwrap_or_default();
    FileStatus { name: status.path.rsplit('/').next().unwrap_or_default().to_owned(), is_folder: status.isdir, age }
}

impl FileSystem for Hdfs {
    fn status(&self, path: &str) -> Result<Option<FileStatus>, Error> {
        Ok(self.ask("look at", path, if_there(self.client.get_file_info(path)))?.map(status))
    }

    fn list(&self, folder: &str) -> Result<Vec<FileStatus>, Error> {
        Ok(self
            .ask("list", folder, if_there(self.client.list_status(folder, false)))?
            .into_iter()
            .flatten()
            .map(status)
            .collect())
    }

    fn sample(&self, folder: &str) -> Result<Vec<FileStatus>, Error> {
        let sample = async {
            let (entries, mut found) = (self.client.list_status_iter(folder, false), Vec::new());
            while found.len() < FileStatus::SAMPLE
                && let Some(entry) = entries.next().await
            {
                found.extend(Some(status(entry?)).filter(FileStatus::is_visible));
            }
            Ok(found)
        };
        Ok(self.ask("list", folder, if_there(sample))?.unwrap_or_default())
    }

    fn make_folder(&self, path: &str, with_parents: bool) -> Result<(), Error> {
        self.ask("create", path, self.client.mkdirs(path, 0o755, with_parents))
    }

    fn create(&self, path: &str) -> Result<Handle<dyn Output>, Error> {
        let writer = self.ask("create", path, self.client.create(path, &self.new_files))?;
        Ok(Handle::new(HdfsFile { hdfs: self.clone(), path: path.to_owned(), writer }))
    }

    fn read(&self, path: &str, limit: u64) -> Result<Vec<u8>, Error> {
        self.ask("read", path, async {
            let reader = self.client.read(path).await?;
            let length = reader.file_length().min(limit.try_into().unwrap_or(usize::MAX));
            Ok(if length == 0 {
                Vec::new()
            } else {
                reader.read_range(reader.file_length() - length, length).await?.into()
            })
        })
    }

    fn rename(&self, from: &str, to: &str) -> Result<bool, Error> {
        self.ask("move", &format!("{from} to {to}"), async {
            match self.client.rename(from, to, false).await {
                // It says the same of a missing target folder.
                Err(_) if if_there(self.client.get_file_info(from)).await?.is_none() => Ok(false),
                moved => moved.map(|()| true),
            }
        })
    }

    fn delete(&self, path: &str, with_contents: bool) -> Result<bool, Error> {
        self.ask("delete", path, self.client.delete(path, with_contents))
    }

    fn touch(&self, folder: &str) -> Result<(), Error> {
        self.ask("touch", folder, Self::stamp(self.client.clone(), folder.to_owned()))
    }

    fn keep_fresh(&self, folder: &str, period: Duration) -> Result<Handle<dyn Heartbeat>, Error> {
        let (client, folder) = (self.client.clone(), folder.to_owned());
        runtime::heartbeat(period, move || Self::stamp(client.clone(), folder.clone()))
    }
}

impl Output for HdfsFile {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        // In pieces, so that the time limit is on progress and not on size.
        let mut pieces = bytes.chunks(1 << 20).map(Bytes::copy_from_slice);
        pieces.try_for_each(|piece| self.hdfs.ask("write", &self.path, self.writer.write_bytes(piece)).map(drop))
    }

    fn close(&mut self) -> Result<(), Error> {
        self.hdfs.ask("write", &self.path, self.writer.close())
    }
}
