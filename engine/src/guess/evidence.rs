//! What the values of one text column have in common.

use arrow::array::{Array, StringViewArray};
use arrow::datatypes::TimeUnit;
use hakobu_sql::Type;
use hakobu_sql::distinct::Repeats;
use hakobu_sql::number::Digits;
use hakobu_sql::time::{Zone, read_spelled};

use super::ambiguous_numbers::DecimalCounts;

/// How many values of a batch are looked at for hints, which need not be exact.
const HINT_SAMPLE: usize = 64;
const PART_ROWS: usize = 512;

/// What a column seems to hold, as a hint for whoever edits the pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    Email,
    Phone,
    Json,
    /// Digits with leading zeros.
    Code,
    DayOrMonthFirst,
    HalfOrFullWidth,
    /// `12,5`.
    DecimalComma,
    /// `1.200`, where there is reason to think that the point separates thousands.
    PointOrThousands,
    /// One number is written in two ways, such as `1.1` and `1.10`.
    AmbiguousNumber,
    /// Times that name no zone.
    LocalTime,
}

const LOOKS: [Look; 7] = [
    Look::Email,
    Look::Phone,
    Look::Json,
    Look::Code,
    Look::DayOrMonthFirst,
    Look::HalfOrFullWidth,
    Look::DecimalComma,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Number(Digits),
    Boolean,
    Date,
    /// `needs_nanos` and `fits_nanos` are about the digits of a second and about the year.
    Time {
        has_offset: bool,
        needs_nanos: bool,
        fits_nanos: bool,
    },
    Text,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// `None` before the first value.
    shape: Option<Shape>,
    points: Points,
    decimal_counts: DecimalCounts,
    sampled: usize,
    looks: [usize; LOOKS.len()],
}

/// Whether the points in a column of numbers could separate thousands.
#[derive(Clone, Copy, Debug, Default)]
struct Points {
    /// As in `1.200`.
    grouped: bool,
    /// As in `12`.
    absent: bool,
    /// As in `1.25`, `0.125` or `1200`, which settles it.
    decimal: bool,
}

impl Points {
    #[inline]
    fn add(&mut self, number: &[u8]) {
        match number.strip_prefix(b"-").unwrap_or(number) {
            [b'0', b'.', ..] => self.decimal = true,
            [whole @ .., b'.', _, _, _] if whole.len() <= 3 => self.grouped = true,
            short if short.len() <= 3 && !short.contains(&b'.') => self.absent = true,
            _ => self.decimal = true,
        }
    }
}

impl Shape {
    #[inline]
    fn of(text: &str, utc: &Zone) -> Self {
        let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let is_plain = match &unsigned[whole..] {
            [] => true,
            [b'.', fraction @ ..] => !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit),
            _ => false,
        };
        match unsigned {
            // A leading zero, or the sign of a zero, would be lost.
            [b'0', b'0'..=b'9', ..] if is_plain => Self::Text,
            [b'0', ..]
                if is_plain && text.starts_with('-') && unsigned.iter().all(|byte| matches!(byte, b'0' | b'.')) =>
            {
                Self::Text
            }
            _ if is_plain && whole > 0 => Self::Number(Digits::of(text.into())),
            _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Self::Boolean,
            // With dots it could be a version.
            [_, _, _, _, b'-' | b'/' | 0x80.., ..] if whole == 4 && text.len() == text.trim_end().len() => {
                Self::of_time(text, utc).unwrap_or(Self::Text)
            }
            _ => Self::Text,
        }
    }

    fn of_time(text: &str, utc: &Zone) -> Option<Self> {
        let reading = read_spelled(text, utc).ok()??;
        let instant = reading.instant(utc).in_range().ok()?;
        if text.len() <= 10 || text.ends_with('日') {
            // `1234-1-2` is more likely a code, and would get zeros.
            return (text.len() >= 10 || ("18".."22").contains(&text)).then_some(Self::Date);
        }
        // In `2026/3/9 09:00-10:00` the second time is the end of a span, and no offset.
        if !text.contains('T') && text.split_once(':').is_some_and(|(_, rest)| rest.as_bytes().get(2) == Some(&b'-')) {
            return None;
        }
        let fraction = text
            .get(16..)
            .and_then(|rest| rest.split_once(['.', ',']))
            .map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
        let (needs_nanos, fits_nanos) =
            (!instant.nanos.is_multiple_of(1000), instant.to_count(TimeUnit::Nanosecond).is_ok());
        (fraction <= 9).then_some(Self::Time { has_offset: reading.offset.is_some(), needs_nanos, fits_nanos })
    }

    #[inline]
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Number(one), Self::Number(other)) => Self::Number(one.or(other)),
            (
                Self::Time { has_offset, needs_nanos, fits_nanos },
                Self::Time { has_offset: other, needs_nanos: needs, fits_nanos: fits },
            ) if has_offset == other => {
                Self::Time { has_offset, needs_nanos: needs_nanos | needs, fits_nanos: fits_nanos & fits }
            }
            // A sheet shows midnight as a date.
            (Self::Date, Self::Time { has_offset: false, needs_nanos, .. })
            | (Self::Time { has_offset: false, needs_nanos, .. }, Self::Date) => {
                Self::Time { has_offset: false, needs_nanos, fits_nanos: false }
            }
            _ if self == other => self,
            _ => Self::Text,
        }
    }
}

fn has_look(text: &str, look: Look) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    match look {
        Look::Email => text
            .split_once('@')
            .is_some_and(|(name, domain)| !name.is_empty() && domain.contains('.') && !text.contains(' ')),
        Look::Phone => {
            (10..=13).contains(&digits)
                && text.starts_with(['0', '+'])
                && text.chars().all(|character| character.is_ascii_digit() || "+-() ".contains(character))
        }
        Look::Json => text.starts_with(['{', '[']) && hakobu_sql::json::scan::validate(text.as_bytes()).is_ok(),
        Look::Code => digits == text.len() && digits > 1 && text.starts_with('0'),
        Look::DayOrMonthFirst => {
            let lengths: Vec<usize> =
                text.split(' ').next().unwrap_or_default().split(['/', '-', '.']).map(str::len).collect();
            digits >= 6 && matches!(lengths[..], [1 | 2, 1 | 2, 4])
        }
        Look::HalfOrFullWidth => text.contains(|character| matches!(character, '０'..='９' | 'Ａ'..='ｚ' | 'ｦ'..='ﾟ')),
        Look::DecimalComma => text.trim_start_matches('-').split_once(',').is_some_and(|(whole, fraction)| {
            whole.ends_with(|last: char| last.is_ascii_digit())
                && whole
                    .chars()
                    .all(|character| character.is_ascii_digit() || character == '.' || character.is_whitespace())
                && matches!(fraction.len(), 1 | 2)
                && fraction.bytes().all(|byte| byte.is_ascii_digit())
        }),
        Look::LocalTime | Look::PointOrThousands | Look::AmbiguousNumber => false,
    }
}

impl Evidence {
    pub fn of(texts: &StringViewArray) -> Self {
        let (mut evidence, utc) = (Self::default(), Zone::utc());
        let values = || texts.iter().flatten().filter(|text| !text.is_empty());
        let different = Repeats::of(texts).map_or_else(|| texts.clone(), |repeats| repeats.texts);
        // In parts, since one text settles it.
        for start in (0..different.len()).step_by(PART_ROWS) {
            let part = different.slice(start, PART_ROWS.min(different.len() - start));
            let (usual_numbers, others) = Digits::of_column(&part);
            let others = others.set_indices().map(|row| part.value(row)).filter(|text| !text.is_empty());
            let mut shapes =
                usual_numbers.map(Shape::Number).into_iter().chain(others.map(|text| Shape::of(text, &utc)));
            if shapes.any(|shape| {
                *evidence.shape.insert(evidence.shape.map_or(shape, |known| known.or(shape))) == Shape::Text
            }) {
                break;
            }
        }
        for text in values() {
            if evidence.points.decimal || evidence.is_text() {
                break;
            }
            evidence.points.add(text.as_bytes());
        }
        match evidence.surviving_type() {
            Some(Type::Decimal { .. }) => {
                for number in different.iter().flatten().filter(|text| !text.is_empty()) {
                    evidence.decimal_counts.add(number);
                }
            }
            Some(Type::Long) => evidence.decimal_counts.add("1"),
            _ => {}
        }
        for text in values().take(if evidence.is_text() { HINT_SAMPLE } else { 0 }) {
            evidence.sampled += 1;
            evidence.looks.iter_mut().zip(LOOKS).for_each(|(count, look)| *count += usize::from(has_look(text, look)));
        }
        evidence
    }

    pub fn merge(&mut self, other: Self) {
        self.shape = self.shape.into_iter().chain(other.shape).reduce(Shape::or);
        self.points.grouped |= other.points.grouped;
        self.points.absent |= other.points.absent;
        self.points.decimal |= other.points.decimal;
        self.decimal_counts.merge(other.decimal_counts);
        self.sampled += other.sampled;
        self.looks.iter_mut().zip(other.looks).for_each(|(count, more)| *count += more);
    }

    pub fn is_text(&self) -> bool {
        self.shape == Some(Shape::Text)
    }

    /// Returns whether the column holds numbers of which two could be equal although their texts differ.
    pub fn may_repeat_numbers(&self) -> bool {
        matches!(self.surviving_type(), Some(Type::Decimal { .. })) && self.decimal_counts.allows_equal_numbers()
    }

    /// `1.200` may be a thousand beside `12`, or in an input that writes fractions with a comma.
    pub fn may_be_thousands(&self, among_commas: bool) -> bool {
        let Points { grouped, absent, decimal } = self.points;
        matches!(self.shape, Some(Shape::Number(_))) && grouped && !decimal && (absent || among_commas)
    }

    /// The type that every value survives a cast to, if there is one.
    pub fn surviving_type(&self) -> Option<Type> {
        match self.shape? {
            // Whole numbers too long for a long are codes more often than amounts.
            Shape::Number(digits) => {
                digits.exact_type().filter(|exact| !matches!(exact, Type::Decimal { scale: 0, .. }))
            }
            Shape::Boolean => Some(Type::Boolean),
            Shape::Date => Some(Type::Date),
            Shape::Time { needs_nanos: false, .. } => Some(Type::Timestamp),
            Shape::Time { fits_nanos, .. } => fits_nanos.then_some(Type::TimestampNanos),
            Shape::Text => None,
        }
    }

    pub fn looks(&self, cast: Option<Type>) -> Vec<Look> {
        if cast.is_some() {
            return matches!(self.shape, Some(Shape::Time { has_offset: false, .. }))
                .then_some(Look::LocalTime)
                .into_iter()
                .collect();
        }
        let is_common = |(look, count): &(Look, usize)| {
            *count > 0 && (matches!(look, Look::Code | Look::HalfOrFullWidth) || 2 * count >= self.sampled)
        };
        LOOKS.into_iter().zip(self.looks).filter(is_common).map(|(look, _)| look).collect()
    }
}
