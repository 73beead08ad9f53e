//! The machine that was told `--cluster`: it decides how far executors take the rows, and sends them the splits.

use std::collections::VecDeque;
use std::iter::Enumerate;
use std::sync::{Arc, Mutex, PoisonError};

use hakobu_connectors::file::Splits;
use hakobu_connectors::file::storage::Location;
use hakobu_connectors::{Hints, Sink, Source, Wanted, network, parallel};
use hakobu_sql::Result;

use super::census::count_cores;
use super::collect::{Collector, Sent};
use super::job::{Delivery, Job, Order, check_secrets, spread_end};
use super::link::Link;
use super::submit::{Jobs, no_executors};
use super::{Cluster, Spread, query};
use crate::expression::Parked;
use crate::plan::Scope;
use crate::run::flow::{Outcomes, Worker};
use crate::steps::{Answer, Barrier, Step};
use crate::{Document, Pipeline, SourceOptions};

const CHUNKS_A_SPLIT: u64 = 64;
/// A small input is still cut into this many splits a core, so that the cores finish together.
const SPLITS_A_CORE: u64 = 4;
/// Results wait on their executors for those before them.
const AHEAD_A_CORE: usize = 6;
/// Each holds a segment in memory.
const MOST_FETCHES: usize = 4;

pub struct Client {
    link: Link,
    cores: usize,
    document: Document,
}

impl Client {
    pub fn connect(cluster: &Cluster, document: &Document) -> Result<Self> {
        network::runtime()?.block_on(async {
            let link = Link::new(cluster)?;
            match count_cores(&link).await? {
                0 => Err(no_executors(&link)),
                cores => Ok(Self { link, cores, document: document.clone() }),
            }
        })
    }
}

/// A transfer's work on the cluster, which is withdrawn when this is dropped.
pub struct Remote {
    job: Arc<Job>,
    collector: Arc<Collector>,
}

impl Drop for Remote {
    fn drop(&mut self) {
        network::runtime().map(|runtime| runtime.block_on(self.collector.jobs.withdraw())).ok();
    }
}

impl Remote {
    /// Like [`Barrier::run`], once all splits have been collected. With no rows on executors, the step runs here.
    pub fn finish(self, barrier: Box<dyn Barrier>, name: &str) -> Result<Box<dyn Source>> {
        let Collector { jobs, worker, kept, printed, .. } = &*self.collector;
        let mut kept = std::mem::take(&mut *kept.lock().unwrap_or_else(PoisonError::into_inner));
        kept.sort_by_key(|kept| kept.number);
        let context = &worker.scope.context;
        if let Some(plan) = barrier.plan()
            && let Some(rows) = query::run(plan, &self.job, &kept, jobs, context)?
        {
            return Ok(Answer::source(plan, rows, name, context));
        }
        if !printed.stored().is_empty() { barrier.adopt(printed, name) } else { barrier.run(name, &Hints::default()) }
    }
}

/// What the cluster makes of `source`. `None`, with a note, if it has to be read here.
pub fn spread(
    (client, pipeline): Spread,
    worker: &Arc<Worker>,
    source: &mut dyn Source,
    wanted: &Wanted,
    sink: &mut dyn Sink,
) -> Result<Option<(Outcomes, Remote)>> {
    let (scope, context) = (&worker.scope, &worker.scope.context);
    let (chunk, total) = (context.chunk_bytes as u64, source.size().0.unwrap_or(0));
    let bytes = (total / (SPLITS_A_CORE * client.cores as u64)).clamp(chunk, chunk.saturating_mul(CHUNKS_A_SPLIT));
    let obstacle = obstacle(pipeline, scope);
    let Some(splits) = (if obstacle.is_none() { source.split(wanted, bytes)? } else { None }) else {
        let why = obstacle.unwrap_or("only files on disk or in object storage can be split");
        context.note(format!("{} runs on this machine, not on the cluster: {why}", context.name));
        return Ok(None);
    };
    let job = furthest_job((client, pipeline), scope, sink)?;
    let as_sent = job.pipeline()?;
    check_secrets(&as_sent)?;
    if job.delivery == Delivery::Files {
        sink.share_staging(&job.id)?;
    }
    if job.end < scope.transfer.steps.len() {
        context.note(format!("{} and what follows it run on this machine", scope.transfer.step_name(job.end)));
    }
    let (jobs, job) = (Jobs::new(&client.link, &job.id, client.cores)?, Arc::new(job));
    let threads = if job.delivery == Delivery::Rows { context.threads } else { context.threads.min(MOST_FETCHES) };
    let collector = Arc::new(Collector {
        jobs: jobs.clone(),
        worker: worker.clone(),
        environment: job.environment(&as_sent),
        delivery: job.delivery,
        kept: Mutex::default(),
        printed: Parked::default(),
    });
    let remote = Remote { job: job.clone(), collector: collector.clone() };
    let ahead = Ahead { splits: splits.enumerate(), job, jobs, sent: VecDeque::new() };
    let outcomes = parallel::in_order(context, threads, ahead, move |sent, emit| collector.collect(sent, emit))?;
    Ok(Some((outcomes, remote)))
}

/// The job that leaves the client the least to do.
fn furthest_job((client, pipeline): Spread, scope: &Scope, sink: &dyn Sink) -> Result<Job> {
    let job = |delivery| Job::new(&client.document, pipeline, scope, delivery);
    match scope.transfer.steps.get(spread_end(scope)) {
        Some(Step::Sql(_)) => return job(Delivery::Query),
        Some(Step::Exec(exec)) => return job(if exec.per_split { Delivery::Program } else { Delivery::Rows }),
        _ => {}
    }
    if sink.can_adopt() {
        let job = job(Delivery::Files)?;
        if check_secrets(&job.pipeline()?).is_ok() {
            return Ok(job);
        }
        scope.context.note("this machine writes the files, since executors can be given keys only as `${env.NAME}`");
    }
    job(if sink.takes_segments() { Delivery::Segments } else { Delivery::Rows })
}

/// Why executors could not take the steps as this machine would.
fn obstacle(pipeline: &Pipeline, scope: &Scope) -> Option<&'static str> {
    let is_client_only = |source: &SourceOptions| {
        matches!(source, SourceOptions::Kintone(_))
            || source.reads_pipe(&scope.context)
            || source.list_locations(&scope.context).iter().any(|location| matches!(location, Location::Web(_)))
    };
    if scope.transfer.steps.iter().take(spread_end(scope)).filter_map(Step::get_source).any(is_client_only) {
        return Some("a lookup table comes from kintone, a pipe or the web");
    }
    (!pipeline.settings.functions.is_empty()).then_some("executors lack this program's own SQL functions")
}

/// The splits in order, each submitted some time before it is asked for.
struct Ahead {
    splits: Enumerate<Splits>,
    job: Arc<Job>,
    jobs: Arc<Jobs>,
    sent: VecDeque<Result<Sent>>,
}

impl Iterator for Ahead {
    type Item = Result<Sent>;

    fn next(&mut self) -> Option<Result<Sent>> {
        while self.sent.len() < AHEAD_A_CORE * self.jobs.cores
            && let Some((number, split)) = self.splits.next()
        {
            self.sent.push_back(split.and_then(|split| {
                let order: Arc<[u8]> = Order::new(&self.job, split.clone()).encode()?.into();
                let finished = network::runtime()?.spawn(self.jobs.clone().run_in_turn(order.clone()));
                Ok(Sent { number, split, order, finished })
            }));
        }
        self.sent.pop_front()
    }
}
