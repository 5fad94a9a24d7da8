//! The lock on a table, which a job holds while it commits.
//!
//! A job asks for it with a marker in its own staging folder, and has it if no rival's folder has a marker that
//! conflicts. The lock ends when that folder does.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use unmoor_hadoop_services::FileSystem;
use unmoor_records::{Error, Supervisor};

use super::owner::Owner;
use super::staging::StagingFolder;
use super::{journal, recovery};
use crate::table::folder::Folder;
use crate::write::files::NewFiles;

/// Long enough for a job that died on another machine to be found out.
const MAX_WAIT: Duration = Duration::from_secs(15 * 60);

/// How often a job lists its rivals, while it keeps finding new ones.
const MAX_LISTINGS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// For a commit that only adds files. Those on one machine may overlap.
    Shared,
    /// For a commit that builds on what the table has.
    Exclusive,
}

/// A staging folder whose job may commit.
pub struct Locked {
    pub(super) staging: StagingFolder,
    pub access: Access,
}

impl Access {
    /// The marker's name. Every release has to know it.
    fn marker(self) -> &'static str {
        match self {
            Self::Shared => "appending",
            Self::Exclusive => "overwriting",
        }
    }
}

impl Locked {
    pub fn table(&self) -> &Folder {
        &self.staging.table
    }

    pub fn new_files(&self) -> &NewFiles {
        &self.staging.new_files
    }
}

impl StagingFolder {
    /// Waits until no other job's commit conflicts with this one's.
    pub fn lock(self, access: Access) -> Result<Locked, Error> {
        let marker = format!("{}/{}", self.path(), access.marker());
        let mut waiting_since = None;
        loop {
            self.table.supervisor.go_on()?;
            // Marking before looking means that of two rivals, at least one sees the other.
            self.table.files.make_folder(&marker, false)?;
            let Some(rival) = self.find_rival(access)? else {
                return Ok(Locked { staging: self, access });
            };
            self.table.files.delete(&marker, false)?;

            if waiting_since.is_none() {
                tracing::info!("waiting for the commit from {rival} to end, or its job to be found dead");
            }
            if waiting_since.get_or_insert_with(Instant::now).elapsed() > MAX_WAIT {
                return Err(Error::failed(format!(
                    "another job has been committing for 15 minutes, from {rival}"
                )));
            }
            std::thread::sleep(random_pause());
        }
    }

    /// Another job's staging folder, if this job may not commit beside that one.
    fn find_rival(&self, access: Access) -> Result<Option<String>, Error> {
        let mut seen = HashSet::from([self.path().to_owned()]);
        // A folder that is being undone changes its name, and so can slip past one listing. New
        // jobs that keep arriving are no reason to look for ever: they will see this one's marker.
        for _ in 0..MAX_LISTINGS {
            let mut unseen = recovery::recover(&self.table)?;
            unseen.retain(|other| seen.insert(other.clone()));
            if unseen.is_empty() {
                break;
            }
            for other in unseen {
                if self.conflicts_with(&other, access)? {
                    return Ok(Some(other));
                }
            }
        }
        Ok(None)
    }

    fn conflicts_with(&self, other: &str, access: Access) -> Result<bool, Error> {
        let mut signs = vec![Access::Exclusive.marker()];
        if access == Access::Exclusive {
            signs.push(Access::Shared.marker());
        }
        // A job on another machine may be this one's dead predecessor, with half its rows in place.
        if !Owner::is_on_this_machine(other.rsplit('/').next().unwrap_or_default()) {
            signs.push(journal::FILE);
        }
        for sign in signs {
            if self.table.files.status(&format!("{other}/{sign}"))?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Between 5 and 132 ms, so that two jobs that have both stepped back do not meet again.
fn random_pause() -> Duration {
    let random_byte = uuid::Uuid::new_v4().as_bytes()[0];
    Duration::from_millis(5 + u64::from(random_byte) / 2)
}
