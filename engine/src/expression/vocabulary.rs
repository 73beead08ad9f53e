//! The functions and the table that SQL may name. DataFusion's functions are loaded only as far as they are asked for,
//! since loading all takes a third of a small run.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableFunctionArgs;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, TableReference, plan_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults as Defaults};
use datafusion::functions::{core, datetime, math, string, unicode};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::{average, count, min_max, sum};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
use datafusion::prelude::SessionConfig;

use super::rules::{FunctionAliasPlanner, NumericTypePlanner, WIDEST};

#[derive(Clone)]
pub struct Vocabulary {
    pub config: SessionConfig,
    pub properties: ExecutionProps,
    /// hakobu's and the calling program's, by name. They hide DataFusion's.
    pub own: HashMap<String, Arc<ScalarUDF>>,
    /// A single expression has none.
    pub input: Option<Arc<dyn TableSource>>,
    planners: Vec<Arc<dyn ExprPlanner>>,
}

fn is_named(name: &str, own: &str, aliases: &[String]) -> bool {
    own == name || aliases.iter().any(|alias| alias == name)
}

/// These are known without loading the others.
fn usual_aggregate(name: &str) -> Option<Arc<AggregateUDF>> {
    Some(match name {
        "count" => count::count_udaf(),
        "sum" => sum::sum_udaf(),
        "avg" => average::avg_udaf(),
        "min" => min_max::min_udaf(),
        "max" => min_max::max_udaf(),
        _ => return None,
    })
}

pub fn aggregate(name: &str) -> Option<Arc<AggregateUDF>> {
    let all = std::iter::once_with(Defaults::default_aggregate_functions).flatten();
    usual_aggregate(name).into_iter().chain(all).find(|function| is_named(name, function.name(), function.aliases()))
}

pub fn window(name: &str) -> Option<Arc<WindowUDF>> {
    Defaults::default_window_functions()
        .into_iter()
        .find(|function| is_named(name, function.name(), function.aliases()))
}

fn is_usual_of_many_rows(name: &str) -> bool {
    usual_aggregate(name).is_some() || window(name).is_some()
}

impl Vocabulary {
    pub fn new(config: SessionConfig, properties: ExecutionProps, functions: impl Iterator<Item = ScalarUDF>) -> Self {
        let mut own = HashMap::new();
        for function in functions.map(Arc::new) {
            let names = function.aliases().iter().map(String::as_str).chain([function.name()]);
            own.extend(names.map(|name| (name.to_owned(), function.clone())));
        }

        let mut planners = Defaults::default_expr_planners();
        planners.push(Arc::new(FunctionAliasPlanner));
        Self { config, properties, own, input: None, planners }
    }

    /// For optimizing one query. The names that the optimizer makes up must not depend on what was planned before.
    pub fn state(&self) -> SessionState {
        let mut properties = self.properties.clone();
        properties.alias_generator = Arc::default();
        SessionStateBuilder::new()
            .with_config(self.config.clone())
            .with_execution_props(properties)
            // The one function that the optimizer asks for.
            .with_aggregate_functions(vec![first_value_udaf()])
            .build()
    }

    pub fn simplifier(&self, schema: Arc<DFSchema>) -> ExprSimplifier {
        let context = SimplifyContext::builder()
            .with_schema(schema)
            .with_config_options(self.config.options().clone())
            .with_query_execution_start_time(self.properties.query_execution_start_time);
        ExprSimplifier::new(context.build())
    }
}

impl ContextProvider for Vocabulary {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let input =
            self.input.clone().filter(|_| name.schema().is_none() && name.table().eq_ignore_ascii_case("input"));
        input.ok_or_else(|| plan_datafusion_err!("table '{name}' not found"))
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> Result<Arc<dyn TableSource>> {
        let function =
            Defaults::default_table_functions().into_iter().find(|function| function.name().eq_ignore_ascii_case(name));
        let function = function.ok_or_else(|| plan_datafusion_err!("table function '{name}' not found"))?;
        let simplifier = self.simplifier(Arc::new(DFSchema::empty()));
        let constant = |argument| simplifier.simplify(simplifier.coerce(argument, &DFSchema::empty())?);
        let arguments = arguments.into_iter().map(constant).collect::<Result<Vec<_>>>()?;
        function
            .create_table_provider_with_args(TableFunctionArgs::new(&arguments, &self.state()))
            .map(provider_as_source)
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(NumericTypePlanner))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        if self.own.contains_key(name) || is_usual_of_many_rows(name) {
            return self.own.get(name).cloned();
        }
        let usual = [core::functions, datetime::functions, string::functions, unicode::functions, math::functions];
        let mut all = usual.into_iter().chain([Defaults::default_scalar_functions as _]).flat_map(|kind| kind());
        let found = all.find(|function| is_named(name, function.name(), function.aliases()))?;
        Some(found.inner().with_updated_config(self.config.options()).map_or(found, Arc::new))
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        let all = (!is_usual_of_many_rows(name)).then(Defaults::default_higher_order_functions)?;
        all.into_iter().find(|function| is_named(name, function.name(), function.aliases()))
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        aggregate(name)
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        window(name)
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.config.options()
    }

    fn udf_names(&self) -> Vec<String> {
        let theirs = Defaults::default_scalar_functions().into_iter().map(|function| function.name().to_owned());
        theirs.chain(self.own.keys().filter(|name| *name != WIDEST).cloned()).collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Defaults::default_higher_order_functions().iter().map(|function| function.name().to_owned()).collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        Defaults::default_aggregate_functions().iter().map(|function| function.name().to_owned()).collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        Defaults::default_window_functions().iter().map(|function| function.name().to_owned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_the_functions_of_a_whole_session() {
        let config = SessionConfig::new().set_str("datafusion.execution.time_zone", "Asia/Tokyo");
        let state = SessionStateBuilder::new().with_config(config.clone()).with_default_features().build();
        let vocabulary = Vocabulary::new(config, ExecutionProps::new(), std::iter::empty());
        let names = state.scalar_functions().keys().chain(state.higher_order_functions().keys());
        for name in names.chain(state.aggregate_functions().keys()).chain(state.window_functions().keys()) {
            assert_eq!(vocabulary.get_function_meta(name).as_ref(), state.scalar_functions().get(name), "{name}");
            assert_eq!(
                vocabulary.get_higher_order_meta(name).as_ref(),
                state.higher_order_functions().get(name),
                "{name}"
            );
            assert_eq!(vocabulary.get_aggregate_meta(name).as_ref(), state.aggregate_functions().get(name), "{name}");
            assert_eq!(vocabulary.get_window_meta(name).as_ref(), state.window_functions().get(name), "{name}");
        }
    }
}
