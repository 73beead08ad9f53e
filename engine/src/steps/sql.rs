use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use hakobu_connectors::context::Unit;
use hakobu_connectors::parallel::{guarded, receive, stopped};
use hakobu_connectors::rows::Counting;
use hakobu_connectors::sink::out_of_turn;
use hakobu_connectors::source::{Bound, chunk};
use hakobu_connectors::{
    Chunks, Context, Decoded, Encoded, Encoder, Hints, Piece, Place, Rejects, Rows, Sink, Source, Wanted,
};
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Barrier, Step};
use crate::expression::{Emit, Head, Headed, Parked, Plan, Prepared, STACK_BYTES, batches_of, external};
use crate::pipeline::Scalar;
use crate::plan::{Exposure, Scope};

const PIECES_AHEAD: usize = 4;

/// A query over the table `input`, for joins, aggregates, sorting and removing duplicates.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Query(pub Scalar);

impl Query {
    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Box<dyn Barrier>> {
        let plan = Arc::new(scope.sql()?.query(&self.0, input)?);
        let is_alone = scope.transfer.steps.iter().filter(|step| matches!(step, Step::Sql(_))).count() == 1;
        Ok(Box::new(Planned { plan, is_alone, overlaps: false, running: None, context: scope.context.clone() }))
    }
}

/// The input of a query that may scan it more than once.
impl Sink for Parked {
    fn encoder(&self) -> Arc<dyn Encoder> {
        let parked = self.clone();
        Arc::new(move |rows: Rows| {
            Ok(Encoded::clean(batches_of(&rows).map(|batch| parked.prepare(&batch)).collect::<Result<Vec<_>>>()?))
        })
    }

    fn write(&mut self, piece: Piece, _: &mut dyn Rejects) -> Result<()> {
        piece.open::<Vec<Prepared>>()?.into_iter().try_for_each(|batch| self.add(batch))
    }

    fn finish(&mut self, _: &mut dyn Rejects) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, _: Option<&str>) -> Result<()> {
        Ok(())
    }
}

/// The input of a query that is running.
struct Passage {
    /// `None` if the query has failed before it had one.
    head: Arc<OnceLock<Option<Head>>>,
    /// `None` ends the input.
    pieces: SyncSender<Option<Vec<Headed>>>,
    keys: Vec<usize>,
}

impl Sink for Passage {
    fn encoder(&self) -> Arc<dyn Encoder> {
        let head = self.head.clone();
        Arc::new(move |rows: Rows| {
            let headed = head.wait().iter().flat_map(|head| head.apply(&rows));
            Ok(Encoded::clean(headed.collect::<Vec<Headed>>()))
        })
    }

    fn takes_coded(&self) -> Vec<usize> {
        self.keys.clone()
    }

    /// A query may end or fail early. The rest of the input is still checked and counted.
    fn write(&mut self, piece: Piece, _: &mut dyn Rejects) -> Result<()> {
        self.pieces.send(Some(piece.open()?)).ok();
        Ok(())
    }

    fn finish(&mut self, _: &mut dyn Rejects) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, _: Option<&str>) -> Result<()> {
        self.pieces.send(None).ok();
        Ok(())
    }
}

struct Planned {
    plan: Arc<Plan>,
    /// Two queries that ran at once would each take all of `--memory`, so only a lone one hands its rows on as they come.
    is_alone: bool,
    overlaps: bool,
    running: Option<Running>,
    context: Context,
}

/// A query on a thread of its own. Unless the steps after it overlap, the rows that it gives before its input ends are parked.
struct Running {
    early: Parked,
    /// The rows after those. `None` ends them.
    later: Receiver<Result<Option<Rows>>>,
}

impl Planned {
    /// Runs `query` on a thread of its own. Its rows are parked until it `hands_on`.
    fn start(
        &self,
        hands_on: Arc<AtomicBool>,
        query: impl FnOnce(&Plan, &Context, Emit) -> Result<()> + Send + 'static,
    ) -> Result<Running> {
        let (plan, context, early) =
            (self.plan.clone(), self.context.clone(), Parked::default().with_room(&self.context));
        let (output, later) = sync_channel(PIECES_AHEAD);
        let running = Running { early: early.clone(), later };
        let run = move || {
            let mut emit = |rows: Rows| match hands_on.load(Ordering::Relaxed) {
                true => output.send(Ok(Some(rows))).map_err(|_| stopped()),
                false => early.add(early.prepare(&rows)?),
            };
            output.send(guarded(|| query(&plan, &context, &mut emit)).map(|()| None)).ok();
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run).doing(|| "cannot start a thread")?;
        Ok(running)
    }
}

impl Barrier for Planned {
    fn schema(&self) -> Option<SchemaRef> {
        Some(self.plan.schema())
    }

    fn reads(&self) -> Option<Vec<bool>> {
        Some(self.plan.reads.clone())
    }

    fn trace_exposure(&self) -> Option<Exposure> {
        Some(self.plan.trace_exposure())
    }

    fn bounds(&self) -> Vec<Bound> {
        self.plan.bounds.clone()
    }

    fn overlap(&mut self) -> bool {
        self.overlaps = self.is_alone && self.plan.goes_row_by_row();
        self.overlaps
    }

    fn sink(&mut self) -> Result<Box<dyn Sink>> {
        if !self.plan.scans_once() {
            return Ok(Box::new(self.plan.input.clone().with_room(&self.context)));
        }
        let (sender, receiver) = sync_channel::<Option<Vec<Headed>>>(PIECES_AHEAD);
        let hands_on = Arc::new(AtomicBool::new(self.overlaps));
        let (at_end, is_alone) = (hands_on.clone(), self.is_alone);
        let pieces = std::iter::from_fn(move || {
            let piece = receiver.recv().map_err(|_| out_of_turn()).transpose();
            at_end.fetch_or(is_alone && piece.is_none(), Ordering::Relaxed);
            piece
        });
        let input = pieces.fuse().flat_map(|piece| piece.unwrap_or_else(|error| vec![Err(external(error))]));
        let passage = Passage { head: Arc::default(), pieces: sender, keys: self.plan.keys.clone() };
        let head = passage.head.clone();
        self.running = Some(self.start(hands_on, move |plan, context, emit| {
            let outcome = guarded(|| plan.stream(context, |planned| drop(head.set(Some(planned))), input, emit));
            head.set(None).ok();
            outcome
        })?);
        Ok(Box::new(passage))
    }

    fn run(mut self: Box<Self>, name: &str, _: &Hints) -> Result<Box<dyn Source>> {
        if self.running.is_none() && self.is_alone && self.plan.holds_all_first() {
            self.running = Some(self.start(Arc::new(true.into()), Plan::pour)?);
        }
        let Self { plan, running, context, overlaps, .. } = *self;
        let Some(Running { early, later }) = running else {
            return Ok(Answer::source(&plan, plan.run(&context)?, name, &context));
        };
        let mut answer = Answer { overlaps, ..Answer::new(&plan, early, name, &context) };
        let next = move || receive(&context, &later)?.ok_or_else(|| Error::failed("a worker thread died"))?;
        // With its first message, the early rows are complete.
        if let Some(first) = next()? {
            let name = name.to_owned();
            let rest = std::iter::from_fn(move || next().map_err(|error| error.at(&name)).transpose());
            answer.later = Some(Box::new(std::iter::once(Ok(first)).chain(rest)));
        }
        Ok(Box::new(answer))
    }

    #[cfg(feature = "cluster")]
    fn plan(&self) -> Option<&Plan> {
        Some(&self.plan)
    }
}

pub struct Answer {
    schema: SchemaRef,
    rows: Parked,
    /// The rows that the query has yet to make.
    later: Option<Box<dyn Iterator<Item = Result<Rows>> + Send>>,
    start: Place,
    overlaps: bool,
}

impl Answer {
    /// `name` is the step's.
    fn new(plan: &Plan, rows: Parked, name: &str, context: &Context) -> Self {
        Self {
            schema: plan.schema(),
            rows,
            later: None,
            overlaps: false,
            start: context.inputs.add(&super::output_of(name), Counting::Rows),
        }
    }

    pub fn source(plan: &Plan, rows: Parked, name: &str, context: &Context) -> Box<dyn Source> {
        Box::new(Self::new(plan, rows, name, context))
    }
}

impl Source for Answer {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn size(&self) -> (Option<u64>, Unit) {
        (self.later.is_none().then(|| self.rows.count() as u64), Unit::Rows)
    }

    fn shows_progress(&self) -> bool {
        !self.overlaps
    }

    fn read(self: Box<Self>, _: Wanted) -> Result<Chunks> {
        type Load = Box<dyn FnOnce() -> Result<Rows> + Send>;
        let stored = self.rows.stored().into_iter();
        let stored = stored.map(|stored| Ok((stored.rows, Box::new(move || stored.load()) as Load)));
        let later = self.later.into_iter().flatten();
        let later = later.map(|rows| rows.map(|rows| (rows.len(), Box::new(move || Ok(rows)) as Load)));
        let mut next = self.start.plus(1);
        Ok(Box::new(stored.chain(later).map(move |batch| {
            let ((count, load), first) = (batch?, next);
            next = next.plus(count as u64);
            Ok(chunk(move || Ok(Decoded::new(Rows::numbered(load()?.columns, count, first)))))
        })))
    }
}
