//! The end of a file, as readers of any age take it.
//!
//! The library says that floating columns have the IEEE 754 total order, and has no setting for it.
//! Older readers refuse such a file, and others pass over its statistics. So they get the order of their type here.

use std::io::{self, Write};

use hakobu_sql::{Error, Result};

use crate::file::storage::Output;

/// In Thrift, each column's order is one of these and two stop bytes.
const OF_TYPE: u8 = 0x1C;
const TOTAL: u8 = 0x2C;
/// The orders are the footer's last field. After them come a stop byte, the footer's length and the end mark.
const AFTER_ORDERS: usize = 9;

/// It passes all bytes on until it is told that the footer comes.
pub struct Ending {
    output: Box<dyn Output>,
    footer: Option<Vec<u8>>,
}

impl Ending {
    pub fn new(output: Box<dyn Output>) -> Self {
        Self { output, footer: None }
    }

    pub fn await_footer(&mut self) {
        self.footer = Some(Vec::new());
    }

    /// `leaves` is the number of the file's columns.
    pub fn finish(mut self, leaves: usize) -> Result<Box<dyn Output>> {
        let mut footer = self.footer.unwrap_or_default();
        let unknown = || Error::failed("cannot write Parquet: its footer has an unknown layout");
        let start = footer.len().checked_sub(AFTER_ORDERS + 3 * leaves).ok_or_else(unknown)?;
        for order in footer[start..].as_chunks_mut().0.iter_mut().take(leaves) {
            let [OF_TYPE | TOTAL, 0, 0] = order else { return Err(unknown()) };
            order[0] = OF_TYPE;
        }
        self.output.write_all(&footer)?;
        Ok(self.output)
    }
}

impl Write for Ending {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.footer {
            Some(footer) => footer.write(bytes),
            None => self.output.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
