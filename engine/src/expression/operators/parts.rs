//! Windows and many groups, a part at a time. Rows with equal keys are in one part, and the parts run on all cores.
//! A part's tables fit in the cache, and the next part uses their memory again.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::Result;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::{StreamExt, TryStreamExt, stream};
use hakobu_connectors::Context;

use super::divide::{PARTS, Parts, most_held};
use super::head::by_rows;
use super::partial::is_unordered;
use super::window::window_calls;
use super::{Batches, Node, Operator, compact, evaluate, is_plain, rows_of, with_quick_operators};

/// Fewer rows are not divided. Nor are groups, if a third of so many rows add nothing to what the groups keep.
const TRIAL_ROWS: usize = 1 << 16;
/// Fewer would not keep the cores busy.
const LEAST_GROUPS: usize = 4;

/// Operators that can run on each part alone.
struct Divisible {
    /// From the last to the first. Each has the next as its input.
    nodes: Vec<Node>,
    input: Node,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    is_aggregate: bool,
    /// The arguments of `DISTINCT` aggregates, whose different values each group keeps.
    kept: Vec<Arc<dyn PhysicalExpr>>,
    context: Context,
}

/// `is_ordered` tells whether anything may rely on the order that the plan of `node` promises.
pub fn by_parts(node: Node, is_ordered: bool, context: &Context) -> Result<Node> {
    if let Some(mut divisible) = Divisible::of(&node, context).filter(|found| found.is_aggregate || !is_ordered) {
        let below = divisible.nodes.last().is_none_or(|first| needs_order(first, true));
        divisible.input = by_parts(divisible.input, below, context)?;
        let (input, divisible) = (divisible.input.clone(), Arc::new(divisible));
        let run = move |input, task| stream::once(divisible.clone().run(input, task)).try_flatten().boxed();
        return Ok(Operator::replacing(node.as_ref(), &input, "ByParts", run));
    }
    let below = needs_order(&node, is_ordered);
    Ok(node.map_children(|child| by_parts(child, below, context).map(Transformed::yes))?.data)
}

fn needs_order(node: &Node, is_ordered: bool) -> bool {
    let ignores_order = node.is::<SortExec>() && node.fetch().is_none()
        || node.downcast_ref::<AggregateExec>().is_some_and(is_unordered);
    !ignores_order && (is_ordered || by_rows(node.as_ref()).is_none())
}

fn hashes(keys: &[Arc<dyn PhysicalExpr>], batch: &RecordBatch) -> Result<Vec<u64>> {
    let mut hashes = vec![0; batch.num_rows()];
    // With the seed of DataFusion's tables, a part would fill only some of their slots.
    create_hashes(evaluate(keys, batch)?, &QualityRandomState::with_seed(PARTS as u64), &mut hashes)?;
    Ok(hashes)
}

impl Divisible {
    fn of(top: &Node, context: &Context) -> Option<Self> {
        let input_of = |node: &Node| node.children().first().copied().cloned();
        let mut nodes = vec![top.clone()];
        while by_rows(nodes.last()?.as_ref()).is_some() {
            nodes.push(input_of(nodes.last()?)?);
        }
        let keyed = nodes.last()?.clone();
        let aggregate = keyed.downcast_ref::<AggregateExec>().filter(|aggregate| is_unordered(aggregate));
        let mut keys = match aggregate {
            Some(aggregate) => aggregate.group_expr().input_exprs(),
            None => {
                let calls = window_calls(&keyed)?;
                nodes.push(input_of(&keyed).filter(|sort| sort.is::<SortExec>() && sort.fetch().is_none())?);
                let is_shared =
                    |key: &&Arc<dyn PhysicalExpr>| calls.iter().all(|call| call.partition_by().contains(key));
                calls.first()?.partition_by().iter().filter(is_shared).cloned().collect()
            }
        };
        let input = input_of(nodes.last()?)?;
        let is_suited = |key: &Arc<dyn PhysicalExpr>| {
            !is_volatile(key) && key.data_type(&input.schema()).is_ok_and(|kind| is_plain(&kind))
        };
        keys.retain(is_suited);
        let calls = aggregate.iter().flat_map(|aggregate| aggregate.aggr_expr());
        let kept =
            calls.filter(|call| call.is_distinct()).flat_map(|call| call.expressions()).filter(is_suited).collect();
        (!keys.is_empty()).then(|| Self {
            kept,
            nodes,
            input,
            keys,
            is_aggregate: aggregate.is_some(),
            context: context.clone(),
        })
    }

    fn run_on(&self, rows: Batches, task: Arc<TaskContext>) -> Result<Batches> {
        let above = |input, node: &Node| replace_children_if_necessary(node.clone(), vec![input]);
        let plan = self.nodes.iter().rev().try_fold(Operator::giving(self.input.as_ref(), rows), above)?;
        Ok(with_quick_operators(plan, &self.context)?.execute(0, task)?.boxed())
    }

    /// Whether the first rows show that dividing is worth holding them all.
    fn pays(&self, first: &[RecordBatch]) -> Result<bool> {
        if first.iter().map(RecordBatch::num_rows).sum::<usize>() < TRIAL_ROWS {
            return Ok(false);
        }
        if !self.is_aggregate {
            return Ok(true);
        }
        let different = |keys: &[Arc<dyn PhysicalExpr>]| -> Result<usize> {
            let all = first.iter().map(|batch| hashes(keys, batch)).collect::<Result<Vec<_>>>()?;
            Ok(HashSet::<u64, foldhash::fast::RandomState>::from_iter(all.into_iter().flatten().take(TRIAL_ROWS)).len())
        };
        let (groups, many) = (different(&self.keys)?, TRIAL_ROWS * 2 / 3);
        // A filter may be what keeps an argument from failing.
        let keeps_many = || different(&[&self.keys[..], &self.kept].concat()).is_ok_and(|pairs| pairs > many);
        Ok(groups > many || !self.kept.is_empty() && groups >= LEAST_GROUPS && keeps_many())
    }

    /// A few groups may list the values of many rows, which a trial must not go on gathering.
    fn rows_behind(&self, batch: &RecordBatch) -> usize {
        let lists =
            batch.columns().iter().filter(|_| self.is_aggregate).filter_map(|column| column.as_list_opt::<i32>());
        lists.map(|lists| lists.values().len()).fold(batch.num_rows(), usize::max)
    }

    async fn run(self: Arc<Self>, input: SendableRecordBatchStream, task: Arc<TaskContext>) -> Result<Batches> {
        let (mut input, mut first, mut rows, mut bytes) = (input.fuse(), Vec::new(), 0, 0);
        while rows < TRIAL_ROWS
            && bytes < most_held(&self.context)
            && let Some(batch) = input.try_next().await?
        {
            (rows, bytes) = (rows + self.rows_behind(&batch), bytes + rows_of(&batch).weight());
            first.push(compact(&batch)?);
        }
        let pays = self.pays(&first)?;
        let all = stream::iter(first).map(Ok).chain(input).boxed();
        if !pays {
            return self.run_on(all, task);
        }
        let own = self.clone();
        let route = move |batch: &RecordBatch| {
            Ok(hashes(&own.keys, batch)?.into_iter().map(|hash| (hash % PARTS as u64) as u32).collect())
        };
        let parts = Parts::divide(all, self.input.schema(), self.context.clone(), route).await?;
        Ok(parts.each(task, move |rows, task| self.run_on(rows, task)))
    }
}
