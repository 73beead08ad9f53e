//! Work on all cores whose results arrive in order, through a window of bounded size.

mod board;
mod panic;

use std::sync::mpsc::{Receiver, RecvTimeoutError};

use hakobu_sql::{Error, Result};

use self::board::{Message, RESULTS_AHEAD, Results, start};
pub use self::panic::{describe_thread_panic, find_unguarded_panic, guarded, install_panic_hook};
use crate::context::CANCEL_POLL;
use crate::{Chunk, Chunks, Context, Decoded};

/// The results of the jobs, in the jobs' order. Dropping it stops the workers.
pub struct InOrder<T> {
    jobs: Receiver<Option<Results<T>>>,
    current: Option<Results<T>>,
    context: Context,
}

/// Runs `work` on each job, on `threads` threads. `work` passes any number of results to its second argument.
///
/// The workers are not joined, so that a cancelled run does not wait for one that is blocked on input.
pub fn in_order<J: Send + 'static, T: Send + 'static>(
    context: &Context,
    threads: usize,
    jobs: impl Iterator<Item = Result<J>> + Send + 'static,
    work: impl Fn(J, &mut dyn FnMut(T) -> Result<()>) -> Result<()> + Send + Sync + 'static,
) -> Result<InOrder<T>> {
    let threads = threads.min(jobs.size_hint().1.unwrap_or(usize::MAX));
    start(context, threads, jobs, move |job, shift| work(job, &mut |result| shift.give(result)).map(|()| None))
}

/// What `work` makes of each batch. Where a chunk is sure to have a few more, a worker decodes one and leaves the rest to
/// whichever is free first. So they stay close together, hold few results, and end at the same time.
pub fn batches_in_order<T: Send + 'static>(
    context: &Context,
    threads: usize,
    chunks: Chunks,
    work: impl Fn(Decoded) -> Result<T> + Send + Sync + 'static,
) -> Result<InOrder<T>> {
    start(context, threads, chunks, move |mut chunk: Chunk, shift| {
        while let Some(decoded) = chunk.next().transpose()? {
            match chunk.size_hint() {
                (_, Some(0)) => drop(chunk),
                // Nothing holds back a rest that is left, so it must be short.
                (1.., Some(..RESULTS_AHEAD)) => shift.leave(chunk),
                _ => {
                    shift.give(work(decoded)?)?;
                    continue;
                }
            }
            return work(decoded).map(Some);
        }
        Ok(None)
    })
}

/// For work whose result nobody waits for any more.
pub fn stopped() -> Error {
    Error::failed("the run has stopped")
}

/// One result for each item, in order.
pub fn map<J: Send + 'static, T: Send + 'static>(
    context: &Context,
    threads: usize,
    items: Vec<J>,
    work: impl Fn(J) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    // Several to a job, since handing one over can take longer than its work.
    let (size, mut items) = ((items.len() / threads.max(1) / 8).clamp(1, 32), items.into_iter());
    let jobs = (0..items.len().div_ceil(size)).map(move |_| Ok(items.by_ref().take(size).collect::<Vec<J>>()));
    let all = in_order(context, threads, jobs, move |job, emit| {
        emit(job.into_iter().map(&work).collect::<Result<Vec<T>>>()?)
    })?;
    Ok(all.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// The next message, or `None` if the senders are gone.
pub fn receive<T>(context: &Context, receiver: &Receiver<T>) -> Result<Option<T>> {
    loop {
        context.check_cancelled()?;
        match receiver.recv_timeout(CANCEL_POLL) {
            Ok(message) => return Ok(Some(message)),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}

impl<T> InOrder<T> {
    fn advance(&mut self) -> Result<Option<T>> {
        loop {
            let Some(results) = self.current.take() else {
                let Some(turn) = receive(&self.context, &self.jobs)? else { return Ok(None) };
                self.current = turn;
                continue;
            };
            match receive(&self.context, &results)?.ok_or_else(|| Error::failed("a worker thread died"))?? {
                Message::Result(result) => {
                    self.current = Some(results);
                    return Ok(Some(result));
                }
                Message::End(last, following) => {
                    self.current = following;
                    if last.is_some() {
                        return Ok(last);
                    }
                }
            }
        }
    }
}

impl<T> Iterator for InOrder<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.advance().transpose()
    }
}

/// Turns code that pushes its results into an iterator, by running it on a thread of its own.
pub fn pushed<T: Send + 'static>(
    context: &Context,
    produce: impl FnOnce(&mut dyn FnMut(T) -> Result<()>) -> Result<()> + Send + 'static,
) -> Result<InOrder<T>> {
    in_order(context, 1, std::iter::once(Ok(produce)), |produce, emit| produce(emit))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use proptest::prelude::*;

    use super::*;
    use crate::Rows;

    #[test]
    fn workers_stay_near_the_reader_of_a_long_chunk() {
        let chunk: Chunk = Box::new((0..9999).map(|_| Ok(Decoded::new(Rows::none()))));
        let (chunks, made) = (Box::new(std::iter::once(Ok(chunk))), Arc::new(AtomicUsize::new(0)));
        let counter = made.clone();
        let work = move |_| Ok(counter.fetch_add(1, Ordering::Relaxed));
        for (read, _) in batches_in_order(&Context::default(), 2, chunks, work).unwrap().enumerate().take(20) {
            std::thread::sleep(std::time::Duration::from_millis(1));
            assert!(made.load(Ordering::Relaxed) <= read + 2 * RESULTS_AHEAD);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn batches_keep_their_order_up_to_a_failure(sizes in prop::collection::vec(0u64..40, 0..12), threads in 1usize..5, failing in 0u64..400) {
            let (total, mut next) = (sizes.iter().sum::<u64>(), 0);
            let chunks = sizes.into_iter().map(move |size| {
                next += size;
                let batches = (next - size..next).map(|progress| Ok(Decoded { progress, ..Decoded::new(Rows::none()) }));
                // A filter hides how many are to come.
                Ok(if size % 3 == 0 { Box::new(batches.filter(|_| true)) as Chunk } else { Box::new(batches) })
            });
            let work = move |batch: Decoded| Some(batch.progress).filter(|number| *number != failing).ok_or_else(stopped);
            let mut results = batches_in_order(&Context::default(), threads, Box::new(chunks), work).unwrap();
            for number in 0..total.min(failing) {
                prop_assert_eq!(results.next().unwrap().unwrap(), number);
            }
            prop_assert_eq!(results.next().map(|result| result.is_err()), (failing < total).then_some(true));
        }
    }
}
