//! LabKey's `sourceFilters` as the conditions of a `filter` step.

use serde_json::{Value, json};

use crate::import::attributes::Attribute;
use crate::import::{Diagnostics, Misread};
use crate::yaml::verbatim;

/// Returns the condition, or a placeholder for an operator that has no counterpart.
pub fn build_condition(filter: &Attribute, diagnostics: &mut Diagnostics) -> Result<Value, Misread> {
    let column = verbatim(&filter.get("@column").require_text()?);
    let operator = filter.get("@operator").require_text()?;
    let value = filter.get("@value").read_text().unwrap_or_default();

    let build_comparison = |op: &str, value: &str| json!({"column": column, "op": op, "value": verbatim(value)});
    let build_null_test = |op: &str| json!({"column": column, "op": op});
    let build_list = |op: &str, blank_op: &str| -> Value {
        let items = value.split(';');
        items.map(|item| if item.is_empty() { build_null_test(blank_op) } else { build_comparison(op, item) }).collect()
    };

    Ok(match (operator.as_str(), value.split_once(',')) {
        ("eq", _) => build_comparison("==", &value),
        ("neq", _) => json!({"all": [build_null_test("is_not_null"), build_comparison("!=", &value)]}),
        ("neqornull", _) => build_comparison("!=", &value),
        ("gt", _) => build_comparison(">", &value),
        ("gte", _) => build_comparison(">=", &value),
        ("lt", _) => build_comparison("<", &value),
        ("lte", _) => build_comparison("<=", &value),
        ("isblank", _) => build_null_test("is_null"),
        ("isnonblank", _) => build_null_test("is_not_null"),
        ("in", _) => json!({"any": build_list("==", "is_null")}),
        ("notin", _) => json!({"all": build_list("!=", "is_not_null")}),
        ("between", Some((min, max))) => json!({"all": [build_comparison(">=", min), build_comparison("<=", max)]}),
        // LabKey's text searches ignore letter case.
        ("contains", _) => build_comparison("regexp", &format!("(?i){}", escape_pattern(&value))),
        ("startswith", _) => build_comparison("regexp", &format!("(?i)^{}", escape_pattern(&value))),
        _ => diagnostics.placeholder(format!("the source filter `{column} {operator} {value}`")),
    })
}

fn escape_pattern(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_ascii_punctuation() && !"<>_".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
