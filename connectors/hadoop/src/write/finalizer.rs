//! Makes a job's files of what its tasks have staged.

use unmoor_records::{Error, Receipt, Supervisor};

use super::concatenator::Concatenator;
use super::files::NewFiles;
use super::merger::Merger;
use super::messages::{ReceiptData, file_prefix};
use super::rolling::{RollingWriter, Written};
use crate::table::destination::Destination;
use crate::table::layout::Layout;
use crate::table::partition::Partitions;

pub struct Finalizer<'a> {
    pub to: &'a Destination,
    /// `None` for a source with no columns.
    pub layout: Option<&'a Layout>,
    pub new_files: &'a NewFiles,
    pub tasks: u32,
    /// How many threads it may use.
    pub at_once: u32,
}

impl Finalizer<'_> {
    /// Returns the job's files once all are durable, and adds the tasks' partitions to the job's `partitions`.
    pub fn make_files(&self, receipts: &[Receipt], partitions: &mut Partitions) -> Result<Written, Error> {
        let mut written = Written::default();
        let mut runs = Vec::new();
        for receipt in self.read(receipts)? {
            let numbers = receipt.partitions.iter().map(|values| partitions.number(values));
            let numbers: Vec<_> = numbers.collect::<Result<_, _>>()?;
            for (sum, count) in partitions.nulled.iter_mut().zip(receipt.nulled) {
                *sum += count;
            }
            written.append(receipt.written);
            if let Some(run) = receipt.run {
                runs.push((run, numbers));
            }
        }
        if self.tasks == 1 {
            return Ok(written);
        }

        let Destination {
            settings,
            parent,
            folder,
            ..
        } = self.to;
        let go_on = |rows| folder.supervisor.go_on_after(rows);
        let Some(layout) = self.layout.filter(|layout| layout.needs_sorting()) else {
            return Concatenator {
                to: self.new_files,
                max_file_bytes: settings.max_file_bytes,
            }
            .join(written, &go_on);
        };
        let threads = self.at_once.min(partitions.all.len() as u32).max(1);
        let merger = Merger::new(runs, parent.order(&layout.sort_types())?, self.new_files, threads)?;
        merger.merge(
            &|| RollingWriter::new(layout.shape.data.clone(), settings, threads),
            &go_on,
        )
    }

    /// The receipts in the order of their tasks. They come from outside, so they may be any job's.
    fn read(&self, receipts: &[Receipt]) -> Result<Vec<ReceiptData>, Error> {
        let mut receipts: Vec<_> = receipts.iter().map(ReceiptData::of).collect::<Result<_, _>>()?;
        receipts.sort_by_key(|receipt| receipt.task);
        if let Some([_, ReceiptData { task, .. }]) = receipts.array_windows().find(|[a, b]| a.task == b.task) {
            return Err(Error::Invalid(format!(
                "task {task} has two receipts, which would double its rows"
            )));
        }
        if let Some(ReceiptData { task, .. }) = receipts.iter().find(|receipt| !self.is_own(receipt)) {
            return Err(Error::Invalid(format!(
                "the receipt of task {task} is not for this job"
            )));
        }
        if receipts.len() != self.tasks as usize {
            return Err(Error::Invalid(format!(
                "the job has {} tasks, and {} receipts",
                self.tasks,
                receipts.len()
            )));
        }
        Ok(receipts)
    }

    fn is_own(
        &self,
        ReceiptData {
            folder,
            task,
            partitions,
            written,
            run,
            ..
        }: &ReceiptData,
    ) -> bool {
        let prefix = file_prefix(*task, self.tasks);
        let mut names = written
            .files
            .iter()
            .map(|file| &file.name)
            .chain(run.iter().map(|run| &run.name));
        let keys = self.layout.map_or(0, |layout| layout.shape.keys.len());
        let stages_runs = self.tasks > 1 && self.layout.is_some_and(Layout::needs_sorting);
        let has_its_content = match run {
            Some(run) => stages_runs && written.files.is_empty() && run.ranges.len() == partitions.len(),
            None if stages_runs => written.files.is_empty() && partitions.is_empty(),
            None => written
                .files
                .iter()
                .all(|file| (file.partition as usize) < partitions.len()),
        };
        *folder == self.new_files.folder
            && *task < self.tasks
            && has_its_content
            && names.all(|name| name.starts_with(&prefix) && !name.contains('/'))
            && partitions.iter().all(|values| values.len() == keys)
    }
}
