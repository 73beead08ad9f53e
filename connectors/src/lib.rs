//! hakobu's sources and sinks.
//!
//! A [`Source`] cuts its input into chunks that decode on any thread. A [`Sink`] encodes on any thread,
//! stages the pieces in order, and publishes them with one commit.

pub mod container;
pub mod context;
pub mod database;
pub mod file;
pub mod kintone;
pub mod local_path;
pub mod network;
pub mod options;
pub mod parallel;
pub mod partitions;
pub mod redaction;
pub mod rows;
pub mod sink;
mod sort;
pub mod source;
pub mod spool;
pub mod stored;

pub use context::{Context, Monitor};
pub use rows::{BadRow, Inputs, Place, Rows};
pub use sink::{Counts, Encoded, Encoder, Piece, Rejects, Sink};
pub use source::{Chunk, Chunks, Decoded, Hints, Source, Wanted};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 512, ..Config::default() }
}
