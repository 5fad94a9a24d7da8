//! A source for MongoDB collections, and for the files that mongodump and mongoexport write.
//!
//! A `feed` yields raw documents from this image's `runtime`, and `decode` turns them into
//! Arrow batches on the caller's thread.

mod decode;
mod feed;
mod json;
mod login;
mod query;
mod reader;
mod runtime;
mod sample;
mod settings;
#[cfg(test)]
mod testing;
mod uri;
mod value;

use unmoor_records::{Columns, Error, Options, Reader, Source, Supervisor, Unsupervised};
use unmoor_spi::Handle;

use settings::Settings;

unmoor_spi::connector!(name = "mongo");
unmoor_spi::export!(dyn Source = Mongo);
unmoor_spi::exercise!(reader::exercise);

struct Mongo;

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
        Ok(Handle::new(reader::Documents::open(Settings::parse(options)?, wanted, supervisor)?))
    }
}
