//! Incremental runs by file: new files, and the lines that were appended to known ones.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use hakobu_connectors::file::storage::{InputFile, Location};
use hakobu_connectors::file::{
    FileChange, FileSource, FileSourceOptions, compare_with_version, redact_error_paths, redact_partition_values,
};
use hakobu_connectors::{Context, Source, parallel, stored};
use hakobu_sql::{Error, Result};

use super::OnChange;
use crate::plan::Scope;

/// Comparing a remote file is mostly waiting for the network.
const REMOTE_THREAD_COUNT: usize = 16;

/// Opens the rows that are not covered by `versions`, and updates `versions`. Returns `None` if no file has any.
pub fn open_new_rows(
    options: &FileSourceOptions,
    versions: &mut BTreeMap<String, String>,
    on_change: OnChange,
    scope: &Arc<Scope>,
) -> Result<Option<Box<dyn Source>>> {
    let context = &scope.context;
    let allow_empty = options.allow_empty || !versions.is_empty();
    let files = FileSourceOptions { allow_empty, ..options.clone() }.list(context)?;

    let thread_count = if files.iter().any(InputFile::is_remote) { REMOTE_THREAD_COUNT } else { context.threads };
    let files = take_saved_versions(files, versions, context);
    let comparisons = parallel::map(context, thread_count, files, {
        let options = options.clone();
        let context = context.clone();
        move |(file, saved_version)| {
            let comparison = compare_with_version(&file, saved_version.as_deref(), &options, &context)
                .map_err(|error| redact_error_paths(error, &context))?;
            Ok((file, comparison))
        }
    })?;

    let mut files_to_read = Vec::new();
    for (mut file, comparison) in comparisons {
        versions.insert(build_version_key(&file.name, context), comparison.version);
        match comparison.change {
            FileChange::Unchanged => continue,
            FileChange::Modified if on_change == OnChange::Fail => return Err(modified_file_error(&file, context)),
            FileChange::Added | FileChange::Modified => {}
            FileChange::Appended { previous_line_count } => file.previous_line_count = previous_line_count,
        }
        files_to_read.push(file);
    }
    if files_to_read.is_empty() {
        return Ok(None);
    }

    let source = FileSource::open(options, files_to_read, &scope.hints(), context)?;
    Ok(Some(source.skip_previous_lines()))
}

fn modified_file_error(file: &InputFile, context: &Context) -> Error {
    Error::failed(format!(
        "{} was changed after its rows were sent, other than by appending lines, so the sink would get them twice. \
        Restore the file and put the new rows in another one, or write to a table with `mode: merge`. \
        To append all rows of a changed file, set `on_change: append` under `incremental`",
        redact_partition_values(&file.name, context)
    ))
}

/// Returns the key under which the version of the file `name` is saved. A masked partition value must not be in it.
fn build_version_key(name: &str, context: &Context) -> String {
    if redact_partition_values(name, context) == name { name.to_owned() } else { hash_path(name, context) }
}

fn hash_path(name: &str, context: &Context) -> String {
    let path = Location::new(name, &context.folder).map_or_else(|_| name.to_owned(), |location| location.canonical());
    stored::fingerprint(&[&path])
}

/// Removes each file's version from `versions`, where it may be saved under another form of the file's path.
fn take_saved_versions(
    files: Vec<InputFile>,
    versions: &mut BTreeMap<String, String>,
    context: &Context,
) -> Vec<(InputFile, Option<String>)> {
    let mut pairs = Vec::new();
    for file in files {
        let version = versions.remove(&file.name);
        pairs.push((file, version));
    }

    let mut key_by_path_hash = HashMap::new();
    for (name, version) in std::mem::take(versions) {
        let key = build_version_key(&name, context);
        key_by_path_hash.insert(hash_path(&name, context), key.clone());
        versions.insert(key, version);
    }

    for (file, version) in &mut pairs {
        if version.is_none() && !versions.is_empty() {
            let path_hash = hash_path(&file.name, context);
            *version = versions.remove(key_by_path_hash.get(&path_hash).unwrap_or(&path_hash));
        }
    }
    pairs
}
