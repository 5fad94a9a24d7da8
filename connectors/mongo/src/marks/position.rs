//! What a mark says. Tables keep it, so every later release must read it.

use bson::{Bson, Document, doc};
use serde::{Deserialize, Serialize};
use unmoor_records::{Error, Mark};

use super::origin::SourceIdentity;
use crate::query;

/// The versions of marks that can be read. The first had no roster, and described its documents by `ties` and `strays`.
const VERSIONS: [i32; 2] = [1, 2];

/// Where a load has ended.
#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    pub field: String,
    /// The highest value that was loaded in its turn. Until one is old enough, it is the last that would have been.
    pub top: Bson,
    /// The load's number in the roster. `None` in version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load: Option<u32>,
    /// The `_id`s of the loaded documents whose value is just `top`. `None` if all such documents were loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ties: Option<Vec<Bson>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strays: Option<Strays>,
    pub origin: SourceIdentity,
}

/// The documents that had no value of the mark's type.
#[derive(Clone, Serialize, Deserialize)]
pub struct Strays {
    pub count: i64,
    pub last_id: Option<Bson>,
}

impl Position {
    pub fn of_mark(mark: &Mark) -> Result<Self, Error> {
        let state = query::parse(&mark.state).ok().map(|state| state.content);
        let state = state.filter(|state| {
            state
                .get_i32("version")
                .is_ok_and(|version| VERSIONS.contains(&version))
        });
        let position = state.and_then(|state| bson::deserialize_from_document(state).ok());
        position.ok_or_else(|| Error::failed("the table's mark is damaged, or from another source or a newer release"))
    }

    pub fn to_mark(&self) -> Result<Mark, Error> {
        let mut state = bson::serialize_to_document(self).map_err(Error::failed)?;
        state.insert("version", VERSIONS[usize::from(self.load.is_some())]);
        Ok(Mark {
            text: describe(&self.top),
            state: Bson::from(state).into_canonical_extjson().to_string(),
        })
    }

    /// The condition for the documents after a position of version 1.
    pub fn after(&self) -> Document {
        let Self { field, top, .. } = self;
        match &self.ties {
            None => doc! { field: { "$gt": top } },
            Some(ids) => doc! { field: { "$gte": top }, "$nor": [{ field: top, "_id": { "$in": ids } }] },
        }
    }

    /// The condition for all documents that `after` leaves out, strays included.
    pub fn until(&self) -> Document {
        let Self { field, top, .. } = self;
        let mut condition = doc! { field: { "$not": { "$gt": top } } };
        if let Some(ids) = &self.ties {
            condition.insert(
                "$or",
                [doc! { field: { "$ne": top } }, doc! { "_id": { "$in": ids } }].to_vec(),
            );
        }
        condition
    }
}

/// Spells a mark's value for people to read.
fn describe(value: &Bson) -> String {
    match value {
        Bson::String(text) => text.clone(),
        Bson::ObjectId(id) => id.to_hex(),
        Bson::DateTime(moment) => moment.try_to_rfc3339_string().unwrap_or_else(|_| value.to_string()),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_mark_reads_as_it_was_written() {
        let state = r#"{"field":"at","top":{"$date":{"$numberLong":"1500"}},"ties":[{"$numberLong":"7"},{"k":"x"}],"strays":{"count":{"$numberLong":"2"},"last_id":"z"},"origin":{"selection":{"$numberLong":"9"},"hosts":[{"$numberLong":"8"}],"name":"shop.orders","collection":{"$binary":{"base64":"ABEiM0RVZneImaq7zN3u/w==","subType":"04"}}},"version":{"$numberInt":"1"}}"#;
        let mark = Mark {
            text: "1970-01-01T00:00:01.5Z".to_owned(),
            state: state.to_owned(),
        };
        assert_eq!(Position::of_mark(&mark).unwrap().to_mark().unwrap(), mark);
        let newer = Mark {
            state: state.replace(r#""1"}}"#, r#""3"}}"#),
            ..mark
        };
        assert!(Position::of_mark(&newer).is_err_and(|error| error.to_string().contains("newer release")));
    }
}
