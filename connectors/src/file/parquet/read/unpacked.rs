//! The pages of one row group, ready to decode. Snappy is undone here, and slices share the pages that they meet in.

use std::collections::HashMap;
use std::io::{Read, Take};
use std::sync::{Arc, Mutex, PoisonError};

use parquet::arrow::arrow_reader::{ArrowReaderMetadata, RowGroups};
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;

use super::stored::StoredGroup;
use crate::file::parquet::snappy::unpack;

#[derive(Clone)]
pub struct GroupPages {
    stored: Arc<StoredGroup>,
    pub metadata: ArrowReaderMetadata,
    index: usize,
    shared: SharedPages,
}

/// For each leaf of a row group, its dictionary and its latest page, each with its number. In a wide table, one page spans many slices.
type SharedPages = Arc<Mutex<HashMap<(usize, bool), (usize, SharedPage)>>>;
/// It is locked while it is read.
type SharedPage = Arc<Mutex<Option<Page>>>;

impl GroupPages {
    pub fn new(stored: StoredGroup, metadata: ArrowReaderMetadata, index: usize) -> Self {
        Self { stored: Arc::new(stored), metadata, index, shared: SharedPages::default() }
    }

    pub fn group(&self) -> &RowGroupMetaData {
        self.metadata.metadata().row_group(self.index)
    }

    /// Returns the stored bytes from `offset` on. The reader's limit starts at `u64::MAX`, to count what is consumed.
    pub fn open_reader(&self, offset: u64) -> Result<Take<impl Read>> {
        Ok(self.stored.get_read(offset)?.take(u64::MAX))
    }

    pub fn of_leaf(&self, leaf: usize) -> Result<Box<dyn PageReader>> {
        let column = self.group().column(leaf);
        let has_snappy = column.compression() == Compression::SNAPPY;
        let left_to_library = if has_snappy { Compression::UNCOMPRESSED } else { column.compression() };
        let column = column.clone().into_builder().set_compression(left_to_library).build()?;
        let stored = SerializedPageReader::new(self.stored.clone(), &column, self.num_rows(), None)?;
        let remaining_values = column.num_values().unsigned_abs() as usize;
        Ok(Box::new(ColumnPages { stored, has_snappy, leaf, shared: self.shared.clone(), passed: 0, remaining_values }))
    }
}

impl RowGroups for GroupPages {
    fn num_rows(&self) -> usize {
        self.group().num_rows().try_into().unwrap_or(0)
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(OneChunk(Some(self.of_leaf(leaf)?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

struct ColumnPages {
    stored: SerializedPageReader<StoredGroup>,
    has_snappy: bool,
    leaf: usize,
    shared: SharedPages,
    passed: usize,
    /// The number of values that the footer states for the pages not yet passed.
    remaining_values: usize,
}

impl ColumnPages {
    /// Counts the next page as passed, and returns its metadata.
    ///
    /// A page's checksum does not cover its header. A value count that is too high there would shift all later rows.
    fn count_next_page(&mut self) -> Result<Option<PageMetadata>> {
        let Some(page) = self.stored.peek_next_page()? else { return Ok(None) };
        self.passed += 1;
        self.remaining_values = self
            .remaining_values
            .checked_sub(page.num_levels.unwrap_or(0))
            .ok_or_else(|| ParquetError::General("a column has more values than the footer states".to_owned()))?;
        Ok(Some(page))
    }
}

fn undo_snappy(page: &mut Page) -> Result<()> {
    let (body, levels) = match page {
        Page::DataPageV2 { is_compressed: false, .. } => return Ok(()),
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
        }
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
    };
    *body = unpack(body, levels).ok_or_else(|| ParquetError::General("a page's snappy data is wrong".to_owned()))?;
    Ok(())
}

impl Iterator for ColumnPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}

impl PageReader for ColumnPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(next) = self.count_next_page()? else { return Ok(None) };
        let shared = {
            let mut all = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
            let latest = all.entry((self.leaf, next.is_dict)).or_default();
            if latest.0 != self.passed {
                *latest = (self.passed, SharedPage::default());
            }
            latest.1.clone()
        };
        let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
        if shared.is_some() {
            self.stored.skip_next_page()?;
        } else if let Some(mut page) = self.stored.get_next_page()? {
            if self.has_snappy {
                undo_snappy(&mut page)?;
            }
            *shared = Some(page);
        }
        Ok(shared.clone())
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        if self.count_next_page()?.is_some() { self.stored.skip_next_page() } else { Ok(()) }
    }
}
