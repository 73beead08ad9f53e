//! Reading a time that has a format.

use arrow::datatypes::TimeUnit;

use super::calendar::{Date, iso_week, local_seconds, new_year, seconds_of_day, weekday};
use super::cursor::{Cursor, Written};
use super::format::{Format, Item, MONTHS, PARTS, Part, WEEKDAYS, Word};
use super::{DAY, Instant, Reading, Zone};
use crate::Reason;
use crate::text::{Padded, fold_typed};

#[derive(Default)]
struct Found<'a> {
    parts: [Option<i64>; PARTS],
    nanos: Option<u32>,
    afternoon: Option<bool>,
    zone: Option<Written<'a>>,
}

impl Format {
    /// Empty text is `None`.
    pub fn read(&self, text: &str, zone: &Zone) -> Result<Option<Reading>, Reason> {
        self.read_laid_out(text.into()).map_or_else(|| self.read_items(text, zone), |reading| Ok(Some(reading)))
    }

    /// The quick path. `None` for a text that it cannot take.
    #[inline(always)]
    pub(crate) fn read_laid_out(&self, text: Padded) -> Option<Reading> {
        let parts = self.layout.as_ref()?.read(text)?;
        Some(Reading { local: local_seconds(parts).ok()?, nanos: 0, offset: None })
    }

    pub(crate) fn read_items(&self, text: &str, zone: &Zone) -> Result<Option<Reading>, Reason> {
        let text = fold_typed(text);
        if text.is_empty() {
            return Ok(None);
        }
        let found = self.scan(&text).ok_or_else(|| format!("does not match the `format` {}", self.text))?;
        found.reading(zone).map(Some)
    }

    fn scan<'a>(&self, text: &'a str) -> Option<Found<'a>> {
        let mut cursor = Cursor::new(text);
        let mut found = Found::default();
        // Digits that run together are only clear at full width: 2024111 could be January or November.
        let mut run_together = false;
        for (index, item) in self.items.iter().enumerate() {
            match item {
                Item::Literal(literal) => scan_literal(&mut cursor, literal)?,
                Item::Number { part: part @ (Part::EpochSeconds | Part::EpochMillis), .. } => {
                    let sign = if cursor.eat("-") { -1 } else { 1 };
                    found.parts[*part as usize] = Some(sign * cursor.number(1, 18)?);
                }
                Item::Number { part, width, pad } => {
                    // Under `%Y`, 26 is far more likely a shortened 2026 than the year 26.
                    let full = *pad == Some(b'0') && (run_together || *width == 4 || *part == Part::YearOfCentury);
                    cursor.skip_spaces();
                    let number = cursor.number(if full { *width } else { 1 }, *width)?;
                    // In `%m-%d %H:%m` the minutes would replace the month.
                    (*found.parts[*part as usize].get_or_insert(number) == number).then_some(())?;
                }
                Item::Fraction { digits } => {
                    let number_follows = matches!(self.items.get(index + 1), Some(Item::Number { .. }));
                    found.nanos = Some(cursor.fraction(if number_follows { *digits } else { usize::MAX })?);
                }
                Item::Word { word: Word::Month | Word::ShortMonth, .. } => {
                    found.parts[Part::Month as usize] = Some(scan_name(&mut cursor, &MONTHS)? + 1);
                }
                Item::Word { word: Word::Weekday | Word::ShortWeekday, .. } => {
                    found.parts[Part::WeekdayFromSunday as usize] = Some(scan_name(&mut cursor, &WEEKDAYS)?);
                }
                Item::Word { word: Word::LowerMeridiem, .. } => {
                    found.afternoon = Some(scan_name(&mut cursor, &["am", "pm"])? == 1);
                }
                Item::Offset { .. } | Item::ZoneName => {
                    let zone = cursor.zone()?;
                    if !matches!(found.zone, Some(Written::Offset(_))) {
                        found.zone = Some(zone);
                    }
                }
            }
            run_together = matches!(item, Item::Number { width: ..4, .. });
        }
        cursor.is_done().then_some(found)
    }
}

/// A space in the format stands for any run of spaces, as in Ruby.
fn scan_literal(cursor: &mut Cursor, literal: &str) -> Option<()> {
    if cursor.eat(literal) {
        if literal.ends_with(' ') {
            cursor.skip_spaces();
        }
        return Some(());
    }
    for character in literal.chars() {
        if character.is_whitespace() {
            cursor.skip_spaces();
        } else if !cursor.eat(&fold_typed(character.encode_utf8(&mut [0; 4]))) {
            return None;
        }
    }
    Some(())
}

fn scan_name(cursor: &mut Cursor, names: &[&str]) -> Option<i64> {
    let position =
        names.iter().position(|name| cursor.eat_any_case(name) || cursor.eat_any_case(&name[..name.len().min(3)]));
    position.map(|position| position as i64)
}

impl Found<'_> {
    fn part(&self, part: Part) -> Option<i64> {
        self.parts[part as usize]
    }

    fn reading(&self, zone: &Zone) -> Result<Reading, Reason> {
        let seconds = self.part(Part::EpochSeconds).map(|count| Instant::from_count(count, TimeUnit::Second));
        if let Some(instant) =
            seconds.or(self.part(Part::EpochMillis).map(|count| Instant::from_count(count, TimeUnit::Millisecond)))
        {
            let offset = zone.offset_at(instant.in_range()?.seconds);
            return Ok(Reading {
                local: zone.local(instant),
                nanos: self.nanos.unwrap_or(instant.nanos),
                offset: Some(offset),
            });
        }
        let hour = match (self.part(Part::Hour12), self.part(Part::Hour), self.afternoon) {
            (Some(0 | 13..), ..) | (None, Some(13..), Some(false)) => return Err("there is no such time of day".into()),
            (Some(hour), _, Some(afternoon)) | (None, Some(hour @ ..=12), Some(afternoon)) => {
                hour % 12 + 12 * i64::from(afternoon)
            }
            (hour12, hour, _) => hour.or(hour12).unwrap_or(0),
        };
        let or_zero = |part| self.part(part).unwrap_or(0) as u32;
        let local = self.days()? * DAY + seconds_of_day(hour as u32, or_zero(Part::Minute), or_zero(Part::Second))?;
        let offset = self.zone.map(|written| written.offset(local, zone)).transpose()?;
        Ok(Reading { local, nanos: self.nanos.unwrap_or(0), offset })
    }

    fn days(&self) -> Result<i64, Reason> {
        let year = match (self.part(Part::Year), self.part(Part::Century), self.part(Part::YearOfCentury)) {
            (Some(year), ..) => year,
            (None, Some(century), short) => century * 100 + short.unwrap_or(0),
            (None, None, Some(short)) => short + if short < 69 { 2000 } else { 1900 },
            (None, None, None) => self.part(Part::IsoYear).unwrap_or(1970),
        };
        let no_such_date = || Reason::from("there is no such date");
        let named_weekday = match (self.part(Part::WeekdayFromSunday), self.part(Part::WeekdayFromMonday)) {
            (Some(7..), _) | (_, Some(0 | 8..)) => return Err(no_such_date()),
            (from_sunday, from_monday) => from_sunday.or(from_monday.map(|day| day % 7)),
        };
        let january = new_year(year);
        let in_year =
            |days: i64| (january..new_year(year + 1)).contains(&days).then_some(days).ok_or_else(no_such_date);
        // Week 1 starts on the year's first `first_day`.
        let in_week = |week: i64, first_day: i64| {
            let start = january + (first_day - weekday(january)).rem_euclid(7) + (week - 1) * 7;
            named_weekday.map_or(start.max(january), |day| start + (day - first_day).rem_euclid(7))
        };
        let (month, day) = (self.part(Part::Month), self.part(Part::Day));
        let by_month = || Date { year, month: month.unwrap_or(1) as u32, day: day.unwrap_or(1) as u32 }.checked_days();
        let days = if day.is_some() {
            by_month()?
        } else if let Some(ordinal) = self.part(Part::DayOfYear) {
            in_year(january + ordinal - 1)?
        } else if let Some(week) = self.part(Part::IsoWeek) {
            let year = self.part(Part::IsoYear).unwrap_or(year);
            let fourth = new_year(year) + 3;
            let days = fourth - (weekday(fourth) + 6) % 7 + (week - 1) * 7 + (named_weekday.unwrap_or(1) + 6) % 7;
            (iso_week(days) == (year, week)).then_some(days).ok_or_else(no_such_date)?
        } else if let Some(week) = self.part(Part::WeekFromSunday) {
            in_year(in_week(week, 0))?
        } else if let Some(week) = self.part(Part::WeekFromMonday) {
            in_year(in_week(week, 1))?
        } else {
            return by_month();
        };
        let has_year = [Part::Year, Part::YearOfCentury].into_iter().any(|part| self.part(part).is_some());
        if has_year && named_weekday.is_some_and(|named| named != weekday(days)) {
            return Err("its weekday does not match its date".into());
        }
        Ok(days)
    }
}
