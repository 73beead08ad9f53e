//! Lines of JSON to columns.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::Field;
use hakobu_sql::cpu::widened;
use hakobu_sql::json::scan::{self, Scanned};
use hakobu_sql::json::shapes::{Finder, find_all};
use hakobu_sql::kernel::as_text;
use hakobu_sql::text::{Padded, Span, views_where};
use hakobu_sql::{Checked, Error, Fault, Reason, Result, Type, cast, json, types};

use super::lines::{Keys, chunks, lines, members};
use crate::file::FileSourceOptions;
use crate::file::format::{Stretch, Stretches, Table};
use crate::file::storage::InputFile;
use crate::file::text::{Cut, MAX_BAD_ROWS, Remainder, TextChunk, decode_batches};
use crate::{BadRow, Chunks, Context, Decoded, Place, Rows, Wanted};

/// Short rows with many different keys would make a chunk's columns far larger than its text.
const MOST_CELLS: usize = 1 << 20;

pub struct JsonTable {
    file: InputFile,
    options: FileSourceOptions,
    fields: Arc<[Field]>,
    context: Context,
}

impl JsonTable {
    pub fn new(file: &InputFile, options: &FileSourceOptions, fields: &Arc<[Field]>, context: &Context) -> Self {
        Self { file: file.clone(), options: options.clone(), fields: fields.clone(), context: context.clone() }
    }
}

impl Table for JsonTable {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn size(&self) -> u64 {
        self.file.size
    }

    fn cut(&self, bytes: u64) -> Result<Option<Stretches>> {
        Ok(chunks(&self.file, &self.options, Place(0), None, &self.context)?.stretches(self.file.size, bytes))
    }

    fn read(&self, wanted: Wanted, start: Place, stretch: Option<Stretch>) -> Result<Chunks> {
        let mut keys = Keys::default();
        // A row that is set aside keeps its own text, so other keys need not be decoded for that.
        let needed: Vec<usize> = (0..self.fields.len()).filter(|column| wanted.needed[*column]).collect();
        needed.iter().for_each(|column| _ = keys.add(self.fields[*column].name().as_bytes().into()));
        let context = Context {
            chunk_bytes: self.context.chunk_bytes.min(MOST_CELLS * 16 / needed.len().max(1)),
            ..self.context.clone()
        };
        let decoder = Arc::new(Decoder {
            fields: self.fields.clone(),
            needed,
            keys,
            keeps_text: wanted.whole_rows,
            is_schema_sampled: context.glance,
        });
        Ok(Box::new(chunks(&self.file, &self.options, start, stretch, &context)?.map(move |text| {
            let (text, decoder) = (text?, decoder.clone());
            Ok(decode_batches(text, move |text, remainder| decoder.decode(text, remainder)))
        })))
    }
}

struct Decoder {
    fields: Arc<[Field]>,
    needed: Vec<usize>,
    /// The names of the needed columns come first.
    keys: Keys,
    keeps_text: bool,
    /// Whether the types of the columns were inferred from only the start of the input.
    is_schema_sampled: bool,
}

impl Decoder {
    fn decode(&self, mut chunk: TextChunk, remainder: &mut Option<Remainder>) -> Result<Decoded> {
        let mut text = chunk.take_decoded()?;
        let mut decoded = Decoded { progress: chunk.progress, ..Decoded::new(Rows::none()) };
        let mut lines: Vec<_> = lines(&text).collect();
        let mut cells = Cells::new(self, &lines, text.len());
        let faults = find_all(lines.len(), |row| Some(Padded::new(&text, lines[row].1.range())), &mut cells);
        if faults.len() > MAX_BAD_ROWS {
            let get_start = |(number, line): &(u64, Span)| Cut { bytes: line.start as usize, lines: *number };
            *remainder = Some(Remainder::new(&chunk, &text, lines.iter().step_by(MAX_BAD_ROWS).map(get_start)));
            return Ok(decoded);
        }

        let Cells { mut columns, mut rewritten, failure, .. } = cells;
        for (row, reason) in &faults {
            let (place, line) = (chunk.first.plus(lines[*row].0), lines[*row].1);
            if *reason == scan::TOO_DEEP {
                return Err(Error::failed(reason).at(chunk.inputs.describe(place)));
            }
            decoded.bad.push(BadRow::new(place, reason.clone()).with_text(text[line.range()].trim_ascii_end()));
        }
        failure.map_or(Ok(()), |reason| Err(Error::failed(reason).at(chunk.inputs.describe(chunk.first))))?;
        if !faults.is_empty() {
            remove_rows(&mut lines, &faults);
            columns.iter_mut().for_each(|(cells, _)| remove_rows(cells, &faults));
        }
        text.append(&mut rewritten);
        let buffer = chunk.checked(text)?;
        let places = lines.iter().map(|(number, _)| chunk.first.plus(*number).0).collect();
        let mut rows = Rows { columns: vec![Rows::unread(lines.len()); self.fields.len()], places };
        let mut misfits = Vec::new();
        for (column, (cells, _)) in self.needed.iter().zip(columns) {
            let field = &self.fields[*column];
            let nulls = NullBuffer::new(BooleanBuffer::collect_bool(cells.len(), |row| cells[row].end != 0));
            let texts = buffer.column(cells.into_iter(), Some(nulls).filter(|nulls| nulls.null_count() > 0))?;
            rows.columns[*column] = Arc::new(texts) as ArrayRef;
            if let Some(output) = Type::of(field).filter(|output| *output != Type::Json) {
                let checked = cast::kernel(&Type::String.field(""), output, &cast::Options::default())?
                    .apply(&rows.columns[*column])?;
                rows.columns[*column] = rows.checked(*column, field.name(), checked, &mut misfits);
            } else if let Some(inferred_type) = types::get_inferred_type(field) {
                let faults = self.find_inferred_type_faults(&rows.columns[*column], inferred_type)?;
                let checked = Checked { values: rows.columns[*column].clone(), faults };
                rows.columns[*column] = rows.checked(*column, field.name(), checked, &mut misfits);
            }
        }
        if let Some(misfit) = misfits.first() {
            return Err(Error::failed("the file changed while it was being read; run again")
                .about(crate::source::CHANGED)
                .at(chunk.inputs.describe(misfit.place)));
        }
        decoded.json = self.keeps_text.then(|| buffer.column(lines.iter().map(|(_, line)| *line), None)).transpose()?;
        Ok(Decoded { rows, ..decoded })
    }

    /// Returns the rows of `values`, which hold JSON, that are not numbers of `inferred_type`.
    fn find_inferred_type_faults(&self, values: &ArrayRef, inferred_type: Type) -> Result<Vec<Fault>> {
        // Inference has seen all digits unless it sampled the input, so the first byte of each value is enough.
        // Bit 6 of that byte is set in `t`, `f`, `[` and `{`.
        let non_numbers = views_where(as_text(values)?, |view| (view >> 32) as u8 == b'"' || view >> 32 & 0x40 != 0);
        if !self.is_schema_sampled && non_numbers.count_set_bits() == 0 {
            return Ok(Vec::new());
        }

        let parse = cast::kernel(&Type::String.field(""), inferred_type, &cast::Options::default())?;
        Ok(parse.apply(values)?.faults)
    }
}

/// `faults` ascend.
fn remove_rows<T>(values: &mut Vec<T>, faults: &[(usize, Reason)]) {
    let (mut faults, mut rows) = (faults.iter().peekable(), 0..);
    values.retain(|_| rows.next().is_some_and(|row| faults.next_if(|(faulty, _)| *faulty == row).is_none()));
}

/// The cells of one chunk, as spans of its text. The default span is a null.
struct Cells<'a> {
    keys: Keys,
    lines: &'a [(u64, Span)],
    /// With whether each column holds JSON.
    columns: Vec<(Vec<Span>, bool)>,
    /// The cells that differ from their value's text. They will follow the chunk's, which is `length` long.
    rewritten: Vec<u8>,
    length: usize,
    failure: Option<Reason>,
}

impl<'a> Cells<'a> {
    fn new(decoder: &Decoder, lines: &'a [(u64, Span)], length: usize) -> Self {
        let column = |column: &usize| {
            let field = &decoder.fields[*column];
            (vec![Span::default(); lines.len()], types::is_json(field) || types::get_inferred_type(field).is_some())
        };
        let columns = decoder.needed.iter().map(column).collect();
        Self { keys: decoder.keys.clone(), lines, columns, rewritten: Vec::new(), length, failure: None }
    }
}

impl Finder for Cells<'_> {
    fn enters_arrays(&self) -> bool {
        false
    }

    fn walk(&mut self, _: usize, line: Padded, values: &mut Vec<(usize, Span)>) -> Scanned<()> {
        members(line, &mut self.keys, usize::MAX, values).map(|()| values.retain(|(key, _)| *key < self.columns.len()))
    }

    #[inline]
    fn take<'a>(&mut self, column: usize, values: impl Iterator<Item = (usize, Padded<'a>, Span)>) {
        let Self { lines, columns, rewritten, length, failure, .. } = self;
        let (as_json, cells) = (columns[column].1, &mut columns[column].0[..]);
        widened(
            #[inline(always)]
            || {
                for (row, line, span) in values {
                    let (value, start) = (line.part(span.range()), (lines[row].1.start + span.start) as usize);
                    let rewritten_from = *length + rewritten.len();
                    cells[row] = match value.bytes() {
                        [] | [b'n', ..] => Span::default(),
                        [b'"', inside @ .., _] if !as_json && !json::has_escapes(value) => {
                            Span::new(start + 1, start + 1 + inside.len())
                        }
                        [b'"', ..] if !as_json => {
                            json::print_text(value, rewritten)
                                .unwrap_or_else(|reason| _ = failure.get_or_insert(reason));
                            Span::new(rewritten_from, *length + rewritten.len())
                        }
                        [b'[' | b'{', ..] if json::has_spaces(value) => {
                            json::print_compact(value, rewritten);
                            Span::new(rewritten_from, *length + rewritten.len())
                        }
                        whole => Span::new(start, start + whole.len()),
                    };
                }
            },
        );
    }
}
