//! What earlier runs left in a directory, and the checks of a new run against it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use arrow::datatypes::Schema;
use hakobu_sql::{Error, Result, Type, names};

use super::manifest::Manifest;
use super::mapping::list_added_columns;
use super::schema::{DirectorySchema, StoredColumn, collect_format_options};
use crate::Context;
use crate::file::listing::{parse_partition_values, redact_partition_values, split_parent};
use crate::file::storage::{InputFile, Selection};
use crate::file::{FileSinkOptions, FolderMode, Format};

const MAX_LISTED_PARTITIONS: usize = 5;

pub struct DirectoryContents {
    /// The files that the manifest lists and that exist, by relative path. It excludes the empty file.
    pub data_files: BTreeMap<String, InputFile>,
    /// The files that the manifest lists and that someone else has deleted.
    pub deleted_files: BTreeSet<String>,
    pub schema: Option<DirectorySchema>,
    options: FileSinkOptions,
    context: Context,
}

/// Identifies a partition by its values, since the letter case of column names may differ between files.
fn get_partition_key(path: &str) -> Vec<Option<String>> {
    parse_partition_values(path).into_iter().map(|(_, value)| value).collect()
}

/// Lists the first few partitions of `files`, for a message.
pub fn describe_partitions(files: &BTreeSet<String>) -> String {
    let partitions: BTreeSet<&str> = files.iter().map(|name| split_parent(name).0).collect();
    let listed = Vec::from_iter(partitions.iter().copied().take(MAX_LISTED_PARTITIONS)).join(", ");
    match partitions.len().saturating_sub(MAX_LISTED_PARTITIONS) {
        0 => listed,
        remaining_count => format!("{listed} and {remaining_count} more"),
    }
}

impl DirectoryContents {
    pub fn load(manifest: &Manifest, options: &FileSinkOptions, context: &Context) -> Result<Self> {
        let directory = Selection::for_directory(&options.path, options.location(context)?);
        let mut data_files = directory.find_files(&manifest.files, &options.storage, context)?;
        let deleted_files = manifest.files.iter().filter(|name| !data_files.contains_key(*name)).cloned().collect();
        if let Some(empty_file) = &manifest.empty_file {
            data_files.remove(empty_file);
        }

        let schema = manifest.schema.clone();
        Ok(Self { data_files, deleted_files, schema, options: options.clone(), context: context.clone() })
    }

    pub fn describe_directory(&self) -> String {
        redact_partition_values(&self.options.path, &self.context).into_owned()
    }

    /// Reads the schema from the data files if the manifest has none and the run depends on it.
    pub fn derive_missing_schema(&mut self, input: &Schema) -> Result<()> {
        let rejects_added_columns = self.context.masks_values && !self.context.accept_schema_change;
        if self.schema.is_some() || self.options.replaces_all_files() && !rejects_added_columns {
            return Ok(());
        }

        let files = self.data_files.values().cloned().collect();
        self.schema = DirectorySchema::derive(files, input, &self.options, &self.context).map_err(|error| {
            error.at(format!("cannot read the schema of the files in {}", self.describe_directory())).and(
                "To replace all of them, set `mode: overwrite`, and pass --accept-schema-change if the pipeline masks",
            )
        })?;
        Ok(())
    }

    /// Returns the columns and struct members of `input` that the directory does not have yet.
    pub fn list_added_columns(&self, input: &Schema) -> Result<Vec<String>> {
        let Some(schema) = self.schema.as_ref().filter(|schema| !schema.columns.is_empty()) else {
            return Ok(Vec::new());
        };

        let mut stored = schema.columns.clone();
        stored.extend(self.list_partition_columns()?);
        list_added_columns(input, &stored)
    }

    /// Fails if a pipeline that masks values would write `added_columns`, which nobody has reviewed.
    pub fn check_added_columns(&self, added_columns: &[String]) -> Result<()> {
        if added_columns.is_empty() || !self.context.masks_values || self.context.accept_schema_change {
            return Ok(());
        }

        Err(Error::failed(format!(
            "this run would add {} to {}. The pipeline masks or hashes values, and a new column may need that too. \
             Drop it in a step, or mask it if needed and run once with --accept-schema-change",
            names::list(added_columns.iter().map(String::as_str)),
            self.describe_directory()
        )))
    }

    /// Returns the partition columns with their names as the existing paths spell them.
    pub fn list_partition_columns(&self) -> Result<Vec<StoredColumn>> {
        if let Some(schema) = self.schema.as_ref().filter(|schema| !schema.partition_columns.is_empty()) {
            return Ok(schema.partition_columns.clone());
        }

        let path = self.data_files.keys().next().map_or("", String::as_str);
        let to_column = |(name, _): (String, _)| StoredColumn::new(&Type::String.field(name), false);
        parse_partition_values(path).into_iter().map(to_column).collect()
    }

    /// Fails if the data files are partitioned by other columns than `partition_names`.
    pub fn check_partition_columns(&self, partition_names: &[&str]) -> Result<()> {
        let Some(path) = self.data_files.keys().next() else {
            return Ok(());
        };

        let stored_names: Vec<String> = parse_partition_values(path).into_iter().map(|(name, _)| name).collect();
        let stored_lowercase = stored_names.iter().map(|name| name.to_lowercase());
        if stored_lowercase.eq(partition_names.iter().map(|name| name.to_lowercase())) {
            return Ok(());
        }

        let message = format!(
            "the files in {} have another `partition_by`, [{}], and would stay beside the new ones. \
             Use that one or another directory, or replace all files with `mode: overwrite`",
            self.describe_directory(),
            stored_names.join(", ")
        );
        Err(Error::invalid(message).about("path"))
    }

    /// Fails if files in `format`, with `added_columns`, could not be read together with the data files.
    pub fn check_format(&self, format: Format, added_columns: &[String]) -> Result<()> {
        let directory = self.describe_directory();
        let build_error = |option: &str, stored: &str, requested: &str| {
            let message = format!(
                "the files in {directory} were written with `{option}` {stored:?}, and this run has {requested:?}. \
                 Set it back, write to another directory, or replace all files with `mode: overwrite`"
            );
            Error::invalid(message).about(option)
        };

        let stored_formats: Vec<Format> = self.data_files.values().filter_map(|file| file.format).collect();
        if let Some(stored_format) = stored_formats.last().filter(|_| !stored_formats.contains(&format)) {
            return Err(build_error("format", stored_format.name(), format.name()));
        }

        for (option, requested) in collect_format_options(&self.options, format) {
            let stored = self.schema.as_ref().and_then(|schema| schema.format_options.get(&option));
            if let Some(stored) = stored.filter(|stored| **stored != requested) {
                return Err(build_error(&option, stored, &requested));
            }
        }

        if let Some(name) = added_columns.first().filter(|_| self.options.header == Some(false)) {
            return Err(Error::failed(format!(
                "cannot add column `{name}` to {directory}, whose files have no header to tell their columns apart. \
                 Drop it in a step, write to another directory, or replace all files with `mode: overwrite`"
            )));
        }
        Ok(())
    }

    /// Returns the data files that a run replaces if it has rows for the directories in `partitions`.
    ///
    /// Fails if that is any file of a partitioned directory and `mode` is not set.
    pub fn list_replaced_files<'a>(&self, partitions: impl Iterator<Item = &'a str>) -> Result<BTreeSet<String>> {
        if self.options.appends() {
            return Ok(BTreeSet::new());
        }
        if self.options.replaces_all_files() {
            return Ok(self.data_files.keys().cloned().collect());
        }

        let written: HashSet<_> = partitions.map(get_partition_key).collect();
        let replaced: BTreeSet<String> =
            self.data_files.keys().filter(|name| written.contains(&get_partition_key(name))).cloned().collect();
        if replaced.is_empty() || self.options.mode == Some(FolderMode::Replace) {
            return Ok(replaced);
        }

        let error = Error::failed(format!(
            "this run has rows for partitions that already exist in {}. Set the sink's `mode`: `append` adds the rows, \
             `replace` replaces those partitions, and `overwrite` replaces the whole directory",
            self.describe_directory()
        ));
        Err(error.with_data(format!("the partitions are {}", describe_partitions(&replaced))))
    }
}
