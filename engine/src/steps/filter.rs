use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, Scalar as One};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::{cmp, comparison};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use hakobu_connectors::options::{Either, given};
use hakobu_connectors::source::Bound;
use hakobu_sql::kernel::true_rows;
use hakobu_sql::number::Number;
use hakobu_sql::text::pattern::{Anchors, Pattern};
use hakobu_sql::{Checked, Error, Result, Type, cast, names};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::expression::{text_against_number, with_one_nan};
use crate::pipeline::Scalar;
use crate::plan::{Scope, Stage};

/// Keeps the rows that a SQL predicate, or a tree of conditions, is true for.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Filter(Either<Scalar, Condition>);

/// Either `all`, or `any`, or `column` with `op` and `value`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Condition {
    all: Option<Vec<Condition>>,
    any: Option<Vec<Condition>>,
    column: Option<String>,
    op: Option<Op>,
    /// Read as the column's type.
    #[serde(default, deserialize_with = "given")]
    value: Option<Scalar>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Op {
    #[serde(rename = ">")]
    Greater,
    #[serde(rename = ">=")]
    AtLeast,
    #[serde(rename = "<")]
    Less,
    #[serde(rename = "<=")]
    AtMost,
    #[serde(rename = "==")]
    Equal,
    #[serde(rename = "!=")]
    Unequal,
    StartWith,
    EndWith,
    Include,
    IsNull,
    IsNotNull,
    Regexp,
}

impl Filter {
    /// Returns the predicate, if it is written in SQL.
    pub fn get_sql(&self) -> Option<&Scalar> {
        if let Either::Short(sql) = &self.0 { Some(sql) } else { None }
    }

    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Stage> {
        let mut stage = Stage::new(input);
        let keep = match &self.0 {
            Either::Short(text) => {
                let predicate = scope.sql()?.predicate(text, &stage)?;
                stage.bounds = predicate.bounds();
                predicate.add_to(&mut stage, None)
            }
            Either::Full(condition) => {
                let mut compiler = Compiler { stage: &mut stage, input, scope, may_fail: false };
                let (keep, bounds) = compiler.condition(condition)?;
                stage.bounds = if compiler.may_fail { Vec::new() } else { bounds };
                keep
            }
        };
        stage.keep(keep);
        Ok(stage)
    }
}

struct Compiler<'a> {
    stage: &'a mut Stage,
    input: &'a SchemaRef,
    scope: &'a Scope,
    may_fail: bool,
}

type Compare = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;

impl Compiler<'_> {
    /// The column that tells where it holds, and limits that every such row is within.
    fn condition(&mut self, condition: &Condition) -> Result<(usize, Vec<Bound>)> {
        let (parts, all) = match condition {
            Condition { all: None, any: None, column: Some(name), op: Some(op), value } => {
                return self
                    .comparison(name, *op, value.as_ref().filter(|value| !value.is_null()))
                    .map_err(|error| error.about(name));
            }
            Condition { all: Some(parts), any: None, column: None, op: None, value: None } if !parts.is_empty() => {
                (parts, true)
            }
            Condition { all: None, any: Some(parts), column: None, op: None, value: None } if !parts.is_empty() => {
                (parts, false)
            }
            _ => {
                return Err(Error::invalid(
                    "a condition is `{column, op, value}`, or `all` or `any` with a list of conditions",
                ));
            }
        };
        let (inputs, bounds): (Vec<_>, Vec<_>) =
            parts.iter().map(|part| self.condition(part)).collect::<Result<_>>()?;
        let joined = self.flags(inputs, move |parts| {
            let each = parts.iter().map(|part| holds(part.as_boolean(), false));
            Ok(each
                .reduce(|one, other| if all { &one & &other } else { &one | &other })
                .unwrap_or_else(|| BooleanBuffer::new_unset(0)))
        });
        Ok((joined, if all { bounds.concat() } else { Vec::new() }))
    }

    fn flags(
        &mut self,
        inputs: Vec<usize>,
        test: impl Fn(&[ArrayRef]) -> Result<BooleanBuffer> + Send + Sync + 'static,
    ) -> usize {
        self.stage.add(inputs, vec![Type::Boolean.field("")], None, move |inputs, _| {
            Ok(Checked::clean(Arc::new(BooleanArray::new(test(inputs)?, None))).into())
        })
    }

    fn comparison(&mut self, name: &str, op: Op, value: Option<&Scalar>) -> Result<(usize, Vec<Bound>)> {
        let column = names::column(self.input, name)?;
        let (field, options) = (self.input.field(column), &self.scope.context.casting);
        let (compare, on_text): (Compare, bool) = match op {
            Op::IsNull | Op::IsNotNull => {
                let test = if op == Op::IsNull { arrow::compute::is_null } else { arrow::compute::is_not_null };
                return Ok((
                    self.flags(vec![column], move |inputs| Ok(test(&inputs[0])?.values().clone())),
                    Vec::new(),
                ));
            }
            Op::Greater => (cmp::gt, false),
            Op::AtLeast => (cmp::gt_eq, false),
            Op::Less => (cmp::lt, false),
            Op::AtMost => (cmp::lt_eq, false),
            Op::Equal => (cmp::eq, false),
            Op::Unequal => (cmp::neq, false),
            Op::StartWith => (comparison::starts_with, true),
            Op::EndWith => (comparison::ends_with, true),
            Op::Include | Op::Regexp => (comparison::contains, true),
        };
        let value = value.ok_or_else(|| {
            Error::invalid(format!(
                "the condition on `{name}` needs a `value`. For nulls, use `op: is_null` or `is_not_null`"
            ))
        })?;
        let compared = Some(Type::nearest(field)).filter(|own| !on_text && *own != Type::Json).unwrap_or(Type::String);
        if compared == Type::String && !on_text && !field.data_type().is_null() && is_number(value, op) {
            return Err(text_against_number(name));
        }
        let convert = cast::kernel(field, compared, &cast::Options::in_zone(&options.zone))?;
        self.may_fail |= !convert.is_identity() || op == Op::Regexp;
        if op == Op::Regexp {
            return Ok((
                self.stage.apply(
                    column,
                    field.name(),
                    convert.then(Pattern::new(&value.text, Anchors::WholeValue)?.into_test()),
                ),
                Vec::new(),
            ));
        }
        let literal = super::constants::literal(value, compared, options)?;
        if literal.is_null(0) {
            return Err(Error::invalid(format!("the `value` for `{name}` is empty, which is no {compared}")));
        }
        let side = |ops: [Op; 3]| ops.contains(&op).then(|| literal.clone());
        let bound = Bound {
            column,
            least: side([Op::Greater, Op::AtLeast, Op::Equal]),
            most: side([Op::Less, Op::AtMost, Op::Equal]),
        };
        let converted = self.stage.apply(column, field.name(), convert);
        let literal = One::new(without_negative_zero(&literal));
        let test = move |inputs: &[ArrayRef]| {
            Ok(holds(&compare(&with_one_nan(without_negative_zero(&inputs[0])), &literal)?, op == Op::Unequal))
        };
        Ok((self.flags(vec![converted], test), vec![bound]))
    }
}

/// A bare `007` or `1.10` is text that someone did not quote, unless it is to be ordered.
fn is_number(value: &Scalar, op: Op) -> bool {
    let number = value.bare().and_then(|text| Number::read(text, None).ok()?);
    number.is_some_and(|number| {
        !matches!(op, Op::Equal | Op::Unequal)
            || number.whole_digits() + number.fraction_digits() < 100 && number.to_plain() == value.text
    })
}

fn holds(outcome: &BooleanArray, when_null: bool) -> BooleanBuffer {
    match outcome.nulls() {
        Some(nulls) if when_null => outcome.values() | &!nulls.inner(),
        _ => true_rows(outcome),
    }
}

/// Arrow puts -0 below 0.
fn without_negative_zero(values: &ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Float64 => Arc::new(
            values
                .as_primitive::<arrow::datatypes::Float64Type>()
                .unary::<_, arrow::datatypes::Float64Type>(|value| value + 0.0),
        ),
        _ => values.clone(),
    }
}
