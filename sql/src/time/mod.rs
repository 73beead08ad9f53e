//! Dates, instants, zones and Ruby's time formats.

pub mod calendar;
mod cursor;
mod format;
mod layout;
mod print;
mod print_all;
mod read;
pub mod shift;
mod spelled;
pub mod units;
pub mod unix;
mod zone;

#[cfg(test)]
mod tests;

use arrow::datatypes::TimeUnit;

pub use format::Format;
pub use print::{print_date, print_rfc3339};
pub(crate) use print_all::{print_all_dates, print_all_rfc3339};
pub use spelled::{read_padded, read_spelled, read_time_of_day};
pub use zone::Zone;

use crate::Reason;

pub const DAY: i64 = 86_400;
const NANOS: i64 = 1_000_000_000;
/// 0001-01-01 to 9999-12-31.
const SECONDS_IN_RANGE: std::ops::Range<i64> = -62_135_596_800..253_402_300_800;
pub const OUT_OF_RANGE: Reason = Reason::Borrowed("outside the years 1 to 9999");

/// A moment, counted from 1970-01-01 00:00:00 UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Instant {
    pub seconds: i64,
    pub nanos: u32,
}

impl Instant {
    pub fn now() -> Self {
        let since = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { seconds: since.as_secs().cast_signed(), nanos: since.subsec_micros() * 1000 }
    }

    #[inline]
    pub fn from_count(count: i64, unit: TimeUnit) -> Self {
        // One arm a unit, so that each divides by a constant.
        let split = |per_second: i64| Self {
            seconds: count.div_euclid(per_second),
            nanos: (count.rem_euclid(per_second) * (NANOS / per_second)) as u32,
        };
        match unit {
            TimeUnit::Second => split(1),
            TimeUnit::Millisecond => split(1000),
            TimeUnit::Microsecond => split(1_000_000),
            TimeUnit::Nanosecond => split(NANOS),
        }
    }

    /// Whole units since 1970, rounded down.
    #[inline]
    pub fn to_count(self, unit: TimeUnit) -> Result<i64, Reason> {
        let Self { seconds, nanos } = self.in_range()?;
        Ok(match unit {
            TimeUnit::Second => seconds,
            TimeUnit::Millisecond => seconds * 1000 + i64::from(nanos / 1_000_000),
            TimeUnit::Microsecond => seconds * 1_000_000 + i64::from(nanos / 1000),
            TimeUnit::Nanosecond => i64::try_from(i128::from(seconds) * i128::from(NANOS) + i128::from(nanos))
                .map_err(|_| "outside the years 1678 to 2261, which nanoseconds can count")?,
        })
    }

    #[inline]
    pub fn in_range(self) -> Result<Self, Reason> {
        if SECONDS_IN_RANGE.contains(&self.seconds) { Ok(self) } else { Err(OUT_OF_RANGE) }
    }

    /// RFC 3339 in `zone`.
    pub fn to_text(self, zone: &Zone) -> String {
        let mut out = Vec::new();
        print_rfc3339(self, zone, &mut out);
        String::from_utf8_lossy(&out).into_owned()
    }
}

/// A time as text gave it: the clock's reading, and its offset if the text had one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Seconds since the clock showed 1970-01-01 00:00:00.
    pub local: i64,
    pub nanos: u32,
    pub offset: Option<i32>,
}

impl Reading {
    #[inline]
    pub fn instant(self, zone: &Zone) -> Instant {
        let offset = self.offset.unwrap_or_else(|| zone.offset_of_local(self.local));
        Instant { seconds: self.local - i64::from(offset), nanos: self.nanos }
    }

    /// The date as written, in days since 1970.
    #[inline]
    pub fn date(self) -> Result<i32, Reason> {
        if SECONDS_IN_RANGE.contains(&self.local) { Ok(self.local.div_euclid(DAY) as i32) } else { Err(OUT_OF_RANGE) }
    }
}
