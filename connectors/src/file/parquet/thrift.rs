//! The parts of Parquet's Thrift metadata that the `parquet` crate does not expose: page sizes and the schema's depth.

use std::io::{self, Read};

// The type codes of the compact protocol.
const STOP: u8 = 0;
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
const STRUCT: u8 = 12;
const UUID: u8 = 13;

/// The same limit as the `parquet` crate has for the fields that it skips.
const MAX_SKIP_DEPTH: usize = 64;

fn create_syntax_error() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "invalid Thrift metadata")
}

/// A reader of Thrift's compact protocol.
pub struct CompactReader<R> {
    input: R,
}

impl<R: Read> CompactReader<R> {
    pub fn new(input: R) -> Self {
        Self { input }
    }

    pub fn read_byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.input.read_exact(&mut byte)?;
        Ok(byte[0])
    }

    fn read_varint(&mut self) -> io::Result<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.read_byte()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(create_syntax_error())
    }

    pub fn read_integer(&mut self) -> io::Result<i64> {
        let zigzag = self.read_varint()?;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    /// Reads an `i32` that must not be negative.
    fn read_count(&mut self) -> io::Result<usize> {
        usize::try_from(self.read_integer()? as i32).map_err(|_| create_syntax_error())
    }

    /// Reads the next field header of a struct, updates `field_id` and returns the type code, or `None` at the end.
    fn read_field_header(&mut self, field_id: &mut i16) -> io::Result<Option<u8>> {
        let header = self.read_byte()?;
        let type_code = header & 0x0F;
        if type_code == STOP {
            return Ok(None);
        }
        *field_id = match header >> 4 {
            0 => self.read_integer()? as i16,
            difference => field_id.wrapping_add(difference.into()),
        };
        Ok(Some(type_code))
    }

    /// Returns the length and the element type code of a list.
    fn read_list_header(&mut self) -> io::Result<(u64, u8)> {
        let header = self.read_byte()?;
        let length = match header >> 4 {
            0x0F => self.read_varint()?,
            length => length.into(),
        };
        Ok((length, header & 0x0F))
    }

    fn skip_bytes(&mut self, byte_count: u64) -> io::Result<()> {
        if io::copy(&mut self.input.by_ref().take(byte_count), &mut io::sink())? < byte_count {
            return Err(create_syntax_error());
        }
        Ok(())
    }

    fn skip_field(&mut self, type_code: u8, depth: usize) -> io::Result<()> {
        // The value of a boolean field is part of its header.
        if matches!(type_code, TRUE | FALSE) { Ok(()) } else { self.skip_value(type_code, depth) }
    }

    fn skip_value(&mut self, type_code: u8, depth: usize) -> io::Result<()> {
        if depth > MAX_SKIP_DEPTH {
            return Err(create_syntax_error());
        }
        match type_code {
            TRUE | FALSE | BYTE => self.skip_bytes(1),
            I16 | I32 | I64 => self.read_varint().map(drop),
            DOUBLE => self.skip_bytes(8),
            UUID => self.skip_bytes(16),
            BINARY => {
                let length = self.read_varint()?;
                self.skip_bytes(length)
            }
            LIST | SET => {
                let (length, element_type) = self.read_list_header()?;
                for _ in 0..length {
                    self.skip_value(element_type, depth + 1)?;
                }
                Ok(())
            }
            MAP => {
                let length = self.read_varint()?;
                let entry_types = if length > 0 { self.read_byte()? } else { 0 };
                for _ in 0..length {
                    self.skip_value(entry_types >> 4, depth + 1)?;
                    self.skip_value(entry_types & 0x0F, depth + 1)?;
                }
                Ok(())
            }
            STRUCT => {
                let mut field_id = 0;
                while let Some(field_type) = self.read_field_header(&mut field_id)? {
                    self.skip_field(field_type, depth + 1)?;
                }
                Ok(())
            }
            _ => Err(create_syntax_error()),
        }
    }

    /// Reads a struct, and returns the `i32` fields with `expected_ids`. An absent field is 0.
    fn read_struct_counts<const N: usize>(&mut self, expected_ids: [i16; N]) -> io::Result<[usize; N]> {
        let mut counts = [0; N];
        let mut field_id = 0;
        while let Some(type_code) = self.read_field_header(&mut field_id)? {
            match expected_ids.iter().position(|id| *id == field_id) {
                Some(index) => counts[index] = self.read_count()?,
                None => self.skip_field(type_code, 0)?,
            }
        }
        Ok(counts)
    }
}

/// The sizes in a page header.
#[derive(Default)]
pub struct PageHeader {
    pub is_dictionary: bool,
    pub uncompressed_bytes: usize,
    pub compressed_bytes: usize,
    /// The number of values in a data page, including nulls.
    pub value_count: usize,
    /// Whether a data page's values are indices into the dictionary.
    pub uses_dictionary: bool,
}

impl PageHeader {
    /// Consumes exactly the header's bytes from `input`.
    pub fn read(input: impl Read) -> io::Result<Self> {
        const DICTIONARY_PAGE: i64 = 2;
        const DICTIONARY_ENCODINGS: [usize; 2] = [2, 8];

        let mut reader = CompactReader::new(input);
        let mut header = Self::default();
        let mut field_id = 0;
        while let Some(type_code) = reader.read_field_header(&mut field_id)? {
            match field_id {
                1 => header.is_dictionary = reader.read_integer()? == DICTIONARY_PAGE,
                2 => header.uncompressed_bytes = reader.read_count()?,
                3 => header.compressed_bytes = reader.read_count()?,
                5 | 8 => {
                    // The ids of `num_values` and `encoding` in `DataPageHeader` and in `DataPageHeaderV2`.
                    let ids = if field_id == 5 { [1, 2] } else { [1, 4] };
                    let [value_count, encoding] = reader.read_struct_counts(ids)?;
                    header.value_count = value_count;
                    header.uses_dictionary = DICTIONARY_ENCODINGS.contains(&encoding);
                }
                _ => reader.skip_field(type_code, 0)?,
            }
        }
        Ok(header)
    }
}

/// Returns the number of schema levels below the root in a serialized `FileMetaData`, without recursing over them.
pub fn measure_schema_depth(footer: &[u8]) -> io::Result<usize> {
    const SCHEMA_FIELD: i16 = 2;
    const NUM_CHILDREN_FIELD: i16 = 5;

    let mut reader = CompactReader::new(footer);
    let mut field_id = 0;
    loop {
        let type_code = reader.read_field_header(&mut field_id)?.ok_or_else(create_syntax_error)?;
        if field_id == SCHEMA_FIELD {
            break;
        }
        reader.skip_field(type_code, 0)?;
    }

    // The elements are in depth-first order. The stack has the number of unread children of each open group.
    let mut open_groups: Vec<usize> = Vec::new();
    let mut max_depth = 0;
    let (element_count, _) = reader.read_list_header()?;
    for _ in 0..element_count {
        max_depth = max_depth.max(open_groups.len());
        if let Some(unread_children) = open_groups.last_mut() {
            *unread_children -= 1;
        }
        open_groups.extend(reader.read_struct_counts([NUM_CHILDREN_FIELD])?);
        while open_groups.last() == Some(&0) {
            open_groups.pop();
        }
    }
    Ok(max_depth)
}
