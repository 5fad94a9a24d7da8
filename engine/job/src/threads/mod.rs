//! The executor that moves a job's rows on this process's threads, as one `stream` or in `splits`.

mod splits;
mod stream;

use splits::Workers;
use unmoor_records::Error;

use crate::executor::{Context, Executor, Input, Output, Parts, Planned, Splitting, TaskOutputs};
use crate::progress::Phase;
use crate::tasks::{ReadTask, StageTask};

pub struct Threads;

impl Executor for Threads {
    type Plan = Input;

    fn admit(&self, context: &Context<'_>) -> Result<Splitting, Error> {
        if let Some(query) = &context.job.query {
            return Err(query.invalid(
                "sql",
                "needs the command `unmoor-cluster`, whose `run` takes no cluster",
            ));
        }
        Ok(Splitting {
            splits: context.options.threads.max(1),
            is_remote: false,
        })
    }

    fn plan(&self, mut inputs: Vec<Input>, _: &Context<'_>) -> Result<Planned<Input>, Error> {
        let input = inputs.pop().expect("a job that is no query has one source");
        let tasks = match &input.parts {
            Parts::Whole(_) => 1,
            Parts::Splits(splits) => {
                tracing::debug!("the source has {} splits", splits.len());
                splits.len() as u32
            }
        };
        Ok(Planned {
            columns: input.columns.clone(),
            tasks,
            plan: input,
        })
    }

    fn execute(&self, input: Input, output: Output<'_>, context: &Context<'_>) -> Result<TaskOutputs, Error> {
        let Input {
            source, columns, parts, ..
        } = input;
        let mut tallies = Vec::new();
        let mut receipts = Vec::new();
        match (parts, output) {
            (Parts::Whole(read), Output::Stream(write)) => tallies.push(stream::copy(*read, write, context.options)?),
            // The reader may be a pipe's, so this task is not tried again.
            (Parts::Whole(read), Output::Tasks(sink, ticket)) => {
                let mut stage = StageTask::open(sink, &columns, &ticket, 0)?;
                tallies.push(stream::copy(*read, &mut |batch| stage.write(batch), context.options)?);
                context.options.progress.enter(Phase::Merging);
                receipts.push(stage.finish()?);
            }
            (Parts::Splits(splits), Output::Stream(write)) => {
                for split in &splits {
                    let read = ReadTask::open(&source, &columns, Some(split))?;
                    tallies.push(stream::copy(read, write, context.options)?);
                }
            }
            (Parts::Splits(splits), Output::Tasks(sink, ticket)) => {
                let workers = Workers {
                    source: &source,
                    sink,
                    columns: &columns,
                    ticket: &ticket,
                    context,
                    are_read: vec![Default::default(); splits.len()],
                };
                (tallies, receipts) = workers.stage_all(&splits)?.into_iter().unzip();
            }
        }
        Ok(TaskOutputs {
            passes: vec![(0, tallies)],
            receipts,
        })
    }
}
