//! The binary format of `COPY`.

use bytes::Bytes;
use hakobu_sql::{Error, Reason, Result};

use crate::database::columns::{Builder, Cell, Table};
use crate::database::convert::Bound;
use crate::database::kind::{Column, Kind};
use crate::{Decoded, Rows};

pub const HEADER: &[u8] = b"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0";
pub const TRAILER: &[u8] = b"\xFF\xFF";
/// PostgreSQL counts from 2000-01-01.
const EPOCH_DAYS: i64 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS * 86_400_000_000;
const JSONB_VERSION: u8 = 1;
const NEGATIVE: u16 = 0x4000;
const SPECIALS: [(&[u8], u16); 3] = [(b"NaN", 0xC000), (b"Infinity", 0xD000), (b"-Infinity", 0xF000)];
const INFINITE: Reason =
    Reason::Borrowed("is infinity, which no date or timestamp holds; cast the column to text in `query`");
const NOT_DECIMAL: Reason = Reason::Borrowed(
    "is NaN, infinite or has more digits than the column's decimal type; cast the column to text in `query`",
);

/// Converted rows as one whole `COPY` stream.
pub fn pack(columns: &[Column], rows: &Rows) -> Result<Bytes> {
    let bound = Bound::all(&rows.columns)?;
    let is_jsonb: Vec<bool> = columns.iter().map(|column| column.type_name == "jsonb").collect();
    let mut out = Vec::with_capacity(rows.weight() + 64);
    out.extend_from_slice(HEADER);
    for row in 0..rows.len() {
        out.extend_from_slice(&(columns.len() as u16).to_be_bytes());
        for ((column, values), is_jsonb) in columns.iter().zip(&bound).zip(&is_jsonb) {
            out.extend_from_slice(&(-1i32).to_be_bytes());
            let start = out.len();
            match (values.cell(row), &column.kind) {
                (Cell::Null | Cell::Decimal(_), _) => continue,
                (Cell::Integer(flag), Kind::Boolean) => out.push(flag as u8),
                (Cell::Integer(days), Kind::Date) => out.extend_from_slice(&((days - EPOCH_DAYS) as i32).to_be_bytes()),
                (Cell::Integer(micros), Kind::Timestamp { .. }) => {
                    out.extend_from_slice(&micros.saturating_sub(EPOCH_MICROS).to_be_bytes())
                }
                (Cell::Integer(value), Kind::Integer { most: ..=0x7FFF, .. }) => {
                    out.extend_from_slice(&(value as i16).to_be_bytes())
                }
                (Cell::Integer(value), Kind::Integer { most: ..=0x7FFF_FFFF, .. }) => {
                    out.extend_from_slice(&(value as i32).to_be_bytes())
                }
                (Cell::Integer(value), _) => out.extend_from_slice(&value.to_be_bytes()),
                (Cell::Real(value), Kind::Float32) => out.extend_from_slice(&(value as f32).to_be_bytes()),
                (Cell::Real(value), _) => out.extend_from_slice(&value.to_be_bytes()),
                (Cell::Text(digits), Kind::Decimal { .. } | Kind::AnyNumber { .. }) => pack_numeric(digits, &mut out),
                (Cell::Text(bytes) | Cell::Bytes(bytes), _) => {
                    out.extend(is_jsonb.then_some(JSONB_VERSION));
                    out.extend_from_slice(bytes);
                }
            }
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
    }
    out.extend_from_slice(TRAILER);
    Ok(out.into())
}

/// From plain digits to groups of four, counted from the point. The server strips the groups that are zero.
fn pack_numeric(text: &[u8], out: &mut Vec<u8>) {
    let mut put = |word: u16| out.extend_from_slice(&word.to_be_bytes());
    if let Some((_, sign)) = SPECIALS.iter().find(|(name, _)| *name == text) {
        return [0, 0, *sign, 0].into_iter().for_each(put);
    }
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (whole, fraction) = unsigned.split_at(unsigned.iter().position(|byte| *byte == b'.').unwrap_or(unsigned.len()));
    let fraction = fraction.get(1..).unwrap_or_default();
    let (before, after) = (whole.len().div_ceil(4) as u16, fraction.len().div_ceil(4) as u16);
    [
        before + after,
        before.wrapping_sub(1),
        if unsigned.len() < text.len() { NEGATIVE } else { 0 },
        fraction.len() as u16,
    ]
    .into_iter()
    .for_each(&mut put);
    let value = |digits: &[u8]| digits.iter().fold(0, |value, digit| value * 10 + u16::from(digit & 15));
    whole.rchunks(4).rev().for_each(|digits| put(value(digits)));
    fraction.chunks(4).for_each(|digits| put(value(digits) * 10u16.pow(4 - digits.len() as u32)));
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    /// The inner `None` is a null.
    #[inline]
    fn value(&mut self) -> Option<Option<&'a [u8]>> {
        let Ok(length) = usize::try_from(i32::from_be_bytes(self.fixed()?)) else { return Some(None) };
        self.0.split_off(..length).map(Some)
    }
}

pub fn unpack(bytes: &[u8], rows: usize, table: &Table) -> Result<Decoded> {
    let (mut reader, mut builders) = (Reader(bytes), table.builders(false));
    let mut row = || {
        (usize::from(u16::from_be_bytes(reader.fixed()?)) == builders.len()).then_some(())?;
        builders
            .iter_mut()
            .zip(table.columns.iter())
            .try_for_each(|(builder, column)| push(builder, &column.kind, reader.value()?))
    };
    let is_sound = (0..rows).try_for_each(|_| row()).is_some() && reader.0.is_empty();
    if is_sound {
        table.finish(builders, rows)
    } else {
        Err(Error::failed("the server's rows are not in the form that it announced"))
    }
}

#[inline]
fn push(builder: &mut Builder, kind: &Kind, value: Option<&[u8]>) -> Option<()> {
    let Some(bytes) = value else {
        builder.push(Cell::Null);
        return Some(());
    };
    let integer = || match *bytes {
        [a] => Some(a.into()),
        [a, b] => Some(i16::from_be_bytes([a, b]).into()),
        [a, b, c, d] => Some(i32::from_be_bytes([a, b, c, d]).into()),
        _ => bytes.try_into().ok().map(i64::from_be_bytes),
    };
    let cell = match kind {
        Kind::Integer { .. } | Kind::Boolean => Ok(Cell::Integer(integer()?)),
        Kind::Float32 => Ok(Cell::Real(f32::from_be_bytes(bytes.try_into().ok()?).into())),
        Kind::Float64 => Ok(Cell::Real(f64::from_be_bytes(bytes.try_into().ok()?))),
        Kind::Date => Some(integer()? + EPOCH_DAYS)
            .filter(|days| days.abs() < i64::from(i32::MAX) - EPOCH_DAYS)
            .map(Cell::Integer)
            .ok_or(INFINITE),
        Kind::Timestamp { .. } => integer()?
            .checked_add(EPOCH_MICROS)
            .filter(|micros| *micros != i64::MIN + EPOCH_MICROS)
            .map(Cell::Integer)
            .ok_or(INFINITE),
        Kind::Decimal { scale, .. } | Kind::UnconstrainedDecimal { scale } => {
            unpack_numeric(Reader(bytes), *scale).map(Cell::Decimal).ok_or(NOT_DECIMAL)
        }
        // No JSON text starts with that byte.
        Kind::Json => Ok(Cell::Text(bytes.strip_prefix(&[JSONB_VERSION]).unwrap_or(bytes))),
        Kind::Array(_) => return push_array(builder, Reader(bytes)),
        _ => Ok(Cell::Text(bytes)),
    };
    match cell {
        Ok(cell) => builder.push(cell),
        Err(reason) => builder.fail(reason),
    }
    Some(())
}

fn push_array(builder: &mut Builder, mut reader: Reader) -> Option<()> {
    let mut word = || reader.fixed().map(i32::from_be_bytes);
    let (dimensions, _has_nulls, _item_type) = (word()?, word()?, word()?);
    let (length, first_index) = if dimensions == 0 { (0, 1) } else { (word()?, word()?) };
    let mut sound = Some(());
    if dimensions > 1 || first_index != 1 {
        builder
            .fail("the array has several dimensions or does not start at 1; read it with to_json() in `query`".into());
    } else {
        builder.push_list(|items, kind| sound = (0..length).try_for_each(|_| push(items, kind, reader.value()?)));
    }
    sound
}

/// In units of the last of `scale` decimals. Returns `None` if a digit would be lost.
#[inline]
fn unpack_numeric(mut reader: Reader, scale: u8) -> Option<i128> {
    let mut word = || reader.fixed().map(u16::from_be_bytes);
    let (groups, weight, sign, _) = (word()?, word()?.cast_signed(), word()?, word()?);
    let mut value = 0i128;
    for index in 0..i32::from(groups) {
        let (group, shift) = (i128::from(word()?), 4 * (i32::from(weight) - index) + i32::from(scale));
        let power = 10i128.checked_pow(shift.unsigned_abs())?;
        value = value.checked_add(if shift < 0 {
            let divisor = u16::try_from(power).ok().filter(|divisor| (group as u16).is_multiple_of(*divisor))?;
            i128::from(group as u16 / divisor)
        } else {
            group.checked_mul(power)?
        })?;
    }
    match sign {
        _ if value >= 10i128.pow(38) => None,
        0 => Some(value),
        NEGATIVE => Some(-value),
        _ => None,
    }
}
