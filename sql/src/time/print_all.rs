//! Printing a column of dates or times: by a layout where that can be done, and else one by one.

use std::sync::LazyLock;

use arrow::array::Array;

use super::calendar::{clock_parts, day_and_time};
use super::layout::{LONGEST, Layout};
use super::print::{fraction_text, offset_text};
use super::{DAY, Format, Instant, Zone, print_date, print_rfc3339};
use crate::cpu::widened;
use crate::kernel::{SLOTS, map_to_slots, map_to_text};
use crate::text::{Span, WINDOW};
use crate::{Checked, Reason, Result};

impl Layout {
    /// `finish` may add to each row's text. The rows that it or the layout refuses go to `otherwise`.
    #[inline(always)]
    fn print_all<const N: usize>(
        &self,
        input: &dyn Array,
        instant: impl Fn(usize) -> Result<Instant, Reason>,
        zone: &Zone,
        finish: impl Fn(Clock, &mut [u8; N], Span) -> Option<Span>,
        otherwise: impl FnMut(usize, &mut Vec<u8>) -> Result<(), Reason>,
    ) -> Result<Checked> {
        // In short loops, so that the processor can work on several rows at once.
        widened(
            #[inline(always)]
            || {
                map_to_slots(
                    input,
                    #[inline(always)]
                    |rows| {
                        let (mut readings, mut clocks) = ([[0; 2]; SLOTS], [(0, 0); SLOTS]);
                        for (row, (reading, clock)) in rows.zip(readings.iter_mut().zip(&mut clocks)) {
                            if let Ok(Instant { seconds, nanos }) = instant(row) {
                                *clock = (nanos, zone.offset_at(seconds));
                                *reading = day_and_time(seconds.saturating_add(clock.1.into())).unwrap_or_default();
                            }
                        }
                        let mut parts = [[0; 8]; SLOTS];
                        parts.iter_mut().zip(&readings).for_each(|(parts, reading)| *parts = clock_parts(*reading));
                        (readings, parts, clocks)
                    },
                    #[inline(always)]
                    |(readings, parts, clocks), row, slot| {
                        // No day in range is number 0.
                        let text = self.print((readings[row % SLOTS][0] > 0).then_some(parts[row % SLOTS])?, slot);
                        finish(clocks[row % SLOTS], slot, text)
                    },
                    otherwise,
                )
            },
        )
    }
}

/// What a layout does not show of a time: its nanoseconds and its offset.
type Clock = (u32, i32);

/// [`print_date`] for the clock reading of each row of `input` that is not null.
#[inline]
pub(crate) fn print_all_dates(input: &dyn Array, local: impl Fn(usize) -> i64) -> Result<Checked> {
    static DATE: LazyLock<Option<Layout>> = LazyLock::new(|| Format::new("%Y-%m-%d").ok()?.layout);
    let otherwise = |row, out: &mut Vec<u8>| {
        print_date(local(row).div_euclid(DAY), out);
        Ok(())
    };
    let Some(layout) = &*DATE else { return map_to_text(input, 16, otherwise) };
    let instant = |row| Ok(Instant { seconds: local(row), nanos: 0 });
    layout.print_all::<16>(input, instant, &Zone::utc(), |_, _, text| Some(text), otherwise)
}

/// [`print_rfc3339`] for each row of `input` that is not null.
#[inline]
pub(crate) fn print_all_rfc3339(
    input: &dyn Array,
    instant: impl Fn(usize) -> Result<Instant, Reason>,
    zone: &Zone,
) -> Result<Checked> {
    static SECONDS: LazyLock<Option<Layout>> = LazyLock::new(|| Format::new("%Y-%m-%dT%H:%M:%S").ok()?.layout);
    let otherwise = |row, out: &mut Vec<u8>| instant(row).map(|instant| print_rfc3339(instant, zone, out));
    let Some(layout) = &*SECONDS else { return map_to_text(input, 32, otherwise) };
    layout.print_all::<LONGEST>(
        input,
        &instant,
        zone,
        #[inline(always)]
        |(nanos, offset), slot, text| {
            let ((fraction, digits), (zone, length)) = (fraction_text(nanos), offset_text(offset));
            let start = text.end as usize;
            slot[start..][..fraction.len()].copy_from_slice(&fraction);
            slot[start + digits..][..zone.len()].copy_from_slice(&zone);
            (offset % 60 == 0).then(|| Span::new(0, start + digits + length))
        },
        otherwise,
    )
}

impl Format {
    /// The text of an instant for each row of `input` that is not null.
    #[inline]
    pub(crate) fn print_all(
        &self,
        input: &dyn Array,
        instant: impl Fn(usize) -> Result<Instant, Reason>,
        zone: &Zone,
    ) -> Result<Checked> {
        let by_items = |row, out: &mut Vec<u8>| instant(row).map(|instant| self.print(instant, zone, out));
        let Some(layout) = &self.layout else { return map_to_text(input, 32, by_items) };
        if layout.length <= WINDOW {
            layout.print_all::<WINDOW>(input, &instant, zone, |_, _, text| Some(text), by_items)
        } else {
            layout.print_all::<LONGEST>(input, &instant, zone, |_, _, text| Some(text), by_items)
        }
    }
}
