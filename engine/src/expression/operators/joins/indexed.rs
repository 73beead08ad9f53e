//! A join by equal keys alone, through the index that `lookup` uses.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{FilterBuilder, cast, concat_batches, is_not_null, is_null, take};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result, resources_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use futures::{StreamExt, TryStreamExt, future, stream};

use crate::expression::operators::{Batches, Node, batch_of, compact, evaluate, in_parallel, is_whole, rows_of};
use crate::index::{Index, Key, Repeated};

/// In the index, with the room that it leaves free.
const BYTES_A_ROW: usize = 16;
/// One batch may match any number of rows, so its pairs come this many at a time.
const PAIRS: usize = 8192;

#[derive(Clone)]
pub struct Indexed {
    held: Node,
    held_keys: Vec<Arc<dyn PhysicalExpr>>,
    streamed_keys: Vec<Arc<dyn PhysicalExpr>>,
    kind: JoinType,
    schema: SchemaRef,
    columns: Vec<ColumnIndex>,
}

struct Table {
    rows: RecordBatch,
    index: Index,
    /// `None` if a row's first match is all that the join needs.
    repeated: Option<Arc<Repeated>>,
    _memory: MemoryReservation,
}

fn keys(expressions: &[Arc<dyn PhysicalExpr>], batch: &RecordBatch) -> Result<Vec<Key>> {
    let key = |values: ArrayRef| match values.data_type() {
        text if text.is_string() => Ok(Key::Texts(cast(&values, &DataType::Utf8View)?.as_string_view().clone())),
        _ => Ok(Key::Numbers(cast(&values, &DataType::Int64)?.as_primitive().clone())),
    };
    evaluate(expressions, batch)?.into_iter().map(key).collect()
}

impl Indexed {
    /// `None` unless `join` goes by equal texts, whole numbers or times alone.
    pub fn of(join: &HashJoinExec) -> Option<Self> {
        let (held, streamed, kind) = (join.left().schema(), join.right().schema(), *join.join_type());
        let is_simple = |(left, right): &(Arc<dyn PhysicalExpr>, Arc<dyn PhysicalExpr>)| {
            left.data_type(&held).is_ok_and(|kind| {
                (kind.is_string() || is_whole(&kind) && kind != DataType::UInt64)
                    && right.data_type(&streamed).is_ok_and(|other| other == kind)
            })
        };
        let is_suited = kind != JoinType::RightMark
            && join.filter().is_none()
            && join.null_equality() == NullEquality::NullEqualsNothing
            && join.on().iter().all(is_simple);
        let all = is_suited.then(|| build_join_schema(&held, &streamed, &kind).1)?;
        let columns =
            join.projection.as_ref().map_or(all.clone(), |kept| kept.iter().map(|at| all[*at].clone()).collect());
        let (held_keys, streamed_keys) = join.on().iter().cloned().unzip();
        Some(Self { held: join.left().clone(), held_keys, streamed_keys, kind, schema: join.schema(), columns })
    }

    pub async fn run(
        self,
        input: SendableRecordBatchStream,
        task: Arc<TaskContext>,
        threads: usize,
    ) -> Result<Batches> {
        let (table, ahead) = (self.table(task).await?, 4 * threads);
        let repeated = table.repeated.clone();
        let shared = Arc::new((self, table));
        let Some(repeated) = repeated else {
            let matched = in_parallel(input, ahead, move |batch| shared.0.with_first_matches(&batch?, &shared.1));
            return Ok(matched.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed());
        };
        let (finder, order) = (shared.clone(), repeated.rows.clone());
        let find = move |batch: Result<RecordBatch>| {
            let ((join, table), batch) = (&*finder, batch?);
            let found = table.index.find(&keys(&join.streamed_keys, &batch)?).1;
            let places = found.iter().map(|first| first.map(|first| repeated.places(first))).collect();
            Ok(stream::iter(pairs(places, join.kind == JoinType::Right).map(move |pairs| Ok((batch.clone(), pairs)))))
        };
        let gather = move |pairs: Result<(RecordBatch, [UInt32Array; 2])>| {
            let ((join, table), (batch, [streamed, places])) = (&*shared, pairs?);
            join.joined(table, &take(&order, &places, None)?, |column| take(batch.column(column), &streamed, None))
        };
        Ok(in_parallel(in_parallel(input, ahead, find).try_flatten(), ahead, gather).boxed())
    }

    async fn table(&self, task: Arc<TaskContext>) -> Result<Table> {
        let memory = MemoryConsumer::new("join").register(task.memory_pool());
        let (mut rest, mut batches) = (self.held.execute(0, task)?, Vec::new());
        while let Some(batch) = rest.try_next().await? {
            memory.try_grow(rows_of(&batch).weight() + BYTES_A_ROW * batch.num_rows())?;
            batches.push(compact(&batch)?);
        }
        let rows = concat_batches(&self.held.schema(), &std::mem::take(&mut batches))?;
        u32::try_from(rows.num_rows()).map_err(|_| resources_datafusion_err!("too many rows for an index"))?;
        let keys = keys(&self.held_keys, &rows)?;
        let (index, repeat) = Index::new(keys.clone());
        let repeated = (repeat.is_some() && matches!(self.kind, JoinType::Inner | JoinType::Right))
            .then(|| Arc::new(Repeated::new(&index.find(&keys).1)));
        Ok(Table { rows, index, repeated, _memory: memory })
    }

    fn with_first_matches(&self, batch: &RecordBatch, table: &Table) -> Result<RecordBatch> {
        let found = table.index.find(&keys(&self.streamed_keys, batch)?).1;
        let kept = match self.kind {
            JoinType::Right => BooleanArray::from(vec![true; batch.num_rows()]),
            JoinType::RightAnti => is_null(&found)?,
            _ => is_not_null(&found)?,
        };
        let kept = FilterBuilder::new(&kept).optimize().build();
        self.joined(table, &kept.filter(&found)?, |column| kept.filter(batch.column(column)))
    }

    /// The rows `held` of `table`, beside those that `streamed` gives of each column of the other side.
    fn joined(
        &self,
        table: &Table,
        held: &ArrayRef,
        streamed: impl Fn(usize) -> Result<ArrayRef, ArrowError>,
    ) -> Result<RecordBatch> {
        let column = |column: &ColumnIndex| match column.side {
            JoinSide::Left => take(table.rows.column(column.index), held, None),
            _ => streamed(column.index),
        };
        batch_of(self.schema.clone(), self.columns.iter().map(column).collect::<Result<_, _>>()?, held.len())
    }
}

/// Each row's number beside each of its `places`. A row with none is beside a null, if it `keeps_all`.
fn pairs(mut places: Vec<Option<Range<u32>>>, keeps_all: bool) -> impl Iterator<Item = [UInt32Array; 2]> {
    let mut row = 0;
    std::iter::from_fn(move || {
        let (mut rows, mut found) = (Vec::with_capacity(PAIRS), UInt32Array::builder(PAIRS));
        while rows.len() < PAIRS
            && let Some(own) = places.get_mut(row)
        {
            match own {
                Some(own) => own.take(PAIRS - rows.len()).for_each(|place| found.append_value(place)),
                None if keeps_all => found.append_null(),
                None => {}
            }
            rows.resize(found.values_slice().len(), row as u32);
            row += usize::from(own.as_ref().is_none_or(Range::is_empty));
        }
        (!rows.is_empty()).then(|| [rows.into(), found.finish()])
    })
}
