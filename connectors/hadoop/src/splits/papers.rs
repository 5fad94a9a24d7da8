//! What a ticket and a receipt say.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use unmoor_records::{Error, Receipt, Ticket};

use super::run::StagedRun;
use crate::location::Location;
use crate::rolling::Written;
use crate::shape::{Column, Shape};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Permit {
    pub staging: Location,
    pub at_once: u32,
    /// The names and types of the data columns and the keys, if the table was there when the job began.
    table: Option<[Vec<(String, String)>; 2]>,
}

#[derive(Serialize, Deserialize)]
pub struct Delivery {
    /// The staging folder that it is in.
    pub folder: String,
    pub split: u32,
    /// Each partition's values, by the stager's own numbers.
    pub partitions: Vec<Vec<String>>,
    pub nulled: Vec<u64>,
    pub written: Written,
    pub run: Option<StagedRun>,
}

impl Permit {
    pub fn new(staging: Location, at_once: u32, table: Option<&Shape>) -> Self {
        let spell = |columns: &Vec<Column>| columns.iter().map(Column::spell).collect();
        Self { staging, at_once, table: table.map(|table| [&table.data, &table.keys].map(spell)) }
    }

    pub fn table(&self) -> Result<Option<Shape>, Error> {
        let Some([data, keys]) = &self.table else { return Ok(None) };
        let column = |(name, kind): &(String, String)| {
            Ok(Column { name: name.clone(), kind: kind.parse().map_err(Error::failed)? })
        };
        let columns = |spelt: &Vec<_>| spelt.iter().map(column).collect::<Result<_, Error>>();
        Ok(Some(Shape { data: columns(data)?, keys: columns(keys)? }))
    }

    pub fn to_ticket(&self) -> Result<Ticket, Error> {
        pack(self).map(Ticket)
    }

    pub fn of(Ticket(bytes): &Ticket) -> Result<Self, Error> {
        unpack("ticket", bytes)
    }
}

impl Delivery {
    pub fn to_receipt(&self) -> Result<Receipt, Error> {
        pack(self).map(Receipt)
    }

    pub fn of(Receipt(bytes): &Receipt) -> Result<Self, Error> {
        unpack("receipt", bytes)
    }
}

fn pack(paper: &impl Serialize) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(&(VERSION, paper)).map_err(Error::failed)
}

fn unpack<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T, Error> {
    match serde_json::from_slice(bytes) {
        Ok((VERSION, paper)) => Ok(paper),
        _ => Err(Error::Invalid(format!("the {what} is damaged, or from another sink or release"))),
    }
}
