//! `date_trunc`, `date_part`, `to_char` and adding an interval, by hakobu's own calendar.
//! DataFusion's are slow in a zone, and its `date_trunc` ends at the year 2261.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, ScalarUDF, cast, lit};
use hakobu_sql::cast::Options;
use hakobu_sql::functions::{Call, from_kernel};
use hakobu_sql::time::shift::shift;
use hakobu_sql::time::units::Unit;
use hakobu_sql::time::{Format, Zone};
use hakobu_sql::{Error, Kernel, Result, Type};

use super::constant_text;

#[derive(Clone)]
pub struct Calendar {
    start: ScalarUDF,
    number: ScalarUDF,
    shift: ScalarUDF,
    text: ScalarUDF,
    zone: Zone,
}

fn unit(call: &Call) -> Result<Unit> {
    Unit::named(call.text(0)?).ok_or_else(|| Error::invalid("there is no such unit"))
}

fn interval(call: &Call) -> Result<IntervalMonthDayNano> {
    let (months, days, nanos) = (call.number(0)?, call.number(1)?, call.number(2)?);
    Ok(IntervalMonthDayNano::new(months.unwrap_or(0), days.unwrap_or(0), nanos.unwrap_or(0)))
}

fn printing(call: &Call) -> Result<Kernel> {
    let format = Some(Format::new(call.text(0)?)?);
    hakobu_sql::cast::kernel(call.input, Type::String, &Options { format, ..Options::in_zone(call.zone()) })
}

/// Whether DataFusion and Ruby print by it alike in the years 1 to 9999.
fn is_printed_alike(format: &str) -> bool {
    let is_known = |rest: &str| rest.starts_with(|directive| "YmdHMSFT".contains(directive));
    format.split_once('%').is_some_and(|(_, rest)| rest.split('%').all(is_known))
}

impl Calendar {
    pub fn new(options: &Options) -> Self {
        Self {
            start: from_kernel("start_of(x, unit)", options, |call| {
                Ok(unit(call)?.start(Type::nearest(call.input), call.zone()))
            }),
            number: from_kernel("number_of(x, unit)", options, |call| Ok(unit(call)?.number(call.zone()))),
            shift: from_kernel("shift(x, months, days, nanos)", options, |call| {
                Ok(shift(interval(call)?, Type::nearest(call.input), call.zone()))
            }),
            text: from_kernel("text_of(x, format)", options, printing),
            zone: options.zone.clone(),
        }
    }

    /// `None` for any other expression, unit or zone.
    pub fn in_place_of(&self, expression: &Expr, schema: &DFSchema) -> Option<Expr> {
        match expression {
            Expr::ScalarFunction(call) if call.name() == "to_char" => self.printed(call, schema),
            Expr::ScalarFunction(call) => self.of_unit(call, schema),
            Expr::BinaryExpr(sum) => self.shifted(sum, schema),
            _ => None,
        }
    }

    /// The type of a date, or of a timestamp in the pipeline's zone.
    fn kind_of(&self, time: &Expr, schema: &DFSchema) -> Option<DataType> {
        time.get_type(schema).ok().filter(|kind| match kind {
            DataType::Timestamp(_, Some(zone)) => **zone == *self.zone.name(),
            other => *other == DataType::Date32,
        })
    }

    fn of_unit(&self, call: &ScalarFunction, schema: &DFSchema) -> Option<Expr> {
        let [name, time] = &call.args[..] else { return None };
        let (unit, kind) = (Unit::named(constant_text(name)?)?, self.kind_of(time, schema)?);
        let arguments = vec![time.clone(), name.clone()];
        match call.name() {
            "date_part" => Some(cast(self.number.call(arguments), DataType::Int32)),
            "date_trunc" if kind != DataType::Date32 && !matches!(unit, Unit::Dow | Unit::Doy) => {
                Some(cast(self.start.call(arguments), kind))
            }
            _ => None,
        }
    }

    fn printed(&self, call: &ScalarFunction, schema: &DFSchema) -> Option<Expr> {
        let [time, format] = &call.args[..] else { return None };
        constant_text(format).filter(|format| is_printed_alike(format)).and(self.kind_of(time, schema))?;
        Some(cast(self.text.call(call.args.clone()), DataType::Utf8))
    }

    fn shifted(&self, BinaryExpr { left, op, right }: &BinaryExpr, schema: &DFSchema) -> Option<Expr> {
        let ScalarValue::IntervalMonthDayNano(Some(by)) = right.as_literal()? else { return None };
        let by = match op {
            Operator::Plus => *by,
            Operator::Minus => by.checked_neg()?,
            _ => return None,
        };
        let is_whole = |kind: &DataType| {
            if *kind == DataType::Date32 { by.nanoseconds == 0 } else { by.nanoseconds % 1_000_000_000 == 0 }
        };
        let kind = self.kind_of(left, schema).filter(is_whole)?;
        Some(cast(self.shift.call(vec![(**left).clone(), lit(by.months), lit(by.days), lit(by.nanoseconds)]), kind))
    }
}
