//! Time zones as flat tables of clock changes, from the time zone database built into the binary.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use jiff::Timestamp;
use serde::Deserialize;

use super::calendar::DAYS_IN_400_YEARS;
use super::cursor::Cursor;
use super::{DAY, Instant};
use crate::{Error, Result, names};

/// The calendar, and with it every rule for summer time, repeats after this.
const CYCLE: i64 = DAYS_IN_400_YEARS * DAY;
/// 2500-01-01. Later times are looked up whole cycles earlier.
const TABLE_END: i64 = 16_725_225_600;

#[derive(Clone, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Zone(Arc<Table>);

/// `offsets` and `abbreviations` have one entry before the first change and one after each.
struct Table {
    name: String,
    changes: Changes,
    /// The clock reading from which the new offset applies. Being the later of the two readings at the
    /// change, it moves a skipped time forward and gives a repeated time its earlier instant.
    local_changes: Changes,
    offsets: Vec<i32>,
    abbreviations: Vec<String>,
}

impl Zone {
    pub fn utc() -> Self {
        Self::fixed("UTC", 0)
    }

    fn fixed(name: &str, offset: i32) -> Self {
        let name = name.to_owned();
        Self(Arc::new(Table {
            changes: Changes::default(),
            local_changes: Changes::default(),
            offsets: vec![offset],
            abbreviations: vec![name.clone()],
            name,
        }))
    }

    /// A name such as `Asia/Tokyo`, or an offset such as `+09:00`.
    pub fn named(name: &str) -> Result<Self> {
        static KNOWN: LazyLock<Mutex<HashMap<String, Zone>>> = LazyLock::new(Mutex::default);
        let mut cursor = Cursor::new(name);
        if let Some(offset) = cursor.numeric_offset().filter(|_| cursor.is_done()) {
            let sign = if offset < 0 { '-' } else { '+' };
            return Ok(Self::fixed(&format!("{sign}{:02}:{:02}", offset.abs() / 3600, offset.abs() / 60 % 60), offset));
        }
        if name.eq_ignore_ascii_case("UTC") {
            return Ok(Self::utc());
        }
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let key = name.to_lowercase();
        if let Some(zone) = known.get(&key) {
            return Ok(zone.clone());
        }
        let rules = jiff::tz::db().get(name).ok().filter(|rules| !rules.is_unknown()).ok_or_else(|| unknown(name))?;
        Ok(known.entry(key).or_insert(Self::tabulate(rules.iana_name().unwrap_or(name), &rules)).clone())
    }

    fn tabulate(name: &str, rules: &jiff::tz::TimeZone) -> Self {
        let first = rules.to_offset_info(Timestamp::MIN);
        let mut before = first.offset().seconds();
        let mut table = Table {
            name: name.to_owned(),
            changes: Changes::default(),
            local_changes: Changes::default(),
            offsets: vec![before],
            abbreviations: vec![first.abbreviation().to_owned()],
        };
        for change in
            rules.following(Timestamp::MIN).take_while(|change| change.timestamp().as_second() < TABLE_END + DAY)
        {
            let (at, after) = (change.timestamp().as_second(), change.offset().seconds());
            table.changes.push(at);
            table.local_changes.push(at + i64::from(before.max(after)));
            table.offsets.push(after);
            table.abbreviations.push(change.abbreviation().to_owned());
            before = after;
        }
        Self(Arc::new(table))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    #[inline]
    pub fn offset_at(&self, seconds: i64) -> i32 {
        self.0.offsets[self.0.changes.period(seconds)]
    }

    #[inline]
    pub fn offset_of_local(&self, local: i64) -> i32 {
        self.0.offsets[self.0.local_changes.period(local)]
    }

    /// What the clock shows at `instant`, in seconds since it showed 1970.
    #[inline]
    pub fn local(&self, instant: Instant) -> i64 {
        instant.seconds.saturating_add(self.offset_at(instant.seconds).into())
    }

    /// Whether the clock has shown the same before, in the hour that it repeats. Without an offset, that would be read as the first.
    #[inline]
    pub fn repeats_at(&self, instant: Instant) -> bool {
        self.offset_of_local(self.local(instant)) != self.offset_at(instant.seconds)
    }

    pub fn abbreviation_at(&self, seconds: i64) -> &str {
        &self.0.abbreviations[self.0.changes.period(seconds)]
    }

    /// The offset that this zone calls `abbreviation` around the clock reading `local`.
    pub(super) fn offset_called(&self, abbreviation: &str, local: i64) -> Option<i32> {
        let now = self.0.local_changes.period(local);
        let called = |period: &usize| {
            self.0.abbreviations.get(*period).is_some_and(|name| name.eq_ignore_ascii_case(abbreviation))
        };
        [now, now + 1].into_iter().find(called).map(|period| self.0.offsets[period])
    }
}

/// Times in ascending order.
#[derive(Default)]
struct Changes {
    times: Vec<i64>,
    /// For each stretch of 2^[`STRETCH_BITS`] seconds from the first change on, how many changes are before it.
    before: Vec<u16>,
}

/// About seven weeks, which seldom hold two changes.
const STRETCH_BITS: u32 = 22;

impl Changes {
    fn push(&mut self, time: i64) {
        let stretch = (time - self.times.first().unwrap_or(&time)).max(0) >> STRETCH_BITS;
        self.before.resize(self.before.len().max(stretch as usize + 1), self.times.len() as u16);
        self.times.push(time);
    }

    /// How many are at or before `seconds`.
    #[inline(always)]
    fn period(&self, seconds: i64) -> usize {
        let seconds = if seconds < TABLE_END { seconds } else { TABLE_END - CYCLE + (seconds - TABLE_END) % CYCLE };
        let Some(first) = self.times.first().filter(|first| **first <= seconds) else { return 0 };
        let Some(&before) = self.before.get(((seconds - first) >> STRETCH_BITS) as usize) else {
            return self.times.len();
        };
        let has_passed = |index: usize| self.times.get(index).is_some_and(|time| *time <= seconds);
        let mut period = usize::from(before) + usize::from(has_passed(before.into()));
        while has_passed(period) {
            period += 1;
        }
        period
    }
}

fn unknown(name: &str) -> Error {
    let all: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
    let city = format!("/{}", if name.eq_ignore_ascii_case("JST") { "tokyo".to_owned() } else { name.to_lowercase() });
    let hint = match all.iter().find(|known| known.to_lowercase().ends_with(&city)) {
        Some(known) => format!(". Did you mean `{known}`?"),
        None => names::suggestion(name, all.iter().map(String::as_str)),
    };
    Error::invalid(format!("unknown time zone `{name}`; use a name like `Asia/Tokyo` or an offset like `+09:00`{hint}"))
        .about(name)
}

impl Default for Zone {
    fn default() -> Self {
        Self::utc()
    }
}

impl TryFrom<String> for Zone {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        Self::named(&name)
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
