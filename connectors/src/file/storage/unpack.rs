//! Undoing the compression of a whole file.

use std::io::{self, BufReader, Read};

use hakobu_sql::{Error, Result};

use super::bzip2::Bzip2Blocks;
use super::input::{BLOCK, Blocks};
use crate::Context;
use crate::file::format::Packing;

pub fn unpacked(stored: Box<dyn Read + Send>, packing: Packing, context: &Context) -> Result<Box<dyn Read + Send>> {
    let buffered = |stored| BufReader::with_capacity(BLOCK, stored);
    Ok(match packing {
        Packing::Gzip => Box::new(Unpacked(flate2::bufread::MultiGzDecoder::new(buffered(stored)))),
        Packing::Zstd => Box::new(Unpacked(zstd::Decoder::with_buffer(buffered(stored))?)),
        Packing::Bzip2 => Box::new(Blocks::new(Bzip2Blocks::new(stored, context))),
        Packing::Zip => stored,
    })
}

/// Tells a decompressor's errors from those of the storage beneath it.
struct Unpacked<R>(R);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| error.downcast::<Error>().unwrap_or_else(damaged).into())
    }
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("the compressed data is damaged or cut off ({cause}). Get the file again"))
}
