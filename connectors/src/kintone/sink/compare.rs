//! Records against what the app holds: which are new, which would change, and which it would refuse.

use std::collections::HashSet;
use std::iter::Peekable;
use std::sync::Arc;

use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use serde_json::Value;

use super::journal::Journal;
use super::mapping::Mapping;
use super::records::{Record, Records, Standing, next_group, sort_key, sorter, without_order};
use super::stored_record::StoredRecord;
use super::tables::find_unwritten_field;
use super::{Tally, send};
use crate::context::Unit;
use crate::kintone::client::Client;
use crate::kintone::form::{ID, Kind};
use crate::kintone::options::{Missing, Mode, Unchanged};
use crate::kintone::query::{PAGE, Pages, is_valid_literal, literal};
use crate::kintone::value::Cell;
use crate::sort::{Entries, Sorter};
use crate::spool::cannot_spill;
use crate::{Place, Rejects};

/// The records to send, in input order.
pub struct Writes {
    pub records: Box<dyn Iterator<Item = Result<Record>>>,
    pub count: u64,
}

pub struct Comparison<'a> {
    client: &'a Arc<Client>,
    mapping: &'a Mapping,
    tally: &'a mut Tally,
    rejects: &'a mut dyn Rejects,
    can_read: bool,
    to_send: Sorter,
    /// The ids of the app's records that will be changed.
    changing: HashSet<u64>,
}

impl<'a> Comparison<'a> {
    pub fn new(
        client: &'a Arc<Client>,
        mapping: &'a Mapping,
        tally: &'a mut Tally,
        rejects: &'a mut dyn Rejects,
    ) -> Self {
        Self {
            client,
            mapping,
            tally,
            rejects,
            can_read: true,
            to_send: sorter(&client.context),
            changing: HashSet::new(),
        }
    }

    pub fn run(mut self, records: Records, journal: &mut Journal) -> Result<Writes> {
        let mut keyless = records.keyless;
        let earlier = journal.resume(records.fingerprint)?;
        if let Some(key) = self.mapping.key {
            self.match_keys(key, records.keyed, earlier.as_ref().and_then(|earlier| earlier.highest_id), &mut keyless)?;
        }
        let keyless = match earlier {
            Some(earlier) => send::leave_out_sent(self.client, self.mapping, journal, earlier, keyless, self.tally)?,
            None => keyless,
        };
        for entry in keyless.sorted()? {
            let record = Record::unpack(&entry?.1)?;
            if self.mapping.options.mode == Mode::Update {
                self.miss(&record, "is empty, so it matches no record")?
            } else {
                self.accept(record)?
            }
        }
        let mut refused = HashSet::new();
        for (index, _) in self
            .mapping
            .targets
            .iter()
            .enumerate()
            .filter(|(index, target)| target.field.is_unique && Some(*index) != self.mapping.key)
        {
            self.check_unique(index, &mut refused)?;
        }
        let count = self.to_send.count() - refused.len() as u64;
        let records = self.to_send.sorted()?.map(|entry| Record::unpack(&entry?.1));
        Ok(Writes {
            records: Box::new(
                records.filter(move |record| !record.as_ref().is_ok_and(|record| refused.contains(&record.first()))),
            ),
            count,
        })
    }

    /// Ids above `highest_id` were given out by this transfer's own first attempt, so no input row means them.
    fn match_keys(&mut self, key: usize, keyed: Sorter, highest_id: Option<u64>, keyless: &mut Sorter) -> Result<()> {
        let (mapping, by_id) = (self.mapping, self.mapping.targets[key].field.code == ID);
        let (records, stored) = self.fetch(key, keyed, mapping.codes())?;
        if by_id && !self.can_read && mapping.options.mode == Mode::Upsert {
            return Err(Error::failed(
                "an upsert by `$id` must read the app to tell which ids it has. Give the token the right to view records",
            ));
        }
        let mut stored = stored.peekable();
        for entry in records {
            let (sort_key, packed) = entry?;
            let mut record = Record::unpack(&packed)?;
            let found = advance_to(&mut stored, &sort_key)?
                .filter(|found| !by_id || highest_id.is_none_or(|highest| found.id <= highest));
            if let Some(found) = &found
                && let Some(code) = found.find_hidden_field(&record, mapping)
            {
                return Err(found.build_hidden_field_error(&code));
            }

            record.standing = match &found {
                Some(_) => Standing::Existing,
                None if !self.can_read => Standing::Unknown,
                None if by_id => Standing::Keyless,
                None => Standing::New,
            };
            match found {
                Some(found) if self.is_unchanged(&record, &found.cells) => self.tally.unchanged += 1,
                Some(found) => {
                    record.table_updates = found.plan_table_updates(&record, mapping);
                    self.changing.insert(found.id);
                    self.accept(record)?;
                }
                None if self.can_read && mapping.options.mode == Mode::Update => {
                    self.miss(&record, "matches no record")?
                }
                None if record.standing == Standing::Keyless => {
                    keyless.add(&record.first().0.to_be_bytes(), &record.pack()?)?
                }
                None => {
                    self.check_unread_tables(&record)?;
                    self.accept(record)?;
                }
            }
        }
        Ok(())
    }

    /// Fails if `record` would replace table rows that cannot be read first, and delete values that it does not have.
    fn check_unread_tables(&self, record: &Record) -> Result<()> {
        if self.can_read || self.mapping.options.unchanged == Unchanged::Write {
            return Ok(());
        }

        for (target, cell) in self.mapping.targets.iter().zip(&record.cells) {
            if let Some(field) = find_unwritten_field(&target.field, cell) {
                return Err(Error::failed(format!(
                    "the app's records cannot be read, so an update would replace every row of the table `{}` and \
                     delete the values of its field `{}`. Give the token the right to view records, or set \
                     `unchanged: write` to replace the rows",
                    target.field.code, field.code
                )));
            }
        }
        Ok(())
    }

    fn is_unchanged(&self, record: &Record, stored: &[Option<Cell>]) -> bool {
        let mut cells = self.mapping.targets.iter().zip(&record.cells).zip(stored);
        // Setting a lookup field refreshes the fields that it copies.
        self.mapping.options.unchanged == Unchanged::Skip
            && cells.all(|((target, cell), stored)| {
                self.mapping.keeps(cell)
                    || !target.field.looks_up(cell)
                        && stored.as_ref().is_some_and(|stored| target.field.is_same(cell, stored))
            })
    }

    fn miss(&mut self, record: &Record, why: &str) -> Result<()> {
        miss(self.mapping, record, why, self.tally, self.rejects)
    }

    /// Queues a record, unless it lacks a required value.
    fn accept(&mut self, record: Record) -> Result<()> {
        let is_new = matches!(record.standing, Standing::New | Standing::Keyless);
        let mut cells = self.mapping.targets.iter().zip(&record.cells);
        if let Some((target, _)) = cells
            .find(|(target, cell)| target.field.is_required && cell.is_empty() && (is_new || !self.mapping.keeps(cell)))
        {
            return record.reject(Some(&target.name), "is required, but empty", None, self.rejects);
        }
        if let Some(code) = self.mapping.unfilled.as_ref().filter(|_| is_new) {
            return record.reject(
                None,
                format!("would be a new record, which needs the field `{code}`, but no column gives it"),
                None,
                self.rejects,
            );
        }
        if self
            .mapping
            .targets
            .iter()
            .zip(&record.cells)
            .any(|(target, cell)| !is_new && target.field.is_radio() && cell.is_empty() && !self.mapping.keeps(cell))
        {
            self.client.context.note("a radio button cannot be cleared, so a null leaves it as it is");
        }
        self.to_send.add(&record.first().0.to_be_bytes(), &record.pack()?)
    }

    /// Rejects the records whose value in a unique field is taken: by an earlier row, or by a record that stays as it is.
    fn check_unique(&mut self, index: usize, refused: &mut HashSet<Place>) -> Result<()> {
        let (context, target) = (&self.client.context, &self.mapping.targets[index]);
        let (mut by_value, mut firsts) = (sorter(context), sorter(context));
        for entry in std::mem::replace(&mut self.to_send, sorter(context)).sorted()? {
            let (key, packed) = entry?;
            let record = Record::unpack(&packed)?;
            if let Some(value) = record.cells[index].text().filter(|_| !refused.contains(&record.first())) {
                by_value.add(
                    &sort_key(value, record.first().0),
                    &Record { cells: vec![record.cells[index].clone()], ..record.clone() }.pack()?,
                )?;
            }
            self.to_send.add(&key, &packed)?;
        }
        let value_of = |record: &Record| record.cells[0].text().map(str::to_owned);
        let mut by_value = by_value.sorted()?.peekable();
        while let Some(alike) = next_group(&mut by_value)? {
            let first = Record::unpack(&alike[0])?;
            for later in alike[1..].iter().map(|packed| Record::unpack(packed)) {
                let (later, reason) = (
                    later?,
                    format!("must be unique, but {} has the same value", context.inputs.describe(first.first())),
                );
                refused.insert(later.first());
                later.reject(Some(&target.name), reason, value_of(&later), self.rejects)?;
            }
            firsts.add(&sort_key(&value_of(&first).unwrap_or_default(), 0), &alike[0])?;
        }
        drop(by_value);
        let (firsts, stored) = self.fetch(index, firsts, vec![target.field.code.clone()])?;
        let mut stored = stored.peekable();
        for entry in firsts {
            let (key, packed) = entry?;
            if let Some(StoredRecord { id, .. }) = advance_to(&mut stored, &key)?
                && !self.changing.contains(&id)
            {
                let record = Record::unpack(&packed)?;
                refused.insert(record.first());
                record.reject(
                    Some(&target.name),
                    format!("must be unique, but the app's record {id} has the same value"),
                    value_of(&record),
                    self.rejects,
                )?;
            }
        }
        Ok(())
    }

    /// Reads the app's records whose field has one of the values that `wanted` is sorted by: by lists of values
    /// or by a scan, whichever takes fewer requests. Gives `wanted` back, and the records in the same order.
    fn fetch(&mut self, index: usize, wanted: Sorter, codes: Vec<String>) -> Result<(Entries, Entries)> {
        let (client, context, field) = (self.client, &self.client.context, &self.mapping.targets[index].field);
        let (mapping, mut found) = (self.mapping, sorter(context));
        let mut keep = |records: Vec<Value>| {
            context.monitor.advance(records.len() as u64);
            records.iter().try_for_each(|record| {
                let stored = StoredRecord::parse(record, mapping)?;
                let cell = stored.cells[index].as_ref().ok_or_else(|| stored.build_hidden_field_error(&field.code))?;
                let Some(value) = cell.text() else { return Ok(()) };
                found.add(&sort_key(value, 0), &serde_json::to_vec(&stored).doing(cannot_spill)?)
            })
        };
        // Dates and times cannot be asked for by list.
        let lists = if matches!(field.kind, Kind::Date | Kind::DateTime) && wanted.count() > 0 {
            u64::MAX
        } else {
            wanted.count().div_ceil(PAGE as u64)
        };
        let mut is_complete = lists == 0;
        context.monitor.stage("comparing", None, Unit::Rows);
        let mut scan = Pages::new(client, Vec::new(), codes.clone(), 0);
        if lists > 1 {
            while !is_complete && scan.total.is_none_or(|total| total.div_ceil(PAGE as u64) <= lists.saturating_add(1))
            {
                let Some(page) = self.page(&mut scan)? else { break };
                keep(page)?;
                is_complete = scan.is_done();
            }
        }
        if is_complete || !self.can_read {
            return Ok((wanted.sorted()?, found.sorted()?));
        }

        let (mut again, mut entries) = (sorter(context), wanted.sorted()?.peekable());
        let mut needs_scan = false;
        while entries.peek().is_some() {
            let mut values = Vec::new();
            for entry in entries.by_ref().take(PAGE) {
                let (key, packed) = entry?;
                let value = String::from_utf8_lossy(without_order(&key).strip_suffix(&[0xFF]).unwrap_or_default());
                needs_scan |= !is_valid_literal(&value);
                values.push(literal(&value));
                again.add(&key, &packed)?;
            }
            if needs_scan {
                continue;
            }

            // The field is unique, so one page holds them all.
            let condition = format!("{} in ({})", field.code, values.join(", "));
            self.page(&mut Pages::new(client, vec![condition], codes.clone(), 0))?.map_or(Ok(()), &mut keep)?;
        }

        // A value that no query can hold is found only by reading every record.
        while needs_scan && !scan.is_done() {
            let Some(page) = self.page(&mut scan)? else { break };
            keep(page)?;
        }
        Ok((again.sorted()?, found.sorted()?))
    }

    /// `None` if the app may not be read.
    fn page(&mut self, pages: &mut Pages) -> Result<Option<Vec<Value>>> {
        if !self.can_read {
            return Ok(None);
        }
        match pages.try_next()? {
            Ok(records) => Ok(Some(records)),
            Err(refusal) if refusal.lacks_right() => {
                self.client.context.note("the app's records cannot be read, so all are sent, changed or not");
                self.can_read = false;
                Ok(None)
            }
            Err(refusal) => Err(self.client.failure(&refusal)),
        }
    }
}

/// Deals with a record that `update` has nothing to apply to.
pub fn miss(mapping: &Mapping, record: &Record, why: &str, tally: &mut Tally, rejects: &mut dyn Rejects) -> Result<()> {
    if mapping.options.missing == Missing::Skip {
        tally.skipped_rows += record.places.len() as u64;
        return Ok(());
    }
    let (column, value) = mapping.key.map(|key| (mapping.targets[key].name.as_str(), record.cells[key].text())).unzip();
    record.reject(
        column,
        format!("the key {why}; use `mode: upsert` to add it, or `missing: skip`"),
        value.flatten().map(str::to_owned),
        rejects,
    )
}

/// The stored record with this sort key. Keys are asked for in order.
fn advance_to(stored: &mut Peekable<Entries>, key: &[u8]) -> Result<Option<StoredRecord>> {
    while let Some(entry) = stored.next_if(|entry| entry.as_ref().map_or(true, |(own, _)| own.as_slice() <= key)) {
        let (own, packed) = entry?;
        if own == key {
            return serde_json::from_slice(&packed).map(Some).doing(cannot_spill);
        }
    }
    Ok(None)
}
