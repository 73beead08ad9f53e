//! Scans a directory for the selected files, and checks the result against manifests and table formats.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hakobu_sql::{Error, Result};

use super::{Selection, build_local_file, build_remote_file, lacks_extension, to_directory_path};
use crate::Context;
use crate::file::Format;
use crate::file::folder::{FileStatus, ManifestCache};
use crate::file::listing::{FileSystem, Table, list_objects, redact_partition_values, split_parent};
use crate::file::storage::{Bucket, InputFile};

/// A run that publishes while a directory is listed makes the listing disagree with the manifest.
const MAX_LISTING_ATTEMPTS: usize = 3;

/// The result of one scan of a directory.
#[derive(Default)]
pub(super) struct Scan {
    /// The selected files, by their paths relative to the directory.
    files: BTreeMap<String, InputFile>,
    /// The tables whose metadata the scan passed, with roots relative to the directory.
    tables: BTreeSet<Table>,
}

impl Selection {
    pub(super) fn scan_local(&self, base: &Path) -> Result<Scan> {
        let to_relative = |path: &Path| path.strip_prefix(base).unwrap_or(path).to_string_lossy().into_owned();
        let build_error = |relative: &str, cause: &dyn std::fmt::Display| {
            Error::failed(format!("cannot read {}: {cause}", self.name_of(relative)))
        };

        let mut scan = Scan::default();
        let mut entries =
            walkdir::WalkDir::new(base).min_depth(1).max_depth(self.depth()).follow_links(true).into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let path = error.path().unwrap_or(base);
                    let relative = to_relative(path);
                    let subdirectory = to_directory_path(&relative);
                    let cause = error.io_error().map_or("a symbolic link forms a loop".to_owned(), ToString::to_string);
                    if path.is_dir() && self.visibility.is_visible(&subdirectory) {
                        return Err(build_error(&subdirectory, &cause));
                    }
                    // A broken link matters only if it has a name that would be read.
                    if path.symlink_metadata().is_ok() && self.selects(&relative) {
                        return Err(build_error(&relative, &cause));
                    }
                    continue;
                }
            };

            let relative = to_relative(entry.path());
            if entry.file_type().is_dir() {
                let subdirectory = to_directory_path(&relative);
                scan.tables.extend(Table::from_metadata_path(&subdirectory));
                if !self.visibility.is_visible(&subdirectory) {
                    entries.skip_current_dir();
                }
                continue;
            }

            scan.tables.extend(Table::from_metadata_path(&relative));
            if entry.file_type().is_file() && self.selects(&relative) {
                let metadata = entry.path().metadata().map_err(|error| build_error(&relative, &error))?;
                // An empty file with no extension is a marker, such as `SUCCESS`.
                if metadata.len() > 0 || self.glob.is_some() || !lacks_extension(&relative) {
                    scan.files
                        .insert(relative.clone(), build_local_file(self.name_of(&relative), entry.path(), &metadata));
                }
            }
        }
        Ok(scan)
    }

    pub(super) fn scan_bucket(&self, bucket: &Bucket, directory: &str) -> Result<Scan> {
        let to_relative = |key: &str| key.strip_prefix(directory).unwrap_or_default().to_owned();
        let listing = list_objects(bucket, directory, self.depth() > 1)?;

        for key in &listing.invalid_keys {
            if !key.ends_with('/') && self.selects(&to_relative(key)) {
                return Err(Error::failed(format!(
                    "cannot read {}/{}: its key has `//`, a `.` or `..` segment or a control character. \
                     Rename the object, or use a glob in `path` that does not match it",
                    bucket.url,
                    key.escape_debug()
                )));
            }
        }

        let mut scan = Scan::default();
        for subdirectory in &listing.directories {
            scan.tables.extend(Table::from_metadata_path(&to_relative(subdirectory)));
        }
        for object in listing.objects {
            let relative = to_relative(object.location.as_ref());
            scan.tables.extend(Table::from_metadata_path(&relative));
            // Consoles show a directory by an empty object of its name.
            if self.selects(&relative) && (object.size > 0 || Format::of(&relative).0.is_some()) {
                scan.files.insert(relative.clone(), build_remote_file(self.name_of(&relative), bucket, object));
            }
        }
        Ok(scan)
    }

    /// Returns the files that `scan_directory` finds in `directory`, without those that no run has published.
    pub(super) fn list_directory(
        &self,
        file_system: FileSystem,
        directory: &str,
        scan_directory: impl Fn() -> Result<Scan>,
        context: &Context,
    ) -> Result<Vec<InputFile>> {
        let mut attempt_count = 1;
        loop {
            let scan = scan_directory()?;
            check_outside_tables(&scan, file_system, directory, context)?;

            // The first pass loads the manifests, so that the second does not depend on the order of the files.
            let mut manifests = ManifestCache::default();
            for relative in scan.files.keys() {
                manifests.get_status(file_system, &format!("{directory}{relative}"))?;
            }

            let Some(missing_file) = self.find_missing_file(&scan, &manifests, file_system, directory) else {
                return drop_unpublished_files(scan, &mut manifests, file_system, directory, context);
            };
            if attempt_count == MAX_LISTING_ATTEMPTS {
                return Err(Error::failed(format!(
                    "{} is listed in _hakobu_manifest but does not exist. Restore it. If it was deleted on purpose, \
                     remove it from the manifest's `files`, as the next run that writes to the directory does",
                    self.name_of(&missing_file)
                )));
            }
            attempt_count += 1;
        }
    }

    /// Returns a selected file that a manifest lists and `scan` lacks, unless its whole partition has been deleted.
    fn find_missing_file(
        &self,
        scan: &Scan,
        manifests: &ManifestCache,
        file_system: FileSystem,
        directory: &str,
    ) -> Option<String> {
        let mut deleted_partition = None;
        for relative in &manifests.list_published_files(file_system, directory) {
            let partition = split_parent(relative).0;
            if scan.files.contains_key(relative) || !self.selects(relative) || deleted_partition == Some(partition) {
                continue;
            }
            if file_system.sample_entries(&format!("{directory}{partition}")).is_some() {
                return Some(relative.clone());
            }
            deleted_partition = Some(partition);
        }
        None
    }
}

/// Fails if a selected file belongs to a Delta Lake, Iceberg or Hudi table.
fn check_outside_tables(scan: &Scan, file_system: FileSystem, directory: &str, context: &Context) -> Result<()> {
    if scan.files.is_empty() {
        return Ok(());
    }

    let has_selected_file = |table: &&Table| scan.files.keys().any(|path| path.starts_with(&table.root_directory));
    let table = match scan.tables.iter().find(has_selected_file) {
        Some(table) => Some(table.clone().with_parent(directory)),
        None => Table::find_above(file_system, directory),
    };
    let Some(table) = table else {
        return Ok(());
    };

    let consequence = "Its files also hold deleted and uncommitted rows. \
                       Export it to plain Parquet with a program that supports the format";
    Err(table.build_error(file_system, consequence, context))
}

fn drop_unpublished_files(
    scan: Scan,
    manifests: &mut ManifestCache,
    file_system: FileSystem,
    directory: &str,
    context: &Context,
) -> Result<Vec<InputFile>> {
    let mut files = Vec::new();
    let mut unlisted_names = Vec::new();
    for (relative, file) in scan.files {
        match manifests.get_status(file_system, &format!("{directory}{relative}"))? {
            FileStatus::Published(_) | FileStatus::Foreign => files.push(file),
            FileStatus::Unlisted => unlisted_names.push(file.name),
            FileStatus::Pending => {}
        }
    }

    if let Some(first_name) = unlisted_names.first() {
        context.monitor.warn(&format!(
            "skipped {} file(s) that hakobu wrote but _hakobu_manifest does not list, such as {}. \
             To read such a file, rename it",
            unlisted_names.len(),
            redact_partition_values(first_name, context)
        ));
    }
    Ok(files)
}
