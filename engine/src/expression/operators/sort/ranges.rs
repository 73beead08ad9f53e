//! Ranges of a sort's keys that hold about as many rows each.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::{OwnedRow, Row, RowConverter};
use datafusion::common::Result;
use datafusion::physical_expr::LexOrdering;

use super::gather::gather;
use super::order::converter;
use crate::expression::operators::divide::PARTS;
use crate::expression::operators::evaluate;

const SAMPLE: usize = 32 * PARTS;

pub struct Ranges {
    keys: LexOrdering,
    converter: RowConverter,
    /// The least key of each range but the first.
    starts: Vec<OwnedRow>,
}

impl Ranges {
    /// From the first batches, none of which is empty. `None` if the later of them crowd into one range,
    /// as rows do that are nearly sorted.
    pub fn of(first: &[RecordBatch], keys: &LexOrdering) -> Result<Option<Self>> {
        let Some(batch) = first.first() else { return Ok(None) };
        let mut ranges = Self { keys: keys.clone(), converter: converter(keys, &batch.schema())?, starts: Vec::new() };
        let columns = first.iter().map(|batch| ranges.keys_of(batch)).collect::<Result<Vec<_>>>()?;
        let batches = (0..SAMPLE).map(|pick| (pick, pick * first.len() / SAMPLE));
        let picks: Vec<_> = batches.map(|(pick, batch)| (batch, pick * 7919 % first[batch].num_rows())).collect();
        let sample = (0..keys.len()).map(|key| gather(columns.iter().map(|keys| &keys[key]), &picks));
        let sample = ranges.converter.convert_columns(&sample.collect::<Result<Vec<_>>>()?)?;
        let mut sample: Vec<Row> = sample.iter().collect();
        let (earlier, later) = sample.split_at_mut(SAMPLE * 3 / 4);
        earlier.sort_unstable();
        ranges.starts = (1..PARTS).map(|part| earlier[part * earlier.len() / PARTS].owned()).collect();
        let mut counts = [0; PARTS];
        later.iter().for_each(|key| counts[ranges.range_of(*key)] += 1);
        Ok(counts.iter().all(|count| *count <= later.len() / 4).then_some(ranges))
    }

    fn keys_of(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        evaluate(self.keys.iter().map(|key| &key.expr), batch)
    }

    fn range_of(&self, key: Row) -> usize {
        self.starts.partition_point(|start| start.row() <= key)
    }

    pub fn route(&self, batch: &RecordBatch) -> Result<Vec<u32>> {
        Ok(self.converter.convert_columns(&self.keys_of(batch)?)?.iter().map(|key| self.range_of(key) as u32).collect())
    }
}
