//! The files that a source's `path` selects: one file, a glob or a folder.

mod scan;
mod visibility;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use object_store::ObjectMeta;

use self::visibility::Visibility;
use super::input::{Content, InputFile, local_stamp};
use super::location::resolve;
use super::{Bucket, Location, http};
use crate::file::folder::{FileStatus, ManifestCache};
use crate::file::format::{Format, Packing};
use crate::file::listing::{FileSystem, list_objects, parse_partition_values, split_parent};
use crate::file::options::StorageOptions;
use crate::{Context, network};

pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

pub struct Selection {
    /// What the user wrote, up to the folder that holds the first wildcard.
    prefix: String,
    base: Location,
    glob: Option<GlobMatcher>,
    /// The same path as one object's name, such as `report[1].csv`. If that exists, it is no glob.
    literal: Option<(String, String)>,
    format: Option<Format>,
    visibility: Visibility,
}

impl Selection {
    pub fn new(path: &str, format: Option<Format>, folder: &Path) -> Result<Self> {
        let whole = Location::new(path, folder)?;
        let is_literal = match &whole {
            Location::Local(local) => local.exists(),
            other => matches!(other, Location::Web(_)),
        };
        let Some(wildcard) = path.find(WILDCARDS).filter(|_| !is_literal) else {
            return Ok(Self { format, ..Self::for_directory(path, whole) });
        };
        let (prefix, pattern) = path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        let glob = glob
            .map_err(|error| Error::invalid(format!("`{path}` is not a valid glob: {}", error.kind())).about("path"))?;
        let base = Location::new(if prefix.is_empty() { "." } else { prefix }, folder)?;
        let literal = match whole {
            Location::Object { key, .. } if !key.contains('*') => Some((path.to_owned(), key)),
            _ => None,
        };
        let visibility = Visibility::for_glob(pattern);
        Ok(Self { prefix: prefix.to_owned(), base, glob: Some(glob.compile_matcher()), literal, format, visibility })
    }

    /// Selects the files below `location`. `path` is how the user wrote it, and is not taken for a glob.
    pub fn for_directory(path: &str, location: Location) -> Self {
        let visibility = Visibility::default();
        Self { prefix: path.to_owned(), base: location, glob: None, literal: None, format: None, visibility }
    }

    /// Whether a file at `location` would be read, were it there.
    pub fn would_read(&self, location: &Location) -> bool {
        let (base, file) = (self.base.canonical(), location.canonical());
        let below = file.strip_prefix(base.trim_end_matches('/')).and_then(|rest| rest.strip_prefix('/'));
        *location != Location::Standard && (base == file || below.is_some_and(|relative| self.selects(relative)))
    }

    fn selects(&self, relative: &str) -> bool {
        let is_match = match &self.glob {
            Some(glob) => glob.is_match(relative),
            None => self.has_extension(relative) || self.format.is_some() && lacks_extension(relative),
        };
        is_match && self.visibility.is_visible(relative)
    }

    /// Returns the names of the partition columns that the path spells out.
    pub fn list_path_columns(&self) -> Vec<String> {
        if matches!(self.base, Location::Web(_)) {
            return Vec::new();
        }
        parse_partition_values(&self.prefix).into_iter().map(|(name, _)| name).collect()
    }

    fn has_extension(&self, name: &str) -> bool {
        match (Format::of(name), self.format) {
            ((None, Some(Packing::Zip)), _) => true,
            ((Some(Format::Json), _), Some(Format::Jsonl)) => true,
            ((found, _), wanted) => found.is_some() && (wanted.is_none() || found == wanted),
        }
    }

    /// In path order, with each zip archive replaced by its members.
    pub fn list(&self, storage: &StorageOptions, context: &Context) -> Result<Vec<InputFile>> {
        let mut files = match &self.base {
            Location::Standard => vec![InputFile::spooled("standard input".to_owned(), std::io::stdin(), context)?],
            Location::Web(url) => {
                vec![InputFile::temporary(network::without_secrets(url), http::download(url, context)?)?]
            }
            Location::Local(path) => self.list_local(path, context)?,
            Location::Object { bucket, key } => self.list_bucket(&Bucket::connect(bucket, storage, context)?, key)?,
        };
        files.sort_by(|left, right| left.name.cmp(&right.name));
        let mut unzipped = Vec::with_capacity(files.len());
        for mut file in files {
            if !matches!(self.base, Location::Web(_)) {
                file.partition = parse_partition_values(&file.name);
            }
            if file.packing != Some(Packing::Zip) {
                unzipped.push(file);
                continue;
            }
            let mut members = file.members(context, |name| Visibility::default().is_visible(name))?;
            if members.iter().any(|member| self.has_extension(&member.name)) {
                members.retain(|member| self.has_extension(&member.name));
            }
            unzipped.append(&mut members);
        }
        Ok(unzipped)
    }

    /// How many levels of folders the selection reaches into.
    fn depth(&self) -> usize {
        match self.glob.as_ref().map(|glob| glob.glob().glob()) {
            Some(pattern) if !pattern.contains("**") => pattern.split('/').count(),
            _ => usize::MAX,
        }
    }

    fn list_local(&self, base: &Path, context: &Context) -> Result<Vec<InputFile>> {
        let unreadable = || format!("cannot read {}", self.prefix);
        let metadata = match base.metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.doing(unreadable)?,
        };
        if metadata.is_file() {
            let file = self.glob.is_none().then(|| build_local_file(self.prefix.clone(), base, &metadata));
            return Ok(Vec::from_iter(file));
        }
        if !metadata.is_dir() {
            let stream = std::fs::File::open(base).doing(unreadable)?;
            return Ok(vec![InputFile::spooled(self.prefix.clone(), stream, context)?]);
        }

        let base = resolve(base);
        let directory = to_directory_path(&base.to_string_lossy());
        self.list_directory(FileSystem::Local, &directory, || self.scan_local(&base), context)
    }

    fn list_bucket(&self, bucket: &Bucket, key: &str) -> Result<Vec<InputFile>> {
        if let Some((path, key)) = &self.literal
            && let Some(object) = bucket.head(key)?
        {
            return Ok(vec![build_remote_file(path.clone(), bucket, object)]);
        }
        let single =
            || Ok::<_, Error>(bucket.head(key)?.map(|object| build_remote_file(self.prefix.clone(), bucket, object)));
        let (may_be_single, has_format) = (!key.is_empty() && !key.ends_with('/'), Format::of(key) != (None, None));
        if may_be_single
            && (has_format || self.format.is_some())
            && let Some(file) = single()?.filter(|file| has_format || file.size > 0)
        {
            return Ok(vec![file]);
        }

        let directory = to_directory_path(key.trim_matches('/'));
        let scan = || self.scan_bucket(bucket, &directory);
        let mut files = self.list_directory(FileSystem::Bucket(bucket), &directory, scan, &bucket.context)?;
        if files.is_empty() && may_be_single {
            files.extend(single()?);
        }
        Ok(files)
    }

    /// Returns whether the path is a directory to which hakobu has published no rows, as opposed to a wrong path.
    pub fn is_empty_dataset(&self, storage: &StorageOptions, context: &Context) -> Result<bool> {
        let mut manifests = ManifestCache::default();
        match &self.base {
            Location::Local(path) if path.is_dir() => {
                manifests.is_empty_dataset(FileSystem::Local, &to_directory_path(&path.to_string_lossy()))
            }
            Location::Object { bucket, key } => {
                let bucket = Bucket::connect(bucket, storage, context)?;
                manifests.is_empty_dataset(FileSystem::Bucket(&bucket), &to_directory_path(key))
            }
            _ => Ok(false),
        }
    }

    /// Returns those of `relative_paths` that exist in the directory, whatever its manifest says.
    pub fn find_files(
        &self,
        relative_paths: &BTreeSet<String>,
        storage: &StorageOptions,
        context: &Context,
    ) -> Result<BTreeMap<String, InputFile>> {
        let mut files = BTreeMap::new();
        match &self.base {
            Location::Local(directory) => {
                for relative in relative_paths {
                    let path = directory.join(relative);
                    let name = self.name_of(relative);
                    let metadata = match path.metadata() {
                        Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                        other => other.doing(|| format!("cannot read {name}"))?,
                    };
                    files.insert(relative.clone(), build_local_file(name, &path, &metadata));
                }
            }
            Location::Object { bucket, key } if !relative_paths.is_empty() => {
                let bucket = Bucket::connect(bucket, storage, context)?;
                let mut objects: BTreeMap<String, ObjectMeta> = BTreeMap::new();
                for object in list_objects(&bucket, key, true)?.objects {
                    objects.insert(object.location.to_string(), object);
                }

                for relative in relative_paths {
                    // Some stores list a new object late, so its absence is confirmed with a request of its own.
                    let key = format!("{key}{relative}");
                    let object = match objects.remove(&key) {
                        Some(object) => Some(object),
                        None => bucket.head(&key)?,
                    };
                    if let Some(object) = object {
                        files.insert(relative.clone(), build_remote_file(self.name_of(relative), &bucket, object));
                    }
                }
            }
            _ => {}
        }
        Ok(files)
    }

    fn name_of(&self, relative: &str) -> String {
        let slash = if self.prefix.is_empty() || self.prefix.ends_with('/') { "" } else { "/" };
        format!("{}{slash}{relative}", self.prefix)
    }
}

impl InputFile {
    /// Returns what the manifest of the file's directory says about it.
    pub(in crate::file) fn get_status(&self, manifests: &mut ManifestCache) -> Result<FileStatus> {
        match &self.content {
            Content::Local(path) => manifests.get_status(FileSystem::Local, &path.to_string_lossy()),
            Content::Object(bucket, object) => {
                manifests.get_status(FileSystem::Bucket(bucket), object.location.as_ref())
            }
            _ => Ok(FileStatus::Foreign),
        }
    }
}

fn build_local_file(name: String, path: &Path, metadata: &Metadata) -> InputFile {
    InputFile::new(name, metadata.len(), local_stamp(metadata), Content::Local(path.to_owned()))
}

fn build_remote_file(name: String, bucket: &Bucket, object: ObjectMeta) -> InputFile {
    let version =
        object.e_tag.clone().unwrap_or_else(|| format!("{}:{}", object.size, object.last_modified.timestamp_micros()));
    InputFile::new(name, object.size, version, Content::Object(bucket.clone(), object))
}

/// Adds a trailing slash to a path that is not empty and has none.
fn to_directory_path(path: &str) -> String {
    if path.is_empty() || path.ends_with('/') { path.to_owned() } else { format!("{path}/") }
}

/// Returns whether the file name has no extension but that of a compression, as with Hive's `000000_0.gz`.
fn lacks_extension(path: &str) -> bool {
    let file_name = split_parent(path).1;
    file_name.matches('.').count() == usize::from(Format::of(file_name).1.is_some())
}
