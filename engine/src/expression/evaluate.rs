//! A planned expression as an operation of a stage.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, concat};
use arrow::datatypes::{DataType, Decimal128Type, Field, SchemaRef};
use arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{ColumnarValue, Expr};
use datafusion::physical_expr::PhysicalExpr;
use hakobu_connectors::parallel::guarded;
use hakobu_connectors::redaction::Redactor;
use hakobu_connectors::rows::repeat;
use hakobu_connectors::source::{Bound, conform};
use hakobu_sql::Result;
use hakobu_sql::distinct::Repeats;
use hakobu_sql::text::from_offsets;

use super::exposure::ExposureTracer;
use super::{bounds, errors, with_one_nan};
use crate::plan::{Made, Stage};

pub struct Expression {
    /// The stage's number for each column of `schema`.
    pub(super) inputs: Vec<usize>,
    pub(super) schema: SchemaRef,
    pub(super) logical: Expr,
    pub(super) physical: Arc<dyn PhysicalExpr>,
    pub(super) field: Field,
    pub(super) redactor: Arc<Redactor>,
}

/// A SQL value as a column of `field`. A decimal that outgrew its precision is an overflow too.
pub(super) fn to_column(values: &ArrayRef, field: &Field) -> Result<ArrayRef, DataFusionError> {
    if let (Some(texts), DataType::Utf8View) = (values.as_string_opt::<i32>(), field.data_type())
        && let Some(views) = from_offsets(&texts.clone().into())
    {
        return Ok(Arc::new(views));
    }
    let values = cast_with_options(values, field.data_type(), &CastOptions { safe: false, ..CastOptions::default() })?;
    if let DataType::Decimal128(precision, _) = field.data_type() {
        values
            .as_primitive::<Decimal128Type>()
            .validate_decimal_precision(*precision)
            .map_err(|_| ArrowError::ArithmeticOverflow(String::new()))?;
    }
    Ok(values)
}

impl Expression {
    /// Returns the number of its column. Bad rows are reported in the column `name`.
    pub fn add_to(self, stage: &mut Stage, name: Option<&str>) -> usize {
        let only_input = if let [only] = &self.schema.fields()[..] { Some(only.name().clone()) } else { None };
        let field = self.field.clone().with_name(name.unwrap_or_default());
        if let Some(Ok(value)) = self.logical.as_literal().map(|value| to_column(&value.to_array()?, &field)) {
            return stage.constant(field, value);
        }
        let pays_on_repeats = self.pays_on_repeats();
        let mut tracer = ExposureTracer::default();
        let exposed = tracer.trace_expression(&self.logical, &|column| {
            self.schema.index_of(&column.name).into_iter().map(|index| self.inputs[index]).collect()
        });

        let column =
            stage.add(self.inputs.clone(), vec![field], name.or(only_input.as_deref()), move |inputs, rows| {
                if pays_on_repeats
                    && let Some(repeats) = inputs[0].as_string_view_opt().and_then(Repeats::of)
                    && let Made { columns, faults } =
                        self.make(&[Arc::new(repeats.texts.clone())], repeats.texts.len())?
                    && faults.is_empty()
                {
                    return Ok(Made { columns: vec![repeats.spread(&columns[0])?], faults });
                }
                self.make(inputs, rows)
            });
        stage.declare_masking(exposed, tracer.masked);
        column
    }

    /// Whether it depends on one column alone, and is more work than finding that column's different texts.
    fn pays_on_repeats(&self) -> bool {
        let is_slow = |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(_) | Expr::Like(_) | Expr::Case(_)));
        self.inputs.len() == 1 && !self.logical.is_volatile() && self.logical.exists(is_slow).unwrap_or(false)
    }

    fn make(&self, inputs: &[ArrayRef], rows: usize) -> Result<Made> {
        let columns = inputs
            .iter()
            .zip(self.schema.fields())
            .map(|(column, field)| conform(column, field).map(with_one_nan))
            .collect::<Result<_>>()?;
        let batch = RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?;
        let mut made = Made { columns: Vec::new(), faults: Vec::new() };
        self.evaluate(&batch, 0, &mut made)?;
        if made.columns.len() != 1 {
            made.columns = vec![concat(&made.columns.iter().map(AsRef::as_ref).collect::<Vec<_>>())?];
        }
        Ok(made)
    }

    /// DataFusion fails a whole batch, so it is halved until each bad row stands alone.
    /// A row is bad only if it fails by itself, which makes AND and OR guard what follows them.
    /// A panic is no fault of a row, so it fails the run.
    fn evaluate(&self, batch: &RecordBatch, first: usize, made: &mut Made) -> Result<()> {
        let rows = batch.num_rows();
        let values = || match self.physical.evaluate(batch)? {
            ColumnarValue::Array(values) => to_column(&values, &self.field),
            ColumnarValue::Scalar(value) => {
                repeat(&to_column(&value.to_array()?, &self.field)?, rows).map_err(errors::external)
            }
        };
        match guarded(|| Ok(values()))? {
            Ok(values) => made.columns.push(values),
            Err(error) if rows <= 1 => {
                let (reason, remark) = errors::in_row(&error, &self.redactor);
                made.faults.extend((rows == 1).then_some((first, reason, remark)));
                made.columns.push(new_null_array(self.field.data_type(), rows));
            }
            Err(_) => {
                self.evaluate(&batch.slice(0, rows / 2), first, made)?;
                self.evaluate(&batch.slice(rows / 2, rows - rows / 2), first + rows / 2, made)?;
            }
        }
        Ok(())
    }

    /// Limits that every row which satisfies this predicate is within.
    pub fn bounds(&self) -> Vec<Bound> {
        bounds::of_condition(&self.logical, &|name| Some(self.inputs[self.schema.index_of(name).ok()?]))
    }
}
