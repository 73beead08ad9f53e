//! hakobu's own operators, which take the place of DataFusion's where they give the same rows sooner.

mod divide;
mod head;
mod joins;
mod operator;
mod partial;
mod parts;
mod sort;
mod window;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, Schema, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirementExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{Distribution, ExecutionPlan, replace_children_if_necessary};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use hakobu_connectors::rows::compacted;
use hakobu_connectors::{Context, Rows};

pub use self::head::{Head, Headed};
pub use self::joins::{Joins, probing_in_parallel};
use self::operator::Operator;
pub use self::parts::by_parts;
use super::case::with_eager_cases;
use super::number_cast::with_quick_casts;

pub type Node = Arc<dyn ExecutionPlan>;
type Batches = BoxStream<'static, Result<RecordBatch>>;

/// What must be settled before DataFusion's own rules build on the order of rows.
#[derive(Debug)]
pub struct FirstRule(pub Joins);

impl PhysicalOptimizerRule for FirstRule {
    fn optimize(&self, plan: Node, _: &ConfigOptions) -> Result<Node> {
        let settle = |node: Node| match node.downcast_ref::<SortExec>() {
            Some(sort) if sort.fetch().is_none() => Ok(kept_in_place(sort)),
            _ if node.is::<UnionExec>() => Ok(Operator::in_turn(node)),
            _ if window::minds_direction(&node) => sorted_as_written(node),
            _ if self.0 == Joins::BySorting => joins::by_sorting(node),
            _ => joins::small_side_first(node),
        };
        Ok(plan.transform_up(|node| settle(node).map(Transformed::yes))?.data)
    }

    fn name(&self) -> &str {
        "FirstRule"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// DataFusion would drop a subquery's `ORDER BY` beneath `array_agg` and the like, which take the rows as they come.
fn kept_in_place(sort: &SortExec) -> Node {
    let order = Some(sort.expr().clone().into());
    Arc::new(OutputRequirementExec::new(Arc::new(sort.clone()), order, Distribution::UnspecifiedDistribution, None))
}

/// DataFusion would run a window backwards if its rows were already sorted the other way.
fn sorted_as_written(window: Node) -> Result<Node> {
    let wanted = window.required_input_ordering().pop().flatten();
    let (Some(keys), [input]) = (wanted, &window.children()[..]) else { return Ok(window) };
    let sorted = kept_in_place(&SortExec::new(keys.into_single().into(), Node::clone(input)));
    replace_children_if_necessary(window, vec![sorted])
}

pub fn with_quick_operators(plan: Node, context: &Context) -> Result<Node> {
    window::with_quick_windows(sort::with_quick_sorts(plan, context)?)
}

/// Whether equal values of this type are sure to be the same bytes. Doubles have two zeros.
pub fn is_plain(kind: &DataType) -> bool {
    !kind.is_floating() && !kind.is_nested() && !kind.is_null()
}

/// Whole numbers, flags and times.
fn is_whole(kind: &DataType) -> bool {
    kind.is_integer() || matches!(kind, DataType::Boolean | DataType::Date32 | DataType::Timestamp(..))
}

/// `None` unless they are [whole](is_whole) and fit a long.
fn whole_numbers(values: &ArrayRef) -> Option<ScalarBuffer<i64>> {
    let numbers = is_whole(values.data_type()).then(|| cast(values, &DataType::Int64))?.ok()?;
    (numbers.null_count() == values.null_count()).then(|| numbers.as_primitive::<Int64Type>().values().clone())
}

/// It gives the same values, of the same type.
fn quickened(expression: &Arc<dyn PhysicalExpr>, input: &Schema) -> Arc<dyn PhysicalExpr> {
    let quick = with_quick_casts(expression, input);
    let is_alike = |eager: &Arc<dyn PhysicalExpr>| eager.data_type(input).ok() == quick.data_type(input).ok();
    with_eager_cases(quick.clone(), input).ok().filter(is_alike).unwrap_or(quick)
}

fn reads(expression: &Arc<dyn PhysicalExpr>, column: usize) -> bool {
    collect_columns(expression).iter().any(|read| read.index() == column)
}

fn evaluate<'a>(
    expressions: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>,
    batch: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    expressions.into_iter().map(|expression| expression.evaluate(batch)?.into_array(batch.num_rows())).collect()
}

fn batch_of(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))?)
}

fn rows_of(batch: &RecordBatch) -> Rows {
    Rows::unplaced(batch.columns().to_vec(), batch.num_rows())
}

fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    batch_of(batch.schema(), batch.columns().iter().map(compacted).collect(), batch.num_rows())
}

/// Runs `work` for up to `ahead` items at once on the query's threads, and gives the results in order.
fn in_parallel<I: Send + 'static, T: Send + 'static>(
    items: impl Stream<Item = I>,
    ahead: usize,
    work: impl Fn(I) -> Result<T> + Send + Sync + 'static,
) -> impl Stream<Item = Result<T>> {
    let work = Arc::new(work);
    let start = move |item| {
        let work = work.clone();
        SpawnedTask::spawn(async move { work(item) })
    };
    items.map(start).buffered(ahead).map(|done| done.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?)
}

/// Starts to make the batches on the query's threads, and holds a few until they are asked for.
fn running_ahead(schema: SchemaRef, mut batches: Batches) -> Batches {
    const BATCHES_AHEAD: usize = 16;
    let mut results = RecordBatchReceiverStreamBuilder::new(schema, BATCHES_AHEAD);
    let sender = results.tx();
    results.spawn(async move {
        while let Some(batch) = batches.next().await
            && sender.send(batch).await.is_ok()
        {}
        Ok(())
    });
    results.build().boxed()
}
