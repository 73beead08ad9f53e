//! Rows on their way through a run, and where each came from.

use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, NullArray, RecordBatch, RecordBatchOptions, UInt32Array, UInt64Array,
};
use arrow::buffer::{BooleanBuffer, Buffer, ScalarBuffer};
use arrow::compute::{FilterBuilder, concat, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use arrow::error::ArrowError;
use bytes::Bytes;
use hakobu_sql::kernel::as_text;
use hakobu_sql::time::Zone;
use hakobu_sql::{Checked, Reason, Result, cast, json, types};
use memmap2::MmapMut;

const LINE_BITS: u32 = 40;

/// An input and a line or row in it. Places are unique, and ascend in input order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Place(pub u64);

impl Place {
    /// The place `lines` further on.
    #[must_use]
    pub fn plus(self, lines: u64) -> Self {
        Self(self.0 + lines)
    }

    pub fn line(self) -> u64 {
        self.0 & ((1 << LINE_BITS) - 1)
    }
}

/// What the numbers of an input count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    Lines,
    Rows,
}

/// The names of a transfer's inputs, to describe places with.
#[derive(Clone, Debug, Default)]
pub struct Inputs(Arc<RwLock<Vec<(String, Counting)>>>);

impl Inputs {
    /// Returns the place before the input's first line.
    pub fn add(&self, name: &str, counting: Counting) -> Place {
        let mut inputs = self.0.write().unwrap_or_else(PoisonError::into_inner);
        inputs.push((name.to_owned(), counting));
        Place((inputs.len() as u64 - 1) << LINE_BITS)
    }

    /// Names the input at `start`, which another machine numbered.
    pub fn put(&self, start: Place, name: &str, counting: Counting) {
        let mut inputs = self.0.write().unwrap_or_else(PoisonError::into_inner);
        inputs.resize((start.0 >> LINE_BITS) as usize, (String::new(), counting));
        inputs.push((name.to_owned(), counting));
    }

    fn get(&self, place: Place) -> (String, Counting) {
        let inputs = self.0.read().unwrap_or_else(PoisonError::into_inner);
        inputs.get((place.0 >> LINE_BITS) as usize).cloned().unwrap_or((String::new(), Counting::Rows))
    }

    pub fn name(&self, place: Place) -> String {
        self.get(place).0
    }

    /// `in.csv line 7`.
    pub fn describe(&self, place: Place) -> String {
        let (name, counting) = self.get(place);
        format!("{name} {} {}", if counting == Counting::Lines { "line" } else { "row" }, place.line())
    }

    /// `in.csv line 2 to 101, 105`, for places in ascending order.
    pub fn describe_all(&self, places: &[Place]) -> String {
        let mut previous: Option<Place> = None;
        let run = |run: &[Place]| {
            let (first, last) = (run[0], run[run.len() - 1]);
            let is_same_input =
                previous.replace(last).is_some_and(|previous| previous.0 >> LINE_BITS == first.0 >> LINE_BITS);
            let start = if is_same_input { first.line().to_string() } else { self.describe(first) };
            if first == last { start } else { format!("{start} to {}", last.line()) }
        };
        places.chunk_by(|one, next| one.plus(1) == *next).map(run).collect::<Vec<_>>().join(", ")
    }
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct BadRow {
    pub place: Place,
    pub column: Option<String>,
    pub reason: Reason,
    /// The cell, or a remark that may quote cells. Messages leave it out if the pipeline masks anything.
    pub value: Option<String>,
    /// The row as JSON, where it could not be split into columns.
    pub row: Option<String>,
}

impl BadRow {
    pub fn new(place: Place, reason: impl Into<Reason>) -> Self {
        Self { place, column: None, reason: reason.into(), value: None, row: None }
    }

    #[must_use]
    pub fn in_column(self, column: &str) -> Self {
        Self { column: Some(column.to_owned()), ..self }
    }

    #[must_use]
    pub fn showing(self, value: Option<String>) -> Self {
        Self { value, ..self }
    }

    /// A record that could not be split keeps its text.
    #[must_use]
    pub fn with_text(self, record: &[u8]) -> Self {
        Self { row: Some(serde_json::Value::from(String::from_utf8_lossy(record)).to_string()), ..self }
    }
}

/// The text of one cell, for a message.
pub fn cell_text(column: &dyn Array, row: usize) -> Option<String> {
    column.is_valid(row).then(|| arrow::util::display::array_value_to_string(column, row).ok()).flatten()
}

/// The same values, whose text no longer holds on to larger buffers that it was read from.
pub fn compacted(column: &ArrayRef) -> ArrayRef {
    column.as_string_view_opt().map_or_else(|| column.clone(), |text| Arc::new(hakobu_sql::text::compact(text)))
}

/// The first value of `value`, `count` times.
pub fn repeat(value: &dyn Array, count: usize) -> Result<ArrayRef> {
    Ok(take(value, &UInt32Array::from_value(0, count), None)?)
}

/// The places of all [unplaced](Rows::unplaced) rows. Nothing writes these zeros, so they take no memory.
static NOWHERE: LazyLock<ScalarBuffer<u64>> = LazyLock::new(|| {
    MmapMut::map_anon(32 << 20)
        .map_or_else(|_| Vec::new().into(), |zeros| Buffer::from(Bytes::from_owner(zeros)).into())
});

/// A column that nothing reads is a [`NullArray`], whatever the schema says.
#[derive(Clone, Debug)]
pub struct Rows {
    pub columns: Vec<ArrayRef>,
    pub places: ScalarBuffer<u64>,
}

impl Rows {
    /// Rows that count on from `first`.
    pub fn numbered(columns: Vec<ArrayRef>, count: usize, first: Place) -> Self {
        Self { columns, places: (first.0..first.0 + count as u64).collect() }
    }

    /// Rows inside a query, which come from no one place.
    pub fn unplaced(columns: Vec<ArrayRef>, count: usize) -> Self {
        Self { columns, places: if count <= NOWHERE.len() { NOWHERE.slice(0, count) } else { vec![0; count].into() } }
    }

    pub fn is_unplaced(&self) -> bool {
        self.places.first().is_none_or(|first| *first == 0 && NOWHERE.as_ptr_range().contains(&self.places.as_ptr()))
    }

    pub fn none() -> Self {
        Self::numbered(Vec::new(), 0, Place(0))
    }

    pub fn unread(rows: usize) -> ArrayRef {
        Arc::new(NullArray::new(rows))
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn place(&self, row: usize) -> Place {
        Place(self.places[row])
    }

    /// `change` gives `count` values.
    fn map(&self, count: usize, change: impl Fn(&dyn Array) -> Result<ArrayRef, ArrowError>) -> Result<Self> {
        let column =
            |column: &ArrayRef| if column.data_type().is_null() { Ok(Self::unread(count)) } else { change(column) };
        let columns = self.columns.iter().map(column).collect::<Result<_, _>>()?;
        if self.is_unplaced() {
            return Ok(Self::unplaced(columns, count));
        }
        let places = change(&UInt64Array::new(self.places.clone(), None))?;
        Ok(Self { columns, places: places.as_primitive::<UInt64Type>().values().clone() })
    }

    pub fn filter(&self, keep: BooleanBuffer) -> Result<Self> {
        let predicate = FilterBuilder::new(&BooleanArray::new(keep, None)).optimize().build();
        if predicate.count() == self.len() {
            Ok(self.clone())
        } else {
            self.map(predicate.count(), |column| predicate.filter(column))
        }
    }

    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let rows = UInt32Array::from(rows);
        self.map(rows.len(), |column| take(column, &rows, None))
    }

    #[must_use]
    pub fn slice(&self, start: usize, length: usize) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(start, length)).collect(),
            places: self.places.slice(start, length),
        }
    }

    /// In order, with `most` rows in each but the last.
    pub fn slices(&self, most: usize) -> impl Iterator<Item = Self> {
        (0..self.len()).step_by(most).map(move |start| self.slice(start, most.min(self.len() - start)))
    }

    /// These rows less the `bad` ones, which are sorted and left with one entry for each row.
    pub fn without(&self, bad: &mut Vec<BadRow>) -> Result<Self> {
        if bad.is_empty() {
            return Ok(self.clone());
        }
        bad.sort_by_key(|bad| bad.place);
        bad.dedup_by_key(|bad| bad.place);
        self.filter(
            self.places.iter().map(|place| bad.binary_search_by_key(place, |bad| bad.place.0).is_err()).collect(),
        )
    }

    /// The values that a kernel made of the column at `index`. Its faults are added to `bad`.
    pub fn checked(&self, index: usize, name: &str, checked: Checked, bad: &mut Vec<BadRow>) -> ArrayRef {
        for fault in checked.faults {
            let value = cell_text(&self.columns[index], fault.row);
            bad.push(BadRow::new(self.place(fault.row), fault.reason).in_column(name).showing(value));
        }
        checked.values
    }

    /// `parts` must not be empty.
    pub fn concat(parts: &[Self]) -> Result<Self> {
        let column = |index: usize| concat(&parts.iter().map(|part| part.columns[index].as_ref()).collect::<Vec<_>>());
        let columns = (0..parts.first().map_or(0, |part| part.columns.len())).map(column).collect::<Result<_, _>>()?;
        Ok(match parts.iter().all(Self::is_unplaced) {
            true => Self::unplaced(columns, parts.iter().map(Self::len).sum()),
            false => {
                Self { columns, places: parts.iter().map(|part| &part.places[..]).collect::<Vec<_>>().concat().into() }
            }
        })
    }

    #[must_use]
    pub fn compacted(&self) -> Self {
        Self { columns: self.columns.iter().map(compacted).collect(), places: self.places.clone() }
    }

    /// About how many bytes the values take.
    pub fn weight(&self) -> usize {
        let weigh = |column: &ArrayRef| match column.data_type() {
            DataType::Utf8View => hakobu_sql::text::buffered_bytes_of(column.as_string_view()) + 16 * column.len(),
            _ => column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_array_memory_size()),
        };
        self.columns.iter().map(weigh).sum::<usize>() + if self.is_unplaced() { 0 } else { 8 * self.len() }
    }

    /// Each row as a JSON object. A column beyond those of `schema` is the row's own JSON text.
    pub fn to_json(&self, schema: &Schema, zone: &Zone) -> Result<Vec<String>> {
        if let Some(own) = self.columns.get(schema.fields().len()) {
            return Ok(as_text(own)?.iter().map(|text| text.unwrap_or("null").trim().to_owned()).collect());
        }
        let mut objects = vec![Vec::new(); self.len()];
        for (field, column) in schema.fields().iter().zip(&self.columns) {
            let checked = json::from_values(field, zone).apply(column)?;
            // What JSON cannot hold, such as NaN, goes in as text.
            let texts = if checked.faults.is_empty() {
                checked.values.clone()
            } else {
                cast::text(field, zone)?.apply(column)?.values
            };
            let (values, texts) = (as_text(&checked.values)?, as_text(&texts)?);
            for (row, object) in objects.iter_mut().enumerate() {
                object.push(if object.is_empty() { b'{' } else { b',' });
                json::print_string(field.name(), object);
                object.push(b':');
                match (values.is_valid(row), texts.is_valid(row)) {
                    (true, _) => object.extend_from_slice(values.value(row).as_bytes()),
                    (false, true) => json::print_string(texts.value(row), object),
                    (false, false) => object.extend_from_slice(b"null"),
                }
            }
        }
        Ok(objects
            .into_iter()
            .map(|object| {
                format!("{}}}", if object.is_empty() { "{".into() } else { String::from_utf8_lossy(&object) })
            })
            .collect())
    }

    pub fn to_batch(&self, schema: SchemaRef) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(self.len()));
        Ok(RecordBatch::try_new_with_options(schema, self.columns.clone(), &options)?)
    }
}

/// The schema for other programs. Many cannot read string views, and those and dictionaries may hold more than their values.
pub fn portable_schema(schema: &Schema) -> SchemaRef {
    fn portable(field: &Field) -> Field {
        field.clone().with_data_type(match field.data_type() {
            DataType::Utf8View => DataType::Utf8,
            DataType::BinaryView => DataType::Binary,
            DataType::Dictionary(_, values) => return portable(&field.clone().with_data_type(*values.clone())),
            other => types::with_parts(other, portable),
        })
    }
    Arc::new(Schema::new(schema.fields().iter().map(|field| portable(field)).collect::<Vec<_>>()))
}
