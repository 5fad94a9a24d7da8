//! One attempt at one task. Every row of every job comes through here.

use arrow_array::RecordBatch;
use unmoor_records::{Batch, Columns, Error, Options, Receipt, Stager, Supervisor, Ticket};
use unmoor_spi::Handle;

use super::files::NewFiles;
use super::messages::{ReceiptData, TicketData};
use super::pack::Packer;
use super::rolling::RollingWriter;
use super::run::{RunWriter, StagedRun};
use super::sort::{self, KeyType, Sorter};
use crate::options::settings::Settings;
use crate::parent::Parent;
use crate::parquet::Slice;
use crate::table::layout::Layout;
use crate::table::partition::Partitions;

pub struct TaskStager {
    number: u32,
    /// Whether the job has no other task, so that this one's files are the job's own.
    is_only_task: bool,
    /// `None` for a source with no columns, which has no rows either.
    rows: Option<TaskRows>,
    to: NewFiles,
    supervisor: Handle<dyn Supervisor>,
    /// Whether some of its rows may be missing, so that it must never give a receipt.
    has_failed: bool,
}

/// A task's rows on their way to files.
struct TaskRows {
    layout: Layout,
    partitions: Partitions,
    /// Holds rows that have to wait for all others, to be grouped or ordered.
    sorter: Option<(Sorter, KeyType)>,
    writer: RollingWriter,
}

impl TaskStager {
    /// It asks no metastore: the ticket says what the job found there.
    pub fn open(
        options: &Options,
        Columns(schema): &Columns,
        ticket: &Ticket,
        number: u32,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Self, Error> {
        let settings = Settings::parse(options)?;
        let ticket = TicketData::of(ticket)?;
        let parent = Parent::join(settings.configuration.clone())?;
        let prefix = ticket.file_prefix(number) + &uuid::Uuid::new_v4().simple().to_string();
        let to = NewFiles::new(
            parent.file_system(&ticket.staging)?,
            ticket.staging.path.clone(),
            prefix,
        );
        let mut rows = None;
        if !schema.fields().is_empty() {
            let layout = Layout::new(schema, ticket.table()?.as_ref(), &settings)?;
            rows = Some(TaskRows::new(layout, &settings, &parent, ticket.at_once.max(1))?);
        }
        Ok(Self {
            number,
            is_only_task: ticket.tasks == 1,
            rows,
            to,
            supervisor,
            has_failed: false,
        })
    }
}

impl Stager for TaskStager {
    fn write(&mut self, Batch(batch): Batch) -> Result<(), Error> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        // It stays set if this call fails or panics.
        let had_failed = std::mem::replace(&mut self.has_failed, true);
        let rows = self
            .rows
            .as_mut()
            .ok_or_else(|| Error::failed("the rows have no columns"))?;
        rows.push(&batch, &self.to)?;
        self.has_failed = had_failed;
        Ok(())
    }

    fn finish(self) -> Result<Receipt, Error> {
        let Self {
            number,
            is_only_task,
            rows,
            to,
            supervisor,
            has_failed,
        } = self;
        if has_failed {
            return Err(Error::failed("this attempt has failed"));
        }
        let mut receipt = ReceiptData {
            folder: to.folder.clone(),
            task: number,
            ..ReceiptData::default()
        };
        let Some(TaskRows {
            partitions,
            sorter,
            mut writer,
            ..
        }) = rows
        else {
            return receipt.to_receipt();
        };

        if let Some((sorter, _)) = sorter
            && !partitions.all.is_empty()
        {
            if is_only_task {
                let go_on = |rows| supervisor.go_on_after(rows);
                sorter.finish()?.drain(&go_on, &sort::failed, |(partition, _), row| {
                    writer.write(&to, partition, row)
                })?;
            } else {
                receipt.run = Some(write_run(sorter, &to, &supervisor)?);
            }
        }
        receipt.written = writer.finish()?;
        receipt.partitions = partitions.all.into_iter().map(|partition| partition.values).collect();
        receipt.nulled = partitions.nulled;
        receipt.to_receipt()
    }
}

fn write_run(sorter: Sorter, to: &NewFiles, supervisor: &Handle<dyn Supervisor>) -> Result<StagedRun, Error> {
    let merge = sorter.finish()?;
    let mut run = RunWriter::create(to)?;
    // These rows count as merged when the runs of all tasks are joined.
    merge.drain(&|_| supervisor.go_on(), &sort::failed, |rank, row| {
        run.write(rank, row).map_err(Error::failed)
    })?;
    run.finish()
}

impl TaskRows {
    /// The task is one of `at_once` in this process, which share the memory.
    fn new(layout: Layout, settings: &Settings, parent: &Parent, at_once: u32) -> Result<Self, Error> {
        let keys = &layout.shape.keys;
        let partitions = Partitions::new(
            keys.clone(),
            settings.max_partitions,
            settings.replace.scope(keys, &settings.options)?,
        );
        let mut sorter = None;
        if layout.needs_sorting() {
            let key_type = KeyType::new(layout.sort_types());
            let order = parent.order(&layout.sort_types())?;
            sorter = Some((
                Sorter::new(order.0, settings.sort_buffer_bytes, at_once as usize),
                key_type,
            ));
        }
        let writer = RollingWriter::new(layout.shape.data.clone(), settings, at_once);
        Ok(Self {
            layout,
            partitions,
            sorter,
            writer,
        })
    }

    fn push(&mut self, batch: &RecordBatch, to: &NewFiles) -> Result<(), Error> {
        let batch = &self.layout.with_constants(batch)?;
        let partitions = self.partitions.assign(&self.layout.keys(batch), batch.num_rows())?;
        let arrays = self.layout.data(batch);
        let Some((sorter, key_type)) = &mut self.sorter else {
            let arrays: Vec<_> = arrays.collect();
            return self.writer.write_all(
                to,
                Slice {
                    arrays: &arrays,
                    rows: 0..batch.num_rows(),
                },
            );
        };
        let keys = key_type.encode(&self.layout.sorted(batch), batch.num_rows());
        let packer = Packer::new(arrays);
        let mut values = Vec::new();
        for (row, &partition) in partitions.iter().enumerate() {
            values.clear();
            packer.pack(row, &mut values);
            sorter.push(partition, keys.value(row), &values)?;
        }
        Ok(())
    }
}
