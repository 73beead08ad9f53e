//! A whole query over the table `input`.

use std::cell::Cell;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::DataFusionError;
use datafusion::datasource::provider_as_source;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SQLOptions, SessionConfig};
use datafusion::sql::planner::SqlToRel;
use futures::StreamExt;
use futures::executor::block_on;
use hakobu_connectors::context::CANCEL_POLL;
use hakobu_connectors::source::Bound;
use hakobu_connectors::{Context, Rows};
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result, names};

use super::evaluate::to_column;
use super::exposure::ExposureTracer;
use super::lineage::{columns_grouped_by, columns_read, count, scans, selects_passed};
use super::memory::QueryMemory;
use super::operators::{FirstRule, Head, Headed, Joins, Node, by_parts, probing_in_parallel, with_quick_operators};
use super::{Parked, STACK_BYTES, Sql, bounds, errors, outside, parse, rules};
use crate::pipeline::Scalar;
use crate::plan::Exposure;

/// DataFusion's sort cuts a longer batch up and counts all of its text again for each part, so that it runs out of memory.
const BATCH_ROWS: usize = 8192;

pub type Emit<'a> = &'a mut dyn FnMut(Rows) -> Result<()>;

#[derive(Clone)]
pub struct Plan {
    config: SessionConfig,
    properties: ExecutionProps,
    logical: LogicalPlan,
    schema: SchemaRef,
    pub input: Parked,
    /// For each column of the input, whether the query reads it.
    pub reads: Vec<bool>,
    /// The columns of the input that it seems to group by.
    pub keys: Vec<usize>,
    /// Rows of the input outside these make no difference to it.
    pub bounds: Vec<Bound>,
}

impl Sql {
    pub fn query(&self, text: &Scalar, input: &SchemaRef) -> Result<Plan> {
        self.plan_query(text, input).map_err(|error| self.redactor.redact_sql_error(error))
    }

    fn plan_query(&self, text: &Scalar, input: &SchemaRef) -> Result<Plan> {
        let names: Vec<&str> = names::of(input).collect();
        let (statement, given) = parse::query(text, &names)?;
        let schema = Arc::new(Schema::new(
            input.fields().iter().map(|field| self.inside(field).with_nullable(true)).collect::<Vec<_>>(),
        ));
        let (input, state) = (Parked::default(), self.vocabulary.state());
        let plan = || {
            let mut vocabulary = self.vocabulary.clone();
            let planned_table = provider_as_source(input.table(rules::create_planning_schema(&schema, &self.zone))?);
            vocabulary.input = Some(planned_table.clone());
            let logical = SqlToRel::new(&vocabulary).sql_statement_to_plan(statement)?;
            SQLOptions::new()
                .with_allow_ddl(false)
                .with_allow_dml(false)
                .with_allow_statements(false)
                .verify_plan(&logical)?;
            let as_typed = |(column, field): (usize, &FieldRef)| {
                let name = given.spelling(field.name(), selects_passed(&logical, column));
                if names.contains(&name) {
                    name.to_owned()
                } else {
                    self.redactor.redact_column_name(name, text, false)
                }
            };
            let header: Vec<_> = logical.schema().fields().iter().enumerate().map(as_typed).collect();
            let logical = rules::replace_table(logical, &planned_table, &provider_as_source(input.table(schema)?))?;
            Ok((state.optimize(&self.rules.apply_to_query(logical)?)?, header))
        };
        let (logical, header) = plan().map_err(|error| errors::in_planning(&error, &names))?;
        let fields = logical.schema().fields().iter().zip(header).map(|(field, name)| outside(field).with_name(name));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        if let Some((_, second)) = names::first_collision(names::of(&schema)) {
            return Err(Error::invalid(format!(
                "the query gives two columns named `{}`. Rename one with AS",
                schema.field(second).name()
            )));
        }
        let reads = columns_read(&logical, names.len()).map_err(|error| errors::in_planning(&error, &names))?;
        let column_of = |name: &str| names.iter().position(|own| *own == name);
        Ok(Plan {
            bounds: bounds::of_query(&logical, &column_of),
            config: state.config().clone(),
            properties: state.execution_props().clone(),
            keys: columns_grouped_by(&logical, &names),
            logical,
            schema,
            input,
            reads,
        })
    }
}

pub fn batches_of(rows: &Rows) -> impl Iterator<Item = Rows> {
    rows.slices(BATCH_ROWS)
}

impl Plan {
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn trace_exposure(&self) -> Exposure {
        let mut tracer = ExposureTracer::default();
        Exposure { outputs: tracer.trace_plan(&self.logical), masked: tracer.masked }
    }

    /// Whether it can take its input as that comes. A join may have to start again.
    pub fn scans_once(&self) -> bool {
        scans(&self.logical) == 1 && !self.may_repeat()
    }

    /// Whether it gives each row as soon as it has read that.
    pub fn goes_row_by_row(&self) -> bool {
        use LogicalPlan::{Filter, Projection, SubqueryAlias, TableScan, Unnest};
        let holds_rows =
            |node: &_| !matches!(node, TableScan(_) | Projection(_) | Filter(_) | SubqueryAlias(_) | Unnest(_));
        self.scans_once() && count(&self.logical, holds_rows) == 0
    }

    fn may_repeat(&self) -> bool {
        count(&self.logical, |node| matches!(node, LogicalPlan::Join(_) | LogicalPlan::RecursiveQuery(_))) > 0
    }

    /// Whether each of its joins has its table before the first row comes out.
    pub fn holds_all_first(&self) -> bool {
        count(&self.logical, |node| matches!(node, LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_))) == 0
    }

    /// A hash join cannot spill. So if memory runs out, and `can_restart`, `attempt` is made again with joins that sort.
    fn with_joins_that_fit<T>(
        &self,
        context: &Context,
        mut attempt: impl FnMut(Joins) -> Result<T, DataFusionError>,
        can_restart: impl FnOnce() -> bool,
    ) -> Result<T> {
        let lacks_memory =
            |error: &DataFusionError| matches!(error.find_root(), DataFusionError::ResourcesExhausted(_));
        match attempt(Joins::ByHash) {
            Err(error) if lacks_memory(&error) && self.may_repeat() && can_restart() => attempt(Joins::BySorting),
            outcome => outcome,
        }
        .map_err(|error| errors::in_query(&error, &context.redactor))
    }

    /// All of its rows.
    pub fn run(&self, context: &Context) -> Result<Parked> {
        let attempt = |joins| {
            let output = Parked::default().with_room(context);
            self.attempt(context, joins, Ok, &mut |rows| output.add(output.prepare(&rows)?)).map(|()| output)
        };
        self.with_joins_that_fit(context, attempt, || true)
    }

    /// Its rows as they come from the parked input, for a query that [`Plan::holds_all_first`].
    pub fn pour(&self, context: &Context, emit: Emit) -> Result<()> {
        let has_given = Cell::new(false);
        let mut give = |rows| {
            has_given.set(true);
            emit(rows)
        };
        self.with_joins_that_fit(context, |joins| self.attempt(context, joins, Ok, &mut give), || !has_given.get())
    }

    /// Its rows as they come, for a query that [`Plan::scans_once`]. `planned` is given the [`Head`], and `input` is what that makes.
    pub fn stream(
        &self,
        context: &Context,
        planned: impl FnOnce(Head),
        input: impl Iterator<Item = Headed> + Send + 'static,
        emit: Emit,
    ) -> Result<()> {
        let behead = |whole| {
            let (head, rest) = Head::take(whole, input)?;
            planned(head);
            Ok(rest)
        };
        self.attempt(context, Joins::ByHash, behead, emit).map_err(|error| errors::in_query(&error, &context.redactor))
    }

    fn attempt(
        &self,
        context: &Context,
        joins: Joins,
        adapt: impl FnOnce(Node) -> Result<Node, DataFusionError>,
        emit: Emit,
    ) -> Result<(), DataFusionError> {
        let state = self.state_for(context, joins)?;
        // Rows may be waiting for this, so it comes before the threads.
        let physical = adapt(block_on(state.query_planner().create_physical_plan(&self.logical, &state))?)?;
        let physical =
            by_parts(physical, count(&self.logical, |node| matches!(node, LogicalPlan::Sort(_))) > 0, context)?;
        let physical = probing_in_parallel(with_quick_operators(physical, context)?, context.threads)?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(context.threads)
            .thread_stack_size(STACK_BYTES)
            .enable_time()
            .build();
        let runtime = runtime.doing(|| "cannot start threads").map_err(errors::external)?;
        let outcome =
            runtime.block_on(async { self.hand_on(execute_stream(physical, state.task_ctx())?, context, emit).await });
        runtime.shutdown_background();
        outcome
    }

    /// DataFusion plans for one partition, which keeps the order of rows the same in every run.
    fn state_for(&self, context: &Context, joins: Joins) -> Result<SessionState, DataFusionError> {
        let environment = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(QueryMemory::new(context.memory, joins)))
            .with_max_temp_directory_size(u64::MAX)
            .build_arc()?;
        let mut config = self.config.clone();
        config.options_mut().optimizer.enable_round_robin_repartition = false;
        config.options_mut().execution.sort_spill_reservation_bytes = (context.memory / 16).min(10 << 20);
        let mut rules = PhysicalOptimizer::new().rules;
        rules.insert(0, Arc::new(FirstRule(joins)));
        // The plan holds its functions, so none need be loaded here.
        Ok(SessionStateBuilder::new()
            .with_execution_props(self.properties.clone())
            .with_config(config)
            .with_runtime_env(environment)
            .with_physical_optimizer_rules(rules)
            .build())
    }

    async fn hand_on(
        &self,
        mut batches: SendableRecordBatchStream,
        context: &Context,
        emit: Emit<'_>,
    ) -> Result<(), DataFusionError> {
        loop {
            context.check_cancelled().map_err(errors::external)?;
            let Ok(next) = tokio::time::timeout(CANCEL_POLL, batches.next()).await else { continue };
            let Some(batch) = next.transpose()? else { return Ok(()) };
            let columns =
                batch.columns().iter().zip(self.schema.fields()).map(|(column, field)| to_column(column, field));
            let rows = Rows::unplaced(columns.collect::<Result<_, _>>()?, batch.num_rows());
            batches_of(&rows).try_for_each(&mut *emit).map_err(errors::external)?;
        }
    }
}

#[cfg(feature = "cluster")]
impl Plan {
    pub fn logical(&self) -> &LogicalPlan {
        &self.logical
    }

    /// With `logical` in place of its own, for the same result.
    pub fn ending_in(&self, logical: &LogicalPlan) -> Self {
        Self { logical: logical.clone(), ..self.clone() }
    }

    /// A part of this query, whose columns stay as SQL has them.
    pub fn fragment(&self, logical: &LogicalPlan) -> Self {
        let fields = logical.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), ..self.ending_in(logical) }
    }
}
