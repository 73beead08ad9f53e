//! Groups that are first taken in each batch, so that the query's one thread has only to merge them.

mod call;
mod doubles;
mod groups;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_arrays, take_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::order::GroupClusteringMode;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, evaluate_group_by};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::expressions::Column;
use futures::{StreamExt, TryStreamExt, stream};
use hakobu_connectors::Rows;

use self::call::Call;
use self::groups::Groups;
use super::{Batches, Node, Operator, evaluate, reads};
use crate::expression::parked::scanned;

pub struct Partial {
    whole: AggregateExec,
    /// The keys, and then each aggregate's state.
    schema: SchemaRef,
    /// It gives the groups that need no rows, such as the grand total of a `ROLLUP`.
    of_nothing: AggregateExec,
    calls: Vec<Call>,
}

impl Partial {
    /// `None` unless `node` is an aggregate whose results do not depend on where the batches end.
    pub fn of(node: &dyn ExecutionPlan) -> Option<Self> {
        let is_suited = |whole: &&AggregateExec| {
            // DataFusion plans grouping sets in two stages, and the second is left to it.
            let mode =
                if whole.group_expr().has_grouping_set() { AggregateMode::Partial } else { AggregateMode::Single };
            *whole.mode() == mode && takes_any_order(whole)
        };
        let whole = node.downcast_ref::<AggregateExec>().filter(is_suited)?;
        let (keys, calls, input) = (whole.group_expr(), whole.aggr_expr(), whole.input());
        let is_by_chance = keys.has_grouping_set() && keys.input_exprs().iter().any(is_volatile);
        let own = calls.iter().map(|call| Call::of(call, &input.schema())).collect::<Option<Vec<_>>>()?;
        // With no keys there is nothing to gain from lists, and DataFusion's merge of grouping sets cannot take them.
        let takes_lists = !keys.has_grouping_set() && !keys.is_empty();
        if is_by_chance || !takes_lists && own.iter().any(|call| call.is_listed) {
            return None;
        }
        let filters = whole.filter_expr().to_vec();
        let nothing = Arc::new(EmptyExec::new(input.schema()));
        let of_nothing = AggregateExec::try_new(
            AggregateMode::Partial,
            keys.clone(),
            own.iter().map(|call| call.aggregate.clone()).collect(),
            filters,
            nothing,
            whole.input_schema(),
        )
        .ok()?;
        Some(Self { whole: whole.clone(), schema: of_nothing.schema(), of_nothing, calls: own })
    }

    /// What stands for the whole aggregate, given what [`Partial::apply`] has made.
    pub fn merging(&self, groups: Batches) -> Result<Node> {
        if self.whole.group_expr().has_grouping_set() {
            let more = stream::iter([self.of_nothing.clone()]).map(|stage| stage.execute(0, Arc::default()));
            return Ok(Operator::giving(&self.whole, groups.chain(more.try_flatten()).boxed()));
        }
        let (keys, calls) = (self.whole.group_expr().as_final(), self.of_nothing.aggr_expr().to_vec());
        let (filters, groups) =
            (vec![None; calls.len()], Operator::giving(&EmptyExec::new(self.schema.clone()), groups));
        let merged =
            AggregateExec::try_new(AggregateMode::Final, keys, calls, filters, groups, self.whole.input_schema())?;
        Ok(Operator::replacing(&self.whole, &(Arc::new(merged) as Node), "Merged", |input, _| input.boxed()))
    }

    /// Whether it takes `column` for nothing but a key as it is, which may then be a dictionary.
    pub fn only_groups_by(&self, column: usize) -> bool {
        let keys = self.whole.group_expr().input_exprs();
        let computed = keys.iter().filter(|key| !key.is::<Column>());
        let mut others = computed
            .chain(self.calls.iter().map(|call| &call.argument))
            .chain(self.whole.filter_expr().iter().flatten());
        !others.any(|other| reads(other, column))
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let keys = evaluate(&self.whole.group_expr().input_exprs(), batch)?;
        let (groups, mut states) = (Groups::of(&keys, rows), Vec::new());
        let groups = if self.calls.iter().any(|call| call.is_listed) { groups.in_order(&keys)? } else { groups };
        for (call, filter) in self.calls.iter().zip(self.whole.filter_expr()) {
            let filter = evaluate(filter, batch)?;
            states.extend(call.states(batch, filter.first().and_then(|filter| filter.as_boolean_opt()), &groups)?);
        }
        let count = groups.firsts.len();
        let with_states =
            |keys: Vec<ArrayRef>| scanned(&Rows::unplaced([&keys[..], &states].concat(), count), &self.schema);
        let sets = self
            .keys_of(batch, keys, groups.firsts.into())?
            .into_iter()
            .map(with_states)
            .collect::<Result<Vec<_>>>()?;
        Ok(concat_batches(&self.schema, &sets)?)
    }

    /// The keys of the rows `firsts`, in each grouping set.
    fn keys_of(&self, batch: &RecordBatch, keys: Vec<ArrayRef>, firsts: UInt32Array) -> Result<Vec<Vec<ArrayRef>>> {
        if self.whole.group_expr().has_grouping_set() {
            evaluate_group_by(self.whole.group_expr(), &take_record_batch(batch, &firsts)?)
        } else if firsts.len() == batch.num_rows() {
            Ok(vec![keys])
        } else {
            Ok(vec![take_arrays(&keys, &firsts, None)?])
        }
    }
}

/// Whether it takes all rows in any order, and puts each in one group.
pub fn is_unordered(aggregate: &AggregateExec) -> bool {
    takes_any_order(aggregate) && !aggregate.group_expr().has_grouping_set()
}

fn takes_any_order(aggregate: &AggregateExec) -> bool {
    *aggregate.group_clustering_mode() == GroupClusteringMode::None
        && aggregate.aggr_expr().iter().all(|call| call.order_bys().is_empty())
        && aggregate.limit_options().is_none()
}
