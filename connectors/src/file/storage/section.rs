//! Positioned reads of an open local file, which fail once that file has been modified.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use hakobu_sql::{Error, Result};
use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};

/// The cause and the remedy in the error for a file that was modified during the run.
pub(super) const FILE_CHANGED: &str =
    "the file changed while it was being read. Run again when its writer has finished, or read a copy of it";

/// Returns the size and the modification time, which identify one version of a local file.
pub(super) fn local_stamp(metadata: &Metadata) -> String {
    format!("{}:{}.{}", metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

/// A reader with its own position in a file that other readers share.
#[derive(Clone, Debug)]
pub struct Section {
    file: Arc<File>,
    position: u64,
    length: u64,
    /// The [`local_stamp`] that the file had when it was listed. It is `None` for a private temporary file.
    expected_stamp: Option<Arc<str>>,
}

impl Section {
    /// Opens the file at `path`, which must keep `expected_stamp` for as long as it is read.
    pub(super) fn open(path: &Path, length: u64, expected_stamp: &str) -> Result<Self> {
        let file = Arc::new(File::open(path)?);
        let section = Self { file, position: 0, length, expected_stamp: Some(expected_stamp.into()) };
        section.verify_unchanged()?;
        Ok(section)
    }

    pub(super) fn from_temporary_file(file: Arc<File>, length: u64) -> Self {
        Self { file, position: 0, length, expected_stamp: None }
    }

    pub(super) fn get_length(&self) -> u64 {
        self.length
    }

    /// Reads `range` into uninitialized memory. The result is shorter than `range` if the file ends inside it.
    pub(super) fn read_range(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let length = (range.end - range.start) as usize;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let offset = range.start + bytes.len() as u64;
            let byte_count = retry_on_intr(|| pread(&*self.file, spare_capacity(&mut bytes), offset));
            if byte_count.map_err(io::Error::from)? == 0 {
                break;
            }
        }
        bytes.truncate(length);

        self.verify_unchanged()?;
        Ok(bytes)
    }

    /// Runs after every read. A write updates the modification time before the content, so no byte of another version
    /// reaches a decoder. Growth is an error too: the listed size may end inside a row, or inside an unfinished export.
    fn verify_unchanged(&self) -> Result<()> {
        match &self.expected_stamp {
            Some(expected) if local_stamp(&self.file.metadata()?) != **expected => Err(Error::failed(FILE_CHANGED)),
            _ => Ok(()),
        }
    }
}

impl Read for Section {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.file.read_at(buffer, self.position)?;
        self.verify_unchanged()?;
        self.position += byte_count as u64;
        Ok(byte_count)
    }
}

impl Seek for Section {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.length.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
