//! Parquet's hybrid of repeated and bit-packed numbers, in which it keeps nulls and dictionary indices.

use std::ops::Range;

use bytes::{Buf, Bytes};

use crate::file::parquet::bits::unpack;

pub struct Runs {
    /// What follows the current run.
    rest: Bytes,
    width: usize,
    current: Current,
    /// The places in the current run that are yet to come.
    left: Range<usize>,
}

enum Current {
    Repeated(u32),
    Packed(Bytes),
}

pub enum Run<'a> {
    /// A number, so many times.
    Repeated(u32, usize),
    /// The numbers at these places, all of which lie in the bytes.
    Packed(&'a [u8], Range<usize>),
}

impl Runs {
    /// Each number has `width` bits.
    pub fn new(bytes: Bytes, width: u8) -> Option<Self> {
        (width <= 32).then_some(Self { rest: bytes, width: width.into(), current: Current::Repeated(0), left: 0..0 })
    }

    /// Shows the next `count` numbers to `visit`.
    #[inline]
    pub fn take(&mut self, mut count: usize, mut visit: impl FnMut(Run)) -> Option<()> {
        while count > 0 {
            if self.left.is_empty() {
                self.begin_run()?;
            }
            let places = self.left.start..self.left.end.min(self.left.start + count);
            (count, self.left.start) = (count - places.len(), places.end);
            visit(match &self.current {
                Current::Repeated(number) => Run::Repeated(*number, places.len()),
                Current::Packed(bytes) => Run::Packed(bytes, places),
            });
        }
        Some(())
    }

    pub fn append(&mut self, count: usize, out: &mut Vec<u32>) -> Option<()> {
        let width = self.width;
        self.take(count, |run| match run {
            Run::Repeated(number, times) => out.extend(std::iter::repeat_n(number, times)),
            Run::Packed(bytes, places) => unpack(bytes, width, places, out),
        })
    }

    fn begin_run(&mut self) -> Option<()> {
        const LONGEST_HEAD: usize = 5;
        let size = self.rest.iter().take(LONGEST_HEAD).position(|byte| *byte < 0x80)? + 1;
        let head = self.rest[..size].iter().rfold(0, |head, byte| head << 7 | usize::from(byte & 0x7F));
        self.rest.advance(size);
        let (count, is_packed) = (head >> 1, head & 1 == 1);
        if is_packed {
            // Some writers cut the last eight numbers short.
            let missing = (count * self.width).saturating_sub(self.rest.len());
            let bytes = (missing < self.width.max(1)).then(|| self.rest.split_to(count * self.width - missing))?;
            self.left = 0..(8 * bytes.len()).checked_div(self.width).unwrap_or(8 * count);
            self.current = Current::Packed(bytes);
        } else {
            let number = self.rest.try_get_uint_le(self.width.div_ceil(8)).ok();
            self.current = Current::Repeated(number.filter(|number| number >> self.width == 0)? as u32);
            self.left = 0..count;
        }
        (!self.left.is_empty()).then_some(())
    }
}
