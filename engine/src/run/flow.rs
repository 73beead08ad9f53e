//! Rows from a source through a chain of stages into a sink, on all cores and in order.

use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::Schema;
use bytes::Bytes;
use hakobu_connectors::{Chunks, Decoded, Encoder, Piece, Rows, Sink, Source, Wanted, parallel, spool};
use hakobu_sql::kernel::as_text;
use hakobu_sql::{Kernel, Result, cast};
use serde::{Deserialize, Serialize};

use super::rejects::{Origin, RejectLog, Rejected};
use crate::cluster::{self, Remote, Spread};
use crate::plan::{Chain, Scope, Transformed};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub read: u64,
    pub filtered: u64,
    /// Of the filtered, those with nothing in any cell.
    pub blank: u64,
    /// Handed to the sink, or passed over by the source since the query that is the sink would leave them out.
    pub passed: u64,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.read += other.read;
        self.filtered += other.filtered;
        self.blank += other.blank;
        self.passed += other.passed;
    }
}

/// One batch after the stages.
pub struct Stepped {
    pub tally: Tally,
    pub progress: u64,
    pub rows: Rows,
    /// The input, and then its JSON text if it has any. Empty unless bad rows are set aside.
    pub as_read: Rows,
    pub bad: Vec<Rejected>,
}

/// What becomes of one batch.
pub struct Outcome {
    pub tally: Tally,
    pub progress: u64,
    pub staged: Staged,
    /// In input order.
    pub bad: Vec<(Rejected, Group)>,
    /// The input, packed, with its first place.
    pub kept: Option<(u64, Vec<u8>)>,
}

pub type Outcomes = parallel::InOrder<Outcome>;

/// What the sink is given.
#[cfg_attr(not(feature = "cluster"), allow(dead_code, reason = "only executors make segments"))]
pub enum Staged {
    Nothing,
    Piece(Piece),
    Segment(Bytes),
    /// The name of a segment in the sink's shared staging.
    Receipt(String),
}

/// The rows that a bad row takes with it, where the sink writes rows in groups.
pub enum Group {
    Unknown,
    Alone,
    WithKey(String),
}

pub struct Worker {
    pub chain: Chain,
    pub encoder: Arc<dyn Encoder>,
    pub sets_aside: bool,
    pub keeps_input: bool,
    pub group: Option<(usize, Kernel)>,
    pub scope: Arc<Scope>,
}

/// Makes `chain` ready to run, and tells what it needs of a source with these columns.
pub fn prepare(chain: &mut Chain, source: &Schema, sets_aside: bool) -> Wanted {
    let wanted = chain.prepare(sets_aside);
    if source.fields().is_empty() { Wanted::all(0) } else { wanted }
}

/// Gives the work that is left on the cluster, if `cluster` took the rows.
pub fn run(
    scope: &Arc<Scope>,
    mut source: Box<dyn Source>,
    mut chain: Chain,
    cluster: Option<Spread>,
    sink: &mut dyn Sink,
    log: &mut RejectLog,
    tally: &mut Tally,
) -> Result<Option<Remote>> {
    let context = &scope.context;
    let wanted = prepare(&mut chain, &source.schema(), log.sets_aside());
    let group = sink
        .group_column()
        .map(|column| cast::text(chain.schema().field(column), context.zone()).map(|text| (column, text)))
        .transpose()?;
    log.begin(chain.input());
    let worker = Arc::new(Worker {
        encoder: sink.encoder(),
        sets_aside: log.sets_aside(),
        keeps_input: log.sets_aside() && sink.rejects_late(),
        chain,
        group,
        scope: scope.clone(),
    });
    let ((size, unit), monitor) = (source.size(), source.shows_progress().then_some(&context.monitor));
    monitor.inspect(|monitor| monitor.stage(&context.name, size, unit));
    let has_groups = worker.group.is_some();
    let spread = cluster.map(|spread| cluster::spread(spread, &worker, source.as_mut(), &wanted, sink));
    let (outcomes, remote) = match spread.transpose()?.flatten() {
        Some((outcomes, remote)) => (outcomes, Some(remote)),
        None => {
            let coded = sink.takes_coded().into_iter().filter(|_| !wanted.whole_rows);
            let coded = coded.filter_map(|column| worker.chain.untouched(column)).collect();
            (on_all_cores(worker, source.read(Wanted { coded, ..wanted })?)?, None)
        }
    };
    for outcome in outcomes {
        let outcome = outcome?;
        tally.add(outcome.tally);
        outcome.kept.map_or(Ok(()), |(first, packed)| log.keep(first, &packed))?;
        for (rejected, key) in outcome.bad {
            log.add(&rejected)?;
            match key {
                Group::WithKey(key) if !sink.spoil_group(&key, rejected.bad.place)? => {
                    return Err(log.group_unknown(&rejected));
                }
                Group::Unknown if has_groups => return Err(log.group_unknown(&rejected)),
                _ => {}
            }
        }
        match outcome.staged {
            Staged::Nothing => {}
            Staged::Piece(piece) => sink.write(piece, log)?,
            Staged::Segment(segment) => sink.append(segment)?,
            Staged::Receipt(name) => sink.adopt(&name)?,
        }
        monitor.inspect(|monitor| monitor.advance(outcome.progress));
        if sink.has_enough() {
            break;
        }
    }
    Ok(remote)
}

fn on_all_cores(worker: Arc<Worker>, chunks: Chunks) -> Result<Outcomes> {
    let context = worker.scope.context.clone();
    parallel::batches_in_order(&context, context.threads, chunks, move |decoded| worker.process(decoded))
}

/// Decoded rows through the stages. With `keeps_input`, the result also holds them as they were read.
pub fn step(chain: &Chain, decoded: Decoded, keeps_input: bool) -> Result<Stepped> {
    let Decoded { rows: mut input, bad, json, blank, out_of_bounds, progress } = decoded;
    let (filtered, passed) = if chain.filters_by_bounds() { (out_of_bounds, 0) } else { (0, out_of_bounds) };
    let read = (input.len() + bad.len()) as u64 + blank + out_of_bounds;
    let mut tally = Tally { read, filtered: blank + filtered, blank, passed };
    let unread = bad.into_iter().map(|bad| Rejected { origin: Origin::Source, bad });
    if input.is_empty() {
        return Ok(Stepped { tally, progress, rows: Rows::none(), as_read: Rows::none(), bad: unread.collect() });
    }
    // Rows such as `{}` have no columns, so the steps were compiled with the ones that they ask for.
    let assumed = chain.input().fields().iter().skip(input.columns.len());
    input.columns.extend(assumed.map(|field| new_null_array(field.data_type(), input.places.len())));
    let mut as_read = if keeps_input { input.clone() } else { Rows::none() };
    as_read.columns.extend(json.filter(|_| keeps_input).map(|json| Arc::new(json) as _));
    let Transformed { rows, bad, filtered } = chain.run(input)?;
    tally.filtered += filtered;
    let bad = bad.into_iter().map(|(step, bad)| Rejected { origin: Origin::Step(step), bad }).chain(unread).collect();
    Ok(Stepped { tally, progress, rows, as_read, bad })
}

impl Worker {
    pub fn process(&self, decoded: Decoded) -> Result<Outcome> {
        self.encode(step(&self.chain, decoded, self.sets_aside)?)
    }

    pub fn encode(&self, Stepped { mut tally, progress, rows, as_read, mut bad }: Stepped) -> Result<Outcome> {
        let mut staged = Staged::Nothing;
        if !rows.is_empty() {
            let count = rows.len();
            let encoded = self.encoder.encode(rows)?;
            tally.passed += (count - encoded.bad.len()) as u64;
            staged = Staged::Piece(encoded.piece);
            bad.extend(encoded.bad.into_iter().map(|bad| Rejected { origin: Origin::Sink, bad }));
        }
        let (unread, found): (Vec<_>, _) =
            bad.into_iter().partition(|rejected| matches!(rejected.origin, Origin::Source));
        let mut bad = self.complete(found, &as_read)?;
        bad.extend(unread.into_iter().map(|rejected| (rejected, Group::Unknown)));
        bad.sort_by_key(|(rejected, _)| rejected.bad.place);
        let first = as_read.places.first().filter(|_| self.keeps_input);
        let kept = first.map(|first| spool::pack(&as_read).map(|packed| (*first, packed))).transpose()?;
        Ok(Outcome { tally, progress, staged, bad, kept })
    }

    /// Adds to each bad row the row as it was read, and the key of its group.
    fn complete(&self, found: Vec<Rejected>, as_read: &Rows) -> Result<Vec<(Rejected, Group)>> {
        let rows: Vec<u32> = found
            .iter()
            .map(|found| as_read.places.partition_point(|place| *place < found.bad.place.0) as u32)
            .collect();
        let mut completed: Vec<_> = found.into_iter().map(|rejected| (rejected, Group::Unknown)).collect();
        if rows.is_empty() || !self.sets_aside {
            return Ok(completed);
        }
        let texts = as_read.take(rows.clone())?.to_json(self.chain.input(), self.scope.context.zone())?;
        completed.iter_mut().zip(texts).for_each(|((rejected, _), text)| rejected.bad.row = Some(text));
        if let Some((column, text)) = &self.group {
            let mut input = as_read.take(rows)?;
            input.columns.truncate(self.chain.input().fields().len());
            let (keys, unknown) = self.chain.trace(input, *column)?;
            let keys = text.apply(&keys)?.values;
            for (((_, key), text), unknown) in completed.iter_mut().zip(as_text(&keys)?).zip(unknown) {
                *key = if unknown {
                    Group::Unknown
                } else {
                    text.map_or(Group::Alone, |text| Group::WithKey(text.to_owned()))
                };
            }
        }
        Ok(completed)
    }
}
