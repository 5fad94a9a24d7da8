//! From a job's tables and its SQL to a plan.

use std::sync::Arc;

use ballista_core::extension::SessionConfigExt;
use ballista_core::utils::default_session_builder;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType, TableReference, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::prelude::{Expr, SQLOptions, SessionConfig, SessionContext, cast};
use unmoor_records::Error;

use super::table::Table;
use crate::spec::SentSchema;
use crate::tasks::Jobs;

#[derive(Clone, Copy)]
pub struct Sql<'a> {
    pub text: &'a str,
    /// The table that has only what is new, if one has.
    pub marked: Option<&'a str>,
}

/// A query's settings. They hold with a cluster and without one, so that its result does not depend on that.
pub fn config(jobs: Arc<Jobs>) -> SessionConfig {
    SessionConfig::new_with_ballista()
        .with_extension(jobs)
        // A source's names have their case.
        .set_bool("datafusion.sql_parser.enable_ident_normalization", false)
        // The scheduler must leave the result's partitions as they are, since each owes a receipt.
        .with_ballista_broadcast_join_threshold_bytes(0)
        // A task that fails then takes no other split with it.
        .set_usize("ballista.scheduler.max_partitions_per_task", 1)
}

pub fn session(config: SessionConfig, room: RuntimeEnvBuilder) -> Result<SessionContext> {
    let state = SessionStateBuilder::from(default_session_builder(config)?).with_runtime_env(room.build_arc()?);
    Ok(SessionContext::new_with_state(state.build()))
}

/// The plan, and the columns that the sink is to have. With no `sql`, it reads the one table as it is.
pub async fn plan(
    session: &SessionContext,
    sql: Option<Sql<'_>>,
    tables: Vec<Table>,
    is_for_a_cluster: bool,
) -> Result<(Arc<dyn ExecutionPlan>, SentSchema), Error> {
    let empty = tables.iter().find(|table| table.schema().fields().is_empty());
    let hint = empty.map(|table| {
        format!(
            " (`{}` has no rows to infer its columns from: declare them)",
            table.name()
        )
    });
    let planned = match sql {
        Some(sql) => plan_query(session, sql, tables, is_for_a_cluster).await,
        None => tables[0]
            .scan(&session.state(), None, &[], None)
            .await
            .map(|plan| (plan, SentSchema(tables[0].schema()))),
    };
    planned.map_err(|error| match error.find_root() {
        DataFusionError::External(error) if let Some(own) = error.downcast_ref::<Error>() => own.clone(),
        _ => Error::Invalid(format!(
            "`sql`: {}{}",
            error.strip_backtrace(),
            hint.unwrap_or_default()
        )),
    })
}

async fn plan_query(
    session: &SessionContext,
    sql: Sql<'_>,
    tables: Vec<Table>,
    is_for_a_cluster: bool,
) -> Result<(Arc<dyn ExecutionPlan>, SentSchema)> {
    for table in tables {
        session.register_table(TableReference::bare(table.name()), Arc::new(table))?;
    }
    let only_a_query = SQLOptions::new()
        .with_allow_ddl(false)
        .with_allow_dml(false)
        .with_allow_statements(false);
    let query = session.sql_with_options(sql.text, only_a_query).await?;
    let is_recursive = |step: &LogicalPlan| Ok(matches!(step, LogicalPlan::RecursiveQuery(_)));
    if is_for_a_cluster && has_step(query.logical_plan(), &is_recursive)? {
        return plan_err!("Ballista cannot run a recursive query: use `run`");
    }
    if let Some(table) = sql.marked
        && has_step(query.logical_plan(), &|step| limits(step, table))?
    {
        return plan_err!(
            "LIMIT or OFFSET would leave out rows of `{table}`, and its mark would pass them for good: \
             remove that, or have the source read all of its rows"
        );
    }
    let stored = |(table, field): (Option<&TableReference>, &FieldRef)| {
        let column = Expr::Column(Column::new(table.cloned(), field.name()));
        let kind = storable(field.data_type());
        if kind == *field.data_type() {
            column
        } else {
            cast(column, kind)
        }
        .alias(field.name())
    };
    let stored: Vec<_> = query.schema().iter().map(stored).collect();
    let (mut state, query) = query.select(stored)?.into_parts();
    let mut plan = state.create_physical_plan(&query).await?;
    if is_for_a_cluster && needs_one_task(&plan)? {
        state.config_mut().options_mut().execution.target_partitions = 1;
        plan = state.create_physical_plan(&query).await?;
        if needs_one_task(&plan)? {
            return plan_err!(
                "Ballista cannot join a UNION ALL without an equality and keep unmatched rows: use `run`"
            );
        }
    }
    let columns: Vec<_> = plan
        .schema()
        .fields()
        .iter()
        .map(|field| Field::clone(field).with_nullable(true))
        .collect();
    Ok((plan, SentSchema(Schema::new(columns).into())))
}

fn limits(step: &LogicalPlan, table: &str) -> Result<bool> {
    let reads_it =
        |step: &LogicalPlan| Ok(matches!(step, LogicalPlan::TableScan(scan) if scan.table_name.table() == table));
    Ok(matches!(step, LogicalPlan::Limit(_)) && has_step(step, &reads_it)?)
}

/// Unlike `exists`, it looks into subqueries.
fn has_step(plan: &LogicalPlan, is_it: &dyn Fn(&LogicalPlan) -> Result<bool>) -> Result<bool> {
    let visit = |step: &_| {
        Ok(if is_it(step)? {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    Ok(plan.apply_with_subqueries(visit)? == TreeNodeRecursion::Stop)
}

/// Such a join knows which rows on its left have no match only if it sees all on its right. Ballista would
/// give each task some of those, and so a wrong result.
fn needs_one_task(plan: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    plan.exists(|node| {
        Ok(node.downcast_ref::<NestedLoopJoinExec>().is_some_and(|join| {
            matches!(join.join_type(), Left | Full | LeftSemi | LeftAnti | LeftMark)
                && join.right().output_partitioning().partition_count() > 1
        }))
    })
}

/// The nearest type that a job file can name. A value that does not fit it fails the job.
fn storable(kind: &DataType) -> DataType {
    use DataType::*;
    let inner = |field: &FieldRef| Arc::new(Field::clone(field).with_data_type(storable(field.data_type())));
    match kind {
        Null | Utf8View | LargeUtf8 => Utf8,
        BinaryView | LargeBinary | FixedSizeBinary(_) => Binary,
        UInt8 | UInt16 => Int32,
        UInt32 | UInt64 => Int64,
        Float16 => Float32,
        Date64 => Date32,
        Timestamp(..) => Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Dictionary(_, values) => storable(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) => List(inner(item)),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    }
}
