//! Turns the results of splits into what local workers give.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::StreamExt;
use hakobu_connectors::file::Split;
use hakobu_connectors::parallel::stopped;
use hakobu_connectors::{Rows, network, spool};
use hakobu_sql::{Error, Result};
use tokio::task::JoinHandle;

use super::address::{Address, out_of_reach};
use super::job::Delivery;
use super::parcel::{Counted, Label, Parcel, damaged};
use super::query::Kept;
use super::submit::{Finished, Jobs, MOST_ATTEMPTS};
use crate::expression::Parked;
use crate::run::flow::{Group, Outcome, Staged, Stepped, Worker};

/// A split that is on its way.
pub struct Sent {
    pub number: usize,
    pub split: Split,
    pub order: Arc<[u8]>,
    pub finished: JoinHandle<Result<Finished>>,
}

pub struct Collector {
    pub jobs: Arc<Jobs>,
    pub worker: Arc<Worker>,
    pub environment: Vec<(String, String)>,
    pub delivery: Delivery,
    /// The splits whose rows wait for a query, in any order.
    pub kept: Mutex<Vec<Kept>>,
    /// What a program has printed.
    pub printed: Parked,
}

type Emit<'a> = &'a mut dyn FnMut(Outcome) -> Result<()>;

impl Collector {
    /// Ballista runs a split again if its executor is lost before it ends. If that happens afterwards, it is done here.
    pub fn collect(&self, Sent { number, split, order, finished }: Sent, emit: Emit) -> Result<()> {
        let context = &self.worker.scope.context;
        let mut finished = network::wait(context, finished)?.map_err(|_| stopped())??;
        let (mut taken, mut attempts) = (0, 1);
        loop {
            let [address] = &finished.results[..] else { return Err(damaged()) };
            let rows_left = self.take(number, address, &mut taken, emit)?;
            if let Some(rows @ 1..) = rows_left {
                let kept = Kept { number, split, address: address.clone(), rows };
                self.kept.lock().unwrap_or_else(PoisonError::into_inner).push(kept);
                return Ok(());
            }
            network::wait(context, self.jobs.clear(&finished))?;
            if rows_left.is_some() {
                return Ok(());
            }
            let executor = address.executor();
            if attempts == MOST_ATTEMPTS {
                return Err(out_of_reach(&executor));
            }
            context.note(format!("a result on the executor at {executor} is out of reach, so its split runs again"));
            (finished, attempts) = (network::wait(context, self.jobs.run_split(&order))??, attempts + 1);
        }
    }

    /// The number of rows that stay on the executor, or `None` if the result broke off.
    /// Every attempt's nth parcel is for the same input, so those `taken` are passed over.
    fn take(&self, number: usize, address: &Address, taken: &mut usize, emit: Emit) -> Result<Option<usize>> {
        let (context, reads_all) = (&self.worker.scope.context, self.delivery != Delivery::Query);
        let Some(mut batches) = network::wait(context, address.fetch(self.jobs.security(), reads_all))? else {
            return Ok(None);
        };
        let mut seen = 0;
        while let Some(Ok(batch)) = network::wait(context, batches.next())? {
            let Parcel { label, body, input } = Parcel::open(&batch)?;
            let encoded = |Counted { tally, progress, bad }, staged| {
                let bad = bad.into_iter().map(|rejected| (rejected, Group::Unknown)).collect();
                Outcome { tally, progress, staged, bad, kept: None }
            };
            seen += 1;
            match label {
                Label::Start(environment) => self.check_environment(&environment, address)?,
                Label::End => return Ok(Some(0)),
                Label::Kept(rows) => return Ok(Some(rows)),
                Label::Batch(_) => return Err(damaged()),
                Label::Failure(failure) => return Err(failure.into()),
                _ if seen <= *taken => {}
                Label::Rows(Counted { tally, progress, bad }) => {
                    let (rows, as_read) = (unpack(&body)?, unpack(&input)?);
                    emit(self.worker.encode(Stepped { tally, progress, rows, as_read, bad })?)?;
                }
                Label::Segment(counted) if self.delivery == Delivery::Program && counted.tally.passed > 0 => {
                    self.printed.put((number, seen), &body, 0)?;
                    emit(encoded(counted, Staged::Nothing))?;
                }
                Label::Segment(counted) if body.is_empty() => emit(encoded(counted, Staged::Nothing))?,
                Label::Segment(counted) => emit(encoded(counted, Staged::Segment(body)))?,
                Label::Receipt(counted, name) => emit(encoded(counted, Staged::Receipt(name)))?,
            }
            *taken = seen.max(*taken);
        }
        Ok(None)
    }

    fn check_environment(&self, theirs: &[(String, String)], address: &Address) -> Result<()> {
        self.environment.iter().find(|ours| !theirs.contains(ours)).map_or(Ok(()), |(name, _)| {
            Err(Error::invalid(format!(
                "the environment variable {name} has another value on the executor at {}. Set it alike on every machine, or use --var for what is no secret",
                address.executor()
            )))
        })
    }
}

fn unpack(packed: &Bytes) -> Result<Rows> {
    if packed.is_empty() { Ok(Rows::none()) } else { spool::unpack(packed.to_vec()) }
}
