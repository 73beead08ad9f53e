//! Writing a text format: each batch is printed, encoded and compressed on its own, so the pieces just join up.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use hakobu_sql::kernel::as_text;
use hakobu_sql::{Error, Kernel, Result};

use super::Encoding;
use crate::file::format::{FileEncoder, FileWriter, gzip};
use crate::file::options::Compression;
use crate::file::storage::Output;
use crate::{BadRow, Encoded, Encoder, Piece, Rows};

/// How one format lays out cells that are already text.
pub trait TextLayout: Send + Sync {
    fn header(&self) -> Vec<u8>;

    fn print(&self, cells: &[&StringViewArray], rows: usize) -> Result<Vec<u8>>;
}

pub struct TextFormat {
    pub schema: SchemaRef,
    /// One for each column, from its values to what the layout takes.
    pub kernels: Vec<Kernel>,
    pub layout: Box<dyn TextLayout>,
    pub encoding: Encoding,
    pub bom: bool,
    pub compression: Compression,
}

impl TextFormat {
    fn print(&self, texts: &Rows) -> Result<Result<Vec<u8>, char>> {
        let cells: Vec<_> = texts.columns.iter().map(|column| as_text(column)).collect::<Result<_>>()?;
        Ok(self.in_encoding(self.layout.print(&cells, texts.len())?))
    }

    fn in_encoding(&self, text: Vec<u8>) -> Result<Vec<u8>, char> {
        if self.encoding.is_utf8() {
            return Ok(text);
        }
        let mut bytes = Vec::new();
        self.encoding
            .encode(simdutf8::basic::from_utf8(&text).map_err(|_| char::REPLACEMENT_CHARACTER)?, &mut bytes)?;
        Ok(bytes)
    }

    fn unencodable(&self, texts: &Rows) -> Result<Vec<BadRow>> {
        let (mut bad, mut scratch) = (Vec::new(), Vec::new());
        for (field, column) in self.schema.fields().iter().zip(&texts.columns) {
            for (row, text) in as_text(column)?.iter().enumerate() {
                scratch.clear();
                if let Some(Err(character)) = text.map(|text| self.encoding.encode(text, &mut scratch)) {
                    let reason = format!(
                        "has a character that {} lacks; replace it, or change `encoding`",
                        self.encoding.0.name()
                    );
                    bad.push(
                        BadRow::new(texts.place(row), reason)
                            .in_column(field.name())
                            .showing(Some(character.to_string())),
                    );
                }
            }
        }
        Ok(bad)
    }

    /// Gzip members and zstd frames can simply be put one after another.
    fn compress(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        Ok(match self.compression {
            Compression::Gzip => gzip(&bytes)?,
            Compression::Zstd => {
                let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                compressor.include_checksum(true)?;
                compressor.compress(&bytes)?
            }
            Compression::None | Compression::Snappy => bytes,
        })
    }

    fn lacks(&self, character: char) -> Error {
        Error::invalid(format!(
            "a column name or option has `{character}`, which {} lacks. Rename it",
            self.encoding.0.name()
        ))
        .about("encoding")
    }
}

impl Encoder for TextFormat {
    fn encode(&self, rows: Rows) -> Result<Encoded> {
        let mut bad = Vec::new();
        let mut columns: Vec<ArrayRef> = Vec::new();
        for (index, (field, kernel)) in self.schema.fields().iter().zip(&self.kernels).enumerate() {
            columns.push(rows.checked(index, field.name(), kernel.apply(&rows.columns[index])?, &mut bad));
        }
        let texts = Rows { columns, places: rows.places };
        let bytes = match self.print(&texts.without(&mut bad)?)? {
            Ok(bytes) => bytes,
            Err(_) => {
                bad.append(&mut self.unencodable(&texts)?);
                self.print(&texts.without(&mut bad)?)?.map_err(|character| self.lacks(character))?
            }
        };
        Ok(Encoded { piece: Piece::new(self.compress(bytes)?), bad })
    }
}

impl FileEncoder for TextFormat {
    fn start(self: Arc<Self>, mut output: Box<dyn Output>) -> Result<Box<dyn FileWriter>> {
        let mark = if self.bom { "\u{FEFF}" } else { "" };
        let head = self
            .in_encoding([mark.as_bytes(), &self.layout.header()].concat())
            .map_err(|character| self.lacks(character))?;
        let head = self.compress(head)?;
        output.write_all(&head)?;
        Ok(Box::new(Joined { output, head }))
    }

    fn joins(&self) -> bool {
        true
    }
}

struct Joined {
    output: Box<dyn Output>,
    head: Vec<u8>,
}

impl FileWriter for Joined {
    fn write(&mut self, piece: Piece) -> Result<()> {
        Ok(self.output.write_all(&piece.open::<Vec<u8>>()?)?)
    }

    fn append(&mut self, segment: Bytes) -> Result<()> {
        Ok(self.output.write_all(segment.strip_prefix(self.head.as_slice()).ok_or_else(crate::sink::foreign_rows)?)?)
    }

    fn finish(self: Box<Self>) -> Result<Box<dyn Output>> {
        Ok(self.output)
    }
}
