//! The proleptic Gregorian calendar, in days since 1970-01-01.

use super::{DAY, SECONDS_IN_RANGE};
use crate::Reason;

pub const DAYS_IN_400_YEARS: i64 = 146_097;
/// From 0000-03-01. Years that start in March end with their leap day, which keeps the sums simple.
const DAYS_TO_1970: i64 = 719_468;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date {
    pub year: i64,
    pub month: u32,
    pub day: u32,
}

impl Date {
    #[inline(always)]
    pub fn from_days(days: i64) -> Self {
        // Far dates are moved by whole eras, so that the sums fit 32 bits.
        let (era, day) = match days + DAYS_TO_1970 {
            near @ 0..0x1000_0000 => (0, near),
            far => (far.div_euclid(DAYS_IN_400_YEARS), far.rem_euclid(DAYS_IN_400_YEARS)),
        };
        let (year, month, day) = near_date(day as u32);
        Self { year: era * 400 + i64::from(year), month, day }
    }

    #[inline(always)]
    pub const fn to_days(self) -> i64 {
        const SINCE_MARCH: [u32; 16] = [0, 306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275, 0, 0, 0];
        let year = self.year - (self.month <= 2) as i64;
        let (era, year) = (year.div_euclid(400), year.rem_euclid(400) as u32);
        let days = year * 1461 / 4 - year / 100 + SINCE_MARCH[self.month as usize % 16];
        era * DAYS_IN_400_YEARS + days as i64 + self.day as i64 - 1 - DAYS_TO_1970
    }

    #[inline(always)]
    pub fn checked_days(self) -> Result<i64, Reason> {
        const DAYS: [u32; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        let is_usual = DAYS.get(self.month as usize).is_some_and(|days| self.day.wrapping_sub(1) < *days);
        if is_usual || (self.month, self.day) == (2, 29) && days_in_month(self.year, 2) == 29 {
            Ok(self.to_days())
        } else {
            Err("there is no such date".into())
        }
    }

    /// The same day `months` later, or that month's last day.
    #[must_use]
    pub fn add_months(self, months: i64) -> Self {
        let index = self.year * 12 + i64::from(self.month) - 1 + months;
        let (year, month) = (index.div_euclid(12), index.rem_euclid(12) as u32 + 1);
        Self { year, month, day: self.day.min(days_in_month(year, month)) }
    }
}

/// The year, month and day, so many days after 0000-03-01.
#[inline(always)]
fn near_date(days: u32) -> (u32, u32, u32) {
    let quarter_days = 4 * days + 3;
    let century = quarter_days / DAYS_IN_400_YEARS as u32;
    let in_century = (quarter_days % DAYS_IN_400_YEARS as u32) | 3;
    let day_of_year = in_century % 1461 / 4;
    // Each product and shift divides exactly for the days of a year: by 30.6, and back.
    let since_march = (535 * day_of_year + 333) >> 14;
    let next_year = since_march >= 10;
    let month = if next_year { since_march - 9 } else { since_march + 3 };
    (century * 100 + in_century / 1461 + u32::from(next_year), month, day_of_year + 1 - ((979 * since_march + 15) >> 5))
}

#[inline]
fn days_in_month(year: i64, month: u32) -> u32 {
    if month == 2 {
        28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0))
    } else {
        30 + ((month + month / 8) & 1)
    }
}

pub fn new_year(year: i64) -> i64 {
    Date { year, month: 1, day: 1 }.to_days()
}

/// Sunday is 0.
pub fn weekday(days: i64) -> i64 {
    (days + 4).rem_euclid(7)
}

/// The ISO 8601 year and week: those of the week's Thursday.
pub fn iso_week(days: i64) -> (i64, i64) {
    let thursday = days - (weekday(days) + 6) % 7 + 3;
    let year = Date::from_days(thursday).year;
    (year, (thursday - new_year(year)) / 7 + 1)
}

#[inline]
pub fn seconds_of_day(hour: u32, minute: u32, second: u32) -> Result<i64, Reason> {
    if hour < 24 && minute < 60 && second < 60 {
        Ok(i64::from(hour * 3600 + minute * 60 + second))
    } else {
        Err("there is no such time of day".into())
    }
}

/// Year, month, day, hour, minute and second, as seconds on a clock that started in 1970.
#[inline(always)]
pub fn local_seconds([year, month, day, hour, minute, second]: [u32; 6]) -> Result<i64, Reason> {
    let index = year.wrapping_sub(FIRST_LISTED_YEAR) as usize * 12 + month.wrapping_sub(1) as usize;
    let days = match MONTH_STARTS.get(index..index + 2) {
        Some(&[start, next]) if (1..=12).contains(&month) && day.wrapping_sub(1) < (next - start) as u32 => {
            i64::from(start) + i64::from(day) - 1
        }
        _ => unlisted_days(Date { year: year.into(), month, day })?,
    };
    Ok(days * DAY + seconds_of_day(hour, minute, second)?)
}

#[cold]
fn unlisted_days(date: Date) -> Result<i64, Reason> {
    date.checked_days()
}

const FIRST_LISTED_YEAR: u32 = 1900;
/// The first day of each month of 200 years.
static MONTH_STARTS: [i32; 200 * 12] = {
    let (mut starts, mut index) = ([0; _], 0);
    while index < starts.len() {
        let (year, month) = (FIRST_LISTED_YEAR as i64 + index as i64 / 12, index as u32 % 12 + 1);
        (starts[index], index) = (Date { year, month, day: 1 }.to_days() as i32, index + 1);
    }
    starts
};

/// A clock reading in the years 1 to 9999, as days since 0000-03-01 and seconds.
#[inline(always)]
pub fn day_and_time(local: i64) -> Option<[u32; 2]> {
    let since = SECONDS_IN_RANGE.contains(&local).then(|| (local + DAYS_TO_1970 * DAY).cast_unsigned())?;
    Some([(since / DAY as u64) as u32, (since % DAY as u64) as u32])
}

/// The century, the year in it, the month, day, hour, minute and second. All in 32 bits and with no branch,
/// so that the compiler can take several at a time.
#[inline(always)]
pub fn clock_parts([days, time]: [u32; 2]) -> [u8; 8] {
    let ((year, month, day), minutes) = (near_date(days), time / 60);
    let date = (year / 100) | ((year % 100) << 8) | month << 16 | day << 24;
    wide::bytemuck::cast([date, (minutes / 60) | ((minutes % 60) << 8) | (time % 60) << 16])
}
