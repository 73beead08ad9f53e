//! Running a pipeline: source → chunks → on all cores: decode, steps, encode → in order: stage → commit → state.

mod earlier_lines;
pub(crate) mod flow;
mod journey;
mod overlap;
pub(crate) mod rejects;
mod report;
mod transfer;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use hakobu_connectors::kintone::STALE_JOURNAL;
use hakobu_connectors::parallel::guarded;
use hakobu_sql::{Error, Result};

pub(crate) use self::journey::{Journey, Opened};
pub(crate) use self::overlap::check_overlap;
pub(crate) use self::rejects::{RejectLog, describe_bad_row};
pub use self::report::{Report, TransferReport};
pub(crate) use self::transfer::open_sink;
use crate::cluster::Client;
use crate::state::History;
use crate::{Document, Pipeline, Settings};

/// Runs the pipeline file at `path`. A failure is in the report, beside the counts so far.
pub fn run(path: &Path, settings: &Settings) -> Report {
    match Document::load(path) {
        Ok(document) => run_document(&document, settings),
        Err(error) => record_early_failure(path, error, settings),
    }
}

/// Returns the report of a run that failed before its file was parsed, and adds it to the history if that file exists.
pub fn record_early_failure(path: &Path, error: Error, settings: &Settings) -> Report {
    let mut report = Report::of_failure(error, settings);
    if path.is_file() {
        History::for_path(path, settings).add_early_failure(&mut report, settings);
    }
    report
}

pub fn run_document(document: &Document, settings: &Settings) -> Report {
    let mut report = Report::new(settings);
    let (history, started) = (History::of(document, settings), std::time::Instant::now());
    let mut entry = None;
    let mut has_begun = false;
    let outcome = guarded(|| {
        let mut pipeline = Pipeline::new(document, settings, history.next_id())?;
        pipeline.check_variable_overrides()?;
        has_begun = true;
        report.run_id = history.next_id();
        if settings.keeps_history && !settings.dry_run {
            entry = history.begin(&pipeline)?;
        }
        if let Some(entry) = entry.as_ref().filter(|entry| entry.id != report.run_id) {
            (pipeline, report.run_id) = (Pipeline::new(document, settings, entry.id)?, entry.id);
        }
        run_transfers(document, &pipeline, &mut report).map_err(|error| pipeline.secrecy.fit_to_show(error))
    });
    report.error = outcome.err();
    report.seconds = started.elapsed().as_secs_f64();
    if let Some(entry) = entry {
        history.end(entry, &report, settings);
    } else if !has_begun {
        history.add_early_failure(&mut report, settings);
    }
    report
}

fn run_transfers(document: &Document, pipeline: &Pipeline, report: &mut Report) -> Result<()> {
    pipeline.note_unused_variables();
    for transfer in &pipeline.transfers {
        transfer.check(pipeline, &pipeline.context(transfer))?;
    }
    let cluster = pipeline.settings.cluster.as_ref().map(|cluster| Client::connect(cluster, document)).transpose()?;
    let mut reject_files = rejects::lasting_files(pipeline)?;
    for (done, transfer) in pipeline.transfers.iter().enumerate() {
        let (mut own, started) = (TransferReport::new(&transfer.name), std::time::Instant::now());
        let outcome = run_or_resume(document, pipeline, done, cluster.as_ref(), &mut own, &mut reject_files);
        own.seconds = started.elapsed().as_secs_f64();
        own.succeeded = outcome.is_ok();
        report.transfers.push(own);
        outcome.map_err(|error| match done {
            0 if pipeline.transfers.len() == 1 => error,
            0 => error.at(format!("transfer `{}`", transfer.name)),
            _ if pipeline.settings.dry_run => error.at(format!("transfer `{}`", transfer.name)),
            // Exit status 2 promises that nothing was written.
            _ => error
                .at(format!("transfer `{}`", transfer.name))
                .and("The transfers before it were committed")
                .with_kind(hakobu_sql::ErrorKind::Failed),
        })?;
    }
    Ok(())
}

/// A transfer that stopped part of the way goes on with its first attempt's start time, so that it gives the same rows.
fn run_or_resume(
    document: &Document,
    pipeline: &Pipeline,
    index: usize,
    cluster: Option<&Client>,
    report: &mut TransferReport,
    reject_files: &mut HashSet<PathBuf>,
) -> Result<()> {
    let transfer = &pipeline.transfers[index];
    let context = pipeline.context(transfer);
    let _lock = crate::state::lock(transfer, &context).map_err(|error| transfer.blame("sink", error))?;

    // A pipe cannot be read a second time, so the earlier start time is tried only if the rows may depend on it.
    let reads_pipe = transfer.list_sources().any(|source| source.reads_pipe(&context));
    if let Some(unfinished) = transfer.sink.unfinished(&context)?
        && (!reads_pipe || pipeline.varies_by_run(transfer))
    {
        let earlier = pipeline.as_attempted(document, unfinished.attempt)?;
        // If the old time would name another input, this run is not meant for that one.
        if earlier.transfers[index].node("source") == transfer.node("source") {
            match transfer::run(&earlier, &earlier.transfers[index], cluster, report, reject_files) {
                Err(error) if error.subject() != Some(STALE_JOURNAL) => return Err(error),
                Err(error) if reads_pipe => {
                    return Err(error.and("Nothing was written, and a pipe cannot be read twice. Run it again"));
                }
                Err(_) => *report = TransferReport::new(&transfer.name),
                Ok(()) => return Ok(()),
            }
        }
    }
    transfer::run(pipeline, transfer, cluster, report, reject_files)
}
