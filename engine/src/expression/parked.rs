//! Batches on disk or, while there is room, in memory. They have an order of their own, and a query sees them as a table.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, new_empty_array, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use hakobu_connectors::source::conform;
use hakobu_connectors::spool::{Spool, Ticket, pack};
use hakobu_connectors::{Context, Rows};
use hakobu_sql::Result;

use super::{errors, with_one_nan};

/// The part that a batch belongs to, and its place there.
pub type Turn = (usize, usize);

/// Clones share the batches.
#[derive(Clone, Default)]
pub struct Parked(Arc<Mutex<Shelf>>);

#[derive(Default)]
struct Shelf {
    spool: Option<Spool>,
    batches: BTreeMap<Turn, Stored>,
    /// How many more bytes may stay in memory.
    room: usize,
}

/// A batch that is ready to be added.
pub enum Prepared {
    Held(Rows),
    Packed(Vec<u8>, usize),
}

#[derive(Clone)]
pub struct Stored {
    spot: Spot,
    pub rows: usize,
}

#[derive(Clone)]
enum Spot {
    Memory(Rows),
    Disk(Spool, Ticket),
}

impl Stored {
    pub fn bytes(&self) -> Result<Vec<u8>> {
        match &self.spot {
            Spot::Memory(rows) => pack(rows),
            Spot::Disk(spool, ticket) => spool.get(*ticket),
        }
    }

    pub fn load(self) -> Result<Rows> {
        match self.spot {
            Spot::Memory(rows) => Ok(rows),
            Spot::Disk(spool, ticket) => spool.rows(ticket),
        }
    }
}

impl Parked {
    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets the first batches that are [prepared](Parked::prepare) stay in memory.
    #[must_use]
    pub fn with_room(self, context: &Context) -> Self {
        self.shelf().room = context.memory / 16;
        self
    }

    /// The part of adding a batch that any thread can do.
    pub fn prepare(&self, rows: &Rows) -> Result<Prepared> {
        let rows = &Rows::unplaced(rows.columns.clone(), rows.len());
        if self.shelf().room > 0 {
            let (rows, mut shelf) = (rows.compacted(), self.shelf());
            shelf.room = shelf.room.saturating_sub(rows.weight().max(rows.len()));
            return Ok(Prepared::Held(rows));
        }
        Ok(Prepared::Packed(pack(rows)?, rows.len()))
    }

    pub fn add(&self, batch: Prepared) -> Result<()> {
        match batch {
            Prepared::Packed(packed, rows) => return self.push(&packed, rows),
            Prepared::Held(rows) => {
                let batches = &mut self.shelf().batches;
                batches.insert((0, batches.len()), Stored { rows: rows.len(), spot: Spot::Memory(rows) });
            }
        }
        Ok(())
    }

    /// It replaces a batch that had this turn.
    pub fn put(&self, turn: Turn, packed: &[u8], rows: usize) -> Result<()> {
        let Shelf { spool, batches, .. } = &mut *self.shelf();
        let spool = match spool {
            Some(spool) => spool,
            none => none.insert(Spool::new()?),
        };
        let ticket = spool.put(packed)?;
        batches.insert(turn, Stored { spot: Spot::Disk(spool.clone(), ticket), rows });
        Ok(())
    }

    pub fn push(&self, packed: &[u8], rows: usize) -> Result<()> {
        let turn = (0, self.shelf().batches.len());
        self.put(turn, packed, rows)
    }

    pub fn count(&self) -> usize {
        self.shelf().batches.values().map(|batch| batch.rows).sum()
    }

    pub fn stored(&self) -> Vec<Stored> {
        self.shelf().batches.values().cloned().collect()
    }

    /// Columns beyond those of `schema` are left out.
    pub fn table(&self, schema: SchemaRef) -> Result<Arc<dyn TableProvider>, DataFusionError> {
        Ok(Arc::new(StreamingTable::try_new(schema.clone(), vec![Arc::new(Table { schema, rows: self.clone() })])?))
    }
}

/// Rows as a query sees them.
pub fn scanned(rows: &Rows, schema: &SchemaRef) -> Result<RecordBatch, DataFusionError> {
    let columns =
        rows.columns.iter().zip(schema.fields()).map(|(column, field)| conform(column, field).map(with_one_nan));
    let columns = columns.collect::<Result<_>>().map_err(errors::external)?;
    Rows { columns, places: rows.places.clone() }.to_batch(schema.clone()).map_err(errors::external)
}

struct Table {
    schema: SchemaRef,
    rows: Parked,
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("input")
    }
}

impl PartitionStream for Table {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (schema, mut blanks) = (self.schema.clone(), HashMap::<DataType, ArrayRef>::new());
        let batches = self.rows.stored().into_iter().map(move |stored| {
            let mut rows = stored.load().map_err(errors::external)?;
            // The scan drops the columns that nothing reads only after they have their types, so they share their nulls.
            for (column, field) in
                rows.columns.iter_mut().zip(schema.fields()).filter(|(column, _)| column.data_type().is_null())
            {
                let blank = blanks.entry(field.data_type().clone()).or_insert_with_key(new_empty_array);
                if blank.len() < column.len() {
                    *blank = new_null_array(field.data_type(), column.len());
                }
                *column = blank.slice(0, column.len());
            }
            scanned(&rows, &schema)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::iter(batches)))
    }
}
