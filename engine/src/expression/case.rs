//! A CASE whose branches are so cheap that it is quicker to work out each for all rows, and then pick.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use super::equal::EqualsShort;
use super::nan::OneNan;
use super::rules::Checked;

type Part = Arc<dyn PhysicalExpr>;

#[derive(Debug, PartialEq, Eq, Hash)]
struct EagerCase {
    case: Arc<CaseExpr>,
    kind: DataType,
}

/// The whole expression may then give its text as views.
pub fn with_eager_cases(whole: Part, schema: &Schema) -> Result<Part> {
    let replace = |part: Part, is_whole: bool| {
        let is_suited = |case: &&CaseExpr| {
            case.expr().is_none() && case.children().into_iter().skip(1).all(|branch| is_cheap(branch, schema))
        };
        let Some(case) = part.downcast_ref::<CaseExpr>().filter(is_suited) else { return Ok(Transformed::no(part)) };
        let case = CaseExpr::try_new(None, case.when_then_expr().to_vec(), case.else_expr().cloned())?.into();
        let kind = match part.data_type(schema)? {
            DataType::Utf8 if is_whole => DataType::Utf8View,
            kind if kind.is_primitive() || kind == DataType::Utf8View => kind,
            _ => return Ok(Transformed::no(part)),
        };
        Ok(Transformed::yes(Arc::new(EagerCase { case, kind }) as Part))
    };
    let inner = whole.map_children(|child| child.transform_up(|part| replace(part, false)))?.data;
    Ok(replace(inner, true)?.data)
}

fn is_cheap(part: &Part, schema: &Schema) -> bool {
    let is_number = |part: &Part| part.data_type(schema).is_ok_and(|kind| kind.is_numeric());
    let is_own = |call: &ScalarFunctionExpr| {
        let function = call.fun().inner();
        function.is::<Checked>() || function.is::<EqualsShort>() || function.is::<OneNan>()
    };
    let is_cheap_step = part.is::<Column>()
        || part.is::<Literal>()
        || part.is::<IsNullExpr>()
        || part.is::<IsNotNullExpr>()
        || part.is::<NotExpr>()
        || part.is::<InListExpr>()
        || part.is::<EagerCase>()
        || part.downcast_ref::<BinaryExpr>().is_some_and(|binary| {
            binary.op().supports_propagation()
                || binary.op().is_logic_operator()
                || binary.op().is_numerical_operators()
        })
        || part.downcast_ref::<CastExpr>().is_some_and(|cast| is_number(part) && is_number(cast.expr()))
        || part.downcast_ref().is_some_and(is_own);
    is_cheap_step && part.children().into_iter().all(|child| is_cheap(child, schema))
}

impl EagerCase {
    fn pick(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let (rows, mut results) = (batch.num_rows(), Vec::new());
        // Where a result starts among all of them, and a mask for the row's number, which a constant ignores.
        let mut add = |result: ColumnarValue| -> Result<(u32, u32)> {
            let start = results.iter().map(Array::len).sum::<usize>() as u32;
            let (values, mask) = match result {
                ColumnarValue::Array(values) => (values, u32::MAX),
                ColumnarValue::Scalar(value) => (value.to_array()?, 0),
            };
            results.push(cast(&values, &self.kind)?);
            Ok((start, mask))
        };
        let nothing = Ok(ColumnarValue::Scalar(ScalarValue::Null));
        let (_, mask) = add(self.case.else_expr().map_or(nothing, |otherwise| otherwise.evaluate(batch))?)?;
        let mut picks: Vec<u32> = (0..rows as u32).map(|row| row & mask).collect();
        for (when, then) in self.case.when_then_expr().iter().rev() {
            let flags = cast(&when.evaluate(batch)?.into_array(rows)?, &DataType::Boolean)?;
            let flags = flags.as_boolean();
            let holds = flags.nulls().map_or_else(|| flags.values().clone(), |known| known.inner() & flags.values());
            let (start, mask) = add(then.evaluate(batch)?)?;
            for ((first, picks), word) in
                (0..).step_by(64).zip(picks.chunks_mut(64)).zip(holds.bit_chunks().iter_padded())
            {
                for (slot, pick) in (0..).zip(picks) {
                    *pick =
                        std::hint::select_unpredictable(word >> slot & 1 == 1, start + ((first + slot) & mask), *pick);
                }
            }
        }
        let all = concat(&results.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        Ok(take(&all, &UInt32Array::from(picks), None)?)
    }
}

impl fmt::Display for EagerCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.case.fmt(f)
    }
}

impl PhysicalExpr for EagerCase {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(self.kind.clone())
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    /// A branch may fail on rows that do not take it.
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        self.pick(batch).map(ColumnarValue::Array).or_else(|_| self.case.evaluate(batch)?.cast_to(&self.kind, None))
    }

    fn children(&self) -> Vec<&Part> {
        self.case.children()
    }

    /// DataFusion renumbers the columns when this is inside a CASE of its own.
    fn with_new_children(self: Arc<Self>, children: Vec<Part>) -> Result<Part> {
        self.case.clone().with_new_children(children)
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.case.fmt_sql(f)
    }
}
