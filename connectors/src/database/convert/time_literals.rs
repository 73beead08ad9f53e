//! Dates and times in PostgreSQL's arrays, ranges and intervals.
//!
//! The server parses these literals itself, and drops without an error what the type does not store.

use hakobu_sql::time::{DAY, Zone, read_spelled};
use hakobu_sql::{Kernel, Reason};

use super::REPEATED_HOUR;
use super::checks::{checking, fits_time_of_day, too_fine};
use crate::database::kind::{Column, Kind};

const MICROSECOND_DIGITS: u32 = 6;
const MICROSECONDS_PER_SECOND: u128 = 1_000_000;

/// The prefixes of an interval's units, each with how many microseconds or months it stands for. The first match wins.
const INTERVAL_UNITS: [(&str, u128); 13] = [
    ("us", 1),
    ("micro", 1),
    ("ms", 1_000),
    ("millis", 1_000),
    ("mil", 12_000),
    ("mon", 30 * 86_400 * MICROSECONDS_PER_SECOND),
    ("m", 60 * MICROSECONDS_PER_SECOND),
    ("h", 3_600 * MICROSECONDS_PER_SECOND),
    ("dec", 120),
    ("d", 86_400 * MICROSECONDS_PER_SECOND),
    ("w", 7 * 86_400 * MICROSECONDS_PER_SECOND),
    ("y", 12),
    ("c", 1_200),
];

/// The type of an array's items or a range's bounds.
#[derive(Clone, Copy)]
enum ElementType {
    Date,
    Timestamp { has_zone: bool },
    TimeOfDay { has_zone: bool },
    Interval,
}

/// Makes it an error of the row when `column` would drop part of a date or time in the text that `literals` returns.
pub fn add_time_check(literals: Kernel, column: &Column, zone: &Zone) -> Kernel {
    let Some(element_type) = find_element_type(column) else { return literals };
    let zone = zone.clone();

    literals.then(checking(move |literal| {
        // An array may start with its dimensions, as in `[0:1]={…}`.
        let elements = literal.split_once('=').map_or(literal, |(_, elements)| elements);
        for element in elements.split(',') {
            check_element(element.trim_matches(['{', '}', '[', ']', '(', ')', '"', '\\', ' ']), element_type, &zone)?;
        }
        Ok(())
    }))
}

fn find_element_type(column: &Column) -> Option<ElementType> {
    let type_name = column.type_name.trim_start_matches('_');
    let item_kind = match &column.kind {
        Kind::Array(item_kind) => Some(item_kind.as_ref()),
        _ => None,
    };

    Some(match (item_kind, type_name) {
        (Some(Kind::Date), _) | (_, "daterange" | "datemultirange") => ElementType::Date,
        (Some(Kind::Timestamp { zoned, .. }), _) => ElementType::Timestamp { has_zone: *zoned },
        (_, "tsrange" | "tsmultirange") => ElementType::Timestamp { has_zone: false },
        (_, "tstzrange" | "tstzmultirange") => ElementType::Timestamp { has_zone: true },
        (Some(Kind::Other { digits: Some(_) }), _) => ElementType::TimeOfDay { has_zone: type_name != "time" },
        (_, "interval") => ElementType::Interval,
        _ => return None,
    })
}

fn check_element(element: &str, element_type: ElementType, zone: &Zone) -> Result<(), Reason> {
    match element_type {
        ElementType::Date => check_date(element, zone),
        ElementType::Timestamp { has_zone } => check_timestamp(element, has_zone, zone),
        ElementType::TimeOfDay { has_zone } => fits_time_of_day(MICROSECOND_DIGITS, has_zone, element),
        ElementType::Interval => check_interval(element),
    }
}

fn check_date(element: &str, zone: &Zone) -> Result<(), Reason> {
    let has_time = match read_spelled(element, zone) {
        Ok(Some(reading)) => reading.local.rem_euclid(DAY) != 0 || reading.nanos != 0,
        // PostgreSQL accepts more formats than hakobu parses.
        _ => element.split(' ').any(|token| token.contains(':') && token.contains(|digit| matches!(digit, '1'..='9'))),
    };
    if has_time {
        return Err("a date in it has a time of day, which the column would drop".into());
    }
    Ok(())
}

fn check_timestamp(element: &str, has_zone: bool, zone: &Zone) -> Result<(), Reason> {
    if element.split('.').skip(1).any(|suffix| !is_exact_fraction(suffix, MICROSECONDS_PER_SECOND)) {
        return Err(too_fine(MICROSECOND_DIGITS));
    }

    // A column with no zone holds local times in the pipeline's `timezone`, and the server ignores an offset.
    if !has_zone
        && let Ok(Some(reading)) = read_spelled(element, zone)
        && reading.offset.is_some()
    {
        let instant = reading.instant(zone);
        if zone.local(instant) != reading.local {
            return Err("a time in it has another offset than `timezone`, and the column would drop that offset; \
                give the column a zone, or set `timezone` to match"
                .into());
        }
        if zone.repeats_at(instant) {
            return Err(REPEATED_HOUR.into());
        }
    }
    Ok(())
}

fn check_interval(element: &str) -> Result<(), Reason> {
    for suffix in element.split('.').skip(1) {
        let unit_name = suffix.trim_start_matches(|digit: char| digit.is_ascii_digit()).trim_start().to_lowercase();
        let unit = INTERVAL_UNITS.iter().find(|(prefix, _)| unit_name.starts_with(prefix));
        if !is_exact_fraction(suffix, unit.map_or(MICROSECONDS_PER_SECOND, |(_, size)| *size)) {
            return Err("it has a fraction that an interval would round to whole microseconds or months".into());
        }
    }
    Ok(())
}

/// Returns whether the decimal fraction whose digits start `suffix`, multiplied by `unit_size`, is an integer.
fn is_exact_fraction(suffix: &str, unit_size: u128) -> bool {
    const MAX_DIGITS: usize = 20;

    let digits = suffix.split(|character: char| !character.is_ascii_digit()).next().unwrap_or_default();
    let digits = digits.trim_end_matches('0');
    if digits.len() > MAX_DIGITS {
        return false;
    }
    (digits.parse::<u128>().unwrap_or(0) * unit_size).is_multiple_of(10u128.pow(digits.len() as u32))
}
