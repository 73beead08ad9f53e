//! The values of one batch's column without its nulls, as Parquet stores them.

use std::convert::identity;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{cast, filter, take};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type, UInt64Type};
use hakobu_sql::cpu::widened;
use hakobu_sql::text::{INLINE_BYTES, Out, PaddedColumn, Room};
use hakobu_sql::{Result, distinct};
use parquet::basic::{Encoding, Type as Physical};
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use crate::file::parquet::bits::put_deltas;

const LONGEST_STATISTIC: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Flag,
    Int32,
    Int64,
    UInt64,
    Float,
    Double,
    Text,
    /// A decimal of so many bytes.
    Wide(usize),
}

impl Kind {
    /// `None` for the types that are left to the library.
    pub fn of(data_type: &DataType, column: &ColumnDescriptor) -> Option<Self> {
        use DataType::{Boolean, Date32, Decimal128, Float32, Float64, Int64, Timestamp, UInt64, Utf8View};
        match (data_type, column.physical_type()) {
            (Boolean, Physical::BOOLEAN) => Some(Self::Flag),
            (Utf8View, Physical::BYTE_ARRAY) => Some(Self::Text),
            (UInt64, Physical::INT64) => Some(Self::UInt64),
            (Float64, Physical::DOUBLE) => Some(Self::Double),
            (Float32, Physical::FLOAT) => Some(Self::Float),
            (Date32 | Decimal128(..), Physical::INT32) => Some(Self::Int32),
            (whole, Physical::INT32) if whole.is_integer() => Some(Self::Int32),
            (Int64 | Timestamp(..) | Decimal128(..), Physical::INT64) => Some(Self::Int64),
            (Decimal128(..), Physical::FIXED_LEN_BYTE_ARRAY) => column.type_length().try_into().ok().map(Self::Wide),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Values {
    /// Floating and unsigned numbers are held as their bits.
    Numbers(Kind, ScalarBuffer<i64>),
    Texts(StringViewArray),
    Wide(usize, ScalarBuffer<i128>),
}

/// The least and greatest value. Those of floating and unsigned numbers are keys that order as they do.
#[derive(Clone, Debug)]
pub enum Extent {
    Numbers(i64, i64),
    Texts(Vec<u8>, Vec<u8>),
    Wide(i128, i128),
}

/// Turns a floating number's bits into a whole one that orders as it does, and back.
fn ordered(bits: i64) -> i64 {
    bits ^ ((bits >> 63).cast_unsigned() >> 1).cast_signed()
}

impl Values {
    pub fn new(kind: Kind, column: &ArrayRef) -> Result<Self> {
        let dense = match column.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => filter(column, &BooleanArray::new(nulls.inner().clone(), None))?,
            None => column.clone(),
        };
        let numbers = match dense.data_type() {
            DataType::Utf8View => return Ok(Self::Texts(dense.as_string_view().clone())),
            DataType::Boolean => dense.as_boolean().values().iter().map(i64::from).collect(),
            DataType::Float64 => dense.as_primitive::<Float64Type>().values().inner().clone().into(),
            DataType::Float32 => dense
                .as_primitive::<Float32Type>()
                .values()
                .iter()
                .map(|value| value.to_bits().cast_signed())
                .map(i64::from)
                .collect(),
            DataType::UInt64 => dense.as_primitive::<UInt64Type>().values().inner().clone().into(),
            DataType::Decimal128(..) => {
                let values = dense.as_primitive::<Decimal128Type>().values();
                if let Kind::Wide(bytes) = kind {
                    return Ok(Self::Wide(bytes, values.clone()));
                }
                values.iter().map(|value| *value as i64).collect()
            }
            _ => cast(&dense, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone(),
        };
        Ok(Self::Numbers(kind, numbers))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(_, numbers) => numbers.len(),
            Self::Texts(texts) => texts.len(),
            Self::Wide(_, numbers) => numbers.len(),
        }
    }

    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        Ok(match self {
            Self::Numbers(kind, numbers) => {
                Self::Numbers(*kind, rows.iter().map(|row| numbers[*row as usize]).collect())
            }
            Self::Texts(texts) => {
                Self::Texts(hakobu_sql::text::compact(take(texts, &UInt32Array::from(rows), None)?.as_string_view()))
            }
            Self::Wide(bytes, numbers) => Self::Wide(*bytes, rows.iter().map(|row| numbers[*row as usize]).collect()),
        })
    }

    /// It stands for the value and no other, unless that is a [long text](Values::long_text). Then it has the length and a hash.
    #[inline(always)]
    pub fn key(&self, row: usize) -> [u64; 2] {
        match self {
            Self::Numbers(_, numbers) => [numbers[row].cast_unsigned(), 0],
            Self::Texts(texts) => {
                let view = bytemuck::cast(texts.views()[row]);
                self.long_text(row, &view).map_or(view, |text| [view[0], distinct::key_of_long(text)])
            }
            Self::Wide(_, numbers) => bytemuck::cast(numbers[row]),
        }
    }

    /// The value with this `key`, if it is a text too long for its view.
    #[inline(always)]
    pub fn long_text(&self, row: usize, key: &[u64; 2]) -> Option<&[u8]> {
        match self {
            Self::Texts(texts) if key[0] as u32 as usize > INLINE_BYTES => Some(texts.value(row).as_bytes()),
            _ => None,
        }
    }

    /// Appends one value in the `PLAIN` encoding.
    #[inline]
    pub fn put_plain(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Numbers(Kind::Int32 | Kind::Float, numbers) => {
                out.extend_from_slice(&(numbers[row] as i32).to_le_bytes())
            }
            Self::Numbers(_, numbers) => out.extend_from_slice(&numbers[row].to_le_bytes()),
            Self::Texts(texts) => {
                let text = texts.value(row);
                out.extend_from_slice(&(text.len() as u32).to_le_bytes());
                out.extend_from_slice(text.as_bytes());
            }
            Self::Wide(bytes, numbers) => put_wide(numbers[row], *bytes, out),
        }
    }

    /// Appends all values in the encoding that suits them. If texts follow their lengths, it also tells where those end.
    pub fn put_all(&self, deltas: bool, out: &mut Vec<u8>) -> (Encoding, Option<usize>) {
        let mut lengths_end = None;
        let encoding = match self {
            Self::Numbers(kind @ (Kind::Int32 | Kind::Int64 | Kind::UInt64), numbers)
                if deltas && !numbers.is_empty() =>
            {
                put_deltas(numbers, *kind == Kind::Int32, out);
                Encoding::DELTA_BINARY_PACKED
            }
            Self::Texts(texts) if deltas && !texts.is_empty() => {
                put_deltas(&texts.lengths().map(i64::from).collect::<Vec<_>>(), true, out);
                lengths_end = Some(out.len());
                hakobu_sql::text::append_all(texts, out);
                Encoding::DELTA_LENGTH_BYTE_ARRAY
            }
            Self::Numbers(Kind::Flag, flags) => {
                out.extend(flags.chunks(8).map(|eight| eight.iter().rfold(0, |bits, flag| bits << 1 | *flag as u8)));
                Encoding::PLAIN
            }
            Self::Numbers(Kind::Int64 | Kind::UInt64 | Kind::Double, numbers) => {
                out.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
                Encoding::PLAIN
            }
            Self::Numbers(_, numbers) => {
                out.extend(numbers.iter().flat_map(|number| (*number as i32).to_le_bytes()));
                Encoding::PLAIN
            }
            Self::Wide(bytes, numbers) => {
                Room::fill(out, bytes * numbers.len(), |room| {
                    numbers.iter().for_each(|number| put_wide(*number, *bytes, room))
                });
                Encoding::PLAIN
            }
            Self::Texts(texts) => {
                put_plain_strings(texts, out);
                Encoding::PLAIN
            }
        };
        (encoding, lengths_end)
    }

    /// `None` if there are no values.
    pub fn extent(&self) -> Option<Extent> {
        match self {
            Self::Numbers(Kind::Double, bits) => range(bits, ordered),
            Self::Numbers(Kind::Float, bits) => range(bits, |bits| ordered(bits << 32)),
            Self::Numbers(Kind::UInt64, numbers) => range(numbers, |bits| bits ^ i64::MIN),
            Self::Numbers(_, numbers) => range(numbers, identity),
            Self::Texts(texts) => {
                hakobu_sql::text::extent(texts).map(|(least, most)| Extent::Texts(least.into(), most.into()))
            }
            Self::Wide(_, numbers) => Some(Extent::Wide(*numbers.iter().min()?, *numbers.iter().max()?)),
        }
    }

    /// The different values and each value's index among them, unless there seem to be too many.
    pub fn dictionary(&self, deltas: bool) -> Result<Option<(Self, Vec<u32>)>> {
        let found = match self {
            Self::Numbers(Kind::Flag, _) => None,
            Self::Numbers(Kind::Int32 | Kind::Int64, numbers) if deltas => {
                distinct::of_numbers_up_to(numbers, most_worth_indexing(numbers))
            }
            Self::Numbers(_, numbers) => distinct::of_numbers(numbers),
            Self::Texts(texts) => distinct::of_texts(texts),
            Self::Wide(_, numbers) => {
                let short: Option<Vec<i64>> = numbers.iter().map(|number| i64::try_from(*number).ok()).collect();
                short.and_then(|numbers| distinct::of_numbers(&numbers))
            }
        };
        found.map(|(firsts, indices)| Ok((self.take(firsts)?, indices))).transpose()
    }
}

/// Numbers that fill a wide range take hardly more bits as deltas than as indices, and far less time.
fn most_worth_indexing(numbers: &[i64]) -> usize {
    const SAMPLE: usize = 512;
    const WIDE: u64 = 2048;
    match range(&numbers[..numbers.len().min(SAMPLE)], identity) {
        Some(Extent::Numbers(least, most)) if most.abs_diff(least) >= WIDE => (most.abs_diff(least) / 2) as usize,
        _ => usize::MAX,
    }
}

/// Appends each string after its length, with fixed-size copies for the short ones.
fn put_plain_strings(strings: &StringViewArray, out: &mut Vec<u8>) {
    let column = PaddedColumn::new(strings);
    Room::fill_widely(
        out,
        strings.total_bytes_len() + size_of::<u32>() * strings.len(),
        #[inline(always)]
        |writer| {
            for row in 0..column.len() {
                let value = column.get(row);
                writer.put(&(value.bytes().len() as u32).to_le_bytes());
                value.append_value_to(writer);
            }
        },
    );
}

/// Its last `bytes`, the highest first.
#[inline]
fn put_wide(number: i128, bytes: usize, out: &mut impl Out) {
    out.put_start(&(number << (8 * (size_of::<i128>() - bytes))).to_be_bytes(), bytes);
}

fn range(numbers: &[i64], key: impl Fn(i64) -> i64) -> Option<Extent> {
    let (least, most) = widened(
        #[inline(always)]
        || {
            numbers
                .iter()
                .map(|number| key(*number))
                .fold((i64::MAX, i64::MIN), |(least, most), key| (least.min(key), most.max(key)))
        },
    );
    (least <= most).then_some(Extent::Numbers(least, most))
}

impl Extent {
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Numbers(least, most), Self::Numbers(low, high)) => Self::Numbers(least.min(low), most.max(high)),
            (Self::Texts(least, most), Self::Texts(low, high)) => Self::Texts(least.min(low), most.max(high)),
            (Self::Wide(least, most), Self::Wide(low, high)) => Self::Wide(least.min(low), most.max(high)),
            (own, _) => own,
        }
    }
}

pub fn statistics(kind: Kind, extent: Option<Extent>, nulls: u64) -> Statistics {
    fn of<T>(range: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
        let (least, most) = range.unzip();
        ValueStatistics::new(least, most, None, Some(nulls), false)
    }
    let numbers = if let Some(Extent::Numbers(least, most)) = extent { Some((least, most)) } else { None };
    // The format wants a zero at the low end written as -0, and at the high end as +0. Their keys are -1 and 0.
    // A NaN lies at an end, and then there is no range: a reader that went by one would lose that row.
    let floating =
        numbers.map(|(least, most)| (ordered(least - i64::from(least == 0)), ordered(most + i64::from(most == -1))));
    match (kind, extent) {
        (Kind::Flag, _) => Statistics::Boolean(of(numbers.map(|(least, most)| (least != 0, most != 0)), nulls)),
        (Kind::Int32, _) => Statistics::Int32(of(numbers.map(|(least, most)| (least as i32, most as i32)), nulls)),
        (Kind::Int64, _) => Statistics::Int64(of(numbers, nulls)),
        (Kind::UInt64, _) => {
            Statistics::Int64(of(numbers.map(|(least, most)| (least ^ i64::MIN, most ^ i64::MIN)), nulls))
        }
        (Kind::Float, _) => {
            let float = |bits: i64| f32::from_bits((bits >> 32) as u32);
            let range = floating.map(|(least, most)| (float(least), float(most)));
            Statistics::Float(of(range.filter(|(least, most)| least <= most), nulls))
        }
        (Kind::Double, _) => {
            let double = |bits: i64| f64::from_bits(bits.cast_unsigned());
            let range = floating.map(|(least, most)| (double(least), double(most)));
            Statistics::Double(of(range.filter(|(least, most)| least <= most), nulls))
        }
        (Kind::Text, Some(Extent::Texts(least, most))) => {
            let (least, most) = (String::from_utf8_lossy(&least), String::from_utf8_lossy(&most));
            let (below, above) = (&least[..least.floor_char_boundary(LONGEST_STATISTIC)], shortened_above(&most));
            let range = (ByteArray::from(below), ByteArray::from(above.as_deref().unwrap_or(&most)));
            Statistics::ByteArray(
                of(Some(range), nulls).with_min_is_exact(below.len() == least.len()).with_max_is_exact(above.is_none()),
            )
        }
        (Kind::Text, _) => Statistics::ByteArray(of(None, nulls)),
        (Kind::Wide(bytes), extent) => {
            let stored = |number: i128| number.to_be_bytes()[size_of::<i128>() - bytes..].to_vec().into();
            let range =
                if let Some(Extent::Wide(least, most)) = extent { Some((stored(least), stored(most))) } else { None };
            Statistics::FixedLenByteArray(of(range, nulls))
        }
    }
}

/// A short text that sorts after a long one.
fn shortened_above(text: &str) -> Option<String> {
    let prefix =
        Some(&text[..text.floor_char_boundary(LONGEST_STATISTIC)]).filter(|prefix| prefix.len() < text.len())?;
    prefix
        .char_indices()
        .rev()
        .find_map(|(at, last)| Some(format!("{}{}", &prefix[..at], char::from_u32(u32::from(last) + 1)?)))
}
