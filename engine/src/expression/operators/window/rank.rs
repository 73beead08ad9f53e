//! `row_number`, `rank` and `dense_rank`.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::physical_expr::window::WindowExpr;

use super::function_of;
use super::keys::Keys;

#[derive(Clone)]
pub struct Rank {
    partition: Keys,
    /// `None` for `row_number`, where no rows tie.
    order: Option<Keys>,
    leaves_gaps: bool,
    /// In the partition so far: the rows, and the rank of the last.
    rows: u64,
    rank: u64,
}

impl Rank {
    pub fn of(call: &dyn WindowExpr, input: &Schema) -> Option<Self> {
        let name = function_of(call)?.fun().name();
        let order = match name {
            "row_number" => None,
            "rank" | "dense_rank" => Some(Keys::of(call.order_by().iter().map(|key| &key.expr), input)?),
            _ => return None,
        };
        Some(Self {
            partition: Keys::of(call.partition_by(), input)?,
            order,
            leaves_gaps: name != "dense_rank",
            rows: 0,
            rank: 0,
        })
    }

    pub fn values(&mut self, batch: &RecordBatch) -> Result<ArrayRef> {
        let starts = self.partition.changes(batch)?;
        let steps = Keys::steps(self.order.as_mut(), batch)?;
        let ranks = (0..batch.num_rows()).map(|row| {
            let (starts, steps) = (starts.value(row), steps.value(row));
            let (rows, rank) = if starts { (0, 0) } else { (self.rows, self.rank) };
            let next = if self.leaves_gaps { rows } else { rank } + 1;
            (self.rows, self.rank) = (rows + 1, if steps | (rows == 0) { next } else { rank });
            self.rank
        });
        Ok(Arc::new(UInt64Array::from_iter_values(ranks)))
    }
}
