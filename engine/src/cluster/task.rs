//! One task on an executor, through the same decoders, stages and encoders as on one machine.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use hakobu_connectors::file::{SegmentWriter, SharedStaging, Split, SplitReader};
use hakobu_connectors::parallel::{guarded, stopped};
use hakobu_connectors::spool::pack;
use hakobu_connectors::{Chunks, Context, Monitor, source};
use hakobu_sql::{Error, Result};
use serde::Deserialize;

use super::census::{VERSION, other_version};
use super::job::{Delivery, Job, Order};
use super::link::Security;
use super::outlet::Outlet;
use super::parcel::{Counted, Label, damaged};
use super::query::{self, Inputs};
use crate::expression::Parked;
use crate::pipeline::Secrecy;
use crate::plan::{Chain, Scope, Segment};
use crate::run::flow::{self, Staged, Stepped, Worker};
use crate::steps::Step;
use crate::{SinkOptions, SourceOptions};

/// Jobs whose listing and lookup tables stay in memory.
const MOST_JOBS: usize = 4;
/// A segment ends after so many batches of input, so that every attempt at a split cuts it alike.
const SEGMENT_BATCHES: usize = 80;

/// False once nobody waits for more.
pub type Post<'a> = &'a mut dyn FnMut(RecordBatch) -> bool;
type Slot = Arc<OnceLock<Result<Prepared>>>;

/// What an executor keeps from one task to the next.
#[derive(Default)]
pub struct Tasks {
    recent: Mutex<VecDeque<(String, Slot)>>,
    security: Security,
    allows_exec: bool,
}

/// What the tasks of one job share.
pub struct Prepared {
    scope: Arc<Scope>,
    reader: Arc<SplitReader>,
    staging: Option<SharedStaging>,
    secrecy: Secrecy,
    environment: Vec<(String, String)>,
    pub security: Security,
}

impl Tasks {
    pub fn new(security: Security, allows_exec: bool) -> Self {
        Self { recent: Mutex::default(), security, allows_exec }
    }

    /// The last parcel is always an end or a failure.
    pub fn run_split(&self, order: &[u8], post: Post) {
        let ended = self.attempt(order, |prepared, Order { job, split, .. }| prepared.run(job, split.clone(), post));
        ended.map_or_else(|error| Label::Failure(error.into()), |()| Label::End).wrap(Vec::new(), &[]).map(post).ok();
    }

    pub fn run_stage(&self, order: &[u8], inputs: Inputs, monitor: Arc<dyn Monitor>, post: Post) {
        let ended = self.attempt(order, |prepared, Order { job, split, stage, .. }| {
            let barrier = prepared.compile(job, split)?.barrier;
            let plan = barrier.as_ref().and_then(|(_, barrier)| barrier.plan());
            let (plan, stage) = plan.zip(stage.as_ref()).ok_or_else(damaged)?;
            let context = Context { monitor, ..prepared.scope.context.clone() };
            query::carry_out((prepared, job, plan), stage, inputs, &context, post)
        });
        ended.unwrap_or_else(|error| query::fail(order, &error, post));
    }

    fn attempt(&self, order: &[u8], work: impl FnOnce(&Prepared, &Order<Job>) -> Result<()>) -> Result<()> {
        #[derive(Deserialize)]
        struct Head {
            version: String,
        }
        let unreadable = |_| Error::failed("an executor cannot read its task. Run the same build on every machine");
        let Head { version } = serde_json::from_slice(order).map_err(unreadable)?;
        if version != VERSION {
            return Err(other_version("an executor", VERSION, &version));
        }
        let order: Order<Job> = serde_json::from_slice(order).map_err(unreadable)?;
        let (job, slot) = (&order.job, self.slot(&order.job.id));
        let prepared = slot
            .get_or_init(|| guarded(|| self.prepare(job)).map_err(|error| error.without_data().at("on an executor")));
        let prepared = prepared.as_ref().map_err(Error::clone)?;
        guarded(|| work(prepared, &order))
            .map_err(|error| prepared.secrecy.fit_to_show(if job.hides_values { error.without_data() } else { error }))
    }

    fn slot(&self, id: &str) -> Slot {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let known = recent.iter().position(|(known, _)| known == id).and_then(|index| recent.remove(index));
        let (id, slot) = known.unwrap_or_else(|| (id.to_owned(), Slot::default()));
        recent.truncate(MOST_JOBS - 1);
        recent.push_front((id, slot.clone()));
        slot
    }

    fn prepare(&self, job: &Job) -> Result<Prepared> {
        let pipeline = job.pipeline()?;
        let transfer = pipeline.transfer(None)?;
        if !self.allows_exec
            && let Some(index) = transfer.steps.iter().position(|step| matches!(step, Step::Exec(_)))
        {
            let refusal = "programs may not run here. Start every executor with --allow-exec, or take `per_split` out so that the program runs on the client";
            return Err(transfer.blame_step(index, Error::invalid(refusal)));
        }
        let SourceOptions::File(source) = &transfer.source else {
            return Err(Error::failed("only files can be read in splits"));
        };
        // The step that masks may be one that only the client runs.
        let context =
            Context { folder: job.folder.clone(), masks_values: job.hides_values, ..pipeline.context(transfer) };
        let scope = Scope::new(&pipeline, transfer, context);
        let shown = |error| pipeline.secrecy.fit_to_show(error);
        let reader = SplitReader::new(source, &scope.hints(), &scope.context).map_err(shown)?;
        let staging = match &transfer.sink {
            SinkOptions::File(sink) if job.delivery == Delivery::Files => {
                Some(SharedStaging::new(sink, &job.id, &scope.context).map_err(shown)?)
            }
            _ => None,
        };
        Ok(Prepared {
            scope,
            reader: Arc::new(reader),
            staging,
            environment: job.environment(&pipeline),
            secrecy: pipeline.secrecy,
            security: self.security.clone(),
        })
    }
}

fn send(post: Post, label: &Label, body: Vec<u8>, input: &[u8]) -> Result<()> {
    if post(label.wrap(body, input)?) { Ok(()) } else { Err(stopped()) }
}

impl Prepared {
    fn compile(&self, job: &Job, split: &Split) -> Result<Segment> {
        self.scope.first_segment(&split.schema()?, 0, job.end).map_err(|error| error.at("on an executor"))
    }

    fn read(&self, job: &Job, split: Split, chain: &mut Chain) -> Result<Chunks> {
        let wanted = flow::prepare(chain, split.schema()?.as_ref(), job.sets_aside);
        self.reader.clone().read(split, wanted, &self.scope.context)
    }

    fn run(&self, job: &Job, split: Split, post: Post) -> Result<()> {
        send(post, &Label::Start(self.environment.clone()), Vec::new(), &[])?;
        if job.delivery == Delivery::Query {
            let rows = self.keep(job, split, post)?;
            send(post, &Label::Kept(rows.count()), Vec::new(), &[])?;
            return rows.stored().iter().try_for_each(|kept| send(post, &Label::Batch(kept.rows), kept.bytes()?, &[]));
        }
        let Segment { mut chain, barrier } = self.compile(job, &split)?;
        let chunks = self.read(job, split, &mut chain)?;
        let outlet = match (barrier, &self.scope.transfer.sink) {
            (Some((_, mut program)), _) => program.sink().map(|input| Outlet::Program(program, input))?,
            (None, SinkOptions::File(sink)) if job.delivery != Delivery::Rows => {
                let writer = SegmentWriter::new(sink, chain.schema(), &self.scope.context)?;
                Outlet::File(Box::new(writer), self.staging.as_ref())
            }
            _ => return send_rows(chunks, &chain, job.sets_aside, post),
        };
        self.send_segments(job, chunks, chain, outlet, post)
    }

    /// The rows of a split for the query that follows. Their counts and bad rows are posted.
    pub fn keep(&self, job: &Job, split: Split, post: Post) -> Result<Parked> {
        let (mut chain, rows) = (self.compile(job, &split)?.chain, Parked::default());
        let chunks = self.read(job, split, &mut chain)?;
        self.send_segments(job, chunks, chain, Outlet::Query(rows.clone()), post).map(|()| rows)
    }

    fn send_segments(&self, job: &Job, chunks: Chunks, chain: Chain, mut outlet: Outlet, post: Post) -> Result<()> {
        let (encoder, scope, sets_aside) = (outlet.encoder(), self.scope.clone(), job.sets_aside);
        let worker = Worker { chain, encoder, sets_aside, keeps_input: false, group: None, scope };
        let (mut counted, mut batches) = (Counted::default(), 0);
        let is_program = matches!(outlet, Outlet::Program(..));
        let mut flush = |counted: &mut Counted, outlet: &mut Outlet| {
            let blame = |error| if is_program { self.scope.transfer.blame_step(job.end - 1, error) } else { error };
            let (label, body) = outlet.take(std::mem::take(counted)).map_err(blame)?;
            send(post, &label, body, &[])
        };
        let ended = source::batches(chunks).try_for_each(|decoded| {
            let outcome = worker.process(decoded?)?;
            counted.tally.add(outcome.tally);
            counted.progress += outcome.progress;
            counted.bad.extend(outcome.bad.into_iter().map(|(rejected, _)| rejected));
            // The client fails at the bad row, and so never comes to this error.
            if !sets_aside && !counted.bad.is_empty() {
                return Err(Error::failed("a row is bad"));
            }
            if let (Staged::Piece(piece), 1..) = (outcome.staged, outcome.tally.passed) {
                outlet.write(piece)?;
            }
            batches += 1;
            if batches % SEGMENT_BATCHES == 0 { flush(&mut counted, &mut outlet) } else { Ok(()) }
        });
        match ended {
            Ok(()) => flush(&mut counted, &mut outlet),
            // The bad rows before a failure come before it in a run on one machine too.
            Err(error) => send(post, &Label::Segment(counted), Vec::new(), &[]).and(Err(error)),
        }
    }
}

fn send_rows(chunks: Chunks, chain: &Chain, sets_aside: bool, post: Post) -> Result<()> {
    source::batches(chunks).try_for_each(|decoded| {
        let Stepped { tally, progress, rows, as_read, bad } = flow::step(chain, decoded?, sets_aside)?;
        let packed = |rows: &hakobu_connectors::Rows| if rows.is_empty() { Ok(Vec::new()) } else { pack(rows) };
        send(post, &Label::Rows(Counted { tally, progress, bad }), packed(&rows)?, &packed(&as_read)?)
    })
}
