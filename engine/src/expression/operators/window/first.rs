//! `first_value` of a frame that starts with its partition.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::logical_expr::WindowFrameBound;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::window::WindowExpr;
use hakobu_connectors::rows::compacted;

use super::keys::Keys;
use super::plain_call;

#[derive(Clone)]
pub struct First {
    partition: Keys,
    value: Arc<dyn PhysicalExpr>,
    /// That of the partition so far. `None` before any row.
    current: Option<ArrayRef>,
}

impl First {
    pub fn of(call: &dyn WindowExpr, input: &Schema) -> Option<Self> {
        let frame = call.get_window_frame();
        let has_first = frame.start_bound.is_unbounded() && !matches!(frame.end_bound, WindowFrameBound::Preceding(_));
        let value = plain_call(call, "first_value").filter(|_| has_first)?.args().first()?.clone();
        value.data_type(input).ok().filter(|kind| !kind.is_nested() && !kind.is_null())?;
        Some(Self { partition: Keys::of(call.partition_by(), input)?, value, current: None })
    }

    pub fn values(&mut self, batch: &RecordBatch) -> Result<ArrayRef> {
        let (count, starts) = (batch.num_rows(), self.partition.changes(batch)?);
        let values = self.value.evaluate(batch)?.into_array(count)?;
        let all = concat(&[&self.current.take().unwrap_or_else(|| values.slice(0, 1)), &values])?;
        let mut first = 0;
        let firsts = (1..).zip(&starts).map(|(row, starts)| {
            first = if starts { row } else { first };
            first
        });
        let firsts = take(&all, &UInt32Array::from_iter_values(firsts), None)?;
        self.current = Some(compacted(&firsts.slice(count - 1, 1)));
        Ok(firsts)
    }
}
