//! Character encodings. Bytes that do not decode, and characters that do not encode, are never replaced.

use std::io::{self, BufRead, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use encoding_rs::{Decoder, DecoderResult, EncoderResult, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};
use hakobu_sql::text::TextBuffer;
use hakobu_sql::{Error, Result};
use serde::Deserialize;

use crate::Context;
use crate::file::format::Stretch;
use crate::file::storage::{InputFile, Stream};

/// The subject of the error for bytes that do not decode.
pub const UNDECODABLE: &str = "undecodable";
const GUESS_BYTES: usize = 256 << 10;
/// Enough to tell whether a file is UTF-8.
const LEAST_OF_A_FILE: usize = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Encoding(pub &'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(UTF_8)
    }
}

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(label: String) -> Result<Self, String> {
        let known = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        let found = if label.eq_ignore_ascii_case("cp932") {
            Some(SHIFT_JIS)
        } else {
            known(&label).or_else(|| known(&label.replace('_', "-")))
        };
        found.map(Self).ok_or_else(|| {
            format!("unknown encoding `{label}`. Usual ones are utf-8, shift_jis, euc-jp, utf-16le and windows-1252")
        })
    }
}

impl Encoding {
    pub fn is_utf8(self) -> bool {
        self.0 == UTF_8
    }

    pub fn is_unicode(self) -> bool {
        [UTF_8, UTF_16LE, UTF_16BE].contains(&self.0)
    }

    pub fn undecodable(self) -> Error {
        let example = if self.is_utf8() { "such as `encoding: shift_jis`" } else { "or mend that line" };
        Error::failed(format!("the bytes are not valid {}. Set `encoding` to the file's own, {example}", self.0.name()))
            .about(UNDECODABLE)
    }

    /// The likeliest encoding of files that are not UTF-8.
    pub fn guess(files: &[InputFile], context: &Context) -> Result<Self> {
        let (mut sample, mut in_utf8) = (Vec::new(), None);
        for file in files {
            let own = lines_past_ascii(file, GUESS_BYTES.saturating_sub(sample.len()).max(LEAST_OF_A_FILE), context)?;
            match std::str::from_utf8(&own) {
                _ if own.is_empty() => {}
                Err(error) if error.error_len().is_some() => {
                    sample.extend(own.into_iter().take(GUESS_BYTES.saturating_sub(sample.len())))
                }
                _ => in_utf8 = in_utf8.or(Some(file)),
            }
        }
        // Text that is UTF-8 but for a stray byte is damaged, and any guess would garble all of it.
        let characters = |text: &str| text.chars().filter(|character| !character.is_ascii()).count();
        let (valid, invalid) = sample.utf8_chunks().fold((0, 0), |(valid, invalid), chunk| {
            (valid + characters(chunk.valid()), invalid + chunk.invalid().len())
        });
        if valid >= 2 * invalid {
            return Ok(Self::default());
        }
        if let Some(file) = in_utf8 {
            return Err(file.unreadable("it seems to be UTF-8, and other files of the input are not. Copy them separately, or pass --encoding if all have one"));
        }
        let mut detector = chardetng::EncodingDetector::new(chardetng::Iso2022JpDetection::Deny);
        detector.feed(&sample, false);
        // The top-level domain `jp` makes the detector prefer Shift_JIS or EUC-JP whenever the bytes are valid in one.
        Ok(Self(detector.guess(Some(b"jp"), chardetng::Utf8Detection::Deny)))
    }

    /// Turns whole records into UTF-8, leaving the check of UTF-8 itself to [`TextBuffer`].
    /// Fails with the text before the bytes that do not decode.
    pub fn decode(self, bytes: Vec<u8>) -> Result<Vec<u8>, Vec<u8>> {
        if self.is_utf8() {
            return Ok(bytes);
        }
        let mut text = Vec::new();
        if decode_into(&mut self.0.new_decoder_without_bom_handling(), &bytes, true, &mut text) {
            Ok(text)
        } else {
            Err(text)
        }
    }

    /// Fails with the first character that the encoding lacks.
    pub fn encode(self, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
        if self.0 == UTF_16LE || self.0 == UTF_16BE {
            out.extend(
                text.encode_utf16()
                    .flat_map(|unit| if self.0 == UTF_16LE { unit.to_le_bytes() } else { unit.to_be_bytes() }),
            );
            return Ok(());
        }
        let japanese = [SHIFT_JIS, encoding_rs::EUC_JP, encoding_rs::ISO_2022_JP].contains(&self.0);
        // These would be written as `\` and `~`, and read back so.
        if let Some(lossy) = ['¥', '‾'].into_iter().find(|lossy| japanese && text.contains(*lossy)) {
            return Err(lossy);
        }
        // Half-width kana would become full-width.
        if let Some(kana) =
            (self.0 == encoding_rs::ISO_2022_JP).then(|| text.chars().find(|kana| ('｡'..='ﾟ').contains(kana))).flatten()
        {
            return Err(kana);
        }
        // The wave dash of JIS and macOS has the code that Windows reads as a full-width tilde.
        let windows = (japanese && text.contains('〜')).then(|| text.replace('〜', "～"));
        let mut rest = windows.as_deref().unwrap_or(text);
        let mut encoder = self.0.new_encoder();
        loop {
            out.reserve(rest.len() + 16);
            match encoder.encode_from_utf8_to_vec_without_replacement(rest, out, true) {
                (EncoderResult::InputEmpty, _) => return Ok(()),
                (EncoderResult::Unmappable(character), _) => return Err(character),
                (EncoderResult::OutputFull, read) => rest = &rest[read..],
            }
        }
    }
}

/// About so many `bytes` of the first lines that are not ASCII. None after a byte order mark, which settles the encoding.
fn lines_past_ascii(file: &InputFile, bytes: usize, context: &Context) -> Result<Vec<u8>> {
    let (mut reader, mut lines, mut line) = (io::BufReader::new(file.stream(context)?.reader), Vec::new(), Vec::new());
    let unreadable = |error| file.unreadable(error);
    while lines.len() < bytes
        && reader.by_ref().take(GUESS_BYTES as u64).read_until(b'\n', &mut line).map_err(unreadable)? > 0
    {
        lines.extend(Some(line.drain(..)).filter(|line| !line.as_slice().is_ascii()).into_iter().flatten());
    }
    Ok(if encoding_rs::Encoding::for_bom(&lines).is_some() { Vec::new() } else { lines })
}

/// Whether all of `bytes` decoded.
fn decode_into(decoder: &mut Decoder, mut bytes: &[u8], last: bool, text: &mut Vec<u8>) -> bool {
    loop {
        let start = text.len();
        text.resize(start + bytes.len() * 3 / 2 + 16 + TextBuffer::SPARE, 0);
        let (result, read, written) = decoder.decode_to_utf8_without_replacement(bytes, &mut text[start..], last);
        text.truncate(start + written);
        bytes = &bytes[read..];
        if result != DecoderResult::OutputFull {
            return result == DecoderResult::InputEmpty;
        }
    }
}

/// A text file's bytes after any byte order mark, in an encoding in which its records can be found.
pub struct TextStream {
    pub reader: Box<dyn Read + Send>,
    /// What is left to decode, chunk by chunk.
    pub encoding: Encoding,
    pub stored_bytes: Option<Arc<AtomicU64>>,
    /// Where in the stored file it starts, if it gives that file's bytes as they are.
    pub offset: Option<u64>,
    pub lines_before: u64,
}

impl TextStream {
    /// `markers` are the bytes that give the text its structure. If none can be the second byte of a character,
    /// decoding is left to the chunks, on all cores. Otherwise the stream is decoded here.
    pub fn open(file: &InputFile, encoding: Option<Encoding>, markers: &[u8], context: &Context) -> Result<Self> {
        let mut stream = file.stream(context)?;
        let mut head = Vec::new();
        stream.reader.by_ref().take(4).read_to_end(&mut head).map_err(|error| file.unreadable(error))?;
        let refusal = match head.as_slice() {
            [0xFF, 0xFE, 0, 0] | [0, 0, 0xFE, 0xFF] => {
                Some("it is UTF-32, which `encoding` cannot read. Save it as UTF-8")
            }
            [0x1F, 0x8B, ..] => Some("it is gzip data. End its name with .gz"),
            b"PK\x03\x04" => Some("it is a zip archive or an Excel workbook. End its name with .zip or .xlsx"),
            [0xD0, 0xCF, 0x11, 0xE0] => Some("it is an old Excel workbook. Save it as .xlsx or CSV"),
            [1..=255, 0, ..] | [0, 1..=255, ..] if encoding.is_none_or(Encoding::is_utf8) => {
                Some("it looks like UTF-16. Set `encoding: utf-16le` or `utf-16be`")
            }
            _ => None,
        };
        if let Some(refusal) = refusal {
            return Err(Error::failed(format!("{} line 1: {refusal}", file.name)));
        }
        let (encoding, mark) = encoding_rs::Encoding::for_bom(&head)
            .map_or((encoding.unwrap_or_default(), 0), |(found, mark)| (Encoding(found), mark));
        let reader = Box::new(Cursor::new(head.split_off(mark)).chain(stream.reader));
        let splits_raw = encoding.is_utf8()
            || encoding.0.is_single_byte()
            || encoding.0.is_ascii_compatible() && markers.iter().all(|byte| *byte < b'@');
        if splits_raw {
            let offset = file.has_ranges().then_some(mark as u64);
            return Ok(Self { reader, encoding, stored_bytes: stream.stored_bytes, offset, lines_before: 0 });
        }
        let Stream { reader, stored_bytes } = Stream { reader, ..stream }.counted();
        let decoder = Some(encoding.0.new_decoder_without_bom_handling());
        let reader = Box::new(Decoding { reader, encoding, decoder, failed: false, text: Cursor::default() });
        Ok(Self { reader, encoding: Encoding::default(), stored_bytes, offset: None, lines_before: 0 })
    }

    /// Only a stretch of the file, in the encoding that the file's start showed.
    pub fn within(self, stretch: Option<Stretch>, file: &InputFile, context: &Context) -> Result<Self> {
        let Some(Stretch { range, lines }) = stretch else { return Ok(self) };
        let (offset, stream) = (Some(range.start), file.stream_range(range, context)?);
        Ok(Self { reader: stream.reader, stored_bytes: stream.stored_bytes, offset, lines_before: lines, ..self })
    }
}

/// Yields all the text before a fault and then the error, so that its line can be told.
struct Decoding {
    reader: Box<dyn Read + Send>,
    encoding: Encoding,
    decoder: Option<Decoder>,
    failed: bool,
    text: Cursor<Vec<u8>>,
}

impl Read for Decoding {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.text.read(buffer)?;
            if count == 0 && self.failed {
                return Err(self.encoding.undecodable().into());
            }
            let Some(decoder) = self.decoder.as_mut().filter(|_| count == 0 && !buffer.is_empty()) else {
                return Ok(count);
            };
            let (mut bytes, mut text) = (Vec::with_capacity(64 << 10), Vec::new());
            let last = self.reader.by_ref().take(64 << 10).read_to_end(&mut bytes)? == 0;
            self.failed = !decode_into(decoder, &bytes, last, &mut text);
            self.text = Cursor::new(text);
            if last {
                self.decoder = None;
            }
        }
    }
}
