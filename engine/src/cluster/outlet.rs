//! Where the encoded rows of a split go on its executor.

use std::sync::Arc;

use hakobu_connectors::file::{SegmentWriter, SharedStaging};
use hakobu_connectors::{BadRow, Encoder, Piece, Rejects, Sink};
use hakobu_sql::{Error, Result};

use super::parcel::{Counted, Label};
use crate::expression::Parked;
use crate::steps::Barrier;

pub enum Outlet<'a> {
    File(Box<SegmentWriter>, Option<&'a SharedStaging>),
    Query(Parked),
    /// It is started for each segment, with the input that has been written since the last.
    Program(Box<dyn Barrier>, Box<dyn Sink>),
}

/// Neither kind of step refuses a row once it is encoded.
struct NoRejects;

impl Rejects for NoRejects {
    fn reject(&mut self, bad: BadRow) -> Result<()> {
        Err(Error::failed(bad.reason))
    }
}

impl Outlet<'_> {
    pub fn encoder(&self) -> Arc<dyn Encoder> {
        match self {
            Self::File(writer, _) => writer.encoder(),
            Self::Query(rows) => rows.encoder(),
            Self::Program(_, input) => input.encoder(),
        }
    }

    pub fn write(&mut self, piece: Piece) -> Result<()> {
        match self {
            Self::File(writer, _) => writer.write(piece),
            Self::Query(rows) => rows.write(piece, &mut NoRejects),
            Self::Program(_, input) => input.write(piece, &mut NoRejects),
        }
    }

    /// The parcel for what has been written since the last one.
    pub fn take(&mut self, counted: Counted) -> Result<(Label, Vec<u8>)> {
        let segment = match self {
            _ if counted.tally.passed == 0 => Vec::new(),
            Self::File(writer, None) => writer.take()?,
            Self::File(writer, Some(staging)) => {
                return Ok((Label::Receipt(counted, staging.put(writer.take()?)?), Vec::new()));
            }
            Self::Query(_) => Vec::new(),
            Self::Program(program, input) => {
                input.finish(&mut NoRejects).and_then(|()| input.commit(None))?;
                let output = program.run_on_part()?;
                *input = program.sink()?;
                output
            }
        };
        Ok((Label::Segment(counted), segment))
    }
}
