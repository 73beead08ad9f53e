//! Aggregates and window functions of decimals.
//!
//! DataFusion's `avg` truncates its result four decimals after the input's scale. It is computed here as a sum divided
//! by a count, which every implementation of aggregates and windows supports.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Expr, LogicalPlan, LogicalPlanBuilder, WindowFunctionDefinition, cast,
};
use hakobu_sql::types::ScaleOrigin;

use super::inferred::{get_origin, set_origin};
use super::sums::MOST_SAFE_DIGITS;
use super::{Rules, type_of};

/// The prefix of the names of the columns that hold the counts of averages. No query can contain such a name.
pub const COUNT_PREFIX: &str = "\0count ";

const MAX_MEDIAN_SCALE: i8 = 38;

/// What the projection above an aggregate or window node must do with its results, by column name.
#[derive(Default)]
pub struct DecimalResults {
    origins: HashMap<String, ScaleOrigin>,
    has_averages: bool,
}

/// Replaces each decimal `avg` in `node` by a sum of the same name and an additional count, and widens each `median`.
pub fn split_averages(node: &mut LogicalPlan, inputs: &DFSchema) -> DecimalResults {
    let mut results = DecimalResults::default();
    let calls = match node {
        LogicalPlan::Aggregate(aggregate) => &mut aggregate.aggr_expr,
        LogicalPlan::Window(window) => &mut window.window_expr,
        _ => return results,
    };

    let mut counts = Vec::new();
    for named_call in calls.iter_mut() {
        let mut call = named_call.clone().unalias();
        let (function_name, arguments) = match &mut call {
            Expr::AggregateFunction(call) => (call.func.name(), &mut call.params.args),
            Expr::WindowFunction(call) => (call.fun.name(), &mut call.params.args),
            _ => continue,
        };
        let Some(value) = arguments.first_mut() else { continue };
        let DataType::Decimal128(precision, scale) = type_of(value, inputs) else { continue };

        let name = named_call.schema_name().to_string();
        let origin = get_origin(value, inputs);
        if origin != ScaleOrigin::Declared {
            results.origins.insert(name.clone(), origin);
        }
        if function_name == "median" && scale < MAX_MEDIAN_SCALE {
            // The mean of the two middle values needs one more decimal.
            *value = cast(std::mem::take(value), DataType::Decimal128((precision + 1).min(38), scale + 1));
            results.origins.insert(name.clone(), origin.max(ScaleOrigin::Undeclared));
            *named_call = call.alias(name);
            continue;
        }
        if function_name != "avg" {
            continue;
        }

        // This sum is not narrowed again, since it may have more than 38 digits where the average does not.
        if precision > MOST_SAFE_DIGITS {
            *value = cast(std::mem::take(value), DataType::Decimal256(precision, scale));
        }
        counts.push(replace_function(call.clone(), count_udaf()).alias(format!("{COUNT_PREFIX}{name}")));
        *named_call = replace_function(call, sum_udaf()).alias(name);
    }

    results.has_averages = !counts.is_empty();
    calls.append(&mut counts);
    results
}

fn replace_function(mut call: Expr, function: std::sync::Arc<AggregateUDF>) -> Expr {
    match &mut call {
        Expr::AggregateFunction(call) => call.func = function,
        Expr::WindowFunction(call) => call.fun = WindowFunctionDefinition::AggregateUDF(function),
        _ => {}
    }
    call
}

impl DecimalResults {
    /// Adds the projection that divides the sums by their counts and records the origin of each scale.
    pub fn project(&self, node: LogicalPlan, rules: &Rules) -> Result<LogicalPlan> {
        if !self.has_averages && self.origins.is_empty() {
            return Ok(node);
        }

        let schema = node.schema().clone();
        let mut values = Vec::new();
        for column in schema.columns() {
            if column.name.starts_with(COUNT_PREFIX) || column.name == Aggregate::INTERNAL_GROUPING_ID {
                continue;
            }

            let mut value = Expr::Column(column.clone());
            if let Ok(count) = schema.qualified_field_with_unqualified_name(&format!("{COUNT_PREFIX}{}", column.name)) {
                let average = rules.divide_decimals(value, Expr::Column(count.into()), &schema)?;
                value = super::inferred::keep_result_text(average, &schema)?;
            } else if let Some(origin) = self.origins.get(&column.name) {
                value = set_origin(value, *origin, &schema);
            } else {
                values.push(value);
                continue;
            }
            values.push(value.alias_qualified(column.relation, &column.name));
        }
        LogicalPlanBuilder::new(node).project(values)?.build()
    }
}
