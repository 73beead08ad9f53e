//! The messages that Arrow data is made of. The library would allocate whatever length a damaged one states.

use arrow::buffer::Buffer;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::reader::read_footer_length;
use arrow::ipc::{Block, Message, MetadataVersion, root_as_footer, root_as_message};

use crate::file::storage::Blob;

type Result<T> = std::result::Result<T, ArrowError>;

/// It stands before each message's length, except in the oldest files.
pub const MARKER: [u8; 4] = [0xFF; 4];

pub struct Contents {
    pub schema: Schema,
    pub version: MetadataVersion,
    /// Where the other messages are, in the order to read them.
    pub blocks: Box<dyn Iterator<Item = Result<Block>> + Send>,
}

pub fn wrong(part: &str) -> ArrowError {
    ArrowError::IpcError(format!("{part} is wrong"))
}

fn bytes(blob: &Blob, start: u64, length: u64) -> Result<Buffer> {
    let bytes = blob.read(start..start.saturating_add(length));
    bytes.map(Buffer::from).map_err(|error| ArrowError::ExternalError(error.into()))
}

pub fn schema_of(stored: Option<arrow::ipc::Schema>) -> Result<Schema> {
    let stored = stored.filter(|schema| schema.endianness().equals_to_target_endianness());
    stored.and_then(|stored| try_fb_to_schema(stored).ok()).ok_or_else(|| wrong("its schema"))
}

pub fn header(message: &[u8]) -> Result<Message<'_>> {
    let header = message.strip_prefix(&MARKER).unwrap_or(message).get(size_of::<i32>()..);
    root_as_message(header.unwrap_or_default()).map_err(|error| convert_verifier_error(error, "a header"))
}

/// The FlatBuffers verifier limits nesting, which protects the stack. Arrow does not export the verifier's error type.
fn convert_verifier_error(error: impl ToString, part: &str) -> ArrowError {
    if error.to_string().contains("depth limit") {
        let message = "its schema is nested more than the limit of 60 levels deep. Export the nested column as JSON";
        return ArrowError::SchemaError(message.to_owned());
    }
    wrong(part)
}

impl Contents {
    pub fn of_file(blob: &Blob) -> Result<Self> {
        const TRAILER: u64 = 10;
        let wrong = || wrong("its footer");
        let end = blob.size().checked_sub(TRAILER).ok_or_else(wrong)?;
        let length = read_footer_length(bytes(blob, end, TRAILER)?[..].try_into().map_err(|_| wrong())?)? as u64;
        let footer = bytes(blob, end.checked_sub(length).ok_or_else(wrong)?, length)?;
        let footer = root_as_footer(&footer).map_err(|error| convert_verifier_error(error, "its footer"))?;
        let blocks = footer.dictionaries().into_iter().chain([footer.recordBatches().ok_or_else(wrong)?]);
        let blocks = Box::new(blocks.flatten().copied().collect::<Vec<_>>().into_iter().map(Ok));
        Ok(Self { schema: schema_of(footer.schema())?, version: footer.version(), blocks })
    }

    pub fn of_stream(blob: &Blob) -> Result<Self> {
        let first = block_at(blob, 0)?.ok_or_else(|| wrong("its schema"))?;
        let (message, blob) = (read(blob, &first)?, blob.clone());
        let following = move |last: &Result<Block>| block_at(&blob, end_of(last.as_ref().ok()?)).transpose();
        let (first, blocks) = (header(&message)?, std::iter::successors(Some(Ok(first)), following).skip(1));
        Ok(Self { schema: schema_of(first.header_as_schema())?, version: first.version(), blocks: Box::new(blocks) })
    }
}

fn end_of(block: &Block) -> u64 {
    let parts = [block.offset(), block.metaDataLength().into(), block.bodyLength()];
    parts.map(i64::cast_unsigned).into_iter().fold(0, u64::saturating_add)
}

/// `None` at the end of the bytes. An end mark may be left out, or be followed by another stream.
fn block_at(blob: &Blob, mut start: u64) -> Result<Option<Block>> {
    const PREFIX: i32 = 8;
    let length = loop {
        if start == blob.size() {
            return Ok(None);
        }
        match bytes(blob, start, PREFIX as u64)?.strip_prefix(&MARKER) {
            Some([0, 0, 0, 0]) => start += PREFIX as u64,
            Some(&[a, b, c, d]) => break i32::from_le_bytes([a, b, c, d]).saturating_add(PREFIX),
            _ => return Err(wrong("a header")),
        }
    };
    let body = header(&bytes(blob, start, length as u64)?)?.bodyLength();
    Ok(Some(Block::new(start.cast_signed(), length, body)))
}

/// The header and body of one message.
pub fn read(blob: &Blob, block: &Block) -> Result<Buffer> {
    let start = block.offset().cast_unsigned();
    let message = bytes(blob, start, end_of(block) - start)?;
    let body = message.get(block.metaDataLength() as usize..).unwrap_or_default();
    let header = header(&message)?;
    let batch = header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data());
    for buffer in batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers()).iter().flatten()
    {
        let stated = body.get(buffer.offset() as usize..).and_then(<[u8]>::first_chunk).filter(|_| buffer.length() > 0);
        let unpacked = stated.map_or(0, |length| i64::from_le_bytes(*length).max(0));
        // The compiler may take an allocation that is never used to have succeeded.
        let mut room = Vec::<u8>::new();
        room.try_reserve_exact(unpacked as usize).map_err(|_| wrong("the length of a column"))?;
        std::hint::black_box(room);
    }
    Ok(message)
}
