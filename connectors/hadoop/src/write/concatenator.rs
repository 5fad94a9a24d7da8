//! Makes one file of small ones that follow each other. Their pages are copied, and not encoded again.

use std::collections::VecDeque;

use unmoor_hadoop_services::FileSystem;
use unmoor_records::Error;

use super::files::NewFiles;
use super::rolling::{MAX_FOOTER_BYTES, StagedFile, Written};
use crate::parquet::{Stored, explain};

pub struct Concatenator<'a> {
    pub to: &'a NewFiles,
    pub max_file_bytes: u64,
}

impl Concatenator<'_> {
    /// Returns the same rows in the same order, in files that have the job's own names. All are of one partition.
    pub fn join(
        &self,
        Written { files, outliers }: Written,
        go_on: &dyn Fn(u64) -> Result<(), Error>,
    ) -> Result<Written, Error> {
        let mut left = VecDeque::from(files);
        let mut files = Vec::new();
        while let Some(file) = left.pop_front() {
            go_on(file.rows)?;
            if self.is_small(&file) && self.has_room_for_next(file.bytes, &left) {
                files.push(self.join_to(&file, &mut left, go_on)?);
            } else {
                files.push(StagedFile {
                    name: self.to.adopt(&file.name)?,
                    ..file
                });
            }
        }
        Ok(Written { files, outliers })
    }

    /// Makes one file of `first`, and of as many of those that are `left` as fit.
    fn join_to(
        &self,
        first: &StagedFile,
        left: &mut VecDeque<StagedFile>,
        go_on: &dyn Fn(u64) -> Result<(), Error>,
    ) -> Result<StagedFile, Error> {
        let partition = first.partition;
        let first = self.open(first)?;
        let (name, output) = self.to.create()?;
        let mut container = first.container(output).map_err(explain)?;
        first.copy_to(&mut container).map_err(explain)?;
        while self.has_room_for_next(container.written_bytes(), left)
            && container.footer_bytes <= MAX_FOOTER_BYTES
            && let Some(next) = left.pop_front()
        {
            go_on(next.rows)?;
            self.open(&next)?.copy_to(&mut container).map_err(explain)?;
        }
        let closing = container.close().map_err(explain)?;
        let file = StagedFile {
            partition,
            name,
            rows: closing.rows,
            bytes: closing.bytes,
        };
        closing.wait()?;
        Ok(file)
    }

    fn open(&self, file: &StagedFile) -> Result<Stored, Error> {
        Stored::open(self.to.files.open(&self.to.path_of(&file.name))?).map_err(explain)
    }

    /// A larger file is worth its place in the table, and not the copying.
    fn is_small(&self, file: &StagedFile) -> bool {
        file.bytes < self.max_file_bytes / 4
    }

    /// Whether the next file that is `left` is to join one of so many `bytes`.
    fn has_room_for_next(&self, bytes: u64, left: &VecDeque<StagedFile>) -> bool {
        left.front()
            .is_some_and(|next| self.is_small(next) && bytes + next.bytes <= self.max_file_bytes)
    }
}
