//! Aggregates and windows where DataFusion would lose digits, overflow, or tell -0 from 0.

use std::mem::take;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{
    Cast, Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, cast, lit,
};

use super::{percentile, places, sliding, type_of};

pub fn mend(expression: &mut Expr, schema: &DFSchema) -> Result<()> {
    match expression {
        Expr::AggregateFunction(call) if call.func.name() == "percentile_cont" => {
            as_doubles(&mut call.params.args);
            let descends = call.params.order_by.pop().is_some_and(|key| !key.asc);
            if let Some(share) = call.params.args.get_mut(1).filter(|_| descends) {
                *share = lit(1.0) - take(share);
            }
            call.func = percentile::function();
        }
        Expr::WindowFunction(call) => {
            let slides = !call.params.window_frame.start_bound.is_unbounded() && !call.params.distinct;
            let own = match (call.fun.name(), &call.params.args[..]) {
                ("percentile_cont", _) => Some(percentile::function()),
                (name, [value]) if slides => sliding::function(name, &type_of(value, schema)),
                _ => None,
            };
            if let Some(own) = own {
                as_doubles(&mut call.params.args);
                call.fun = WindowFunctionDefinition::AggregateUDF(own);
            }
            // DataFusion rounds a distance to the key's places, and where a bound passes a long's limit it takes in the nulls.
            if let (Some(wanted), [key]) = (places_of_range(&call.params.window_frame), &mut call.params.order_by[..])
                && let Some(own) = places(&type_of(&key.expr, schema)).filter(|own| *own < i8::MAX)
            {
                key.expr = cast(take(&mut key.expr), DataType::Decimal128(38, own.max(wanted)));
            }
            let ordered = call.params.order_by.iter_mut().map(|key| &mut key.expr);
            for key in call.params.partition_by.iter_mut().chain(ordered) {
                let kind = type_of(key, schema);
                if kind.is_floating() {
                    *key = take(key) + lit(ScalarValue::new_zero(&kind)?);
                }
            }
        }
        _ => {}
    }
    Ok(())
}

/// Returns the sort key with the most decimals among those that [`mend`] widened in `calls` for a RANGE with a distance.
pub fn find_widened_range_key(calls: &[Expr]) -> Option<Cast> {
    let get_widened_key = |call: &Expr| {
        let Expr::WindowFunction(call) = call.clone().unalias() else { return None };
        places_of_range(&call.params.window_frame)?;
        match &call.params.order_by.first()?.expr {
            Expr::Cast(key) if key.field.data_type().is_decimal() => Some(key.clone()),
            _ => None,
        }
    };
    calls.iter().filter_map(get_widened_key).max_by_key(|key| places(key.field.data_type()))
}

/// Makes `call` sort by `widened_key` too, since DataFusion requires the same keys in all calls of one window node.
pub fn share_range_key(mut call: Expr, widened_key: &Cast) -> Transformed<Expr> {
    let Expr::WindowFunction(window) = &mut call else { return Transformed::no(call) };

    let order_keys = window.params.order_by.iter_mut().map(|key| &mut key.expr);
    for key in window.params.partition_by.iter_mut().chain(order_keys) {
        if *key == *widened_key.expr || matches!(key, Expr::Cast(own) if own.expr == widened_key.expr) {
            *key = Expr::Cast(widened_key.clone());
        }
    }
    Transformed::yes(call)
}

/// `None` unless it is a RANGE with a distance.
fn places_of_range(frame: &WindowFrame) -> Option<i8> {
    let of_bound = |bound: &WindowFrameBound| {
        let (WindowFrameBound::Preceding(distance) | WindowFrameBound::Following(distance)) = bound else {
            return None;
        };
        let fraction = distance.try_as_str()??.split_once('.').map_or("", |(_, fraction)| fraction);
        Some(fraction.len().try_into().unwrap_or(i8::MAX))
    };
    of_bound(&frame.start_bound).max(of_bound(&frame.end_bound)).filter(|_| frame.units == WindowFrameUnits::Range)
}

fn as_doubles(values: &mut [Expr]) {
    values.iter_mut().for_each(|value| *value = cast(take(value), DataType::Float64));
}
