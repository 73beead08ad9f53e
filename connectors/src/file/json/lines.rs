//! A JSON file as chunks of lines, and each line as the members of an object.

use hakobu_sql::json::scan::{Key, Scanned, Scanner};
use hakobu_sql::text::{Padded, Span};
use hakobu_sql::{Reason, Result};

use super::array::ArrayAsLines;
use crate::file::format::Stretch;
use crate::file::storage::InputFile;
use crate::file::text::{Cut, Splitter, TextStream, count_lines};
use crate::file::{FileSourceOptions, Format};
use crate::{Context, Place};

pub fn chunks(
    file: &InputFile,
    options: &FileSourceOptions,
    start: Place,
    stretch: Option<Stretch>,
    context: &Context,
) -> Result<Splitter<impl FnMut(&[u8]) -> Cut + use<>>> {
    let is_array = file.format == Some(Format::Json);
    let mut stream = TextStream::open(file, options.encoding, if is_array { b"\\" } else { b"" }, context)?
        .within(stretch, file, context)?;
    if is_array {
        stream.offset = None;
        stream.reader = Box::new(ArrayAsLines::new(stream.reader, options.root.as_deref())?);
    }
    let chunk_bytes =
        if file.has_ranges() { context.chunk_bytes.min(file.size as usize + 1) } else { context.chunk_bytes };
    Ok(Splitter::new(stream, start.plus(1), chunk_bytes, &context.inputs, |text: &[u8]| {
        let Some(last) = memchr::memrchr2(b'\n', b'\r', text) else { return Cut::default() };
        Cut { bytes: last + 1, lines: count_lines(&text[..=last]) }
    }))
}

/// Each line that is not blank: how many come before it, and where it is.
pub fn lines(text: &[u8]) -> impl Iterator<Item = (u64, Span)> {
    let ends =
        memchr::memchr2_iter(b'\n', b'\r', text).filter(|at| !text[*at..].starts_with(b"\r\n")).chain([text.len()]);
    let mut start = 0;
    let spans = ends.map(move |end| Span::new(std::mem::replace(&mut start, end + 1), end));
    (0..).zip(spans).filter(|(_, span)| !text[span.range()].trim_ascii_start().is_empty())
}

/// Checks a line, and lists each key and where its value is. New keys are added while there is `room`.
pub fn members(line: Padded, keys: &mut Keys, room: usize, values: &mut Vec<(usize, Span)>) -> Scanned<()> {
    if !line.bytes().trim_ascii_start().starts_with(b"{") {
        return Err(Reason::Borrowed(
            "not a JSON object. Each row must be one object; for a file that is one array, set `format: json`",
        ));
    }
    Scanner::whole(line, |scanner| {
        let (mut first, mut spelled) = (true, Vec::new());
        scanner.peek().filter(|byte| *byte == b'{')?;
        while scanner.goes_on(std::mem::take(&mut first), b'}')? {
            let column = match keys.pass_expected(scanner) {
                None => {
                    let key = scanner.key(&mut spelled)?;
                    (keys.known.len() <= room).then(|| keys.add(key))
                }
                expected => expected,
            };
            let value = scanner.skip()?;
            values.extend(column.map(|column| (column, value)));
        }
        Some(())
    })
}

/// Finds keys by number. Rows mostly have theirs in the same order, so the one that came next last time is tried first.
#[derive(Clone, Default)]
pub struct Keys {
    pub known: indexmap::IndexSet<Box<[u8]>, foldhash::fast::RandomState>,
    /// Each known key, and the one that followed it.
    chain: Vec<(Key, usize)>,
    last: usize,
}

impl Keys {
    /// Steps past the key that came next last time, if it does again.
    #[inline(always)]
    fn pass_expected(&mut self, scanner: &mut Scanner) -> Option<usize> {
        let guess = self.chain.get(self.last)?.1;
        scanner.pass_key(&self.chain.get(guess)?.0).then(|| self.last = guess).map(|()| guess)
    }

    /// Gives a key that is new the next number.
    #[inline(always)]
    pub fn add(&mut self, key: Padded) -> usize {
        let guess = self.chain.get(self.last).map_or(0, |(_, next)| *next);
        self.last = if self.chain.get(guess).is_some_and(|(known, _)| known.is(key)) {
            guess
        } else {
            self.look_up(key.bytes())
        };
        self.last
    }

    fn look_up(&mut self, key: &[u8]) -> usize {
        let index = self.known.get_index_of(key).unwrap_or_else(|| {
            self.chain.push((Key::new(key), 0));
            self.known.insert_full(key.into()).0
        });
        if let Some((_, next)) = self.chain.get_mut(self.last) {
            *next = index;
        }
        index
    }

    pub fn truncate(&mut self, count: usize) {
        self.known.truncate(count);
        self.chain.truncate(count);
    }
}
