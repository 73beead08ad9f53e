//! Collecting rows by partition, in memory up to a limit and then on disk. Each partition keeps its rows' order.

use std::ops::Range;
use std::sync::Arc;

use hakobu_sql::{Result, distinct};

use crate::spool::{Spool, Ticket, pack};
use crate::{Context, Rows};

const BATCH_BYTES: usize = 2 << 20;

/// A batch with each partition's rows side by side, so that gathering them later reads memory in order.
pub struct Divided {
    rows: Rows,
    /// Where each partition's rows end.
    ends: Vec<u32>,
    bytes: usize,
}

impl Divided {
    /// Each of `partition_of_row` is under `partitions`.
    pub fn new(rows: &Rows, partition_of_row: &[u32], partitions: usize) -> Result<Self> {
        let (order, ends) = distinct::gathered(partition_of_row, partitions);
        let rows = rows.take(order)?.compacted();
        Ok(Self { bytes: rows.weight(), rows, ends })
    }
}

/// Each is the number of a held batch, and some rows of it.
type HeldRows = Vec<(u32, Range<u32>)>;

fn count(rows: &HeldRows) -> usize {
    rows.iter().map(|(_, rows)| rows.len()).sum()
}

/// Those of `rows` that are `wanted`, counted from the first.
fn gather(held: &[Rows], rows: &HeldRows, wanted: Range<usize>) -> Result<Rows> {
    let (mut slices, mut before) = (Vec::new(), 0);
    for (batch, rows) in rows {
        let (start, end) = (wanted.start.max(before), wanted.end.min(before + rows.len()));
        if start < end {
            slices.push(held[*batch as usize].slice(rows.start as usize + start - before, end - start));
        }
        before += rows.len();
    }
    Rows::concat(&slices)
}

/// Some of one partition's rows, in order.
#[derive(Clone)]
enum Run {
    Spilled(Ticket),
    Held(HeldRows),
}

#[derive(Default)]
struct Partition {
    /// With the number of rows in each.
    runs: Vec<(usize, Run)>,
    held: HeldRows,
    bytes: usize,
}

pub struct Partitions {
    partitions: Vec<Partition>,
    held: Vec<Rows>,
    held_bytes: usize,
    held_rows: usize,
    most_held_bytes: usize,
    rows: u64,
    spool: Option<Spool>,
    context: Context,
}

impl Partitions {
    pub fn new(context: &Context, most_held_bytes: usize) -> Self {
        Self {
            partitions: Vec::new(),
            held: Vec::new(),
            held_bytes: 0,
            held_rows: 0,
            most_held_bytes,
            rows: 0,
            spool: None,
            context: context.clone(),
        }
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// `index_of` turns the number that a partition has in this batch into the one that it has among all.
    pub fn add(
        &mut self,
        Divided { rows, ends, bytes }: Divided,
        mut index_of: impl FnMut(usize) -> usize,
    ) -> Result<()> {
        let (batch, places) = (self.held.len() as u32, (0..ends.len()).map(|own| distinct::places(&ends, own as u32)));
        for (own, Range { start, end }) in places.enumerate().filter(|(_, places)| !places.is_empty()) {
            let index = index_of(own);
            self.partitions.resize_with(self.partitions.len().max(index + 1), Partition::default);
            self.partitions[index].held.push((batch, start..end));
            self.held_bytes += size_of::<(u32, Range<u32>)>();
            self.partitions[index].bytes += bytes * (end - start) as usize / rows.len();
        }
        self.rows += rows.len() as u64;
        self.held_rows += rows.len();
        self.held_bytes += bytes;
        self.held.push(rows);
        if self.held_bytes > self.most_held_bytes { self.spill() } else { Ok(()) }
    }

    /// About how many bytes the largest partition takes.
    pub fn largest(&self) -> usize {
        self.partitions.iter().map(|partition| partition.bytes).max().unwrap_or(0)
    }

    /// Each partition's held rows, in runs of about a batch.
    fn take_held(&mut self) -> (Vec<Rows>, Vec<(usize, HeldRows)>) {
        let run_rows =
            (BATCH_BYTES * std::mem::take(&mut self.held_rows) / std::mem::take(&mut self.held_bytes).max(1)).max(1);
        let mut runs = Vec::new();
        for (index, partition) in self.partitions.iter_mut().enumerate() {
            let mut rows = 0;
            let is_full = |(_, more): &(u32, Range<u32>)| {
                rows = if rows >= run_rows { 0 } else { rows } + more.len();
                rows >= run_rows
            };
            runs.extend(std::mem::take(&mut partition.held).split_inclusive(is_full).map(|run| (index, run.to_vec())));
        }
        (std::mem::take(&mut self.held), runs)
    }

    fn spill(&mut self) -> Result<()> {
        let (held, runs) = self.take_held();
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => none.insert(Spool::new()?),
        };
        let packed = crate::parallel::in_order(
            &self.context,
            self.context.threads,
            runs.into_iter().map(Ok),
            move |(partition, rows), emit| {
                emit((partition, count(&rows), pack(&gather(&held, &rows, 0..usize::MAX)?)?))
            },
        )?;
        for run in packed {
            let (partition, rows, bytes) = run?;
            self.partitions[partition].runs.push((rows, Run::Spilled(spool.put(&bytes)?)));
        }
        Ok(())
    }

    /// Cuts each partition into parts of at most `most_rows`.
    pub fn into_parts(mut self, most_rows: usize) -> Vec<Part> {
        let (held, runs) = self.take_held();
        runs.into_iter()
            .for_each(|(partition, rows)| self.partitions[partition].runs.push((count(&rows), Run::Held(rows))));
        let store = Arc::new((held, self.spool));
        let mut parts: Vec<Part> = Vec::new();
        for (index, partition) in self.partitions.into_iter().enumerate() {
            let (mut room, mut number) = (0, 0);
            for (rows, run) in partition.runs {
                let (run, mut start) = (Arc::new(run), 0);
                while start < rows {
                    if room == 0 {
                        parts.push(Part { partition: index, number, slices: Vec::new(), store: store.clone() });
                        (room, number) = (most_rows, number + 1);
                    }
                    let count = room.min(rows - start);
                    parts.last_mut().into_iter().for_each(|part| part.slices.push((run.clone(), start, count)));
                    (room, start) = (room - count, start + count);
                }
            }
        }
        parts
    }
}

/// A partition, or a stretch of one.
pub struct Part {
    pub partition: usize,
    pub number: usize,
    /// A run, and the start and length of the part of it.
    slices: Vec<(Arc<Run>, usize, usize)>,
    store: Arc<(Vec<Rows>, Option<Spool>)>,
}

impl Part {
    pub fn batches(self) -> impl Iterator<Item = Result<Rows>> + Send {
        self.slices.into_iter().map(move |(run, start, count)| match (&*run, &*self.store) {
            (Run::Held(rows), (held, _)) => gather(held, rows, start..start + count),
            (Run::Spilled(ticket), (_, spool)) => {
                Ok(spool.as_ref().ok_or_else(crate::sink::out_of_turn)?.rows(*ticket)?.slice(start, count))
            }
        })
    }
}
