//! What a ticket and a receipt say.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use unmoor_records::{Error, Receipt, Ticket};

use super::rolling::Written;
use super::run::StagedRun;
use crate::options::location::Location;
use crate::table::shape::{Column, Shape};

const VERSION: u32 = 2;

/// What a stager has to know of its job.
#[derive(Serialize, Deserialize)]
pub struct TicketData {
    pub staging: Location,
    pub tasks: u32,
    /// How many tasks share one process's memory.
    pub at_once: u32,
    /// The names and types of the data columns and the keys, if the table was there when the job began.
    table: Option<[Vec<(String, String)>; 2]>,
}

/// What a stager has staged.
#[derive(Default, Serialize, Deserialize)]
pub struct ReceiptData {
    /// The staging folder that its files are in.
    pub folder: String,
    pub task: u32,
    /// Each partition's values, by the stager's own numbers.
    pub partitions: Vec<Vec<String>>,
    /// For each key, how many of its values will read as NULL and are not.
    pub nulled: Vec<u64>,
    pub written: Written,
    pub run: Option<StagedRun>,
}

impl TicketData {
    pub fn new(staging: Location, tasks: u32, at_once: u32, table: Option<&Shape>) -> Self {
        let spell = |columns: &Vec<Column>| columns.iter().map(Column::as_text).collect();
        Self {
            staging,
            tasks,
            at_once,
            table: table.map(|table| [&table.data, &table.keys].map(spell)),
        }
    }

    /// How the names of a task's files start.
    pub fn file_prefix(&self, task: u32) -> String {
        file_prefix(task, self.tasks)
    }

    pub fn table(&self) -> Result<Option<Shape>, Error> {
        let Some([data, keys]) = &self.table else {
            return Ok(None);
        };
        let column = |(name, kind): &(String, String)| {
            Ok(Column {
                name: name.clone(),
                kind: kind.parse().map_err(Error::failed)?,
            })
        };
        let columns = |spelt: &Vec<_>| spelt.iter().map(column).collect::<Result<_, Error>>();
        Ok(Some(Shape {
            data: columns(data)?,
            keys: columns(keys)?,
        }))
    }

    pub fn to_ticket(&self) -> Result<Ticket, Error> {
        pack(self).map(Ticket)
    }

    pub fn of(Ticket(bytes): &Ticket) -> Result<Self, Error> {
        unpack("ticket", bytes)
    }
}

impl ReceiptData {
    pub fn to_receipt(&self) -> Result<Receipt, Error> {
        pack(self).map(Receipt)
    }

    pub fn of(Receipt(bytes): &Receipt) -> Result<Self, Error> {
        unpack("receipt", bytes)
    }
}

/// How the names of the files of one of so many `tasks` start. Those of an only task are published as they are.
pub fn file_prefix(task: u32, tasks: u32) -> String {
    if tasks == 1 {
        "part-".to_owned()
    } else {
        format!("split-{task}-")
    }
}

fn pack(message: &impl Serialize) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(&(VERSION, message)).map_err(Error::failed)
}

fn unpack<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T, Error> {
    match serde_json::from_slice(bytes) {
        Ok((VERSION, message)) => Ok(message),
        _ => Err(Error::Invalid(format!(
            "the {what} is damaged, or from another sink or release"
        ))),
    }
}
