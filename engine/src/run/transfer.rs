//! One transfer, from opening its source to its commit.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use hakobu_connectors::database::Mode;
use hakobu_connectors::kintone::STALE_JOURNAL;
use hakobu_connectors::sink::Extras;
use hakobu_connectors::{Sink, stored};
use hakobu_sql::{Error, Result};

use super::{Journey, Opened, RejectLog, TransferReport};
use crate::SinkOptions;
use crate::cluster::Client;
use crate::incremental::Increment;
use crate::pipeline::{Pipeline, Transfer};
use crate::plan::{Ending, Scope};
use crate::state::{Position, Store};

pub fn run(
    pipeline: &Pipeline,
    transfer: &Arc<Transfer>,
    cluster: Option<&Client>,
    report: &mut TransferReport,
    reject_files: &mut HashSet<PathBuf>,
) -> Result<()> {
    let scope = Scope::new(pipeline, transfer, pipeline.context(transfer));
    let (increment, source) = match &transfer.incremental {
        Some(options) => Increment::open(options, &scope).map(|(increment, source)| (Some(increment), source))?,
        None => (
            None,
            Some(
                transfer
                    .source
                    .open(&scope.hints(), &scope.context)
                    .map_err(|error| transfer.blame("source", error))?,
            ),
        ),
    };
    let Some(source) = source else {
        scope.context.note("no file is new or changed");
        return Ok(());
    };
    let store = Store { transfer, context: &scope.context };
    let open_sink = |ending: &Ending| {
        let sink = open_sink(&scope, ending)?;
        // A run with another state folder may have committed between the reading of the position and the sink's lock.
        let has_moved =
            store.is_in_sink() && increment.as_ref().is_some_and(|increment| increment.saved != sink.saved_position());
        if has_moved { Err(stored::busy("this sink")) } else { Ok(sink) }
    };
    let (mut log, mut sink) = (RejectLog::new(&scope, reject_files)?, None);
    match &increment {
        Some(increment) => {
            let container = transfer.container.as_deref().unwrap_or_default();
            let position = increment.saved.as_deref().unwrap_or_default();
            log.set_position_tag(stored::fingerprint(&[&store.get_key()?, container, position]));
        }
        None if log.sets_aside() => {
            log.protects_output = would_replace_output(&scope).map_err(|error| transfer.blame("sink", error))?;
        }
        None => {}
    }
    let opened = Opened::new(source, &scope, 0, scope.end())?;
    let cluster = cluster.map(|client| (client, pipeline));
    let carried = Journey { scope: &scope, end: scope.end(), report, log: &mut log, cluster }
        .carry(opened, &open_sink, &mut sink);
    let is_stale = carried.as_ref().is_err_and(|error| error.subject() == Some(STALE_JOURNAL));
    // Bad rows are saved first: once the position has moved, they would never be read again.
    let saved = if is_stale { Ok(()) } else { log.save(carried.is_ok()) };
    // Bad rows and no good one point to a mistake in the pipeline, and the mended one must find them again.
    let stays = increment.is_some() && log.count() > 0 && report.written == log.late_count();
    let outcome = carried.and(saved).and_then(|()| {
        let sink = sink.as_mut().ok_or_else(hakobu_connectors::sink::out_of_turn)?;
        commit(sink.as_mut(), increment.as_ref().filter(|_| !stays).map(Increment::next_position), &store)
    });
    if outcome.is_ok() {
        log.warn(stays);
    }
    reject_files.extend(outcome.is_ok().then(|| log.path()));
    let counts = sink.map(|sink| sink.counts()).unwrap_or_default();
    report.rejected = log.count();
    report.filtered += counts.filtered;
    report.written = if outcome.is_ok() { report.written - log.late_count() - counts.filtered } else { 0 };
    report.details = counts.details;
    outcome
}

/// Returns whether a commit would remove rows that the sink holds now.
fn would_replace_output(scope: &Scope) -> Result<bool> {
    match &scope.transfer.sink {
        SinkOptions::File(options) if options.is_folder() => Ok(!options.appends()),
        SinkOptions::File(options) => options.exists(&scope.context),
        SinkOptions::Database(options) => Ok(options.mode == Mode::Truncate),
        SinkOptions::Kintone(_) => Ok(false),
    }
}

/// Publishes the staged rows and saves `position`, in an order that loses no row if the process is killed.
fn commit(sink: &mut dyn Sink, position: Option<Position>, store: &Store) -> Result<()> {
    let context = store.context;
    context.monitor.done();

    if store.is_in_sink() {
        context.check_cancelled()?;
        return sink.commit(position.as_ref().map(stored::encode).transpose()?.as_deref());
    }

    let position = position.filter(|_| !context.dry_run);
    // kintone has its rows by now, and its commit only drops the journal, which must outlive the old position.
    if matches!(store.transfer.sink, SinkOptions::Kintone(_)) {
        if let Some(position) = &position {
            store.save(Some(position))?;
        }
        return sink.commit(None);
    }

    context.check_cancelled()?;
    let Some(position) = position else { return sink.commit(None) };
    store.save_pending(&position)?;
    sink.commit(None)?;
    store.save(Some(&position)).map_err(|error| error.and("The rows were written"))
}

pub fn open_sink(scope: &Scope, ending: &Ending) -> Result<Box<dyn Sink>> {
    let (transfer, context) = (&scope.transfer, &scope.context);
    if let (SinkOptions::File(options), Some(_)) = (&transfer.sink, &transfer.incremental)
        && !options.is_folder()
        && options.exists(context)?
    {
        return Err(Error::failed(format!(
            "{} exists, and holds rows that an incremental run would not write again. Move it away, or put `${{run.id}}` in the name",
            options.path
        )));
    }
    let constants = transfer.constants.iter().flat_map(|constants| constants.keys().cloned()).collect();
    let extras = Extras {
        constants,
        container: transfer.container.clone(),
        sets_container: ending.sets_container,
        is_incremental: transfer.incremental.is_some(),
    };
    transfer.sink.open(&ending.schema, &extras, context).map_err(|error| transfer.blame("sink", error))
}
