//! What manifests tell a source about the files that it has listed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use hakobu_sql::Result;

use super::manifest::{MANIFEST, Manifest, PENDING, Pending};
use super::part::is_data_file_name;
use crate::file::listing::{FileSystem, split_parent, split_partition_segment};
use crate::stored;

/// The records of one directory. Both are empty if hakobu does not write to it.
struct DirectoryRecords {
    manifest: Option<Arc<Manifest>>,
    pending_files: HashSet<String>,
}

pub enum FileStatus {
    /// This manifest lists the file.
    Published(Arc<Manifest>),
    /// A run is adding or removing the file, or was killed while it did.
    Pending,
    /// The file has a name that hakobu generates, but the manifest of its directory does not list it.
    Unlisted,
    /// Another program wrote the file.
    Foreign,
}

/// Loads each directory's manifest once.
#[derive(Default)]
pub struct ManifestCache {
    /// By qualified path.
    directories: BTreeMap<String, DirectoryRecords>,
}

/// Returns the directories whose manifest could list the file at `path`, outermost first.
fn list_possible_roots(path: &str) -> Vec<&str> {
    let mut directory = split_parent(path).0;
    let mut roots = vec![directory];
    while split_partition_segment(split_parent(directory).1).is_some() {
        directory = split_parent(directory).0;
        roots.insert(0, directory);
    }
    roots
}

impl ManifestCache {
    fn load_records(&mut self, file_system: FileSystem, directory: &str) -> Result<&DirectoryRecords> {
        let qualified = file_system.qualify_path(directory);
        if !self.directories.contains_key(&qualified) {
            // A publish removes the pending list last, so in this order at least one of the two is found.
            let pending = file_system.read_file(&format!("{directory}{PENDING}"))?;
            let manifest = file_system.read_file(&format!("{directory}{MANIFEST}"))?;

            let mut records = DirectoryRecords { manifest: None, pending_files: HashSet::new() };
            if let Some(bytes) = pending {
                records
                    .pending_files
                    .extend(stored::decode::<Pending>(&bytes, &format!("{qualified}{PENDING}"))?.files);
            }
            if let Some(bytes) = manifest {
                records.manifest = Some(Arc::new(Manifest::parse_bytes(&bytes, &format!("{qualified}{MANIFEST}"))?));
            }
            self.directories.insert(qualified.clone(), records);
        }
        Ok(&self.directories[&qualified])
    }

    /// Returns whether hakobu has published a run to `directory` that left it with no files.
    pub fn is_empty_dataset(&mut self, file_system: FileSystem, directory: &str) -> Result<bool> {
        let manifest = self.load_records(file_system, directory)?.manifest.as_ref();
        Ok(manifest.is_some_and(|manifest| manifest.files.is_empty() && manifest.schema.is_some()))
    }

    /// Classifies the file at `path`. Only a name that hakobu generates causes a manifest to be loaded.
    pub fn get_status(&mut self, file_system: FileSystem, path: &str) -> Result<FileStatus> {
        let has_generated_name = is_data_file_name(split_parent(path).1);
        let mut status = FileStatus::Foreign;

        for root in list_possible_roots(path) {
            if !has_generated_name && !self.directories.contains_key(&file_system.qualify_path(root)) {
                continue;
            }

            let records = self.load_records(file_system, root)?;
            let name = &path[root.len()..];
            match &records.manifest {
                Some(manifest) if manifest.files.contains(name) => return Ok(FileStatus::Published(manifest.clone())),
                _ if records.pending_files.contains(name) => return Ok(FileStatus::Pending),
                Some(_) if has_generated_name => status = FileStatus::Unlisted,
                _ => {}
            }
        }
        Ok(status)
    }

    /// Returns the files below `directory` that the loaded manifests list, relative to `directory`.
    pub fn list_published_files(&self, file_system: FileSystem, directory: &str) -> BTreeSet<String> {
        let prefix = file_system.qualify_path(directory);
        let mut published = BTreeSet::new();
        for (root, records) in &self.directories {
            for name in records.manifest.iter().flat_map(|manifest| &manifest.files) {
                published.extend(format!("{root}{name}").strip_prefix(&prefix).map(str::to_owned));
            }
        }
        published
    }
}
