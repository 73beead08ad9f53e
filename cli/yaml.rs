//! Writing pipeline files.

use serde_json::Value;

/// Text that must come through as it is, with no variable filled into it.
pub fn verbatim(text: &str) -> String {
    let starts_name = |rest: &str| rest.starts_with(|first: char| first.is_alphabetic() || first == '_');
    let is_variable = |rest: &str| {
        starts_name(rest)
            && rest
                .trim_start_matches(|character: char| character.is_alphanumeric() || "_.-".contains(character))
                .starts_with('}')
    };
    let mut parts = text.split("${");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, rest| format!("{text}{}{rest}", if is_variable(rest) { "$${" } else { "${" }))
}

/// Bare where every YAML reader would take it for text, and else in double quotes.
pub fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && text.chars().all(|character| character.is_alphanumeric() || "_-./".contains(character));
    let is_keyword =
        ["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&text.to_lowercase().as_str());
    if is_word && !is_keyword {
        return text.to_owned();
    }
    let escape = |character: char| match character {
        '\u{7F}'..='\u{9F}' | '\u{2028}' | '\u{2029}' | '\u{FEFF}' => format!("\\u{:04x}", u32::from(character)),
        other => other.to_string(),
    };
    Value::from(text).to_string().chars().map(escape).collect()
}

/// On one line. Members that are null are left out.
pub fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(_) => format!(
            "{{{}}}",
            members(value)
                .map(|(key, value)| format!("{}: {}", scalar(key), flow(value)))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        other => other.to_string(),
    }
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
}

/// The lines of a map. What fits on a line below the top stays on it.
pub fn block(map: &Value) -> Vec<String> {
    lines(map, true)
}

fn lines(value: &Value, is_top: bool) -> Vec<String> {
    const LINE: usize = 90;
    let fits = |value: &Value| !value.is_array() && !value.is_object() || flow(value).len() <= LINE;
    let indented =
        |value: &Value, is_top| lines(value, is_top).into_iter().map(|line| format!("  {line}")).collect::<Vec<_>>();
    let mut out = Vec::new();
    for item in value.as_array().into_iter().flatten() {
        let is_kind = members(item).count() == 1 || members(item).any(|(key, _)| key == "source");
        let own = if fits(item) && !is_kind {
            vec![format!("  {}", flow(item))]
        } else {
            indented(item, members(item).count() > 1 && is_kind)
        };
        out.extend(
            own.into_iter().enumerate().map(|(index, line)| if index == 0 { format!("-{}", &line[1..]) } else { line }),
        );
    }
    for (key, value) in members(value) {
        if fits(value) && !(is_top && matches!(key.as_str(), "source" | "steps" | "sink" | "transfers")) {
            out.push(format!("{}: {}", scalar(key), flow(value)));
        } else {
            out.push(format!("{}:", scalar(key)));
            out.extend(indented(value, false));
        }
    }
    out
}

/// `text` as a comment, whatever line breaks it holds.
pub fn comment(text: &str) -> String {
    format!("# {}", crate::terminal::printable(text).replace(['\u{2028}', '\u{2029}'], " "))
}
