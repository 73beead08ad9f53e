//! Text that a database would take, but not keep as it is.

use hakobu_sql::kernel::as_text;
use hakobu_sql::number::Number;
use hakobu_sql::{Checked, Fault, Kernel, Reason, Type};

/// SQLite turns digits into a double, which keeps this many.
const DOUBLE_DIGITS: u64 = 15;

/// Leaves text as it is, and finds the faults.
pub fn checking(check: impl Fn(&str) -> Result<(), Reason> + Send + Sync + 'static) -> Kernel {
    Kernel::new(Type::String, move |input| {
        let faults = as_text(input)?
            .iter()
            .enumerate()
            .filter_map(|(row, text)| Some(Fault { row, reason: check(text?).err()? }))
            .collect();
        Ok(Checked { values: input.clone(), faults })
    })
}

pub fn survives_as_number(text: &str) -> Result<(), Reason> {
    match Number::read(text, None) {
        Ok(Some(number)) if number.significant_digits() > DOUBLE_DIGITS && text.parse::<i64>().is_err() => {
            Err("SQLite would store it as a double and lose digits; declare the column as TEXT".into())
        }
        _ => Ok(()),
    }
}

/// For a SQLite column that is meant for text but whose type's name does not say so.
pub fn stays_text_or_same(text: &str) -> Result<(), Reason> {
    let is_number = text.trim().parse::<f64>().is_ok_and(f64::is_finite);
    let is_same = || {
        Number::read(text, None).ok().flatten().is_some_and(|number| {
            number.whole_digits() + number.fraction_digits() <= DOUBLE_DIGITS && number.to_plain() == text
        })
    };
    if !is_number || text.parse::<i64>().is_ok_and(|whole| whole.to_string() == text) || is_same() {
        return Ok(());
    }
    Err("SQLite would turn it into a number that is spelled otherwise; declare the column as TEXT".into())
}

pub fn too_fine(digits: u32) -> Reason {
    format!(
        "the column keeps {digits} digit(s) of a second and would round it; cut it in a `derive` step with date_trunc"
    )
    .into()
}

pub fn has_at_most(characters: usize, text: &str) -> Result<(), Reason> {
    let fits = text.len() <= characters || text.chars().count() <= characters;
    fits.then_some(()).ok_or_else(|| format!("longer than the column's {characters} characters").into())
}

pub fn is_among(options: &[String], is_set: bool, text: &str) -> Result<(), Reason> {
    let is_option = |text: &str| options.iter().any(|option| option == text);
    let fits = is_option(text) || is_set && (text.is_empty() || text.split(',').all(is_option));
    fits.then_some(()).ok_or("not one of the column's values".into())
}

pub fn fits_time_of_day(digits: u32, keeps_offset: bool, text: &str) -> Result<(), Reason> {
    let (hours, rest) = text.trim().trim_start_matches('-').split_once(':').unzip();
    let has_date = hours.map_or_else(
        || text.split('.').next().is_some_and(|whole| whole.matches(char::is_numeric).count() >= "20260309".len()),
        |hours| hours.contains(['-', '/']) || hours.matches(char::is_numeric).count() >= "260309".len(),
    );
    let has_zone = |rest: &str| {
        let after = rest.trim_start_matches(|digit: char| digit.is_ascii_digit() || matches!(digit, ':' | '.' | ' '));
        !["", "am", "pm"].iter().any(|half| after.eq_ignore_ascii_case(half)) && after.is_ascii()
    };
    if has_date || !keeps_offset && rest.is_some_and(has_zone) {
        return Err(
            "has a date or an offset, which the column would drop; keep just the time with strftime in a `derive` step"
                .into(),
        );
    }
    let fraction = text.split_once('.').map_or("", |(_, rest)| rest);
    let fraction = fraction.split(|character: char| !character.is_ascii_digit()).next().unwrap_or_default();
    (fraction.trim_end_matches('0').len() <= digits as usize).then_some(()).ok_or_else(|| too_fine(digits))
}

/// MySQL holds each number of a JSON value in 64 bits, whole or floating.
pub fn keeps_its_numbers(json: &str) -> Result<(), Reason> {
    let mut is_in_string = hakobu_sql::json::string_tracker();
    let is_between_numbers =
        |next: char| is_in_string(next) || !matches!(next, '0'..='9' | '-' | '+' | '.' | 'e' | 'E');
    let is_kept = |number: &str| {
        let as_double = |double: f64| Number::read(&format!("{double:e}"), None) == Number::read(number, None);
        number.len() as u64 <= DOUBLE_DIGITS && !number.contains(['e', 'E'])
            || number.parse::<i64>().is_ok()
            || number.parse::<u64>().is_ok()
            // The `e` of `true` is no number.
            || number.parse().ok().is_none_or(as_double)
    };
    let all_are_kept = json.split(is_between_numbers).all(is_kept);
    all_are_kept.then_some(()).ok_or("MySQL's JSON would round a number in it; use a text column".into())
}
