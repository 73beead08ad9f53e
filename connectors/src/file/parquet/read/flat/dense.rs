//! A batch's values as they come from the pages, with no room for nulls until the end.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, DictionaryArray, Int32Array, StringViewArray, make_array};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use bytemuck::Pod;
use hakobu_sql::cpu::widened;
use hakobu_sql::text::{PREFIX, set_bits, view_prefixed};

use super::page::Plain;

/// It is used again for each batch of a column.
pub trait Dense: Send {
    /// Moves `plain` past `count` values.
    fn skip(&self, plain: &mut Plain, count: usize) -> Option<()>;

    /// Takes `count` values off the start of `plain`, for a batch of `rows`.
    fn add_plain(&mut self, plain: &mut Plain, count: usize, rows: usize) -> Option<()>;

    fn add_indexed(&mut self, indices: &[u32]) -> Option<()>;

    /// The values so far. With `nulls`, they are those of its valid rows.
    fn finish(&mut self, nulls: Option<NullBuffer>) -> Option<ArrayRef>;

    /// The values so far become the dictionary.
    fn finish_dictionary(&mut self) -> Option<ArrayRef>;
}

/// `T` holds their bits.
pub struct Numbers<T: ArrowNativeType> {
    data_type: DataType,
    dictionary: ScalarBuffer<T>,
    values: Vec<T>,
    /// In place of `values`, if a page has all rows side by side.
    shared: Option<Buffer>,
}

impl<T: ArrowNativeType + Pod> Numbers<T> {
    pub fn new(data_type: &DataType) -> Self {
        Self { data_type: data_type.clone(), dictionary: Vec::new().into(), values: Vec::new(), shared: None }
    }
}

impl<T: ArrowNativeType + Pod> Dense for Numbers<T> {
    fn skip(&self, plain: &mut Plain, count: usize) -> Option<()> {
        plain.take(count * size_of::<T>()).map(drop)
    }

    fn add_plain(&mut self, plain: &mut Plain, count: usize, rows: usize) -> Option<()> {
        let own = plain.take(count * size_of::<T>())?;
        if count == rows && own.len() == own.capacity() && own.as_ptr().cast::<T>().is_aligned() {
            self.shared = Some(own);
        } else {
            self.values.reserve_exact(rows.saturating_sub(self.values.len()));
            self.values.extend(own.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
        }
        Some(())
    }

    fn add_indexed(&mut self, indices: &[u32]) -> Option<()> {
        gather(&self.dictionary, indices, &mut self.values)
    }

    fn finish(&mut self, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
        let values = self.shared.take().unwrap_or_else(|| spread(take(&mut self.values), nulls.as_ref()).into());
        let data = ArrayData::builder(self.data_type.clone()).len(values.len() / size_of::<T>()).nulls(nulls);
        data.add_buffer(values).build().ok().map(make_array)
    }

    fn finish_dictionary(&mut self) -> Option<ArrayRef> {
        let entries = self.finish(None)?;
        self.dictionary = entries.to_data().buffers().first()?.clone().into();
        Some(entries)
    }
}

pub struct Texts {
    dictionary: StringViewArray,
    views: Vec<u128>,
    /// They follow the dictionary's buffers, so that its views hold in each batch.
    pages: Vec<Buffer>,
}

impl Texts {
    pub fn new() -> Self {
        Self { dictionary: StringViewArray::new_null(0), views: Vec::new(), pages: Vec::new() }
    }
}

impl Dense for Texts {
    fn skip(&self, plain: &mut Plain, count: usize) -> Option<()> {
        let next = |at: usize| Some(at + PREFIX + u32::from_le_bytes(*plain.rest().get(at..)?.first_chunk()?) as usize);
        plain.take((0..count).try_fold(0, |at, _| next(at))?).map(drop)
    }

    fn add_plain(&mut self, plain: &mut Plain, count: usize, rows: usize) -> Option<()> {
        (count <= plain.rest().len() / PREFIX)
            .then(|| self.views.reserve_exact(rows.saturating_sub(self.views.len())))?;
        let buffer = self.dictionary.data_buffers().len() + self.pages.len();
        let size = view_prefixed(plain.rest(), count, buffer as u32, &mut self.views)?;
        self.pages.push(plain.take(size)?);
        Some(())
    }

    fn add_indexed(&mut self, indices: &[u32]) -> Option<()> {
        gather(self.dictionary.views(), indices, &mut self.views)
    }

    fn finish(&mut self, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
        let views = spread(take(&mut self.views), nulls.as_ref());
        let buffers = self.dictionary.data_buffers().iter().cloned().chain(self.pages.drain(..)).collect();
        // SAFETY: each view is empty, one of the dictionary's, or was checked by `view_prefixed` against its page,
        // and there is one for each bit of `nulls`. Arrow's own check would read each value again.
        Some(Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) }))
    }

    fn finish_dictionary(&mut self) -> Option<ArrayRef> {
        self.finish(None).inspect(|entries| self.dictionary = entries.as_string_view().clone())
    }
}

fn are_under(indices: &[u32], end: usize) -> bool {
    let highest = widened(
        #[inline(always)]
        || indices.iter().fold(0, |highest, index| highest.max(*index)),
    );
    indices.is_empty() || (highest as usize) < end
}

fn gather<T: Copy>(dictionary: &[T], indices: &[u32], out: &mut Vec<T>) -> Option<()> {
    are_under(indices, dictionary.len()).then(|| out.extend(indices.iter().map(|index| dictionary[*index as usize])))
}

/// `indices` are those of the valid rows.
pub fn coded(dictionary: ArrayRef, indices: Vec<u32>, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
    let indices = Some(spread(indices, nulls.as_ref())).filter(|indices| are_under(indices, dictionary.len()))?;
    let keys = Int32Array::new(Buffer::from_vec(indices).into(), nulls);
    // SAFETY: each key is in the dictionary, which has under 2^31 entries. Arrow would check them one at a time.
    Some(Arc::new(unsafe { DictionaryArray::new_unchecked(keys, dictionary) }))
}

/// The `values` in the places of the valid rows, and zeros in those of the nulls.
fn spread<T: Copy + Default>(values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let (mut all, mut rest) = (vec![T::default(); nulls.len().next_multiple_of(64)], &values[..]);
    for (tile, bits) in all.as_chunks_mut::<64>().0.iter_mut().zip(nulls.inner().bit_chunks().iter_padded()) {
        let own = rest.split_off(..bits.count_ones() as usize).unwrap_or_default();
        match own.first_chunk() {
            Some(whole) => *tile = *whole,
            None => set_bits(bits).zip(own).for_each(|(slot, value)| tile[slot % 64] = *value),
        }
    }
    all.truncate(nulls.len());
    all
}
