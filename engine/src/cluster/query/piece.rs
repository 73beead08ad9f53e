//! What the stages of a query pass on. A shuffle regroups rows, so each piece is one row of an Arrow batch.

use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use hakobu_connectors::file::Split;
use hakobu_sql::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::cluster::address::Address;
use crate::cluster::parcel::{Failure, damaged};
use crate::expression::{Parked, Turn};

/// Ballista shuffles by the first column.
pub fn schema() -> SchemaRef {
    let bytes = |name| Field::new(name, DataType::LargeBinary, false);
    Arc::new(Schema::new(vec![Field::new("bucket", DataType::UInt64, false), bytes("piece"), bytes("body")]))
}

/// A split whose rows wait on an executor.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kept {
    pub number: usize,
    pub split: Split,
    pub address: Address,
    pub rows: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Piece {
    Kept(Box<Kept>),
    /// With the packed rows. Their turn gives them the same order in whichever order they arrive.
    Rows(Turn, usize),
    /// Each task sends one to every bucket, with the number of pieces that it has sent there.
    End(usize),
    /// Each stage hands it on in place of a result.
    Failure(Failure),
}

impl Piece {
    pub fn wrap(&self, bucket: u64, body: &[u8]) -> Result<RecordBatch> {
        let bytes = |bytes: &[u8]| Arc::new(LargeBinaryArray::from_vec(vec![bytes]));
        let piece = serde_json::to_vec(self).map_err(|_| damaged())?;
        Ok(RecordBatch::try_new(schema(), vec![Arc::new(UInt64Array::from(vec![bucket])), bytes(&piece), bytes(body)])?)
    }

    /// Each piece with its bucket and its body.
    pub fn open(batch: &RecordBatch) -> Result<Vec<(u64, Self, &[u8])>> {
        let [buckets, pieces, bodies] = batch.columns() else { return Err(damaged()) };
        let buckets = buckets.as_primitive_opt::<UInt64Type>().ok_or_else(damaged)?;
        let (pieces, bodies) = pieces.as_binary_opt::<i64>().zip(bodies.as_binary_opt::<i64>()).ok_or_else(damaged)?;
        let open = |row| {
            Ok((
                buckets.value(row),
                serde_json::from_slice(pieces.value(row)).map_err(|_| damaged())?,
                bodies.value(row),
            ))
        };
        (0..batch.num_rows()).map(open).collect()
    }
}

/// Takes what the tasks of one stage have sent to one bucket, and counts it, since a shuffle does not.
pub struct Arrivals<'a> {
    rows: &'a Parked,
    /// The tasks whose end has yet to come, and the pieces that have been announced less those that have come.
    open: (isize, isize),
}

impl<'a> Arrivals<'a> {
    pub fn new(rows: &'a Parked, tasks: usize) -> Self {
        Self { rows, open: (tasks.cast_signed(), 0) }
    }

    pub fn add(&mut self, piece: Piece, body: &[u8]) -> Result<()> {
        match piece {
            Piece::Rows(turn, count) => {
                self.open.1 -= 1;
                self.rows.put(turn, body, count)?;
            }
            Piece::End(pieces) => self.open = (self.open.0 - 1, self.open.1 + pieces.cast_signed()),
            Piece::Failure(failure) => return Err(failure.into()),
            Piece::Kept(_) => return Err(damaged()),
        }
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        if self.open == (0, 0) {
            return Ok(());
        }
        Err(Error::failed("rows of the query were lost or doubled on their way between machines. Run again"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_that_is_lost_or_doubled_is_noticed() {
        let arrives = |pieces: &[usize], ends: &[usize]| {
            let rows = Parked::default();
            let mut arrivals = Arrivals::new(&rows, 2);
            let all = pieces.iter().map(|turn| Piece::Rows((0, *turn), 1)).chain(ends.iter().copied().map(Piece::End));
            all.for_each(|piece| arrivals.add(piece, b"").unwrap());
            arrivals.check().is_ok()
        };
        assert!(arrives(&[0, 1], &[2, 0]));
        assert!(!arrives(&[0], &[2, 0]) && !arrives(&[0, 1, 1], &[2, 0]) && !arrives(&[0, 1], &[2]));
    }
}
