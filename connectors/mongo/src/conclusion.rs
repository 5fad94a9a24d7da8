//! Judges what all readers of one job have seen together.

use serde::{Deserialize, Serialize};
use unmoor_records::{Conclusion, Error, Supervisor, Tally};
use unmoor_spi::Handle;

use crate::bad_values::Spending;
use crate::decode::Losses;
use crate::feed::Deliveries;
use crate::marks::Confirmation;

/// What one reader has seen.
#[derive(Serialize, Deserialize)]
pub struct TallyData {
    pub losses: Losses,
    pub spending: Spending,
    pub deliveries: Deliveries,
}

pub struct ReadConclusion {
    supervisor: Handle<dyn Supervisor>,
    /// For a read of only what is new.
    pub confirmation: Option<Confirmation>,
    deliveries: Deliveries,
}

impl TallyData {
    pub fn to_tally(&self) -> Result<Tally, Error> {
        serde_json::to_vec(self).map(Tally).map_err(Error::failed)
    }

    fn of(Tally(bytes): &Tally) -> Result<Self, Error> {
        serde_json::from_slice(bytes)
            .map_err(|error| Error::Invalid(format!("the tally is not one of this source's: {error}")))
    }
}

impl ReadConclusion {
    pub fn new(supervisor: Handle<dyn Supervisor>) -> Self {
        Self {
            supervisor,
            confirmation: None,
            deliveries: Deliveries::default(),
        }
    }
}

impl Conclusion for ReadConclusion {
    fn add_pass(&mut self, tallies: Vec<Tally>) -> Result<(), Error> {
        let mut losses = Losses::default();
        let mut spending = Spending::default();
        for tally in &tallies {
            let seen = TallyData::of(tally)?;
            losses.merge(seen.losses);
            spending = spending.and(seen.spending);
            self.deliveries.0.extend(seen.deliveries.0);
        }
        spending.conclude(&self.supervisor)?;
        losses.report(&self.supervisor)
    }

    fn confirm(self) -> Result<(), Error> {
        let Some(confirmation) = self.confirmation else {
            return Ok(());
        };
        confirmation.confirm(&self.deliveries, &self.supervisor)
    }
}
