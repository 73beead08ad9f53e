//! Finding a file's header line, and with it the delimiter and the names of the columns.

use std::collections::HashSet;
use std::io::{Cursor, Read};

use hakobu_sql::{Error, Result};

use super::{Dialect, Tokens};
use crate::Hints;
use crate::file::columns::{MOST_COLUMNS, too_many_columns};
use crate::file::options::FileSourceOptions;
use crate::file::text::{Cut, TextStream, count_lines, too_long};
use crate::options::Either;
use crate::source::RepeatedHeader;

/// Starts the subject of the error for a title. The likely number of lines to skip follows it.
pub const TITLE_LINES: &str = "title lines: ";
const DELIMITERS: [u8; 4] = *b",\t;|";
const LINES_SEARCHED: usize = 20;
const FIRST_READ: usize = 16 << 10;
const ENOUGH_READ: usize = 1 << 20;
const LONGEST_HEAD: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct Header {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// The lines before the first row.
    pub lines: u64,
    /// The lines of a title that was found above the header.
    pub title_lines: u64,
}

/// What is known of a file before it is read.
pub struct Search<'a> {
    pub name: &'a str,
    pub options: &'a FileSourceOptions,
    pub dialect: Dialect,
    /// False if the delimiter is to be found.
    pub delimiter_known: bool,
    /// The width of a sheet, whose rows leave out their last empty cells.
    pub width: usize,
    pub hints: &'a Hints,
}

/// One line, split as well as it can be.
struct Line {
    dialect: Dialect,
    cells: Vec<String>,
    /// Another delimiter that gives as many cells.
    rival: Option<u8>,
    sound: bool,
    start: Cut,
    end: Cut,
}

impl Line {
    fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.trim().is_empty())
    }
}

impl Search<'_> {
    /// `None` for a file with nothing in it. It gives the stream back as it was, unless reading it failed.
    pub fn run(mut self, mut stream: TextStream) -> Result<Option<(Header, Option<TextStream>)>> {
        let mut raw = Vec::new();
        let mut wanted = FIRST_READ;
        loop {
            let missing = wanted - raw.len();
            let read = stream.reader.by_ref().take(missing as u64).read_to_end(&mut raw);
            // What does not decode is reported when its chunk is read, unless it is in the way here.
            let text = stream.encoding.0.decode_without_bom_handling(&raw).0;
            let is_whole = read.as_ref().is_ok_and(|read| *read < missing);
            let lines = self.lines(text.strip_suffix('\x1A').unwrap_or(&text).as_bytes(), is_whole);
            let enough = lines.len() >= LINES_SEARCHED
                || matches!(&lines[..], [only] if self.settles(only))
                || !lines.is_empty() && (wanted > ENOUGH_READ || read.is_err());
            if enough || is_whole {
                let header = self.choose(lines)?;
                let head = &raw[..skip_lines(&raw, header.as_ref().map_or(0, |header| header.lines))];
                if self.has_header_line()
                    && stream.encoding.0.decode_without_bom_handling_and_without_replacement(head).is_none()
                {
                    let line = text.split('\u{FFFD}').next().map_or(0, |before| count_lines(before.as_bytes())) + 1;
                    return Err(stream.encoding.undecodable().at(self.at(line)));
                }
                let rewound = TextStream { reader: Box::new(Cursor::new(raw).chain(stream.reader)), ..stream };
                return Ok(header.map(|header| (header, read.is_ok().then_some(rewound))));
            }
            read.map_err(|error| Error::from(error).at(self.at(count_lines(&raw) + 1)))?;
            if wanted > LONGEST_HEAD {
                return Err(too_long().at(self.at(1)));
            }
            wanted = (wanted * 4).min(LONGEST_HEAD + 2);
        }
    }

    fn at(&self, line: u64) -> String {
        format!("{} {} {line}", self.name, if self.dialect.counts_quoted_lines { "line" } else { "row" })
    }

    fn has_header_line(&self) -> bool {
        matches!(self.options.header, None | Some(Either::Short(true)))
    }

    /// The first whole lines that are not blank or comments, after `skip_rows` and Excel's `sep=` line.
    fn lines(&mut self, text: &[u8], is_whole: bool) -> Vec<Line> {
        let mut start = Cut::default();
        let skip = |start: Cut, lines: u64| Cut {
            bytes: start.bytes + skip_lines(&text[start.bytes..], lines),
            lines: start.lines + lines,
        };
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ 1..128, b'\r' | b'\n', ..] = text {
            if self.options.delimiter.is_none() {
                (self.dialect.delimiter, self.delimiter_known) = (*delimiter, true);
            }
            start = skip(start, 1);
        }
        let mut to_skip = (self.options.skip_rows.unwrap_or(0) as u64).saturating_sub(start.lines);
        if self.dialect.counts_quoted_lines {
            start = skip(start, std::mem::take(&mut to_skip).min(text.len() as u64));
        }
        let mut lines = Vec::new();
        while start.bytes < text.len() && lines.len() < LINES_SEARCHED {
            let mut line = self.split(text, start);
            // A title's stray quote must not swallow the header below it.
            if !line.sound && (is_whole || line.end.bytes < text.len() || text.len() > ENOUGH_READ) {
                line = self.split(&text[..skip(start, 1).bytes], start);
            }
            if line.end.bytes == text.len() && !is_whole {
                break;
            }
            let is_comment = Some(text[start.bytes]) == self.dialect.comment;
            // With no header, a line such as `"",""` is a row.
            let written = text[start.bytes..line.end.bytes].trim_ascii();
            let is_blank = line.is_blank() && (self.has_header_line() || written.len() < line.cells.len());
            start = line.end;
            if to_skip == 0 && !is_comment && !is_blank {
                lines.push(line);
                if matches!(&lines[..], [only] if self.settles(only)) {
                    break;
                }
            }
            to_skip = to_skip.saturating_sub(1);
        }
        lines
    }

    fn split(&self, text: &[u8], start: Cut) -> Line {
        let by = |delimiter| first_line(Dialect { delimiter, ..self.dialect }, text, start);
        if self.delimiter_known {
            return by(self.dialect.delimiter);
        }
        let first = &text[start.bytes..][..skip_lines(&text[start.bytes..], 1)];
        let has_quote = self.dialect.quote.is_some_and(|quote| first.contains(&quote));
        // A quote that is text under every delimiter, as in `5" disk,price`, counts against none of them.
        let rank = |line: &Line| {
            (line.sound && line.cells.len() > 1, !has_quote || !has_stray_quote(line, text), line.cells.len())
        };
        let mut best = by(DELIMITERS[0]);
        for line in DELIMITERS[1..]
            .iter()
            .filter(|delimiter| has_quote || first.contains(delimiter))
            .map(|delimiter| by(*delimiter))
        {
            if line.cells.len() > 1 && rank(&line) > rank(&best) {
                best = line;
            } else if line.cells.len() > 1 && rank(&line) == rank(&best) {
                best.rival = Some(line.dialect.delimiter);
            }
        }
        best
    }

    fn choose(&self, lines: Vec<Line>) -> Result<Option<Header>> {
        let Some(first) = lines.first() else {
            let Some(Either::Full(names)) = &self.options.header else { return Ok(None) };
            return Ok(Some(Header {
                dialect: self.dialect,
                names: unique_names(names, 0),
                lines: u64::MAX,
                title_lines: 0,
            }));
        };
        let line = if self.has_header_line() { self.header_line(&lines)? } else { first };
        let at = self.at(line.start.lines + 1);
        if let Some(rival) = line.rival {
            let [one, other] = [line.dialect.delimiter, rival].map(|delimiter| char::from(delimiter).escape_default());
            return Err(Error::failed(format!(
                "{at}: both \"{one}\" and \"{other}\" split this line into {} cells. Set `delimiter`",
                line.cells.len()
            )));
        }
        if line.cells.len().max(self.width) > MOST_COLUMNS {
            return Err(too_many_columns().at(at));
        }
        let (names, lines) = match &self.options.header {
            Some(Either::Full(names)) => (self.name_columns(names, 0), line.start.lines),
            Some(Either::Short(false)) => (unique_names(&[], line.cells.len().max(self.width)), line.start.lines),
            _ if !line.sound => {
                return Err(Error::failed(format!(
                    "{at}: a quote in the header is never closed, or has text after it. Mend it, or set `quote`"
                )));
            }
            _ => (self.name_columns(&line.cells, self.width), line.end.lines),
        };
        let title_lines = if line.start == first.start { 0 } else { line.start.lines };
        Ok(Some(Header { dialect: line.dialect, names, lines, title_lines }))
    }

    /// Returns the names for the header `cells`, and reports those that repeat to the pipeline.
    fn name_columns(&self, cells: &[String], width: usize) -> Vec<String> {
        let names = unique_names(cells, width);
        for (cell, copy_name) in cells.iter().zip(&names) {
            let name = trim_name(cell);
            if !name.is_empty() && name != *copy_name {
                (self.hints.on_repeated_header)(RepeatedHeader { name, copy_name: copy_name.clone() });
            }
        }
        names
    }

    fn fits(&self, line: &Line) -> bool {
        line.cells.len() <= MOST_COLUMNS && (self.hints.fits)(&unique_names(&line.cells, self.width))
    }

    fn is_mostly_empty(&self, line: &Line) -> bool {
        line.cells.len().max(self.width) > 2 * line.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }

    /// Whether this first line is the header, whatever follows it.
    fn settles(&self, first: &Line) -> bool {
        first.cells.len() > 1 && !self.is_mostly_empty(first) && self.fits(first)
    }

    /// `lines` is not empty.
    fn header_line<'a>(&self, lines: &'a [Line]) -> Result<&'a Line> {
        let names_columns = !(self.hints.fits)(&["\0".to_owned()]);
        if let Some(line) = lines.iter().filter(|_| names_columns).find(|line| self.fits(line)) {
            return Ok(line);
        }
        let (first, below) = (&lines[0], &lines[1..]);
        let mostly_empty = self.is_mostly_empty(first);
        let several = |delimiter: &u8| {
            below.iter().filter(|line| line.dialect.delimiter == *delimiter && line.cells.len() > 1).count()
        };
        let above_several = first.cells.len() == 1
            && [self.dialect.delimiter].iter().chain(&DELIMITERS).any(|delimiter| 2 * several(delimiter) > below.len());
        if self.options.skip_rows.is_some() || !mostly_empty && !above_several {
            return Ok(first);
        }
        let width = self.width.max(lines.iter().map(|line| line.cells.len()).max().unwrap_or(0));
        let is_filled =
            |line: &&Line| line.cells.iter().filter(|cell| !cell.trim().is_empty()).count() > 1.max((width - 1) / 2);
        let likely = lines.iter().find(is_filled).map(|line| line.start.lines);
        let message = format!(
            "{}: this looks like a title, not a header. Set `skip_rows` to the number of lines above the header{}, or to 0 if this is the header",
            self.at(first.start.lines + 1),
            likely.map(|lines| format!(" ({lines}, it seems)")).unwrap_or_default()
        );
        // A single column whose values hold a delimiter looks much the same, but its rows rarely all have as many cells.
        let rows = lines.iter().filter(|line| Some(line.start.lines) >= likely);
        let is_sure = mostly_empty || rows.clone().count() > 1 && rows.clone().all(|line| line.cells.len() == width);
        Err(likely
            .filter(|_| is_sure)
            .into_iter()
            .fold(Error::failed(message), |error, lines| error.about(format!("{TITLE_LINES}{lines}"))))
    }
}

fn first_line(dialect: Dialect, text: &[u8], start: Cut) -> Line {
    let rest = &text[start.bytes..];
    let mut length = skip_lines(rest, 1);
    let tokens = loop {
        let tokens = Tokens::new(&dialect, &rest[..length]);
        if !tokens.unclosed || tokens.records.len() > 1 || length == rest.len() {
            break tokens;
        }
        length = rest.len().min(length * 2);
        length += skip_lines(&rest[length..], 1);
    };
    let record = tokens.records[0];
    let length = record.span.end as usize + skip_lines(&rest[record.span.end as usize..], 1);
    let lines = if dialect.counts_quoted_lines { count_lines(&rest[record.span.range()]) + 1 } else { 1 };
    let shown = super::tokens::Record { cells: record.cells.min(MOST_COLUMNS as u32 + 1), ..record };
    Line {
        dialect,
        cells: tokens.texts(&rest[..length], &shown),
        rival: None,
        sound: tokens.malformed_cell(&record).is_none() && !(tokens.unclosed && tokens.records.len() == 1),
        start,
        end: Cut { bytes: start.bytes + length, lines: start.lines + lines },
    }
}

fn has_stray_quote(line: &Line, text: &[u8]) -> bool {
    let text = &text[line.start.bytes..line.end.bytes];
    let tokens = Tokens::new(&line.dialect, text);
    let mut cells = (0..tokens.records[0].cells as usize).map(|cell| tokens.raw_cell(&tokens.records[0], cell));
    cells.any(|raw| {
        !tokens.is_quoted(text, raw) && line.dialect.quote.is_some_and(|quote| text[raw.range()].contains(&quote))
    })
}

/// The length of the first `lines` lines.
fn skip_lines(text: &[u8], lines: u64) -> usize {
    let mut ends = memchr::memchr2_iter(b'\n', b'\r', text).filter(|at| !text[*at..].starts_with(b"\r\n"));
    lines.checked_sub(1).map_or(0, |skipped| ends.nth(skipped as usize).map_or(text.len(), |end| end + 1))
}

fn trim_name(cell: &str) -> String {
    cell.trim_matches(|character: char| character.is_whitespace() || character == '\u{FEFF}').to_owned()
}

/// Trims each name. An empty one becomes `column_N`, and a repeated one gets `_2`.
fn unique_names(cells: &[String], width: usize) -> Vec<String> {
    let written: HashSet<String> = cells.iter().map(|cell| trim_name(cell)).collect();
    let mut uses = std::collections::HashMap::<String, usize>::new();
    let name = |index: usize| {
        let own = cells.get(index).map(|cell| trim_name(cell)).filter(|name| !name.is_empty());
        let base = own.clone().unwrap_or_else(|| format!("column_{}", index + 1));
        let count = uses.entry(base.clone()).or_default();
        loop {
            *count += 1;
            let name = if *count == 1 { base.clone() } else { format!("{base}_{count}") };
            if own.as_ref() == Some(&name) || !written.contains(&name) {
                return name;
            }
        }
    };
    (0..cells.len().max(width)).map(name).collect()
}
