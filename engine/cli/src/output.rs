//! A job's way from opening its sink to its commit, however the rows move.

use unmoor_records::{Columns, Error, Narrowed, Supervisor, Writer};
use unmoor_spi::{CallError, Handle};

use crate::blame::Blame;
use crate::job_result::JobResult;
use crate::sides::{Reading, Side, Writing};
use crate::watch::Watch;

/// A sink that is open for one job. Dropping it aborts that.
pub struct Output<'a> {
    pub writer: Handle<dyn Writer>,
    pub blame: &'a Blame,
    watch: &'a Watch,
    /// Where the rows end, for a source that reads only what is new.
    mark: Option<String>,
}

impl<'a> Output<'a> {
    /// Checks the `sources` first. One that reads only what is new then has options that say which rows those are.
    pub fn open(writing: &'a Writing, sources: &mut [Reading], watch: &'a Watch) -> Result<Self, Error> {
        let Writing { sink, side: Side { options, .. }, blame } = writing;
        sources.iter().try_for_each(|reading| reading.blame.result(reading.source.check(&reading.side.options)))?;
        let mut writer = blame.result(match sink.open_supervised(options, blame.supervisor()) {
            Err(CallError::Missing { .. }) => sink.open(options),
            opened => opened,
        })?;
        if !watch.is_dry_run {
            blame.or(writer.settle(), || Ok(()))?.map_err(|error| blame.name(error))?;
        }
        blame.notes.go_on()?;
        let mut output = Self { writer, blame, watch, mark: None };
        output.narrow(sources).map(|()| output)
    }

    fn narrow(&mut self, sources: &mut [Reading]) -> Result<(), Error> {
        let mut has_window = false;
        for Reading { source, side: Side { options, .. }, blame } in sources {
            let Some(name) = blame.offer(source.mark_name(options))? else { continue };
            if std::mem::replace(&mut has_window, true) {
                return Err(Error::Invalid("only one of a job's sources can read only what is new".to_owned()));
            }
            let problem = "this sink keeps no marks, so its source cannot read only what is new";
            let window = self.blame.offer(self.writer.window(&name))?;
            let window = window.ok_or_else(|| self.blame.name(Error::Invalid(problem.to_owned())))?;
            let Narrowed { options: narrowed, mark } =
                blame.result(source.narrow(options, window, blame.supervisor()))?;
            *options = narrowed;
            if let Some(mark) = mark {
                self.blame.result(self.writer.set_mark(mark.clone()))?;
                self.mark = Some(mark.text);
            }
        }
        Ok(())
    }

    pub fn columns(&self) -> Result<Option<Columns>, Error> {
        self.blame.value(self.writer.columns())
    }

    /// Returns whether rows are to follow. If not, it is a dry run, which now has its `result`.
    pub fn begin(&mut self, columns: Columns, result: &mut JobResult) -> Result<bool, Error> {
        let target = self.blame.result(self.writer.begin(columns))?;
        if self.watch.is_dry_run {
            (result.target, result.mark) = (Some(target), self.mark.take());
            self.blame.notes.go_on()?;
        }
        Ok(!self.watch.is_dry_run)
    }

    pub fn commit(mut self, result: &mut JobResult) -> Result<(), Error> {
        let notes = &self.blame.notes;
        while !notes.go_on().and_then(|()| self.blame.result(self.writer.stage()))? {}
        notes.go_on()?;
        if !self.watch.is_rehearsal {
            result.rows = self.blame.result(self.writer.commit())?;
            // The rows are in, and nothing may say otherwise now.
            (result.published, result.mark) = (self.writer.published().ok().flatten(), self.mark);
        }
        Ok(())
    }
}
