//! A sort on all cores. Rows that do not fit in memory are divided by ranges of their keys, and each range is sorted alone.
//! DataFusion's sort, which merges batch by batch, takes what that does not suit.

mod gather;
mod order;
mod packed;
mod radix;
mod ranges;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use futures::{StreamExt, TryStreamExt, stream};
use hakobu_connectors::Context;

use self::gather::gather;
use self::order::{BATCH_ROWS, MOST_BATCHES, Order, converter, position};
use self::ranges::Ranges;
use super::divide::Parts;
use super::{Batches, Node, Operator, batch_of, compact, evaluate, in_parallel, rows_of};

/// Beyond this, the offsets of one column could overflow.
const MOST_BYTES: usize = i32::MAX as usize;

pub fn with_quick_sorts(plan: Node, context: &Context) -> Result<Node> {
    let replace = |node: Node| {
        let Some(sort) = node.downcast_ref::<SortExec>() else { return Ok(Transformed::no(node)) };
        // A batch may point into much more text than its own, and a sort would hold or count all of it.
        let input = Operator::replacing(sort.input().as_ref(), sort.input(), "Compact", |input, _| {
            input.map(|batch| compact(&batch?)).boxed()
        });
        if sort.fetch().is_some() {
            return replace_children_if_necessary(node, vec![input]).map(Transformed::yes);
        }
        let (keys, schema, context) = (sort.expr().clone(), sort.schema(), context.clone());
        Ok(Transformed::yes(Operator::replacing(sort, &input, "QuickSort", move |input, task| {
            Sort { keys: keys.clone(), schema: schema.clone(), may_divide: true, context: context.clone(), task }
                .of(input.boxed())
        })))
    };
    Ok(plan.transform_up(replace)?.data)
}

#[derive(Clone)]
struct Sort {
    keys: LexOrdering,
    schema: SchemaRef,
    may_divide: bool,
    context: Context,
    task: Arc<TaskContext>,
}

impl Sort {
    fn of(self, input: Batches) -> Batches {
        stream::once(self.collect(input)).try_flatten().boxed()
    }

    async fn collect(self, mut input: Batches) -> Result<Batches> {
        let memory = MemoryConsumer::new("sort").with_can_spill(true).register(self.task.memory_pool());
        let (mut batches, mut order) =
            (Vec::new(), Order::new(converter(&self.keys, &self.schema)?, self.keys.iter().map(|key| key.options)));
        while let Some(batch) = input.try_next().await? {
            // The rows, the keys of those that tie, and their order.
            let size = 2 * rows_of(&batch).weight() + 32 * batch.num_rows();
            let (starts, known) = ((0..batch.num_rows()).step_by(BATCH_ROWS), batches.len());
            batches.extend(starts.map(|start| batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start))));
            if memory.try_grow(size).is_err() || memory.size() > MOST_BYTES || batches.len() > MOST_BATCHES {
                drop((order, memory));
                return self.on_disk(batches, input).await;
            }
            for batch in &batches[known..] {
                order.add(evaluate(self.keys.iter().map(|key| &key.expr), batch)?)?;
            }
        }
        self.in_memory(batches, order, memory)
    }

    fn in_memory(self, batches: Vec<RecordBatch>, order: Order, memory: MemoryReservation) -> Result<Batches> {
        let entries = order.finish(self.context.threads)?;
        let starts = stream::iter((0..entries.len()).step_by(BATCH_ROWS));
        let gathered = in_parallel(starts, 2 * self.context.threads, move |start| {
            let _held = &memory;
            let rows: Vec<_> = entries[start..].iter().take(BATCH_ROWS).map(|entry| position(*entry)).collect();
            let column = |index| gather(batches.iter().map(|batch| batch.column(index)), &rows);
            batch_of(
                self.schema.clone(),
                (0..self.schema.fields().len()).map(column).collect::<Result<_>>()?,
                rows.len(),
            )
        });
        Ok(gathered.boxed())
    }

    async fn on_disk(self, first: Vec<RecordBatch>, rest: Batches) -> Result<Batches> {
        let ranges = if self.may_divide { Ranges::of(&first, &self.keys)? } else { None };
        let all = stream::iter(first).map(Ok).chain(rest).boxed();
        let Some(ranges) = ranges else { return self.by_merging(all) };
        let parts =
            Parts::divide(all, self.schema.clone(), self.context.clone(), move |batch| ranges.route(batch)).await?;
        Ok(parts
            .each(self.task.clone(), move |rows, task| Ok(Self { may_divide: false, task, ..self.clone() }.of(rows))))
    }

    /// The rows are numbered, since DataFusion would not keep ties in order.
    fn by_merging(self, rows: Batches) -> Result<Batches> {
        let (width, mut next) = (self.schema.fields().len(), 0);
        let fields = self.schema.fields().iter().cloned().chain([Arc::new(Field::new("", DataType::UInt64, false))]);
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let (table, mut keys) = (EmptyExec::new(schema.clone()), self.keys);
        let numbered = rows.map(move |batch| {
            let (batch, first) = (batch?, next);
            next += batch.num_rows() as u64;
            let numbers: ArrayRef = Arc::new(UInt64Array::from_iter_values(first..next));
            batch_of(schema.clone(), [batch.columns(), &[numbers]].concat(), batch.num_rows())
        });
        keys.push(PhysicalSortExpr::new_default(Arc::new(Column::new("", width))));
        let sorted = SortExec::new(keys, Operator::giving(&table, numbered.boxed())).execute(0, self.task)?;
        Ok(sorted
            .map(move |batch| {
                let batch = batch?;
                batch_of(self.schema.clone(), batch.columns()[..width].to_vec(), batch.num_rows())
            })
            .boxed())
    }
}
