//! Values from any of the databases, gathered into columns.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Float32Type};
use hakobu_sql::number::{print_decimal, print_float};
use hakobu_sql::text::TextBuilder;
use hakobu_sql::time::{DAY, Instant, Reading, Zone, read_spelled};
use hakobu_sql::{Checked, Fault, Reason, Result, Type, cast};

use super::kind::{Column, Kind};
use crate::{BadRow, Context, Decoded, Place, Rows};

/// What decoding a query's rows needs.
#[derive(Clone)]
pub struct Table {
    pub columns: Arc<[Column]>,
    /// For each column of the source, whether it is among those above.
    pub selected: Arc<[bool]>,
    /// The place of the next row.
    pub next: Place,
    pub context: Context,
}

#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Null,
    /// Also a flag, days since 1970, or microseconds since 1970 on the column's clock.
    Integer(i64),
    Real(f64),
    /// In units of the column's last digit.
    Decimal(i128),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
}

enum Values {
    Integers(Vec<i64>),
    Reals(Vec<f64>),
    Decimals(Vec<i128>),
    /// Read as the column's type at the end.
    Texts(TextBuilder),
    Bytes(Vec<u8>, Vec<usize>),
    Lists(Box<Builder>, Vec<usize>),
}

pub struct Builder {
    kind: Kind,
    values: Values,
    valid: Vec<bool>,
    faults: Vec<Fault>,
}

impl Builder {
    /// With `from_text`, times and decimals come as text.
    pub fn new(kind: &Kind, from_text: bool) -> Self {
        let values = match kind {
            Kind::Integer { .. } | Kind::Unsigned64 => Values::Integers(Vec::new()),
            Kind::Float32 | Kind::Float64 => Values::Reals(Vec::new()),
            Kind::Boolean | Kind::Date | Kind::Timestamp { .. } if !from_text => Values::Integers(Vec::new()),
            Kind::Decimal { .. } | Kind::UnconstrainedDecimal { .. } if !from_text => Values::Decimals(Vec::new()),
            Kind::Binary | Kind::Uuid => Values::Bytes(Vec::new(), Vec::new()),
            Kind::Array(item) => Values::Lists(Box::new(Self::new(item, from_text)), Vec::new()),
            _ => Values::Texts(TextBuilder::default()),
        };
        Self { kind: kind.clone(), values, valid: Vec::new(), faults: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, cell: Cell) {
        match (&mut self.values, cell) {
            (Values::Integers(values), Cell::Integer(value)) => values.push(value),
            (Values::Reals(values), Cell::Real(value)) => values.push(value),
            (Values::Decimals(values), Cell::Decimal(value)) => values.push(value),
            (Values::Texts(texts), Cell::Text(text)) => {
                texts.bytes().extend_from_slice(text);
                texts.end_value();
            }
            (Values::Bytes(bytes, lengths), Cell::Bytes(own) | Cell::Text(own)) => {
                bytes.extend_from_slice(own);
                lengths.push(own.len());
            }
            (_, Cell::Null) => return self.push_null(),
            _ => return self.push_other(cell),
        }
        self.valid.push(true);
    }

    /// SQLite lets any column hold any value.
    fn push_other(&mut self, cell: Cell) {
        let mut text = Vec::new();
        match (&self.values, cell) {
            (Values::Texts(_), Cell::Integer(value)) => print_decimal(value.into(), 0, &mut text),
            (Values::Texts(_), Cell::Real(value)) => print_float(value, &mut text),
            (Values::Texts(_), Cell::Bytes(bytes)) if std::str::from_utf8(bytes).is_ok() => {
                text.extend_from_slice(bytes)
            }
            (Values::Reals(_), Cell::Integer(value)) if value.unsigned_abs() <= 1 << 53 => {
                return self.push(Cell::Real(value as f64));
            }
            (_, Cell::Text(b"")) => return self.push_null(),
            _ => {
                return self
                    .fail("the value is not of its column's type; mend it, or cast the column in `query`".into());
            }
        }
        self.push(Cell::Text(&text));
    }

    fn push_null(&mut self) {
        match &mut self.values {
            Values::Integers(values) => values.push(0),
            Values::Reals(values) => values.push(0.0),
            Values::Decimals(values) => values.push(0),
            Values::Texts(texts) => texts.end_value(),
            Values::Bytes(_, lengths) | Values::Lists(_, lengths) => lengths.push(0),
        }
        self.valid.push(false);
    }

    /// Text that nothing has checked to be UTF-8.
    pub fn push_unchecked(&mut self, text: &[u8]) {
        if matches!(self.values, Values::Texts(_)) && simdutf8::basic::from_utf8(text).is_err() {
            self.fail("not UTF-8 text".into())
        } else {
            self.push(Cell::Text(text))
        }
    }

    pub fn fail(&mut self, reason: Reason) {
        self.faults.push(Fault { row: self.valid.len(), reason });
        self.push_null();
    }

    /// Has `fill` push the items of one list.
    pub fn push_list(&mut self, fill: impl FnOnce(&mut Self, &Kind)) {
        let (Values::Lists(items, lengths), Kind::Array(kind)) = (&mut self.values, &self.kind) else {
            return self.push_null();
        };
        let before = items.valid.len();
        fill(items, kind);
        lengths.push(items.valid.len() - before);
        self.valid.push(true);
    }

    /// The column, and for a faulty row maybe the text that it had.
    fn finish(self, context: &Context) -> Result<(Checked, Option<ArrayRef>)> {
        let Self { kind, values, valid, mut faults } = self;
        let (field, nulls) = (kind.field(""), Some(NullBuffer::from(valid)).filter(|nulls| nulls.null_count() > 0));
        let mut texts = None;
        let values: ArrayRef = match (values, &kind) {
            (Values::Integers(mut micros), Kind::Timestamp { zoned, .. }) => {
                for micros in micros.iter_mut().filter(|_| !zoned) {
                    let local = Instant::from_count(*micros, arrow::datatypes::TimeUnit::Microsecond).seconds;
                    *micros = micros.saturating_sub(
                        (local - Reading { local, nanos: 0, offset: None }.instant(context.zone()).seconds) * 1_000_000,
                    );
                }
                Arc::new(TimestampMicrosecondArray::new(micros.into(), nulls).with_timezone("UTC"))
            }
            (Values::Integers(days), Kind::Date) => {
                Arc::new(Date32Array::new(days.into_iter().map(|day| day as i32).collect(), nulls))
            }
            (Values::Integers(flags), Kind::Boolean) => {
                Arc::new(BooleanArray::new(flags.into_iter().map(|flag| flag != 0).collect(), nulls))
            }
            (Values::Integers(bits), Kind::Unsigned64) => {
                Arc::new(UInt64Array::new(bits.into_iter().map(i64::cast_unsigned).collect(), nulls))
            }
            (Values::Integers(values), _) => Arc::new(Int64Array::new(values.into(), nulls)),
            (Values::Reals(values), Kind::Float32) => {
                Arc::new(Float64Array::new(values.into(), nulls).unary::<_, Float32Type>(|value| value as f32))
            }
            (Values::Reals(values), _) => Arc::new(Float64Array::new(values.into(), nulls)),
            (Values::Decimals(values), _) => {
                Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(field.data_type().clone()))
            }
            (Values::Bytes(bytes, lengths), _) => arrow::compute::cast(
                &BinaryArray::try_new(OffsetBuffer::from_lengths(lengths), bytes.into(), nulls)?,
                field.data_type(),
            )?,
            (Values::Texts(builder), _) => {
                let convert = cast::kernel(
                    &Type::String.field(""),
                    Type::nearest(&field),
                    &cast::Options::in_zone(context.zone()),
                )?;
                let read = builder.finish(nulls)?;
                if kind == Kind::Date {
                    faults.extend(times_of_day(&read, context.zone()));
                }
                let mut checked = convert.apply(texts.insert(Arc::new(read) as ArrayRef))?;
                faults.append(&mut checked.faults);
                checked.values
            }
            (Values::Lists(items, lengths), _) => {
                let ((items, _), offsets) = (items.finish(context)?, OffsetBuffer::<i32>::from_lengths(lengths));
                faults.extend(items.faults.into_iter().map(|fault| Fault {
                    row: offsets.partition_point(|start| *start as usize <= fault.row) - 1,
                    ..fault
                }));
                let DataType::List(item) = field.data_type() else { return Err(crate::sink::out_of_turn()) };
                Arc::new(ListArray::try_new(item.clone(), offsets, items.values, nulls)?)
            }
        };
        Ok((Checked { values, faults }, texts))
    }
}

/// SQLite lets a column of dates hold these, and a cast would drop them.
fn times_of_day<'a>(dates: &'a StringViewArray, zone: &'a Zone) -> impl Iterator<Item = Fault> + 'a {
    let has_time = |date: &str| {
        date.len() > "2026-03-09".len()
            && read_spelled(date, zone).ok().flatten().is_some_and(|read| read.local % DAY != 0 || read.nanos != 0)
    };
    let rows = dates.iter().enumerate().filter(move |(_, date)| date.is_some_and(has_time));
    rows.map(|(row, _)| Fault {
        row,
        reason: "a date with a time of day; mend it, or cast the column in `query`".into(),
    })
}

impl Table {
    pub fn builders(&self, from_text: bool) -> Vec<Builder> {
        self.columns.iter().map(|column| Builder::new(&column.kind, from_text)).collect()
    }

    /// This table for the next `rows` rows.
    #[must_use]
    pub fn claim(&mut self, rows: usize) -> Self {
        let claimed = self.clone();
        self.next = self.next.plus(rows as u64);
        claimed
    }

    pub fn finish(&self, builders: Vec<Builder>, count: usize) -> Result<Decoded> {
        let (mut rows, mut bad) = (Rows::numbered(Vec::new(), count, self.next), Vec::new());
        let mut built = builders.into_iter().zip(self.columns.iter());
        for selected in self.selected.iter() {
            let Some((builder, column)) = selected.then(|| built.next()).flatten() else {
                rows.columns.push(Rows::unread(count));
                continue;
            };
            let (checked, texts) = builder.finish(&self.context)?;
            for Fault { row, reason } in checked.faults {
                let value = texts.as_ref().and_then(|texts| crate::rows::cell_text(texts, row));
                bad.push(BadRow::new(rows.place(row), reason).in_column(&column.name).showing(value));
            }
            rows.columns.push(checked.values);
        }
        let good = rows.without(&mut bad)?;
        if !bad.is_empty() && self.selected.iter().all(|selected| *selected) {
            let schema = Arc::new(arrow::datatypes::Schema::new(
                self.columns.iter().map(|column| column.kind.field(&column.name)).collect::<Vec<_>>(),
            ));
            let as_read = rows
                .take(bad.iter().map(|bad| (bad.place.0 - self.next.0) as u32).collect())?
                .to_json(&schema, self.context.zone())?;
            bad.iter_mut().zip(as_read).for_each(|(bad, row)| bad.row = Some(with_value(row, bad)));
        }
        Ok(Decoded { bad, ..Decoded::new(good) })
    }
}

/// Puts the text of the cell that failed back into the row, in place of its null.
fn with_value(row: String, bad: &BadRow) -> String {
    let (key, value) = (serde_json::json!(bad.column), serde_json::json!(bad.value));
    row.replacen(&format!("{key}:null"), &format!("{key}:{value}"), 1)
}
