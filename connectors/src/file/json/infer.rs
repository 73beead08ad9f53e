//! The columns of JSON input: every key, with a type that holds all of its values.

use std::sync::Arc;

use arrow::datatypes::Field;
use hakobu_sql::cpu::widened;
use hakobu_sql::json::scan::Scanned;
use hakobu_sql::json::shapes::{Finder, find_all};
use hakobu_sql::number::Digits;
use hakobu_sql::text::{Padded, Span};
use hakobu_sql::{Error, Result, Type, types};

use super::lines::{Keys, chunks, lines, members};
use crate::context::Unit;
use crate::file::columns::{MOST_COLUMNS, too_many_columns};
use crate::file::storage::InputFile;
use crate::file::text::TextChunk;
use crate::file::{FileSourceOptions, Format};
use crate::rows::Counting;
use crate::{Context, Hints, Inputs, parallel};

const GLANCE_CHUNKS: usize = 16;

/// The kinds of value that a key has had.
#[derive(Clone, Copy, Default)]
struct Kinds {
    text: bool,
    flag: bool,
    nested: bool,
    numbers: Option<Digits>,
}

impl Kinds {
    #[inline(always)]
    fn note(&mut self, value: Padded) {
        match value.bytes().first() {
            Some(b'n') | None => {}
            Some(b'"') => self.text = true,
            Some(b't' | b'f') => self.flag = true,
            Some(b'[' | b'{') => self.nested = true,
            Some(_) => self.numbers = Some(self.numbers.unwrap_or_default().or(Digits::of(value))),
        }
    }

    fn merge(&mut self, other: Self) {
        let numbers = self.numbers.into_iter().chain(other.numbers).reduce(Digits::or);
        *self = Self {
            text: self.text | other.text,
            flag: self.flag | other.flag,
            nested: self.nested | other.nested,
            numbers,
        };
    }

    /// Creates the column for a key. Numbers keep their text unless they are all plain integers.
    fn create_field(self, name: String) -> Field {
        let column_type = self.to_type();
        if column_type.is_number() && self.numbers.is_some_and(|digits| !digits.preserves_text()) {
            return types::create_inferred_field(name, column_type);
        }
        column_type.field(name)
    }

    fn to_type(self) -> Type {
        match (self.text, self.flag, self.nested, self.numbers) {
            (_, false, false, None) => Type::String,
            (false, true, false, None) => Type::Boolean,
            (false, false, false, Some(digits)) => digits.exact_type().unwrap_or(Type::Json),
            _ => Type::Json,
        }
    }
}

#[derive(Default)]
struct Survey {
    keys: Keys,
    kinds: Vec<Kinds>,
    first_fault: Option<Error>,
    /// The row that had a key too many.
    overflowed_in: Option<usize>,
    progress: u64,
}

impl Finder for Survey {
    fn enters_arrays(&self) -> bool {
        false
    }

    fn walk(&mut self, row: usize, line: Padded, values: &mut Vec<(usize, Span)>) -> Scanned<()> {
        let known = self.keys.known.len();
        // A bad row adds no columns.
        members(line, &mut self.keys, MOST_COLUMNS, values).inspect_err(|_| self.keys.truncate(known))?;
        self.overflowed_in = self.overflowed_in.or((self.keys.known.len() > MOST_COLUMNS).then_some(row));
        self.kinds.resize(self.keys.known.len(), Kinds::default());
        Ok(())
    }

    #[inline]
    fn take<'a>(&mut self, column: usize, values: impl Iterator<Item = (usize, Padded<'a>, Span)>) {
        let mut kinds = self.kinds[column];
        widened(
            #[inline(always)]
            || {
                for (_, line, value) in values {
                    kinds.note(line.part(value.range()));
                }
            },
        );
        self.kinds[column] = kinds;
    }
}

impl Survey {
    fn of(mut chunk: TextChunk) -> Result<Self> {
        let text = chunk.take_decoded()?;
        let buffer = chunk.checked(text)?;
        let mut survey = Self { progress: chunk.progress, ..Self::default() };
        let lines: Vec<_> = lines(buffer.bytes()).collect();
        let faults = find_all(lines.len(), |row| Some(Padded::new(buffer.padded(), lines[row].1.range())), &mut survey);
        let place = |row: usize| chunk.inputs.describe(chunk.first.plus(lines[row].0));
        if let Some(row) = survey.overflowed_in {
            return Err(too_many_columns().at(place(row)));
        }
        survey.first_fault = faults.into_iter().next().map(|(row, reason)| Error::failed(reason).at(place(row)));
        Ok(survey)
    }

    fn merge(&mut self, other: Self) {
        for (key, kinds) in other.keys.known.iter().zip(other.kinds) {
            let column = self.keys.add(key[..].into());
            self.kinds.resize(self.keys.known.len(), Kinds::default());
            self.kinds[column].merge(kinds);
        }
        self.first_fault = self.first_fault.take().or(other.first_fault);
    }

    /// The columns of a leading `columns` step, if this first chunk shows that the rest cannot change how they are read:
    /// each key is there as it is spelled, and one that is to be `json` is not just text that holds JSON.
    fn fields_for(&self, typed: &[(String, Type)], reads_commas: bool) -> Option<Vec<Field>> {
        let mut fields: Vec<Field> = Vec::new();
        for (name, wanted) in typed {
            let kinds = self.kinds[self.keys.known.get_index_of(name.as_bytes())?];
            if *wanted == Type::Json && !kinds.nested {
                return None;
            }
            // As text, the number 1.5 could be misread under a decimal comma.
            let as_json = kinds.nested || reads_commas && wanted.is_number();
            if !fields.iter().any(|field| field.name() == name) {
                fields.push(if as_json { Type::Json } else { Type::String }.field(name));
            } else if as_json {
                fields
                    .iter_mut()
                    .filter(|field| field.name() == name)
                    .for_each(|field| *field = Type::Json.field(name));
            }
        }
        Some(fields)
    }
}

/// Reads all of `files`, unless the pipeline's first step makes that needless.
pub fn find_columns(
    files: &[InputFile],
    options: &FileSourceOptions,
    hints: &Hints,
    context: &Context,
) -> Result<Arc<[Field]>> {
    if files.is_empty() {
        return Ok(Arc::new([]));
    }
    let all_chunks = || {
        let (options, context) = (options.clone(), Context { inputs: Inputs::default(), ..context.clone() });
        Vec::from(files).into_iter().flat_map(move |file| {
            let start = context
                .inputs
                .add(&file.name, if file.format == Some(Format::Json) { Counting::Rows } else { Counting::Lines });
            let (chunks, failure) = chunks(&file, &options, start, None, &context)
                .map_or_else(|error| (None, Some(Err(error))), |chunks| (Some(chunks), None));
            chunks.into_iter().flatten().chain(failure)
        })
    };
    if let Some(typed) = &hints.typed
        && let Some(first) = all_chunks().next()
        && let Some(fields) = Survey::of(first?)?.fields_for(typed, hints.reads_commas)
    {
        return Ok(fields.into());
    }
    context.monitor.stage("finding columns", Some(files.iter().map(|file| file.size).sum()), Unit::Bytes);
    let mut all = Survey::default();
    for survey in parallel::in_order(
        context,
        context.threads,
        all_chunks().take(if context.glance { GLANCE_CHUNKS } else { usize::MAX }),
        |chunk, emit| emit(Survey::of(chunk)?),
    )? {
        let survey = survey?;
        context.monitor.advance(survey.progress);
        all.merge(survey);
        if all.kinds.len() > MOST_COLUMNS {
            return Err(too_many_columns().at(&files[0].name));
        }
    }
    match all.first_fault {
        Some(fault) if all.kinds.is_empty() => Err(fault),
        _ => Ok(all
            .keys
            .known
            .iter()
            .zip(all.kinds)
            .map(|(key, kinds)| kinds.create_field(String::from_utf8_lossy(key).into_owned()))
            .collect()),
    }
}
