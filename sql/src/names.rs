//! Finding a column by name, and suggesting one when that fails.

use std::collections::HashMap;

use arrow::datatypes::Schema;

use crate::{Error, ErrorKind, Result};

const MOST_LISTED: usize = 30;

/// The position of the exact name, else of the one name that differs only in letter case.
pub fn position<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str> + Clone) -> Option<usize> {
    names.clone().into_iter().position(|name| name == wanted).or_else(|| {
        let folded = wanted.to_lowercase();
        let mut alike = names.into_iter().enumerate().filter(|(_, name)| name.to_lowercase() == folded);
        let (index, _) = alike.next()?;
        alike.next().is_none().then_some(index)
    })
}

pub fn of(schema: &Schema) -> impl Iterator<Item = &str> + Clone {
    schema.fields().iter().map(|field| field.name().as_str())
}

/// The position of a column, or an error that suggests the nearest name.
pub fn column(schema: &Schema, wanted: &str) -> Result<usize> {
    position(wanted, of(schema)).ok_or_else(|| unknown_column(wanted, of(schema)))
}

pub fn unknown_column<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> Error {
    let message = format!("there is no column `{wanted}`{}", suggestion(wanted, names.clone()));
    // A file that lacks its header line has cell values for names.
    Error::new(ErrorKind::UnknownColumn, message).about(wanted).with_data(format!("the columns are {}", list(names)))
}

/// `. Did you mean …?`, or nothing if no name is near.
pub fn suggestion<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    nearest(wanted, names).map(|name| format!(". Did you mean `{name}`?")).unwrap_or_default()
}

pub fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |name: &str| name.chars().take(200).collect::<String>().to_lowercase().replace(['_', '-', ' '], "");
    let wanted = fold(wanted);
    let allowed = wanted.chars().count().div_ceil(3);
    let distance = |name: &str| {
        let name = fold(name);
        let abbreviated = wanted.len() >= 3 && name.starts_with(&wanted);
        let edits = strsim::damerau_levenshtein(&wanted, &name);
        if abbreviated { edits.min(allowed) } else { edits }
    };
    let (name, edits) = names.into_iter().map(|name| (name, distance(name))).min_by_key(|(_, edits)| *edits)?;
    (edits <= allowed && edits < wanted.chars().count()).then_some(name)
}

/// Names in backticks, cut short if there are many.
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(MOST_LISTED).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The positions of the first two names that are the same but for letter case.
pub fn first_collision<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<(usize, usize)> {
    let mut seen = HashMap::new();
    names.into_iter().enumerate().find_map(|(index, name)| Some((seen.insert(name.to_lowercase(), index)?, index)))
}
