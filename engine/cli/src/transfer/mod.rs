//! Moves a job's rows from its one source to its sink, as one `stream` or in `splits`.

mod splits;
mod stream;

use stream::Transfer;
use unmoor_records::{Division, Error, Reader, Tally, Writer};
use unmoor_spi::Handle;

use crate::job_result::JobResult;
use crate::output::Output;
use crate::sides::{Parties, Reading};

enum Rows {
    Whole(Handle<dyn Reader>),
    Divided(Division),
}

/// Every handle is dropped on the way out.
pub fn run(Parties { mut sources, sink, watch, .. }: Parties<'_>, result: &mut JobResult) -> Result<(), Error> {
    let mut output = Output::open(&sink, &mut sources, watch)?;
    let reading = &sources[0];
    let wanted = output.columns(reading)?;
    let Reading { source, side, blame } = reading;
    let division = if watch.threads() > 1 { reading.divide(wanted.clone(), watch.threads())? } else { None };
    let rows =
        division.map_or_else(|| reading.open(wanted).map(Rows::Whole), |division| Ok(Rows::Divided(division)))?;
    let columns = match &rows {
        Rows::Whole(reader) => blame.value(reader.columns())?,
        Rows::Divided(division) => division.columns.clone(),
    };
    if !output.begin(columns.clone(), result)? {
        result.columns_toml = blame.or(source.declare(&side.options, columns), || None)?;
        return Ok(());
    }
    let transfer = Transfer { source: reading, sink: &sink, watch };
    match rows {
        Rows::Whole(mut reader) => transfer.stream(&mut reader, &mut output.writer)?,
        Rows::Divided(division) => {
            let tallies = move_splits(&transfer, &division, &mut output.writer)?;
            blame.result(source.conclude(tallies, blame.supervisor()))?;
        }
    }
    output.commit(result)
}

/// All at once if the sink can take that, and otherwise one after another.
fn move_splits(
    transfer: &Transfer<'_>,
    division: &Division,
    writer: &mut Handle<dyn Writer>,
) -> Result<Vec<Tally>, Error> {
    let (source, of_sink) = (transfer.source, &transfer.sink.blame);
    let at_once = transfer.watch.threads().min(division.splits.len() as u32).max(1);
    tracing::debug!("the source has {} splits", division.splits.len());
    if let Some(ticket) = of_sink.offer(writer.share(at_once))? {
        let (receipts, tallies) = splits::stage_all(transfer, division, &ticket, at_once)?.into_iter().unzip();
        return of_sink.result(writer.accept(receipts)).map(|()| tallies);
    }
    let mut tallies = Vec::new();
    for split in &division.splits {
        let mut reader = source.open_split(division.columns.clone(), split.clone())?;
        transfer.stream(&mut reader, writer)?;
        tallies.push(source.blame.result(reader.tally())?);
    }
    Ok(tallies)
}
