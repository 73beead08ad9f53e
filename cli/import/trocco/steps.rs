//! TROCCO's filters as steps. It does not document their order, so they go in the order of its settings page.

use serde_json::{Value, json};

use super::{Job, java, read_zone_or_utc};
use crate::import::Misread;
use crate::import::attributes::Attribute;

const OPERATORS: [(&str, &str); 6] = [
    ("greater", ">"),
    ("greater_equal", ">="),
    ("less", "<"),
    ("less_equal", "<="),
    ("equal", "=="),
    ("not_equal", "!="),
];
const UNIX_TIME_KINDS: [&str; 4] =
    ["unixtime_to_timestamp", "unixtime_to_string", "timestamp_to_unixtime", "string_to_unixtime"];

impl Job<'_> {
    pub(super) fn build_filter_steps(&mut self) -> Result<Vec<Value>, Misread> {
        let definition = self.definition.clone();
        let list_filters = |key: &str| definition.get(key).list_objects();

        let mut steps = self.build_column_steps()?;
        for filter in list_filters("filter_rows") {
            steps.extend(self.build_row_filter(&filter)?);
        }
        for filter in list_filters("filter_masks") {
            steps.extend(self.build_mask(&filter)?);
        }
        for filter in list_filters("filter_add_time") {
            steps.push(self.build_add_time(&filter)?);
        }
        for filter in list_filters("filter_gsub") {
            steps.push(self.build_replace(&filter)?);
        }
        for filter in list_filters("filter_string_transforms") {
            filter.get("type").read_choice(&["normalize_nfkc"]);
            steps.push(json!({"normalize": {"column": self.variables.require_template(&filter.get("column_name"))?}}));
        }
        for filter in list_filters("filter_hashes") {
            steps.push(json!({"hash": {"column": self.variables.require_template(&filter.get("name"))?}}));
        }
        for filter in list_filters("filter_unixtime_conversions") {
            steps.extend(self.build_unix_time(&filter)?);
        }
        Ok(steps)
    }

    fn read_pattern(&mut self, attribute: &Attribute) -> Value {
        let java_pattern = attribute.read_text().unwrap_or_default();
        match java::pattern(&java_pattern) {
            Some(pattern) => json!(self.variables.translate_text(&pattern, attribute)),
            None => self.diagnostics.placeholder(format!("the Java pattern {java_pattern}")),
        }
    }

    fn build_row_filter(&mut self, filter: &Attribute) -> Result<Option<Value>, Misread> {
        let mut conditions = Vec::new();
        for condition in filter.get("filter_row_conditions").list_objects() {
            conditions.push(self.build_condition(&condition)?);
        }

        let junction = filter.get("condition").translate(&[("and", "all"), ("or", "any")]).unwrap_or("all");
        Ok((!conditions.is_empty()).then(|| json!({"filter": {junction: conditions}})))
    }

    fn build_condition(&mut self, condition: &Attribute) -> Result<Value, Misread> {
        let column = self.variables.require_template(&condition.get("column"))?;
        let trocco_operator = condition.get("operator").require_text()?.to_lowercase().replace(' ', "_");
        let symbol = OPERATORS.iter().find(|(name, _)| *name == trocco_operator).map(|(_, symbol)| *symbol);
        let operator = symbol.unwrap_or(&trocco_operator);

        let argument = condition.get("argument");
        let value = match operator {
            "regexp" => self.read_pattern(&argument),
            ">" | ">=" | "<" | "<=" | "==" | "!=" | "start_with" | "end_with" | "include" => {
                json!(self.variables.read_template(&argument).unwrap_or_default())
            }
            "is_null" | "is_not_null" => {
                argument.consume();
                Value::Null
            }
            _ => return Ok(self.diagnostics.placeholder(format!("the operator {operator} on `{column}`"))),
        };
        Ok(json!({"column": column, "op": operator, "value": value}))
    }

    /// Returns `None` for an unknown type, whose attributes then become placeholders.
    fn build_mask(&mut self, filter: &Attribute) -> Result<Option<Value>, Misread> {
        let Some(mask_type) = filter.get("mask_type").read_choice(&["all", "email", "regex", "substring"]) else {
            return Ok(None);
        };

        let mut mask = json!({"column": self.variables.require_template(&filter.get("name"))?, "type": mask_type});
        if mask_type == "substring" {
            mask["start"] = json!(filter.get("start_index").read_integer());
            mask["end"] = json!(filter.get("end_index").read_integer());
        } else {
            filter.ignore_members(&["start_index", "end_index"]);
        }
        if mask_type == "regex" {
            mask["pattern"] = self.read_pattern(&filter.get("pattern"));
            filter.get("length").read_choice(&["0", "1"]);
        } else {
            filter.ignore_members(&["pattern"]);
            mask["length"] = json!(filter.get("length").read_integer().filter(|length| *length != 0));
        }
        Ok(Some(json!({"mask": mask})))
    }

    fn build_add_time(&self, filter: &Attribute) -> Result<Value, Misread> {
        let name = self.variables.require_template(&filter.get("column_name"))?;
        if filter.get("type").read_choice(&["timestamp", "string"]) != Some("string") {
            filter.ignore_members(&["timestamp_format", "time_zone"]);
            return Ok(json!({"add_time": {"name": name}}));
        }

        let format = self.variables.read_template(&filter.get("timestamp_format"));
        Ok(json!({"add_time": {
            "name": name,
            "type": "string",
            "format": format.as_deref().unwrap_or("%Y-%m-%d %H:%M:%S.%N %Z"),
            "timezone": read_zone_or_utc(&filter.get("time_zone")),
        }}))
    }

    fn build_replace(&mut self, filter: &Attribute) -> Result<Value, Misread> {
        let column = self.variables.require_template(&filter.get("column_name"))?;
        let pattern = self.read_pattern(&filter.get("pattern"));
        let attribute = filter.get("to");
        let replacement = java::replacement(&attribute.read_text().unwrap_or_default());
        let replacement = self.variables.translate_text(&replacement, &attribute);
        Ok(json!({"replace": {"column": column, "pattern": pattern, "with": replacement}}))
    }

    /// Returns `None` for an unknown kind, whose attributes then become placeholders.
    fn build_unix_time(&self, filter: &Attribute) -> Result<Option<Value>, Misread> {
        let Some(kind) = filter.get("kind").read_choice(&UNIX_TIME_KINDS) else { return Ok(None) };

        let mut step = json!({
            "column": self.variables.require_template(&filter.get("column_name"))?,
            "to": kind.strip_prefix("unixtime_to_").unwrap_or("unix"),
            "unit": filter.get("unixtime_unit").read_choice(&["second", "millisecond", "microsecond", "nanosecond"]),
        });
        if kind.contains("string") {
            step["format"] = json!(self.variables.read_template(&filter.get("datetime_format")));
            step["timezone"] = json!(read_zone_or_utc(&filter.get("datetime_timezone")));
        } else {
            filter.ignore_members(&["datetime_format", "datetime_timezone"]);
        }
        Ok(Some(json!({"unix_time": step})))
    }
}
