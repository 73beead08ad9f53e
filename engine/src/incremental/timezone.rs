//! Detects a change of `timezone` between runs, which moves the instants of values that have no zone.

use arrow::datatypes::Field;
use hakobu_connectors::source::CursorProperties;
use hakobu_sql::time::{Instant, Zone, read_spelled};
use hakobu_sql::{Error, Result, Type};

use crate::state::Position;

/// The zone in which a run reads its source's times.
pub struct CursorTimezone {
    pub zone: Zone,
    /// Whether the instants of the cursor's own values depend on `zone`.
    affects_cursor: bool,
}

impl CursorTimezone {
    pub fn new(field: &Field, properties: &CursorProperties, pipeline_zone: &Zone) -> Self {
        // The engine converts dates and text to instants, and the source converts its timestamps.
        if matches!(Type::nearest(field), Type::String | Type::Date) {
            return Self { zone: pipeline_zone.clone(), affects_cursor: true };
        }
        let zone = properties.timezone.as_ref().unwrap_or(pipeline_zone).clone();
        Self { zone, affects_cursor: properties.is_zoneless }
    }

    /// Returns whether `position` was saved in another zone.
    pub fn differs_from(&self, position: &Position) -> bool {
        position.timezone.as_deref().is_some_and(|saved_name| saved_name != self.zone.name())
    }

    /// Fails if the values of the column `cursor_name` are other instants now than when `position` was saved.
    pub fn check_position(&self, position: &Position, cursor_name: &str, sink_appends: bool) -> Result<()> {
        if !self.affects_cursor || !self.differs_from(position) || position.value.is_none() {
            return Ok(());
        }

        let saved_name = position.timezone.as_deref().unwrap_or_default();
        let (scope, option) = match self.convert_floor(position, &Zone::named(saved_name)?) {
            Some([saved_floor, floor]) => {
                (format!(" with `{cursor_name}` from {saved_floor} on"), format!("--set {floor}"))
            }
            None => (String::new(), "--reset".to_owned()),
        };
        let deletion = if sink_appends { format!("delete the sink's rows{scope}, then ") } else { String::new() };
        Err(Error::failed(format!(
            "the position was saved with `timezone` {saved_name}, which is now {}. `{cursor_name}` has no zone, so rows \
            could be lost or doubled. Restore `timezone`, or {deletion}run `hakobu state FILE {option}`",
            self.zone.name()
        )))
    }

    /// Returns the floor of `position` in `saved_zone`, and the same local time in the current zone.
    fn convert_floor(&self, position: &Position, saved_zone: &Zone) -> Option<[String; 2]> {
        let saved_floor = read_spelled(position.floor.as_deref()?, saved_zone).ok()??.instant(saved_zone);
        let local_seconds = saved_zone.local(saved_floor);
        let seconds = local_seconds - i64::from(self.zone.offset_of_local(local_seconds));
        Some([saved_floor.to_text(saved_zone), Instant { seconds, nanos: saved_floor.nanos }.to_text(&self.zone)])
    }
}
