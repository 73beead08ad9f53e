//! A transfer's rows from its source to its sink, past each step that needs all rows.

use std::collections::HashSet;
use std::sync::Arc;

use hakobu_connectors::parallel::guarded;
use hakobu_connectors::{Hints, Sink, Source};
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};

use super::flow::{self, Tally};
use super::{RejectLog, TransferReport};
use crate::cluster::{Remote, Spread};
use crate::plan::{Chain, Ending, Scope, Segment};
use crate::steps::Barrier;

/// A source, and the steps that follow it as far as the next that needs all rows.
pub struct Opened {
    pub source: Box<dyn Source>,
    pub segment: Segment,
}

impl Opened {
    pub fn new(source: Box<dyn Source>, scope: &Scope, from: usize, to: usize) -> Result<Self> {
        Ok(Self { segment: scope.first_segment(&source.schema(), from, to)?, source })
    }
}

/// Takes rows through the steps up to `end`.
pub struct Journey<'a> {
    pub scope: &'a Arc<Scope>,
    pub end: usize,
    pub report: &'a mut TransferReport,
    pub log: &'a mut RejectLog,
    /// Takes the steps up to the first that needs all rows.
    pub cluster: Option<Spread<'a>>,
}

impl Journey<'_> {
    /// Leaves the sink finished, but not committed. It is opened as soon as its columns are known, so that mistakes show early.
    pub fn carry(
        &mut self,
        mut opened: Opened,
        open_sink: &dyn Fn(&Ending) -> Result<Box<dyn Sink>>,
        sink: &mut Option<Box<dyn Sink>>,
    ) -> Result<()> {
        let (scope, transfer) = (self.scope, &self.scope.transfer);
        loop {
            if sink.is_none() {
                *sink = scope.ending(&opened.segment, self.end)?.as_ref().map(open_sink).transpose()?;
            }
            let Opened { source, segment: Segment { chain, barrier } } = opened;
            let Some((index, mut barrier)) = barrier else {
                let sink = sink.as_mut().ok_or_else(hakobu_connectors::sink::out_of_turn)?;
                if sink.group_column().is_some() {
                    self.log.refuse_any_so_far()?;
                }
                self.report.written = self.flow(source, chain, sink.as_mut())?.0;
                self.log.seal(self.report.read)?;
                return self.finish_sink(sink.as_mut());
            };
            // Bad rows that are set aside, or that a sink finds late, are put in order by when their input was begun.
            let is_local_and_strict = self.cluster.is_none() && !self.log.sets_aside();
            if let Some(sink) = sink.as_mut().filter(|sink| is_local_and_strict && !sink.rejects_late())
                && barrier.overlap()
            {
                self.flow_past(source, chain, index, barrier, sink.as_mut())?;
                return sink.finish(self.log);
            }
            let mut input = barrier.sink()?;
            let (rows_in, remote) = self.flow(source, chain, input.as_mut())?;
            self.log.seal(self.report.read)?;
            input.finish(self.log).and_then(|()| input.commit(None))?;
            self.report.steps.push((index + 1, rows_in, 0));
            let name = transfer.step_name(index);
            scope.context.monitor.stage(&name, None, hakobu_connectors::context::Unit::Rows);
            let output = match remote {
                Some(remote) => remote.finish(barrier, &name),
                None => barrier.run(&name, &Hints::default()),
            };
            let output = output.map_err(|error| transfer.blame_step(index, error))?;
            opened = Opened::new(output, scope, index + 1, self.end)?;
        }
    }

    /// Finishes `sink`. If no good row is left, the first bad row takes precedence over the sink's own error.
    fn finish_sink(&mut self, sink: &mut dyn Sink) -> Result<()> {
        // A query such as `SELECT count(*)` returns a row even if all its input was rejected.
        let step_input_counts = self.report.steps.iter().map(|(_, input_count, _)| *input_count);
        let row_count = step_input_counts.fold(self.report.written, u64::min);
        self.log.check_output_is_protected(row_count)?;

        let result = sink.finish(self.log);
        self.log.check_output_is_protected(self.report.written.saturating_sub(self.log.late_count()))?;
        result
    }

    /// The flows into and out of the last barrier at once. As if they took turns, a failure of the first wins.
    fn flow_past(
        &mut self,
        source: Box<dyn Source>,
        chain: Chain,
        index: usize,
        mut barrier: Box<dyn Barrier>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let (scope, mut input, mut before, mut after) =
            (self.scope, barrier.sink()?, Tally::default(), Tally::default());
        let (mut first_log, tally) = (RejectLog::new(scope, &HashSet::new())?, &mut before);
        let fill = move || {
            let filled = guarded(|| flow::run(scope, source, chain, None, input.as_mut(), &mut first_log, tally));
            (filled.and_then(|_| input.commit(None)), first_log)
        };
        let ((filled, first_log), drained) = std::thread::scope(|threads| {
            let filling = std::thread::Builder::new().spawn_scoped(threads, fill).doing(|| "cannot start a thread")?;
            let output = barrier.run(&scope.transfer.step_name(index), &Hints::default());
            let drained = output.map_err(|error| scope.transfer.blame_step(index, error)).and_then(|output| {
                let Opened { source, segment } = Opened::new(output, scope, index + 1, self.end)?;
                flow::run(scope, source, segment.chain, None, sink, self.log, &mut after)
            });
            filling.join().map(|filled| (filled, drained)).map_err(|_| Error::failed("a worker thread died"))
        })?;
        self.count(before);
        filled.inspect_err(|_| *self.log = first_log)?;
        self.report.steps.push((index + 1, before.passed, 0));
        self.count(after);
        drained.map(|_| self.report.written = after.passed)
    }

    /// Returns the number of rows that the sink took.
    fn flow(&mut self, source: Box<dyn Source>, chain: Chain, sink: &mut dyn Sink) -> Result<(u64, Option<Remote>)> {
        let mut tally = Tally::default();
        let outcome = flow::run(self.scope, source, chain, self.cluster.take(), sink, self.log, &mut tally);
        self.count(tally);
        outcome.map(|remote| (tally.passed, remote))
    }

    fn count(&mut self, tally: Tally) {
        *self.report.steps.last_mut().map_or(&mut self.report.read, |(_, _, rows_out)| rows_out) = tally.read;
        self.report.filtered += tally.filtered;
        if tally.blank > 0 {
            self.scope
                .context
                .note(format!("{} row(s) with nothing in any cell were counted as filtered", tally.blank));
        }
    }
}
