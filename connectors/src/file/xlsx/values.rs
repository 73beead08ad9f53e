//! A cell's value as a cell of CSV.

use std::io::Write;

use hakobu_sql::cpu::widened;
use hakobu_sql::number::print_float;
use hakobu_sql::text::{Padded, Shuffler};
use hakobu_sql::time::print_date;

use super::DAY_OF_1970;
use super::styles::Shown;

const MILLIS_A_DAY: u64 = 86_400_000;
const DAY_OF_1970_FROM_1904: u64 = 24_107;
/// Excel counts a 1900-02-29, which never was.
const FALSE_LEAP_DAY: u64 = 60;
const DAYS_TO_YEAR_10000: i64 = 2_932_897;

/// Left bare where it can be, since `null_values` applies to bare cells.
pub fn print_text(text: &str, out: &mut Vec<u8>) {
    let has_special = Padded::from(text).has(|window| window.any_of(*b",\"\n\r\x1A\0"));
    if has_special || text.trim().len() != text.len() || text.starts_with("sep=") {
        out.push(b'"');
        widened(
            #[inline(always)]
            || Shuffler::default().put_escaped(text.into(), |window| window.any_of(*b"\""), b'"', out),
        );
        out.push(b'"');
    } else {
        out.extend_from_slice(text.as_bytes());
    }
}

/// `None` if `text` is no number.
pub fn print_number(text: &str, shown: Shown, counts_from_1904: bool, out: &mut Vec<u8>) -> Option<()> {
    let is_whole = text.starts_with(|first| first != '0') && text.bytes().all(|byte| byte.is_ascii_digit());
    if is_whole && shown == Shown::Number {
        out.extend_from_slice(text.as_bytes());
        return Some(());
    }
    let number: f64 = text.trim_ascii().parse().ok()?;
    if shown == Shown::Number || print_time(number, shown, counts_from_1904, out).is_none() {
        print_fraction(number, out);
    }
    Some(())
}

/// Excel's fractions have 15 digits. Those after are noise that it never shows, as in 0.30000000000000004.
fn print_fraction(number: f64, out: &mut Vec<u8>) {
    let start = out.len();
    print_float(number, out);
    if out.len() - start > 16 && number.fract() != 0.0 {
        out.truncate(start);
        print_float(format!("{number:.14e}").parse().unwrap_or(number), out);
    }
}

/// Past the year 9999 it prints nothing, as Excel shows no date either.
fn print_time(serial: f64, shown: Shown, counts_from_1904: bool, out: &mut Vec<u8>) -> Option<()> {
    let signed = Some((serial * MILLIS_A_DAY as f64).round()).filter(|millis| millis.abs() < i64::MAX as f64)?;
    let mut millis = signed.abs() as u64;
    // A shift that ends at 25:30 does not end in January 1900.
    let first_day = if shown == Shown::Clock { FALSE_LEAP_DAY } else { 1 };
    if shown != Shown::Duration && signed >= (first_day * MILLIS_A_DAY) as f64 {
        let day = millis / MILLIS_A_DAY;
        let epoch =
            if counts_from_1904 { DAY_OF_1970_FROM_1904 } else { DAY_OF_1970 - u64::from(day < FALSE_LEAP_DAY) };
        match day as i64 - epoch as i64 {
            DAYS_TO_YEAR_10000.. => return None,
            _ if day == FALSE_LEAP_DAY && !counts_from_1904 => out.extend_from_slice(b"1900-02-29"),
            days => print_date(days, out),
        }
        millis %= MILLIS_A_DAY;
        if millis == 0 {
            return Some(());
        }
        out.push(b' ');
    }
    let sign = if signed < 0.0 { "-" } else { "" };
    write!(out, "{sign}{:02}:{:02}:{:02}", millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60).ok()?;
    if millis.is_multiple_of(1000) { Some(()) } else { write!(out, ".{:03}", millis % 1000).ok() }
}
