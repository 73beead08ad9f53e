//! Stages, one after another, on one batch.

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use hakobu_connectors::source::Bound;
use hakobu_connectors::{BadRow, Rows, Wanted};
use hakobu_sql::{Result, names};

use super::{Exposure, Stage};

pub struct Chain {
    /// The index of the step that its input enters.
    pub(super) first_step: usize,
    input: SchemaRef,
    output: SchemaRef,
    /// With each one's position among the steps.
    stages: Vec<(usize, Stage)>,
    /// For each stage, the outputs that something after it reads.
    live: Vec<Vec<bool>>,
    /// The columns of the output that are read, if not all.
    pub read_after: Option<Vec<bool>>,
    /// Rows of the output outside these make no difference to what follows.
    pub bounds_after: Vec<Bound>,
}

pub struct Transformed {
    pub rows: Rows,
    /// With the position of the step that found each.
    pub bad: Vec<(usize, BadRow)>,
    pub filtered: u64,
}

impl Chain {
    pub fn new(schema: SchemaRef, first_step: usize) -> Self {
        Self {
            first_step,
            input: schema.clone(),
            output: schema,
            stages: Vec::new(),
            live: Vec::new(),
            read_after: None,
            bounds_after: Vec::new(),
        }
    }

    pub fn push(&mut self, step: usize, stage: Stage) {
        self.output = stage.schema();
        self.stages.push((step, stage));
    }

    pub fn input(&self) -> &SchemaRef {
        &self.input
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.output
    }

    /// Whether the output has a column of this name that is not the input's own.
    pub fn sets(&self, name: &str) -> bool {
        let Some(column) = names::position(name, names::of(&self.output)) else { return false };
        let origin = self.stages.iter().rev().try_fold(column, |column, (_, stage)| stage.origin(column));
        origin.is_none() || origin != names::position(name, names::of(&self.input))
    }

    pub(super) fn trace_exposure(&self) -> Exposure {
        let input = Exposure::identity(self.input.fields().len());
        self.stages.iter().fold(input, |exposure, (_, stage)| exposure.compose(&stage.trace_exposure()))
    }

    /// Works out which columns each stage must hand on, and so what the source must give.
    pub fn prepare(&mut self, whole_rows: bool) -> Wanted {
        let mut needed = self.read_after.clone().unwrap_or_else(|| vec![true; self.output.fields().len()]);
        self.live.clear();
        for (_, stage) in self.stages.iter().rev() {
            let before = stage.needs(&needed);
            self.live.insert(0, std::mem::replace(&mut needed, before));
        }
        Wanted { needed, whole_rows, bounds: self.bounds(), since: None, coded: Vec::new() }
    }

    /// The input column that an output is, if no stage looks at it or copies it.
    pub fn untouched(&self, output: usize) -> Option<usize> {
        self.stages.iter().rev().try_fold(output, |column, (_, stage)| stage.untouched(column))
    }

    /// Whether the rows that a source passes over are filtered here, and not left out by what follows.
    pub fn filters_by_bounds(&self) -> bool {
        self.stages.iter().any(|(_, stage)| !stage.bounds.is_empty())
    }

    /// Those of a filter, or of what follows, that come before anything that could find a bad row.
    fn bounds(&self) -> Vec<Bound> {
        let position = self.stages.iter().take_while(|(_, stage)| stage.bounds.is_empty()).count();
        let bounds = self.stages.get(position).map_or(&self.bounds_after, |(_, stage)| &stage.bounds);
        let at_source = |bound: &Bound| {
            let column = self.stages[..position]
                .iter()
                .rev()
                .try_fold(bound.column, |column, (_, stage)| stage.passes(column))?;
            Some(Bound { column, ..bound.clone() })
        };
        bounds.iter().filter_map(at_source).collect()
    }

    pub fn run(&self, mut rows: Rows) -> Result<Transformed> {
        let (mut all_bad, mut filtered) = (Vec::new(), 0);
        for ((step, stage), live) in self.stages.iter().zip(&self.live) {
            let mut bad = Vec::new();
            let (mut made, keep) = stage.run(&rows, &mut bad)?;
            let unread = Rows::unread(made.len());
            made.columns
                .iter_mut()
                .zip(live)
                .filter(|(_, live)| !**live)
                .for_each(|(column, _)| *column = unread.clone());
            rows = keep.map_or(Ok(made.clone()), |keep| made.filter(keep))?.without(&mut bad)?;
            filtered += (made.len() - rows.len() - bad.len()) as u64;
            all_bad.extend(bad.into_iter().map(|bad| (*step, bad)));
        }
        Ok(Transformed { rows, bad: all_bad, filtered })
    }

    /// What one output column would have been for rows that were bad, and for each row whether that is unknown.
    pub fn trace(&self, mut rows: Rows, column: usize) -> Result<(ArrayRef, Vec<bool>)> {
        let mut spoiled = vec![vec![false; rows.len()]; rows.columns.len()];
        for (_, stage) in &self.stages {
            rows = stage.run_leniently(&rows, &mut spoiled)?;
        }
        Ok((rows.columns.swap_remove(column), spoiled.swap_remove(column)))
    }
}
