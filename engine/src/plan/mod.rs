//! Steps, compiled against the columns that they will see.
//!
//! Each step becomes a [`Stage`] of its own and is never merged with or moved past another,
//! so which rows are bad cannot depend on an optimizer.

mod chain;
mod exposure;
mod stage;

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use hakobu_connectors::database::CONTAINER;
use hakobu_connectors::{Context, Hints};
use hakobu_sql::number::DecimalMark;
use hakobu_sql::time::{Format, Zone};
use hakobu_sql::{Error, ErrorKind, Result, Type, cast, names};

pub use self::chain::{Chain, Transformed};
use self::exposure::RepeatedHeaderCheck;
pub use self::exposure::{ColumnSet, Exposure};
pub use self::stage::{Made, Stage};
use crate::expression::Sql;
use crate::pipeline::{Pipeline, Transfer};
use crate::steps::{Barrier, Compiled, Step, constants};

/// What compiling a step may use.
pub struct Scope {
    pub transfer: Arc<Transfer>,
    pub context: Context,
    pub hides_values: bool,
    functions: Vec<datafusion::logical_expr::ScalarUDF>,
    sql: OnceLock<Result<Sql>>,
    repeated_headers: RepeatedHeaderCheck,
}

/// Steps that work row by row, and then maybe one that needs all rows.
pub struct Segment {
    pub chain: Chain,
    pub barrier: Option<(usize, Box<dyn Barrier>)>,
}

/// What the sink gets.
pub struct Ending {
    pub schema: SchemaRef,
    /// Whether a step or constant gave the column `Container` its values.
    pub sets_container: bool,
}

impl Scope {
    pub fn new(pipeline: &Pipeline, transfer: &Arc<Transfer>, context: Context) -> Arc<Self> {
        let functions = pipeline.settings.functions.clone();
        Arc::new(Self {
            transfer: transfer.clone(),
            hides_values: context.masks_values,
            context,
            functions,
            sql: OnceLock::new(),
            repeated_headers: RepeatedHeaderCheck::default(),
        })
    }

    /// Set up on first use, since that takes longer than a small run without SQL.
    pub fn sql(&self) -> Result<&Sql> {
        self.sql.get_or_init(|| Sql::new(&self.context, &self.functions)).as_ref().map_err(Error::clone)
    }

    /// A step's own options, else the pipeline's.
    pub fn casting(
        &self,
        format: &Option<Format>,
        zone: &Option<Zone>,
        decimal_mark: Option<DecimalMark>,
    ) -> cast::Options {
        let usual = &self.context.casting;
        cast::Options {
            format: format.clone(),
            zone: zone.clone().unwrap_or_else(|| usual.zone.clone()),
            decimal_mark: decimal_mark.or(usual.decimal_mark),
        }
    }

    /// The position after the last step, where the constants are added.
    pub fn end(&self) -> usize {
        self.transfer.steps.len() + 1
    }

    /// Compiles the steps `from..to`, as far as the first that needs all rows.
    pub fn segment(&self, schema: &SchemaRef, from: usize, to: usize) -> Result<Segment> {
        let mut chain = Chain::new(schema.clone(), from);
        for index in from..to {
            if let Some(stage) = crate::guess::conversion::compile_conversion(chain.schema(), index, self)? {
                chain.push(index, stage);
            }
            let Some(step) = self.transfer.steps.get(index) else {
                chain.push(
                    index,
                    constants::compile(chain.schema(), self)
                        .map_err(|error| self.transfer.blame("constants", error))?,
                );
                check_unique(chain.schema()).map_err(|error| self.transfer.blame("source", error))?;
                continue;
            };
            match step.compile(chain.schema(), self).map_err(|error| self.transfer.blame_step(index, error))? {
                Compiled::Stage(mut stage) => {
                    if step.masks_columns() {
                        stage.declare_all_masking();
                    }
                    chain.push(index, stage);
                }
                Compiled::Barrier(barrier) => {
                    (chain.read_after, chain.bounds_after) = (barrier.reads(), barrier.bounds());
                    return Ok(Segment { chain, barrier: Some((index, barrier)) });
                }
            }
        }
        Ok(Segment { chain, barrier: None })
    }

    /// What comes out of the steps up to `to`, unless that depends on what a program prints.
    pub fn ending(&self, segment: &Segment, to: usize) -> Result<Option<Ending>> {
        if self.hides_values && to == self.end() {
            self.repeated_headers.check_segment(segment, &self.transfer)?;
        }

        let (schema, sets_container) = (segment.chain.schema(), segment.chain.sets(CONTAINER));
        let Some((index, barrier)) = &segment.barrier else {
            return Ok(Some(Ending { schema: schema.clone(), sets_container }));
        };
        let Some(after) = barrier.schema() else { return Ok(None) };
        let has_container = |schema: &Schema| names::position(CONTAINER, names::of(schema)).is_some();
        let sets_container = sets_container || has_container(&after) && !has_container(schema);
        let ending = self.ending(&self.segment(&after, index + 1, to)?, to)?;
        Ok(ending.map(|ending| Ending {
            sets_container: has_container(&ending.schema) && (sets_container || ending.sets_container),
            ..ending
        }))
    }

    /// Like [`Scope::segment`]. An empty input has no names for its columns, so it gets those that the steps ask for.
    pub fn first_segment(&self, schema: &SchemaRef, from: usize, to: usize) -> Result<Segment> {
        let mut fields: Vec<Field> = Vec::new();
        loop {
            let assumed =
                if schema.fields().is_empty() { Arc::new(Schema::new(fields.clone())) } else { schema.clone() };
            let error = match self.segment(&assumed, from, to) {
                Err(error) if schema.fields().is_empty() && error.kind() == ErrorKind::UnknownColumn => error,
                other => return other,
            };
            match error.subject().filter(|name| fields.iter().all(|field| field.name() != name)) {
                Some(name) => fields.push(Field::new(name, DataType::Null, true)),
                None => return Err(error),
            }
        }
    }

    pub fn hints(self: &Arc<Self>) -> Hints {
        let scope = self.clone();
        let fits = move |header: &[String]| {
            let schema = Arc::new(Schema::new(header.iter().map(|name| Type::String.field(name)).collect::<Vec<_>>()));
            !scope
                .segment(&schema, 0, scope.transfer.steps.len())
                .is_err_and(|error| error.kind() == ErrorKind::UnknownColumn)
        };
        let leading = if let Some(Step::Columns(columns)) = self.transfer.steps.first() { Some(columns) } else { None };
        let reads_commas = leading.is_some_and(|columns| columns.reads_commas(self));
        let scope = self.clone();
        let on_repeated_header = Arc::new(move |header| scope.repeated_headers.add_header(header));
        Hints {
            fits: Arc::new(fits),
            typed: leading.and_then(|columns| columns.typed_inputs()),
            reads_commas,
            on_repeated_header,
        }
    }
}

fn check_unique(schema: &Schema) -> Result<()> {
    let Some((first, second)) = names::first_collision(names::of(schema)) else { return Ok(()) };
    let error = Error::invalid("two columns have the same name, in any letter case. Rename or drop one with `map`");
    Err(error.with_data(format!("`{}` and `{}`", schema.field(first).name(), schema.field(second).name())))
}
