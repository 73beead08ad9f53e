//! Hiding all or part of a value behind `*`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, StringViewArray};

use super::pattern::{Anchors, Pattern};
use super::{Out, Padded, PaddedColumn, Span, TextBuffer, WINDOW, Window};
use crate::cpu::widened;
use crate::kernel::{as_text, map_text_rows};
use crate::{Checked, Error, Kernel, Result, Type, json};

const LONGEST: usize = 10_000;

/// Which characters to hide.
#[derive(Clone, Copy, Debug)]
pub enum Mask {
    All,
    /// All before the last `@`, or the whole value if nothing is or if that `@` is inside a JSON value.
    Email,
    /// Positions in characters; negative ones count from the end. A JSON object or array is hidden entirely.
    Substring {
        start: i64,
        end: Option<i64>,
    },
}

/// The positions among `count` characters, where negative ones count from the end.
#[inline]
fn between(start: i64, end: Option<i64>, count: usize) -> Range<usize> {
    let place =
        |position: i64| if position < 0 { count as i64 + position } else { position }.clamp(0, count as i64) as usize;
    place(start)..end.map_or(count, place).max(place(start))
}

/// Every `@` in JSON is followed by the quote that ends its string, and in other notations for a list or a map by a bracket.
const CLOSING_DELIMITERS: [u8; 3] = *b"\"}]";

/// Returns the offset of the `@` from which the email mask leaves `text` visible, or `None` if it must hide everything.
fn find_domain(text: &[u8]) -> Option<usize> {
    let offset = text.iter().rposition(|byte| *byte == b'@').filter(|offset| *offset > 0)?;
    let domain = match &text[offset + 1..] {
        // An address literal, as in `user@[192.0.2.1]`.
        [b'[', address @ .., b']'] => address,
        domain => domain,
    };
    (!domain.iter().any(|byte| CLOSING_DELIMITERS.contains(byte))).then_some(offset)
}

/// Returns whether `text` is a JSON object or array, whose members are at no fixed character position.
#[inline(always)]
fn is_json_document(text: Padded) -> bool {
    starts_like_json(text) && json::scan::validate(text).is_ok()
}

#[inline(always)]
fn starts_like_json(text: Padded) -> bool {
    matches!(text.bytes().trim_ascii_start().first(), Some(b'{' | b'['))
}

/// Decodes escapes such as `\u5c71` in the JSON documents among `texts`, where they would hide a match from a pattern.
fn decode_json_escapes(texts: &StringViewArray) -> Result<StringViewArray> {
    let column = PaddedColumn::new(texts);
    let has_escapes = |row: usize| {
        let text = column.get(row);
        starts_like_json(text) && json::has_escapes(text) && is_json_document(text)
    };
    if !(0..texts.len()).any(has_escapes) {
        return Ok(texts.clone());
    }

    let decoded = map_text_rows(texts, |row, out| {
        let start = out.len();
        // A string with half of a surrogate pair cannot be decoded, and stays as it is.
        if !has_escapes(row) || json::print_text(column.get(row), out).is_err() {
            out.truncate(start);
            column.get(row).append_to(out);
        }
        Ok(())
    })?;
    as_text(&decoded.values).cloned()
}

/// Every value is the start of one row of stars.
fn hide_all(input: &StringViewArray, length: Option<usize>) -> Result<Checked> {
    let (column, mut spans) = (PaddedColumn::new(input), vec![Span::default(); input.len()]);
    widened(
        #[inline(always)]
        || {
            for (row, span) in spans.iter_mut().enumerate() {
                let count = column.get(row).characters();
                *span = Span::new(0, length.filter(|_| count > 0).unwrap_or(count));
            }
        },
    );
    let longest = spans.iter().map(|span| span.end).max().unwrap_or(0);
    let stars =
        TextBuffer::new(vec![b'*'; longest as usize]).map_err(|_| Error::failed("a value is not UTF-8 text"))?;
    Ok(Checked::clean(Arc::new(stars.column(spans.into_iter(), input.nulls().cloned())?)))
}

impl Mask {
    /// One `*` for each hidden character, or `length` of them.
    pub fn kernel(self, length: Option<usize>) -> Result<Kernel> {
        if length.is_some_and(|length| length > LONGEST) {
            return Err(Error::invalid(format!("`length` is at most {LONGEST}")).about("length"));
        }
        if let Self::Substring { start, end: Some(end) } = self
            && (end == 0 || (start < 0) == (end < 0) && end <= start)
        {
            return Err(Error::invalid("`end` is not after `start`, so nothing would be masked").about("end"));
        }
        if let Self::All = self {
            return Ok(Kernel::on_text(Type::String, move |input| hide_all(input, length)));
        }
        Ok(Kernel::on_text(Type::String, move |input| {
            let column = PaddedColumn::new(input);
            map_text_rows(
                input,
                #[inline(always)]
                |row, out| {
                    if length.is_none() && self.hide_short_ascii(column.get(row), out) {
                        return Ok(());
                    }
                    let text = column.get(row);
                    let hidden = self.hidden_bytes(text);
                    text.part(0..hidden.start).append_to(out);
                    if !hidden.is_empty() {
                        out.resize(out.len() + length.unwrap_or_else(|| text.part(hidden.clone()).characters()), b'*');
                    }
                    text.part(hidden.end..text.bytes().len()).append_to(out);
                    Ok(())
                },
            )
        }))
    }

    /// One `*` for each match that is not empty.
    pub fn regex(pattern: &str) -> Result<Kernel> {
        if pattern.is_empty() {
            return Err(Error::invalid("`pattern` is missing or empty, so nothing would be masked").about("pattern"));
        }
        if pattern.ends_with('\n') && !pattern.contains("(?x") {
            return Err(Error::invalid("`pattern` ends with a line break, so little would be masked. Write `|-` for `|`, or \\n if it is meant").about("pattern"));
        }
        let pattern = Pattern::new(pattern, Anchors::WholeValue)?;
        Ok(Kernel::on_each_text(Type::String, move |input| {
            pattern.rewrite_all(
                &decode_json_escapes(input)?,
                false,
                #[inline(always)]
                |_, found, _, out| out.put_start(b"*", usize::from(!found.is_empty())),
            )
        }))
    }

    /// False, with nothing written, for any other text.
    #[inline(always)]
    fn hide_short_ascii(self, text: Padded, out: &mut Vec<u8>) -> bool {
        let length = text.bytes().len();
        if length > WINDOW || text.has(Window::not_ascii) {
            return false;
        }
        let hidden = match self {
            Self::All => 0..length,
            Self::Email if text.found(0, |window| window.any_of(CLOSING_DELIMITERS)) != 0 => return false,
            Self::Email => {
                0..(text.found(0, |window| window.any_of(*b"@")) & !1).checked_ilog2().map_or(length, |at| at as usize)
            }
            Self::Substring { .. } if is_json_document(text) => 0..length,
            Self::Substring { start, end } => between(start, end, length),
        };
        out.put_start(&text.window(0).covered(hidden, b'*'), length);
        true
    }

    #[inline(always)]
    fn hidden_bytes(self, text: Padded) -> Range<usize> {
        let bytes = text.bytes();
        match self {
            Self::All => 0..bytes.len(),
            Self::Email => 0..find_domain(bytes).unwrap_or(bytes.len()),
            Self::Substring { .. } if is_json_document(text) => 0..bytes.len(),
            Self::Substring { start, end } => {
                let characters = between(start, end, text.characters());
                text.start_of_character(characters.start)
                    ..end.map_or(bytes.len(), |_| text.start_of_character(characters.end))
            }
        }
    }
}
