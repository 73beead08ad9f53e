//! CSV text to columns of views into that text.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::Field;
use hakobu_sql::cpu::widened;
use hakobu_sql::{Error, Result, Type};

use super::cells::Cells;
use super::header::{Header, Search};
use super::tokens::Record;
use super::{Dialect, Tokens};
use crate::file::Format;
use crate::file::format::{Stretch, Stretches, Table};
use crate::file::options::FileSourceOptions;
use crate::file::storage::InputFile;
use crate::file::text::{
    Cut, Encoding, MAX_BAD_ROWS, Remainder, Splitter, TextChunk, TextStream, count_lines, decode_batches,
};
use crate::options::listed;
use crate::{BadRow, Chunks, Context, Decoded, Hints, Place, Rows, Wanted};

/// A chunk should hold enough rows that the cost for each column does not show.
const CHUNK_SHARE_OF_A_COLUMN: usize = 12;
const MOST_CHUNK_GROWTH: usize = 4;
/// The most cells in a batch of a sheet's rows. Those omit their trailing empty cells, so their text does not bound this.
const MAX_PADDED_CELLS: usize = 1 << 20;

pub struct CsvTable {
    file: InputFile,
    encoding: Option<Encoding>,
    fields: Vec<Field>,
    layout: Arc<Layout>,
    /// What the header was found in, where starting again would repeat slow unpacking.
    begun: Mutex<Option<TextStream>>,
    context: Context,
}

struct Layout {
    header: Header,
    null_values: Vec<Vec<u8>>,
    /// A sheet's rows leave out their last empty cells.
    pads_rows: bool,
    /// A blank line is a row in a partition, and in a file that a manifest lists. Other one-column files may end in stray ones.
    ignores_last_blanks: bool,
}

impl CsvTable {
    /// `sheet_width` is given for text that was made from a sheet. A file that `is_alone` in its source may be kept open.
    pub fn open(
        file: InputFile,
        options: &FileSourceOptions,
        sheet_width: Option<usize>,
        is_alone: bool,
        hints: &Hints,
        context: &Context,
    ) -> Result<Option<Self>> {
        let given = |option: Option<crate::file::options::Character>| option.and_then(|character| character.0);
        let delimiter = given(options.delimiter).or((file.format == Some(Format::Tsv)).then_some(b'\t'));
        let quote = options.quote.map_or(Some(b'"'), |quote| quote.0);
        let escape = given(options.escape).filter(|escape| Some(*escape) != quote);
        let (dialect, encoding) = match sheet_width {
            Some(_) => (Dialect { counts_quoted_lines: false, ..Dialect::new(b',') }, None),
            None => (
                Dialect { quote, escape, comment: given(options.comment), ..Dialect::new(delimiter.unwrap_or(b',')) },
                options.encoding,
            ),
        };
        if [dialect.quote, dialect.escape, dialect.comment].contains(&Some(dialect.delimiter)) {
            return Err(
                Error::invalid("`delimiter` must differ from `quote`, `escape` and `comment`").about("delimiter")
            );
        }
        let delimiter_known = delimiter.is_some() || sheet_width.is_some();
        let search =
            Search { name: &file.name, options, dialect, delimiter_known, width: sheet_width.unwrap_or(0), hints };
        let Some((header, stream)) = search.run(TextStream::open(&file, encoding, &[], context)?)? else {
            return Ok(None);
        };
        let begun = Mutex::new(stream.filter(|stream| is_alone && file.packing.is_some() && stream.encoding.is_utf8()));
        if header.title_lines > 0 {
            context.note(format!("{}: skipped {} line(s) above the header", file.name, header.title_lines));
        }
        let fields = header.names.iter().map(|name| Type::String.field(name)).collect();
        let null_values = listed(&options.null_values).iter().map(|text| text.clone().into_bytes()).collect();
        let ignores_last_blanks = header.names.len() == 1 && file.partition.is_empty() && file.manifest.is_none();
        let layout = Arc::new(Layout { header, null_values, pads_rows: sheet_width.is_some(), ignores_last_blanks });
        Ok(Some(Self { file, encoding, fields, layout, begun, context: context.clone() }))
    }

    fn splitter(&self, start: Place, stretch: Option<Stretch>) -> Result<Splitter<impl FnMut(&[u8]) -> Cut + use<>>> {
        let (dialect, width) = (self.layout.header.dialect, self.fields.len());
        let begun = self.begun.lock().unwrap_or_else(PoisonError::into_inner).take();
        let stream = begun
            .map_or_else(|| TextStream::open(&self.file, self.encoding, &dialect.markers(), &self.context), Ok)?
            .within(stretch, &self.file, &self.context)?;
        let chunk_bytes =
            self.context.chunk_bytes * width.div_ceil(CHUNK_SHARE_OF_A_COLUMN).clamp(1, MOST_CHUNK_GROWTH);
        let chunk_bytes =
            if self.file.has_ranges() { chunk_bytes.min(self.file.size as usize + 1) } else { chunk_bytes };
        let mut lines_to_skip = self.layout.header.lines.saturating_sub(stream.lines_before);
        let find_cut = move |text: &[u8]| {
            // A title need not be valid CSV, so the lines above the first row are cut off by themselves.
            if lines_to_skip > 0 {
                let cut = leading_lines(&dialect, text, lines_to_skip);
                lines_to_skip -= cut.lines;
                return cut;
            }
            let cut = dialect.last_cut(text);
            if width == 1 { before_blank_lines(text, cut) } else { cut }
        };
        Ok(Splitter::new(stream, start.plus(1), chunk_bytes, &self.context.inputs, find_cut))
    }
}

impl Table for CsvTable {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn size(&self) -> u64 {
        self.file.size
    }

    fn cut(&self, bytes: u64) -> Result<Option<Stretches>> {
        Ok(self.splitter(Place(0), None)?.stretches(self.file.size, bytes))
    }

    fn read(&self, wanted: Wanted, start: Place, stretch: Option<Stretch>) -> Result<Chunks> {
        let (layout, wanted) = (self.layout.clone(), Arc::new(wanted));
        Ok(Box::new(self.splitter(start, stretch)?.map(move |text| {
            let (layout, wanted) = (layout.clone(), wanted.clone());
            Ok(decode_batches(text?, move |text, remainder| layout.decode(text, &wanted, remainder)))
        })))
    }
}

/// Up to `most` whole lines.
fn leading_lines(dialect: &Dialect, text: &[u8], most: u64) -> Cut {
    let cut = |(line, bytes)| Cut { bytes, lines: line as u64 + 1 };
    if !dialect.counts_quoted_lines {
        let records = Tokens::new(dialect, text).records;
        return records
            .iter()
            .skip(1)
            .map(|record| record.span.start as usize)
            .take(most as usize)
            .enumerate()
            .next_back()
            .map(cut)
            .unwrap_or_default();
    }
    let ends = memchr::memchr2_iter(b'\n', b'\r', text).filter(|at| !text[*at..].starts_with(b"\r\n"));
    ends.map(|at| at + 1).take(most as usize).enumerate().last().map(cut).unwrap_or_default()
}

/// In a file of one column, a blank line is a null only if a value follows, so a chunk must not end with one.
fn before_blank_lines(text: &[u8], cut: Cut) -> Cut {
    let Some(last) = text[..cut.bytes].iter().rposition(|byte| !matches!(byte, b'\n' | b'\r')) else {
        return Cut::default();
    };
    let bytes = last + 2 + usize::from(text[last + 1..].starts_with(b"\r\n"));
    Cut { bytes, lines: cut.lines - count_lines(&text[bytes..cut.bytes]) }
}

impl Layout {
    /// Decodes one batch from the start of `chunk`, and sets `remainder` if some records do not fit in it.
    fn decode(&self, mut chunk: TextChunk, wanted: &Wanted, remainder: &mut Option<Remainder>) -> Result<Decoded> {
        if let Some(to_skip @ 1..) = self.header.lines.checked_sub(chunk.first.line() - 1) {
            let skipped = leading_lines(&self.header.dialect, &chunk.bytes, to_skip);
            chunk.bytes.drain(..if skipped.lines < to_skip { chunk.bytes.len() } else { skipped.bytes });
            chunk.first = chunk.first.plus(skipped.lines);
        }
        let mut text = chunk.take_decoded()?;
        if self.ignores_last_blanks && chunk.is_last {
            text.truncate(text.iter().rposition(|byte| !matches!(byte, b'\n' | b'\r')).map_or(0, |last| last + 1));
        }
        let mut tokens = Tokens::new(&self.header.dialect, &text);
        let mut decoded = Decoded { progress: chunk.progress, ..Decoded::new(Rows::none()) };
        let records = self.sort_records(&mut tokens, &text, &chunk, &mut decoded)?;
        if !tokens.records.is_empty() {
            let records_per_batch = MAX_BAD_ROWS.min(self.get_max_batch_records());
            let get_start = |record: &Record| Cut { bytes: record.span.start as usize, lines: record.line.into() };
            let starts = tokens.records.iter().step_by(records_per_batch).map(get_start);
            *remainder = Some(Remainder::new(&chunk, &text, starts));
        }
        let columns: Vec<usize> = (0..self.header.names.len()).filter(|column| wanted.decodes(*column)).collect();
        let cells = Cells {
            tokens: &tokens,
            text: &chunk.checked(text)?,
            records: &records,
            columns: &columns,
            null_values: &self.null_values,
            is_ragged: self.pads_rows,
        };
        let cells = widened(
            #[inline(always)]
            || cells.into_columns(),
        );
        let mut all = vec![Rows::unread(records.len()); self.header.names.len()];
        for (column, texts) in columns.iter().zip(cells?) {
            all[*column] = Arc::new(texts);
        }
        let places = records.iter().map(|record| chunk.first.0 + u64::from(record.line)).collect();
        decoded.rows = Rows { columns: all, places };
        Ok(decoded)
    }

    fn get_max_batch_records(&self) -> usize {
        if self.pads_rows { MAX_PADDED_CELLS / self.header.names.len().max(1) } else { usize::MAX }
    }

    /// Returns the records that are rows, and notes the blank and the bad ones in `decoded`.
    /// The records that exceed the limits of one batch stay in `tokens.records`.
    fn sort_records(
        &self,
        tokens: &mut Tokens,
        text: &[u8],
        chunk: &TextChunk,
        decoded: &mut Decoded,
    ) -> Result<Vec<Record>> {
        let (width, dialect) = (self.header.names.len(), &self.header.dialect);
        let mut records = std::mem::take(&mut tokens.records);
        let never_closed = |record: &Record, cell: usize| {
            let before = &text[record.span.start as usize..tokens.raw_cell(record, cell).start as usize];
            let place = chunk.inputs.describe(chunk.first.plus(u64::from(record.line) + count_lines(before)));
            Error::failed(format!(
                "{place}: a quote opens here and is not closed where its cell ends. Mend it, or set `quote` or `escape`"
            ))
        };
        let mut failure =
            records.last().filter(|_| tokens.unclosed).map(|record| never_closed(record, record.cells as usize - 1));
        let is_odd = |record: &Record| (record.cells as usize != width) | (record.span.range().len() < width);
        if dialect.comment.is_none()
            && !tokens.has_malformed_cells()
            && !records.iter().fold(false, |any, record| any | is_odd(record))
        {
            return failure.map_or(Ok(records), Err);
        }
        let mut ran_on = None;
        let mut excess_records = records.split_off(records.len().min(self.get_max_batch_records()));
        let mut deferred_records = Vec::new();
        records.retain(|record| {
            if decoded.bad.len() == MAX_BAD_ROWS {
                deferred_records.push(*record);
                return false;
            }
            let (bytes, cells) = (&text[record.span.range()], record.cells as usize);
            if dialect.comment.is_some() && bytes.first() == dialect.comment.as_ref() || cells == 1 && width > 1 && bytes.trim_ascii().is_empty() {
                return false;
            }
            if cells > 1 && bytes.len() == cells - 1 {
                decoded.blank += 1;
                return false;
            }
            let place = chunk.first.plus(record.line.into());
            let bad = match tokens.malformed_cell(record) {
                None if cells == width || self.pads_rows && cells < width => return true,
                None => {
                    let remedy = if cells > width { "quote cells that hold the delimiter" } else { "look for a missing cell or a stray line break" };
                    BadRow::new(place, format!("has {cells} cell{} where the header has {width}; {remedy}, or check `delimiter` and `skip_rows`", if cells == 1 { "" } else { "s" }))
                }
                Some(cell) => {
                    // Such a cell has swallowed the lines up to some later quote.
                    if ran_on.is_none() && count_lines(&text[tokens.raw_cell(record, cell).range()]) > 0 {
                        ran_on = Some(never_closed(record, cell));
                    }
                    let bad = BadRow::new(place, "text follows a closing quote; double the quotes inside a cell, or set `escape`");
                    self.header.names.get(cell).map_or(bad.clone(), |name| bad.in_column(name))
                }
            };
            decoded.bad.push(bad.with_text(bytes));
            false
        });
        deferred_records.append(&mut excess_records);
        tokens.records = deferred_records;
        failure = ran_on.or(failure);
        failure.map_or(Ok(records), Err)
    }
}
