//! Rows joined into records: by `table_key` into tables, then by `key` so that the last wins. Both spill to disk.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::sync::Arc;

use hakobu_sql::error::Doing;
use hakobu_sql::number::Number;
use hakobu_sql::{Reason, Result};
use serde::{Deserialize, Serialize};

use super::mapping::{Mapping, Packed, Target};
use super::tables::TableUpdate;
use crate::context::Unit;
use crate::kintone::form::Kind;
use crate::kintone::value::Cell;
use crate::sort::{Entries, Sorter};
use crate::spool::cannot_spill;
use crate::{BadRow, Context, Place, Rejects};

/// How many sorters hold entries at one time.
const SORTERS: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The rows that it is made of, in input order.
    #[serde(rename = "p")]
    pub places: Vec<Place>,
    /// One for each target.
    #[serde(rename = "c")]
    pub cells: Vec<Cell>,
    #[serde(rename = "s")]
    pub standing: Standing,
    /// For an existing record, how each table is written, by the index of its target.
    #[serde(rename = "t", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub table_updates: BTreeMap<usize, TableUpdate>,
}

/// What the app has under a record's key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// It has no key that could match, so sending it twice would add it twice.
    #[default]
    #[serde(rename = "k")]
    Keyless,
    New,
    Existing,
    /// The app cannot be read.
    Unknown,
}

impl Record {
    pub fn pack(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).doing(cannot_spill)
    }

    pub fn unpack(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).doing(cannot_spill)
    }

    /// Returns a copy that is written in full, for a key that the app turned out not to have.
    pub fn to_new_record(&self) -> Self {
        Self { standing: Standing::New, table_updates: BTreeMap::new(), ..self.clone() }
    }

    pub fn first(&self) -> Place {
        self.places.first().copied().unwrap_or(Place(0))
    }

    pub fn reject(
        &self,
        column: Option<&str>,
        reason: impl Into<Reason>,
        value: Option<String>,
        rejects: &mut dyn Rejects,
    ) -> Result<()> {
        let bad = BadRow { column: column.map(str::to_owned), ..BadRow::new(self.first(), reason).showing(value) };
        self.places.iter().try_for_each(|place| rejects.reject(BadRow { place: *place, ..bad.clone() }))
    }
}

pub fn sorter(context: &Context) -> Sorter {
    Sorter::new(context.memory / SORTERS)
}

/// Sorts by `text`, and then by `order`. No UTF-8 text holds the byte between them.
pub fn sort_key(text: &str, order: u64) -> Vec<u8> {
    [text.as_bytes(), &[0xFF], &order.to_be_bytes()].concat()
}

/// The start of a sort key, which orders as the keys do.
pub fn without_order(key: &[u8]) -> &[u8] {
    &key[..key.len().saturating_sub(8)]
}

/// The values of the next entries that have one text in their keys.
pub fn next_group(entries: &mut Peekable<Entries>) -> Result<Option<Vec<Vec<u8>>>> {
    let Some((key, value)) = entries.next().transpose()? else { return Ok(None) };
    let mut values = vec![value];
    while let Some(next) =
        entries.next_if(|next| next.as_ref().is_ok_and(|(next, _)| without_order(next) == without_order(&key)))
    {
        values.push(next?.1);
    }
    Ok(Some(values))
}

/// Whole records: those with a key in its order, one for each key, and the others in input order.
pub struct Records {
    pub keyed: Sorter,
    pub keyless: Sorter,
    /// Of all their contents, in any order.
    pub fingerprint: u64,
}

pub struct Collector {
    mapping: Arc<Mapping>,
    by_group: Sorter,
    by_key: Sorter,
    keyless: Sorter,
    fingerprint: u64,
    count: u64,
    context: Context,
}

impl Collector {
    pub fn new(mapping: &Arc<Mapping>, context: &Context) -> Self {
        Self {
            mapping: mapping.clone(),
            by_group: sorter(context),
            by_key: sorter(context),
            keyless: sorter(context),
            fingerprint: 0,
            count: 0,
            context: context.clone(),
        }
    }

    pub fn add(&mut self, Packed(rows): Packed) -> Result<()> {
        for (group, packed) in rows {
            self.count += 1;
            match group {
                Some(group) => self.by_group.add(&sort_key(&group, self.count), &packed)?,
                None => self.add_record(Record::unpack(&packed)?)?,
            }
        }
        Ok(())
    }

    /// The mark sorts before the group's rows, and is a record without cells.
    pub fn spoil(&mut self, group: &str, bad: Place) -> Result<()> {
        self.by_group.add(&sort_key(group, 0), &Record { places: vec![bad], ..Record::default() }.pack()?)
    }

    fn add_record(&mut self, mut record: Record) -> Result<()> {
        for (target, cell) in self.mapping.targets.iter().zip(&mut record.cells) {
            sort_table(target, cell);
            // Its columns had only nulls.
            if target.is_flat_table && cell.is_empty() {
                *cell = Cell::Null;
            }
        }
        self.fingerprint = self.fingerprint.wrapping_add(self.mapping.fingerprint(&record));
        match self.mapping.key.and_then(|key| record.cells[key].text()) {
            Some(key) => self.by_key.add(&sort_key(key, record.first().0), &record.pack()?),
            None => self.keyless.add(&record.first().0.to_be_bytes(), &record.pack()?),
        }
    }

    pub fn into_records(mut self, rejects: &mut dyn Rejects) -> Result<Records> {
        self.context.monitor.stage("grouping", Some(self.by_group.count()), Unit::Rows);
        let mut rows = std::mem::replace(&mut self.by_group, Sorter::new(0)).sorted()?.peekable();
        while let Some(group) = next_group(&mut rows)? {
            self.context.check_cancelled()?;
            self.context.monitor.advance(group.len() as u64);
            if let Some(record) = self.join_rows(&group, rejects)? {
                self.add_record(record)?;
            }
        }
        drop(rows);
        let (mut keyed, mut by_key) = (sorter(&self.context), self.by_key.sorted()?.peekable());
        while let Some(versions) = next_group(&mut by_key)? {
            self.context.check_cancelled()?;
            let mut record = Record::unpack(&versions[0])?;
            for later in versions[1..].iter().map(|packed| Record::unpack(packed)) {
                let mut later = later?;
                record.places.append(&mut later.places);
                record
                    .cells
                    .iter_mut()
                    .zip(later.cells)
                    .filter(|(_, later)| !self.mapping.keeps(later))
                    .for_each(|(cell, later)| *cell = later);
            }
            let key = self.mapping.key.and_then(|key| record.cells[key].text()).unwrap_or_default();
            keyed.add(&sort_key(key, 0), &record.pack()?)?;
        }
        Ok(Records { keyed, keyless: self.keyless, fingerprint: self.fingerprint })
    }

    /// `None` if the group is rejected.
    fn join_rows(&self, group: &[Vec<u8>], rejects: &mut dyn Rejects) -> Result<Option<Record>> {
        let (mut joined, mut spoiled_by, mut disagreement) = (None::<Record>, None, None);
        for row in group.iter().map(|packed| Record::unpack(packed)) {
            let row = row?;
            if row.cells.is_empty() {
                spoiled_by = spoiled_by.into_iter().chain([row.first()]).min();
                continue;
            }
            let Some(record) = &mut joined else {
                joined = Some(row);
                continue;
            };
            record.places.push(row.first());
            for ((target, cell), own) in self.mapping.targets.iter().zip(&mut record.cells).zip(row.cells) {
                match (cell, own) {
                    (Cell::Table(rows), Cell::Table(mut more)) if target.is_flat_table => rows.append(&mut more),
                    (cell, own) if *cell != own && !(cell.is_empty() && own.is_empty()) => {
                        disagreement = disagreement.or(record.places.last().map(|place| (*place, &target.name)))
                    }
                    _ => {}
                }
            }
        }
        let Some(mut record) = joined else { return Ok(None) };
        let line = |place| self.context.inputs.describe(place);
        match (spoiled_by, disagreement) {
            (None, None) => return Ok(Some(record)),
            (Some(bad), _) => record.reject(
                None,
                format!("its record also has the bad row at {}, and a table is only written whole", line(bad)),
                None,
                rejects,
            )?,
            (None, Some((place, column))) => {
                let reason = format!(
                    "rows with one `table_key` must agree outside the table, but {} and {} differ here",
                    line(record.first()),
                    line(place)
                );
                record.places.sort_by_key(|own| *own != place);
                record.reject(Some(column), reason, None, rejects)?;
            }
        }
        Ok(None)
    }
}

/// Ascending in the field's type, with empty cells last. Dates and times sort as their text does.
fn sort_table(target: &Target, cell: &mut Cell) {
    let (Some(by), Cell::Table(rows)) = (target.sort_by, cell) else { return };
    rows.sort_by_cached_key(|row| {
        let text = row[by].as_ref().and_then(Cell::text);
        let number = text
            .filter(|_| target.field.fields[by].kind == Kind::Number)
            .and_then(|text| Number::read(text, None).ok()?);
        (text.is_none(), number, text.map(str::to_owned))
    });
}
