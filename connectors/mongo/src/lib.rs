//! A source for MongoDB collections, and for the files that mongodump and mongoexport write.
//!
//! A job's `scan` parses its `settings`, has the `marks` say which documents are new, and plans one `reader` or several `splits`.
//! In each, a `feed` yields raw documents, and `decode` turns them into Arrow batches on the caller's thread.
//! Servers and pipes are read ahead, on this image's `runtime`.

mod bad_values;
mod columns;
mod conclusion;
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
mod scan;
mod settings;
mod shortcuts;
mod splits;
mod tables;
#[cfg(test)]
mod testing;
mod uri;
mod value;

use std::sync::Arc;

use unmoor_records::{
    Columns, Error, Filled, Options, Reader, Scan, Source, Split, Suggestion, Supervisor, Tables, Template,
    Unsupervised,
};
use unmoor_spi::Handle;

use crate::scan::MongoScan;
use crate::settings::Settings;
use crate::splits::Splits;

unmoor_spi::connector!(name = "mongo");
unmoor_spi::export!(dyn Source = Mongo::default());
unmoor_spi::exercise!(scan::exercise);

#[derive(Default)]
struct Mongo {
    splits: Arc<Splits>,
}

impl Mongo {
    fn parse(&self, options: &Options, supervisor: Handle<dyn Supervisor>) -> Result<MongoScan, Error> {
        Ok(MongoScan {
            settings: Settings::parse(options, &supervisor)?,
            splits: self.splits.clone(),
            supervisor,
        })
    }
}

impl Source for Mongo {
    fn check(&self, options: &Options) -> Result<(), Error> {
        Settings::parse(options, &Unsupervised).map(drop)
    }

    fn open(&self, options: &Options, wanted: Option<Columns>) -> Result<Handle<dyn Reader>, Error> {
        unmoor_records::read_whole(self.parse(options, Handle::new(Unsupervised))?, wanted)
    }

    fn scan(&self, options: &Options, supervisor: Handle<dyn Supervisor>) -> Result<Option<Handle<dyn Scan>>, Error> {
        Ok(Some(Handle::new(self.parse(options, supervisor)?)))
    }

    fn open_split(
        &self,
        options: &Options,
        columns: Columns,
        split: Split,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Reader>, Error> {
        Ok(Handle::new(self.splits.open(
            Settings::parse(options, &supervisor)?,
            &columns,
            &split,
        )?))
    }

    fn fill(&self, template: &Template) -> Filled {
        fill::fill(template)
    }

    fn tables(&self, options: &Options, supervisor: Handle<dyn Supervisor>) -> Result<Tables, Error> {
        tables::list(options, &supervisor)
    }

    fn suggest(&self, address: &str) -> Result<Option<Suggestion>, Error> {
        tables::suggest(address)
    }
}
