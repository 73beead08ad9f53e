//! Which names a directory or glob skips: those that start with `.`, `_` or `~$`.

use globset::{Glob, GlobMatcher};

use crate::file::listing::split_partition_segment;

/// `~$` starts the lock file of an open workbook.
const HIDDEN_PREFIXES: [&str; 3] = [".", "_", "~$"];

#[derive(Default)]
pub struct Visibility {
    /// The segments of a glob that spell out a hidden prefix, and so select the hidden names that they match.
    explicit_segments: Vec<GlobMatcher>,
}

fn has_hidden_prefix(name: &str) -> bool {
    HIDDEN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

impl Visibility {
    pub fn for_glob(pattern: &str) -> Self {
        let mut explicit_segments = Vec::new();
        for segment in pattern.split('/') {
            let is_explicit = match segment.strip_prefix('{') {
                Some(alternatives) => alternatives.split(',').any(has_hidden_prefix),
                None => has_hidden_prefix(segment),
            };
            if is_explicit && let Ok(glob) = Glob::new(segment) {
                explicit_segments.push(glob.compile_matcher());
            }
        }
        Self { explicit_segments }
    }

    /// Returns whether every segment of `relative_path` is visible. A directory's path ends with a slash.
    pub fn is_visible(&self, relative_path: &str) -> bool {
        relative_path.split_inclusive('/').all(|segment| self.is_segment_visible(segment))
    }

    fn is_segment_visible(&self, segment: &str) -> bool {
        let name = segment.trim_end_matches('/');

        // A partition's directory starts with `_` or `.` if its column does.
        let is_partition = segment.ends_with('/') && split_partition_segment(name).is_some();
        if is_partition || !has_hidden_prefix(name) {
            return true;
        }

        let is_internal = name.starts_with("_hakobu") || name.starts_with(".hakobu");
        !is_internal && self.explicit_segments.iter().any(|glob| glob.is_match(name))
    }
}
