//! Reading one stored file: as a stream with its packing undone, or by ranges.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Buf, Bytes};
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use object_store::ObjectMeta;
use sha2::{Digest, Sha256};
use zip::ZipArchive;

use super::bucket::{Bucket, Fetch};
pub(super) use super::section::local_stamp;
use super::section::{FILE_CHANGED, Section};
use super::unpack::unpacked;
use crate::file::folder::Manifest;
use crate::file::format::{Format, Packing};
use crate::spool::{cannot_spill, temporary_file};
use crate::{Context, parallel};

pub(super) const BLOCK: usize = 256 << 10;
const LARGEST_FETCH: u64 = 4 << 20;
const FETCHES_AHEAD: usize = 6;

#[derive(Clone)]
pub(super) enum Content {
    Local(PathBuf),
    Temporary(Arc<File>),
    Object(Bucket, ObjectMeta),
    Member(ZipArchive<Section>, usize),
}

#[derive(Clone)]
pub struct InputFile {
    /// As the user would write it.
    pub name: String,
    pub size: u64,
    /// What the storage says of this version, if anything: a time, an ETag or a checksum.
    pub(super) stamp: String,
    pub format: Option<Format>,
    pub packing: Option<Packing>,
    /// From `key=value` folders.
    pub partition: Vec<(String, Option<String>)>,
    /// The number of leading lines that an earlier incremental run has read.
    pub previous_line_count: u64,
    /// The manifest that lists the file, if hakobu wrote it to a directory. It is set when a source opens the file.
    pub(in crate::file) manifest: Option<Arc<Manifest>>,
    pub(super) content: Content,
    pub(super) is_stored: bool,
}

/// A file's bytes in order. It counts how much of the stored file has been read, for progress.
pub struct Stream {
    pub reader: Box<dyn Read + Send>,
    /// `None` if it gives the stored bytes as they are. A reader of ours would have each buffer zeroed first.
    pub stored_bytes: Option<Arc<AtomicU64>>,
}

impl Stream {
    /// For a reader that goes on to change the bytes.
    #[must_use]
    pub fn counted(self) -> Self {
        if self.stored_bytes.is_some() {
            return self;
        }
        let count = Arc::new(AtomicU64::new(0));
        Self { reader: Box::new(Counted { reader: self.reader, count: count.clone() }), stored_bytes: Some(count) }
    }
}

impl InputFile {
    pub(super) fn new(name: String, size: u64, stamp: String, content: Content) -> Self {
        let (format, packing) = Format::of(&name);
        let is_stored = !matches!(content, Content::Temporary(_));
        Self {
            name,
            size,
            stamp,
            format,
            packing,
            partition: Vec::new(),
            previous_line_count: 0,
            manifest: None,
            content,
            is_stored,
        }
    }

    /// Takes over a temporary file that has been written.
    pub fn temporary(name: String, file: File) -> Result<Self> {
        let size = file.metadata().doing(cannot_spill)?.len();
        Ok(Self::new(name, size, String::new(), Content::Temporary(Arc::new(file))))
    }

    /// Copies what can be read only once, such as a pipe, to a temporary file.
    pub(super) fn spooled(name: String, reader: impl Read + Send + 'static, context: &Context) -> Result<Self> {
        let mut file = temporary_file()?;
        for block in blocks(context, |copy| copy(&mut { reader }))? {
            file.write_all(&block.map_err(|error| error.at(format!("cannot read {name}")))?).doing(cannot_spill)?;
        }
        Self::temporary(name, file)
    }

    /// The same file, whatever packing its name suggests.
    #[must_use]
    pub fn unpacked(self) -> Self {
        Self { packing: None, ..self }
    }

    /// If the file has been modified, that is reported as the cause, since decoders take it for corruption.
    pub fn unreadable(&self, error: impl std::fmt::Display) -> Error {
        if self.has_changed() {
            return Error::failed(format!("cannot read {}: {FILE_CHANGED}", self.name));
        }
        Error::failed(format!("cannot read {}: {error}", self.name))
    }

    /// The files in a zip archive that `keep` accepts, in name order.
    pub(super) fn members(&self, context: &Context, keep: impl Fn(&str) -> bool) -> Result<Vec<Self>> {
        let whole = self.clone().unpacked().seekable(context)?;
        let mut archive = ZipArchive::new(whole)
            .map_err(|error| self.unreadable(format!("the archive is damaged or cut off ({error})")))?;
        let mut members = Vec::new();
        for index in 0..archive.len() {
            let content = Content::Member(archive.clone(), index);
            let entry = archive.by_index_raw(index).map_err(|error| self.unreadable(error))?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            if !entry.is_dir() && keep(&name) {
                let member =
                    Self::new(format!("{}/{name}", self.name), entry.size(), format!("{:08x}", entry.crc32()), content);
                members.push(Self {
                    format: member.format.or(self.format),
                    partition: self.partition.clone(),
                    is_stored: self.is_stored,
                    ..member
                });
            }
        }
        members.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(members)
    }

    pub fn stream(&self, context: &Context) -> Result<Stream> {
        self.open_stream(0..self.size, context)
    }

    /// Some of the stored bytes.
    pub fn stream_range(&self, range: Range<u64>, context: &Context) -> Result<Stream> {
        let stream = self.open_stream(range.clone(), context)?;
        Ok(Stream { reader: Box::new(stream.reader.take(range.end.saturating_sub(range.start))), ..stream })
    }

    /// `range` counts stored bytes. Its end limits only how far a download fetches ahead.
    fn open_stream(&self, range: Range<u64>, context: &Context) -> Result<Stream> {
        let stored: Box<dyn Read + Send> = match self.content.clone() {
            Content::Local(_) | Content::Temporary(_) => {
                let mut section = self.clone().unpacked().seekable(context)?;
                section.seek(SeekFrom::Start(range.start))?;
                Box::new(section)
            }
            Content::Object(bucket, object) => {
                Box::new(Blocks::new(Download { bucket, object, remaining: range, started: 0, ahead: VecDeque::new() }))
            }
            Content::Member(mut archive, index) => Box::new(Blocks::new(blocks(context, move |copy| {
                let refused =
                    |error| Error::failed(format!("{error}. Zip it again in the usual way, with no password"));
                copy(&mut archive.by_index(index).map_err(refused)?)
            })?)),
        };
        let stream = Stream { reader: stored, stored_bytes: None };
        let Some(packing) = self.packing else { return Ok(stream) };
        let stream = stream.counted();
        Ok(Stream { reader: unpacked(stream.reader, packing, context)?, ..stream })
    }

    /// The content as a local file, which is a temporary copy if it has to be.
    pub fn seekable(&self, context: &Context) -> Result<Section> {
        match (&self.content, self.packing) {
            (Content::Local(path), None) => {
                Section::open(path, self.size, &self.stamp).map_err(|error| self.unreadable(error))
            }
            (Content::Temporary(file), None) => Ok(Section::from_temporary_file(file.clone(), self.size)),
            _ => Self::spooled(self.name.clone(), self.stream(context)?.reader, context)?.unpacked().seekable(context),
        }
    }

    /// The content by ranges.
    pub fn blob(&self, context: &Context) -> Result<Blob> {
        match (&self.content, self.packing) {
            (Content::Object(bucket, object), None) => Ok(Blob::Object(Box::new((bucket.clone(), object.clone())))),
            _ => self.seekable(context).map(Blob::Local),
        }
    }

    /// Whether the stored bytes are the content, and can be read from any offset.
    pub fn has_ranges(&self) -> bool {
        self.packing.is_none() && !matches!(self.content, Content::Member(..))
    }

    /// For telling later whether the file has changed. A local file that was only copied or touched has a new stamp,
    /// so its version also has a checksum.
    pub fn version(&self, context: &Context) -> Result<String> {
        if !matches!(self.content, Content::Local(_) | Content::Temporary(_)) {
            return Ok(self.stamp.clone());
        }
        let (mut reader, mut digest, mut block) =
            (self.clone().unpacked().stream(context)?.reader, Sha256::new(), vec![0; BLOCK]);
        while let count @ 1.. = reader.read(&mut block).map_err(|error| self.unreadable(error))? {
            context.check_cancelled()?;
            digest.update(&block[..count]);
        }
        Ok(format!("{} {}", self.stamp, crate::stored::short_hex(&digest.finalize())))
    }

    pub fn stamp(&self) -> &str {
        &self.stamp
    }

    /// Whether a local file is no longer as it was listed. An object's version is checked with each request.
    pub fn has_changed(&self) -> bool {
        matches!(&self.content, Content::Local(path) if !path.metadata().is_ok_and(|about| local_stamp(&about) == self.stamp))
    }

    /// Whether another process could find it by its name, unlike a copy of a pipe or of a download.
    pub fn is_stored(&self) -> bool {
        self.is_stored
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.content, Content::Object(..))
    }
}

/// Compares two of [`InputFile::version`].
pub fn is_same_content(one: &str, other: &str) -> bool {
    one.split_once(' ').map_or(one, |(_, checksum)| checksum)
        == other.split_once(' ').map_or(other, |(_, checksum)| checksum)
}

#[derive(Clone)]
pub enum Blob {
    Local(Section),
    Object(Box<(Bucket, ObjectMeta)>),
    Held(Bytes),
}

impl Blob {
    /// One read of a small file costs less than one for each of its parts.
    pub fn held_if_under(self, bytes: u64) -> Result<Self> {
        if self.size() < bytes { self.read(0..self.size()).map(Self::Held) } else { Ok(self) }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Local(section) => section.get_length(),
            Self::Object(object) => object.1.size,
            Self::Held(bytes) => bytes.len() as u64,
        }
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let cut_off = || Error::failed("the file is damaged or cut off");
        let length =
            range.end.checked_sub(range.start).filter(|_| range.end <= self.size()).ok_or_else(cut_off)? as usize;
        let mut bytes = Vec::new();
        match self {
            Self::Held(all) => return Ok(all.slice(range.start as usize..range.end as usize)),
            Self::Local(section) => {
                bytes = section.read_range(range)?;
                if bytes.len() < length {
                    return Err(cut_off());
                }
            }
            Self::Object(object) => {
                bytes.reserve_exact(length);
                // Several connections are faster than one.
                let starts: Vec<u64> = range.clone().step_by(LARGEST_FETCH as usize).collect();
                for starts in starts.chunks(FETCHES_AHEAD) {
                    let fetch = |start: &u64| object.0.fetch(&object.1, *start..range.end.min(start + LARGEST_FETCH));
                    for part in starts.iter().map(fetch).collect::<Result<Vec<_>>>()? {
                        bytes.extend_from_slice(&part.wait()?);
                    }
                }
            }
        }
        Ok(bytes.into())
    }
}

struct Counted {
    reader: Box<dyn Read + Send>,
    count: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.count.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

/// Reads on a thread of its own, so that a stalled reader cannot keep the run from stopping.
fn blocks(
    context: &Context,
    open: impl FnOnce(&mut dyn FnMut(&mut dyn Read) -> Result<()>) -> Result<()> + Send + 'static,
) -> Result<parallel::InOrder<Bytes>> {
    parallel::pushed(context, |emit| {
        open(&mut |reader| loop {
            let mut block = Vec::with_capacity(BLOCK);
            if reader.take(BLOCK as u64).read_to_end(&mut block)? == 0 {
                return Ok(());
            }
            emit(block.into())?;
        })
    })
}

pub(super) struct Blocks<I> {
    blocks: I,
    current: Bytes,
}

impl<I> Blocks<I> {
    pub fn new(blocks: I) -> Self {
        Self { blocks, current: Bytes::new() }
    }
}

impl<I: Iterator<Item = Result<Bytes>>> Read for Blocks<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(block) = self.blocks.next() else { return Ok(0) };
            self.current = block?;
        }
        (&mut self.current).reader().read(buffer)
    }
}

/// An object's bytes by ranges. The first is small and alone, since often only the header is wanted.
struct Download {
    bucket: Bucket,
    object: ObjectMeta,
    /// The bytes that have not been requested yet.
    remaining: Range<u64>,
    started: usize,
    ahead: VecDeque<Result<Fetch>>,
}

impl Iterator for Download {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        let (length, ahead) =
            if self.started == 0 { (BLOCK as u64, 1) } else { (LARGEST_FETCH, self.started.min(FETCHES_AHEAD)) };
        while self.ahead.len() < ahead && !self.remaining.is_empty() {
            let end = self.remaining.end.min(self.remaining.start + length);
            self.ahead.push_back(self.bucket.fetch(&self.object, self.remaining.start..end));
            self.remaining.start = end;
            self.started += 1;
        }
        Some(self.ahead.pop_front()?.and_then(Fetch::wait))
    }
}
