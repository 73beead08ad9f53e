//! One column of a row group, joined from the pieces of its batches.

use std::collections::VecDeque;
use std::io::Read;

use bytes::{Buf, Bytes};
use hakobu_sql::Result;
use parquet::basic::Encoding;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::ColumnDescPtr;

use super::dictionary::Dictionary;
use super::page::{ColumnPiece, Page, PageOptions, PieceContent};
use super::string_encoding::StringEncoding;
use super::values::{Extent, Kind, Values, statistics};
use super::write_failure;
use crate::file::parquet::bits::put_indices;

pub struct ColumnChunk {
    kind: Kind,
    options: PageOptions,
    dictionary: Dictionary,
    /// Some readers allow no page of indices after one of values.
    has_values: bool,
    pages: Vec<Page>,
    rows: usize,
    nulls: usize,
    extent: Option<Extent>,
    page_bytes: usize,
}

impl ColumnChunk {
    pub fn new(kind: Kind, options: PageOptions) -> Self {
        let (dictionary, pages) = Default::default();
        Self { kind, options, dictionary, has_values: false, pages, rows: 0, nulls: 0, extent: None, page_bytes: 0 }
    }

    pub fn stored_bytes(&self) -> usize {
        self.page_bytes + self.dictionary.plain.len()
    }

    /// Adds `values` to the dictionary and returns their indices, or `None` if the page must hold the values itself.
    fn add_to_dictionary(&mut self, values: &Values, encoding: Option<StringEncoding>) -> Option<Vec<u32>> {
        match (encoding, values) {
            (Some(StringEncoding::Dictionary), Values::Texts(strings)) => Some(self.dictionary.add_strings(strings)),
            (None, _) if !self.has_values => self.dictionary.enter(values),
            _ => None,
        }
    }

    /// Without an `encoding`, the chunk uses its dictionary for as long as that is worthwhile.
    pub fn add(&mut self, piece: ColumnPiece, encoding: Option<StringEncoding>) -> Result<()> {
        let content = match piece.indexed_fallback {
            Some(fallback) if encoding == Some(StringEncoding::Dictionary) => fallback,
            _ => piece.content,
        };
        let page = match content {
            PieceContent::Page(page) => page,
            PieceContent::Indexed { mut levels, dictionary, mut indices } => {
                if let Some(own) = self.add_to_dictionary(&dictionary, encoding) {
                    if (0..).zip(&own).any(|(index, own)| index != *own) {
                        indices.iter_mut().for_each(|index| *index = own[*index as usize]);
                    }
                    put_indices(&indices, (self.dictionary.entries().max(2) - 1).ilog2() + 1, &mut levels);
                    Page::of_indices(piece.rows, levels, self.options.compression)?
                } else {
                    Page::of_values(piece.rows, levels, &dictionary.take(indices)?, self.options)?
                }
            }
        };
        self.has_values |= page.encoding != Encoding::RLE_DICTIONARY;
        self.rows += piece.rows;
        self.nulls += piece.nulls;
        self.extent = self.extent.take().into_iter().chain(piece.extent).reduce(Extent::or);
        self.page_bytes += page.stored_bytes();
        self.pages.push(page);
        Ok(())
    }

    pub fn close(
        mut self,
        descriptor: ColumnDescPtr,
        codec: parquet::basic::Compression,
    ) -> Result<(Parts, ColumnCloseResult)> {
        let has_dictionary = self.pages.first().is_some_and(|page| page.encoding == Encoding::RLE_DICTIONARY);
        if has_dictionary {
            self.pages.insert(
                0,
                Page::dictionary(self.dictionary.entries(), &self.dictionary.plain, self.options.compression)?,
            );
        }
        let stored: usize = self.pages.iter().map(Page::stored_bytes).sum();
        let metadata = ColumnChunkMetaData::builder(descriptor)
            .set_compression(codec)
            .set_encodings(self.pages.iter().map(|page| page.encoding).chain([Encoding::RLE]).collect())
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(stored as i64)
            .set_total_uncompressed_size(self.pages.iter().map(|page| page.uncompressed_bytes as i64).sum())
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(if has_dictionary { self.pages[0].stored_bytes() as i64 } else { 0 })
            .set_statistics(statistics(self.kind, self.extent, self.nulls as u64))
            .build()
            .map_err(write_failure)?;
        let (bytes_written, rows_written) = (stored as u64, self.rows as u64);
        let closed = ColumnCloseResult {
            bytes_written,
            rows_written,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((Parts(self.pages.into_iter().flat_map(|page| [page.header, page.body]).collect()), closed))
    }
}

/// A column's bytes, for the library to copy into the file. It reads them once, from the start.
#[derive(Clone)]
pub struct Parts(pub VecDeque<Bytes>);

impl Read for Parts {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        while self.0.pop_front_if(|part| part.is_empty()).is_some() {}
        self.0.front_mut().map_or(Ok(0), |part| part.reader().read(buffer))
    }
}

impl Length for Parts {
    fn len(&self) -> u64 {
        self.0.iter().map(|part| part.len() as u64).sum()
    }
}

impl ChunkReader for Parts {
    type T = Self;

    fn get_read(&self, start: u64) -> Result<Self, ParquetError> {
        let mut rest = self.clone();
        std::io::copy(&mut rest.by_ref().take(start), &mut std::io::sink())?;
        Ok(rest)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
