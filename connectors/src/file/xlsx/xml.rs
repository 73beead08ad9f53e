//! One XML part of a workbook, read from the top down as a stream.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read, Take};

use hakobu_sql::{Error, Result};
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

/// Markup may come in a `Choice` for the writer's own program, and in a `Fallback` for all others.
const SEEN_THROUGH: [&str; 2] = ["AlternateContent", "Fallback"];

/// The limit on one text, tag or row. It is that of a CSV record, since each row becomes one.
pub const MAX_TEXT_BYTES: usize = 64 << 20;

pub struct Part<'a> {
    /// The limit is renewed for each XML event, because the parser buffers an event whatever its length.
    reader: Reader<BufReader<Take<Box<dyn Read + 'a>>>>,
    buffer: Vec<u8>,
    /// The element that was entered last is like `<this/>`, and has not been left.
    is_in_empty: bool,
}

/// Names are taken without their prefixes, which differ among writers.
pub struct Element(BytesStart<'static>);

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failed("it is not an .xlsx workbook, or is damaged. Open it in a spreadsheet and save it again")
        .with_data(cause)
}

/// Fails if `byte_count`, the length of a text or a row so far, exceeds [`MAX_TEXT_BYTES`].
pub fn check_text_length(byte_count: usize) -> Result<()> {
    if byte_count > MAX_TEXT_BYTES {
        return Err(create_length_error());
    }
    Ok(())
}

fn create_length_error() -> Error {
    Error::failed("a cell or a row is longer than the limit of 64 MiB. Shorten it or remove it")
}

impl<'a> Part<'a> {
    /// Enters the outermost element.
    pub fn open(bytes: impl Read + 'a) -> Result<Self> {
        let bytes: Box<dyn Read + 'a> = Box::new(bytes);
        let reader = Reader::from_reader(BufReader::with_capacity(64 << 10, bytes.take(0)));
        let mut part = Self { reader, buffer: Vec::new(), is_in_empty: false };
        part.enter()?;
        Ok(part)
    }

    /// Enters the next child of the current element, or leaves that if it has no more. Any text before is added to `text`.
    fn step(&mut self, mut text: Option<&mut String>) -> Result<Option<Element>> {
        while !std::mem::take(&mut self.is_in_empty) {
            self.buffer.clear();
            self.reader.get_mut().get_mut().set_limit(MAX_TEXT_BYTES as u64);
            let event = self.reader.read_event_into(&mut self.buffer);
            if self.reader.get_ref().get_ref().limit() == 0 {
                return Err(create_length_error());
            }
            check_text_length(text.as_deref().map_or(0, String::len))?;

            let event = event.map_err(damaged)?;
            let is_empty = matches!(event, Event::Empty(_));
            match (event, text.as_deref_mut()) {
                (Event::Start(tag) | Event::Empty(tag), _) => match tag.local_name().into_inner() {
                    name if SEEN_THROUGH.contains(&name) => {}
                    "Choice" if is_empty => {}
                    "Choice" => {
                        self.reader.read_to_end_into(tag.into_owned().name(), &mut self.buffer).map_err(damaged)?;
                    }
                    _ => {
                        self.is_in_empty = is_empty;
                        return Ok(Some(Element(tag.into_owned())));
                    }
                },
                (Event::End(tag), _) if !SEEN_THROUGH.contains(&tag.local_name().into_inner()) => break,
                (Event::Eof, _) => return Err(damaged("a part is cut off")),
                (Event::Text(more), Some(text)) => text.push_str(&more.xml10_content()),
                (Event::CData(more), Some(text)) => text.push_str(&more.xml10_content()),
                (Event::GeneralRef(name), Some(text)) => match name.resolve_char_ref().map_err(damaged)? {
                    Some(character) => text.push(character),
                    None => text.push_str(resolve_xml_entity(&name).ok_or_else(|| damaged("an entity is unknown"))?),
                },
                _ => {}
            }
        }
        Ok(None)
    }

    /// Enters the next child of the current element, or leaves that if it has no more.
    pub fn enter(&mut self) -> Result<Option<Element>> {
        self.step(None)
    }

    /// Like [`Part::enter`], but passes over children with other names.
    pub fn enter_named(&mut self, name: &str) -> Result<Option<Element>> {
        while let Some(child) = self.enter()? {
            if child.name() == name {
                return Ok(Some(child));
            }
            self.leave()?;
        }
        Ok(None)
    }

    /// Like [`Part::enter_named`], where any other child but a list of extensions could hold values.
    pub fn enter_only(&mut self, name: &str) -> Result<Option<Element>> {
        match self.enter()? {
            Some(child) if child.name() == "extLst" => self.leave().and_then(|()| self.enter_named(name)),
            Some(child) if child.name() != name => Err(damaged(format!("`{}` stands for `{name}`", child.name()))),
            child => Ok(child),
        }
    }

    /// Passes over the rest of the current element.
    pub fn leave(&mut self) -> Result<()> {
        let mut depth = 1usize;
        while depth > 0 {
            depth = if self.enter()?.is_some() { depth + 1 } else { depth - 1 };
        }
        Ok(())
    }

    /// Leaves the current element, and gives its text.
    pub fn text(&mut self) -> Result<String> {
        let mut text = String::new();
        self.step(Some(&mut text))?.map_or(Ok(text), |_| Err(damaged("a value has markup in it")))
    }

    /// Leaves the current element, and gives the tags of its children with this name.
    pub fn all(&mut self, name: &str) -> Result<Vec<Element>> {
        let mut all = Vec::new();
        while let Some(child) = self.enter_named(name)? {
            all.push(child);
            self.leave()?;
        }
        Ok(all)
    }

    /// Some of the bytes that come next. Whole elements at their start may be read by other means, and [passed](Part::pass).
    pub fn ahead(&self) -> &[u8] {
        if self.is_in_empty { &[] } else { self.reader.get_ref().buffer() }
    }

    pub fn pass(&mut self, bytes: usize) {
        self.reader.stream().consume(bytes);
    }

    /// The archive checks a part's checksum only at its end.
    pub fn finish(self) -> Result<()> {
        std::io::copy(&mut self.reader.into_inner().into_inner().into_inner(), &mut std::io::sink())
            .map(drop)
            .map_err(damaged)
    }
}

impl Element {
    pub fn name(&self) -> &str {
        self.0.local_name().into_inner()
    }

    pub fn get(&self, name: &str) -> Result<Option<Cow<'_, str>>> {
        for attribute in self.0.attributes().with_checks(false) {
            let attribute = attribute.map_err(damaged)?;
            if attribute.key.local_name().into_inner() == name && attribute.key.as_namespace_binding().is_none() {
                return attribute.normalized_value(XmlVersion::Implicit1_0).map(Some).map_err(damaged);
            }
        }
        Ok(None)
    }

    /// Empty if it has no such attribute.
    pub fn text(&self, name: &str) -> Result<String> {
        Ok(self.get(name)?.unwrap_or_default().into_owned())
    }
}

/// The text at the start of `bytes` and what follows `ending`, if the text ends there and stands for itself.
#[inline(always)]
pub fn plain_text<'a>(bytes: &'a [u8], ending: &[u8]) -> Option<(&'a str, &'a [u8])> {
    let (text, rest) = bytes.split_at(memchr::memchr3(b'<', b'&', b'\r', bytes)?);
    Some((simdutf8::basic::from_utf8(text).ok()?, rest.strip_prefix(ending)?))
}
