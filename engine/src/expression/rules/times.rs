//! Functions and casts that DataFusion would work out on UTC's clock, or with a part of the time left out.

use std::mem::take;

use arrow::compute::kernels::cast_utils::parse_interval_month_day_nano;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::datetime::to_local_time;
use datafusion::logical_expr::expr::{BinaryExpr, Cast, ScalarFunction, TryCast};
use datafusion::logical_expr::{Expr, Operator, cast, lit, try_cast};
use hakobu_sql::time::Zone;
use hakobu_sql::{Error, Type};

use super::{Rules, constant_text, has_part, is_local, is_time, type_of};
use crate::expression::errors::external;

impl Rules {
    fn zoned(&self, unit: TimeUnit) -> DataType {
        DataType::Timestamp(unit, Some(self.options.zone.name().into()))
    }

    /// `cast` is the strict or the lenient one.
    fn of_seconds(&self, seconds: Expr, kind: &DataType, cast: fn(Expr, DataType) -> Expr) -> Expr {
        let time = match kind.is_integer() {
            true => cast(seconds, self.zoned(TimeUnit::Second)),
            false => cast(cast(seconds, DataType::Decimal128(18, 6)) * lit(1_000_000), DataType::Int64),
        };
        cast(time, self.zoned(TimeUnit::Microsecond))
    }

    fn is_in_other_zone(&self, kind: &DataType) -> bool {
        matches!(kind, DataType::Timestamp(_, Some(zone)) if **zone != *self.options.zone.name())
    }

    /// `AT TIME ZONE` keeps an instant, and shows it in that zone. DataFusion's gives a clock's reading, which would then be
    /// taken for one in the pipeline's zone. In `CAST(x AS TIMESTAMP) AT TIME ZONE 'UTC'`, the reading is one in that zone.
    pub(super) fn read_in_named_zone(&self, mut expression: Expr, schema: &DFSchema) -> Result<Expr> {
        let Expr::ScalarFunction(call) = &mut expression else { return Ok(expression) };
        let ("timezone", [zone, time]) = (call.func.name(), &mut call.args[..]) else { return Ok(expression) };
        let Some(zone) = constant_text(zone).map(Zone::named).transpose().map_err(external)? else {
            return Ok(expression);
        };
        let in_zone = |unit| DataType::Timestamp(unit, Some(zone.name().into()));
        let is_lenient = matches!(time, Expr::TryCast(_));
        if let Expr::Cast(Cast { expr: reading, field }) | Expr::TryCast(TryCast { expr: reading, field }) = time
            && matches!(field.data_type(), DataType::Timestamp(_, None))
            && let from = type_of(reading, schema)
            && (from.is_string() || is_local(&from))
        {
            *time = match is_lenient {
                true => try_cast(take(reading), in_zone(TimeUnit::Microsecond)),
                false => {
                    self.convert.call(vec![take(reading), lit("timestamp"), lit(ScalarValue::Null), lit(zone.name())])
                }
            };
        }
        let unit = if let DataType::Timestamp(unit, _) = type_of(time, schema) { unit } else { TimeUnit::Microsecond };
        Ok(cast(take(time), in_zone(unit)))
    }

    /// Most databases would read its clock in the named zone, but here it has been read in the pipeline's by then.
    /// `planned` has the types that DataFusion gave the columns, and `now` those that the rules have.
    pub(super) fn refuse_late_zones(&self, expression: &Expr, planned: &DFSchema, now: &DFSchema) -> Result<()> {
        let is_late = |part: &Expr| {
            let Expr::ScalarFunction(call) = part else { return Ok(false) };
            let ("timezone", [zone, time]) = (call.func.name(), &call.args[..]) else { return Ok(false) };
            let time = match time {
                Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) if is_reading(time, planned) => {
                    expr
                }
                other => other,
            };
            let is_unread = matches!(time, Expr::Column(_)) && is_local(&type_of(time, now));
            Ok(constant_text(zone) != Some(self.options.zone.name()) && is_reading(time, planned) && !is_unread)
        };
        match expression.exists(is_late)? {
            true => Err(external(Error::invalid(
                "this TIMESTAMP has been read in the pipeline's zone before AT TIME ZONE. To read it in the other, \
                put AT TIME ZONE right after its CAST or column. To keep its instant, cast it to TIMESTAMPTZ",
            ))),
            false => Ok(()),
        }
    }

    pub(super) fn mend_times(&self, expression: &mut Expr, schema: &DFSchema) -> Result<()> {
        match expression {
            Expr::ScalarFunction(call) => {
                self.mend_call(call, schema)?;
                part_of_duration(expression, schema);
            }
            // DataFusion would keep a date a date, and drop the hours.
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) => {
                let has_hours = |length: &Expr| match length.as_literal() {
                    Some(ScalarValue::IntervalMonthDayNano(Some(interval))) => interval.nanoseconds != 0,
                    _ => matches!(type_of(length, schema), DataType::Duration(_) | DataType::Interval(_)),
                };
                if has_hours(left) || has_hours(right) {
                    let dates = [left, right].into_iter().filter(|side| type_of(side, schema) == DataType::Date32);
                    dates.for_each(|date| self.convert(date, Type::Timestamp));
                }
            }
            Expr::Cast(Cast { expr, field }) => {
                let from = type_of(expr, schema);
                let output = match field.data_type() {
                    DataType::Timestamp(..) if from.is_numeric() => {
                        *expression = self.of_seconds(take(expr), &from, cast);
                        return Ok(());
                    }
                    other if self.is_in_other_zone(other) => None,
                    DataType::Date32 if self.is_in_other_zone(&from) => None,
                    DataType::Timestamp(..) if from.is_string() || is_time(&from) => Some(Type::Timestamp),
                    DataType::Date32 if from.is_string() || is_time(&from) => Some(Type::Date),
                    text if text.is_string() && is_time(&from) => Some(Type::String),
                    _ => None,
                };
                if let Some(output) = output {
                    *expression = self.converted(take(expr), output);
                }
            }
            Expr::TryCast(TryCast { expr, field }) if matches!(field.data_type(), DataType::Timestamp(_, None)) => {
                *expression = match type_of(expr, schema) {
                    from if from.is_numeric() => self.of_seconds(take(expr), &from, try_cast),
                    _ => try_cast(take(expr), self.zoned(TimeUnit::Microsecond)),
                };
            }
            _ => {}
        }
        Ok(())
    }

    fn mend_call(&self, call: &mut ScalarFunction, schema: &DFSchema) -> Result<()> {
        let name = call.func.name();
        let is_epoch = call.args.first().and_then(constant_text).is_some_and(|unit| unit.eq_ignore_ascii_case("epoch"));
        let (first_time, needs_zone) = match name {
            "from_unixtime" if call.args.len() == 1 => {
                call.args.push(lit(self.options.zone.name()));
                return Ok(());
            }
            "strftime" if matches!(call.args.len(), 1 | 2) => {
                if let DataType::Timestamp(_, Some(zone)) = type_of(&call.args[0], schema)
                    && *zone != *self.options.zone.name()
                {
                    call.args.resize(2, lit(ScalarValue::Null));
                    call.args.push(lit(&*zone));
                }
                return Ok(());
            }
            "to_unixtime" if call.args.len() == 1 => (0, true),
            "date_part" | "date_trunc" => (1, is_epoch),
            "date_bin" => (1, true),
            _ => return Ok(()),
        };
        let needs_reading = |time: &&mut Expr| {
            let kind = type_of(time, schema);
            kind.is_string() && name != "to_unixtime" || needs_zone && is_local(&kind)
        };
        call.args
            .iter_mut()
            .skip(first_time)
            .filter(needs_reading)
            .for_each(|time| self.convert(time, Type::Timestamp));
        if name == "date_bin" && call.args.get(1).is_some_and(|time| is_time(&type_of(time, schema))) {
            if call.args.len() == 2 {
                if self.is_in_other_zone(&type_of(&call.args[1], schema)) {
                    return Err(external(Error::invalid(
                        "`date_bin` needs an origin in another zone. Give one, or use `date_trunc`",
                    )));
                }
                call.args.push(self.constant("1970-01-01", Type::TimestampNanos).map_err(external)?);
            }
            let stride = match call.args[0].as_literal() {
                Some(ScalarValue::IntervalMonthDayNano(stride)) => *stride,
                _ => constant_text(&call.args[0]).and_then(|text| parse_interval_month_day_nano(text).ok()),
            };
            // Days and months follow the clock, which summer time moves.
            if stride.is_some_and(|stride| stride.nanoseconds == 0)
                && !self.is_in_other_zone(&type_of(&call.args[1], schema))
            {
                call.args.iter_mut().skip(1).for_each(|time| *time = to_local_time().call(vec![take(time)]));
            }
        }
        Ok(())
    }
}

/// Whether it is a timestamp without a zone that comes of a cast or a column, and not of `AT TIME ZONE`.
fn is_reading(time: &Expr, schema: &DFSchema) -> bool {
    matches!(type_of(time, schema), DataType::Timestamp(_, None))
        && match time {
            Expr::Column(_) => true,
            Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => {
                let from = type_of(expr, schema);
                from.is_string() || from == DataType::Date32 || is_reading(expr, schema)
            }
            Expr::ScalarFunction(call) if call.name() == "timezone" => false,
            other => has_part(other, |part| is_reading(part, schema)),
        }
}

/// Of the time between two timestamps, DataFusion would give all hours for `hour`, and whole seconds for `epoch`.
fn part_of_duration(expression: &mut Expr, schema: &DFSchema) {
    let Expr::ScalarFunction(call) = expression else { return };
    let ("date_part", [unit, length]) = (call.func.name(), &mut call.args[..]) else { return };
    if !matches!(type_of(length, schema), DataType::Duration(_)) {
        return;
    }
    let micros = cast(cast(length.clone(), DataType::Duration(TimeUnit::Microsecond)), DataType::Int64);
    *expression = match constant_text(unit).unwrap_or_default().to_lowercase().trim_end_matches('s') {
        "epoch" => cast(micros, DataType::Float64) / lit(1e6),
        "millisecond" => micros % lit(60_000_000) / lit(1000),
        "microsecond" => micros % lit(60_000_000),
        "hour" => take(expression) % lit(24),
        "minute" | "second" => take(expression) % lit(60),
        _ => return,
    };
}
