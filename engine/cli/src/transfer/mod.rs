//! Moves a job's rows from its source to its sink, as one `stream` or in `splits`.

mod parties;
mod splits;
mod stream;

pub use parties::{Reading, Transfer, Writing};
use unmoor_records::{Columns, Division, Error, Narrowed, Reader, Supervisor, Tally, Writer};
use unmoor_spi::{CallError, Handle};

use crate::job_result::JobResult;

enum Rows {
    Whole(Handle<dyn Reader>),
    Divided(Division),
}

impl Transfer<'_> {
    /// Every handle is dropped on the way out, and dropping the writer aborts it.
    pub fn run(mut self, result: &mut JobResult) -> Result<(), Error> {
        self.source.blame.result(self.source.source.check(&self.source.options))?;
        let mut writer = self.open_writer()?;
        self.notes.go_on()?;
        let mark = self.narrow(&mut writer)?;
        let (Reading { source, options, blame: of_source }, of_sink) = (&self.source, &self.sink.blame);
        let (columns, rows) = self.open_rows(of_sink.value(writer.columns())?)?;
        let target = of_sink.result(writer.begin(columns.clone()))?;
        if self.watch.is_dry_run {
            result.columns_toml = of_source.or(source.declare(options, columns), || None)?;
            (result.target, result.mark) = (Some(target), mark);
            return self.notes.go_on();
        }
        match rows {
            Rows::Whole(mut reader) => self.stream(&mut reader, &mut writer)?,
            Rows::Divided(division) => {
                let tallies = self.move_splits(&division, &mut writer)?;
                of_source.result(source.conclude(tallies, self.supervisor()))?;
            }
        }
        while !self.notes.go_on().and_then(|()| of_sink.result(writer.stage()))? {}
        self.notes.go_on()?;
        if !self.watch.is_rehearsal {
            result.rows = of_sink.result(writer.commit())?;
            // The rows are in, and nothing may say otherwise now.
            (result.published, result.mark) = (writer.published().ok().flatten(), mark);
        }
        Ok(())
    }

    fn supervisor(&self) -> Handle<dyn Supervisor> {
        Handle::new(self.notes.clone())
    }

    fn open_writer(&self) -> Result<Handle<dyn Writer>, Error> {
        let Writing { sink, options, blame } = &self.sink;
        let mut writer = blame.result(match sink.open_supervised(options, self.supervisor()) {
            Err(CallError::Missing { .. }) => sink.open(options),
            opened => opened,
        })?;
        if !self.watch.is_dry_run {
            blame.or(writer.settle(), || Ok(()))?.map_err(|error| blame.name(error))?;
        }
        Ok(writer)
    }

    /// If the source reads only what is new, makes its options say which rows those are, and returns where they end.
    fn narrow(&mut self, writer: &mut Handle<dyn Writer>) -> Result<Option<String>, Error> {
        let (Reading { source, options, blame: of_source }, of_sink) = (&self.source, &self.sink.blame);
        let Some(name) = of_source.offer(source.mark_name(options))? else { return Ok(None) };
        let problem = "this sink keeps no marks, so its source cannot read only what is new";
        let window =
            of_sink.offer(writer.window(&name))?.ok_or_else(|| of_sink.name(Error::Invalid(problem.to_owned())))?;
        let Narrowed { options, mark } = of_source.result(source.narrow(options, window, self.supervisor()))?;
        self.source.options = options;
        mark.map(|mark| of_sink.result(writer.set_mark(mark.clone())).map(|()| mark.text)).transpose()
    }

    fn open_rows(&self, wanted: Option<Columns>) -> Result<(Columns, Rows), Error> {
        let Reading { source, options, blame } = &self.source;
        if self.threads() > 1
            && let Some(division) =
                blame.offer(source.divide(options, wanted.clone(), self.threads(), self.supervisor()))?
        {
            return Ok((division.columns.clone(), Rows::Divided(division)));
        }
        let reader = blame.result(match source.open_supervised(options, wanted.clone(), self.supervisor()) {
            Err(CallError::Missing { .. }) => source.open(options, wanted),
            opened => opened,
        })?;
        Ok((blame.value(reader.columns())?, Rows::Whole(reader)))
    }

    /// All at once if the sink can take that, and otherwise one after another.
    fn move_splits(&self, division: &Division, writer: &mut Handle<dyn Writer>) -> Result<Vec<Tally>, Error> {
        let (Reading { source, options, blame }, of_sink) = (&self.source, &self.sink.blame);
        let at_once = self.threads().min(division.splits.len() as u32).max(1);
        tracing::debug!("the source has {} splits", division.splits.len());
        if let Some(ticket) = of_sink.offer(writer.share(at_once))? {
            let (receipts, tallies) = splits::stage_all(self, division, &ticket, at_once)?.into_iter().unzip();
            return of_sink.result(writer.accept(receipts)).map(|()| tallies);
        }
        let mut tallies = Vec::new();
        for split in &division.splits {
            let columns = division.columns.clone();
            let mut reader = blame.result(source.open_split(options, columns, split.clone(), self.supervisor()))?;
            self.stream(&mut reader, writer)?;
            tallies.push(blame.result(reader.tally())?);
        }
        Ok(tallies)
    }
}
