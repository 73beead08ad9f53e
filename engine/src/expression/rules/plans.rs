//! The rules, applied to a whole query.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::functions::datetime::to_local_time;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{AsOfJoin, Expr, Join, LogicalPlan, LogicalPlanBuilder, Union, cast};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use hakobu_sql::types::{self, ScaleOrigin};
use hakobu_sql::{Error, Type};

use super::decimal_aggregates::split_averages;
use super::inferred::set_origin;
use super::meeting::sides;
use super::{Rules, aggregates, distinct_on, sums, type_of, value_lists};
use crate::expression::errors::external;

pub fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

pub fn named_as(schema: &DFSchema, values: impl IntoIterator<Item = Expr>) -> impl Iterator<Item = Expr> {
    let named = values.into_iter().zip(schema.iter());
    named.map(|(value, (table, field))| value.alias_qualified(table.cloned(), field.name()))
}

/// `plan` with these values in its columns, under the same names.
pub fn with_columns(plan: &Arc<LogicalPlan>, values: Vec<Expr>) -> Result<Arc<LogicalPlan>> {
    if values == columns_of(plan) {
        return Ok(plan.clone());
    }
    LogicalPlanBuilder::from(plan.clone()).project(named_as(plan.schema(), values))?.build().map(Arc::new)
}

/// Changes each expression of `node`, which keeps its name.
fn with_expressions(
    node: LogicalPlan,
    change: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let apply = |expression: Expr| {
        let name = names.save(&expression);
        Ok(change(expression)?.update_data(|changed| name.restore(changed)))
    };
    // The columns of a ROLLUP or CUBE are named after its parts, and `grouping` must find its arguments among those.
    node.map_expressions(|expression| match expression {
        Expr::GroupingSet(_) => expression.map_children(apply),
        Expr::AggregateFunction(ref call) if call.func.name() == "grouping" => expression.map_children(apply),
        _ => apply(expression),
    })
}

/// Tells `subquery` the types that the columns of the `outer` row have now.
fn with_outer_types(subquery: LogicalPlan, outer: &DFSchema) -> Result<LogicalPlan> {
    let retype = |mut part: Expr| {
        if let Expr::OuterReferenceColumn(field, column) = &mut part
            && let Ok((_, now)) = outer.qualified_field_from_column(column)
        {
            *field = now.clone();
        }
        Ok(Transformed::yes(part))
    };
    let in_node = |node: LogicalPlan| node.map_expressions(|expression| expression.transform_up(retype));
    Ok(subquery.transform_up_with_subqueries(in_node)?.data)
}

/// DataFusion works a `WITH` clause out again for each use, so that each would have other values.
fn refuse_repeated_chance(query: &LogicalPlan) -> Result<()> {
    let mut seen = Vec::new();
    let visit = |node: &LogicalPlan| {
        if let LogicalPlan::SubqueryAlias(table) = node
            && node.exists(|below| Ok(below.expressions().iter().any(Expr::is_volatile)))?
        {
            if seen.contains(table) {
                return Err(external(Error::invalid(format!(
                    "`{}` has random values and is read twice. Make those in a `derive` step before this one",
                    table.alias
                ))));
            }
            seen.push(table.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    query.apply_with_subqueries(visit).map(drop)
}

/// Returns, for each column of a union, the maximum origin that its scale has in any of `inputs`.
fn get_union_origins(inputs: &[Arc<LogicalPlan>]) -> Vec<ScaleOrigin> {
    let mut origins = Vec::new();
    for input in inputs {
        origins.resize(input.schema().fields().len(), ScaleOrigin::Declared);
        for (origin, field) in origins.iter_mut().zip(input.schema().fields()) {
            *origin = types::get_scale_origin(field).max(*origin);
        }
    }
    origins
}

fn with_origins(plan: LogicalPlan, origins: Vec<ScaleOrigin>) -> Result<LogicalPlan> {
    let columns = columns_of(&plan).into_iter().zip(origins);
    let columns = columns.map(|(column, origin)| set_origin(column, origin, plan.schema())).collect();
    with_columns(&Arc::new(plan), columns).map(Arc::unwrap_or_clone)
}

impl Rules {
    pub fn apply_to_query(&self, query: LogicalPlan) -> Result<LogicalPlan> {
        refuse_repeated_chance(&query)?;
        self.apply_to_nodes(query.transform_up(distinct_on::as_window)?.data)
    }

    fn apply_to_nodes(&self, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        if let LogicalPlan::Values(values) = &mut plan {
            value_lists::remove_widening_casts(&mut values.values);
        }

        let (before, planned_inputs) = (plan.schema().clone(), merge_schema(&plan.inputs()));
        let needs_typed_inputs = matches!(
            plan,
            LogicalPlan::Distinct(_)
                | LogicalPlan::Union(_)
                | LogicalPlan::RecursiveQuery(_)
                | LogicalPlan::Subquery(_)
        );
        let rewrite_input = |input| {
            let input = self.apply_to_nodes(input)?;
            if needs_typed_inputs { self.resolve_inferred_columns(input) } else { Ok(input) }
        };
        let node = plan.map_children(|input| rewrite_input(input).map(Transformed::yes))?.data;

        let inputs = merge_schema(&node.inputs());
        node.expressions().iter().try_for_each(|own| self.refuse_late_zones(own, &planned_inputs, &inputs))?;
        let in_subquery = |subquery| self.apply_to_nodes(with_outer_types(subquery, &inputs)?).map(Transformed::yes);
        let node = node.map_subqueries(in_subquery)?.data;

        let rewrite = if matches!(node, LogicalPlan::Projection(_)) { Self::apply } else { Self::rewrite_tree };
        let node = with_expressions(node, |expression| rewrite(self, expression, &inputs).map(Transformed::yes))?.data;
        let mut node = self.mend_node(node, &before)?;
        let decimal_results = split_averages(&mut node, &inputs);
        let node = node.recompute_schema()?;

        let narrow = node.schema().clone();
        let widen_sums = |expression: Expr| expression.transform_up(|part| Ok(sums::widen(part, &inputs, self)));
        let node = match with_expressions(node, widen_sums)? {
            Transformed { data, transformed: true, .. } => sums::narrow(data.recompute_schema()?, &narrow, self)?,
            Transformed { data, .. } => data,
        };
        decimal_results.project(node, self)
    }

    /// Each round of a recursive query reads the one before with the types that were planned at first.
    fn with_types(&self, part: &Arc<LogicalPlan>, planned: &DFSchema) -> Result<Arc<LogicalPlan>> {
        let restore =
            |(column, planned): (Expr, &FieldRef)| match (type_of(&column, part.schema()), planned.data_type()) {
                (now, planned) if now == *planned => Ok(column),
                (DataType::Timestamp(_, Some(_)), DataType::Date32) => Err(external(Error::invalid(format!(
                    "`{}` starts as a date, and then gets hours. Cast its first value to TIMESTAMP",
                    planned.name()
                )))),
                (DataType::Timestamp(_, Some(_)), local @ DataType::Timestamp(_, None)) => {
                    Ok(cast(to_local_time().call(vec![column]), local.clone()))
                }
                // Unlike a cast, this fails on a value that has more decimals than were planned.
                (DataType::Decimal128(..), DataType::Decimal128(..)) => {
                    let decimal = self.converted(column, Type::nearest(planned));
                    Ok(set_origin(decimal, types::get_scale_origin(planned), part.schema()))
                }
                (_, planned) => Ok(cast(column, planned.clone())),
            };
        with_columns(part, columns_of(part).into_iter().zip(planned.fields()).map(restore).collect::<Result<_>>()?)
    }

    fn compare_sides<'a>(
        &self,
        mut pairs: impl Iterator<Item = [&'a mut Expr; 2]>,
        left: &LogicalPlan,
        right: &LogicalPlan,
    ) -> Result<()> {
        pairs.try_for_each(|[one, other]| {
            self.mend_json_meeting(vec![(&mut *one, left.schema()), (&mut *other, right.schema())]);
            let pair = [one, other];
            let kinds = [type_of(pair[0], left.schema()), type_of(pair[1], right.schema())];
            self.compare(pair.into_iter().zip(kinds).collect())
        })
    }

    fn mend_node(&self, mut node: LogicalPlan, before: &DFSchema) -> Result<LogicalPlan> {
        match &mut node {
            LogicalPlan::RecursiveQuery(query) => {
                query.static_term = self.with_types(&query.static_term, before)?;
                query.recursive_term = self.with_types(&query.recursive_term, before)?;
            }
            LogicalPlan::Window(window) => {
                if let Some(key) = aggregates::find_widened_range_key(&window.window_expr) {
                    let share_key = |call: Expr| call.transform_up(|part| Ok(aggregates::share_range_key(part, &key)));
                    return Ok(with_expressions(node, share_key)?.data);
                }
            }
            LogicalPlan::Values(values) => {
                for index in 0..before.fields().len() {
                    self.harmonize(sides(
                        values.values.iter_mut().filter_map(|row| row.get_mut(index)),
                        &DFSchema::empty(),
                    ));
                    value_lists::unify_origins(&mut values.values, index);
                }
                return LogicalPlanBuilder::values(take(&mut values.values))?.build();
            }
            LogicalPlan::Join(Join { left, right, on, .. }) => {
                self.compare_sides(on.iter_mut().map(|(one, other)| [one, other]), left, right)?;
            }
            LogicalPlan::AsOfJoin(AsOfJoin { left, right, on, match_condition: nearest, .. }) => {
                let pairs =
                    on.iter_mut().map(|(one, other)| [one, other]).chain([[&mut nearest.left, &mut nearest.right]]);
                self.compare_sides(pairs, left, right)?;
            }
            LogicalPlan::Union(union) => {
                let mut tables: Vec<_> = union.inputs.iter().map(|input| (columns_of(input), input)).collect();
                for index in 0..union.schema.fields().len() {
                    let values = tables
                        .iter_mut()
                        .filter_map(|(columns, input)| Some((columns.get_mut(index)?, &**input.schema())));
                    self.mend_json_meeting(values.collect());
                    let sides = tables.iter_mut().filter_map(|(columns, input)| {
                        Some((columns.get_mut(index)?, input.schema().fields().get(index)?.data_type().clone()))
                    });
                    self.harmonize(sides.collect());
                }
                let origins = get_union_origins(&union.inputs);
                let inputs = tables.into_iter().map(|(columns, input)| with_columns(input, columns));
                // Until then it has the types of its first input, which would mislead the rules for the nodes above.
                let union = TypeCoercionRewriter::coerce_union(Union::try_new_with_loose_types(
                    inputs.collect::<Result<_>>()?,
                )?)?;
                return with_origins(union.recompute_schema()?, origins);
            }
            _ => {}
        }
        Ok(node)
    }
}
