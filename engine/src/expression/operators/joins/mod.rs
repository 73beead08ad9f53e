//! Which side of a join is held in memory, and how the other's rows are matched with it on all cores.

mod indexed;

use std::sync::{Arc, Mutex, PoisonError};

use arrow::compute::SortOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode, SortMergeJoinExec};
use datafusion::physical_plan::streaming::StreamingTableExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use futures::{StreamExt, TryStreamExt, future, stream};

use self::indexed::Indexed;
use super::{Batches, Node, Operator, running_ahead};

/// So many batches are matched as one piece of work. It is fixed, so that results do not depend on the number of threads.
const STRETCH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Joins {
    ByHash,
    /// Slower, but it can spill.
    BySorting,
}

/// DataFusion plans these only for several partitions, whose rows come in no fixed order.
pub fn by_sorting(node: Node) -> Result<Node> {
    let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware && !join.contains_projection())
    else {
        return Ok(node);
    };
    Ok(Arc::new(SortMergeJoinExec::try_new(
        join.left().clone(),
        join.right().clone(),
        join.on().to_vec(),
        join.filter().cloned(),
        *join.join_type(),
        vec![SortOptions::default(); join.on().len()],
        join.null_equality(),
    )?))
}

/// DataFusion holds the left unless it knows the sizes, and those of `input` come too late.
/// A side that is grouped, limited or written out in the query is taken to be the smaller, and then one that is filtered.
/// Of two alike the right is held, since that is where a query has the rows that it looks up.
pub fn small_side_first(node: Node) -> Result<Node> {
    match node.downcast_ref::<HashJoinExec>() {
        Some(join)
            if join.join_type().supports_swap()
                && !join.null_aware
                && size(join.left()) >= size(join.right()).max(Size::Filtered) =>
        {
            join.swap_inputs(*join.partition_mode())
        }
        _ => Ok(node),
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Size {
    Small,
    Filtered,
    Whole,
}

fn size(node: &Node) -> Size {
    let inputs = || node.children().into_iter().map(size).max().unwrap_or(Size::Small);
    if node.fetch().is_some() || node.is::<AggregateExec>() {
        Size::Small
    } else if node.is::<StreamingTableExec>() {
        Size::Whole
    } else if node.is::<FilterExec>() {
        inputs().min(Size::Filtered)
    } else {
        inputs()
    }
}

/// For joins whose result is that of each streamed row alone. The held side is still built once.
pub fn probing_in_parallel(plan: Node, threads: usize) -> Result<Node> {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    let is_suited = |join: &&HashJoinExec| {
        matches!(join.join_type(), Inner | Right | RightSemi | RightAnti | RightMark)
            && *join.partition_mode() == PartitionMode::CollectLeft
            && !join.null_aware
            && join.fetch().is_none()
    };
    let replace = |node: Node| {
        let Some(join) = node.downcast_ref::<HashJoinExec>().filter(is_suited) else {
            return Ok(Transformed::no(node));
        };
        let (whole, indexed) = (node.clone(), Indexed::of(join));
        let run = move |input, task| match indexed.clone() {
            Some(indexed) => stream::once(indexed.run(input, task, threads)).try_flatten().boxed(),
            None => in_stretches(&whole, input, task, threads),
        };
        Ok(Transformed::yes(Operator::replacing(join, join.right(), "Probing", run)))
    };
    let is_recursive = plan.exists(|node| Ok(node.name() == "RecursiveQueryExec"))?;
    if is_recursive { Ok(plan) } else { Ok(plan.transform_up(replace)?.data) }
}

/// All runs of one join share its held side, and each is given the next stretch of `input`.
fn in_stretches(join: &Node, input: SendableRecordBatchStream, task: Arc<TaskContext>, threads: usize) -> Batches {
    let (next, sides) = (Arc::new(Mutex::new(None)), join.children());
    let sides = vec![sides[0].clone(), Operator::taking(sides[1].as_ref(), next.clone())];
    let join = match replace_children_if_necessary(join.clone(), sides) {
        Ok(join) => join,
        Err(error) => return stream::iter([Err(error)]).boxed(),
    };
    // An empty one comes first, so that the held side is built, or fails, while the other is read.
    let stretches = stream::iter([Vec::new()]).chain(input.chunks(STRETCH));
    let start = move |stretch| {
        *next.lock().unwrap_or_else(PoisonError::into_inner) = Some(stream::iter(stretch).boxed());
        let rows = stream::iter([join.execute(0, task.clone())]).try_flatten().boxed();
        future::ready(running_ahead(join.schema(), rows))
    };
    stretches.map(start).buffered(threads).flatten().boxed()
}
