//! Local folders.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, chown};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
use unmoor_hadoop_services::{FileStatus, FileSystem, Heartbeat, Input, Output};
use unmoor_records::Error;
use unmoor_spi::Handle;

use crate::runtime;

const WRITE_BEHIND_BYTES: u64 = 2 << 20;

pub struct Local;

struct NewFile {
    /// The open file, or `None` once it is closed.
    file: Option<File>,
    path: String,
    /// The bytes so far, and the first of them that the disk has not been asked to take.
    length: u64,
    unsent: u64,
}

struct OldFile {
    file: File,
    length: u64,
    path: String,
}

fn doing<T>(action: &str, path: &str, result: io::Result<T>) -> Result<T, Error> {
    result.map_err(|error| Error::failed(format!("cannot {action} {path}: {error}")))
}

fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn status(path: &str, metadata: &Metadata) -> FileStatus {
    let age = metadata
        .modified()
        .ok()
        .and_then(|time| time.elapsed().ok())
        .unwrap_or_default();
    FileStatus {
        name: path.rsplit('/').next().unwrap_or(path).to_owned(),
        is_folder: metadata.is_dir(),
        age,
    }
}

fn entries(folder: &str) -> io::Result<impl Iterator<Item = io::Result<FileStatus>>> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let name = entry
            .file_name()
            .into_string()
            .map_err(|name| io::Error::other(format!("the name {name:?} is not UTF-8")))?;
        // Another job may delete it meanwhile.
        Ok(if_there(entry.metadata())?.map(|metadata| status(&name, &metadata)))
    };
    Ok(if_there(fs::read_dir(folder))?
        .into_iter()
        .flatten()
        .map(entry)
        .filter_map(Result::transpose))
}

impl FileSystem for Local {
    fn status(&self, path: &str) -> Result<Option<FileStatus>, Error> {
        Ok(doing("look at", path, if_there(fs::metadata(path)))?.map(|metadata| status(path, &metadata)))
    }

    fn list(&self, folder: &str) -> Result<Vec<FileStatus>, Error> {
        doing("list", folder, entries(folder).and_then(Iterator::collect))
    }

    fn sample(&self, folder: &str) -> Result<Vec<FileStatus>, Error> {
        let is_wanted = |entry: &io::Result<FileStatus>| entry.as_ref().map_or(true, FileStatus::is_visible);
        doing(
            "list",
            folder,
            entries(folder).and_then(|entries| entries.filter(is_wanted).take(FileStatus::SAMPLE).collect()),
        )
    }

    fn make_folder(&self, path: &str, with_parents: bool) -> Result<(), Error> {
        // A job that is tidying up may remove an empty parent between two steps of making them all.
        let is_final = |made: &io::Result<()>| {
            made.as_ref()
                .err()
                .is_none_or(|error| ![ErrorKind::NotFound, ErrorKind::AlreadyExists].contains(&error.kind()))
        };
        let with_retries = || (0..100).map(|_| fs::create_dir_all(path)).find(is_final);
        doing(
            "create",
            path,
            with_parents
                .then(with_retries)
                .flatten()
                .unwrap_or_else(|| fs::create_dir(path)),
        )
    }

    fn create(&self, path: &str) -> Result<Handle<dyn Output>, Error> {
        Ok(Handle::new(NewFile {
            file: Some(doing("create", path, File::create_new(path))?),
            path: path.to_owned(),
            length: 0,
            unsent: 0,
        }))
    }

    fn read(&self, path: &str, limit: u64) -> Result<Vec<u8>, Error> {
        let read = |mut file: File| {
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(limit)))?;
            file.read_to_end(&mut bytes).map(|_| bytes)
        };
        doing("read", path, File::open(path).and_then(read))
    }

    fn rename(&self, from: &str, to: &str) -> Result<bool, Error> {
        let moved = match fs::symlink_metadata(to) {
            Ok(_) => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => fs::rename(from, to),
        };
        match moved {
            Err(_) if matches!(if_there(fs::symlink_metadata(from)), Ok(None)) => Ok(false),
            moved => doing("move", &format!("{from} to {to}"), moved).map(|()| true),
        }
    }

    fn delete(&self, path: &str, with_contents: bool) -> Result<bool, Error> {
        let deleted = fs::symlink_metadata(path).and_then(|metadata| match (metadata.is_dir(), with_contents) {
            (true, true) => fs::remove_dir_all(path),
            (true, false) => fs::remove_dir(path),
            (false, _) => fs::remove_file(path),
        });
        Ok(doing("delete", path, if_there(deleted))?.is_some())
    }

    fn touch(&self, folder: &str) -> Result<(), Error> {
        // A file server then uses its own clock.
        let own = Timespec {
            tv_sec: 0,
            tv_nsec: UTIME_NOW,
        };
        let now = Timestamps {
            last_access: own,
            last_modification: own,
        };
        doing(
            "touch",
            folder,
            utimensat(CWD, folder, &now, AtFlags::empty()).map_err(Into::into),
        )
    }

    fn keep_fresh(&self, folder: &str, period: Duration) -> Result<Handle<dyn Heartbeat>, Error> {
        let folder = folder.to_owned();
        runtime::heartbeat(period, move || std::future::ready(Self.touch(&folder)))
    }

    fn open(&self, path: &str) -> Result<Handle<dyn Input>, Error> {
        let opened = |file: File| {
            Ok(OldFile {
                length: file.metadata()?.len(),
                file,
                path: path.to_owned(),
            })
        };
        Ok(Handle::new(doing("read", path, File::open(path).and_then(opened))?))
    }

    fn replace(&self, from: &str, to: &str) -> Result<bool, Error> {
        let replace = || {
            let Some(old) = if_there(fs::metadata(to))? else {
                return Ok(false);
            };
            chown(from, Some(old.uid()), Some(old.gid()))?;
            fs::set_permissions(from, old.permissions())?;
            fs::rename(from, to)?;
            Ok(true)
        };
        doing("replace", to, replace())
    }

    fn idle_time(&self, folder: &str) -> Result<Option<Duration>, Error> {
        let modified = |path| {
            doing(
                "look at",
                path,
                if_there(fs::metadata(path).and_then(|found| found.modified())),
            )
        };
        let Some(then) = modified(folder)? else { return Ok(None) };
        let above = folder.rsplit_once('/').map_or(folder, |(above, _)| above);
        if let Err(error) = self.touch(above) {
            // Its job has ended meanwhile, and has tidied both away.
            return modified(above)?.map_or(Ok(None), |_| Err(error));
        }
        Ok(modified(above)?.map(|now| now.duration_since(then).unwrap_or_default()))
    }

    fn sync(&self, folder: &str) -> Result<(), Error> {
        match File::open(folder).and_then(|folder| folder.sync_all()) {
            // Some file systems sync no folder, and one that may not be read was not made by this job.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::InvalidInput | ErrorKind::Unsupported | ErrorKind::PermissionDenied
                ) =>
            {
                Ok(())
            }
            synced => doing("sync", folder, if_there(synced)).map(drop),
        }
    }

    fn trash(&self, _: &str) -> Result<Option<String>, Error> {
        Ok(None)
    }
}

impl Input for OldFile {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_at(&self, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; length as usize];
        doing("read", &self.path, self.file.read_exact_at(&mut bytes, offset))?;
        Ok(bytes)
    }
}

impl NewFile {
    /// Has the disk work while the job does, so that closing has little to wait for. On this advice Linux starts to
    /// write the range's dirty pages, and keeps them cached.
    fn write_behind(&mut self) {
        let pending = self.length - self.unsent;
        if let Some(file) = &self.file
            && pending >= WRITE_BEHIND_BYTES
        {
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(file, self.unsent, pending.try_into().ok(), rustix::fs::Advice::DontNeed);
            self.unsent = self.length;
        }
    }
}

impl Output for NewFile {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let file = self.file.as_mut().ok_or_else(|| io::Error::other("it is closed"));
        doing("write", &self.path, file.and_then(|file| file.write_all(bytes)))?;
        self.length += bytes.len() as u64;
        self.write_behind();
        Ok(())
    }

    fn close(&mut self) -> Result<(), Error> {
        doing(
            "write",
            &self.path,
            self.file.take().map_or(Ok(()), |file| file.sync_data()),
        )
    }

    /// Closes at once: there is no server to wait for, and a file that waited would hold a descriptor.
    fn begin_close(&mut self) -> Result<(), Error> {
        self.close()
    }
}
