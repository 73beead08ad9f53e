//! Page checksums. The `parquet` crate verifies them but does not write them, so they are added to its page headers.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use hakobu_sql::{Error, Result};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::reader::Length;

use super::column::Parts;
use super::write_failure;
use crate::file::parquet::bits::put_zigzag;
use crate::file::parquet::thrift::{CompactReader, I32, PageHeader};

/// In Thrift's compact protocol, the high four bits of a field header are the difference from the previous field's id.
const NEXT_FIELD_ID: u8 = 1 << 4;
/// The checksum is field 4 of a page header. The page type and the two sizes precede it.
const FIELDS_BEFORE_CHECKSUM: usize = 3;

/// Returns the serialized page `header` with the CRC-32 of `body`, which is the page as stored.
pub fn add_checksum(header: &[u8], body: &[u8]) -> Result<Bytes> {
    let mut remaining = header;
    let mut reader = CompactReader::new(&mut remaining);
    for _ in 0..FIELDS_BEFORE_CHECKSUM {
        if reader.read_byte()? != NEXT_FIELD_ID | I32 {
            return Err(create_layout_error());
        }
        reader.read_integer()?;
    }
    let [next_field @ 0x20..=0xFF, suffix @ ..] = remaining else {
        return Err(create_layout_error());
    };

    let mut result = header[..header.len() - remaining.len()].to_vec();
    result.push(NEXT_FIELD_ID | I32);
    put_zigzag(libdeflater::crc32(body).cast_signed().into(), &mut result);
    result.push(next_field - NEXT_FIELD_ID);
    result.extend_from_slice(suffix);
    Ok(result.into())
}

fn create_layout_error() -> Error {
    Error::failed("cannot write Parquet: a page header has an unknown layout")
}

/// Collects the pages of the library's column writers, by leaf index. Each page is two buffers: its header and its body.
#[derive(Clone, Debug, Default)]
pub struct LibraryPages(Arc<Mutex<HashMap<usize, Vec<Bytes>>>>);

impl LibraryPages {
    fn lock_buffers(&self) -> MutexGuard<'_, HashMap<usize, Vec<Bytes>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Closes `writer`, and returns its pages with checksums and the metadata that matches them.
    pub fn close_column(&self, leaf_index: usize, writer: ArrowColumnWriter) -> Result<(Parts, ColumnCloseResult)> {
        let mut closed = writer.close().map_err(write_failure)?.close().clone();
        let buffers = self.lock_buffers().remove(&leaf_index).unwrap_or_default();
        let (pages, []) = buffers.as_chunks::<2>() else {
            return Err(create_layout_error());
        };

        let mut parts = Parts(VecDeque::new());
        let mut dictionary_bytes = None;
        for [header, body] in pages {
            let header = add_checksum(header, body)?;
            if PageHeader::read(&header[..])?.is_dictionary {
                // The library emits the dictionary after the pages that refer to it.
                dictionary_bytes = Some((header.len() + body.len()) as i64);
                parts.0.push_front(body.clone());
                parts.0.push_front(header);
            } else {
                parts.0.extend([header, body.clone()]);
            }
        }

        closed.bytes_written = parts.len();
        let compressed_bytes = closed.bytes_written.cast_signed();
        let checksum_bytes = compressed_bytes - closed.metadata.compressed_size();
        let uncompressed_bytes = closed.metadata.uncompressed_size() + checksum_bytes;
        closed.metadata = closed
            .metadata
            .into_builder()
            .set_total_compressed_size(compressed_bytes)
            .set_total_uncompressed_size(uncompressed_bytes)
            .set_dictionary_page_offset(dictionary_bytes.map(|_| 0))
            .set_data_page_offset(dictionary_bytes.unwrap_or(0))
            .build()
            .map_err(write_failure)?;
        Ok((parts, closed))
    }
}

impl PageStoreFactory for LibraryPages {
    fn create(&self, arguments: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>, ParquetError> {
        Ok(Box::new(LeafPageStore { pages: self.clone(), leaf_index: arguments.column_index() }))
    }
}

struct LeafPageStore {
    pages: LibraryPages,
    leaf_index: usize,
}

impl PageStore for LeafPageStore {
    fn put(&mut self, buffer: Bytes) -> Result<PageKey, ParquetError> {
        let mut all_buffers = self.pages.lock_buffers();
        let buffers = all_buffers.entry(self.leaf_index).or_default();
        buffers.push(buffer);
        Ok(PageKey::new(buffers.len() as u64))
    }

    fn take(&mut self, _key: PageKey) -> Result<Bytes, ParquetError> {
        Err(ParquetError::General("pages must be taken through `LibraryPages::close_column`".to_owned()))
    }
}
