//! Printing one date or time.

use super::calendar::{Date, clock_parts, day_and_time, iso_week, new_year, weekday};
use super::format::{Format, Item, MONTHS, Part, WEEKDAYS, Word};
use super::layout::{DIGIT_PAIRS, LONGEST};
use super::{DAY, Instant, SECONDS_IN_RANGE, Zone};
use crate::text::Out;

impl Format {
    pub fn to_text(&self, instant: Instant, zone: &Zone) -> String {
        let mut out = Vec::new();
        self.print(instant, zone, &mut out);
        String::from_utf8_lossy(&out).into_owned()
    }

    pub fn print(&self, instant: Instant, zone: &Zone, out: &mut Vec<u8>) {
        let (local, mut slot) = (zone.local(instant), [0; LONGEST]);
        if let Some((layout, parts)) = self.layout.as_ref().zip(day_and_time(local).map(clock_parts)) {
            let text = layout.print(parts, &mut slot);
            return out.extend_from_slice(&slot[text.range()]);
        }
        let (days, time) = (local.div_euclid(DAY), local.rem_euclid(DAY));
        let date = Date::from_days(days);
        let value = |part: Part| match part {
            Part::Year => date.year,
            Part::Month => date.month.into(),
            Part::Day => date.day.into(),
            Part::Hour => time / 3600,
            Part::Minute => time / 60 % 60,
            Part::Second => time % 60,
            Part::Century => date.year.div_euclid(100),
            Part::YearOfCentury => date.year.rem_euclid(100),
            Part::DayOfYear => days - new_year(date.year) + 1,
            Part::Hour12 => (time / 3600 + 11) % 12 + 1,
            Part::EpochSeconds => instant.seconds,
            Part::EpochMillis => {
                instant.seconds.saturating_mul(1000).saturating_add((instant.nanos / 1_000_000).into())
            }
            Part::WeekdayFromMonday => (weekday(days) + 6) % 7 + 1,
            Part::WeekdayFromSunday => weekday(days),
            Part::WeekFromSunday => (days - new_year(date.year) + 7 - weekday(days)) / 7,
            Part::WeekFromMonday => (days - new_year(date.year) + 7 - (weekday(days) + 6) % 7) / 7,
            Part::IsoYear => iso_week(days).0,
            Part::IsoWeek => iso_week(days).1,
        };
        for item in &self.items {
            match item {
                Item::Literal(text) => out.extend_from_slice(text.as_bytes()),
                Item::Number { part, width, pad } => print_padded(value(*part), *width, *pad, out),
                Item::Fraction { digits } => out.put(&fraction_text(instant.nanos).0[1..=*digits]),
                Item::Offset { colon } => print_offset(zone.offset_at(instant.seconds), *colon, out),
                Item::ZoneName => out.extend_from_slice(zone.abbreviation_at(instant.seconds).as_bytes()),
                Item::Word { word, upper } => {
                    let (month, day) = (MONTHS[date.month as usize - 1], WEEKDAYS[weekday(days) as usize]);
                    let text = match word {
                        Word::Month => month,
                        Word::ShortMonth => &month[..3],
                        Word::Weekday => day,
                        Word::ShortWeekday => &day[..3],
                        Word::LowerMeridiem if time < DAY / 2 => "am",
                        Word::LowerMeridiem => "pm",
                    };
                    out.extend(text.bytes().map(|byte| if *upper { byte.to_ascii_uppercase() } else { byte }));
                }
            }
        }
    }
}

#[inline]
fn print_padded(value: i64, width: usize, pad: Option<u8>, out: &mut Vec<u8>) {
    if let (2, Some(b'0'), 0..100) = (width, pad, value) {
        return out.extend_from_slice(&DIGIT_PAIRS[value as usize]);
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs());
    if value < 0 {
        out.push(b'-');
    }
    if let Some(pad) = pad {
        out.resize(out.len() + width.saturating_sub(digits.len()), pad);
    }
    out.extend_from_slice(digits.as_bytes());
}

#[inline]
fn pair(value: u32) -> [u8; 2] {
    DIGIT_PAIRS[value as usize % 100]
}

#[inline]
fn print_offset(offset: i32, colon: bool, out: &mut Vec<u8>) {
    let [sign, a, b, _, c, d] = if offset == 0 { *b"+00:00" } else { offset_text(offset).0 };
    if colon { out.put(&[sign, a, b, b':', c, d]) } else { out.put(&[sign, a, b, c, d]) }
}

/// `2026-03-09`.
#[inline]
pub fn print_date(days: i64, out: &mut Vec<u8>) {
    let Date { year, month, day } = Date::from_days(days);
    match u32::try_from(year) {
        Ok(year @ ..10_000) => out.extend_from_slice([pair(year / 100), pair(year)].as_flattened()),
        _ => print_padded(year, 4, Some(b'0'), out),
    }
    let ([a, b], [c, d]) = (pair(month), pair(day));
    out.extend_from_slice(&[b'-', a, b, b'-', c, d]);
}

/// RFC 3339 with 0, 3, 6 or 9 fraction digits. A time that the RFC cannot spell in `zone`
/// (past the year 9999 there, or under a historic offset with seconds) is printed in UTC.
#[inline]
pub fn print_rfc3339(instant: Instant, zone: &Zone, out: &mut Vec<u8>) {
    let offset = zone.offset_at(instant.seconds);
    let spellable = offset % 60 == 0 && SECONDS_IN_RANGE.contains(&instant.seconds.saturating_add(offset.into()));
    let offset = if spellable { offset } else { 0 };
    let local = instant.seconds + i64::from(offset);
    print_date(local.div_euclid(DAY), out);
    let time = local.rem_euclid(DAY) as u32;
    let [[a, b], [c, d], [e, f]] = [time / 3600, time / 60 % 60, time % 60].map(pair);
    out.extend_from_slice(&[b'T', a, b, b':', c, d, b':', e, f]);
    let ((fraction, digits), (zone, length)) = (fraction_text(instant.nanos), offset_text(offset));
    out.put_start(&fraction, digits);
    out.put_start(&zone, length);
}

/// The point and nine digits, and how many bytes of them RFC 3339 gets.
#[inline(always)]
pub(super) fn fraction_text(nanos: u32) -> ([u8; 10], usize) {
    let [[a, b], [c, d], [e, f], [g, h]] =
        [pair(nanos / 10_000_000), pair(nanos / 100_000), pair(nanos / 1000), pair(nanos / 10)];
    let needs = |unit: u32| usize::from(!nanos.is_multiple_of(unit));
    (
        [b'.', a, b, c, d, e, f, g, h, b'0' + (nanos % 10) as u8],
        4 * usize::from(nanos > 0) + 3 * (needs(1_000_000) + needs(1000)),
    )
}

/// `+09:00` or `Z`, and its length.
#[inline(always)]
pub(super) fn offset_text(offset: i32) -> ([u8; 6], usize) {
    let minutes = offset.unsigned_abs() / 60;
    let ([a, b], [c, d]) = (pair(minutes / 60), pair(minutes % 60));
    match offset {
        0 => (*b"Z00:00", 1),
        _ => ([if offset < 0 { b'-' } else { b'+' }, a, b, b':', c, d], 6),
    }
}
