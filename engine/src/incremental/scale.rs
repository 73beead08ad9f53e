//! The values of an incremental column as whole numbers: nanoseconds for times, units of the last digit for numbers.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{Decimal128Type, Field};
use hakobu_connectors::options::parse_duration;
use hakobu_sql::cast::instants::Instants;
use hakobu_sql::kernel::as_primitive;
use hakobu_sql::number::{Number, print_decimal};
use hakobu_sql::time::{DAY, Instant, Zone, read_spelled};
use hakobu_sql::{Error, Kernel, Result, Type, cast, types};

use crate::state::Position;

const NANOS: i128 = 1_000_000_000;
/// Leaves 20 digits before the point, which any whole number of 64 bits fits in.
const DECIMALS: u8 = 18;
const USUAL_LOOKBACK: &str = "10m";

#[derive(Clone)]
pub struct Scale {
    pub is_time: bool,
    /// The most that a stored time may have been truncated by, in nanoseconds.
    pub resolution: i128,
    convert: Kernel,
    zone: Zone,
}

fn of_instant(instant: Instant) -> i128 {
    i128::from(instant.seconds) * NANOS + i128::from(instant.nanos)
}

impl Scale {
    /// Text is taken to hold times, as it often does in SQLite.
    pub fn new(field: &Field, zone: &Zone) -> Result<Self> {
        let output = match Type::nearest(field) {
            Type::String | Type::Date => Type::Timestamp,
            time if time.is_time() => time,
            number if number.is_number() => Type::Decimal { precision: 38, scale: DECIMALS },
            _ => {
                return Err(Error::invalid(format!(
                    "`{}` is a {}, but an incremental column must be a time or a number",
                    field.name(),
                    types::describe(field)
                )));
            }
        };
        let may_be_date = matches!(Type::nearest(field), Type::String | Type::Date);
        Ok(Self {
            is_time: output.is_time(),
            resolution: if may_be_date { i128::from(DAY) * NANOS } else { NANOS },
            convert: cast::kernel(field, output, &cast::Options::in_zone(zone))?,
            zone: zone.clone(),
        })
    }

    /// `None` for a null, and for a value that is no time.
    pub fn values(&self, column: &ArrayRef) -> Result<Vec<Option<i128>>> {
        let column = self.convert.apply(column)?.values;
        if !self.is_time {
            return Ok(as_primitive::<Decimal128Type>(&column)?.iter().collect());
        }
        let times = Instants::new(&column, &self.zone)?;
        Ok((0..column.len()).map(|row| column.is_valid(row).then(|| of_instant(times.instant(row)))).collect())
    }

    pub fn read(&self, text: &str) -> Option<i128> {
        if self.is_time {
            Some(of_instant(read_spelled(text, &self.zone).ok()??.instant(&self.zone)))
        } else {
            Number::read(text, None).ok()??.scaled(DECIMALS)
        }
    }

    pub fn print(&self, value: i128) -> String {
        if self.is_time {
            return Instant { seconds: value.div_euclid(NANOS) as i64, nanos: value.rem_euclid(NANOS) as u32 }
                .to_text(&Zone::utc());
        }
        let mut digits = Vec::new();
        print_decimal(value, DECIMALS, &mut digits);
        String::from_utf8_lossy(&digits).trim_end_matches('0').trim_end_matches('.').to_owned()
    }

    pub fn lookback(&self, text: Option<&str>) -> Result<i128> {
        let lookback = match text {
            Some("0") => Some(0),
            _ if self.is_time => parse_duration(text.unwrap_or(USUAL_LOOKBACK)).map(|length| length.as_nanos() as i128),
            _ => self.read(text.unwrap_or("0")).filter(|amount| *amount >= 0),
        };
        let example =
            if self.is_time { "a length of time, such as 10m, 2h or 1d" } else { "a number, as the column is" };
        lookback.ok_or_else(|| Error::invalid(format!("`lookback` must be {example}")).about("lookback"))
    }

    /// The position never moves past this. One row dated in the future would otherwise hide all rows until then.
    pub fn ceiling(&self, started: Instant) -> i128 {
        if self.is_time { of_instant(started.max(Instant::now())) } else { i128::MAX }
    }
}

/// The position from which the next run reads the rows whose `column` is `value` or more.
pub fn position_at(column: &str, value: &str, zone: &Zone) -> Result<Position> {
    let is_number = Number::read(value, None).is_ok();
    let scale = Scale::new(&if is_number { Type::Long } else { Type::Timestamp }.field(column), zone)?;
    let value = scale
        .read(value)
        .map(|value| scale.print(value))
        .ok_or_else(|| Error::invalid("the position must be a number, or a time such as 2026-03-09T00:00:00+09:00"))?;
    Ok(Position {
        column: Some(column.to_owned()),
        value: Some(value.clone()),
        floor: Some(value),
        ..Position::default()
    })
}
