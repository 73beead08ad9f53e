//! A compiled function from one column to another, which may fail on single rows.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, PrimitiveArray, StringViewArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, nullif};

use crate::cpu::widened;
use crate::distinct::Repeats;
use crate::text::{INLINE_BYTES, PaddedColumn, Span, TextBuffer, TextBuilder, patched, set_bits};
use crate::{Error, Result, Type};

/// Why a value is bad. It never quotes the value, so it is safe to show in a pipeline that masks.
pub type Reason = Cow<'static, str>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub row: usize,
    pub reason: Reason,
}

/// A kernel's output. The rows in `faults`, which ascend, are null in `values`.
#[derive(Clone, Debug)]
pub struct Checked {
    pub values: ArrayRef,
    pub faults: Vec<Fault>,
}

impl Checked {
    pub fn clean(values: ArrayRef) -> Self {
        Self { values, faults: Vec::new() }
    }
}

type Function = dyn Fn(&ArrayRef) -> Result<Checked> + Send + Sync;

#[derive(Clone)]
pub struct Kernel {
    output: Type,
    function: Option<Arc<Function>>,
}

impl Kernel {
    pub fn new(output: Type, function: impl Fn(&ArrayRef) -> Result<Checked> + Send + Sync + 'static) -> Self {
        Self { output, function: Some(Arc::new(function)) }
    }

    /// A kernel whose input is text.
    pub fn on_text(
        output: Type,
        function: impl Fn(&StringViewArray) -> Result<Checked> + Send + Sync + 'static,
    ) -> Self {
        Self::new(output, move |input| function(as_text(input)?))
    }

    /// Like [`Kernel::on_text`], for slow work. Where rows repeat a few texts, it is done once for each.
    pub fn on_each_text(
        output: Type,
        function: impl Fn(&StringViewArray) -> Result<Checked> + Send + Sync + 'static,
    ) -> Self {
        Self::on_text(output, move |input| {
            if let Some(repeats) = Repeats::of(input)
                && let Checked { values, faults } = function(&repeats.texts)?
                && faults.is_empty()
            {
                return repeats.spread(&values).map(Checked::clean);
            }
            function(input)
        })
    }

    pub fn identity(output: Type) -> Self {
        Self { output, function: None }
    }

    pub fn is_identity(&self) -> bool {
        self.function.is_none()
    }

    pub fn output(&self) -> Type {
        self.output
    }

    pub fn apply(&self, input: &ArrayRef) -> Result<Checked> {
        match &self.function {
            Some(function) => function(input),
            None => Ok(Checked::clean(input.clone())),
        }
    }

    /// This kernel, then `next` on its output.
    #[must_use]
    pub fn then(self, next: Self) -> Self {
        match (self.function, next.function) {
            (Some(first), Some(second)) => Self::new(next.output, move |input| {
                let mut before = first(input)?;
                let mut after = second(&before.values)?;
                after.faults.append(&mut before.faults);
                after.faults.sort_by_key(|fault| fault.row);
                Ok(after)
            }),
            (first, second) => Self { output: next.output, function: first.or(second) },
        }
    }

    /// This kernel, and `other` for the rows that it fails on. Where both fail, its own reason is kept.
    #[must_use]
    pub fn or_else(self, other: Self) -> Self {
        Self::new(self.output, move |input| {
            let Checked { values, mut faults } = self.apply(input)?;
            if faults.is_empty() {
                return Ok(Checked::clean(values));
            }
            let is_done = is_not_null(&values)?;
            let rest = other.apply(&nullif(input, &is_done)?)?.values;
            faults.retain(|fault| rest.is_null(fault.row));
            Ok(Checked { values: zip(&is_done, &values, &rest)?, faults })
        })
    }
}

pub fn as_text(array: &dyn Array) -> Result<&StringViewArray> {
    array.as_string_view_opt().ok_or_else(|| mismatch(array))
}

pub fn as_primitive<T: ArrowPrimitiveType>(array: &dyn Array) -> Result<&PrimitiveArray<T>> {
    array.as_primitive_opt().ok_or_else(|| mismatch(array))
}

fn mismatch(array: &dyn Array) -> Error {
    Error::failed(format!("a column arrived as {}, which is not the type it was planned for", array.data_type()))
}

/// `nulls`, with `rows` null as well.
pub(crate) fn also_null(
    nulls: Option<&NullBuffer>,
    len: usize,
    rows: impl Iterator<Item = usize>,
) -> Option<NullBuffer> {
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return nulls.cloned();
    }
    let mut valid = vec![true; len];
    rows.for_each(|row| valid[row] = false);
    NullBuffer::union(nulls, Some(&NullBuffer::new(BooleanBuffer::from(valid))))
}

/// Calls `work` with the first of each 64 rows, and a bit for each of them that is not null.
/// Text that lies among other columns' is fetched some rows ahead.
#[inline(always)]
pub(crate) fn for_each_tile(input: &dyn Array, nulls: Option<&NullBuffer>, mut work: impl FnMut(usize, u64)) {
    let is_scattered = |texts: &&StringViewArray| {
        texts.data_buffers().iter().map(|buffer| buffer.len()).sum::<usize>() > 64 * texts.len()
            && texts.lengths().take(64).any(|length| length as usize > INLINE_BYTES)
    };
    let scattered = input.as_string_view_opt().filter(is_scattered).map(PaddedColumn::new);
    let valid = nulls.map(|nulls| nulls.inner().bit_chunks());
    let mut valid = valid.iter().flat_map(|valid| valid.iter_padded());
    for start in (0..input.len()).step_by(64) {
        let count = (input.len() - start).min(64);
        scattered.iter().for_each(|texts| texts.warm(start..start + count));
        work(start, valid.next().unwrap_or(u64::MAX >> (64 - count)));
    }
}

/// Makes a fixed-width value, a null or a fault of each row of `input` that is not null.
#[inline]
pub fn map_to_values<T: ArrowPrimitiveType>(
    input: &dyn Array,
    convert: impl FnMut(usize) -> Result<Option<T::Native>, Reason>,
) -> (PrimitiveArray<T>, Vec<Fault>) {
    map_tiles(input, |_, rows, _| rows, convert)
}

/// Like [`map_to_values`], with a quick way for the usual rows in two halves. Each half has a short loop of its own,
/// in which the processor can work on several rows at once. A row that either refuses goes to `convert`.
#[inline]
pub fn map_quickly<T: ArrowPrimitiveType, Half: Copy + Default>(
    input: &dyn Array,
    mut begin: impl FnMut(usize) -> Option<Half>,
    finish: impl Fn(Half) -> Option<T::Native>,
    convert: impl FnMut(usize) -> Result<Option<T::Native>, Reason>,
) -> (PrimitiveArray<T>, Vec<Fault>) {
    let mut halves = [Half::default(); 64];
    let quick = |start: usize, rows: u64, values: &mut [T::Native]| {
        widened(
            #[inline(always)]
            || {
                let mut refused = 0;
                for slot in set_bits(rows) {
                    match begin(start + slot) {
                        Some(half) => halves[slot % 64] = half,
                        None => refused |= 1 << slot,
                    }
                }
                for slot in set_bits(rows & !refused) {
                    match finish(halves[slot % 64]) {
                        Some(value) => values[slot] = value,
                        None => refused |= 1 << slot,
                    }
                }
                refused
            },
        )
    };
    map_tiles(input, quick, convert)
}

/// `quick` is given each tile as in [`for_each_tile`], and tells which of its rows are left for `convert`.
#[inline(always)]
pub(crate) fn map_tiles<T: ArrowPrimitiveType>(
    input: &dyn Array,
    mut quick: impl FnMut(usize, u64, &mut [T::Native]) -> u64,
    mut convert: impl FnMut(usize) -> Result<Option<T::Native>, Reason>,
) -> (PrimitiveArray<T>, Vec<Fault>) {
    let nulls = input.nulls().filter(|nulls| nulls.null_count() > 0);
    let (mut faults, mut emptied) = (Vec::new(), Vec::new());
    let mut values = vec![T::Native::default(); input.len()];
    for_each_tile(input, nulls, |start, rows| {
        for row in set_bits(quick(start, rows, &mut values[start..])).map(|slot| start + slot) {
            match convert(row) {
                Ok(Some(value)) => values[row] = value,
                Ok(None) => emptied.push(row),
                Err(reason) => {
                    emptied.push(row);
                    faults.push(Fault { row, reason });
                }
            }
        }
    });
    let nulls = also_null(nulls, input.len(), emptied.into_iter());
    (PrimitiveArray::new(values.into(), nulls), faults)
}

/// Has `write` append the text of each row of `input` that is not null.
#[inline]
pub fn map_to_text(
    input: &dyn Array,
    bytes_per_row: usize,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<(), Reason>,
) -> Result<Checked> {
    let nulls = input.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    let mut faults = Vec::new();
    let mut builder = TextBuilder::with_capacity(input.len(), input.len() * bytes_per_row);
    for_each_tile(input, nulls.as_ref(), |start, rows| {
        widened(
            #[inline(always)]
            || {
                for row in set_bits(rows).map(|slot| start + slot) {
                    if let Err(reason) = write(row, builder.bytes()) {
                        builder.discard_value();
                        faults.push(Fault { row, reason });
                    }
                    builder.end_value();
                }
            },
        );
    });
    nulls.iter().for_each(|nulls| builder.spread_among(nulls));
    let nulls = also_null(nulls.as_ref(), input.len(), faults.iter().map(|fault| fault.row));
    Ok(Checked { values: Arc::new(builder.finish(nulls)?), faults })
}

/// So many rows' slots, and what is worked out for them, stay in the nearest cache.
pub const SLOTS: usize = 256;

/// Like [`map_to_text`], for texts of `N` bytes at most. `prepare` is given up to [`SLOTS`] rows, nulls too. `quick` lays out
/// the text of one of those in a slot of its own, so that no row waits for the length of the one before, and tells where
/// in the slot it is. It must write only whole characters. The rows that it refuses go to `write`.
#[inline(always)]
pub fn map_to_slots<const N: usize, Tile>(
    input: &dyn Array,
    prepare: impl Fn(Range<usize>) -> Tile,
    quick: impl Fn(&Tile, usize, &mut [u8; N]) -> Option<Span>,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<(), Reason>,
) -> Result<Checked> {
    let (mut slots, mut refused) = (Vec::with_capacity(input.len() * N + TextBuffer::SPARE), Vec::new());
    let mut spans = vec![Span::default(); input.len()];
    for (first, spans) in (0..).step_by(SLOTS).zip(spans.chunks_mut(SLOTS)) {
        let tile = prepare(first..first + spans.len());
        slots.resize((first + spans.len()) * N, 0);
        for (row, (slot, span)) in (first..).zip(slots[first * N..].as_chunks_mut().0.iter_mut().zip(spans)) {
            match quick(&tile, row, slot) {
                Some(Span { start, end }) => *span = Span::new(row * N + start as usize, row * N + end as usize),
                None => refused.push(row as u32),
            }
        }
    }
    refused.retain(|row| input.is_valid(*row as usize));
    let (mut others, mut faults) = (TextBuilder::default(), Vec::new());
    for row in refused.iter().map(|row| *row as usize) {
        if let Err(reason) = write(row, others.bytes()) {
            others.discard_value();
            faults.push(Fault { row, reason });
        }
        others.end_value();
    }
    let nulls = also_null(input.nulls(), input.len(), faults.iter().map(|fault| fault.row));
    let slots = TextBuffer::new(slots).map_err(|_| Error::failed("a value is not UTF-8 text"))?;
    Ok(Checked { values: Arc::new(patched(slots.column(spans.into_iter(), nulls)?, &refused, others)?), faults })
}

/// Has `write` append what becomes of each text that is not null.
#[inline]
pub fn map_text(
    input: &StringViewArray,
    mut write: impl FnMut(&str, &mut Vec<u8>) -> Result<(), Reason>,
) -> Result<Checked> {
    map_text_rows(input, |row, out| write(input.value(row), out))
}

/// [`map_to_text`] for results that are about as long as the texts of `input`.
#[inline(always)]
pub fn map_text_rows(
    input: &StringViewArray,
    write: impl FnMut(usize, &mut Vec<u8>) -> Result<(), Reason>,
) -> Result<Checked> {
    map_to_text(input, input.total_bytes_len() / input.len().max(1) + 4, write)
}

/// Where `flags` is true. A null is not.
pub fn true_rows(flags: &BooleanArray) -> BooleanBuffer {
    flags.nulls().map_or_else(|| flags.values().clone(), |known| flags.values() & known.inner())
}
