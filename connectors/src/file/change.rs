//! Detects how a file has changed since an incremental run read it.
//!
//! A file's version is a string of up to three parts: the storage's stamp, a checksum and a length in bytes.
//! With a length, the checksum covers that many decompressed bytes. Without one, it covers all stored bytes.

use std::io::Read;

use hakobu_sql::Result;
use sha2::{Digest, Sha256};

use super::storage::{InputFile, is_same_content};
use super::text::count_lines;
use super::{FileSourceOptions, Format};
use crate::{Context, stored};

const BLOCK_BYTES: u64 = 256 << 10;

/// How a file differs from the version that an earlier run read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileChange {
    /// No earlier run read the file.
    Added,
    /// The content is the same.
    Unchanged,
    /// Lines were appended to the `previous_line_count` lines that were read, which are intact.
    Appended {
        /// The number of lines in the earlier version.
        previous_line_count: u64,
    },
    /// The content changed in any other way.
    Modified,
}

/// The result of [`compare_with_version`].
pub struct FileComparison {
    /// The file's current version, to be saved for the next run.
    pub version: String,
    /// How the file differs from the saved version.
    pub change: FileChange,
}

/// Compares `file` with `saved_version`. The content is read only if the storage's stamp differs.
pub fn compare_with_version(
    file: &InputFile,
    saved_version: Option<&str>,
    options: &FileSourceOptions,
    context: &Context,
) -> Result<FileComparison> {
    let format = options.format.or(file.format);
    let is_line_based = matches!(format, Some(Format::Csv | Format::Tsv | Format::Jsonl));

    let Some(saved_version) = saved_version else {
        let version = match is_line_based {
            true => hash_content(file, None, context)?.version,
            false => file.version(context)?,
        };
        return Ok(FileComparison { version, change: FileChange::Added });
    };

    let saved = Version::parse(saved_version, file);
    if !saved.stamp.is_empty() && saved.stamp == file.stamp() {
        return Ok(FileComparison { version: saved_version.to_owned(), change: FileChange::Unchanged });
    }

    let Some(saved_length) = saved.length.filter(|_| is_line_based) else {
        let version = file.version(context)?;
        let is_unchanged = is_same_content(saved_version, &version);
        let change = if is_unchanged { FileChange::Unchanged } else { FileChange::Modified };
        let version = if is_line_based { hash_content(file, None, context)?.version } else { version };
        return Ok(FileComparison { version, change });
    };

    let content = hash_content(file, Some(saved_length), context)?;
    let change = if content.prefix_checksum.as_deref() != saved.checksum {
        FileChange::Modified
    } else if content.length == saved_length {
        FileChange::Unchanged
    } else {
        classify_extension(file, saved_length, options, context)?
    };
    Ok(FileComparison { version: content.version, change })
}

struct Version<'a> {
    stamp: &'a str,
    checksum: Option<&'a str>,
    /// The number of decompressed bytes that `checksum` covers, if known.
    length: Option<u64>,
}

impl<'a> Version<'a> {
    fn parse(version: &'a str, file: &InputFile) -> Self {
        let mut parts = version.split(' ');
        let stamp = parts.next().unwrap_or_default();
        let checksum = parts.next();

        // A local file's stamp starts with its size, which is the length of the content unless it is compressed.
        let stored_size = stamp.split_once(':').map(|(size, _)| size).filter(|_| file.has_ranges());
        let length = parts.next().or(stored_size).and_then(|length| length.parse().ok());

        Self { stamp, checksum, length }
    }
}

struct HashedContent {
    version: String,
    length: u64,
    /// The checksum of the first `prefix_length` bytes, or `None` if the content is shorter.
    prefix_checksum: Option<String>,
}

fn hash_content(file: &InputFile, prefix_length: Option<u64>, context: &Context) -> Result<HashedContent> {
    // A run reads no further than the listed size, even if the file has grown since.
    let max_length = if file.has_ranges() { file.size } else { u64::MAX };
    let mut reader = file.stream(context)?.reader.take(max_length);
    let mut digest = Sha256::new();

    let mut prefix = reader.by_ref().take(prefix_length.unwrap_or(0));
    let mut length = visit_blocks(&mut prefix, file, context, |block| digest.update(block))?;
    let prefix_checksum = (Some(length) == prefix_length).then(|| stored::short_hex(&digest.clone().finalize()));

    length += visit_blocks(&mut reader, file, context, |block| digest.update(block))?;
    let version = format!("{} {} {length}", file.stamp(), stored::short_hex(&digest.finalize()));
    Ok(HashedContent { version, length, prefix_checksum })
}

/// Classifies a file whose first `prefix_length` bytes are intact. It is modified if the new bytes extend its last line.
fn classify_extension(
    file: &InputFile,
    prefix_length: u64,
    options: &FileSourceOptions,
    context: &Context,
) -> Result<FileChange> {
    const MAX_CHARACTER_BYTES: u64 = 4;

    let mut reader = file.stream(context)?.reader;
    let mut decoder = options.encoding.unwrap_or_default().0.new_decoder();
    let mut decode = |bytes: &[u8]| {
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = decoder.decode_to_string(bytes, &mut text, false);
        text.into_bytes()
    };

    let mut line_count = 0;
    let mut last_byte = b'\n';
    visit_blocks(&mut reader.by_ref().take(prefix_length), file, context, |block| {
        let text = decode(block);
        let splits_crlf = last_byte == b'\r' && text.starts_with(b"\n");
        line_count += count_lines(&text) - u64::from(splits_crlf);
        last_byte = text.last().copied().unwrap_or(last_byte);
    })?;

    let mut following = Vec::new();
    visit_blocks(&mut reader.take(MAX_CHARACTER_BYTES), file, context, |block| following = decode(block))?;

    Ok(match (last_byte, following.first()) {
        (b'\n' | b'\r', _) => FileChange::Appended { previous_line_count: line_count },
        (_, Some(b'\n' | b'\r')) => FileChange::Appended { previous_line_count: line_count + 1 },
        _ => FileChange::Modified,
    })
}

/// Passes all bytes of `reader` to `visit`, and returns their number.
fn visit_blocks(
    reader: &mut impl Read,
    file: &InputFile,
    context: &Context,
    mut visit: impl FnMut(&[u8]),
) -> Result<u64> {
    let mut block = Vec::new();
    let mut length = 0;
    loop {
        context.check_cancelled()?;
        block.clear();
        reader.by_ref().take(BLOCK_BYTES).read_to_end(&mut block).map_err(|error| file.unreadable(error))?;
        if block.is_empty() {
            return Ok(length);
        }
        visit(&block);
        length += block.len() as u64;
    }
}
