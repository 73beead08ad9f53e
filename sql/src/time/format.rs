//! Ruby's strftime formats, compiled once.

use serde::Deserialize;

use super::layout::Layout;
use crate::{Error, Result};

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Format {
    pub(super) text: String,
    pub(super) items: Vec<Item>,
    pub(super) layout: Option<Layout>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    Literal(String),
    /// `pad` fills the number up to `width`.
    Number {
        part: Part,
        width: usize,
        pad: Option<u8>,
    },
    Fraction {
        digits: usize,
    },
    Word {
        word: Word,
        upper: bool,
    },
    Offset {
        colon: bool,
    },
    ZoneName,
}

/// The first six are in the order of [`super::calendar::clock_parts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
    Century,
    YearOfCentury,
    DayOfYear,
    Hour12,
    EpochSeconds,
    EpochMillis,
    WeekdayFromMonday,
    WeekdayFromSunday,
    WeekFromSunday,
    WeekFromMonday,
    IsoYear,
    IsoWeek,
}

pub const PARTS: usize = Part::IsoWeek as usize + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    Month,
    ShortMonth,
    Weekday,
    ShortWeekday,
    LowerMeridiem,
}

impl Format {
    pub fn new(text: &str) -> Result<Self> {
        let mut items = Vec::new();
        compile(text, &mut items).map_err(|directive| {
            Error::invalid(format!(
                "the format `{text}` has the unknown directive `{directive}`. For a percent sign write `%%`"
            ))
            .about(text)
        })?;
        if items.iter().all(|item| matches!(item, Item::Literal(_))) {
            let message = format!(
                "the format `{text}` has no directive. Formats are Ruby's strftime, such as `%Y-%m-%d %H:%M:%S`"
            );
            return Err(Error::invalid(message).about(text));
        }
        Ok(Self { text: text.to_owned(), layout: Layout::of(&items), items })
    }

    /// Whether it shows an offset, a zone or UNIX time, beyond what a calendar and a clock say.
    pub fn depends_on_zone(&self) -> bool {
        self.items.iter().any(|item| {
            matches!(
                item,
                Item::Offset { .. }
                    | Item::ZoneName
                    | Item::Number { part: Part::EpochSeconds | Part::EpochMillis, .. }
            )
        })
    }
}

impl TryFrom<String> for Format {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::new(&text)
    }
}

/// Fails with the directive that is unknown.
fn compile<'a>(text: &'a str, items: &mut Vec<Item>) -> Result<(), &'a str> {
    let mut rest = text;
    while let Some(percent) = rest.find('%') {
        push_literal(items, &rest[..percent]);
        rest = &rest[percent..];
        let after_flags = rest[1..].trim_start_matches(['-', '_', '0', '^']);
        let flags = &rest[1..rest.len() - after_flags.len()];
        let after_modifier =
            after_flags.trim_start_matches(|character: char| character.is_ascii_digit() || character == ':');
        let modifier = &after_flags[..after_flags.len() - after_modifier.len()];
        let letter = after_modifier.chars().next().ok_or(rest)?;
        let (directive, after) = rest.split_at(rest.len() - after_modifier.len() + letter.len_utf8());
        match (modifier, letter) {
            ("", '%') => push_literal(items, "%"),
            ("", 'F') => compile("%Y-%m-%d", items)?,
            ("", 'T') => compile("%H:%M:%S", items)?,
            ("", 'R') => compile("%H:%M", items)?,
            ("", 'D') => compile("%m/%d/%y", items)?,
            _ => items.push(item(flags, modifier, letter).ok_or(directive)?),
        }
        rest = after;
    }
    push_literal(items, rest);
    Ok(())
}

fn push_literal(items: &mut Vec<Item>, text: &str) {
    match items.last_mut() {
        Some(Item::Literal(last)) => last.push_str(text),
        _ if text.is_empty() => {}
        _ => items.push(Item::Literal(text.to_owned())),
    }
}

fn item(flags: &str, modifier: &str, letter: char) -> Option<Item> {
    let number = |part, width, usual: u8| {
        let pad = match flags.chars().rfind(|flag| *flag != '^') {
            _ if flags.contains('-') => None,
            Some('_') => Some(b' '),
            Some(_) => Some(b'0'),
            None => Some(usual),
        };
        Item::Number { part, width, pad }
    };
    let word = |word| Item::Word { word, upper: flags.contains('^') };
    Some(match (modifier, letter) {
        ("", 'Y') => number(Part::Year, 4, b'0'),
        ("", 'C') => number(Part::Century, 2, b'0'),
        ("", 'y') => number(Part::YearOfCentury, 2, b'0'),
        ("", 'm') => number(Part::Month, 2, b'0'),
        ("", 'd') => number(Part::Day, 2, b'0'),
        ("", 'e') => number(Part::Day, 2, b' '),
        ("", 'j') => number(Part::DayOfYear, 3, b'0'),
        ("", 'H') => number(Part::Hour, 2, b'0'),
        ("", 'k') => number(Part::Hour, 2, b' '),
        ("", 'I') => number(Part::Hour12, 2, b'0'),
        ("", 'l') => number(Part::Hour12, 2, b' '),
        ("", 'M') => number(Part::Minute, 2, b'0'),
        ("", 'S') => number(Part::Second, 2, b'0'),
        ("", 's') => number(Part::EpochSeconds, 1, b'0'),
        ("", 'Q') => number(Part::EpochMillis, 1, b'0'),
        ("", 'u') => number(Part::WeekdayFromMonday, 1, b'0'),
        ("", 'w') => number(Part::WeekdayFromSunday, 1, b'0'),
        ("", 'U') => number(Part::WeekFromSunday, 2, b'0'),
        ("", 'W') => number(Part::WeekFromMonday, 2, b'0'),
        ("", 'G') => number(Part::IsoYear, 4, b'0'),
        ("", 'V') => number(Part::IsoWeek, 2, b'0'),
        ("", 'L') => Item::Fraction { digits: 3 },
        ("", 'N') => Item::Fraction { digits: 9 },
        (_, 'N' | 'L') => Item::Fraction { digits: modifier.parse().ok().filter(|digits| (1..=9).contains(digits))? },
        ("", 'B') => word(Word::Month),
        ("", 'b') => word(Word::ShortMonth),
        ("", 'A') => word(Word::Weekday),
        ("", 'a') => word(Word::ShortWeekday),
        ("", 'P') => word(Word::LowerMeridiem),
        ("", 'p') => Item::Word { word: Word::LowerMeridiem, upper: true },
        ("", 'z') => Item::Offset { colon: false },
        (":", 'z') => Item::Offset { colon: true },
        ("", 'Z') => Item::ZoneName,
        _ => return None,
    })
}
