//! Reading a time that has no format: the year-first spellings, which have only one meaning.

use super::calendar::{local_seconds, seconds_of_day};
use super::cursor::{Cursor, Written};
use super::{Reading, Zone};
use crate::Reason;
use crate::text::{Padded, fold_typed};

const UNKNOWN_SPELLING: Reason =
    Reason::Borrowed("not a year-first date such as 2026-03-09; give its `format`, for example \"%d/%m/%Y\"");

/// Empty text is `None`.
#[inline]
pub fn read_spelled(text: &str, zone: &Zone) -> Result<Option<Reading>, Reason> {
    read_padded(text.into()).map_or_else(|| read_any_spelling(text, zone), |reading| Ok(Some(reading)))
}

/// The quick path: `2026-03-09` or `2026/03/09 14:05:00.25Z`, as programs write them.
#[inline(always)]
pub fn read_padded(text: Padded) -> Option<Reading> {
    let (parts, nanos, offset) = scan_padded(text.bytes())?;
    Some(Reading { local: local_seconds(parts).ok()?, nanos, offset })
}

#[inline(always)]
fn scan_padded(text: &[u8]) -> Option<([u32; 6], u32, Option<i32>)> {
    let pair = |tens: u8, ones: u8| {
        let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
        (tens < 10 && ones < 10).then(|| u32::from(tens) * 10 + u32::from(ones))
    };
    let (&[y1, y2, y3, y4, first @ (b'-' | b'/'), m1, m2, second, d1, d2], rest) = text.split_first_chunk()? else {
        return None;
    };
    let (year, month, day) =
        (pair(y1, y2)? * 100 + pair(y3, y4)?, pair(m1, m2).filter(|_| first == second)?, pair(d1, d2)?);
    if rest.is_empty() {
        return Some(([year, month, day, 0, 0, 0], 0, None));
    }
    let &[b'T' | b' ', h1, h2, b':', n1, n2, b':', s1, s2] = rest.first_chunk()? else { return None };
    let parts = [year, month, day, pair(h1, h2)?, pair(n1, n2)?, pair(s1, s2)?];
    let mut cursor = Cursor::of_bytes(text.get(19..)?);
    let nanos = if cursor.eat(".") { cursor.fraction(usize::MAX)? } else { 0 };
    let offset = if cursor.is_done() {
        None
    } else if cursor.eat("Z") {
        Some(0)
    } else {
        Some(cursor.numeric_offset()?)
    };
    cursor.is_done().then_some((parts, nanos, offset))
}

pub(super) fn read_any_spelling(text: &str, zone: &Zone) -> Result<Option<Reading>, Reason> {
    let text = fold_typed(text);
    if text.is_empty() {
        return Ok(None);
    }
    let (parts, nanos, written) = scan(&text).ok_or(UNKNOWN_SPELLING)?;
    let local = local_seconds(parts.map(|part| part as u32))?;
    let offset = written.map(|written| written.offset(local, zone)).transpose()?;
    Ok(Some(Reading { local, nanos, offset }))
}

/// `9:05`, `09:05:00.5` or `9時5分`, as seconds and nanoseconds. Empty text is `None`.
pub fn read_time_of_day(text: &str) -> Result<Option<(i64, u32)>, Reason> {
    let text = fold_typed(text);
    if text.is_empty() {
        return Ok(None);
    }
    let mut cursor = Cursor::new(&text);
    let time = scan_time(&mut cursor, false).filter(|_| cursor.is_done());
    let ([hour, minute, second], nanos) = time.ok_or("not a time of day such as 14:05")?;
    Ok(Some((seconds_of_day(hour as u32, minute as u32, second as u32)?, nanos)))
}

fn scan(text: &str) -> Option<([i64; 6], u32, Option<Written<'_>>)> {
    let mut cursor = Cursor::new(text);
    let compact = cursor.digits_ahead() > 4;
    let year = cursor.number(4, 4)?;
    let (month, day) = if compact {
        (cursor.number(2, 2)?, cursor.number(2, 2)?)
    } else {
        let marks = [["-", "-", ""], ["/", "/", ""], [".", ".", ""], ["年", "月", "日"]];
        let [_, after_month, after_day] = marks.into_iter().find(|marks| cursor.eat(marks[0]))?;
        let mut number_before = |mark: &str| {
            cursor.skip_spaces();
            cursor.number(1, 2).filter(|_| cursor.digits_ahead() == 0 && cursor.eat(mark))
        };
        (number_before(after_month)?, number_before(after_day)?)
    };
    if cursor.is_done() {
        return Some(([year, month, day, 0, 0, 0], 0, None));
    }
    let iso = cursor.eat_any_case("T");
    cursor.skip_spaces();
    let ([hour, minute, second], nanos) = scan_time(&mut cursor, iso || compact)?;
    cursor.skip_spaces();
    let zone = if cursor.is_done() { None } else { Some(cursor.zone()?) };
    cursor.is_done().then_some(([year, month, day, hour, minute, second], nanos, zone))
}

fn scan_time(cursor: &mut Cursor, may_be_compact: bool) -> Option<([i64; 3], u32)> {
    let mut afternoon = ["午前", "午後"].into_iter().position(|word| cursor.eat(word));
    cursor.skip_spaces();
    let compact = may_be_compact && matches!(cursor.digits_ahead(), 4 | 6);
    let hour = cursor.number(1, 2)?;
    let (minute, second) = if compact {
        (cursor.number(2, 2)?, cursor.number(2, 2))
    } else if cursor.eat("時") {
        let mut number_before = |mark| cursor.number(1, 2).map_or(Some(0), |number| cursor.eat(mark).then_some(number));
        (number_before("分")?, Some(number_before("秒")?))
    } else {
        let minute = cursor.eat(":").then(|| cursor.number(1, 2))??;
        (minute, if cursor.eat(":") { Some(cursor.number(1, 2)?) } else { None })
    };
    let has_fraction = second.is_some() && (cursor.eat(".") || cursor.eat(","));
    let nanos = if has_fraction { cursor.fraction(usize::MAX)? } else { 0 };
    cursor.skip_spaces();
    afternoon = afternoon.or_else(|| ["am", "pm"].into_iter().position(|word| cursor.eat_any_case(word)));
    let hour = match afternoon {
        Some(_) if hour > 12 => return None,
        Some(half) => hour % 12 + 12 * half as i64,
        None => hour,
    };
    Some(([hour, minute, second.unwrap_or(0)], nanos))
}
