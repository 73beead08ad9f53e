//! One part of a fragment on an executor, run by the code that runs a whole query on one machine.

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use futures::StreamExt;
use hakobu_connectors::parallel::stopped;
use hakobu_connectors::spool::{pack, unpack};
use hakobu_connectors::{Context, Rows, network};
use hakobu_sql::{Error, Result};
use serde::{Deserialize, Serialize};

use super::cut::cut;
use super::piece::{Arrivals, Kept, Piece};
use super::{by_columns, fingerprint, undescribed};
use crate::cluster::job::Job;
use crate::cluster::parcel::{Label, Parcel, damaged};
use crate::cluster::task::{Post, Prepared};
use crate::expression::{Parked, Plan};

/// A task holds about this many rows for all buckets together.
const ROWS_HELD: usize = 65536;
const ROWS_A_PIECE: std::ops::RangeInclusive<usize> = 512..=8192;

#[derive(Clone, Serialize, Deserialize)]
pub struct StageOrder {
    pub fingerprint: String,
    /// As in [`Fragment::feed`](super::cut::Fragment::feed).
    pub path: Vec<usize>,
    /// For each of its feeds, the number of tasks that fill it.
    pub senders: Vec<usize>,
    /// Where its rows go.
    pub buckets: Vec<u64>,
}

/// The batches of each of a stage's inputs in turn, with that input's number.
pub type Inputs<'a> = &'a mut dyn Iterator<Item = Result<(usize, RecordBatch)>>;

pub fn carry_out(
    (prepared, job, plan): (&Prepared, &Job, &Plan),
    order: &StageOrder,
    inputs: Inputs,
    context: &Context,
    post: Post,
) -> Result<()> {
    if fingerprint(plan, job) != order.fingerprint {
        return Err(Error::failed(
            "an executor plans the query otherwise. Run the same build on every machine, with the same environment variables",
        ));
    }
    let root = cut(plan.logical()).map_err(undescribed)?;
    let feed = root.feed(&order.path);
    let fragment = feed.map_or(&root, |feed| &feed.from);
    // Ballista numbers partitions anew in each task, so a part goes by what it is given.
    let mut part = usize::MAX;
    let feeds = fragment.feeds.iter().zip(&order.senders);
    let mut arrivals: Vec<_> = feeds.map(|(feed, tasks)| Arrivals::new(&feed.rows, *tasks)).collect();
    for input in inputs {
        let (input, batch) = input?;
        for (bucket, piece, body) in Piece::open(&batch)? {
            if let Piece::Kept(kept) = piece {
                part = part.min(kept.number);
                load(&kept, &plan.input, (prepared, job), context)?;
            } else {
                part = bucket as usize;
                arrivals.get_mut(input).ok_or_else(damaged)?.add(piece, body)?;
            }
        }
    }
    arrivals.iter().try_for_each(Arrivals::check)?;
    let own = feed.map(|feed| plan.fragment(&feed.from.plan)).unwrap_or_else(|| plan.ending_in(&root.plan));
    let mut sent = vec![0; order.buckets.len()];
    let mut post_to = |index: usize, piece: Piece, body: &[u8]| {
        if post(piece.wrap(order.buckets[index], body)?) { Ok(()) } else { Err(stopped()) }
    };
    let mut send = |index: usize, packed: &[u8], rows: usize| {
        sent[index] += 1;
        post_to(index, Piece::Rows((part, sent[index]), rows), packed)
    };
    let output = own.run(context)?.stored();
    match feed.filter(|_| order.buckets.len() > 1) {
        Some(feed) => {
            let batches = output.iter().map(|stored| unpack(stored.bytes()?)?.to_batch(own.schema()));
            divide(batches, &own, &feed.keys, order.buckets.len(), send)?;
        }
        None => output.iter().try_for_each(|stored| send(0, &stored.bytes()?, stored.rows))?,
    }
    sent.into_iter().enumerate().try_for_each(|(index, pieces)| post_to(index, Piece::End(pieces), &[]))
}

/// Tells every task of the next stage why this one has no result.
pub fn fail(order: &[u8], error: &Error, post: Post) {
    #[derive(Deserialize)]
    struct Order {
        stage: StageOrder,
    }
    for bucket in serde_json::from_slice(order).map_or(vec![0], |Order { stage }| stage.buckets) {
        Piece::Failure(error.clone().into()).wrap(bucket, &[]).map(&mut *post).ok();
    }
}

fn divide(
    batches: impl Iterator<Item = Result<RecordBatch>>,
    plan: &Plan,
    keys: &[usize],
    buckets: usize,
    mut send: impl FnMut(usize, &[u8], usize) -> Result<()>,
) -> Result<()> {
    let rows = (ROWS_HELD / buckets).clamp(*ROWS_A_PIECE.start(), *ROWS_A_PIECE.end());
    let mut held: Vec<_> = (0..buckets).map(|bucket| (bucket, BatchCoalescer::new(plan.schema(), rows))).collect();
    let mut send_full = |(bucket, held): &mut (usize, BatchCoalescer)| {
        std::iter::from_fn(|| held.next_completed_batch()).try_for_each(|batch| {
            let rows = Rows::unplaced(batch.columns().to_vec(), batch.num_rows());
            send(*bucket, &pack(&rows)?, rows.len())
        })
    };
    let mut divider = by_columns(keys, buckets)?;
    for batch in batches {
        for part in divider.partition_iter(batch?).map_err(undescribed)? {
            let (index, part) = part.map_err(undescribed)?;
            held[index].1.push_batch(part)?;
            send_full(&mut held[index])?;
        }
    }
    held.iter_mut().try_for_each(|held| {
        held.1.finish_buffered_batch()?;
        send_full(held)
    })
}

/// Adds the rows of a split to `input`. If its executor is gone, they are made again here.
fn load(kept: &Kept, input: &Parked, (prepared, job): (&Prepared, &Job), context: &Context) -> Result<()> {
    let mut count = 0;
    if fetch(kept, input, prepared, &mut count, context)?.is_none() {
        let stored = prepared.keep(job, kept.split.clone(), &mut |_| true)?.stored();
        for (turn, stored) in stored.iter().enumerate() {
            input.put((kept.number, turn), &stored.bytes()?, stored.rows)?;
        }
        count = stored.iter().map(|stored| stored.rows).sum();
    }
    if count == kept.rows {
        return Ok(());
    }
    Err(Error::failed("a split was lost with its executor, and has other rows when it is read again. Run again"))
}

fn fetch(kept: &Kept, input: &Parked, prepared: &Prepared, count: &mut usize, context: &Context) -> Result<Option<()>> {
    let Some(mut batches) = network::wait(context, kept.address.fetch(&prepared.security, true))? else {
        return Ok(None);
    };
    let mut turns = 0..;
    while let Some(Ok(batch)) = network::wait(context, batches.next())? {
        match Parcel::open(&batch)? {
            Parcel { label: Label::Batch(rows), body, .. } => {
                input.put((kept.number, turns.next().unwrap_or_default()), &body, rows)?;
                *count += rows;
            }
            Parcel { label: Label::End, .. } => return Ok(Some(())),
            _ => {}
        }
    }
    Ok(None)
}
