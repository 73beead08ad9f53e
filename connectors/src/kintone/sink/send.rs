//! Sending records, one request at a time, so that none is ever added twice.
//!
//! A record with a key goes by `PUT`, which can be repeated. One without goes by `POST`, which cannot:
//! when its reply is lost, the app is read to learn what became of it.

use std::collections::HashMap;
use std::sync::Arc;

use hakobu_sql::{Error, Result};
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::Tally;
use super::compare::{Writes, miss};
use super::journal::{Journal, Unfinished};
use super::mapping::Mapping;
use super::records::{Record, Standing, sorter};
use super::stored_record::StoredRecord;
use crate::Rejects;
use crate::context::Unit;
use crate::kintone::client::{Client, Refusal, Reply};
use crate::kintone::form::{ID, number};
use crate::kintone::options::Mode;
use crate::kintone::query::{Pages, id_of};
use crate::sort::Sorter;

const LARGEST_BATCH: usize = 100;
const MOST_LOSSES: u32 = 8;

pub struct Sender<'a> {
    client: &'a Arc<Client>,
    mapping: &'a Mapping,
    journal: &'a mut Journal,
    tally: &'a mut Tally,
    rejects: &'a mut dyn Rejects,
    /// The highest id known. The outer `None` is before it was asked for, the inner if the app cannot be read.
    highest_id: Option<Option<u64>>,
}

impl<'a> Sender<'a> {
    pub fn new(
        client: &'a Arc<Client>,
        mapping: &'a Mapping,
        journal: &'a mut Journal,
        tally: &'a mut Tally,
        rejects: &'a mut dyn Rejects,
    ) -> Self {
        Self { client, mapping, journal, tally, rejects, highest_id: None }
    }

    pub fn run(mut self, writes: Writes) -> Result<()> {
        let (monitor, size) = (&self.client.context.monitor, self.mapping.options.batch_size.unwrap_or(LARGEST_BATCH));
        monitor.stage("sending", Some(writes.count), Unit::Rows);
        let mut queues = [Vec::new(), Vec::new()];
        for record in writes.records {
            let record = record?;
            let queue = &mut queues[usize::from(record.standing == Standing::Keyless)];
            queue.push(record);
            if queue.len() == size {
                self.send(std::mem::take(queue))?;
                monitor.advance(size as u64);
            }
        }
        queues.sort_by_key(|queue| queue.first().map(Record::first));
        queues.into_iter().try_for_each(|queue| self.send(queue))
    }

    fn send(&mut self, mut batch: Vec<Record>) -> Result<()> {
        let Some(first) = batch.first() else { return Ok(()) };
        self.client.context.check_cancelled()?;
        if self.client.context.dry_run {
            self.count(&batch, &Value::Null);
            return Ok(());
        }
        self.journal.begin()?;
        let Some(refusal) = (if first.standing == Standing::Keyless { self.add(&batch)? } else { self.put(&batch)? })
        else {
            return Ok(());
        };
        if refusal.remedy().is_some() {
            return Err(self.client.failure(&refusal));
        }
        let named = |index: usize| refusal.details.iter().find(|(at, _)| at.starts_with(&format!("records[{index}]")));
        if batch.len() > 1 && !(0..batch.len()).any(|index| named(index).is_some()) {
            let second = batch.split_off(batch.len() / 2);
            return self.send(batch).and_then(|()| self.send(second));
        }
        let (is_alone, mut rest) = (batch.len() == 1, Vec::new());
        for (index, record) in batch.into_iter().enumerate() {
            if is_alone || named(index).is_some() {
                self.reject(&record, &refusal, named(index))?
            } else {
                rest.push(record)
            }
        }
        self.send(rest)
    }

    fn reject(&mut self, record: &Record, refusal: &Refusal, detail: Option<&(String, String)>) -> Result<()> {
        let targets = || self.mapping.targets.iter().zip(&record.cells);
        let (why, suspect) = match refusal.code.as_str() {
            // It was deleted after it was read.
            "GAIA_RE20" if self.mapping.options.mode == Mode::Upsert && record.standing == Standing::Existing => {
                return self.send(vec![record.to_new_record()]);
            }
            "GAIA_RE01" | "GAIA_RE20" => {
                return miss(self.mapping, record, "matches no record", self.tally, self.rejects);
            }
            "GAIA_LO04" => (
                ": the other app has no such value for a lookup, or more than one",
                targets().find(|(target, cell)| target.field.looks_up(cell)),
            ),
            "GAIA_IL26" => (": there is no such user", None),
            _ if refusal.status == 413 => (": the record is too large", None),
            _ => (
                "",
                detail.and_then(|(at, _)| {
                    targets()
                        .find(|(target, _)| at.split(['.', '[', ']']).skip(2).any(|part| part == target.field.code))
                }),
            ),
        };
        let said = Some(detail.map_or(&refusal.message, |(_, text)| text).clone()).filter(|said| !said.is_empty());
        record.reject(
            suspect.map(|(target, _)| target.name.as_str()),
            format!("kintone refused it with {}{why}", refusal.name()),
            said,
            self.rejects,
        )
    }

    /// The `record` of a request: every cell to write, except for the key where that is sent separately.
    fn fields(&self, record: &Record) -> Value {
        let cells = self.mapping.targets.iter().zip(&record.cells).enumerate();
        let is_apart = |index: usize, code: &str| {
            code == ID || Some(index) == self.mapping.key && record.standing != Standing::Keyless
        };

        let mut fields = Map::new();
        for (index, (target, cell)) in cells {
            let is_kept = self.mapping.keeps(cell) && matches!(record.standing, Standing::Existing | Standing::Unknown);
            if is_kept || is_apart(index, &target.field.code) {
                continue;
            }

            let mut request = target.field.to_request(cell);
            if let Some(update) = record.table_updates.get(&index) {
                request = request.and_then(|request| update.apply_to_request(request));
            }
            fields.extend(request.map(|request| (target.field.code.clone(), request)));
        }
        Value::Object(fields)
    }

    fn put_body(&self, records: &[Record]) -> Value {
        let key = self.mapping.key.unwrap_or(0);
        let code = &self.mapping.targets[key].field.code;
        let entry = |record: &Record| {
            let (value, fields) = (record.cells[key].text(), self.fields(record));
            if code == ID {
                json!({"id": value, "record": fields})
            } else {
                json!({"updateKey": {"field": code, "value": value}, "record": fields})
            }
        };
        let mut body = json!({"app": self.client.app, "records": records.iter().map(entry).collect::<Value>()});
        if self.mapping.options.mode == Mode::Upsert
            && records.iter().any(|record| record.standing != Standing::Existing)
        {
            body["upsert"] = json!(true);
        }
        body
    }

    fn repeatable(&self, body: &Value) -> Result<Result<Value, Refusal>> {
        match self.client.write(&Method::PUT, body, true)? {
            Reply::Done(answer) => Ok(Ok(answer)),
            Reply::Refused(refusal) => Ok(Err(refusal)),
            Reply::Lost(why) => Err(self.client.silent(&why)),
        }
    }

    fn put(&mut self, batch: &[Record]) -> Result<Option<Refusal>> {
        let answer = match self.repeatable(&self.put_body(batch))? {
            Ok(answer) => answer,
            Err(refusal) => return Ok(Some(refusal)),
        };
        self.count(batch, &answer);
        self.note_ids(answer["records"].as_array().into_iter().flatten().map(|record| &record["id"]));

        // Only the reply shows that a record is new if the app cannot be read, or if it was deleted after the read.
        // Such a record is written again with the fields that the first request left out.
        let mut incomplete_records = Vec::new();
        for (index, record) in batch.iter().enumerate() {
            if record.standing == Standing::New || answer["records"][index]["operation"] != "INSERT" {
                continue;
            }
            let mut cells = self.mapping.targets.iter().zip(&record.cells);
            let got_default = cells.any(|(target, cell)| target.field.has_default && self.mapping.keeps(cell));
            if got_default || !record.table_updates.is_empty() {
                incomplete_records.push(record.to_new_record());
            }
        }
        if !incomplete_records.is_empty() {
            self.repeatable(&self.put_body(&incomplete_records))?.map_err(|refusal| self.client.failure(&refusal))?;
        }
        Ok(None)
    }

    fn add(&mut self, batch: &[Record]) -> Result<Option<Refusal>> {
        let body = json!({"app": self.client.app, "records": batch.iter().map(|record| self.fields(record)).collect::<Value>()});
        let mut losses = 0;
        loop {
            let above = self.highest_id()?;
            self.journal.sending(batch.iter().map(|record| self.mapping.fingerprint(record)).collect(), above)?;
            let why = match self.client.write(&Method::POST, &body, false)? {
                Reply::Refused(refusal) => return self.journal.settled(false).map(|()| Some(refusal)),
                Reply::Lost(why) => why,
                Reply::Done(answer) => {
                    self.note_ids(answer["ids"].as_array().into_iter().flatten());
                    break;
                }
            };
            if let Some(highest) = learn_fate(self.client, self.mapping, batch, above)? {
                self.highest_id = Some(Some(highest));
                break;
            }
            self.journal.settled(false)?;
            losses += 1;
            if losses == MOST_LOSSES {
                return Err(self.client.silent(&why));
            }
        }
        self.count(batch, &Value::Null);
        self.journal.settled(true).map(|()| None)
    }

    fn highest_id(&mut self) -> Result<Option<u64>> {
        if let Some(known) = self.highest_id {
            return Ok(known);
        }
        let highest =
            match self.client.get("records.json", json!({"query": "order by $id desc limit 1", "fields": [ID]}))? {
                Ok(answer) => Some(answer["records"].get(0).map_or(Ok(0), id_of)?),
                Err(refusal) if refusal.lacks_right() => None,
                Err(refusal) => return Err(self.client.failure(&refusal)),
            };
        Ok(*self.highest_id.insert(highest))
    }

    fn note_ids<'v>(&mut self, ids: impl Iterator<Item = &'v Value>) {
        if let Some(Some(highest)) = &mut self.highest_id {
            *highest = ids.filter_map(number).fold(*highest, u64::max);
        }
    }

    fn count(&mut self, batch: &[Record], answer: &Value) {
        for (index, record) in batch.iter().enumerate() {
            let is_new = matches!(record.standing, Standing::New | Standing::Keyless)
                || answer["records"][index]["operation"] == "INSERT";
            *if is_new { &mut self.tally.inserted } else { &mut self.tally.updated } += 1;
        }
    }
}

/// After a lost reply: the new highest id if exactly `batch` was added above `above`, or `None` if nothing was.
fn learn_fate(client: &Arc<Client>, mapping: &Mapping, batch: &[Record], above: Option<u64>) -> Result<Option<u64>> {
    let in_doubt = |why: &str| {
        let mut places: Vec<_> = batch.iter().flat_map(|record| record.places.iter().copied()).collect();
        places.sort();
        Error::failed(format!(
            "the reply to a request that adds {} record(s) was lost, and {why}. The rows in doubt are {}. Look in the app, \
             then tell hakobu with `hakobu state FILE --settle stored` or `--settle unsent`, and run again",
            batch.len(),
            client.context.inputs.describe_all(&places)
        ))
    };
    let above = above.ok_or_else(|| in_doubt("the app cannot be read to see whether they were stored"))?;
    // The server may still be at work on it.
    for wait in [client.patience / 5, client.patience * 4 / 5] {
        client.context.pause(wait)?;
        let page = Pages::new(client, Vec::new(), mapping.codes(), above).next().unwrap_or(Ok(Vec::new()));
        let found = page.map_err(|error| in_doubt(&format!("the app could not be read ({})", error.without_data())))?;
        let Some(last) = found.last() else { continue };

        let mut is_batch = found.len() == batch.len();
        for (record, stored) in batch.iter().zip(&found) {
            let stored = StoredRecord::parse(stored, mapping)?;
            if let Some(code) = stored.find_hidden_field(record, mapping) {
                return Err(in_doubt(&format!("the field `{code}` may not be viewed to see whether they were stored")));
            }
            is_batch &= mapping.targets.iter().zip(&record.cells).zip(&stored.cells).all(|((target, cell), stored)| {
                target.field.code == ID || stored.as_ref().is_some_and(|stored| target.field.is_same(cell, stored))
            });
        }
        return if is_batch { id_of(last).map(Some) } else { Err(in_doubt("other records were added meanwhile")) };
    }
    Ok(None)
}

/// Takes the records that an earlier attempt added out of `keyless`, and settles the request that it was killed in.
pub fn leave_out_sent(
    client: &Arc<Client>,
    mapping: &Mapping,
    journal: &mut Journal,
    earlier: Unfinished,
    keyless: Sorter,
    tally: &mut Tally,
) -> Result<Sorter> {
    let (doubtful, above) = earlier.in_doubt.unwrap_or_default();
    let (mut stored, mut awaited) = (HashMap::<u64, usize>::new(), doubtful.iter().peekable());
    earlier.stored.iter().for_each(|fingerprint| *stored.entry(*fingerprint).or_default() += 1);
    let (mut rest, mut batch, mut skipped) = (sorter(&client.context), Vec::new(), 0);
    for entry in keyless.sorted()? {
        let (key, packed) = entry?;
        let record = Record::unpack(&packed)?;
        let fingerprint = mapping.fingerprint(&record);
        if let Some(left) = stored.get_mut(&fingerprint).filter(|left| **left > 0) {
            (*left, skipped) = (*left - 1, skipped + 1);
        } else if awaited.next_if_eq(&&fingerprint).is_some() {
            batch.push(record);
        } else {
            rest.add(&key, &packed)?;
        }
    }
    let (sent, found) = (earlier.stored.len() + doubtful.len(), skipped + batch.len());
    if found == 0 && sent > 0 {
        client.context.note(format!("an earlier run stopped after adding {} record(s) of other input, and the rest of that input was never sent", earlier.stored.len()));
        return journal.start_afresh().map(|()| rest);
    }
    if found < sent {
        return Err(Error::failed(format!(
            "an earlier run stopped after sending {sent} record(s), and this input has only {found} of them, so what is new cannot be told. \
             Run it with the earlier input, or check the app and forget that run with `hakobu state FILE --reset`"
        )));
    }
    if !batch.is_empty() {
        let was_stored = learn_fate(client, mapping, &batch, above)?.is_some();
        journal.settled(was_stored)?;
        if was_stored {
            skipped += batch.len();
        } else {
            batch.iter().try_for_each(|record| rest.add(&record.first().0.to_be_bytes(), &record.pack()?))?;
        }
    }
    if skipped > 0 {
        client.context.note(format!("going on from a run that stopped: {skipped} record(s) were added then"));
    }
    tally.unchanged += skipped as u64;
    Ok(rest)
}
