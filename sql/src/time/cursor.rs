//! The pieces that time text is made of: numbers, fractions, words and zones.

use super::Zone;
use crate::Reason;

/// Abbreviations with one meaning in today's use, in minutes east of UTC. CST, IST and BST have several.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, i32); 32] = [
    ("Z", 0), ("UTC", 0), ("JST", 540), ("UT", 0), ("GMT", 0), ("KST", 540), ("HKT", 480), ("SGT", 480),
    ("WET", 0), ("WEST", 60), ("CET", 60), ("CEST", 120), ("EET", 120), ("EEST", 180), ("MSK", 180), ("SAST", 120),
    ("EST", -300), ("EDT", -240), ("MST", -420), ("MDT", -360), ("PST", -480), ("PDT", -420), ("AKST", -540), ("AKDT", -480),
    ("HST", -600), ("AEST", 600), ("AEDT", 660), ("ACST", 570), ("ACDT", 630), ("AWST", 480), ("NZST", 720), ("NZDT", 780),
];

pub struct Cursor<'a> {
    rest: &'a [u8],
}

/// A zone as text gave it.
#[derive(Clone, Copy)]
pub enum Written<'a> {
    Offset(i32),
    Name(&'a str),
}

impl Written<'_> {
    /// The offset at the clock reading `local`. An abbreviation that `zone` uses then has that meaning.
    pub fn offset(self, local: i64, zone: &Zone) -> Result<i32, Reason> {
        let name = match self {
            Self::Offset(offset) => return Ok(offset),
            Self::Name(name) => name,
        };
        let usual = || {
            ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, minutes)| minutes * 60)
        };
        let full = || Some(Zone::named(Some(name).filter(|name| name.contains('/'))?).ok()?.offset_of_local(local));
        let offset = zone.offset_called(name, local).or_else(usual).or_else(full);
        offset.ok_or(
            "its zone name is unknown or has several meanings; use an offset, or set `timezone` to that zone".into(),
        )
    }
}

impl<'a> Cursor<'a> {
    pub fn of_bytes(text: &'a [u8]) -> Self {
        Self { rest: text }
    }

    pub fn new(text: &'a str) -> Self {
        Self::of_bytes(text.as_bytes())
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    pub fn eat_any_case(&mut self, word: &str) -> bool {
        let found =
            self.rest.split_at_checked(word.len()).filter(|(head, _)| head.eq_ignore_ascii_case(word.as_bytes()));
        found.map(|(_, rest)| self.rest = rest).is_some()
    }

    pub fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_ascii_start();
    }

    #[inline]
    pub fn digits_ahead(&self) -> usize {
        self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    /// As many digits as there are, from `least` up to `most`, which is 18 at most.
    #[inline]
    pub fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        let count = self.rest.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.rest.split_at_checked(count).filter(|_| count >= least)?;
        self.rest = rest;
        Some(digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0')))
    }

    /// Up to `most` digits that follow a decimal point, as nanoseconds.
    #[inline]
    pub fn fraction(&mut self, most: usize) -> Option<u32> {
        const WORTH: [u32; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
        let (mut nanos, mut count) = (0, 0);
        while let Some(digit) = self.rest.get(count).filter(|byte| count < most && byte.is_ascii_digit()) {
            nanos += u32::from(digit - b'0') * WORTH.get(count).unwrap_or(&0);
            count += 1;
        }
        self.rest = &self.rest[count..];
        (count > 0).then_some(nanos)
    }

    /// `+09:00`, `+0900` or `+9`, in seconds.
    pub fn numeric_offset(&mut self) -> Option<i32> {
        let sign = if self.eat("+") { 1 } else { self.eat("-").then_some(-1)? };
        let hours = self.number(1, if self.digits_ahead() == 3 { 1 } else { 2 })?;
        let colon = self.eat(":");
        let minutes = if colon || self.digits_ahead() > 0 { self.number(2, 2)? } else { 0 };
        let seconds = if colon && self.eat(":") { self.number(2, 2)? } else { 0 };
        (hours < 24 && minutes < 60 && seconds < 60).then_some(sign * (hours * 3600 + minutes * 60 + seconds) as i32)
    }

    /// An offset, `GMT+9`, an abbreviation or a name such as `Asia/Tokyo`.
    pub fn zone(&mut self) -> Option<Written<'a>> {
        let length =
            self.rest.iter().take_while(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'/' | b'_')).count();
        let (name, rest) = self.rest.split_at(length);
        self.rest = rest;
        match (name, rest.first()) {
            (b"", _) | (b"UTC" | b"GMT", Some(b'+' | b'-')) => self.numeric_offset().map(Written::Offset),
            (b"Z" | b"UTC", _) => Some(Written::Offset(0)),
            _ => std::str::from_utf8(name).ok().map(Written::Name),
        }
    }
}
