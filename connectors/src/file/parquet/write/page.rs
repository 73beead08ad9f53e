//! One batch's column as a finished page, or as indices that wait for the row group's dictionary.

use std::cell::RefCell;
use std::io::Write;

use arrow::array::{Array, ArrayRef};
use bytes::Bytes;
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page as Content, PageWriter};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::checksum::add_checksum;
use super::string_encoding::{EncodingChoice, StringEncoding};
use super::values::{Extent, Kind, Values};
use super::write_failure;
use crate::file::format::gzip;
use crate::file::options::Compression;
use crate::file::parquet::bits::put_levels;
use crate::file::parquet::snappy::{HEAD_ROOM, Packer, Shape};

#[derive(Clone, Copy)]
pub struct PageOptions {
    pub compression: Compression,
    pub deltas: bool,
}

pub struct Page {
    pub header: Bytes,
    pub body: Bytes,
    pub uncompressed_bytes: usize,
    pub encoding: Encoding,
}

pub struct ColumnPiece {
    pub rows: usize,
    pub nulls: usize,
    pub extent: Option<Extent>,
    pub content: PieceContent,
    /// Replaces a plain page in `content` if the column then turns out to be dictionary-encoded.
    pub indexed_fallback: Option<PieceContent>,
}

pub enum PieceContent {
    Page(Page),
    Indexed { levels: Vec<u8>, dictionary: Values, indices: Vec<u32> },
}

impl ColumnPiece {
    /// `choice` is given for a column that must keep one encoding.
    pub fn new(kind: Kind, column: &ArrayRef, options: PageOptions, choice: Option<&EncodingChoice>) -> Result<Self> {
        let values = Values::new(kind, column)?;
        let rows = column.len();
        let nulls = rows - values.len();
        let mut levels = vec![0; HEAD_ROOM];
        put_levels(rows, column.nulls(), &mut levels);

        let encoding = choice.and_then(EncodingChoice::get_encoding);
        if encoding != Some(StringEncoding::Plain)
            && let Some((dictionary, indices)) = values.dictionary(options.deltas)?
        {
            let extent = dictionary.extent();
            let content = PieceContent::Indexed { levels, dictionary, indices };
            return Ok(Self { rows, nulls, extent, content, indexed_fallback: None });
        }

        // Repeated values need not be removed here, because the row group's dictionary does that.
        let index_all_values = || PieceContent::Indexed {
            levels: levels.clone(),
            dictionary: values.clone(),
            indices: (0..values.len() as u32).collect(),
        };
        let indexed_fallback = (choice.is_some() && encoding.is_none()).then(index_all_values);
        let content = if encoding == Some(StringEncoding::Dictionary) {
            index_all_values()
        } else {
            PieceContent::Page(Page::of_values(rows, levels, &values, options)?)
        };
        Ok(Self { rows, nulls, extent: values.extent(), content, indexed_fallback })
    }
}

impl Page {
    pub fn of_values(rows: usize, mut levels: Vec<u8>, values: &Values, options: PageOptions) -> Result<Self> {
        let (encoding, lengths_end) = values.put_all(options.deltas, &mut levels);
        let shape = Shape { values: rows, dense_bytes: lengths_end.map_or(0, |end| end - HEAD_ROOM) };
        Self::data(shape, levels, encoding, options.compression)
    }

    pub fn of_indices(rows: usize, body: Vec<u8>, compression: Compression) -> Result<Self> {
        Self::data(Shape { values: rows, dense_bytes: 0 }, body, Encoding::RLE_DICTIONARY, compression)
    }

    fn data(shape: Shape, body: Vec<u8>, encoding: Encoding, compression: Compression) -> Result<Self> {
        let (def_level_encoding, rep_level_encoding) = (Encoding::RLE, Encoding::RLE);
        Self::new(body, shape, compression, |buf| Content::DataPage {
            buf,
            num_values: shape.values as u32,
            encoding,
            def_level_encoding,
            rep_level_encoding,
            statistics: None,
        })
    }

    pub fn dictionary(entries: usize, plain: &[u8], compression: Compression) -> Result<Self> {
        let shape = Shape { values: entries, dense_bytes: 0 };
        Self::new([&[0; HEAD_ROOM], plain].concat(), shape, compression, |buf| Content::DictionaryPage {
            buf,
            num_values: entries as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })
    }

    /// `body` starts with [`HEAD_ROOM`].
    fn new(
        body: Vec<u8>,
        shape: Shape,
        compression: Compression,
        content: impl FnOnce(Bytes) -> Content,
    ) -> Result<Self> {
        let size = body.len() - HEAD_ROOM;
        if size > i32::MAX as usize / 2 {
            return Err(Error::failed("a batch of one column is too large for a Parquet page"));
        }
        let body = compress(body, shape, compression).doing(|| "cannot compress a Parquet page")?;
        let page = CompressedPage::new(content(body.clone()), size);
        let encoding = page.encoding();
        let mut header = HeaderOnly { header: Vec::new(), seen: 0 };
        let mut tracked = TrackedWrite::new(&mut header);
        let written = SerializedPageWriter::new(&mut tracked).write_page(page).map_err(write_failure)?;
        tracked.into_inner().map_err(write_failure)?;
        let header = add_checksum(&header.header[..written.compressed_size - body.len()], &body)?;
        Ok(Self { uncompressed_bytes: header.len() + size, header, body, encoding })
    }

    pub fn stored_bytes(&self) -> usize {
        self.header.len() + self.body.len()
    }
}

/// The library writes a header only together with its page. This keeps the start and saves copying the rest.
struct HeaderOnly {
    header: Vec<u8>,
    seen: usize,
}

impl Write for HeaderOnly {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        const LONGEST_HEADER: usize = 64;
        self.header.extend_from_slice(&bytes[..bytes.len().min(LONGEST_HEADER.saturating_sub(self.seen))]);
        self.seen += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn compress(body: Vec<u8>, shape: Shape, compression: Compression) -> std::io::Result<Bytes> {
    thread_local! {
        static SNAPPY: RefCell<Packer> = RefCell::default();
        static ZSTD: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    }
    match compression {
        Compression::None => Ok(Bytes::from(body).slice(HEAD_ROOM..)),
        Compression::Zstd => ZSTD.with_borrow_mut(|zstd| zstd.compress(&body[HEAD_ROOM..])).map(Bytes::from),
        Compression::Gzip => gzip(&body[HEAD_ROOM..]).map(Bytes::from),
        Compression::Snappy => SNAPPY.with_borrow_mut(|snappy| snappy.pack(body, shape)),
    }
}
