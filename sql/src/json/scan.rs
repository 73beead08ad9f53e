//! Walking JSON text without building values. Everything that is passed over is still checked.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType};

use super::print_text;
use crate::Reason;
use crate::text::{Padded, PaddedBytes, Span, WINDOW, Window};

pub type Scanned<T> = Result<T, Reason>;

pub const TOO_DEEP: Reason = Reason::Borrowed("the JSON is nested more than 200 deep, which is the limit");
pub(super) const DEEPEST: usize = 200;

#[cold]
pub(super) fn invalid(error: JiterError) -> Reason {
    match &error.error_type {
        JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => TOO_DEEP,
        other => format!("not valid JSON: {other} at byte {}", error.index + 1).into(),
    }
}

/// Goes through plain JSON by itself, and leaves the rarer escapes and the wording of errors to the library.
/// Its methods give `None` where the text is not valid, and [`Scanner::whole`] then says why.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    text: Padded<'a>,
    at: usize,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    pub(super) fn starting_at(text: Padded<'a>, at: usize) -> Self {
        Self { text, at }
    }

    /// Has `walk` go through one value, and checks that only spaces follow it.
    #[inline(always)]
    pub fn whole(text: Padded<'a>, walk: impl FnOnce(&mut Self) -> Option<()>) -> Scanned<()> {
        #[cold]
        fn explain(text: &[u8]) -> Reason {
            if Jiter::new(text).next_skip().is_err() && Jiter::new(text).with_allow_inf_nan().next_skip().is_ok() {
                return "not valid JSON, which has no NaN or Infinity; have them written as null".into();
            }
            let mut jiter = Jiter::new(text);
            jiter
                .next_skip()
                .and_then(|()| jiter.finish())
                .map_or_else(invalid, |()| "not valid JSON: a key has a broken escape".into())
        }
        let mut scanner = Self { text, at: 0 };
        if walk(&mut scanner).is_some() && scanner.peek().is_none() { Ok(()) } else { Err(explain(text.bytes())) }
    }

    #[inline(always)]
    fn byte(&self) -> Option<u8> {
        self.text.bytes().get(self.at).copied()
    }

    /// The next byte that is not a space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    #[inline(always)]
    pub fn position(&self) -> usize {
        self.at
    }

    /// Passes over the next value and tells where it is.
    #[inline(always)]
    pub fn skip(&mut self) -> Option<Span> {
        self.skip_within(DEEPEST)
    }

    #[inline(always)]
    fn skip_within(&mut self, depth: usize) -> Option<Span> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' => _ = self.string()?,
            b'{' | b'[' => self.at = Self::end_of_nested(self.text, self.at, depth)?,
            b't' => self.word(b"true")?,
            b'f' => self.word(b"false")?,
            b'n' => self.word(b"null")?,
            _ => self.number()?,
        }
        Some(Span::new(start, self.at))
    }

    /// Of the value that starts `at`, which may nest so deep.
    pub(super) fn end_of_value(text: Padded<'a>, at: usize, depth: usize) -> Option<usize> {
        Self { text, at }.skip_within(depth).map(|value| value.end as usize)
    }

    /// It takes the scanner's parts, which then stay in registers.
    fn end_of_nested(text: Padded<'a>, at: usize, depth: usize) -> Option<usize> {
        let mut inner = Self { text, at };
        let (is_object, depth) = (inner.byte()? == b'{', depth.checked_sub(1)?);
        let mut first = true;
        while inner.goes_on(std::mem::take(&mut first), if is_object { b'}' } else { b']' })? {
            if is_object {
                inner.peek().filter(|byte| *byte == b'"')?;
                inner.string()?;
                inner.expect(b':')?;
            }
            inner.skip_within(depth)?;
        }
        Some(inner.at)
    }

    #[inline(always)]
    pub fn go_past(&mut self, value: Span) {
        self.at = value.end as usize;
    }

    /// Passes over the string that was peeked at, and tells whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<bool> {
        fn length_with_escapes(text: &[u8]) -> Option<usize> {
            let mut jiter = Jiter::new(text);
            jiter.next_skip().ok().map(|()| jiter.current_index())
        }
        let (start, mut has_escapes) = (self.at, false);
        self.at += 1;
        loop {
            // Past the end of its bytes a window holds zeros, so this stops.
            let stop = super::needs_escape(self.text.window(self.at)).trailing_zeros() as usize;
            self.at += stop;
            match self.byte()? {
                _ if stop == WINDOW => {}
                b'"' => break self.at += 1,
                b'\\' if self.text.bytes().get(self.at + 1).is_some_and(|letter| unescaped(*letter).is_some()) => {
                    (self.at, has_escapes) = (self.at + 2, true);
                }
                b'\\' if coded(&self.text.bytes()[self.at..]).is_some() => {
                    (self.at, has_escapes) = (self.at + CODED_BYTES, true);
                    while coded(&self.text.bytes()[self.at..]).is_some() {
                        self.at += CODED_BYTES;
                    }
                }
                _ => break (self.at, has_escapes) = (start + length_with_escapes(&self.text.bytes()[start..])?, true),
            }
        }
        Some(has_escapes)
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8]) -> Option<()> {
        self.text.bytes()[self.at..].starts_with(word).then(|| self.at += word.len())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        self.at += usize::from(self.byte()? == b'-');
        if self.byte()? == b'0' {
            self.at += 1
        } else {
            self.digits()?
        }
        if self.byte() == Some(b'.') {
            self.at += 1;
            self.digits()?;
        }
        if matches!(self.byte(), Some(b'e' | b'E')) {
            self.at += 1;
            self.at += usize::from(matches!(self.byte()?, b'+' | b'-'));
            self.digits()?;
        }
        Some(())
    }

    /// One or more.
    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        loop {
            let count = self.text.found(self.at, |window| window.between(b'0', b'9')).trailing_ones() as usize;
            self.at += count;
            if count < WINDOW {
                return (self.at > start).then_some(());
            }
        }
    }

    /// Steps past the opening bracket that was peeked at, or past a comma. False is the closing bracket.
    #[inline(always)]
    pub fn goes_on(&mut self, first: bool, closing: u8) -> Option<bool> {
        self.at += usize::from(first);
        if self.peek()? == closing {
            self.at += 1;
            return Some(false);
        }
        if !first {
            self.expect(b',')?;
        }
        Some(true)
    }

    /// Steps past `key` and its colon, if they come next and are written in the usual way.
    #[inline(always)]
    pub fn pass_key(&mut self, key: &Key) -> bool {
        let (written, bits) = key.written;
        let end = self.at + bits.trailing_ones() as usize;
        let is_next = self.text.window(self.at).equals(written) & bits == bits;
        (is_next && bits != u32::MAX && end <= self.text.bytes().len()).then(|| self.at = end).is_some()
    }

    /// A member's key and its colon. `room` holds a key that had escapes.
    #[inline(always)]
    pub fn key<'room>(&mut self, room: &'room mut Vec<u8>) -> Option<Padded<'room>>
    where
        'a: 'room,
    {
        self.peek().filter(|byte| *byte == b'"')?;
        let start = self.at;
        let key = if self.string()? {
            room.clear();
            print_text(&self.text.bytes()[start..self.at], room).ok()?;
            Padded::from(&room[..])
        } else {
            self.text.part(start + 1..self.at - 1)
        };
        self.expect(b':').map(|()| key)
    }
}

/// What a backslash and `letter` stand for, if that is all there is to the escape.
#[inline(always)]
pub(super) fn unescaped(letter: u8) -> Option<u8> {
    match letter {
        b'"' | b'\\' | b'/' => Some(letter),
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b't' => Some(b'\t'),
        _ => None,
    }
}

pub(super) const CODED_BYTES: usize = 6;

/// The character at the start of `bytes`, if it is spelled like `\u3042`. Python writes all Japanese so.
#[inline(always)]
pub(super) fn coded(bytes: &[u8]) -> Option<char> {
    /// Any other byte makes a code too large.
    static DIGITS: [u32; 256] = {
        let (mut digits, mut byte) = ([u32::MAX; 256], 0);
        while byte < 256 {
            if let Some(digit) = (byte as u8 as char).to_digit(16) {
                digits[byte] = digit;
            }
            byte += 1;
        }
        digits
    };
    let [b'\\', b'u', digits @ ..] = bytes.first_chunk::<CODED_BYTES>()? else { return None };
    char::from_u32(digits.iter().fold(0, |code, digit| code << 4 | DIGITS[usize::from(*digit)]))
}

/// The bytes that an odd number of `backslashes` precede, the byte after the window included.
#[inline(always)]
pub fn escaped_bytes(backslashes: u32, first_is_escaped: bool) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let backslashes = u64::from(backslashes & !u32::from(first_is_escaped));
    let following = backslashes << 1 | u64::from(first_is_escaped);
    // Adding its first bit to a run that starts on an odd one clears it, which leaves those that start on an even one.
    let even_runs = backslashes + (backslashes & !following & !EVEN);
    following & (EVEN ^ even_runs << 1)
}

/// A key to look for, kept so that comparing it takes one step.
#[derive(Clone, Debug)]
pub struct Key {
    name: PaddedBytes,
    /// As programs write it, `"name":`, with a bit for each byte. All bits if that is too long or needs escapes.
    written: (Window, u32),
}

impl Key {
    pub fn new(name: &[u8]) -> Self {
        let written = [b"\"", name, b"\":"].concat();
        let is_plain = written.len() < WINDOW && !Padded::from(name).has(super::needs_escape);
        let bits = if is_plain { (1 << written.len()) - 1 } else { u32::MAX };
        Self { name: name.into(), written: (Window::at(&written, 0), bits) }
    }

    #[inline(always)]
    pub fn is(&self, other: Padded) -> bool {
        self.name.get() == other
    }
}

pub fn validate<'a>(json: impl Into<Padded<'a>>) -> Scanned<()> {
    Scanner::whole(json.into(), |scanner| scanner.skip().map(drop))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, ..crate::testing::seeded() })]

        #[test]
        fn a_string_is_read_and_printed_as_serde_does_it(text in r#""(a|あ|b{29,31}|\\["\\/bfnrt]|\\u00[01e]f|\\u[3E][0-9a-fA-F]{3}|\\ud842\\udfb7){0,6}""#) {
            let (expected, mut read, mut printed) = (serde_json::from_str::<String>(&text).unwrap(), Vec::new(), Vec::new());
            validate(text.as_str()).and_then(|()| print_text(text.as_str(), &mut read)).unwrap();
            prop_assert_eq!(read, expected.as_bytes());
            crate::json::print_string(&expected, &mut printed);
            prop_assert_eq!(serde_json::from_slice::<String>(&printed).unwrap(), expected);
        }

        #[test]
        fn valid_json_is_what_serde_takes_for_it(
            text in r#"(\[|\{"a":| ){0,2}(\[|\]|\{|\}|,|:|"a"|"a{30,34}"|"\\[n"x]"|"(\\u[0g][0g]0[0"]){1,2}"|"\t"|"|-|0|12|1{31,33}|\.|e|\+|true|nul|null| |\x0b){0,4}[\]}]{0,2}"#,
            following in r#"["1\]]{0,40}"#,
        ) {
            let bytes = format!("{text}{following}");
            let ours = Scanner::whole(Padded::new(bytes.as_bytes(), 0..text.len()), |scanner| scanner.skip().map(drop));
            prop_assert_eq!(ours.is_ok(), serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok());
        }
    }
}
