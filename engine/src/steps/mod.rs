//! The steps, one a file. Each has its options, and compiles them against the columns before it.

mod add_time;
mod cast;
mod columns;
pub mod constants;
mod derive;
mod exec;
mod expand_json;
mod filter;
mod hash;
mod lookup;
mod map;
mod mask;
mod normalize;
mod rename;
mod replace;
mod sql;
mod unix_time;

use arrow::datatypes::SchemaRef;
use hakobu_connectors::source::Bound;
use hakobu_connectors::{Hints, Sink, Source};
use hakobu_sql::Result;
use schemars::JsonSchema;
use serde::Deserialize;

#[cfg(feature = "cluster")]
pub use self::sql::Answer;
use crate::SourceOptions;
use crate::pipeline::Scalar;
use crate::plan::{Exposure, Scope, Stage};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", rename = "step")]
pub enum Step {
    Columns(columns::Columns),
    Cast(cast::Cast),
    ExpandJson(expand_json::ExpandJson),
    Rename(rename::Rename),
    Map(map::Map),
    Filter(filter::Filter),
    Mask(mask::Mask),
    AddTime(add_time::AddTime),
    Replace(replace::Replace),
    Hash(hash::Hash),
    Normalize(normalize::Normalize),
    UnixTime(unix_time::UnixTime),
    Derive(derive::Derive),
    Sql(sql::Query),
    Lookup(Box<lookup::Lookup>),
    Exec(exec::Exec),
}

pub enum Compiled {
    Stage(Stage),
    Barrier(Box<dyn Barrier>),
}

/// What the places of a barrier's rows are called.
fn output_of(step: &str) -> String {
    format!("the output of {step}")
}

/// A step that needs all rows before it gives any. It is a sink to the steps before it and a source to those after.
pub trait Barrier {
    /// `None` if the columns are known only once it has run.
    fn schema(&self) -> Option<SchemaRef>;

    /// Which columns of its input it reads, if not all.
    fn reads(&self) -> Option<Vec<bool>> {
        None
    }

    /// Returns what it does with the values of its input, or `None` if that is unknown.
    fn trace_exposure(&self) -> Option<Exposure> {
        None
    }

    /// Rows outside these make no difference to it.
    fn bounds(&self) -> Vec<Bound> {
        Vec::new()
    }

    /// Asks it to give rows while it still takes others. If it agrees, another thread must fill its sink.
    fn overlap(&mut self) -> bool {
        false
    }

    fn sink(&mut self) -> Result<Box<dyn Sink>>;

    /// Called once the sink has committed, or at once if the two [overlap](Barrier::overlap). `name` is the step's.
    fn run(self: Box<Self>, name: &str, hints: &Hints) -> Result<Box<dyn Source>>;

    /// Of a query, for a cluster to cut up.
    #[cfg(feature = "cluster")]
    fn plan(&self) -> Option<&crate::expression::Plan> {
        None
    }

    /// Of a program: what it prints for the rows of the last sink, which has committed.
    #[cfg(feature = "cluster")]
    fn run_on_part(&mut self) -> Result<Vec<u8>> {
        Err(hakobu_connectors::sink::out_of_turn())
    }

    /// Like [`Barrier::run`], for a program that has run elsewhere and printed `parts`.
    #[cfg(feature = "cluster")]
    fn adopt(self: Box<Self>, _parts: &crate::expression::Parked, _name: &str) -> Result<Box<dyn Source>> {
        Err(hakobu_connectors::sink::out_of_turn())
    }
}

impl Step {
    /// Returns the SQL expressions and queries that hakobu evaluates for this step.
    pub fn list_sql(&self) -> Vec<&Scalar> {
        match self {
            Self::Filter(step) => step.get_sql().into_iter().collect(),
            Self::Derive(step) => step.0.values().collect(),
            Self::Sql(step) => vec![&step.0],
            _ => Vec::new(),
        }
    }

    /// Returns whether this is a `mask` or `hash` step.
    pub fn masks_columns(&self) -> bool {
        matches!(self, Self::Mask(_) | Self::Hash(_))
    }

    /// Returns the table that a `lookup` step reads.
    pub fn get_source(&self) -> Option<&SourceOptions> {
        if let Self::Lookup(step) = self { Some(&step.source) } else { None }
    }

    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Compiled> {
        let stage = match self {
            Self::Columns(step) => step.compile(input, scope),
            Self::Cast(step) => step.compile(input, scope),
            Self::ExpandJson(step) => step.compile(input, scope),
            Self::Rename(step) => step.compile(input),
            Self::Map(step) => step.compile(input),
            Self::Filter(step) => step.compile(input, scope),
            Self::Mask(step) => step.compile(input, scope),
            Self::AddTime(step) => step.compile(input, scope),
            Self::Replace(step) => step.compile(input, scope),
            Self::Hash(step) => step.compile(input, scope),
            Self::Normalize(step) => step.compile(input, scope),
            Self::UnixTime(step) => step.compile(input, scope),
            Self::Derive(step) => step.compile(input, scope),
            Self::Lookup(step) => step.compile(input, scope),
            Self::Sql(step) => return step.compile(input, scope).map(Compiled::Barrier),
            Self::Exec(step) => return step.compile(input, scope).map(Compiled::Barrier),
        };
        stage?.checked().map(Compiled::Stage)
    }
}
