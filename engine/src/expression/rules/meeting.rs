//! Values of different types that are compared, or that share a column.

use std::mem::take;

use arrow::datatypes::{DataType, Field, IntervalMonthDayNano};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::{Between, BinaryExpr, InList, InSubquery, SetComparison};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, Operator, cast, lit, when};
use hakobu_sql::number::Digits;
use hakobu_sql::{Error, Type, types};

use super::plans::{columns_of, with_columns};
use super::{Rules, constant_text, is_local, is_time, type_of};
use crate::expression::errors::{external, text_against_number};

pub type Sides<'a> = Vec<(&'a mut Expr, DataType)>;

pub fn sides<'a>(values: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> Sides<'a> {
    values.into_iter().map(|value| (type_of(value, schema), value)).map(|(kind, value)| (value, kind)).collect()
}

/// Those of a tuple that meets so many columns, or else the value itself.
fn members(value: &mut Expr, columns: usize) -> &mut [Expr] {
    let is_tuple = columns > 1 && matches!(value, Expr::ScalarFunction(call) if call.name() == "struct");
    match (is_tuple, value) {
        (true, Expr::ScalarFunction(tuple)) => &mut tuple.args,
        (_, value) => std::slice::from_mut(value),
    }
}

impl Rules {
    pub(super) fn mend_meetings(&self, expression: &mut Expr, schema: &DFSchema) -> Result<()> {
        use Operator::{
            Divide, Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, Minus, Modulo, Multiply, NotEq, Plus,
            StringConcat,
        };
        match expression {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let both = sides([&mut **left, right], schema);
                match op {
                    Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => self.compare(both)?,
                    Plus | Minus | Multiply | Divide | Modulo if both.iter().any(|(_, kind)| kind.is_numeric()) => {
                        self.align(both)?
                    }
                    Minus => self.harmonize(both),
                    StringConcat => {
                        let printed = both.into_iter().filter(|(_, kind)| is_time(kind) || kind.is_numeric());
                        printed.for_each(|(side, _)| self.convert(side, Type::String));
                    }
                    _ => {}
                }
            }
            Expr::Between(Between { expr, low, high, .. }) => self.compare(sides([&mut **expr, low, high], schema))?,
            Expr::InList(InList { expr, list, .. }) => {
                self.compare(sides([&mut **expr].into_iter().chain(list), schema))?
            }
            Expr::InSubquery(InSubquery { expr, subquery, .. })
            | Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
                let mut columns = columns_of(&subquery.subquery);
                let outer = members(expr, columns.len());
                for (outer, inner) in
                    sides(outer, schema).into_iter().zip(sides(&mut columns, subquery.subquery.schema()))
                {
                    self.mend_json_meeting(vec![(&mut *outer.0, schema), (&mut *inner.0, subquery.subquery.schema())]);
                    self.compare(vec![outer, inner])?;
                }
                subquery.subquery = with_columns(&subquery.subquery, columns)?;
                // DataFusion would take a column of the outer row for the subquery's, if they have one name.
                if let Expr::SetComparison(SetComparison { subquery, .. }) = expression {
                    let values = columns_of(&subquery.subquery).into_iter().map(|value| value.alias("\0value"));
                    subquery.subquery = LogicalPlanBuilder::from(subquery.subquery.clone())
                        .project(values)?
                        .alias("\0set")?
                        .build()?
                        .into();
                }
            }
            Expr::Case(case) => {
                let (whens, thens): (Vec<_>, Vec<_>) =
                    case.when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
                if let Some(subject) = &mut case.expr {
                    self.compare(sides([&mut **subject].into_iter().chain(whens), schema))?;
                }
                self.harmonize(sides(thens.into_iter().chain(case.else_expr.as_deref_mut()), schema));
            }
            Expr::ScalarFunction(call) => match call.name() {
                "nullif" | "greatest" | "least" => self.compare(sides(&mut call.args, schema))?,
                "coalesce" => self.align(sides(&mut call.args, schema))?,
                "nvl2" => {
                    if let [test, given, lacking] = &mut call.args[..] {
                        self.harmonize(sides([&mut *given, lacking], schema));
                        *expression = when(take(test).is_not_null(), take(given)).otherwise(take(lacking))?;
                    }
                }
                "make_array" => self.align(sides(&mut call.args, schema))?,
                "array_has" => {
                    if let [list, value] = &mut call.args[..]
                        && let DataType::List(item) = type_of(list, schema)
                        && types::is_text(item.data_type())
                        && type_of(value, schema).is_numeric()
                    {
                        return Err(external(text_against_number(&list.schema_name().to_string())));
                    }
                }
                _ => {}
            },
            Expr::WindowFunction(call) if matches!(call.fun.name(), "lag" | "lead") => {
                let both = sides(call.params.args.iter_mut().step_by(2), schema);
                if both.iter().all(|(_, kind)| is_time(kind)) {
                    self.harmonize(both);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// DataFusion would put a timestamp beside a date on UTC's clock, and round a double beside a decimal.
    pub(super) fn harmonize(&self, sides: Sides) {
        let has_zoned = sides.iter().any(|(_, kind)| matches!(kind, DataType::Timestamp(_, Some(_))));
        let widest = sides.iter().map(|(_, kind)| kind).filter(|kind| kind.is_floating()).max().cloned();
        for (side, own) in sides {
            match &widest {
                Some(widest) if own.is_decimal() => {
                    let kind = if side.as_literal().is_some() { widest.clone() } else { DataType::Float64 };
                    *side = cast(take(side), kind);
                }
                _ if has_zoned && is_local(&own) => self.convert(side, Type::Timestamp),
                _ => {}
            }
        }
    }

    /// Like [`Rules::harmonize`], and text is read as the type that it meets.
    fn align(&self, mut sides: Sides) -> Result<()> {
        let kinds = || sides.iter().map(|(_, kind)| kind);
        let timestamp = kinds().find(|kind| matches!(kind, DataType::Timestamp(..)));
        let Some(kind) =
            timestamp.or(kinds().find(|kind| kind.is_numeric() || is_time(kind) || **kind == DataType::Boolean))
        else {
            return Ok(());
        };
        let (wanted, is_number) = (Type::nearest(&Field::new("", kind.clone(), true)), kind.is_numeric());
        for (side, own) in &mut sides {
            if let Some(text) = constant_text(side) {
                **side = self.constant(text, wanted).map_err(external)?;
                *own = type_of(side, &DFSchema::empty());
            } else if types::is_text(own) && is_number {
                let column = side.column_refs().into_iter().map(|column| column.name.clone()).min();
                return Err(external(text_against_number(&column.unwrap_or_else(|| "the value".to_owned()))));
            } else if types::is_text(own) || wanted != Type::Date && is_local(own) {
                self.convert(side, wanted);
                *own = wanted.data_type();
            }
        }
        self.harmonize(sides);
        Ok(())
    }

    /// Like [`Rules::align`]. DataFusion would take any interval of a day for longer than any number of hours.
    pub(super) fn compare(&self, mut sides: Sides) -> Result<()> {
        if sides.iter().any(|(_, kind)| is_time(kind)) && sides.iter().any(|(_, kind)| kind.is_numeric()) {
            return Err(external(Error::invalid(
                "a date or timestamp cannot be compared with a number. Write it in quotes, as '2026-03-09'",
            )));
        }
        for (side, own) in sides.iter_mut().filter(|(_, own)| matches!(own, DataType::Interval(_))) {
            if let Some(ScalarValue::IntervalMonthDayNano(Some(interval))) = side.as_literal() {
                let micros = length_of(*interval)
                    .ok_or_else(|| external(Error::invalid("this interval is too long, or has nanoseconds")))?;
                **side = lit(ScalarValue::DurationMicrosecond(Some(micros)));
                *own = type_of(side, &DFSchema::empty());
            } else {
                return Err(external(Error::invalid(
                    "only a constant interval can be compared, such as INTERVAL '1 day 2 hours'. Or add it to a timestamp first",
                )));
            }
        }
        self.align(sides)
    }

    /// A number that `wanted` cannot hold, as 2.5 against a long, keeps its own digits.
    pub(super) fn constant(&self, text: &str, wanted: Type) -> Result<Expr, Error> {
        let read = |output| hakobu_sql::cast::literal(Some(text), output, &self.options);
        let exact = || Digits::of(text.trim().into()).exact_type().filter(|_| wanted.is_number());
        let value = read(wanted).or_else(|error| exact().map_or(Err(error), read))?;
        if value.is_null(0) {
            return Err(Error::invalid(format!("empty text is compared with a {wanted}. For nulls, write IS NULL")));
        }
        Ok(lit(match ScalarValue::try_from_array(&value, 0).map_err(Error::invalid)? {
            ScalarValue::TimestampMicrosecond(count, _) => {
                ScalarValue::TimestampMicrosecond(count, Some(self.options.zone.name().into()))
            }
            ScalarValue::TimestampNanosecond(count, _) => {
                ScalarValue::TimestampNanosecond(count, Some(self.options.zone.name().into()))
            }
            other => other,
        }))
    }
}

/// In microseconds, with 30 days to a month as in PostgreSQL.
fn length_of(IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> Option<i64> {
    let micros = (30 * i64::from(months) + i64::from(days)).checked_mul(86_400_000_000)?;
    micros.checked_add(nanoseconds / 1000).filter(|_| nanoseconds % 1000 == 0)
}
