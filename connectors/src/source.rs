//! What every source does.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Field, SchemaRef, TimeUnit};
use hakobu_sql::time::Zone;
use hakobu_sql::{Result, Type, types};

use crate::context::Unit;
use crate::file::Splits;
use crate::{BadRow, Rows};

pub trait Source: Send {
    /// No columns at all means that the input is empty and so has no names for them.
    fn schema(&self) -> SchemaRef;

    /// The amount that [`Decoded::progress`] adds up to, if that is known.
    fn size(&self) -> (Option<u64>, Unit) {
        (None, Unit::Rows)
    }

    /// False if it is read beside another source, whose progress is shown.
    fn shows_progress(&self) -> bool {
        true
    }

    fn read(self: Box<Self>, wanted: Wanted) -> Result<Chunks>;

    /// Instead of reading: splits of about `bytes` for other machines. After `None` it can still be read here.
    fn split(&mut self, _wanted: &Wanted, _bytes: u64) -> Result<Option<Splits>> {
        Ok(None)
    }

    /// Lists the other transactions that are open now and may still commit rows to this source.
    ///
    /// Each call queries the server again, and [`Source::read`] takes its snapshot after the last call.
    /// Returns `None` if the source has no concurrent transactions, and an error if the server cannot list them.
    fn list_open_transactions(&mut self) -> Result<Option<Vec<OpenTransaction>>> {
        Ok(None)
    }

    /// Returns the maximum of the numeric column at index `column`, ignoring rows below `since`.
    ///
    /// Returns `None` if there are no such rows, or if the source has no concurrent transactions.
    fn query_max_value(&mut self, _column: usize, _since: Option<&Since>) -> Result<Option<String>> {
        Ok(None)
    }

    /// Describes the column at index `column` for use as an incremental cursor.
    fn describe_cursor(&self, _column: usize) -> CursorProperties {
        CursorProperties::default()
    }
}

/// What a source knows about an incremental column beyond its type.
#[derive(Clone, Debug, Default)]
pub struct CursorProperties {
    /// Whether a value identifies its row: the column is the primary key, on a server that reuses no ids.
    pub is_row_id: bool,
    /// Whether it holds timestamps with no zone.
    pub is_zoneless: bool,
    /// The zone in which the source reads such timestamps, if that is not the pipeline's.
    pub timezone: Option<Zone>,
}

/// A transaction of another session that has not ended. One transaction may be listed under several ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenTransaction {
    /// Identifies the transaction for as long as it stays open.
    pub id: String,
    /// The time since it began, by the server's clock, or `None` if the server does not show it.
    pub age: Option<Duration>,
    /// False only if it has neither written a row nor drawn a sequence value.
    pub has_written: bool,
}

/// The subject of the error for a value that does not fit the columns which were found earlier.
pub const CHANGED: &str = "changed input";

/// Chunks come in input order from one thread at a time, so taking one should be quick.
pub type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

/// Part of the input, which is decoded batch by batch on any thread. See [`batches_in_order`](crate::parallel::batches_in_order).
pub type Chunk = Box<dyn Iterator<Item = Result<Decoded>> + Send>;

/// A chunk of one batch.
pub fn chunk(decode: impl FnOnce() -> Result<Decoded> + Send + 'static) -> Chunk {
    Box::new(std::iter::once_with(decode))
}

/// The batches of all chunks, one after another.
pub fn batches(chunks: impl Iterator<Item = Result<Chunk>>) -> impl Iterator<Item = Result<Decoded>> {
    chunks.flat_map(|outcome| outcome.unwrap_or_else(|error| chunk(|| Err(error))))
}

/// The chunks, with `change` done to each batch as it is decoded.
pub fn changed(chunks: Chunks, change: impl Fn(Decoded) -> Result<Decoded> + Send + Sync + 'static) -> Chunks {
    let change = Arc::new(change);
    Box::new(chunks.map(move |chunk| {
        let change = change.clone();
        Ok(Box::new(chunk?.map(move |decoded| change(decoded?))) as Chunk)
    }))
}

#[derive(Debug)]
pub struct Decoded {
    pub rows: Rows,
    /// Rows that could not be decoded, in input order.
    pub bad: Vec<BadRow>,
    /// Each row's own JSON text, if the input is JSON and whole rows are wanted.
    pub json: Option<StringViewArray>,
    /// Rows with nothing in any cell.
    pub blank: u64,
    /// Rows that were passed over because of [`Wanted::bounds`].
    pub out_of_bounds: u64,
    pub progress: u64,
}

impl Decoded {
    pub fn new(rows: Rows) -> Self {
        Self { progress: rows.len() as u64, rows, bad: Vec::new(), json: None, blank: 0, out_of_bounds: 0 }
    }
}

pub type HeaderTest = dyn Fn(&[String]) -> bool + Send + Sync;

/// What the pipeline can tell a source before the columns are known.
#[derive(Clone)]
pub struct Hints {
    /// Whether these names include every column that the pipeline needs.
    pub fits: Arc<HeaderTest>,
    /// The columns that a leading `columns` step takes, if it gives each one a type.
    pub typed: Option<Vec<(String, Type)>>,
    /// Whether that step reads a number with a decimal comma.
    pub reads_commas: bool,
    /// Is called for each column that gets a numbered name because its header repeats an earlier one.
    pub on_repeated_header: Arc<dyn Fn(RepeatedHeader) + Send + Sync>,
}

/// The name that a header line has more than once, such as `email`, and that of one copy, such as `email_2`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RepeatedHeader {
    pub name: String,
    pub copy_name: String,
}

impl Default for Hints {
    fn default() -> Self {
        Self { fits: Arc::new(|_| true), typed: None, reads_commas: false, on_repeated_header: Arc::new(drop) }
    }
}

#[derive(Clone, Debug)]
pub struct Wanted {
    /// For each column, whether it reaches a step or the sink.
    pub needed: Vec<bool>,
    /// Decode the other columns too, since bad rows are set aside whole.
    pub whole_rows: bool,
    /// A row outside any of these will be filtered, so it need not be read.
    pub bounds: Vec<Bound>,
    pub since: Option<Since>,
    /// Columns of text that may come as a dictionary, where the input holds them as one.
    pub coded: Vec<usize>,
}

/// Where an incremental run goes on. Rows with a smaller value need not be read, but those with a null must be.
#[derive(Clone, Debug)]
pub struct Since {
    pub column: usize,
    /// A number, a date, or a time as RFC 3339 in UTC.
    pub text: String,
}

impl Wanted {
    pub fn all(columns: usize) -> Self {
        Self { needed: vec![true; columns], whole_rows: false, bounds: Vec::new(), since: None, coded: Vec::new() }
    }

    pub fn decodes(&self, column: usize) -> bool {
        self.whole_rows || self.needed[column]
    }
}

/// That of a column which comes [coded](Wanted::coded).
pub fn coded_type() -> DataType {
    DataType::Dictionary(DataType::Int32.into(), DataType::Utf8View.into())
}

/// Inclusive limits on a column, each an array of one value.
#[derive(Clone, Debug)]
pub struct Bound {
    pub column: usize,
    pub least: Option<ArrayRef>,
    pub most: Option<ArrayRef>,
}

/// A column from outside, in the Arrow type that hakobu uses for its kind. No value changes.
pub fn usual_field(field: &Field) -> Field {
    let data_type = match field.data_type() {
        DataType::Dictionary(_, values) => return usual_field(&field.clone().with_data_type(values.as_ref().clone())),
        DataType::RunEndEncoded(_, values) => return usual_field(&values.as_ref().clone().with_name(field.name())),
        text if text.is_string() => {
            return if types::is_json(field) { Type::Json } else { Type::String }.field(field.name());
        }
        _ if types::is_uuid(field) => return types::uuid_field(field.name()),
        DataType::Timestamp(unit, Some(_)) => in_standard_units(&DataType::Timestamp(*unit, Some("UTC".into()))),
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        other => in_standard_units(other),
    };
    types::with_scale_origin(Field::new(field.name(), data_type, true), types::get_scale_origin(field))
}

/// Parquet has no logical type for the others, and would hold them as bare numbers.
fn in_standard_units(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(TimeUnit::Second, zone) => DataType::Timestamp(TimeUnit::Millisecond, zone.clone()),
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Date32,
        other => types::with_parts(other, |part| part.clone().with_data_type(in_standard_units(part.data_type()))),
    }
}

/// Converts a column to its [`usual_field`], or to a wider type. What does not fit is an error, never a null.
pub fn conform(column: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    if let (Some(coded), DataType::Utf8View) = (column.as_any_dictionary_opt(), field.data_type()) {
        return Ok(take(&conform(coded.values(), field)?, coded.keys(), None)?);
    }
    if let (Some(texts), DataType::Utf8) = (column.as_string_view_opt(), field.data_type()) {
        return Ok(Arc::new(hakobu_sql::text::to_offsets(texts)?));
    }
    Ok(cast_with_options(column, field.data_type(), &CastOptions { safe: false, ..CastOptions::default() })?)
}
