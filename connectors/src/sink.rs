//! What every sink does. A sink that is dropped before its commit leaves the target as it was.

use std::any::Any;
use std::sync::Arc;

use bytes::Bytes;
use hakobu_sql::{Error, Result};

use crate::{BadRow, Place, Rows};

/// Rows in the form that one sink stages.
pub struct Piece(Box<dyn Any + Send>);

impl Piece {
    pub fn new<T: Any + Send>(content: T) -> Self {
        Self(Box::new(content))
    }

    pub fn open<T: Any>(self) -> Result<T> {
        self.0.downcast().map(|content| *content).map_err(|_| foreign_rows())
    }
}

pub struct Encoded {
    pub piece: Piece,
    /// Rows that the sink cannot hold, one entry each. They are not in the piece.
    pub bad: Vec<BadRow>,
}

impl Encoded {
    pub fn clean<T: Any + Send>(content: T) -> Self {
        Self { piece: Piece::new(content), bad: Vec::new() }
    }
}

/// The part of writing that runs on all cores.
pub trait Encoder: Send + Sync {
    fn encode(&self, rows: Rows) -> Result<Encoded>;
}

impl<F: Fn(Rows) -> Result<Encoded> + Send + Sync> Encoder for F {
    fn encode(&self, rows: Rows) -> Result<Encoded> {
        self(rows)
    }
}

/// Takes the rows that a sink refuses after they were encoded.
pub trait Rejects {
    /// Fails when the run must stop.
    fn reject(&mut self, bad: BadRow) -> Result<()>;
}

/// What a sink may need to know of the pipeline, besides its columns.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    /// The names of the constants.
    pub constants: Vec<String>,
    pub container: Option<String>,
    /// Whether a step or constant gives a column `Container` its values.
    pub sets_container: bool,
    pub is_incremental: bool,
}

/// What a sink adds to the report.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// Rows that the sink was told to pass over.
    pub filtered: u64,
    pub details: Vec<(&'static str, u64)>,
}

pub trait Sink: Send {
    fn encoder(&self) -> Arc<dyn Encoder>;

    /// Stages the next piece. Pieces come in input order.
    fn write(&mut self, piece: Piece, rejects: &mut dyn Rejects) -> Result<()>;

    /// Whether it can [`Sink::append`].
    fn takes_segments(&self) -> bool {
        false
    }

    /// Like [`Sink::write`], for what a [`SegmentWriter`](crate::file::SegmentWriter) with this sink's options made.
    fn append(&mut self, _segment: Bytes) -> Result<()> {
        Err(foreign_rows())
    }

    /// Whether it can publish segments as files of their own, which other machines have staged.
    fn can_adopt(&self) -> bool {
        false
    }

    /// Makes the [`SharedStaging`](crate::file::SharedStaging) named `run`.
    fn share_staging(&mut self, _run: &str) -> Result<()> {
        Err(foreign_rows())
    }

    /// Like [`Sink::append`], for a segment that was put there. Those that are not adopted are never published.
    fn adopt(&mut self, _staged: &str) -> Result<()> {
        Err(foreign_rows())
    }

    /// Does all that is left but publishing.
    fn finish(&mut self, rejects: &mut dyn Rejects) -> Result<()>;

    /// Publishes, and with the data the incremental `position`, if the sink keeps one.
    fn commit(&mut self, position: Option<&str>) -> Result<()>;

    /// The position that the last commit saved, as it stands now that this run has the target to itself.
    fn saved_position(&self) -> Option<String> {
        None
    }

    /// The columns that its encoder takes [coded](crate::Wanted::coded) too.
    fn takes_coded(&self) -> Vec<usize> {
        Vec::new()
    }

    /// Whether the rest of the input need not be read.
    fn has_enough(&self) -> bool {
        false
    }

    /// Also asked after a failure.
    fn counts(&self) -> Counts {
        Counts::default()
    }

    /// Whether `write` or `finish` may refuse rows, so that the input must be kept until then.
    fn rejects_late(&self) -> bool {
        false
    }

    /// The column whose value ties rows together so that they are written all or not at all.
    fn group_column(&self) -> Option<usize> {
        None
    }

    /// Tells that a row of the group with this text in the group column was bad. False if the text names no group.
    fn spoil_group(&mut self, _key: &str, _bad: Place) -> Result<bool> {
        Ok(true)
    }
}

pub fn out_of_turn() -> Error {
    Error::failed("a sink must be written to, finished and committed in that order")
}

pub fn foreign_rows() -> Error {
    Error::failed("a sink was given another sink's rows")
}
