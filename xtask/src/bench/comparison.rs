//! Runs contestants in turn, and prints their medians as rows of a table.

use std::process::Command;

use anyhow::Context;
use serde_json::Value;

use crate::build::output;

/// What Unmoor is compared with, and the ratio that it is meant to stay within.
pub type Peer = (&'static str, Command, Option<f64>);

pub struct Comparison {
    title: String,
    ours: Command,
    peers: Vec<Peer>,
    units: &'static [Unit],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Seconds,
    /// Seconds on all processors together.
    Cpu,
    Bytes,
}

impl Comparison {
    pub fn new(title: impl Into<String>, ours: Command, peers: Vec<Peer>) -> Self {
        Self {
            title: title.into(),
            ours,
            peers,
            units: &[Unit::Seconds],
        }
    }

    pub fn of(self, units: &'static [Unit]) -> Self {
        Self { units, ..self }
    }

    pub fn run(mut self, rounds: u16) -> anyhow::Result<()> {
        let mut printed = vec![Vec::<Value>::new(); 1 + self.peers.len()];
        for _ in 0..if self.units == [Unit::Bytes] { 1 } else { rounds } {
            let commands = [&mut self.ours]
                .into_iter()
                .chain(self.peers.iter_mut().map(|peer| &mut peer.1));
            for (command, printed) in commands.zip(&mut printed) {
                printed.push(serde_json::from_str(&output(command)?)?);
            }
        }
        for unit in self.units {
            let title = format!("{}{}", self.title, if *unit == Unit::Cpu { ": CPU" } else { "" });
            let ours = unit.median(&printed[0])?;
            for ((name, _, goal), printed) in self.peers.iter().zip(&printed[1..]) {
                let theirs = unit.median(printed)?;
                let ratio = ours / theirs;
                let goal = goal.map(|goal| format!("{goal}, {}", if ratio <= goal { "met" } else { "missed" }));
                let ours = unit.format(ours);
                let theirs = unit.format(theirs);
                let goal = goal.unwrap_or_default();
                println!("| {title} | {ours} | {name} | {theirs} | {ratio:.2} | {goal} |");
            }
        }
        Ok(())
    }
}

impl Unit {
    /// A contestant prints a number, or an object with `seconds` and perhaps `cpu`.
    fn median(self, printed: &[Value]) -> anyhow::Result<f64> {
        let key = if self == Self::Cpu { "cpu" } else { "seconds" };
        let figure = |printed: &Value| {
            printed
                .as_f64()
                .or(printed[key].as_f64())
                .with_context(|| format!("expected a figure, and got {printed}"))
        };
        let mut figures = printed.iter().map(figure).collect::<anyhow::Result<Vec<_>>>()?;
        figures.sort_by(f64::total_cmp);
        Ok(figures[figures.len() / 2])
    }

    fn format(self, figure: f64) -> String {
        if self == Self::Bytes {
            format!("{:.0} MiB", figure / f64::from(1 << 20))
        } else {
            seconds(figure)
        }
    }
}

fn seconds(figure: f64) -> String {
    let (unit, scale) = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)]
        .into_iter()
        .find(|(_, scale)| figure >= *scale)
        .unwrap_or(("ns", 1e-9));
    let value = figure / scale;
    format!(
        "{value:.places$} {unit}",
        places = 2_usize.saturating_sub(value.log10() as usize)
    )
}
