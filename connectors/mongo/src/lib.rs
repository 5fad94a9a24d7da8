//! A source for MongoDB collections, and for the files that mongodump and mongoexport write.
//!
//! A `feed` yields raw documents, and `decode` turns them into Arrow batches on the caller's thread.
//! Servers and pipes are read ahead, on this image's `runtime`.

mod bad_values;
mod columns;
mod decode;
mod feed;
mod fill;
mod json;
mod login;
mod marks;
mod query;
mod reader;
mod runtime;
mod sample;
mod settings;
mod shortcuts;
mod splits;
#[cfg(test)]
mod testing;
mod uri;
mod value;

use unmoor_records::{
    Columns, Division, Error, Filled, Narrowed, Options, Reader, Shelf, Source, Split, Supervisor, Surveyed, Tally,
    Template, Unsupervised, Window,
};
use unmoor_spi::Handle;

use feed::Input;
use settings::Settings;
use splits::Splits;

unmoor_spi::connector!(name = "mongo");
unmoor_spi::export!(dyn Source = Mongo::default());
unmoor_spi::exercise!(reader::exercise);

#[derive(Default)]
struct Mongo {
    splits: Splits,
}

impl Source for Mongo {
    fn check(&self, options: &Options) -> Result<(), Error> {
        Settings::parse(options).map(drop)
    }

    fn open(&self, options: &Options, wanted: Option<Columns>) -> Result<Handle<dyn Reader>, Error> {
        self.open_supervised(options, wanted, Handle::new(Unsupervised))
    }

    fn open_supervised(
        &self,
        options: &Options,
        wanted: Option<Columns>,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Reader>, Error> {
        Ok(Handle::new(reader::Documents::open(Settings::of_read(options)?, wanted, supervisor)?))
    }

    fn divide(
        &self,
        options: &Options,
        wanted: Option<Columns>,
        count: u32,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Option<Division>, Error> {
        self.splits.divide(Settings::of_read(options)?, wanted, count, &supervisor)
    }

    fn open_split(
        &self,
        options: &Options,
        columns: Columns,
        split: Split,
        _: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Reader>, Error> {
        Ok(Handle::new(self.splits.open(Settings::of_read(options)?, &columns, &split)?))
    }

    fn conclude(&self, tallies: Vec<Tally>, supervisor: Handle<dyn Supervisor>) -> Result<(), Error> {
        splits::conclude(&tallies, &supervisor)
    }

    fn fill(&self, template: &Template) -> Filled {
        fill::fill(template)
    }

    fn mark_name(&self, options: &Options) -> Result<Option<String>, Error> {
        let Settings { input: Input::Server(collection, _), incremental: Some(incremental), .. } =
            Settings::parse(options)?
        else {
            return Ok(None);
        };
        Ok(Some(incremental.name.unwrap_or_else(|| collection.namespace())))
    }

    fn narrow(&self, options: &Options, _: Window, _: Handle<dyn Supervisor>) -> Result<Narrowed, Error> {
        Err(options
            .invalid("incremental_field", "needs a sink with a shelf, for the roster of the documents that it has"))
    }

    fn survey(
        &self,
        options: &Options,
        window: Window,
        shelf: Handle<dyn Shelf>,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Surveyed, Error> {
        let Settings { input: Input::Server(collection, _), incremental: Some(incremental), .. } =
            Settings::parse(options)?
        else {
            return Err(options.invalid("incremental_field", "is missing"));
        };
        incremental.survey(options, collection, window, shelf, supervisor)
    }

    fn adds_columns(&self) -> bool {
        true
    }

    fn prune(&self, division: Division, used: Vec<u32>) -> Result<Option<Division>, Error> {
        splits::prune(division, &used).map(Some)
    }

    fn declare(&self, options: &Options, columns: Columns) -> Option<String> {
        let columns = columns::types(&columns).ok()?;
        (options.get("columns").is_none() && !columns.is_empty()).then(|| settings::declaration(&columns))
    }
}
