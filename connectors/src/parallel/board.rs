//! How workers get their jobs, and where they put the results.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use hakobu_sql::Result;
use hakobu_sql::error::Doing;

use super::{InOrder, guarded, stopped};
use crate::Context;

/// Results that one job may have waiting.
pub const RESULTS_AHEAD: usize = 17;
/// Jobs that may be ahead of the reader. Once any has given several results, each takes more than one turn.
const TURNS_A_THREAD: usize = 4;
/// SQL expressions are evaluated by recursion.
const STACK_BYTES: usize = 16 << 20;

pub enum Message<T> {
    Result(T),
    /// It shows that the job ended rather than died, and where the results of its rest are, if it left any.
    /// A last result comes with it, so that the reader is woken once.
    End(Option<T>, Option<Results<T>>),
}

pub type Results<T> = Receiver<Result<Message<T>>>;
type Sender<T> = SyncSender<Result<Message<T>>>;

/// What the workers share.
struct Board<J, T> {
    queue: Mutex<Queue<J, T>>,
    turns_a_job: AtomicUsize,
    begun: Mutex<Begun<J, T>>,
    has_changed: Condvar,
}

struct Queue<J, T> {
    jobs: Box<dyn Iterator<Item = (usize, Result<J>)> + Send>,
    order: SyncSender<Option<Results<T>>>,
    failed: bool,
}

struct Begun<J, T> {
    /// The rests of jobs, by their jobs' numbers.
    left: BTreeMap<usize, (J, Sender<T>)>,
    /// Workers that may yet leave one.
    busy: usize,
}

/// One worker's share of a job.
pub struct Shift<'a, J, T> {
    board: &'a Board<J, T>,
    number: usize,
    results: Sender<T>,
    has_given: bool,
    following: Option<Results<T>>,
}

pub fn start<J: Send + 'static, T: Send + 'static>(
    context: &Context,
    threads: usize,
    jobs: impl Iterator<Item = Result<J>> + Send + 'static,
    work: impl Fn(J, &mut Shift<J, T>) -> Result<Option<T>> + Send + Sync + 'static,
) -> Result<InOrder<T>> {
    let (order, ordered) = sync_channel(TURNS_A_THREAD * threads.max(1));
    let board = Board {
        queue: Mutex::new(Queue { jobs: Box::new(jobs.fuse().enumerate()), order, failed: false }),
        turns_a_job: AtomicUsize::new(1),
        begun: Mutex::new(Begun { left: BTreeMap::new(), busy: 0 }),
        has_changed: Condvar::new(),
    };
    let shared = Arc::new((board, work));
    for _ in 0..threads.max(1) {
        let shared = shared.clone();
        let worker = move || {
            let (board, work) = &*shared;
            while let Some((number, job, results)) = board.next() {
                let mut shift = Shift { board, number, results, has_given: false, following: None };
                let ended = job.and_then(|job| guarded(|| work(job, &mut shift)));
                let end = ended.map(|last| Message::End(last.inspect(|_| shift.count()), shift.following.take()));
                if shift.results.send(end).is_err() {
                    break;
                }
            }
        };
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(worker)
            .doing(|| "cannot start a thread; lower --threads")?;
    }
    Ok(InOrder { jobs: ordered, current: None, context: context.clone() })
}

impl<J, T> Board<J, T> {
    fn begun(&self) -> MutexGuard<'_, Begun<J, T>> {
        self.begun.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The earliest rest, or else a new job. When those are out, it waits for what busy workers may leave.
    fn next(&self) -> Option<(usize, Result<J>, Sender<T>)> {
        let resumed = |(number, (job, results))| (number, Ok(job), results);
        let mut begun = self.begun();
        let rest = begun.left.pop_first();
        begun.busy += 1;
        drop(begun);
        if let Some(job) = rest.map(resumed).or_else(|| self.new_job()) {
            return Some(job);
        }
        self.end_shift();
        let mut begun =
            self.has_changed.wait_while(self.begun(), |begun| begun.left.is_empty() && begun.busy > 0).ok()?;
        begun.left.pop_first().map(resumed).inspect(|_| begun.busy += 1)
    }

    fn end_shift(&self) {
        self.begun().busy -= 1;
        self.has_changed.notify_all();
    }

    fn new_job(&self) -> Option<(usize, Result<J>, Sender<T>)> {
        let mut queue = self.queue.lock().ok().filter(|queue| !queue.failed)?;
        let (number, job) = guarded(|| Ok(queue.jobs.next())).unwrap_or_else(|error| Some((usize::MAX, Err(error))))?;
        let (sender, receiver) = sync_channel(RESULTS_AHEAD);
        queue.failed = job.is_err();
        for _ in 1..self.turns_a_job.load(Ordering::Relaxed) {
            queue.order.send(None).ok()?;
        }
        queue.order.send(Some(receiver)).ok()?;
        Some((number, job, sender))
    }
}

impl<J, T> Shift<'_, J, T> {
    fn count(&mut self) {
        if std::mem::replace(&mut self.has_given, true) {
            self.board.turns_a_job.fetch_max(2, Ordering::Relaxed);
        }
    }

    pub fn give(&mut self, result: T) -> Result<()> {
        self.count();
        self.results.send(Ok(Message::Result(result))).map_err(|_| stopped())
    }

    /// The results of `rest` come after all of this shift's.
    pub fn leave(&mut self, rest: J) {
        let (sender, receiver) = sync_channel(RESULTS_AHEAD);
        self.following = Some(receiver);
        self.board.turns_a_job.store(TURNS_A_THREAD, Ordering::Relaxed);
        self.board.begun().left.insert(self.number, (rest, sender));
        self.board.has_changed.notify_one();
    }
}

impl<J, T> Drop for Shift<'_, J, T> {
    fn drop(&mut self) {
        self.board.end_shift();
    }
}
