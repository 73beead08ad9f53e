//! Reads only the lines that were appended to a file since an incremental run read it.

use arrow::datatypes::{Field, SchemaRef};
use hakobu_sql::Result;

use super::FileSource;
use super::format::{Stretch, Table};
use super::source::Part;
use crate::context::Unit;
use crate::source::changed;
use crate::{Chunks, Decoded, Place, Source, Wanted};

impl FileSource {
    /// Returns this source without the rows in each file's `previous_line_count` leading lines.
    pub fn skip_previous_lines(mut self) -> Box<dyn Source> {
        if self.parts.iter().all(|part| part.file.previous_line_count == 0) {
            return Box::new(self);
        }

        for part in std::mem::take(&mut self.parts) {
            let table = Box::new(AppendedLines { table: part.table, line_count: part.file.previous_line_count });
            self.parts.push(Part { table, ..part });
        }
        Box::new(LocalOnlySource(self))
    }
}

/// A source that offers no splits, since an executor would read its files from their first line.
struct LocalOnlySource(FileSource);

impl Source for LocalOnlySource {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn size(&self) -> (Option<u64>, Unit) {
        self.0.size()
    }

    fn read(self: Box<Self>, scan_options: Wanted) -> Result<Chunks> {
        Box::new(self.0).read(scan_options)
    }
}

/// A file without the rows that start in its first `line_count` lines. The others keep their line numbers.
struct AppendedLines {
    table: Box<dyn Table>,
    line_count: u64,
}

impl Table for AppendedLines {
    fn fields(&self) -> &[Field] {
        self.table.fields()
    }

    fn size(&self) -> u64 {
        self.table.size()
    }

    fn read(&self, scan_options: Wanted, start: Place, range: Option<Stretch>) -> Result<Chunks> {
        let last_skipped = start.plus(self.line_count);
        let chunks = self.table.read(scan_options, start, range)?;
        Ok(changed(chunks, move |batch| Ok(skip_rows_up_to(batch, last_skipped))))
    }
}

fn skip_rows_up_to(mut batch: Decoded, last_skipped: Place) -> Decoded {
    let offset = batch.rows.places.partition_point(|location| *location <= last_skipped.0);
    let length = batch.rows.len() - offset;

    batch.rows = batch.rows.slice(offset, length);
    batch.json = batch.json.map(|json| json.slice(offset, length));
    batch.bad.retain(|bad| bad.place > last_skipped);
    // Blank rows have no location, so those of a batch that starts in the skipped lines count as skipped too.
    if offset > 0 {
        batch.blank = 0;
    }
    batch
}
