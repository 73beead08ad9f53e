//! The lines that earlier runs left in a rejects file.
//!
//! The file is published before the position is saved, so that no bad row is lost. A run that fails or is killed
//! between the two is repeated from the same position, and must not add the same lines again.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use hakobu_connectors::stored;
use hakobu_sql::Result;
use hakobu_sql::error::Doing;
use serde::Deserialize;
use serde_json::value::RawValue;

/// The lines that were written by runs which started from this run's position.
#[derive(Default)]
pub struct EarlierLines {
    count_by_fingerprint: HashMap<String, u64>,
}

/// The keys that identify a line. `line` is not one, since a database may return rows in another order.
#[derive(Deserialize)]
struct RejectLine<'a> {
    position: String,
    source: String,
    column: Option<String>,
    reason: String,
    #[serde(borrow)]
    row: &'a RawValue,
}

impl RejectLine<'_> {
    fn compute_fingerprint(&self) -> String {
        stored::fingerprint(&[&self.source, self.column.as_deref().unwrap_or_default(), &self.reason, self.row.get()])
    }
}

impl EarlierLines {
    /// Copies the file at `path` to `output`, and collects its lines that have `position_tag`.
    pub fn copy_file(path: &Path, position_tag: Option<&str>, output: &mut impl Write) -> Result<Self> {
        let describe_error = || format!("cannot read {}", path.display());
        let mut count_by_fingerprint = HashMap::new();

        for line in BufReader::new(File::open(path).doing(describe_error)?).split(b'\n') {
            let line = line.doing(describe_error)?;
            output.write_all(&line)?;
            output.write_all(b"\n")?;

            if let Ok(parsed) = serde_json::from_slice::<RejectLine>(&line)
                && Some(parsed.position.as_str()) == position_tag
            {
                *count_by_fingerprint.entry(parsed.compute_fingerprint()).or_default() += 1;
            }
        }
        Ok(Self { count_by_fingerprint })
    }

    /// Consumes one earlier line that equals `line`, and returns whether there was one.
    pub fn take_duplicate(&mut self, line: &str) -> bool {
        if self.count_by_fingerprint.is_empty() {
            return false;
        }
        let Ok(parsed) = serde_json::from_str::<RejectLine>(line) else { return false };
        let Some(count @ 1..) = self.count_by_fingerprint.get_mut(&parsed.compute_fingerprint()) else { return false };
        *count -= 1;
        true
    }
}
