//! The start of a query, as far as each batch can take it alone. It runs on the thread that read the batch.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaBuilder, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, batch_filter};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::streaming::StreamingTableExec;
use futures::{StreamExt, stream};
use hakobu_connectors::Rows;
use hakobu_connectors::source::coded_type;

use super::partial::Partial;
use super::window::window_calls;
use super::{Node, Operator, batch_of, compact, evaluate, quickened, reads};
use crate::expression::batches_of;
use crate::expression::parked::scanned;

pub type Headed = Result<RecordBatch>;
type Stage = Box<dyn Fn(RecordBatch) -> Headed + Send + Sync>;

pub struct Head {
    /// The columns that are scanned, and what they are in the query.
    columns: Vec<usize>,
    schema: SchemaRef,
    /// For each, whether it may stay a dictionary.
    stays_coded: Vec<bool>,
    stages: Vec<Stage>,
    ends_in_groups: bool,
}

impl Head {
    /// Gives the head of `plan`, which has one scan at most, and the rest of the plan, which reads `input` in its place.
    pub fn take(plan: Node, input: impl Iterator<Item = Headed> + Send + 'static) -> Result<(Self, Node)> {
        let path = path_to_scan(&plan);
        let Some((scan, above)) =
            path.split_first().and_then(|(scan, above)| Some((scan.downcast_ref::<StreamingTableExec>()?, above)))
        else {
            // The planner has found the answer without the rows.
            return Ok((
                Self {
                    columns: Vec::new(),
                    schema: Arc::new(Schema::empty()),
                    stays_coded: Vec::new(),
                    stages: Vec::new(),
                    ends_in_groups: false,
                },
                plan,
            ));
        };
        // An expression may need the result of a subquery, and a limit counts across batches.
        let above =
            if scan.limit().is_none() && above.iter().all(|node| node.children().len() == 1) { above } else { &[] };
        let mut stages: Vec<Stage> = above.iter().map_while(|node| by_rows(node.as_ref())).collect();
        let input =
            stream::iter(input.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0))).boxed();
        let partial = above.get(stages.len()).and_then(|node| Partial::of(node.as_ref()));
        let stays_coded = (0..scan.schema().fields().len()).map(|column| {
            let column = above[..stages.len()].iter().try_fold(column, past_filter);
            partial.as_ref().zip(column).is_some_and(|(partial, column)| partial.only_groups_by(column))
        });
        let stays_coded = stays_coded.collect();
        let (last, after) = (&path[stages.len() + usize::from(partial.is_some())], &path[stages.len() + 1..]);
        // A query may hold on to batches, and with them to all the text that they point into. Rows for a window are copied anyway.
        let is_for_window =
            matches!(after, [sort, window, ..] if sort.is::<SortExec>() && window_calls(window).is_some());
        if partial.is_none() && !is_for_window {
            stages.push(Box::new(|batch| compact(&batch)));
        }
        let ends_in_groups = partial.is_some();
        let rest = match partial {
            Some(partial) => {
                let merged = partial.merging(input)?;
                stages.push(Box::new(move |batch| partial.apply(&batch)));
                merged
            }
            None if scan.limit().is_some() => {
                Arc::new(GlobalLimitExec::new(Operator::giving(scan, input), 0, scan.limit()))
            }
            None => Operator::giving(last.as_ref(), input),
        };
        let is_last = |node: &Node| Arc::ptr_eq(node, last);
        let plan = plan.transform_down(|node| {
            Ok(if is_last(&node) { Transformed::complete(rest.clone()) } else { Transformed::no(node) })
        })?;
        let all = || (0..scan.partition_schema().fields().len()).collect();
        let columns = scan.projection().as_deref().map_or_else(all, <[usize]>::to_vec);
        Ok((Self { columns, schema: scan.schema(), stays_coded, stages, ends_in_groups }, plan.data))
    }

    /// Groups are fewer if the rows are not cut up.
    pub fn apply(&self, rows: &Rows) -> Vec<Headed> {
        if self.ends_in_groups {
            vec![self.of_batch(rows)]
        } else {
            batches_of(rows).map(|batch| self.of_batch(&batch)).collect()
        }
    }

    fn of_batch(&self, rows: &Rows) -> Headed {
        let columns: Vec<_> = self.columns.iter().map(|column| rows.columns[*column].clone()).collect();
        let mut schema = self.schema.clone();
        for (index, column) in columns.iter().enumerate() {
            if self.stays_coded[index] && column.data_type() == &coded_type() {
                let mut fields = SchemaBuilder::from(&*schema);
                *fields.field_mut(index) = schema.field(index).clone().with_data_type(coded_type()).into();
                schema = fields.finish().into();
            }
        }
        let batch = scanned(&Rows { columns, places: rows.places.clone() }, &schema)?;
        self.stages.iter().try_fold(batch, |batch, stage| stage(batch))
    }
}

/// Where `column` is after `node`, if that is a filter which does not look at it.
fn past_filter(column: usize, node: &Node) -> Option<usize> {
    let filter = node.downcast_ref::<FilterExec>().filter(|filter| !reads(filter.predicate(), column))?;
    filter.projection().as_ref().map_or(Some(column), |kept| {
        kept.iter().position(|own| *own == column).filter(|first| !kept[first + 1..].contains(&column))
    })
}

/// From the scan up to `node`. Empty if there is none.
fn path_to_scan(node: &Node) -> Vec<Node> {
    let mut path = node.children().into_iter().map(path_to_scan).find(|path| !path.is_empty()).unwrap_or_default();
    if !path.is_empty() || node.is::<StreamingTableExec>() {
        path.push(node.clone());
    }
    path
}

/// What `node` does to a batch, if each row is on its own.
pub fn by_rows(node: &dyn ExecutionPlan) -> Option<Stage> {
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        let (schema, input) = (node.schema(), projection.input().schema());
        let columns: Vec<_> = projection.expr().iter().map(|column| quickened(&column.expr, &input)).collect();
        return Some(Box::new(move |batch| batch_of(schema.clone(), evaluate(&columns, &batch)?, batch.num_rows())));
    }
    let filter = node.downcast_ref::<FilterExec>().filter(|filter| filter.fetch().is_none())?;
    let (predicate, columns) = (quickened(filter.predicate(), &filter.input().schema()), filter.projection().clone());
    Some(Box::new(move |batch| {
        let kept = batch_filter(&batch, &predicate)?;
        Ok(if let Some(columns) = &columns { kept.project(columns)? } else { kept })
    }))
}
