//! A field's value in one form, whether it came from the input or from the app, so that equal values compare equal.

use std::collections::HashMap;

use hakobu_sql::cast::Options;
use hakobu_sql::number::Number;
use hakobu_sql::time::{DAY, Instant, Reading as ParsedTime, Zone, print_date, read_spelled, read_time_of_day};
use hakobu_sql::{Reason, names};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::form::{Field, Kind, LONGEST_UNIQUE};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cell {
    /// The input has no value.
    #[serde(rename = "n")]
    Null,
    #[serde(rename = "t")]
    Text(String),
    #[serde(rename = "l")]
    List(Vec<String>),
    /// Each row has a cell for each of the table's fields. `None` is a field that the input does not name, or
    /// that the app's reply left out.
    #[serde(rename = "r")]
    Table(Vec<Vec<Option<Cell>>>),
}

impl Cell {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Table(rows) => rows.is_empty(),
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text.as_str()).filter(|text| !text.is_empty()) } else { None }
    }

    /// Returns the rows of a table, and no rows for any other cell.
    pub fn table_rows(&self) -> &[Vec<Option<Cell>>] {
        if let Self::Table(rows) = self { rows } else { &[] }
    }
}

/// How one column's text is read.
#[derive(Clone)]
pub struct Reading {
    pub options: Options,
    pub separator: String,
    /// Whether text with a UTC offset is converted to `options.zone` for a DATE or TIME field.
    pub converts_offsets: bool,
}

impl Reading {
    /// Parses a date and time into the wall-clock time that a DATE or TIME field stores.
    fn parse_local_time(&self, text: &str) -> Result<Option<ParsedTime>, Reason> {
        let zone = &self.options.zone;
        let Some(parsed) = read_spelled(text, zone)? else { return Ok(None) };
        if parsed.offset.is_none() || !self.converts_offsets {
            return Ok(Some(parsed));
        }

        let local = zone.local(parsed.instant(zone).in_range()?);
        Ok(Some(ParsedTime { local, offset: None, ..parsed }))
    }
}

/// What reading values has had to do, for a note.
#[derive(Default)]
pub struct Remarks {
    pub dropped_seconds: bool,
}

/// A JSON string's own text, `None` for null, and any other value as it is written.
fn raw_text(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
}

fn minute_text(instant: Instant) -> String {
    Instant { seconds: instant.seconds - instant.seconds.rem_euclid(60), nanos: 0 }.to_text(&Zone::utc())
}

impl Field {
    /// Reads and checks a value of the input. Anything that kintone would refuse, round or blank is a fault.
    pub fn read(&self, text: &str, reading: &Reading, remarks: &mut Remarks) -> Result<Cell, Reason> {
        let zone = &reading.options.zone;
        let text = match self.kind {
            Kind::Choices | Kind::Entities => return self.read_list(text, &reading.separator),
            Kind::Table => return self.read_table(text, reading, remarks),
            Kind::Id => hakobu_sql::number::read_long(text, None)?
                .map(|id| if id > 0 { Ok(id.to_string()) } else { Err("not a record's id") })
                .transpose()?,
            Kind::Number => Number::read(text, reading.options.decimal_mark)?
                .map(|number| self.check_number(&number))
                .transpose()?,
            Kind::Choice if text.trim().is_empty() => None,
            Kind::Choice => Some(self.option(text)?),
            Kind::Date => reading.parse_local_time(text)?.map(|parsed| parsed.date()).transpose()?.map(|days| {
                let mut date = Vec::new();
                print_date(days.into(), &mut date);
                String::from_utf8_lossy(&date).into_owned()
            }),
            Kind::Time => {
                let of_date = |fault| {
                    reading
                        .parse_local_time(text)
                        .ok()
                        .flatten()
                        .filter(|_| text.contains([':', '時']))
                        .map(|at| Some((at.local.rem_euclid(DAY), at.nanos)))
                        .ok_or(fault)
                };
                read_time_of_day(text).or_else(of_date)?.map(|(seconds, nanos)| {
                    remarks.dropped_seconds |= seconds % 60 != 0 || nanos != 0;
                    format!("{:02}:{:02}", seconds / 3600, seconds / 60 % 60)
                })
            }
            Kind::DateTime => {
                read_spelled(text, zone)?.map(|reading| reading.instant(zone).in_range()).transpose()?.map(|instant| {
                    remarks.dropped_seconds |= instant.seconds % 60 != 0 || instant.nanos != 0;
                    minute_text(instant)
                })
            }
            _ => Some(self.check_length(text)?.to_owned()),
        };
        Ok(text.map_or(Cell::Null, Cell::Text))
    }

    fn check_length<'a>(&self, text: &'a str) -> Result<&'a str, Reason> {
        let (length, most) =
            (text.chars().count(), self.lengths.1.into_iter().chain(self.is_unique.then_some(LONGEST_UNIQUE)).min());
        match (self.lengths.0, most) {
            (Some(least), _) if length < least && length > 0 => {
                Err(format!("shorter than the field's {least} characters").into())
            }
            (_, Some(most)) if length > most => Err(format!("longer than the field's {most} characters").into()),
            _ => Ok(text),
        }
    }

    fn check_number(&self, number: &Number) -> Result<String, Reason> {
        let (digits, decimals) = self.precision;
        Err(match &self.range {
            _ if number.fraction_digits() > decimals.into() => format!("has more than the app's {decimals} decimals, so kintone would round it; round it in a step, or change the app's settings"),
            _ if number.whole_digits() > digits.saturating_sub(decimals).into() => format!("has more than the app's {} digits before the point", digits.saturating_sub(decimals)),
            (Some(least), _) if number < least => format!("is below the field's minimum of {}", least.to_plain()),
            (_, Some(most)) if number > most => format!("is above the field's maximum of {}", most.to_plain()),
            _ => return Ok(number.to_plain()),
        }
        .into())
    }

    fn option(&self, text: &str) -> Result<String, Reason> {
        let found = [text, text.trim()].into_iter().find(|text| self.options.iter().any(|option| option == text));
        found.map(str::to_owned).ok_or_else(|| {
            format!(
                "not one of the field's options, which are {}",
                names::list(self.options.iter().map(String::as_str))
            )
            .into()
        })
    }

    fn read_list(&self, text: &str, separator: &str) -> Result<Cell, Reason> {
        let code = |item: &RawValue| {
            serde_json::from_str::<HashMap<String, &RawValue>>(item.get())
                .map_or_else(|_| raw_text(item), |entity| raw_text(entity.get("code").unwrap_or(&item)))
        };
        let items: Vec<String> = match serde_json::from_str::<Vec<&RawValue>>(text) {
            Ok(items) => items.into_iter().filter_map(code).collect(),
            Err(_) if self.kind == Kind::Choices && self.option(text.trim()).is_ok() => vec![text.trim().to_owned()],
            Err(_) => text.split(separator).map(|item| item.trim().to_owned()).collect(),
        };
        let checked = items
            .into_iter()
            .filter(|item| !item.is_empty())
            .map(|item| if self.kind == Kind::Choices { self.option(&item) } else { Ok(item) });
        Ok(Cell::List(checked.collect::<Result<indexmap::IndexSet<_>, _>>()?.into_iter().collect()))
    }

    fn read_table(&self, text: &str, reading: &Reading, remarks: &mut Remarks) -> Result<Cell, Reason> {
        if text.trim().is_empty() {
            return Ok(Cell::Null);
        }
        let objects: Vec<HashMap<String, &RawValue>> = serde_json::from_str(text)
            .map_err(|_| "a table must be a JSON array of objects, such as [{\"field\": \"value\"}]")?;
        let reading = Reading { options: Options::in_zone(&reading.options.zone), ..reading.clone() };
        let mut rows = Vec::new();
        for object in objects {
            let mut row = vec![None; self.fields.len()];
            for (code, value) in object {
                let unknown = || {
                    format!(
                        "has a key that is none of the table's field codes, which are {}",
                        names::list(self.fields.iter().map(|field| field.code.as_str()))
                    )
                };
                let position = super::form::position(&self.fields, &code).ok_or_else(unknown)?;
                let field = &self.fields[position];
                if !field.is_read_only {
                    let cell = raw_text(value).map_or(Ok(Cell::Null), |text| field.read(&text, &reading, remarks));
                    row[position] =
                        Some(cell.map_err(|reason| format!("in the table's field `{}`: {reason}", field.code))?);
                }
            }
            if self.keeps_row(&row).map_err(|code| format!("the table's field `{code}` is required"))? {
                rows.push(row);
            }
        }
        Ok(Cell::Table(rows))
    }

    /// A table's row with nothing in it adds nothing. Fails with the code of a required field that is empty.
    pub fn keeps_row(&self, row: &[Option<Cell>]) -> Result<bool, &str> {
        if row.iter().flatten().all(|cell| *cell == Cell::Null) {
            return Ok(false);
        }
        let lacks = |(field, cell): &(&Field, &Option<Cell>)| {
            field.is_required && !field.is_read_only && cell.as_ref().map_or(!field.has_default, Cell::is_empty)
        };
        self.fields.iter().zip(row).find(lacks).map_or(Ok(true), |(field, _)| Err(&field.code))
    }

    /// From the `value` that kintone gives.
    pub fn stored(&self, value: &Value) -> Cell {
        let items = || value.as_array().into_iter().flatten();
        let texts = |key: &str| {
            Cell::List(items().filter_map(|item| item.as_str().or(item[key].as_str())).map(str::to_owned).collect())
        };
        match (self.kind, value.as_str().or(value["code"].as_str()).filter(|text| !text.is_empty())) {
            (Kind::Choices | Kind::Entities, _) => texts("code"),
            (Kind::Files, _) => texts("name"),
            (Kind::Table, _) => Cell::Table(
                items()
                    .map(|row| {
                        self.fields
                            .iter()
                            .map(|field| row["value"].get(&field.code).map(|cell| field.stored(&cell["value"])))
                            .collect()
                    })
                    .collect(),
            ),
            (_, None) => Cell::Null,
            (Kind::Number, Some(text)) => {
                let number = Number::read(text, None)
                    .ok()
                    .flatten()
                    .filter(|number| number.whole_digits() + number.fraction_digits() < 100);
                Cell::Text(number.map_or_else(|| text.to_owned(), |number| number.to_plain()))
            }
            (Kind::DateTime, Some(text)) => {
                let utc = Zone::utc();
                Cell::Text(
                    read_spelled(text, &utc)
                        .ok()
                        .flatten()
                        .map_or_else(|| text.to_owned(), |reading| reading.instant(&utc).to_text(&utc)),
                )
            }
            (_, Some(text)) => Cell::Text(text.to_owned()),
        }
    }

    /// Whether writing `wanted` would leave `stored` as it is.
    pub fn is_same(&self, wanted: &Cell, stored: &Cell) -> bool {
        match (wanted, stored) {
            (Cell::Table(wanted), Cell::Table(stored)) => {
                let same_cell = |(field, (wanted, stored)): (&Field, (&Option<Cell>, &Option<Cell>))| {
                    wanted.iter().zip(stored).all(|(wanted, stored)| field.is_same(wanted, stored))
                };
                wanted.len() == stored.len()
                    && wanted
                        .iter()
                        .zip(stored)
                        .all(|(wanted, stored)| self.fields.iter().zip(wanted.iter().zip(stored)).all(same_cell))
            }
            // kintone keeps choices in the form's order.
            (Cell::List(wanted), Cell::List(stored)) if self.kind == Kind::Choices => {
                wanted.len() == stored.len() && wanted.iter().all(|item| stored.contains(item))
            }
            _ if wanted.is_empty() => stored.is_empty() || self.is_radio(),
            _ => wanted == stored,
        }
    }

    /// `{"value": …}`, or `None` for a radio button without a value.
    pub fn to_request(&self, cell: &Cell) -> Option<Value> {
        let value = match (cell, self.kind) {
            (Cell::Text(text), _) => json!(text),
            (Cell::List(items), Kind::Entities) => items.iter().map(|code| json!({"code": code})).collect(),
            (Cell::List(items), _) => json!(items),
            (Cell::Table(rows), _) => {
                let member = |(field, cell): (&Field, &Option<Cell>)| {
                    Some((field.code.clone(), field.to_request(cell.as_ref()?)?))
                };
                rows.iter()
                    .map(|row| json!({"value": self.fields.iter().zip(row).filter_map(member).collect::<Value>()}))
                    .collect()
            }
            (Cell::Null, _) if self.is_radio() => return None,
            (Cell::Null, Kind::Date | Kind::Time) => Value::Null,
            (Cell::Null, Kind::Choices | Kind::Entities | Kind::Table) => json!([]),
            (Cell::Null, _) => json!(""),
        };
        Some(json!({"value": value}))
    }

    /// Whether writing `cell` sets a lookup field.
    pub fn looks_up(&self, cell: &Cell) -> bool {
        match cell {
            Cell::Table(rows) => rows.iter().any(|row| {
                self.fields.iter().zip(row).any(|(field, cell)| cell.as_ref().is_some_and(|cell| field.looks_up(cell)))
            }),
            other => self.is_lookup && !other.is_empty(),
        }
    }
}
