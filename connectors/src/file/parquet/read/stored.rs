//! A row group's bytes as they are stored: read as they are needed from a local file, and fetched at once from a remote one.

use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use bytes::{Buf, Bytes};
use hakobu_sql::Result;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::file::storage::Blob;

pub struct StoredGroup {
    blob: Blob,
    /// Ranges of the file, each with its offset.
    fetched: Vec<(u64, Bytes)>,
}

impl StoredGroup {
    pub fn new<'a>(blob: &Blob, columns: impl Iterator<Item = &'a ColumnChunkMetaData>) -> Result<Self> {
        const WORTH_SKIPPING: u64 = 256 << 10;
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for column in columns.filter(|_| !matches!(blob, Blob::Local(_))) {
            let (start, length) = column.byte_range();
            match ranges.last_mut() {
                Some(last) if (last.end..last.end + WORTH_SKIPPING).contains(&start) => last.end = start + length,
                _ => ranges.push(start..start + length),
            }
        }
        let fetched = ranges.into_iter().map(|range| Ok((range.start, blob.read(range)?))).collect::<Result<_>>()?;
        Ok(Self { blob: blob.clone(), fetched })
    }

    fn fetched_from(&self, start: u64) -> Option<Bytes> {
        let (offset, bytes) =
            self.fetched.iter().find(|(offset, bytes)| (*offset..offset + bytes.len() as u64).contains(&start))?;
        Some(bytes.slice((start - offset) as usize..))
    }
}

impl Length for StoredGroup {
    fn len(&self) -> u64 {
        self.blob.size()
    }
}

impl ChunkReader for StoredGroup {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        const PAGE_HEADER_GUESS: usize = 512;
        let Blob::Local(mut section) = self.blob.clone() else {
            return Ok(Box::new(self.fetched_from(start).unwrap_or_default().reader()));
        };
        section.seek(SeekFrom::Start(start))?;
        Ok(Box::new(BufReader::with_capacity(PAGE_HEADER_GUESS, section)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        match self.fetched_from(start).filter(|bytes| bytes.len() >= length) {
            Some(bytes) => Ok(bytes.slice(..length)),
            None => self
                .blob
                .read(start..start.saturating_add(length as u64))
                .map_err(|error| ParquetError::External(error.into())),
        }
    }
}
