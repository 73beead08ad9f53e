//! Writing to an app. Nothing is sent until every row has been read and checked:
//!
//! `mapping` ties columns to fields and reads each row; `records` joins rows into records;
//! `compare` finds what the app already has; `send` writes the rest, under a `journal`.

mod compare;
mod journal;
mod mapping;
mod records;
mod send;
mod stored_record;
mod tables;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use hakobu_sql::{Error, Result};

use self::compare::Comparison;
use self::journal::Journal;
pub use self::journal::{Attempt, STALE_JOURNAL, Unfinished};
use self::mapping::Mapping;
use self::records::Collector;
use self::send::Sender;
use super::client::{Client, base_url};
use super::options::Mode;
use super::{KintoneSinkOptions, form};
use crate::{Context, Counts, Encoder, Piece, Place, Rejects, Sink};

impl KintoneSinkOptions {
    pub fn check(&self) -> Result<()> {
        base_url(&self.access())?;
        match (self.mode, &self.key, self.batch_size) {
            (.., Some(0 | 101..)) => Err(Error::invalid("`batch_size` is 1 to 100").about("batch_size")),
            (Mode::Insert, Some(_), _) => Err(Error::invalid(
                "`insert` adds every row and has no `key`. To update those that exist, use `mode: upsert`",
            )
            .about("key")),
            (Mode::Update | Mode::Upsert, None, _) => {
                Err(Error::invalid("`key` is missing. Name the column that is a unique field, or `$id`").about("mode"))
            }
            _ => Ok(()),
        }
    }

    pub fn identity(&self) -> Result<String> {
        Ok(format!("{}/k/{}", base_url(&self.access())?.origin().ascii_serialization(), self.access().app))
    }

    /// The journal of a run that stopped part of the way.
    pub fn unfinished(&self, context: &Context) -> Result<Option<Unfinished>> {
        Unfinished::load(journal::path(&self.identity()?, context))
    }

    pub fn open(&self, schema: &SchemaRef, context: &Context) -> Result<Box<dyn Sink>> {
        self.check()?;
        let client = Arc::new(Client::new(&self.access(), context)?);
        let keeps_offsets = self.unfinished(context)?.is_some_and(|unfinished| unfinished.needs_unconverted_offsets());
        let mapping = Arc::new(Mapping::new(schema, &form::read(&client)?, self, keeps_offsets, context)?);
        let journal = Journal::new(journal::path(&self.identity()?, context), context);
        Ok(Box::new(KintoneSink {
            collector: Some(Collector::new(&mapping, context)),
            client,
            mapping,
            journal,
            tally: Tally::default(),
        }))
    }
}

/// Records, except for `skipped_rows`.
#[derive(Default)]
struct Tally {
    inserted: u64,
    updated: u64,
    unchanged: u64,
    skipped_rows: u64,
}

struct KintoneSink {
    client: Arc<Client>,
    mapping: Arc<Mapping>,
    collector: Option<Collector>,
    journal: Journal,
    tally: Tally,
}

impl Sink for KintoneSink {
    fn encoder(&self) -> Arc<dyn Encoder> {
        self.mapping.clone()
    }

    fn write(&mut self, piece: Piece, _: &mut dyn Rejects) -> Result<()> {
        self.collector.as_mut().ok_or_else(crate::sink::out_of_turn)?.add(piece.open()?)
    }

    fn finish(&mut self, rejects: &mut dyn Rejects) -> Result<()> {
        let records = self.collector.take().ok_or_else(crate::sink::out_of_turn)?.into_records(rejects)?;
        let (client, mapping) = (&self.client, &*self.mapping);
        let writes = Comparison::new(client, mapping, &mut self.tally, rejects).run(records, &mut self.journal)?;
        let sent = Sender::new(client, mapping, &mut self.journal, &mut self.tally, rejects).run(writes);
        sent.map_err(|error| {
            let remedy =
                if self.journal.is_begun() { "; the same pipeline on the same input goes on from there" } else { "" };
            error.and(format!(
                "{} record(s) were written to {}{remedy}",
                self.tally.inserted + self.tally.updated,
                client.name
            ))
        })
    }

    fn commit(&mut self, _: Option<&str>) -> Result<()> {
        self.journal.remove()
    }

    fn counts(&self) -> Counts {
        let Tally { inserted, updated, unchanged, skipped_rows } = self.tally;
        Counts {
            filtered: skipped_rows,
            details: vec![
                ("inserted", inserted),
                ("updated", updated),
                ("unchanged", unchanged),
                ("requests", self.client.requests()),
            ],
        }
    }

    fn rejects_late(&self) -> bool {
        true
    }

    fn group_column(&self) -> Option<usize> {
        self.mapping.group_column()
    }

    fn spoil_group(&mut self, key: &str, bad: Place) -> Result<bool> {
        let Ok(key) = self.mapping.group_of(key) else { return Ok(false) };
        key.map_or(Ok(()), |key| self.collector.as_mut().ok_or_else(crate::sink::out_of_turn)?.spoil(&key, bad))
            .map(|()| true)
    }
}
