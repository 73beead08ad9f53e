//! Inspects directories on disk and in buckets, and the `name=value` segments of their paths.

mod objects;
mod table_format;

use std::borrow::Cow;
use std::path::Path;

use hakobu_sql::{Error, Result};
use object_store::ObjectStoreExt;
use object_store::list::PaginatedListOptions;
use percent_encoding::percent_decode_str;

pub use self::objects::list_objects;
pub use self::table_format::Table;
use super::storage::{Bucket, NULL_PARTITION};
use crate::{Context, network, stored};

/// Where a path is resolved. A directory's path ends with `/`, except that of a bucket's root, which is empty.
#[derive(Clone, Copy)]
pub enum FileSystem<'a> {
    Local,
    Bucket(&'a Bucket),
}

impl FileSystem<'_> {
    /// Returns a path or URL that is unique across file systems.
    pub fn qualify_path(self, path: &str) -> String {
        match self {
            Self::Local => path.to_owned(),
            Self::Bucket(bucket) => format!("{}/{path}", bucket.url),
        }
    }

    /// Reads a small file. Returns `None` if it does not exist, or if the credentials of a bucket do not cover it,
    /// as when they are limited to one partition's prefix.
    pub fn read_file(self, path: &str) -> Result<Option<Vec<u8>>> {
        use object_store::Error::{NotFound, PermissionDenied};

        let Self::Bucket(bucket) = self else {
            return stored::read_if_present(Path::new(path));
        };

        let key = bucket.path(path)?;
        match network::wait(&bucket.context, async { bucket.store.get(&key).await?.bytes().await })? {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(NotFound { .. } | PermissionDenied { .. }) => Ok(None),
            Err(error) => Err(bucket.failure("read", path, &error)),
        }
    }

    /// Returns the names of the first entries of `directory`, or `None` if it does not exist or cannot be listed.
    pub fn sample_entries(self, directory: &str) -> Option<Vec<String>> {
        const MAX_ENTRIES: usize = 1000;

        let Self::Bucket(bucket) = self else {
            let entries = std::fs::read_dir(directory).ok()?.flatten().take(MAX_ENTRIES);
            return Some(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect());
        };

        let request = bucket.store.list_paginated(Some(directory), PaginatedListOptions::default());
        let objects = bucket.wait("list", directory, request).ok()?.result.objects;
        let names: Vec<String> =
            objects.iter().filter_map(|object| object.location.filename()).map(str::to_owned).collect();
        (!names.is_empty()).then_some(names)
    }
}

/// Splits `path` into its parent directory and its last segment, which has no slash.
pub fn split_parent(path: &str) -> (&str, &str) {
    let path = path.strip_suffix('/').unwrap_or(path);
    path.split_at(path.rfind('/').map_or(0, |slash_index| slash_index + 1))
}

/// Splits a Hive partition segment into its escaped name and value.
pub fn split_partition_segment(segment: &str) -> Option<(&str, &str)> {
    segment.split_once('=').filter(|(name, _)| !name.is_empty())
}

/// Returns the column name and value of each `name=value` directory in `path`. The innermost of two equal names wins.
pub fn parse_partition_values(path: &str) -> Vec<(String, Option<String>)> {
    let decode = |text| percent_decode_str(text).decode_utf8().map_or_else(|_| str::to_owned(text), String::from);
    let directories = path.rsplit_once('/').map_or("", |(directories, _)| directories);

    let mut values: Vec<(String, Option<String>)> = Vec::new();
    for (name, value) in directories.split('/').filter_map(split_partition_segment) {
        let name = decode(name);
        values.retain(|(outer_name, _)| outer_name.to_lowercase() != name.to_lowercase());
        values.push((name, (value != NULL_PARTITION).then(|| decode(value))));
    }
    values
}

/// Returns `path` for a message. Partition values are cell values, so a pipeline that masks gets `name=***`.
pub fn redact_partition_values<'a>(path: &'a str, context: &Context) -> Cow<'a, str> {
    if !context.masks_values || !path.contains('=') {
        return path.into();
    }

    let mut redacted = String::new();
    for segment in path.split_inclusive('/') {
        match split_partition_segment(segment) {
            Some((name, value)) if value.ends_with('/') => redacted.extend([name, "=***/"]),
            _ => redacted.push_str(segment),
        }
    }
    redacted.into()
}

/// Applies [`redact_partition_values`] to the paths in an error that arose from listing or opening files.
pub fn redact_error_paths(error: Error, context: &Context) -> Error {
    let message = error.clone().without_data().to_string();
    let redacted = redact_partition_values(&message, context);
    if redacted == message { error } else { Error::new(error.kind(), redacted) }
}
