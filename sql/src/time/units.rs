//! The year, month and so on of a time on a zone's clock, and where each of those began.

use std::sync::Arc;

use arrow::datatypes::Int64Type;

use super::calendar::{Date, iso_week, new_year, weekday};
use super::{DAY, Instant, Zone};
use crate::cast::instants::{Instants, collect};
use crate::kernel::map_to_values;
use crate::{Checked, Kernel, Type};

const HOUR: i64 = 3600;

#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    /// The day of the week, from 0 for Sunday.
    Dow,
    /// The day of the year.
    Doy,
}

impl Unit {
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Year, Self::Quarter, Self::Month, Self::Week, Self::Day, Self::Hour, Self::Dow, Self::Doy];
        all.into_iter().find(|unit| format!("{unit:?}").eq_ignore_ascii_case(name))
    }

    /// The number of the unit that each time is in. Weeks are those of ISO 8601.
    pub fn number(self, zone: &Zone) -> Kernel {
        let zone = zone.clone();
        Kernel::new(Type::Long, move |input| {
            let times = Instants::new(input, &zone)?;
            let (numbers, faults) = map_to_values::<Int64Type>(input, |row| {
                let local = times.reading(row).local;
                let date = || Date::from_days(local.div_euclid(DAY));
                Ok(Some(match self {
                    Self::Year => date().year,
                    Self::Quarter => date().month.div_ceil(3).into(),
                    Self::Month => date().month.into(),
                    Self::Week => iso_week(local.div_euclid(DAY)).1,
                    Self::Day => date().day.into(),
                    Self::Hour => local.rem_euclid(DAY) / HOUR,
                    Self::Dow => weekday(local.div_euclid(DAY)),
                    Self::Doy => local.div_euclid(DAY) - new_year(date().year) + 1,
                }))
            });
            Ok(Checked { values: Arc::new(numbers), faults })
        })
    }

    /// When the unit that each time is in began. An hour that the clock repeats counts as two.
    pub fn start(self, output: Type, zone: &Zone) -> Kernel {
        let zone = zone.clone();
        Kernel::new(output, move |input| {
            let times = Instants::new(input, &zone)?;
            collect(input, output, |row| {
                let instant = times.instant(row).in_range()?;
                let (local, offset) = (zone.local(instant), zone.offset_at(instant.seconds));
                let start = self.first_reading(local);
                let is_unchanged = matches!(self, Self::Hour) && zone.offset_at(start - i64::from(offset)) == offset;
                let offset = if is_unchanged { offset } else { zone.offset_of_local(start) };
                Ok(Some(Instant { seconds: start - i64::from(offset), nanos: 0 }))
            })
        })
    }

    #[inline]
    fn first_reading(self, local: i64) -> i64 {
        let days = local.div_euclid(DAY);
        let in_months_of = |months: u32| {
            let date = Date::from_days(days);
            Date { month: (date.month - 1) / months * months + 1, day: 1, ..date }.to_days() * DAY
        };
        match self {
            Self::Year => in_months_of(12),
            Self::Quarter => in_months_of(3),
            Self::Month => in_months_of(1),
            Self::Week => (days - (weekday(days) + 6) % 7) * DAY,
            Self::Day | Self::Dow | Self::Doy => days * DAY,
            Self::Hour => local - local.rem_euclid(HOUR),
        }
    }
}
