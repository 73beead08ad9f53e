//! Ranks, totals, moving frames, `lag`, `lead` and `first_value` over sorted rows, a batch at a time. DataFusion sets up each partition by itself and takes totals
//! row by row, which is slow. It keeps all other window functions.

mod first;
mod keys;
mod moving;
mod rank;
mod shift;
mod total;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use futures::{StreamExt, TryStreamExt, future};

use self::first::First;
use self::moving::Moving;
use self::rank::Rank;
use self::shift::{Lag, Shift, with_following};
use self::total::Total;
use super::{Node, Operator};

pub fn window_calls(node: &Node) -> Option<&[Arc<dyn WindowExpr>]> {
    let bounded = node.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr);
    bounded.or(node.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr))
}

/// Whether it is a window with an aggregate such as `array_agg`, which gives another result or none on reversed rows.
pub fn minds_direction(node: &Node) -> bool {
    let minds = |call: &Arc<dyn WindowExpr>| {
        let plain = call.as_any().downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
        let aggregate = plain.or(call.as_any().downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr));
        aggregate.is_some_and(|aggregate| !matches!(aggregate.fun().name(), "count" | "sum" | "avg" | "min" | "max"))
    };
    window_calls(node).is_some_and(|calls| calls.iter().any(minds))
}

/// `None` for an aggregate.
fn function_of(call: &dyn WindowExpr) -> Option<&WindowUDFExpr> {
    call.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr().as_any().downcast_ref()
}

/// `None` for another function, or one that runs backwards or passes over nulls. Those two show only in this text.
fn plain_call<'a>(call: &'a dyn WindowExpr, name: &str) -> Option<&'a WindowUDFExpr> {
    let function = function_of(call).filter(|function| function.fun().name() == name)?;
    format!("{function:?}").ends_with("is_reversed: false, ignore_nulls: false }").then_some(function)
}

/// An aggregate's FILTER shows only in this text.
fn has_filter(call: &dyn WindowExpr) -> bool {
    !format!("{call:?}").ends_with("filter: None }")
}

#[derive(Clone)]
enum Call {
    First(First),
    Lag(Lag),
    Lead(Shift),
    Moving(Box<Moving>),
    Rank(Rank),
    Total(Box<Total>),
}

impl Call {
    fn values(&mut self, batch: &RecordBatch, following: &RecordBatch) -> Result<ArrayRef> {
        match self {
            Self::First(first) => first.values(batch),
            Self::Lag(lag) => lag.values(batch),
            Self::Lead(shift) => shift.lead(batch, following),
            Self::Moving(moving) => moving.values(batch),
            Self::Rank(rank) => rank.values(batch),
            Self::Total(total) => total.values(batch),
        }
    }
}

pub fn with_quick_windows(plan: Node) -> Result<Node> {
    Ok(plan.transform_up(|node| Ok(replacement(&node).map_or(Transformed::no(node), Transformed::yes)))?.data)
}

fn replacement(node: &Node) -> Option<Node> {
    if node
        .downcast_ref::<BoundedWindowAggExec>()
        .is_some_and(|window| window.input_order_mode != InputOrderMode::Sorted)
    {
        return None;
    }
    let (calls, input, schema) = (window_calls(node)?, *node.children().first()?, node.schema());
    let call = |call: &Arc<dyn WindowExpr>| {
        let (call, input) = (call.as_ref(), &input.schema());
        let own = Rank::of(call, input).map(Call::Rank).or_else(|| Shift::of(call, "lead", input).map(Call::Lead));
        own.or_else(|| Shift::of(call, "lag", input).map(Lag::new).map(Call::Lag))
            .or_else(|| First::of(call, input).map(Call::First))
            .or_else(|| Total::of(call, input).map(Box::new).map(Call::Total))
            .or_else(|| Moving::of(call, input).map(Box::new).map(Call::Moving))
    };
    let calls: Vec<Call> = calls.iter().map(call).collect::<Option<_>>()?;
    Some(Operator::replacing(node.as_ref(), input, "QuickWindow", move |input, _| {
        let (schema, mut calls) = (schema.clone(), calls.clone());
        let peers = |call: &Call| if let Call::Total(total) = call { total.peers.clone() } else { None };
        let peers: Vec<_> = calls.iter().filter_map(peers).collect();
        let input = input.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed();
        let input = if peers.is_empty() { input } else { keys::in_whole_runs(input, peers) };
        let ahead = calls.iter().map(|call| if let Call::Lead(shift) = call { shift.distance } else { 0 }).max();
        let input = with_following(input, ahead.unwrap_or(0));
        let extended = move |batches: Result<(RecordBatch, RecordBatch)>| {
            let (batch, following) = batches?;
            let values = calls.iter_mut().map(|call| call.values(&batch, &following));
            let columns = batch.columns().iter().cloned().map(Ok).chain(values).collect::<Result<_>>()?;
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        };
        input.map(extended).boxed()
    }))
}
