//! kintone inputs and outputs.

use serde_json::{Value, json};

use super::{Endpoint, Job, read_zone};
use crate::import::attributes::Attribute;
use crate::import::{Misread, unless_empty};

const MAX_BATCH_SIZE: i64 = 100;

impl Job<'_> {
    pub(super) fn build_kintone_source(&mut self, input: &Endpoint) -> Result<Value, Misread> {
        let options = &input.options;
        let mut app = self.build_app_access(input, "source_url")?;
        app["query"] = json!(self.variables.read_query(&options.get("query"), '"'));
        if options.get("expand_subtable").read_bool().unwrap_or(true) {
            app["table"] = self.diagnostics.placeholder(
                "`expand_subtable`; if the app has a table, give its code, and its columns are named CODE.field",
            );
        }

        // A date arrives typed, so no format is needed to parse it.
        for column in options.get("input_option_columns").list_objects() {
            column.ignore_members(&["format"]);
        }
        self.declare_typed_columns(options)?;
        Ok(json!({"kintone": app}))
    }

    pub(super) fn build_kintone_sink(&mut self, output: &Endpoint) -> Result<Value, Misread> {
        let options = &output.options;
        let mut app = self.build_app_access(output, "sink_url")?;

        let mode = options.get("mode").read_choice(&["insert", "update", "upsert"]).unwrap_or("insert");
        app["mode"] = json!(mode);
        app["key"] = json!(self.variables.read_template(&options.get("update_key")).filter(|_| mode != "insert"));
        app["table_key"] = json!(self.variables.read_template(&options.get("reduce_key")));
        app["nulls"] = json!(options.get("ignore_nulls").read_bool().unwrap_or(false).then_some("skip"));
        app["batch_size"] = json!(options.get("chunk_size").read_integer().filter(|size| *size < MAX_BATCH_SIZE));

        let mut fields = Vec::new();
        for column in options.get("kintone_output_option_column_options").list_objects() {
            fields.push(self.build_field_options(&column)?);
        }
        app["fields"] = json!(unless_empty(fields));
        Ok(json!({"kintone": app}))
    }

    fn build_field_options(&self, column: &Attribute) -> Result<Value, Misread> {
        let name = self.variables.require_template(&column.get("name"))?;
        let code = self.variables.read_template(&column.get("field_code")).filter(|code| *code != name);
        let field_type = column.get("type").read_text();
        let is_table = field_type.as_deref() == Some("SUBTABLE");
        let sort_by = self.variables.read_template(&column.get("sort_column")).filter(|_| is_table);
        let timezone = read_zone(&column.get("timezone"));
        Ok(json!({"column": name, "code": code, "type": field_type, "timezone": timezone, "sort_by": sort_by}))
    }

    fn build_app_access(&mut self, endpoint: &Endpoint, base_name: &'static str) -> Result<Value, Misread> {
        let connection = endpoint.describe_connection();
        let url = self.build_url_variable(base_name, &connection);
        let token_name = self.shared.connections.assign_name("KINTONE_TOKEN", &connection);
        self.diagnostics.comment(format!("Set {token_name} to the API token of {connection}."));

        let convert_number = |text: String| text.parse::<u64>().map_or(json!(text), Value::from);
        let app = self.variables.require_template(&endpoint.options.get("app_id")).map(convert_number)?;
        let guest_space = self.variables.read_template(&endpoint.options.get("guest_space_id")).map(convert_number);
        Ok(json!({"url": url, "app": app, "guest_space": guest_space, "token": format!("${{env.{token_name}}}")}))
    }
}
