//! A source as a DataFusion table.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use unmoor_arrow59::export_columns;
use unmoor_job::executor::{ConnectorConfig, Input, Parts, SourceClient};
use unmoor_records::{Division, Error, Pruner};
use unmoor_spi::Handle;

use crate::plan::{Label, Node, Role};
use crate::spec::{JobKey, PassSpec, SentSchema};

pub struct Table {
    source: Arc<SourceClient>,
    /// The source's position among the job's inputs.
    input: usize,
    schema: SchemaRef,
    /// `None` for a source with no splits, which one task opens anew.
    division: Option<Division>,
    pruner: Option<Handle<dyn Pruner>>,
    job: JobKey,
    passes: Arc<Passes>,
}

/// The passes over tables that planning has asked for, in their order.
#[derive(Default)]
pub struct Passes(Mutex<Vec<Pass>>);

pub struct Pass {
    pub source: Arc<SourceClient>,
    pub input: usize,
    pub spec: PassSpec,
}

impl Table {
    pub fn new(input: Input, position: usize, job: JobKey, passes: Arc<Passes>) -> Result<Self, Error> {
        let Input {
            source,
            columns,
            parts,
            pruner,
            ..
        } = input;
        let schema = export_columns(&columns)?;
        let division = match parts {
            Parts::Splits(splits) => Some(Division { columns, splits }),
            Parts::Whole(_) => None,
        };
        Ok(Self {
            source: source.into(),
            input: position,
            schema,
            division,
            pruner,
            job,
            passes,
        })
    }

    pub fn name(&self) -> &str {
        &self.source.config.table
    }

    /// The source reads only the `used` columns if it can, and otherwise the others are dropped as they come.
    fn pass(&self, used: Vec<usize>) -> Result<PassSpec, Error> {
        let config = anchored(&self.source.config);
        let mut columns = SentSchema(self.schema.clone());
        let mut picks = used;
        let Some(mut division) = self.division.clone() else {
            return Ok(PassSpec {
                config,
                columns,
                picks,
                parts: vec![None],
            });
        };
        let kept: Vec<_> = (0..self.schema.fields().len())
            .filter(|at| picks.contains(at))
            .collect();
        if let Some(pruner) = &self.pruner
            && kept.len() < self.schema.fields().len()
        {
            division = self
                .source
                .attribute(pruner.prune(division, kept.iter().map(|&at| at as u32).collect()))?;
            columns = SentSchema(export_columns(&division.columns)?);
            picks = picks
                .iter()
                .map(|at| kept.partition_point(|other| other < at))
                .collect();
        }
        Ok(PassSpec {
            config,
            columns,
            picks,
            parts: division.splits.into_iter().map(Some).collect(),
        })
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
        let used = used
            .cloned()
            .unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let columns = SentSchema(self.schema.project(&used)?.into());
        let spec = self
            .pass(used)
            .map_err(|error| DataFusionError::External(error.into()))?;
        let parts = Node::parts(
            spec.parts.len(),
            spec.parts.len().min(session.config().target_partitions()),
        )?;
        let mut passes = self.passes.all();
        let role = Role::Read {
            pass: passes.len(),
            columns,
        };
        passes.push(Pass {
            source: self.source.clone(),
            input: self.input,
            spec,
        });
        Ok(Arc::new(Node::new(
            Label {
                job: self.job,
                connector: self.source.name.clone(),
                role,
            },
            parts,
        )))
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Passes {
    pub fn take(&self) -> Vec<Pass> {
        std::mem::take(&mut self.all())
    }

    fn all(&self) -> MutexGuard<'_, Vec<Pass>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The `config` with relative paths that mean the same to an executor, wherever that was started.
pub fn anchored(config: &ConnectorConfig) -> ConnectorConfig {
    ConnectorConfig {
        options: config.options.anchored(),
        ..config.clone()
    }
}
