//! One array of a JSON document, streamed as one line for each item. The items are checked when they are decoded.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use hakobu_sql::cpu::widened;
use hakobu_sql::json::path::{Path, Segment};
use hakobu_sql::json::scan::escaped_bytes;
use hakobu_sql::text::{WINDOW, Window, set_bits};
use hakobu_sql::{Error, Result};

const MOST_DEPTH: usize = 200;
const LONGEST_KEY: usize = 64 << 10;

pub struct ArrayAsLines {
    input: BufReader<Box<dyn Read + Send>>,
    state: State,
    lines: Cursor<Vec<u8>>,
    failure: Option<Error>,
}

#[derive(Default)]
struct State {
    root: Vec<Segment>,
    /// The way from the top of the document to the current value, outside the array of rows.
    open: Vec<Segment>,
    /// The last string outside the array, with its quotes. It may turn out to be a key.
    string: Vec<u8>,
    in_string: bool,
    escaped: bool,
    /// The depth of brackets, counted from the array of rows. Zero outside it.
    depth: usize,
    item_is_empty: bool,
    found: bool,
    ended: bool,
}

impl ArrayAsLines {
    pub fn new(input: Box<dyn Read + Send>, root: Option<&str>) -> Result<Self> {
        let root = root.unwrap_or("$");
        let Some(root) = Path::new(root.strip_suffix("[*]").unwrap_or(root))?.into_plain() else {
            return Err(Error::invalid("`root` must lead to one array by names and indices, such as `$.data.items`")
                .about("root"));
        };
        Ok(Self {
            input: BufReader::with_capacity(64 << 10, input),
            state: State { root, ..State::default() },
            lines: Cursor::default(),
            failure: None,
        })
    }
}

impl Read for ArrayAsLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.lines.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            if let Some(failure) = self.failure.take() {
                return Err(failure.into());
            }
            let bytes = self.input.fill_buf()?;
            if bytes.is_empty() {
                return Ok(self.state.finish().map(|()| 0)?);
            }
            let (mut lines, length) = (Vec::with_capacity(bytes.len()), bytes.len());
            self.failure = self.state.feed(bytes, &mut lines).err();
            self.input.consume(length);
            self.lines = Cursor::new(lines);
        }
    }
}

impl State {
    fn feed(&mut self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[widened(
                #[inline(always)]
                || self.feed_windows(bytes, out),
            )..];
            let (part, rest) = bytes.split_at(bytes.len().min(WINDOW));
            self.feed_bytewise(part, out)?;
            bytes = rest;
        }
        Ok(())
    }

    /// The quick path, among the rows. It stops where the array ends or is faulty, and tells how far it came.
    #[inline(always)]
    fn feed_windows(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> usize {
        // A copy of its own stays in registers.
        let Self { depth, item_is_empty, in_string, escaped, .. } = *self;
        let (mut state, mut done) = (Self { depth, item_is_empty, in_string, escaped, ..Self::default() }, 0);
        while let Some(window) = bytes[done..].first_chunk::<WINDOW>()
            && state.feed_window(Window::at(window, 0), out).is_some()
        {
            done += WINDOW;
        }
        (self.depth, self.item_is_empty, self.in_string, self.escaped) =
            (state.depth, state.item_is_empty, state.in_string, state.escaped);
        done
    }

    /// `None`, with nothing changed, for a window that is left to [`State::feed_bytewise`].
    #[inline(always)]
    fn feed_window(&mut self, window: Window, out: &mut Vec<u8>) -> Option<()> {
        let mut depth = Some(self.depth).filter(|depth| *depth > 0)?;
        let escaped = escaped_bytes(window.any_of(*b"\\"), self.escaped);
        let quotes = window.any_of(*b"\"") & !escaped as u32;
        let in_string =
            [1, 2, 4, 8, 16].into_iter().fold(quotes ^ u32::from(self.in_string), |odd, by| odd ^ odd << by);
        let breaks = window.any_of(*b"\n\r");
        if breaks & in_string != 0 || window.any_of(*b"\\") & !in_string != 0 {
            return None;
        }
        // The bytes of the current item that are no spaces, and one bit before them for those of earlier windows.
        let mut filled = u64::from(!(breaks | window.any_of(*b" \t"))) << 1 | u64::from(!self.item_is_empty);
        let (opening, closing) = (window.any_of(*b"[{"), window.any_of(*b"]}"));
        let start = out.len();
        let mut line_ends = 0;
        // Inside an item a comma means nothing, and it takes a closing bracket to get out.
        let commas = if depth > 1 { u32::MAX.unbounded_shl((closing & !in_string).trailing_zeros()) } else { u32::MAX };
        for at in set_bits(((opening | closing | window.any_of(*b",") & commas) & !in_string).into()) {
            depth = depth + (opening >> at & 1) as usize - (closing >> at & 1) as usize;
            if depth < 2 && (depth == 0 || closing >> at & 1 == 0) {
                if depth == 0 || filled & ((2 << at) - 1) == 0 {
                    return None;
                }
                (line_ends, filled) = (line_ends | 1 << at, filled >> (at + 2) << (at + 2));
            }
        }
        out.extend_from_slice(&window.bytes());
        set_bits(breaks.into()).for_each(|at| out[start + at] = b' ');
        set_bits(line_ends).for_each(|at| out[start + at] = b'\n');
        (self.depth, self.item_is_empty) = (depth, filled == 0);
        (self.in_string, self.escaped) = (in_string >> (WINDOW - 1) != 0, escaped >> WINDOW != 0);
        Some(())
    }

    fn feed_bytewise(&mut self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.in_string {
                bytes = self.string_part(bytes, out)?;
                continue;
            }
            if self.depth > 0 {
                self.inside(byte, out)?
            } else {
                self.outside(byte)?
            }
            bytes = rest;
        }
        Ok(())
    }

    fn string_part<'a>(&mut self, bytes: &'a [u8], out: &mut Vec<u8>) -> Result<&'a [u8]> {
        let mut length = 1;
        if !std::mem::take(&mut self.escaped) {
            length = bytes
                .iter()
                .position(|byte| matches!(byte, b'"' | b'\\' | b'\n' | b'\r'))
                .map_or(bytes.len(), |at| at + 1);
            match bytes[length - 1] {
                b'"' => self.in_string = false,
                b'\\' => self.escaped = true,
                b'\n' | b'\r' => return Err(invalid("a string is not closed on its line")),
                _ => {}
            }
        }
        if self.depth > 0 {
            out.extend_from_slice(&bytes[..length]);
        } else if self.string.len() < LONGEST_KEY {
            self.string.extend_from_slice(&bytes[..length]);
        }
        Ok(&bytes[length..])
    }

    #[inline]
    fn inside(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<()> {
        match (byte, self.depth) {
            (b' ' | b'\t' | b'\n' | b'\r', _) => {
                out.push(if byte == b'\t' { byte } else { b' ' });
                return Ok(());
            }
            (b',', 1) if self.item_is_empty => return Err(invalid("an item of the array is missing")),
            (b',' | b']', 1) => {
                out.push(b'\n');
                (self.depth, self.item_is_empty) = (usize::from(byte == b','), true);
                self.ended = self.depth == 0 && self.open.is_empty();
                return Ok(());
            }
            (b'}', 1) => return Err(invalid("a `}` closes nothing")),
            (b'"', _) => self.in_string = true,
            (b'[' | b'{', _) => self.depth += 1,
            (b']' | b'}', _) => self.depth -= 1,
            _ => {}
        }
        self.item_is_empty = false;
        out.push(byte);
        Ok(())
    }

    fn outside(&mut self, byte: u8) -> Result<()> {
        match (byte, self.open.last_mut()) {
            (b' ' | b'\t' | b'\n' | b'\r' | 0x1A, _) => {}
            _ if self.ended => {
                return Err(invalid(
                    "text follows the end of the document. For one object a line, set `format: jsonl`",
                ));
            }
            (b'"', _) => (self.in_string, self.string) = (true, vec![byte]),
            (b':', Some(Segment::Key(key))) => *key = serde_json::from_slice(&self.string).unwrap_or_default(),
            (b',', Some(Segment::Index(index))) => *index += 1,
            (b']', Some(Segment::Index(_))) | (b'}', Some(Segment::Key(_))) => {
                self.open.pop();
                self.ended = self.open.is_empty();
            }
            (b']' | b'}', _) => return Err(invalid("a bracket closes nothing")),
            (b'[', _) => self.open_array()?,
            (b'{', _) if self.root.is_empty() => return Err(self.not_found()),
            (b'{', _) => self.open.push(Segment::Key(String::new())),
            _ => {}
        }
        if self.open.len() > MOST_DEPTH { Err(invalid("it is nested more than 200 deep")) } else { Ok(()) }
    }

    fn open_array(&mut self) -> Result<()> {
        if self.open != self.root {
            self.open.push(Segment::Index(0));
        } else if std::mem::replace(&mut self.found, true) {
            return Err(invalid("the key that `root` names is there twice"));
        } else {
            (self.depth, self.item_is_empty) = (1, true);
        }
        Ok(())
    }

    fn not_found(&self) -> Error {
        Error::failed(if self.root.is_empty() {
            "the document is not an array. Set `root` to the path of its array of rows, such as `$.items`, or `format: jsonl` for one object a line"
        } else {
            "there is no array at the path `root`"
        })
    }

    fn finish(&self) -> Result<()> {
        match (self.found, self.ended) {
            (true, true) => Ok(()),
            (false, _) if self.open.is_empty() => Err(self.not_found()),
            _ => Err(invalid("it ends before its brackets are closed, so it is probably cut off")),
        }
    }
}

fn invalid(why: &str) -> Error {
    Error::failed(format!("not valid JSON: {why}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
            #![proptest_config(crate::seeded())]

            #[test]
            fn windows_are_cut_as_single_bytes_are(
                text in r#"\[(((\{"a":|\[)("(x|,|\]|\\"|\\\\){0,12}"|1,2|\n\t ){0,3}(\}|\])|7| {0,40}),?|["\\]?){0,24}\]"#
            ) {
                let cut = |feed: fn(&mut State, &[u8], &mut Vec<u8>) -> Result<()>| {
                    let (mut state, mut lines) = (State::default(), Vec::new());
                    let ended = feed(&mut state, text.as_bytes(), &mut lines).and_then(|()| state.finish());
                    lines.truncate(lines.iter().rposition(|byte| *byte == b'\n').unwrap_or(0));
    (lines, ended.map_err(|error| error.to_string()))
                };
                prop_assert_eq!(cut(State::feed), cut(State::feed_bytewise));
            }
        }
}
