//! A source as a DataFusion table.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use unmoor::{Reading, Side};
use unmoor_arrow59::{export_columns, import_columns};
use unmoor_records::{Columns, Division, Error};

use super::ledger::Papers;
use crate::brief::{JobKey, Part, Scan, Shape};
use crate::plan::{Label, Node, Role};

pub struct Table {
    reading: Arc<Reading>,
    schema: SchemaRef,
    rows: Rows,
    job: JobKey,
    scans: Arc<Scans>,
}

enum Rows {
    Divided(Division),
    Whole { wanted: Option<Shape> },
}

/// Those that planning has asked for, in their order.
#[derive(Default)]
pub struct Scans(Mutex<Vec<(Arc<Reading>, Scan)>>);

impl Table {
    pub fn open(
        reading: Reading,
        wanted: Option<Columns>,
        tasks: u32,
        job: JobKey,
        scans: Arc<Scans>,
    ) -> Result<Self, Error> {
        let divide = |count| reading.divide(wanted.clone(), count);
        let (columns, rows) = match divide(tasks)?.map_or_else(|| divide(1), |division| Ok(Some(division)))? {
            Some(division) => (division.columns.clone(), Rows::Divided(division)),
            None => {
                let columns = reading.blame.value(reading.open(wanted.clone())?.columns())?;
                (columns, Rows::Whole { wanted: wanted.as_ref().map(export_columns).transpose()?.map(Shape) })
            }
        };
        Ok(Self { reading: reading.into(), schema: export_columns(&columns)?, rows, job, scans })
    }

    pub fn name(&self) -> &str {
        &self.reading.side.name
    }

    /// What a dry run prints, to be pasted.
    pub fn declaration(&self) -> Result<Option<String>, Error> {
        let Reading { source, side, blame } = &*self.reading;
        blame.or(source.declare(&side.options, import_columns(&self.schema)?), || None)
    }

    /// The source reads only the `used` columns if it can, and otherwise the others are dropped as they come.
    fn brief(&self, used: Vec<usize>) -> Result<Scan, Error> {
        let Reading { source, side, blame } = &*self.reading;
        let whole =
            |parts| Scan { side: anchored(side), columns: Shape(self.schema.clone()), picks: used.clone(), parts };
        let parts = |division: &Division| division.splits.iter().cloned().map(Part::Split).collect();
        let division = match &self.rows {
            Rows::Whole { wanted } => return Ok(whole(vec![Part::Whole(wanted.clone())])),
            Rows::Divided(division) => division,
        };
        let kept: Vec<_> = (0..self.schema.fields().len()).filter(|at| used.contains(at)).collect();
        let pruned = match kept.len() < self.schema.fields().len() {
            true => blame.offer(source.prune(division.clone(), kept.iter().map(|&at| at as u32).collect()))?,
            false => None,
        };
        let Some(pruned) = pruned else { return Ok(whole(parts(division))) };
        let picks = used.iter().map(|at| kept.partition_point(|other| other < at)).collect();
        Ok(Scan { columns: Shape(export_columns(&pruned.columns)?), picks, ..whole(parts(&pruned)) })
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        used: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let used = used.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let columns = Shape(self.schema.project(&used)?.into());
        let brief = self.brief(used).map_err(|error| DataFusionError::External(error.into()))?;
        let (parts, mut scans) = (
            Node::parts(brief.parts.len(), brief.parts.len().min(session.config().target_partitions()))?,
            self.scans.all(),
        );
        let role = Role::Read { scan: scans.len(), columns };
        scans.push((self.reading.clone(), brief));
        Ok(Arc::new(Node::new(Label { job: self.job, connector: self.reading.blame.connector.clone(), role }, parts)))
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Scans {
    pub fn briefs(&self) -> Vec<Scan> {
        self.all().iter().map(|(_, scan)| scan.clone()).collect()
    }

    /// Has each source judge what its tasks have read together.
    pub fn conclude(&self, papers: &Papers) -> Result<(), Error> {
        for (number, (reading, Scan { parts, .. })) in self.all().iter().enumerate() {
            let tallies = papers.tallies(number, parts.len());
            if !tallies.is_empty() && matches!(parts.first(), Some(Part::Split(_))) {
                reading.blame.result(reading.source.conclude(tallies, reading.blame.supervisor()))?;
            }
        }
        Ok(())
    }

    fn all(&self) -> MutexGuard<'_, Vec<(Arc<Reading>, Scan)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Its relative paths mean the same to an executor, wherever that was started.
pub fn anchored(side: &Side) -> Side {
    Side { options: side.options.anchored(), ..side.clone() }
}
