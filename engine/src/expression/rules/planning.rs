//! The table that DataFusion's SQL planner sees in place of the input of a query.
//!
//! The planner checks types before the rules run. It would reject arithmetic on text with an inferred type, and a
//! product of three unpadded decimals, whose scales add up to more than 38.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableSource};
use hakobu_sql::time::Zone;
use hakobu_sql::types;

use super::inferred::resolve_field;

/// The maximum scale that an unpadded decimal has until the rules run.
pub const PLANNED_SCALE: u8 = 4;

/// Returns the schema to plan a query against, for an input with the schema `input`.
pub fn create_planning_schema(input: &Schema, zone: &Zone) -> SchemaRef {
    let mut fields: Vec<Field> = Vec::new();
    for field in input.fields() {
        let mut field = field.as_ref().clone();
        if types::get_inferred_type(&field).is_some() {
            field = resolve_field(&field, zone.name());
        }
        if let DataType::Decimal128(precision, scale) = *field.data_type()
            && types::is_unpadded(&field)
        {
            field.set_data_type(DataType::Decimal128(precision, scale.min(PLANNED_SCALE.cast_signed())));
        }
        fields.push(field);
    }
    Arc::new(Schema::new(fields))
}

/// Makes every scan of `planned` in `query` a scan of `actual`. The rules then recompute the schemas of the other nodes.
pub fn replace_table(
    query: LogicalPlan,
    planned: &Arc<dyn TableSource>,
    actual: &Arc<dyn TableSource>,
) -> Result<LogicalPlan> {
    let replace_scan = |node| match node {
        LogicalPlan::TableScan(scan) if Arc::ptr_eq(&scan.source, planned) => {
            LogicalPlanBuilder::scan(scan.table_name, actual.clone(), None)?.build().map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(query.transform_up_with_subqueries(replace_scan)?.data)
}
