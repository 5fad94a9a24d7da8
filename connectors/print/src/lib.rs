//! A sink for trying a source: it prints the first rows as lines of JSON, and only counts the rest.

mod spellings;

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};
use arrow_json::writer::{LineDelimited, WriterBuilder};
use unmoor_records::arrow_schema::FieldRef;
use unmoor_records::{Batch, ColumnType, Columns, Error, Intent, Opened, Options, Sink, Supervisor, Target, Writer};
use unmoor_spi::Handle;

unmoor_spi::connector!(name = "print");
unmoor_spi::export!(dyn Sink = Print);
unmoor_spi::exercise!(exercise);

/// The text waits in memory for the commit.
const MAX_BYTES: usize = 64 << 20;

struct Print;

#[derive(Default)]
struct Printer {
    shown: u64,
    rows: u64,
    text: Vec<u8>,
    supervisor: Option<Handle<dyn Supervisor>>,
}

impl Sink for Print {
    fn open(&self, options: &Options) -> Result<Handle<dyn Writer>, Error> {
        Printer::open(options, None)
    }

    fn begin(&self, options: &Options, _: Intent, supervisor: Handle<dyn Supervisor>) -> Result<Opened, Error> {
        Opened::of_writer(Printer::open(options, Some(supervisor.clone()))?, supervisor)
    }
}

impl Printer {
    fn open(options: &Options, supervisor: Option<Handle<dyn Supervisor>>) -> Result<Handle<dyn Writer>, Error> {
        options.allow(&["rows"])?;
        let shown = options.number("rows", 0..=1_000_000)?.unwrap_or(20);
        Ok(Handle::new(Self {
            shown,
            supervisor,
            ..Self::default()
        }))
    }
}

impl Writer for Printer {
    fn columns(&self) -> Option<Columns> {
        None
    }

    fn begin(&mut self, Columns(schema): Columns) -> Result<Target, Error> {
        let describe = |field: &FieldRef| {
            let kind =
                ColumnType::from_arrow(field).map_or_else(|| field.data_type().to_string(), |kind| kind.to_string());
            (field.name().clone(), kind)
        };
        let description = format!("print up to {} rows", self.shown);
        Ok(Target {
            description,
            columns: schema.fields().iter().map(describe).collect(),
        })
    }

    fn write(&mut self, Batch(batch): Batch) -> Result<(), Error> {
        let wanted = batch.num_rows().min(self.shown.saturating_sub(self.rows) as usize);
        self.rows += batch.num_rows() as u64;
        if wanted > 0 {
            let format = WriterBuilder::new()
                .with_explicit_nulls(true)
                .with_encoder_factory(Arc::new(spellings::Spellings));
            format
                .build::<_, LineDelimited>(&mut self.text)
                .write(&batch.slice(0, wanted))?;
        }
        if self.text.len() > MAX_BYTES {
            return Err(Error::failed(
                "the rows to print take more than 64 MiB: set `rows` lower",
            ));
        }
        Ok(())
    }

    fn stage(&mut self) -> Result<bool, Error> {
        Ok(true)
    }

    fn commit(&mut self) -> Result<u64, Error> {
        if let Some(supervisor) = &self.supervisor
            && supervisor.take_output(&String::from_utf8_lossy(&self.text))
        {
            return Ok(self.rows);
        }
        match io::stdout().write_all(&self.text) {
            // A reader such as `head` has seen enough.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::failed(error)),
            _ => Ok(self.rows),
        }
    }
}

fn exercise() -> Result<(), Error> {
    let batch = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![1, 2])) as _)])?;
    Printer {
        shown: 1,
        ..Printer::default()
    }
    .write(Batch(batch))
}

#[cfg(test)]
mod tests {
    use arrow_array::TimestampMillisecondArray;

    use super::*;

    #[test]
    fn a_timestamp_is_printed_in_its_zone() {
        let instants = TimestampMillisecondArray::from(vec![Some(0), Some(1_720_000_000_125), None]).slice(1, 2);
        let column = |zone| (zone, Arc::new(instants.clone().with_timezone(zone)) as _);
        let batch = RecordBatch::try_from_iter(["UTC", "Europe/Oslo", "-03:00"].map(column)).unwrap();
        let mut printer = Printer {
            shown: 2,
            ..Printer::default()
        };
        printer.write(Batch(batch)).unwrap();
        let expected = r#"{"UTC":"2024-07-03T09:46:40.125Z","Europe/Oslo":"2024-07-03T11:46:40.125+02:00","-03:00":"2024-07-03T06:46:40.125-03:00"}
{"UTC":null,"Europe/Oslo":null,"-03:00":null}
"#;
        assert_eq!(String::from_utf8(printer.text).unwrap(), expected);
    }
}
