//! Only its style tells whether a cell's number is a date.

use std::collections::HashMap;

use hakobu_sql::Result;

use super::xml::Part;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    Number,
    /// A date, with or without a time of day.
    Time,
    /// A time of day alone.
    Clock,
    Duration,
}

/// How each style shows a number.
pub fn read(mut part: Part) -> Result<Vec<Shown>> {
    let (mut own_formats, mut styles) = (HashMap::new(), Vec::new());
    while let Some(child) = part.enter()? {
        match child.name() {
            "numFmts" => {
                for format in part.all("numFmt")? {
                    own_formats.insert(format.text("numFmtId")?, of_code(&format.text("formatCode")?));
                }
            }
            "cellXfs" => styles = part.all("xf")?,
            _ => part.leave()?,
        }
    }
    part.finish()?;
    let shown = |id: String| own_formats.get(&id).copied().unwrap_or_else(|| of_built_in(&id));
    styles.iter().map(|style| style.text("numFmtId").map(shown)).collect()
}

/// Those from 27 to 36 and from 50 on are East Asian.
fn of_built_in(id: &str) -> Shown {
    match id.parse() {
        Ok(18..=21 | 32 | 33 | 45 | 47) => Shown::Clock,
        Ok(14..=22 | 27..=36 | 50..=58) => Shown::Time,
        Ok(46) => Shown::Duration,
        _ => Shown::Number,
    }
}

/// By the first section of a format such as `[$-411]ggge"年"m"月";@`.
pub fn of_code(code: &str) -> Shown {
    let (code, mut symbols) = (code.to_lowercase(), String::new());
    let mut rest = code.as_str();
    while let Some(first) = rest.chars().next().filter(|first| *first != ';') {
        let after = &rest[first.len_utf8()..];
        rest = match first {
            '"' => after.split_once('"').unwrap_or_default().1,
            '\\' | '_' | '*' => &after[after.ceil_char_boundary(1)..],
            '[' => {
                let (inside, rest) = after.split_once(']').unwrap_or_default();
                if !inside.is_empty() && ['h', 'm', 's'].iter().any(|unit| inside.chars().all(|one| one == *unit)) {
                    return Shown::Duration;
                }
                rest
            }
            _ => {
                symbols.push(first);
                after
            }
        };
    }
    let has_any = |parts: &[&str]| parts.iter().any(|part| symbols.contains(part));
    // Beside places for digits, letters may be a unit or an exponent, as in `0.0 kg`. But `0e` starts an era's year.
    let (places, first_letter) = (['0', '#', '?'], symbols.find(char::is_alphabetic));
    let is_era = symbols.strip_prefix("0e").is_some_and(|rest| !rest.starts_with(['0', '#', '+', '-']));
    let has_other_letters = symbols.contains(|one: char| one.is_ascii_alphabetic() && !"ymdhsegbap".contains(one));
    let is_number =
        symbols.find(places).is_some_and(|place| has_other_letters || Some(place) < first_letter && !is_era)
            || has_any(&["general", "standard", "boolean"])
            || symbols.strip_prefix("g/").is_some_and(|name| name.starts_with(|first: char| !first.is_ascii()));
    let is_time = symbols.contains(['y', 'm', 'd', 'h', 's', 'e', 'g', 'b']) || has_any(&["aaa", "a/p"]);
    match is_time && !is_number {
        true if symbols.contains(['h', 's']) && !symbols.contains(['y', 'd', 'e', 'g', 'b']) => Shown::Clock,
        true => Shown::Time,
        false => Shown::Number,
    }
}
