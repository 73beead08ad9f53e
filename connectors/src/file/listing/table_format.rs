//! Detects Delta Lake, Iceberg and Hudi tables, whose directories also hold deleted and uncommitted rows.

use hakobu_sql::Error;

use super::{FileSystem, redact_partition_values, split_parent, split_partition_segment};
use crate::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum TableFormat {
    Delta,
    Iceberg,
    Hudi,
}

impl TableFormat {
    const ALL: [Self; 3] = [Self::Delta, Self::Iceberg, Self::Hudi];

    fn get_name(self) -> &'static str {
        match self {
            Self::Delta => "Delta Lake",
            Self::Iceberg => "Apache Iceberg",
            Self::Hudi => "Apache Hudi",
        }
    }

    fn get_metadata_directory(self) -> &'static str {
        match self {
            Self::Delta => "_delta_log/",
            Self::Iceberg => "metadata/",
            Self::Hudi => ".hoodie/",
        }
    }

    /// Returns whether an entry of the metadata directory proves that there is a table.
    fn is_metadata_entry(self, name: &str) -> bool {
        // `metadata` is a common name, so Iceberg needs a file such as `v1.metadata.json` or `00001-….metadata.json`.
        let has_version = name.strip_prefix('v').unwrap_or(name).starts_with(|first: char| first.is_ascii_digit());
        self != Self::Iceberg || has_version && name.contains(".metadata.json") || name == "version-hint.text"
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Table {
    pub root_directory: String,
    format: TableFormat,
}

impl Table {
    /// Returns the table whose metadata includes `path`, which is a file or a directory with a trailing slash.
    pub fn from_metadata_path(path: &str) -> Option<Self> {
        let mut root_length = 0;
        for segment in path.split_inclusive('/') {
            let entry_name = &path[root_length + segment.len()..];
            for format in TableFormat::ALL {
                if segment == format.get_metadata_directory() && format.is_metadata_entry(entry_name) {
                    return Some(Self { root_directory: path[..root_length].to_owned(), format });
                }
            }
            root_length += segment.len();
        }
        None
    }

    /// Prepends `directory` to a root that is relative to it.
    pub fn with_parent(mut self, directory: &str) -> Self {
        self.root_directory.insert_str(0, directory);
        self
    }

    /// Returns the table whose root is `directory`.
    pub fn find_at(file_system: FileSystem, directory: &str) -> Option<Self> {
        for format in TableFormat::ALL {
            let Some(names) = file_system.sample_entries(&format!("{directory}{}", format.get_metadata_directory()))
            else {
                continue;
            };
            if format != TableFormat::Iceberg || names.iter().any(|name| format.is_metadata_entry(name)) {
                return Some(Self { root_directory: directory.to_owned(), format });
            }
        }
        None
    }

    /// Returns the table of which `directory` is a partition or the data directory.
    pub fn find_above(file_system: FileSystem, mut directory: &str) -> Option<Self> {
        loop {
            let (parent, name) = split_parent(directory);

            // Hudi's partitions may be plain dates, as in `2026/03/09`.
            let is_date_part = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
            if name != "data" && !is_date_part && split_partition_segment(name).is_none() {
                return None;
            }
            if let Some(table) = Self::find_at(file_system, parent) {
                return Some(table);
            }
            directory = parent;
        }
    }

    /// Returns an error that names the table, followed by `consequence`.
    pub fn build_error(&self, file_system: FileSystem, consequence: &str, context: &Context) -> Error {
        let root_directory = file_system.qualify_path(&self.root_directory);
        Error::failed(format!(
            "{} is a table in the {} format, which hakobu does not support. {consequence}",
            redact_partition_values(&root_directory, context),
            self.format.get_name()
        ))
    }
}
