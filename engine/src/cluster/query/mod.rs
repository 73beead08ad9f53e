//! A `sql` step as one Ballista job, with a stage for each fragment and shuffles between them.
//!
//! The steps before it have run by then, split by split, and their rows wait on the executors.

mod cut;
mod piece;
mod stage;

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::UInt64Type;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::{BatchPartitioner, RepartitionExec};
use datafusion::physical_plan::{ExecutionPlan, Partitioning, PhysicalExpr};
use futures::StreamExt;
use hakobu_connectors::{Context, network, stored};
use hakobu_sql::{Error, Result};

use self::cut::{Fragment, Parts, cut};
pub use self::piece::Kept;
use self::piece::{Arrivals, Piece, schema};
pub use self::stage::{Inputs, StageOrder, carry_out, fail};
use super::job::{Job, Order};
use super::operator::{Work, WorkExec, encoded};
use super::submit::{Finished, Jobs, MOST_ATTEMPTS};
use crate::expression::{Parked, Plan};

/// More parts than cores, so that the cores finish together.
const SCANS_A_CORE: usize = 4;
const BUCKETS_A_CORE: usize = 2;
/// A task holds some rows for each.
const MOST_BUCKETS: usize = 256;

fn undescribed(_: impl std::error::Error) -> Error {
    Error::failed("the query cannot be described to the cluster. Run it without --cluster")
}

/// Tells whether two machines have planned alike, without showing a value that the query holds.
fn fingerprint(plan: &Plan, job: &Job) -> String {
    stored::fingerprint(&[&job.id, &plan.logical().display_indent_schema().to_string()])
}

fn columns(positions: &[usize]) -> Vec<Arc<dyn PhysicalExpr>> {
    positions.iter().map(|position| Arc::new(Column::new("bucket", *position)) as _).collect()
}

fn by_columns(positions: &[usize], parts: usize) -> Result<BatchPartitioner> {
    BatchPartitioner::new_hash_partitioner(columns(positions), parts, Time::new()).map_err(undescribed)
}

/// For each partition of a shuffle, a bucket that hashes to it. So each task is sent exactly one.
fn buckets(count: usize) -> Result<Vec<u64>> {
    let candidates = Arc::new(UInt64Array::from_iter_values(0..64 * count as u64));
    let candidates = RecordBatch::try_from_iter([("bucket", candidates as _)])?;
    let mut buckets = Vec::new();
    let take_one = |_, part: RecordBatch| {
        buckets.extend(part.column(0).as_primitive::<UInt64Type>().values().first());
        Ok(())
    };
    by_columns(&[0], count)?.partition(candidates, take_one).map_err(undescribed)?;
    Ok(buckets)
}

struct Layout<'a> {
    order: Order<&'a Job>,
    fingerprint: String,
    /// The kept splits, in runs.
    scans: Vec<Vec<RecordBatch>>,
    buckets: Vec<u64>,
}

impl Layout<'_> {
    fn tasks(&self, fragment: &Fragment) -> usize {
        match fragment.parts {
            Parts::Splits => self.scans.len(),
            Parts::Keys => self.buckets.len(),
            Parts::One => 1,
        }
    }

    /// The stage for the fragment at `path`, whose rows go to `buckets`.
    fn stage(&self, fragment: &Fragment, path: Vec<usize>, buckets: &[u64]) -> Result<Arc<dyn ExecutionPlan>> {
        let own_buckets = if fragment.parts == Parts::Keys { &self.buckets[..] } else { &[0] };
        let shuffled = |(index, feed): (usize, &cut::Feed)| {
            let stage = self.stage(&feed.from, [&path[..], &[index]].concat(), own_buckets)?;
            let shuffle = RepartitionExec::try_new(stage, Partitioning::Hash(columns(&[0]), own_buckets.len()));
            Ok(Arc::new(shuffle.map_err(undescribed)?) as Arc<dyn ExecutionPlan>)
        };
        let mut inputs = fragment.feeds.iter().enumerate().map(shuffled).collect::<Result<Vec<_>>>()?;
        if inputs.is_empty() {
            let parts = if fragment.parts == Parts::Splits { &self.scans[..] } else { &[Vec::new()] };
            inputs.push(MemorySourceConfig::try_new_exec(parts, schema(), None).map_err(undescribed)?);
        }
        let senders = fragment.feeds.iter().map(|feed| self.tasks(&feed.from)).collect();
        let stage = StageOrder { fingerprint: self.fingerprint.clone(), path, senders, buckets: buckets.to_vec() };
        let order = self.order.with_stage(stage).encode()?;
        WorkExec::above(Work::Stage(order.into()), inputs, Arc::default()).map_err(undescribed)
    }
}

/// The result of `plan` on the rows of `kept`. `None` if there are none.
pub fn run(plan: &Plan, job: &Job, kept: &[Kept], jobs: &Jobs, context: &Context) -> Result<Option<Parked>> {
    let Some(first) = kept.first() else { return Ok(None) };
    let runs = kept.chunks(kept.len().div_ceil(SCANS_A_CORE * jobs.cores));
    let wrap = |kept: &Kept| Piece::Kept(Box::new(kept.clone())).wrap(0, &[]);
    let layout = Layout {
        order: Order::new(job, first.split.clone()),
        fingerprint: fingerprint(plan, job),
        scans: runs.map(|run| run.iter().map(wrap).collect()).collect::<Result<_>>()?,
        buckets: buckets((BUCKETS_A_CORE * jobs.cores).min(MOST_BUCKETS))?,
    };
    let root = cut(plan.logical()).map_err(undescribed)?;
    let stages = encoded(layout.stage(&root, Vec::new(), &[0])?).map_err(undescribed)?;
    let mut attempts = 1;
    loop {
        let finished = network::wait(context, jobs.run(stages.clone()))??;
        let result = fetch(&finished, layout.tasks(&root), jobs, context)?;
        network::wait(context, jobs.clear_stages(&finished))?;
        match result {
            Ok(rows) => return Ok(Some(rows)),
            Err(executor) if attempts == MOST_ATTEMPTS => return Err(super::address::out_of_reach(&executor)),
            Err(executor) => {
                context.note(format!("a result on the executor at {executor} is out of reach, so the query runs again"))
            }
        }
        attempts += 1;
    }
}

/// The rows, or else the executor that no longer gives its part of them.
fn fetch(finished: &Finished, tasks: usize, jobs: &Jobs, context: &Context) -> Result<Result<Parked, String>> {
    let rows = Parked::default();
    let mut arrivals = Arrivals::new(&rows, tasks);
    for address in &finished.results {
        let Some(mut batches) = network::wait(context, address.fetch(jobs.security(), true))? else {
            return Ok(Err(address.executor()));
        };
        while let Some(batch) = network::wait(context, batches.next())? {
            let Ok(batch) = batch else { return Ok(Err(address.executor())) };
            Piece::open(&batch)?.into_iter().try_for_each(|(_, piece, body)| arrivals.add(piece, body))?;
        }
    }
    arrivals.check()?;
    Ok(Ok(rows))
}
