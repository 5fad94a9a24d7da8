//! HDFS as a file system.

mod client;
mod files;
mod server;

use std::time::{Duration, SystemTime};

use files::{NewFile, OldFile};
use hdfs_native::{Client, HdfsError};
pub use server::Hdfs;
use unmoor_hadoop_services::{FileStatus, FileSystem, Heartbeat, Input, Output};
use unmoor_records::Error;
use unmoor_spi::Handle;

use crate::runtime;

async fn if_there<T>(request: impl Future<Output = hdfs_native::Result<T>>) -> hdfs_native::Result<Option<T>> {
    match request.await {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        Err(HdfsError::RPCError(class, _)) if class.ends_with("FileNotFoundException") => Ok(None),
        answer => answer.map(Some),
    }
}

fn status(status: hdfs_native::client::FileStatus) -> FileStatus {
    let age = (SystemTime::UNIX_EPOCH + Duration::from_millis(status.modification_time))
        .elapsed()
        .unwrap_or_default();
    FileStatus {
        name: status.path.rsplit('/').next().unwrap_or_default().to_owned(),
        is_folder: status.isdir,
        age,
    }
}

/// Makes and deletes an entry in `folder`, since only that has a NameNode set the folder's time by its own clock.
async fn stamp(client: &Client, folder: &str) -> hdfs_native::Result<()> {
    let entry = format!("{folder}/.touched");
    client.mkdirs(&entry, 0o777, false).await?;
    client.delete(&entry, false).await.map(drop)
}

impl FileSystem for Hdfs {
    fn status(&self, path: &str) -> Result<Option<FileStatus>, Error> {
        Ok(self
            .ask("look at", path, async |client| {
                if_there(client.get_file_info(path)).await
            })?
            .map(status))
    }

    fn list(&self, folder: &str) -> Result<Vec<FileStatus>, Error> {
        let entries = self.ask("list", folder, async |client| {
            if_there(client.list_status(folder, false)).await
        })?;
        Ok(entries.into_iter().flatten().map(status).collect())
    }

    fn sample(&self, folder: &str) -> Result<Vec<FileStatus>, Error> {
        let sample = async |client: &Client| {
            let entries = client.list_status_iter(folder, false);
            let mut found = Vec::new();
            while found.len() < FileStatus::SAMPLE
                && let Some(entry) = entries.next().await
            {
                found.extend(Some(status(entry?)).filter(FileStatus::is_visible));
            }
            Ok(found)
        };
        Ok(self
            .ask("list", folder, async |client| if_there(sample(client)).await)?
            .unwrap_or_default())
    }

    fn make_folder(&self, path: &str, with_parents: bool) -> Result<(), Error> {
        self.ask("create", path, async |client| {
            client.mkdirs(path, 0o777, with_parents).await
        })
    }

    fn create(&self, path: &str) -> Result<Handle<dyn Output>, Error> {
        Ok(Handle::new(NewFile::create(self.clone(), path)?))
    }

    fn read(&self, path: &str, limit: u64) -> Result<Vec<u8>, Error> {
        self.ask("read", path, async |client| {
            let reader = client.read(path).await?;
            match reader.file_length().min(limit.try_into().unwrap_or(usize::MAX)) {
                0 => Ok(Vec::new()),
                length => Ok(reader.read_range(reader.file_length() - length, length).await?.into()),
            }
        })
    }

    fn rename(&self, from: &str, to: &str) -> Result<bool, Error> {
        let moved = self.ask("move", &format!("{from} to {to}"), async |client| {
            client.rename(from, to, false).await
        });
        // The answer may have been lost, or be that to a second try. It also says the same of a missing target folder.
        match moved {
            Err(_) if matches!(self.status(from), Ok(None)) => Ok(self.status(to)?.is_some()),
            moved => moved.map(|()| true),
        }
    }

    fn delete(&self, path: &str, with_contents: bool) -> Result<bool, Error> {
        self.ask("delete", path, async |client| client.delete(path, with_contents).await)
    }

    fn touch(&self, folder: &str) -> Result<(), Error> {
        self.ask("touch", folder, async |client| stamp(client, folder).await)
    }

    fn keep_fresh(&self, folder: &str, period: Duration) -> Result<Handle<dyn Heartbeat>, Error> {
        let hdfs = self.clone();
        let folder = folder.to_owned();
        runtime::heartbeat(period, move || {
            let client = hdfs.client();
            let folder = folder.clone();
            async move { stamp(&client.ok()?, &folder).await.ok() }
        })
    }

    fn open(&self, path: &str) -> Result<Handle<dyn Input>, Error> {
        let reader = self.ask("read", path, async |client| client.read(path).await)?;
        Ok(Handle::new(OldFile {
            hdfs: self.clone(),
            path: path.to_owned(),
            reader,
        }))
    }

    fn replace(&self, from: &str, to: &str) -> Result<bool, Error> {
        self.ask("replace", to, async |client| {
            let Some(old) = if_there(client.get_file_info(to)).await? else {
                return Ok(false);
            };
            let new = client.get_file_info(from).await?;
            client.set_permission(from, old.permission.into()).await?;
            if (&new.owner, &new.group) != (&old.owner, &old.group) {
                client.set_owner(from, Some(&old.owner), Some(&old.group)).await?;
            }
            client.rename(from, to, true).await?;
            Ok(true)
        })
    }

    fn idle_time(&self, folder: &str) -> Result<Option<Duration>, Error> {
        let above = folder.rsplit_once('/').map_or(folder, |(above, _)| above);
        let idle_time = async |client: &Client| {
            let then = client.get_file_info(folder).await?.modification_time;
            stamp(client, above).await?;
            let now = client.get_file_info(above).await?.modification_time;
            Ok(Duration::from_millis(now.saturating_sub(then)))
        };
        self.ask("look at", folder, async |client| if_there(idle_time(client)).await)
    }

    /// Does nothing, since a NameNode answers only once its own journal is synced.
    fn sync(&self, _: &str) -> Result<(), Error> {
        Ok(())
    }

    fn trash(&self, folder: &str) -> Result<Option<String>, Error> {
        self.ask("move to the trash", folder, async |client| {
            match client.trash(folder).await {
                // The driver goes only by the NameNode's setting.
                Err(HdfsError::TrashNotEnabled) if self.wants_trash() => {
                    let found = client.get_file_info(folder).await?;
                    let place = format!("/user/{}/.Trash/Current{folder}", found.owner);
                    client
                        .mkdirs(place.rsplit_once('/').map_or("/", |(above, _)| above), 0o700, true)
                        .await?;
                    client.rename(folder, &place, false).await?;
                    Ok(Some(place))
                }
                Err(HdfsError::TrashNotEnabled) => Ok(None),
                moved => moved,
            }
        })
    }
}
