//! The text of a first pipeline, with comments that help to finish it.

use std::collections::HashSet;

use hakobu_engine::connectors::stored::fingerprint;
use hakobu_engine::guess::{Guess, GuessedColumn, Look};
use hakobu_engine::sql::{Type, types};
use serde_json::{Value, json};

use crate::yaml::{block, comment, flow, scalar, verbatim};

/// Starts the comment by which `--refresh` tells a new column from one that the user removed.
pub const SEEN: &str = "# For `hakobu init --refresh`, the columns seen so far:";

pub struct Draft<'a> {
    pub source: Value,
    pub guess: &'a Guess,
    pub timezone: Option<&'a str>,
    pub name: &'a str,
}

pub fn mark(name: &str) -> String {
    fingerprint(&[&name.to_lowercase()])[..6].to_owned()
}

/// Returns the output name of each column. A name that repeats but for letter case gets a number.
pub fn list_distinct_names(columns: &[GuessedColumn]) -> Vec<String> {
    let mut taken = HashSet::new();
    let choose_name = |column: &GuessedColumn| {
        let own = column.field.name();
        std::iter::once(own.clone())
            .chain((2..).map(|number| format!("{own}_{number}")))
            .find(|name| !name.is_empty() && taken.insert(name.to_lowercase()))
            .unwrap_or_default()
    };
    columns.iter().map(choose_name).collect()
}

/// The entries of a `columns` step.
pub fn entries(columns: &[GuessedColumn]) -> Vec<Value> {
    let entry = |(column, name): (&GuessedColumn, String)| {
        let own = column.field.name();
        let (from, kind) = ((name != *own).then(|| verbatim(own)), column.cast.or(Type::of(&column.field)));
        json!({"name": verbatim(&name), "from": from, "type": kind.map(|kind| kind.to_string())})
    };
    columns.iter().zip(list_distinct_names(columns)).map(entry).collect()
}

/// What to say beside a column.
pub fn remark(column: &GuessedColumn) -> Option<String> {
    let hint = |look: &Look| match look {
        Look::Email => "looks like an e-mail address: mask it?",
        Look::Phone => "looks like a phone number: mask it?",
        Look::Json => "holds JSON: expand it?",
        Look::Code => "stays text, to keep its leading zeros",
        Look::DayOrMonthFirst => "looks like a date: set `type: date` and a `format`, \"%d/%m/%Y\" or \"%m/%d/%Y\"",
        Look::HalfOrFullWidth => "has half-width kana or full-width letters: normalize it?",
        Look::DecimalComma => "looks like a number with a decimal comma: set a `type`, and `decimal_mark: \",\"`",
        Look::PointOrThousands => "stays text, since its point may separate thousands: set a `type` and `decimal_mark`",
        Look::AmbiguousNumber => "stays text, since a number type would make values like 1.1 and 1.10 equal",
        Look::LocalTime => "names no zone, so it is read in `timezone`",
    };
    let passes =
        Type::of(&column.field).is_none().then(|| format!("a {}, passed on as it is", types::describe(&column.field)));
    column.looks.first().map(hint).map(str::to_owned).or(passes).map(|text| comment(&text))
}

fn suggested_step(column: &GuessedColumn) -> Option<String> {
    let name = scalar(&verbatim(column.field.name()));
    Some(match column.looks.first()? {
        Look::Email => format!("mask: {{column: {name}, type: email}}"),
        Look::Phone => format!("mask: {{column: {name}, type: substring, end: -4}}"),
        Look::Json => format!("expand_json: {{column: {name}, fields: [{{name: NAME, path: $.KEY}}]}}"),
        Look::HalfOrFullWidth => format!("normalize: {{column: {name}}}"),
        _ => return None,
    })
}

impl Draft<'_> {
    pub fn text(&self) -> String {
        let columns = &self.guess.columns;
        let mut lines = vec!["# Edit this, look at it with `hakobu preview FILE`, then `hakobu run FILE`.".to_owned()];
        lines.push(match self.timezone {
            Some(zone) => format!("timezone: {}", scalar(zone)),
            None => "timezone: UTC  # of times that name no zone; for Japan, Asia/Tokyo".to_owned(),
        });
        lines.extend(block(&json!({"source": self.source})));
        lines.extend(
            self.guess
                .encoding
                .map(|_| "  # The encoding is a guess. Check the text with `hakobu preview`.".to_owned()),
        );
        lines.push("steps:".to_owned());
        lines.extend((!columns.is_empty()).then(|| "  - columns:".to_owned()));
        for (entry, column) in entries(columns).iter().zip(columns) {
            lines.push(
                [format!("      - {}", flow(entry))].into_iter().chain(remark(column)).collect::<Vec<_>>().join("  "),
            );
        }
        lines.extend(columns.iter().filter_map(suggested_step).map(|step| format!("  # - {step}")));
        lines.extend(block(&json!({"sink": {"file": {"path": format!("out/{}.parquet", self.name)}}})));
        if let Some(bad_row) = &self.guess.bad_row {
            lines.push(comment(&format!("Some rows cannot be read. The first is {}", bad_row.clone().without_data())));
            lines.push("# bad_rows: {max: 100, path: rejects.jsonl}".to_owned());
        }
        lines.push(format!(
            "{SEEN} {}\n",
            columns.iter().map(|column| mark(column.field.name())).collect::<Vec<_>>().join(" ")
        ));
        lines.join("\n")
    }
}
