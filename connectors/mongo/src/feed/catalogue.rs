//! What a server says of a database's collections, without reading any.

use bson::doc;
use futures::TryStreamExt;
use mongodb::options::ReadPreference;
use serde::Deserialize;
use unmoor_records::{Error, did_you_mean};

use super::server::Collection;

/// An entry of `listCollections`.
#[derive(Deserialize)]
pub struct Listed {
    pub name: String,
    #[serde(rename = "type", default)]
    pub kind: String,
}

impl Collection {
    /// The collections of its database that the user may use. Asking so needs no privilege of its own.
    pub async fn siblings(&self) -> Result<Vec<Listed>, Error> {
        let database = self.database().await?;
        // The driver's own call would ask only a primary.
        let choice = database.selection_criteria().cloned();
        let listing = async {
            let command = doc! { "listCollections": 1, "nameOnly": true, "authorizedCollections": true };
            let cursor = database.run_cursor_command(command);
            let cursor = cursor.selection_criteria(choice.unwrap_or(ReadPreference::Primary.into()));
            cursor.await?.with_type().try_collect().await
        };
        self.ask(listing).await
    }

    /// The error for a collection that does not exist.
    pub(super) async fn absence(&self) -> Error {
        let hint = match self.siblings().await {
            Ok(others) if others.is_empty() => format!(", and the database `{}` has none", self.database),
            Ok(others) => did_you_mean(&self.name, others.iter().map(|other| &*other.name)),
            Err(_) => String::new(),
        };
        Error::failed(format!("{self}: there is no such collection{hint}"))
    }

    /// About how many documents a read will give. `None` if only reading them would tell.
    pub async fn estimate(&self) -> Result<Option<u64>, Error> {
        if self.pipeline.is_some() {
            return Ok(None);
        }
        if self.bounds.is_some() {
            return Ok(Some(
                self.parts().iter().map(|part| part.ids.count.unsigned_abs()).sum(),
            ));
        }
        if !self.filter.is_empty() {
            return Ok(None);
        }
        let documents = self.database().await?.collection::<bson::Document>(&self.name);
        // A view is counted by reading it.
        self.try_ask(documents.estimated_document_count().max_time(self.patience()))
            .await
    }
}
