//! Follows source columns through the steps, so that a repeated header leaves no raw copy beside a masked one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};

use arrow::datatypes::SchemaRef;
use hakobu_connectors::source::RepeatedHeader;
use hakobu_sql::{Error, Result, names};

use super::Segment;
use crate::pipeline::Transfer;

/// Indices of input columns.
pub type ColumnSet = BTreeSet<usize>;

/// What one or more steps do with the values of their input columns.
#[derive(Clone, Default)]
pub struct Exposure {
    /// For each output column, the input columns whose values can reach it without a mask or hash.
    pub outputs: Vec<ColumnSet>,
    /// The input columns that are masked or hashed.
    pub masked: ColumnSet,
}

impl Exposure {
    /// Creates the exposure of a step that passes on all of its `column_count` columns.
    pub fn identity(column_count: usize) -> Self {
        Self { outputs: (0..column_count).map(|index| ColumnSet::from([index])).collect(), masked: ColumnSet::new() }
    }

    /// Returns the input columns that can reach any of the output `columns` unmasked.
    pub fn find_inputs(&self, columns: &ColumnSet) -> ColumnSet {
        columns.iter().filter_map(|index| self.outputs.get(*index)).flatten().copied().collect()
    }

    /// Returns the exposure of `self` followed by `next`.
    pub fn compose(&self, next: &Self) -> Self {
        Self {
            outputs: next.outputs.iter().map(|columns| self.find_inputs(columns)).collect(),
            masked: &self.masked | &self.find_inputs(&next.masked),
        }
    }
}

/// The exposure of the source's columns at some step.
#[derive(Clone)]
struct Trace {
    source: SchemaRef,
    /// The columns that `exposure.outputs` describes.
    schema: SchemaRef,
    exposure: Exposure,
}

/// The check for one transfer. It keeps state, since the steps after `exec` are compiled only once the program has run.
#[derive(Default)]
pub struct RepeatedHeaderCheck {
    headers: Mutex<BTreeSet<RepeatedHeader>>,
    /// By the index of a segment's first step.
    traces: Mutex<HashMap<usize, Trace>>,
}

impl RepeatedHeaderCheck {
    pub fn add_header(&self, header: RepeatedHeader) {
        self.headers.lock().unwrap_or_else(PoisonError::into_inner).insert(header);
    }

    /// Follows the columns through `segment`, after those before it. Fails at the last one if a raw copy remains.
    pub fn check_segment(&self, segment: &Segment, transfer: &Transfer) -> Result<()> {
        let headers = self.headers.lock().unwrap_or_else(PoisonError::into_inner);
        if headers.is_empty() {
            return Ok(());
        }

        let mut traces = self.traces.lock().unwrap_or_else(PoisonError::into_inner);
        let input = segment.chain.input();
        let mut trace = match traces.get(&segment.chain.first_step) {
            Some(earlier) => earlier.match_by_name(input),
            None => {
                let exposure = Exposure::identity(input.fields().len());
                Trace { source: input.clone(), schema: input.clone(), exposure }
            }
        };
        trace.exposure = trace.exposure.compose(&segment.chain.trace_exposure());
        trace.schema = segment.chain.schema().clone();

        let Some((index, barrier)) = &segment.barrier else {
            return trace.check_copies(&headers).map_err(|error| transfer.blame("steps", error));
        };
        if let Some((exposure, schema)) = barrier.trace_exposure().zip(barrier.schema()) {
            trace.exposure = trace.exposure.compose(&exposure);
            trace.schema = schema;
        }
        traces.insert(index + 1, trace);
        Ok(())
    }
}

impl Trace {
    /// Returns the trace for the columns of `schema`. A program is assumed to pass on the columns whose names it keeps.
    fn match_by_name(&self, schema: &SchemaRef) -> Self {
        let find_column = |name| names::position(name, names::of(&self.schema)).into_iter().collect();
        let selection = Exposure { outputs: names::of(schema).map(find_column).collect(), masked: ColumnSet::new() };
        Self { source: self.source.clone(), schema: schema.clone(), exposure: self.exposure.compose(&selection) }
    }

    fn check_copies(&self, headers: &BTreeSet<RepeatedHeader>) -> Result<()> {
        let find_column = |name: &str| names::position(name, names::of(&self.source));
        let mut groups = BTreeMap::<&str, ColumnSet>::new();
        for RepeatedHeader { name, copy_name } in headers {
            groups.entry(name).or_default().extend(find_column(name).into_iter().chain(find_column(copy_name)));
        }

        let masked = &self.exposure.masked;
        let exposed: ColumnSet = self.exposure.outputs.iter().flatten().copied().collect();
        for columns in groups.values() {
            for masked_column in columns.intersection(masked) {
                // A pipeline may keep every copy beside its hash on purpose.
                let is_leak = |copy: &&usize| !masked.contains(*copy) || !exposed.contains(masked_column);
                let Some(copy) = columns.intersection(&exposed).find(is_leak) else { continue };

                let [name, copy] = [masked_column, copy].map(|index| self.source.field(*index).name());
                return Err(Error::invalid(format!(
                    "`{name}` is masked or hashed, but `{copy}` has the same header in the input and would be written \
                     unmasked. Mask it too, or drop it with `map: {{{copy}: null}}`. If the two hold different data, \
                     name the columns with the source's `header` and `skip_rows`"
                ))
                .about(name));
            }
        }
        Ok(())
    }
}
