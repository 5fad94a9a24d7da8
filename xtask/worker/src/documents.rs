//! Generated documents, and files of them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use bson::oid::ObjectId;
use bson::{Bson, DateTime, Document, doc};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shape {
    /// An order of six scalars
    Flat,
    /// An order with a customer and two lines
    Nested,
    /// 300 scalars
    Wide,
}

impl Shape {
    pub fn document(self, n: u64) -> Document {
        let id = id(n);
        let random = scramble(n);
        let name = format!("customer {}", random % 50_000);
        match self {
            Self::Flat => {
                let day = DateTime::from_millis(1_500_000_000_000 + (random % 3000) as i64 * 86_400_000);
                doc! { "_id": id, "n": n as i64, "price": price(random), "name": name, "day": day, "active": n.is_multiple_of(3) }
            }
            Self::Nested => {
                let line = |random: u64| doc! { "sku": format!("S{}", random % 2000), "count": (random % 7) as i32, "price": price(random) };
                let city = ["Oslo", "Lagos", "Lima", "Hanoi", "Perth"][(random % 5) as usize];
                doc! {
                    "_id": id,
                    "at": DateTime::from_millis(1_700_000_000_000 + n as i64 * 1237),
                    "customer": { "name": name, "city": city },
                    "lines": [line(random), line(scramble(random))],
                }
            }
            Self::Wide => {
                let field = |at: u64| {
                    let random = scramble(n * 300 + at);
                    let value = match at % 3 {
                        0 => Bson::Int32((random % 1000) as i32),
                        1 => Bson::Double(price(random)),
                        _ => Bson::String(format!("value {}", random % 100)),
                    };
                    (format!("field_{at}"), value)
                };
                doc! { "_id": id }.into_iter().chain((1..300).map(field)).collect()
            }
        }
    }
}

/// It has three of so many `keys`, and `part`, which goes round 200 values.
pub fn sparse(n: u64, keys: u64) -> Document {
    let fields = (0..3).map(|at| (format!("k{}", (scramble(n) + at) % keys), (n as i64).into()));
    doc! { "part": (n % 200) as i64 }.into_iter().chain(fields).collect()
}

/// As mongoexport would if `path` ends in `.json`, and otherwise as mongodump would.
pub fn write(path: &Path, documents: impl Iterator<Item = Document>) -> anyhow::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let is_export = path.extension().is_some_and(|it| it == "json");
    for document in documents {
        if is_export {
            serde_json::to_writer(&mut file, &Bson::from(document).into_relaxed_extjson())?;
            writeln!(file)?;
        } else {
            document.to_writer(&mut file)?;
        }
    }
    // So that no contestant shares the disk with it.
    Ok(file.into_inner()?.sync_data()?)
}

fn scramble(n: u64) -> u64 {
    n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20
}

fn id(n: u64) -> ObjectId {
    ObjectId::from_bytes(*u128::from(n).to_be_bytes().last_chunk().expect("16 is more than 12"))
}

fn price(random: u64) -> f64 {
    (random % 100_000) as f64 / 100.0
}
