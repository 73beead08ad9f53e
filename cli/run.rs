//! `hakobu run`.

use std::io::Write;
use std::path::Path;

use hakobu_engine::connectors::database::wait_for_cancelled_statements;
use hakobu_engine::connectors::file::storage::{LocalOutput, Output, check_writable};
use hakobu_engine::connectors::local_path::require_local_path;
use hakobu_engine::connectors::parallel::find_unguarded_panic;
use hakobu_engine::sql::error::Doing;
use hakobu_engine::{Error, Report, Result, Settings, TransferReport};
use indicatif::HumanCount;

use crate::arguments::RunOptions;
use crate::terminal::{Terminal, print};

pub fn run_file(file: &Path, options: &RunOptions) -> Result<()> {
    if let Err(error) = check_report_path(options) {
        let settings = Settings { dry_run: options.dry_run, ..options.pipeline.settings() };
        hakobu_engine::record_early_failure(file, error.clone(), &settings);
        return Err(error);
    }
    run_with(options, |settings| Ok(hakobu_engine::run(file, settings)))
}

/// Returns whether `path` is standard output or a device, which is written in place.
fn is_special(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm") || path == Path::new("-")
}

fn check_report_path(options: &RunOptions) -> Result<()> {
    let Some(path) = options.report.as_deref().filter(|path| !is_special(path)) else { return Ok(()) };
    require_local_path(path, "--report")?;
    check_writable(path)
}

/// Returns the error of a panic on another thread if there was one, since `error` is then only its consequence.
pub fn attribute_to_panic(error: Error) -> Error {
    match find_unguarded_panic() {
        Some(panic) if !error.to_string().contains(&panic.to_string()) => panic,
        _ => error,
    }
}

/// Shows the progress and summary of whatever `run` does, and saves its report.
pub fn run_with(options: &RunOptions, run: impl FnOnce(&Settings) -> Result<Report>) -> Result<()> {
    check_report_path(options)?;
    let terminal = Terminal::start(options.quiet)?;
    let settings = Settings {
        dry_run: options.dry_run,
        accept_schema_change: options.accept_schema_change,
        cluster: options.cluster(),
        monitor: terminal.clone(),
        ..options.pipeline.settings()
    };
    let mut report = run(&settings).unwrap_or_else(|error| Report::of_failure(error, &settings));
    report.error = report.error.map(attribute_to_panic);
    if settings.monitor.is_cancelled() {
        wait_for_cancelled_statements();
    }
    terminal.clear();
    for transfer in report.transfers.iter().filter(|transfer| transfer.succeeded) {
        terminal.say(&summary(transfer, report.dry_run));
    }
    let json = format!("{:#}\n", report.to_json());
    let saved = match options.report.as_deref() {
        None => Ok(()),
        Some(path) if path == Path::new("-") => print(&json),
        Some(path) if is_special(path) => std::fs::write(path, json).doing(|| "cannot write the report"),
        Some(path) => save(path, &json),
    };
    report.error.map_or(saved, Err)
}

pub fn save(path: &Path, text: &str) -> Result<()> {
    require_local_path(path, "--output")?;
    let mut output = Box::new(LocalOutput::create(path, None)?);
    output.write_all(text.as_bytes())?;
    output.finish()?.publish()
}

fn summary(transfer: &TransferReport, dry_run: bool) -> String {
    let [read, filtered, rejected, written] =
        [transfer.read, transfer.filtered, transfer.rejected, transfer.written].map(HumanCount);
    let details: Vec<String> =
        transfer.details.iter().map(|(name, count)| format!("{name} {}", HumanCount(*count))).collect();
    let details = if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) };
    let (wrote, ending) = if dry_run { ("would write", "; a dry run, so nothing was written") } else { ("wrote", "") };
    format!(
        "{}: read {read}, filtered {filtered}, rejected {rejected}, {wrote} {written}{details} in {:.2} s{ending}",
        transfer.name, transfer.seconds
    )
}
