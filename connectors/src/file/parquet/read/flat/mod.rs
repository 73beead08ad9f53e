//! Decoding the usual columns: numbers and texts in no list or struct, stored plainly or in a dictionary.
//!
//! Plain numbers and texts stay in their pages, where the library would copy each. Whatever is rare or wrong gives
//! `None` here, and the library then reads those rows or names the fault.

mod dense;
mod page;
mod runs;

use arrow::array::{ArrayRef, BooleanBufferBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;

use self::dense::{Dense, Numbers, Texts, coded};
use self::page::Plain;
pub use self::page::{OpenPage, Stored};
pub use self::runs::Runs;

pub struct FlatColumn {
    pages: Box<dyn PageReader>,
    page: OpenPage,
    is_optional: bool,
    dense: Box<dyn Dense>,
    dictionary: Option<ArrayRef>,
    /// Whether a batch whose values are all in the dictionary comes as one.
    stays_coded: bool,
}

impl FlatColumn {
    pub fn new(
        chunk: &ColumnChunkMetaData,
        data_type: &DataType,
        stays_coded: bool,
        pages: impl FnOnce() -> Option<Box<dyn PageReader>>,
    ) -> Option<Self> {
        use DataType::{Date32, Float32, Float64, Int32, Int64, Timestamp, UInt32, UInt64, Utf8View};
        #[expect(deprecated, reason = "old writers name it for levels that a flat column does not have")]
        let known = [
            Encoding::PLAIN,
            Encoding::PLAIN_DICTIONARY,
            Encoding::RLE_DICTIONARY,
            Encoding::RLE,
            Encoding::BIT_PACKED,
        ];
        let dense: Box<dyn Dense> = match (data_type, chunk.column_type()) {
            _ if chunk.encodings().any(|encoding| !known.contains(&encoding)) => return None,
            (Int32 | UInt32 | Date32, Physical::INT32) | (Float32, Physical::FLOAT) => {
                Box::new(Numbers::<u32>::new(data_type))
            }
            (Int64 | UInt64 | Timestamp(..), Physical::INT64) | (Float64, Physical::DOUBLE) => {
                Box::new(Numbers::<u64>::new(data_type))
            }
            (Utf8View, Physical::BYTE_ARRAY) => Box::new(Texts::new()),
            _ => return None,
        };
        let is_optional = chunk.column_descr().max_def_level() > 0;
        Some(Self { pages: pages()?, page: OpenPage::default(), is_optional, dense, dictionary: None, stays_coded })
    }

    pub fn skip(&mut self, mut rows: usize) -> Option<()> {
        while rows > 0 {
            if let own @ 1.. = self.page.rows_left.min(rows) {
                let count = self.page.pass_rows(own, None)?;
                match &mut self.page.values {
                    Stored::Plain(plain) => self.dense.skip(plain, count)?,
                    Stored::Indices(indices) => indices.take(count, |_| {})?,
                }
                rows -= own;
            } else if let Some(all) = self.pages.peek_next_page().ok()??.num_levels.filter(|all| *all <= rows) {
                self.pages.skip_next_page().ok()?;
                rows -= all;
            } else {
                self.turn_page(true)?;
            }
        }
        Some(())
    }

    pub fn read(&mut self, rows: usize) -> Option<ArrayRef> {
        let (mut valid, mut indices, mut has_plain) = (BooleanBufferBuilder::new(rows), Vec::new(), false);
        while valid.len() < rows {
            while self.page.rows_left == 0 {
                self.turn_page(valid.is_empty())?;
            }
            let count = self.page.pass_rows(self.page.rows_left.min(rows - valid.len()), Some(&mut valid))?;
            match &mut self.page.values {
                Stored::Indices(_) if self.dictionary.is_none() => return None,
                Stored::Indices(stored) => {
                    indices.reserve(rows - indices.len());
                    stored.append(count, &mut indices)?;
                }
                Stored::Plain(plain) => {
                    self.dense.add_indexed(&std::mem::take(&mut indices))?;
                    self.dense.add_plain(plain, count, rows)?;
                    has_plain = true;
                }
            }
        }
        let nulls = Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
        if self.stays_coded && !has_plain && !indices.is_empty() {
            return coded(self.dictionary.clone()?, indices, nulls);
        }
        self.dense.add_indexed(&indices)?;
        self.dense.finish(nulls)
    }

    /// Opens the next page, or reads it if it is the dictionary.
    fn turn_page(&mut self, is_between_batches: bool) -> Option<()> {
        // Its memory is then free for the next.
        self.page = OpenPage::default();
        match self.pages.get_next_page().ok()?? {
            Page::DictionaryPage {
                buf, num_values, encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY, ..
            } if is_between_batches && self.dictionary.is_none() => {
                self.dense.add_plain(&mut Plain::new(buf), num_values as usize, num_values as usize)?;
                self.dictionary = Some(self.dense.finish_dictionary()?);
            }
            page => self.page = OpenPage::new(&page, self.is_optional)?,
        }
        Some(())
    }
}
