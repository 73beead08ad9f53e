//! The columns that an input declares, and `filter_columns`, which selects, types and expands them.

use serde_json::{Value, json};

use super::{Job, read_zone_or_utc};
use crate::import::Misread;
use crate::import::attributes::Attribute;

impl Job<'_> {
    /// Records the type of an input column, and returns its entry in a `columns` step.
    pub(super) fn declare_input_column(&mut self, column: &Attribute) -> Result<Value, Misread> {
        let name = self.variables.require_template(&column.get("name"))?;
        let data_type = column.get("type").require_text()?;
        self.input_types.insert(name.clone(), data_type.clone());
        Ok(json!({"name": name, "type": data_type}))
    }

    /// Reads the `input_option_columns` of a source whose values arrive typed. They become a step only if no
    /// `filter_columns` selects and types the columns anyway.
    pub(super) fn declare_typed_columns(&mut self, options: &Attribute) -> Result<(), Misread> {
        let mut entries = Vec::new();
        for column in options.get("input_option_columns").list_objects() {
            entries.push(self.declare_input_column(&column)?);
        }

        if !entries.is_empty() && !self.definition.get("filter_columns").is_set() {
            self.source_steps.push(json!({"columns": entries}));
        }
        Ok(())
    }

    pub(super) fn build_column_steps(&self) -> Result<Vec<Value>, Misread> {
        let mut entries = Vec::new();
        let mut steps = Vec::new();
        for column in self.definition.get("filter_columns").list_objects() {
            let name = self.variables.require_template(&column.get("name"))?;
            entries.push(self.build_column_entry(&column, &name)?);

            if column.get("json_expand_enabled").read_bool().unwrap_or(false) {
                steps.push(self.build_json_expansion(&column, &name)?);
            } else {
                column.ignore_members(&["json_expand_keep_base_column", "json_expand_columns"]);
            }
        }

        if !entries.is_empty() {
            steps.insert(0, json!({"columns": entries}));
        }
        Ok(steps)
    }

    fn build_column_entry(&self, column: &Attribute, name: &str) -> Result<Value, Misread> {
        let data_type = column.get("type").require_text()?;
        let source_name = self.variables.read_template(&column.get("src"));
        let default = self.variables.read_template(&column.get("default"));

        // A format applies only to a conversion between text and a timestamp.
        let source_type = match &source_name {
            Some(source_name) => self.input_types.get(source_name).map(String::as_str),
            None => Some("string"),
        };
        let uses_format = matches!(
            (source_type, data_type.as_str()),
            (Some("string") | None, "timestamp") | (Some("timestamp") | None, "string")
        );
        let format = self.variables.read_template(&column.get("format")).filter(|_| uses_format);

        Ok(match source_name {
            Some(source_name) => {
                let from = (source_name != name).then_some(source_name);
                json!({"name": name, "from": from, "type": data_type, "format": format, "default": default})
            }
            // Empty text is null in any other type.
            None => json!({"name": name, "value": default.unwrap_or_default(), "type": data_type, "format": format}),
        })
    }

    fn build_json_expansion(&self, column: &Attribute, name: &str) -> Result<Value, Misread> {
        let mut fields = Vec::new();
        for field in column.get("json_expand_columns").list_objects() {
            let mut entry = json!({
                "name": self.variables.require_template(&field.get("name"))?,
                "path": self.variables.require_template(&field.get("json_path"))?,
                "type": field.get("type").require_text()?,
            });
            if entry["type"] == "timestamp" {
                entry["format"] = json!(self.variables.read_template(&field.get("format")));
                entry["timezone"] = json!(read_zone_or_utc(&field.get("timezone")));
            } else {
                field.ignore_members(&["format", "timezone"]);
            }
            fields.push(entry);
        }

        let keeps_column = column.get("json_expand_keep_base_column").read_bool().unwrap_or(false);
        Ok(json!({"expand_json": {"column": name, "keep": keeps_column.then_some(true), "fields": fields}}))
    }
}
