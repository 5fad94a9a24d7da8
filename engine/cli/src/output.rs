//! A job's way from opening its sink to its commit, however the rows move.

use unmoor_records::{Columns, Error, Narrowed, Proof, Supervisor, Surveyed, Writer};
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
    /// The name of the source that reads only what is new, if one does.
    pub marked_source: Option<String>,
    /// Where its rows end.
    mark: Option<String>,
    /// Its own, to be confirmed before the commit.
    proof: Option<(Handle<dyn Proof>, Blame)>,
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
        let mut output = Self { writer, blame, watch, marked_source: None, mark: None, proof: None };
        output.narrow(sources).map(|()| output)
    }

    fn narrow(&mut self, sources: &mut [Reading]) -> Result<(), Error> {
        for Reading { source, side: Side { options, name: table, .. }, blame } in sources {
            let Some(name) = blame.offer(source.mark_name(options))? else { continue };
            if self.marked_source.replace(table.clone()).is_some() {
                return Err(Error::Invalid("only one of a job's sources can read only what is new".to_owned()));
            }
            let problem = "this sink keeps no marks, so its source cannot read only what is new";
            let window = self.blame.offer(self.writer.window(&name))?;
            let window = window.ok_or_else(|| self.blame.name(Error::Invalid(problem.to_owned())))?;
            let shelf = self.blame.offer(self.writer.shelf())?;
            let surveyed = shelf.map(|shelf| source.survey(options, window.clone(), shelf, blame.supervisor()));
            let Surveyed { narrowed: Narrowed { options: narrowed, mark }, proof } = match surveyed {
                None | Some(Err(CallError::Missing { .. })) => Surveyed {
                    narrowed: blame.result(source.narrow(options, window, blame.supervisor()))?,
                    proof: None,
                },
                Some(surveyed) => blame.result(surveyed)?,
            };
            self.proof = proof.map(|proof| (proof, blame.clone()));
            *options = narrowed;
            if let Some(mark) = mark {
                self.blame.result(self.writer.set_mark(mark.clone()))?;
                self.mark = Some(mark.text);
            }
        }
        Ok(())
    }

    /// The columns that are wanted of this source.
    pub fn columns(&self, Reading { source, blame, .. }: &Reading) -> Result<Option<Columns>, Error> {
        if blame.or(source.adds_columns(), || false)?
            && let Some(columns) = self.blame.offer(self.writer.columns_so_far())?
        {
            return Ok(Some(columns));
        }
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
        if let Some((mut proof, blame)) = self.proof.take() {
            blame.result(proof.confirm())?;
        }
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
