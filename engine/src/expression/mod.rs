//! SQL in a pipeline, on DataFusion: expressions for `filter` and `derive`, and queries for `sql`.

mod array_sum;
mod bounds;
mod case;
mod equal;
mod errors;
mod evaluate;
mod exposure;
mod lineage;
mod memory;
mod nan;
mod number_cast;
mod operators;
mod parked;
mod parse;
mod query;
mod rules;
mod summary;
mod to_time;
mod vocabulary;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{ExprSchemable, ScalarUDF};
use datafusion::physical_expr::create_physical_expr;
use datafusion::prelude::SessionConfig;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use hakobu_connectors::Context;
use hakobu_connectors::redaction::Redactor;
use hakobu_connectors::source::usual_field;
use hakobu_sql::time::Zone;
use hakobu_sql::{Error, Result, Type, cast, functions, types};

pub use self::errors::{external, text_against_number};
pub use self::evaluate::Expression;
pub use self::nan::with_one_nan;
#[cfg(feature = "cluster")]
pub use self::operators::is_plain;
pub use self::operators::{Head, Headed};
#[cfg(feature = "cluster")]
pub use self::parked::Turn;
pub use self::parked::{Parked, Prepared};
pub use self::query::{Emit, Plan, batches_of};
use self::rules::Rules;
pub use self::summary::summarize_sql;
use self::vocabulary::Vocabulary;
use crate::pipeline::Scalar;
use crate::plan::Stage;

/// SQL is planned by recursion.
pub const STACK_BYTES: usize = 256 << 20;

pub struct Sql {
    vocabulary: Vocabulary,
    rules: Rules,
    zone: Zone,
    redactor: Arc<Redactor>,
}

impl Sql {
    pub fn new(context: &Context, extra: &[ScalarUDF]) -> Result<Self> {
        let mut config = SessionConfig::new().with_target_partitions(1).with_create_default_catalog_and_schema(false);
        let options = config.options_mut();
        options.sql_parser.parse_float_as_decimal = true;
        options.sql_parser.enable_ident_normalization = false;
        options.sql_parser.enable_subquery_sort_elimination = false;
        let zone = context.zone().name();
        let unknown =
            |_| Error::invalid(format!("SQL does not know the zone {zone}. Set `timezone` to one with the same clock"));
        options.execution.time_zone = Some(zone.parse().map_err(unknown)?);
        let mut properties = ExecutionProps::new();
        properties.mark_start_execution(config.options().clone());
        properties.query_execution_start_time =
            chrono::DateTime::from_timestamp(context.started.seconds, context.started.nanos);
        // DataFusion's `nvl` would make a decimal a double.
        let coalesce = ScalarUDF::clone(&datafusion::functions::core::coalesce()).with_aliases(["nvl", "ifnull"]);
        let mended = to_time::functions(config.options(), &context.casting).into_iter().chain([
            coalesce,
            array_sum::function(),
            rules::widest(context.zone()),
        ]);
        let own = functions::all(&context.casting).into_iter().chain(mended);
        let vocabulary = Vocabulary::new(config, properties, own.chain(extra.iter().cloned()));
        let convert =
            vocabulary.own.get("convert_to").ok_or_else(|| Error::failed("the function convert_to is missing"))?;
        let rules = Rules::new(convert.clone(), cast::Options::in_zone(context.zone()));
        Ok(Self { vocabulary, rules, zone: context.zone().clone(), redactor: context.redactor.clone() })
    }

    /// `visible` gives the name and the stage's number of each column that it may use.
    pub fn expression(&self, text: &Scalar, stage: &Stage, visible: &[(String, usize)]) -> Result<Expression> {
        self.plan_expression(text, stage, visible).map_err(|error| self.redactor.redact_sql_error(error))
    }

    fn plan_expression(&self, text: &Scalar, stage: &Stage, visible: &[(String, usize)]) -> Result<Expression> {
        let names: Vec<&str> = visible.iter().map(|(name, _)| name.as_str()).collect();
        let (parsed, used) = parse::expression(text, &names)?;
        let fields = used.iter().map(|index| self.inside(stage.field(visible[*index].1)).with_name(names[*index]));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let plan = || {
            let known = Arc::new(DFSchema::try_from(schema.clone())?);
            let logical = SqlToRel::new(&self.vocabulary).sql_to_expr(parsed, &known, &mut PlannerContext::new())?;
            let simplifier = self.vocabulary.simplifier(known.clone());
            let logical = simplifier.coerce(self.rules.apply(logical, &known)?, &known)?;
            errors::refuse_aggregates(&logical)?;
            let field = outside(&logical.to_field(&known)?.1);
            let logical = simplifier.simplify(logical)?;
            let quick = equal::with_quick_comparisons(simplifier.coerce(logical.clone(), &known)?, &known)?;
            let physical = create_physical_expr(&quick, &known, &self.vocabulary.properties, &Default::default())?;
            Ok((case::with_eager_cases(number_cast::with_quick_casts(&physical, &schema), &schema)?, logical, field))
        };
        let (physical, logical, field) = plan().map_err(|error| errors::in_planning(&error, &names))?;
        Ok(Expression {
            inputs: used.iter().map(|index| visible[*index].1).collect(),
            schema,
            logical,
            physical,
            field,
            redactor: self.redactor.clone(),
        })
    }

    pub fn predicate(&self, text: &Scalar, stage: &Stage) -> Result<Expression> {
        let expression = self.expression(text, stage, &stage.outputs)?;
        match expression.field.data_type() {
            DataType::Boolean => Ok(expression),
            // A column of an empty input has no type.
            _ if expression.schema.fields().iter().any(|field| field.data_type().is_null()) => {
                Ok(Expression { field: Type::Boolean.field(""), ..expression })
            }
            _ => Err(Error::invalid(format!(
                "a filter must be true or false, as in `amount > 0`, but this is a {}",
                types::describe(&expression.field)
            ))),
        }
    }

    /// Timestamps carry the pipeline's zone inside SQL, so that `date_trunc` and the like work in it.
    fn inside(&self, field: &Field) -> Field {
        match field.data_type() {
            DataType::Timestamp(unit, Some(_)) => {
                field.clone().with_data_type(DataType::Timestamp(*unit, Some(self.zone.name().into())))
            }
            _ => field.clone(),
        }
    }
}

/// The column that a SQL value becomes.
fn outside(field: &Field) -> Field {
    let is_timestamp = matches!(field.data_type(), DataType::Timestamp(TimeUnit::Microsecond, Some(_)));
    if types::get_inferred_type(field).is_some() {
        return field.clone().with_nullable(true);
    }
    if is_timestamp && field.metadata().contains_key("hakobu:zoneless") {
        return Type::Timestamp.field(field.name()).with_metadata(field.metadata().clone());
    }

    let field = usual_field(field);
    match field.data_type() {
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::UInt8 | DataType::UInt16 | DataType::UInt32 => {
            Type::Long.field(field.name())
        }
        DataType::Timestamp(TimeUnit::Millisecond, Some(_)) => Type::Timestamp.field(field.name()),
        DataType::Decimal128(precision, scale @ ..0) => {
            Type::Decimal { precision: precision.saturating_add(scale.unsigned_abs()).min(38), scale: 0 }
                .field(field.name())
        }
        DataType::Null => Type::String.field(field.name()),
        _ => field,
    }
}
