//! A transfer must not write over what it reads.

use std::path::Path;

use hakobu_connectors::Context;
use hakobu_connectors::file::storage::Location;
use hakobu_connectors::local_path::require_local_path;
use hakobu_sql::{Error, Result};

use crate::pipeline::{Pipeline, Transfer};
use crate::steps::Step;
use crate::{SinkOptions, SourceOptions};

pub fn check_overlap(transfer: &Transfer, pipeline: &Pipeline, context: &Context) -> Result<()> {
    let lookups = transfer.steps.iter().filter_map(Step::get_source);
    let sources = [("source", &transfer.source)].into_iter().chain(lookups.map(|source| ("steps", source)));
    let is_read = |location: &Location| {
        sources.clone().try_fold(false, |is_read, (key, source)| match source {
            SourceOptions::File(source) if !is_read => {
                source.would_read(location, context).map_err(|error| transfer.blame(key, error))
            }
            _ => Ok(is_read),
        })
    };
    let written = match &transfer.sink {
        SinkOptions::File(sink) => Some(sink.sample_location(context).map_err(|error| transfer.blame("sink", error))?),
        _ => None,
    };
    if written.as_ref().map_or(Ok(false), is_read)? {
        let error = Error::invalid(
            "a source's `path` also matches the sink, so a run would read or overwrite its own output. Write somewhere else",
        );
        return Err(transfer.blame("sink", error.about("path")));
    }
    let Some(bad_rows) = &transfer.bad_rows else { return Ok(()) };
    if !bad_rows.path.starts_with("file://") {
        let to_located_error =
            |error: Error| transfer.blame("bad_rows", error.and("Bad rows hold unmasked values").about("path"));
        require_local_path(&bad_rows.path, "`path`").map_err(to_located_error)?;
    }
    let location = Location::new(&bad_rows.path, &context.folder).map_err(|error| transfer.blame("bad_rows", error))?;
    let problem = if !matches!(location, Location::Local(_)) {
        "bad rows hold unmasked values, so `path` must be a local file"
    } else if is_read(&location)? {
        "a source's `path` also matches the file for bad rows. Put that somewhere else"
    } else if written.is_some_and(|written| written.canonical() == location.canonical()) {
        "the file for bad rows is also the sink. Give it another name"
    } else if pipeline.transfers.iter().any(|any| is_in_sink_folder(&location, any, context)) {
        "bad rows hold unmasked values, and whoever reads a sink's folder would get them too. Put the file outside it"
    } else {
        return Ok(());
    };
    Err(transfer.blame("bad_rows", Error::invalid(problem).about("path")))
}

fn is_in_sink_folder(file: &Location, transfer: &Transfer, context: &Context) -> bool {
    let SinkOptions::File(sink) = &transfer.sink else { return false };
    let holds_file = |folder: Location| Path::new(&file.canonical()).starts_with(folder.canonical());
    sink.is_folder() && sink.location(context).is_ok_and(holds_file)
}
