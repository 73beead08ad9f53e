//! A query cut into fragments. Each is a query of its own, which can run on every part of its input separately.
//!
//! The client and every executor make the same cut from the query's text, so no expression is ever sent.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::functions_aggregate::expr_fn::{max, min, sum};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, Projection, Window, cast,
};

use crate::expression::{Parked, is_plain};

/// How the rows of a fragment are divided among its tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parts {
    /// Runs of the input's splits.
    Splits,
    /// By the keys of its feeds.
    Keys,
    One,
}

pub struct Fragment {
    pub plan: LogicalPlan,
    pub parts: Parts,
    pub feeds: Vec<Feed>,
}

/// A table of one fragment that another fills.
pub struct Feed {
    pub rows: Parked,
    pub from: Fragment,
    /// Columns of `from`. Rows that are equal in them go to the same part.
    pub keys: Vec<usize>,
}

pub fn cut(node: &LogicalPlan) -> Result<Fragment> {
    if is_input(node) {
        return Ok(Fragment { plan: node.clone(), parts: Parts::Splits, feeds: Vec::new() });
    }
    if has_subquery(node)? {
        return whole(node);
    }
    let inputs = || node.inputs().into_iter().map(cut).collect::<Result<Vec<_>>>();
    match node {
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Unnest(_) => above(node, inputs()?),
        LogicalPlan::Aggregate(aggregate) => group(node, aggregate),
        LogicalPlan::Window(window) => above(node, vec![cut(&window.input)?.by_keys(&shared_partition_keys(window))?]),
        LogicalPlan::Join(join) => above(node, join_sides(join)?),
        LogicalPlan::Sort(sort) => {
            let input = cut(&sort.input)?;
            let narrows = sort.fetch.is_some() && input.parts != Parts::One;
            above(node, vec![if narrows { above(node, vec![input])? } else { input }.gathered()?])
        }
        LogicalPlan::Limit(_) | LogicalPlan::Union(_) => {
            above(node, inputs()?.into_iter().map(Fragment::gathered).collect::<Result<_>>()?)
        }
        _ => whole(node),
    }
}

fn is_input(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::TableScan(scan)
        if source_as_provider(&scan.source).is_ok_and(|table| table.is::<StreamingTable>()))
}

fn has_subquery(node: &LogicalPlan) -> Result<bool> {
    Ok(node.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop))? == TreeNodeRecursion::Stop)
}

/// `node` in one task, with all that is under it but the scans.
fn whole(node: &LogicalPlan) -> Result<Fragment> {
    let mut feeds = Vec::new();
    let plan = node.clone().transform_up_with_subqueries(|node| {
        if !is_input(&node) {
            return Ok(Transformed::no(node));
        }
        let scan = cut(&node)?.gathered()?;
        feeds.extend(scan.feeds);
        Ok(Transformed::yes(scan.plan))
    })?;
    Ok(Fragment { plan: plan.data, parts: Parts::One, feeds })
}

/// `node` on these inputs, which are all divided alike.
fn above(node: &LogicalPlan, inputs: Vec<Fragment>) -> Result<Fragment> {
    let parts = inputs.first().map_or(Parts::One, |input| input.parts);
    let (plans, feeds): (Vec<_>, Vec<_>) = inputs.into_iter().map(|input| (input.plan, input.feeds)).unzip();
    let mut plans = plans.into_iter();
    let plan = node.clone().map_children(|old| Ok(Transformed::yes(plans.next().unwrap_or(old))))?.data;
    Ok(Fragment { plan, parts, feeds: feeds.into_iter().flatten().collect() })
}

/// Whether equal values of `key` are sure to hash alike.
fn can_divide(key: &Expr, schema: &DFSchema) -> bool {
    !matches!(key, Expr::GroupingSet(_)) && !key.is_volatile() && key.get_type(schema).is_ok_and(|kind| is_plain(&kind))
}

fn shared_partition_keys(window: &Window) -> Vec<Expr> {
    let keys_of = |call: &Expr| match call.clone().unalias() {
        Expr::WindowFunction(call) => call.params.partition_by,
        _ => Vec::new(),
    };
    let shared = |one: Vec<Expr>, other: Vec<Expr>| one.into_iter().filter(|key| other.contains(key)).collect();
    window.window_expr.iter().map(keys_of).reduce(shared).unwrap_or_default()
}

fn join_sides(join: &Join) -> Result<Vec<Fragment>> {
    let (left, right) = (cut(&join.left)?, cut(&join.right)?);
    let (of_left, of_right) = (join.left.schema(), join.right.schema());
    let divides = |(left, right): &&(Expr, Expr)| {
        can_divide(left, of_left)
            && can_divide(right, of_right)
            && left.get_type(of_left).ok() == right.get_type(of_right).ok()
    };
    let (left_keys, right_keys): (Vec<_>, Vec<_>) = join.on.iter().filter(divides).cloned().unzip();
    // For NOT IN, one null anywhere decides for all rows.
    Ok(if left_keys.is_empty() || join.null_aware || left.parts == Parts::One && right.parts == Parts::One {
        vec![left.gathered()?, right.gathered()?]
    } else {
        vec![left.sent(&left_keys)?, right.sent(&right_keys)?]
    })
}

/// Where it can be done exactly, each part is grouped first, and only its groups are sent on.
fn group(node: &LogicalPlan, aggregate: &Aggregate) -> Result<Fragment> {
    let input = cut(&aggregate.input)?;
    let has_sets = aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
    let merges: Option<Vec<_>> = aggregate.aggr_expr.iter().map(|call| merge_of(call, input.plan.schema())).collect();
    let Some(merges) = merges.filter(|_| input.parts != Parts::One && !has_sets) else {
        return above(node, vec![input.by_keys(if has_sets { &[] } else { &aggregate.group_expr })?]);
    };
    let columns = columns_of(node.schema());
    let (keys, results) = columns.split_at(columns.len().saturating_sub(merges.len()));
    let partial = above(node, vec![input])?.by_keys(keys)?;
    let calls =
        merges.iter().zip(results).enumerate().map(|(at, (merge, result))| merge(result.clone()).alias(own(at)));
    let merged = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(partial.plan), keys.to_vec(), calls.collect())?);
    Ok(Fragment { plan: named_as(merged, node.schema())?, ..partial })
}

/// The aggregate that makes the result of `call` from its results on parts. A sum of doubles depends on their order.
fn merge_of(call: &Expr, schema: &DFSchema) -> Option<fn(Expr) -> Expr> {
    let Expr::AggregateFunction(function) = call.clone().unalias() else { return None };
    match function.func.name() {
        _ if function.params.distinct => None,
        "count" => Some(sum),
        "sum" if matches!(call.get_type(schema), Ok(DataType::Decimal128(..))) => Some(sum),
        "min" => Some(min),
        "max" => Some(max),
        _ => None,
    }
}

/// A name that no query has.
fn own(position: usize) -> String {
    format!("\0{position}")
}

fn columns_of(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

/// The columns of `plan` with the names and types that they have in `schema`.
fn named_as(plan: LogicalPlan, schema: &DFSchema) -> Result<LogicalPlan> {
    let given = columns_of(plan.schema()).into_iter().zip(plan.schema().fields());
    let columns = given.zip(schema.iter()).map(|((column, field), (table, wanted))| {
        let column =
            if field.data_type() == wanted.data_type() { column } else { cast(column, wanted.data_type().clone()) };
        column.alias_qualified(table.cloned(), wanted.name())
    });
    Ok(LogicalPlan::Projection(Projection::try_new(columns.collect(), Arc::new(plan))?))
}

impl Fragment {
    fn gathered(self) -> Result<Self> {
        self.by_keys(&[])
    }

    /// With rows that are equal in `keys` in one part.
    fn by_keys(self, keys: &[Expr]) -> Result<Self> {
        let keys: Vec<_> = keys.iter().filter(|key| can_divide(key, self.plan.schema())).cloned().collect();
        if self.parts == Parts::One { Ok(self) } else { self.sent(&keys) }
    }

    /// Ends this fragment, and starts one that it feeds.
    fn sent(self, keys: &[Expr]) -> Result<Self> {
        let (schema, mut columns) = (self.plan.schema().clone(), columns_of(self.plan.schema()));
        let mut position = |key: &Expr| {
            columns.iter().position(|column| column == key).unwrap_or_else(|| {
                columns.push(key.clone().unalias());
                columns.len() - 1
            })
        };
        let keys: Vec<usize> = keys.iter().map(&mut position).collect();
        let columns = columns.into_iter().enumerate().map(|(at, column)| column.alias(own(at))).collect();
        let from = Self { plan: LogicalPlan::Projection(Projection::try_new(columns, Arc::new(self.plan))?), ..self };
        let fields = schema.fields().iter().enumerate().map(|(at, field)| field.as_ref().clone().with_name(own(at)));
        let rows = Parked::default();
        let table = provider_as_source(rows.table(Arc::new(Schema::new(fields.collect::<Vec<_>>())))?);
        let plan = named_as(LogicalPlanBuilder::scan("feed", table, None)?.build()?, &schema)?;
        let parts = if keys.is_empty() { Parts::One } else { Parts::Keys };
        Ok(Self { plan, parts, feeds: vec![Feed { rows, from, keys }] })
    }

    /// The feed that is reached by taking the nth at each level. `None` for this fragment itself.
    pub fn feed(&self, path: &[usize]) -> Option<&Feed> {
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(self.feeds.get(*first)?, |feed, next| feed.from.feeds.get(*next))
    }
}
