//! HDFS, through clients that outlive the jobs that first asked for them.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use hdfs_native::file::{FileReader, FileWriter};
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use tokio::task::JoinHandle;
use unmoor_gssapi::Login;
use unmoor_hadoop_services::{FileStatus, FileSystem, Heartbeat, Input, Output};
use unmoor_records::Error;
use unmoor_spi::Handle;

use crate::lock::lock;
use crate::runtime;
use crate::site::{Cluster, NewFiles, Site, login, login_failure};

unmoor_spi::lazy! {
    static HDFS_CLIENTS: Mutex<Vec<(Cluster, Client)>> = Mutex::default();
}

#[derive(Clone)]
pub struct Hdfs {
    client: Client,
    root: String,
    new_files: NewFiles,
    /// `None` without Kerberos.
    login: Option<Login>,
    timeout: Duration,
}

struct NewFile {
    hdfs: Hdfs,
    path: String,
    state: State,
}

enum State {
    Open(Box<FileWriter>),
    Closing(JoinHandle<hdfs_native::Result<()>>),
    Closed,
}

struct OldFile {
    hdfs: Hdfs,
    path: String,
    reader: FileReader,
}

impl Hdfs {
    pub fn open(root: &str, site: &Site) -> Result<Self, Error> {
        let invalid = |problem| Error::Invalid(format!("cannot use {root}: {problem}"));
        let properties = site.properties(&["core-site.xml", "hdfs-site.xml"]).map_err(invalid)?;
        let (cluster, new_files) =
            (Cluster::find(root, &properties).map_err(invalid)?, NewFiles::of(&properties).map_err(invalid)?);
        let is_secured = cluster.properties.get("hadoop.security.authentication").is_some_and(|how| how == "kerberos");
        let login = is_secured.then(|| login(&properties));
        let clients = HDFS_CLIENTS.get();
        let mut clients = lock(&clients);
        let client = match clients.iter().find(|(other, _)| *other == cluster) {
            Some((_, client)) => client.clone(),
            None => {
                let client =
                    connect(&cluster, login.as_ref())?.map_err(|error| invalid(describe(error, login.as_ref())))?;
                clients.push((cluster, client.clone()));
                client
            }
        };
        Ok(Self { client, root: root.to_owned(), new_files, login, timeout: site.timeout })
    }

    fn ask<T>(
        &self,
        action: &str,
        path: &str,
        request: impl Future<Output = hdfs_native::Result<T>>,
    ) -> Result<T, Error> {
        let request = async { request.await.map_err(|error| describe(error, self.login.as_ref())) };
        runtime::wait(self.timeout, request).map_err(|problem| {
            // A secured NameNode hangs up on a plain request, and the driver tries again until its time is up.
            let is_silent = problem.starts_with("no answer") || problem.contains("listener disconnected");
            let hint = match is_silent && self.login.is_none() {
                true => "; if it uses Kerberos, give `principal`, or a `conf_dir` that says so",
                false => "",
            };
            Error::failed(format!("cannot {action} {}{path}: {problem}{hint}", self.root))
        })
    }

    async fn stamp(client: Client, folder: String) -> hdfs_native::Result<()> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        // -1 leaves the access time, which a cluster may not keep.
        client.set_times(&folder, now, u64::MAX).await
    }
}

fn connect(cluster: &Cluster, login: Option<&Login>) -> Result<hdfs_native::Result<Client>, Error> {
    let runtime = runtime::handle()?;
    let _within = runtime.enter();
    let mut builder = ClientBuilder::new()
        .with_url(&cluster.url)
        .with_config(cluster.properties.clone())
        // No folder, so that the driver reads no file by its own rules.
        .with_config_dir("/dev/null")
        .with_io_runtime(runtime.clone());
    if let Some(principal) = login.and_then(|login| login.principal.as_ref()) {
        builder = builder.with_kerberos_principal(principal);
    }
    if let Some((keytab, cache)) = login.and_then(|login| login.keytab.as_ref().zip(login.private_cache())) {
        builder = builder.with_kerberos_keytab(keytab).with_kerberos_cache(cache);
    }
    Ok(builder.build())
}

fn describe(error: HdfsError, login: Option<&Login>) -> String {
    match (error.to_string(), error, login) {
        // The first status is of no use to anyone.
        (_, HdfsError::GSSAPIError(_, _, statuses), Some(login)) => {
            login_failure(login, statuses.split_once(": ").map_or(&*statuses, |(_, minor)| minor))
        }
        (text, ..) if text.contains("encryption zone") => {
            "it is in an encryption zone, and those are not supported".to_owned()
        }
        // The rest is a Java stack trace.
        (text, ..) => text.lines().next().unwrap_or_default().to_owned(),
    }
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
        self.ask("create", path, self.client.mkdirs(path, 0o777 & !self.new_files.umask, with_parents))
    }

    fn create(&self, path: &str) -> Result<Handle<dyn Output>, Error> {
        let NewFiles { replication, block_size, umask } = self.new_files;
        let options = WriteOptions {
            replication,
            block_size,
            permission: 0o666 & !umask,
            overwrite: false,
            create_parent: false,
        };
        let writer = self.ask("create", path, self.client.create(path, &options))?;
        Ok(Handle::new(NewFile { hdfs: self.clone(), path: path.to_owned(), state: State::Open(writer.into()) }))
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

    fn open(&self, path: &str) -> Result<Handle<dyn Input>, Error> {
        let reader = self.ask("read", path, self.client.read(path))?;
        Ok(Handle::new(OldFile { hdfs: self.clone(), path: path.to_owned(), reader }))
    }

    fn replace(&self, from: &str, to: &str) -> Result<bool, Error> {
        self.ask("replace", to, async {
            let Some(old) = if_there(self.client.get_file_info(to)).await? else { return Ok(false) };
            let new = self.client.get_file_info(from).await?;
            self.client.set_permission(from, old.permission.into()).await?;
            if (&new.owner, &new.group) != (&old.owner, &old.group) {
                self.client.set_owner(from, Some(&old.owner), Some(&old.group)).await?;
            }
            self.client.rename(from, to, true).await.map(|()| true)
        })
    }
}

impl Input for OldFile {
    fn length(&self) -> u64 {
        self.reader.file_length() as u64
    }

    fn read_at(&self, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        Ok(self.hdfs.ask("read", &self.path, self.reader.read_range(offset as usize, length as usize))?.into())
    }
}

impl Output for NewFile {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let State::Open(writer) = &mut self.state else {
            return Err(Error::failed(format!("{} is closed", self.path)));
        };
        // In pieces, so that the time limit is on progress and not on size.
        let mut pieces = bytes.chunks(1 << 20).map(Bytes::copy_from_slice);
        pieces.try_for_each(|piece| self.hdfs.ask("write", &self.path, writer.write_bytes(piece)).map(drop))
    }

    fn close(&mut self) -> Result<(), Error> {
        self.begin_close()?;
        if let State::Closing(task) = &mut self.state {
            let ended = async { task.await.map_err(|error| HdfsError::InternalError(error.to_string()))? };
            self.hdfs.ask("write", &self.path, ended)?;
        }
        self.state = State::Closed;
        Ok(())
    }

    /// A NameNode that has not yet heard from the DataNodes says to ask again, and the driver then
    /// sleeps for half a second.
    fn begin_close(&mut self) -> Result<(), Error> {
        let runtime = runtime::handle()?;
        self.state = match std::mem::replace(&mut self.state, State::Closed) {
            State::Open(mut writer) => State::Closing(runtime.spawn(async move { writer.close().await })),
            later => later,
        };
        Ok(())
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if let State::Closing(task) = &self.state {
            task.abort();
        }
    }
}
