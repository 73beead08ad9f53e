//! The texts that cells share or hold.

use std::borrow::Cow;

use hakobu_sql::Result;

use super::values::print_text;
use super::xml::{Part, check_text_length, plain_text};
use crate::Context;

/// Each is kept as a cell of CSV.
#[derive(Default)]
pub struct SharedStrings {
    printed: Vec<u8>,
    ends: Vec<usize>,
}

impl SharedStrings {
    pub fn read(mut part: Part, context: &Context) -> Result<Self> {
        let mut strings = Self::default();
        loop {
            let (ahead, mut rest) = (part.ahead(), part.ahead());
            while let Some((text, after)) = plain_item(rest) {
                strings.add(&text);
                rest = after;
            }
            part.pass(ahead.len() - rest.len());
            context.check_cancelled()?;
            if part.enter_only("si")?.is_none() {
                return part.finish().map(|()| strings);
            }
            let number = strings.ends.len() + 1;
            strings.add(&rich_text(&mut part).map_err(|error| error.at(format!("shared string {number}")))?);
        }
    }

    fn add(&mut self, text: &str) {
        print_text(text, &mut self.printed);
        self.ends.push(self.printed.len());
    }

    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends.get(index)?;
        Some(&self.printed[index.checked_sub(1).map_or(0, |before| self.ends[before])..end])
    }
}

fn plain_item(bytes: &[u8]) -> Option<(Cow<'_, str>, &[u8])> {
    let (text, mut rest) = plain_run(bytes.strip_prefix(b"<si>")?)?;
    // Japanese Excel adds the reading that was typed.
    while let Some(reading) = rest.strip_prefix(b"<rPh ") {
        rest = plain_run(&reading[memchr::memchr(b'<', reading)?..])?.1.strip_prefix(b"</rPh>")?;
    }
    if let Some(settings) = rest.strip_prefix(b"<phoneticPr ") {
        rest = &settings[memchr::memchr(b'<', settings).filter(|end| settings[..*end].ends_with(b"\"/>"))?..];
    }
    Some((text, rest.strip_prefix(b"</si>")?))
}

/// A `t` element in its usual spelling, and what follows it.
pub fn plain_run(bytes: &[u8]) -> Option<(Cow<'_, str>, &[u8])> {
    let spaced = bytes.strip_prefix(br#"<t xml:space="preserve">"#);
    let (text, rest) = plain_text(spaced.or_else(|| bytes.strip_prefix(b"<t>"))?, b"</t>")?;
    Some((run(text, spaced.is_some()), rest))
}

/// Leaves the current element, and gives the text of its runs without their readings.
pub fn rich_text(part: &mut Part) -> Result<String> {
    let (mut text, mut depth) = (String::new(), 1usize);
    while depth > 0 {
        match part.enter()? {
            Some(child) if child.name() == "t" => text += &run(&part.text()?, child.text("space")? == "preserve"),
            Some(child) if child.name() == "r" => depth += 1,
            Some(_) => part.leave()?,
            None => depth -= 1,
        }
        check_text_length(text.len())?;
    }
    Ok(text)
}

fn run(text: &str, keeps_spaces: bool) -> Cow<'_, str> {
    unescaped(if keeps_spaces { text } else { text.trim_ascii() })
}

/// `_x000D_` stands for that unit of UTF-16.
pub fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.as_bytes().contains(&b'_') {
        return text.into();
    }
    let escape = |text: &str| {
        let digits = text.get(..7)?.strip_prefix("_x")?.strip_suffix('_').filter(|digits| !digits.starts_with('+'))?;
        u16::from_str_radix(digits, 16).ok()
    };
    let (mut units, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.match_indices('_').map(|(at, _)| at).find(|at| escape(&rest[*at..]).is_some()) {
        units.extend(rest[..start].encode_utf16().chain(escape(&rest[start..])));
        rest = &rest[start + 7..];
    }
    if units.is_empty() { text.into() } else { (String::from_utf16_lossy(&units) + rest).into() }
}
