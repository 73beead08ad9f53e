//! S3 and Google Cloud Storage inputs, and their parsers.

use serde_json::{Value, json};

use super::buckets::{read_encoding, read_null_string, read_symbol};
use super::{Endpoint, Job, read_zone};
use crate::import::Misread;
use crate::import::attributes::Attribute;

const PARSERS: [(&str, &str); 5] = [
    ("csv_parser", "csv"),
    ("jsonl_parser", "jsonl"),
    ("jsonpath_parser", "json"),
    ("parquet_parser", "parquet"),
    ("excel_parser", "xlsx"),
];
/// The date that hakobu, too, gives a time whose format has none.
const DEFAULT_DATE: &str = "1970-01-01";

impl Job<'_> {
    pub(super) fn build_file_source(&mut self, input: &Endpoint) -> Result<Value, Misread> {
        let options = &input.options;
        let mut file = json!({"path": self.read_source_path(input)?});

        if let Some(&(key, format)) = PARSERS.iter().find(|(key, _)| options.get(key).is_object()) {
            file["format"] = json!(format);
            self.read_parser(&options.get(key), format, &mut file)?;
        } else {
            file["format"] = self.diagnostics.placeholder("a parser that is none of CSV, JSON, Parquet and Excel");
        }

        // The provider does not say what this flag adds to a parser that skips no line.
        let header_flag = options.get("is_skip_header_line");
        if file["skip_rows"] == 0 {
            header_flag.read_choice(&["false"]);
        } else {
            header_flag.read_bool();
        }

        options.get("decoder").get("match_name").read_choice(&[""]);
        let compression = options.get("decompression_type").read_choice(&["default", "gzip", "bzip2", "zip"]);
        if compression.is_some_and(|compression| compression != "default") {
            self.diagnostics.comment("A compressed file is recognised by its extension: .gz, .bz2 or .zip.");
        }

        let needs_files = options.get("stop_when_file_not_found").read_bool().unwrap_or(false);
        file["allow_empty"] = json!((!needs_files).then_some(true));
        file["storage"] = self.build_storage_options(input);
        if self.read_incremental_flag(options, "last_path") {
            self.incremental = Some(json!({"files": true}));
        }
        Ok(json!({"file": file}))
    }

    /// Returns a glob for every key that starts with `path_prefix`.
    fn read_source_path(&self, input: &Endpoint) -> Result<String, Misread> {
        let attribute = input.options.get("path_prefix");
        let prefix = attribute.read_text().unwrap_or_default();

        let mut escaped = String::new();
        for character in prefix.trim_start_matches('/').chars() {
            if "*?[{}\\".contains(character) {
                escaped.extend(['[', character, ']']);
            } else {
                escaped.push(character);
            }
        }
        let wildcard = if escaped.is_empty() || escaped.ends_with('/') { "**" } else { "{*,*/**}" };
        Ok(format!("{}{}{wildcard}", self.read_bucket_url(input)?, self.variables.translate_text(&escaped, &attribute)))
    }

    /// Adds the options of `parser` to `file`, and the step that selects and types its columns.
    fn read_parser(&mut self, parser: &Attribute, format: &str, file: &mut Value) -> Result<(), Misread> {
        let mut columns = Vec::new();
        for column in parser.get("columns").list_objects() {
            columns.push(self.build_parser_column(&column, parser, format)?);
        }
        parser.ignore_members(&["default_time_zone"]);

        if matches!(format, "csv" | "jsonl") {
            // hakobu reads every kind of line end.
            parser.get("newline").read_choice(&["CRLF", "LF", "CR"]);
            file["encoding"] = json!(read_encoding(&parser.get("charset")));
            self.skips_invalid_rows = !parser.get("stop_on_invalid_record").read_bool().unwrap_or(false);
        }
        if matches!(format, "csv" | "xlsx") {
            // TROCCO takes these columns by position, whatever the header says.
            file["header"] = columns.iter().map(|column| column["name"].clone()).collect();
            let default_line_count = i64::from(format == "xlsx");
            file["skip_rows"] = json!(parser.get("skip_header_lines").read_integer().unwrap_or(default_line_count));
        }
        match format {
            "csv" => read_csv_dialect(parser, file),
            "json" => file["root"] = json!(self.variables.read_template(&parser.get("root"))),
            "xlsx" => file["sheet"] = json!(self.variables.read_template(&parser.get("sheet_name"))),
            _ => {}
        }

        if !columns.is_empty() {
            self.source_steps.push(json!({"columns": columns}));
        }
        Ok(())
    }

    fn build_parser_column(&mut self, column: &Attribute, parser: &Attribute, format: &str) -> Result<Value, Misread> {
        let mut entry = self.declare_input_column(column)?;
        column.get("formula_handling").read_choice(&["cashed_value"]);
        if entry["type"] != "timestamp" {
            column.ignore_members(&["format", "time_zone", "date"]);
            return Ok(entry);
        }

        column.get("date").read_choice(&[DEFAULT_DATE]);
        if let Some(time_format) = self.variables.read_template(&column.get("format")) {
            if matches!(format, "xlsx" | "parquet") {
                self.diagnostics.comment(format!(
                    "{} is read as a stored time. If the file has it as text, add `format: {time_format:?}`.",
                    entry["name"]
                ));
            } else {
                entry["format"] = json!(time_format);
            }
        }

        let default_zone = if format == "xlsx" { "Asia/Tokyo" } else { "UTC" };
        let zone = read_zone(&column.get("time_zone")).or_else(|| read_zone(&parser.get("default_time_zone")));
        entry["timezone"] = json!(zone.as_deref().unwrap_or(default_zone));
        Ok(entry)
    }
}

fn read_csv_dialect(parser: &Attribute, file: &mut Value) {
    let delimiter = read_symbol(&parser.get("delimiter")).filter(|delimiter| !delimiter.is_empty());
    let quote = read_symbol(&parser.get("quote")).unwrap_or_else(|| "\"".to_owned());
    let escape = read_symbol(&parser.get("escape")).unwrap_or_else(|| "\\".to_owned());
    let has_escape = !quote.is_empty() && !escape.is_empty() && escape != quote;

    file["delimiter"] = json!(delimiter.as_deref().unwrap_or(","));
    file["quote"] = json!((quote != "\"").then_some(quote));
    file["escape"] = json!(has_escape.then_some(escape));
    file["comment"] = json!(read_symbol(&parser.get("comment_line_marker")).filter(|marker| !marker.is_empty()));
    file["null_values"] = json!(read_null_string(parser).map(|text| [text]));

    // hakobu has only the default behaviour of these, so any other value is left for a placeholder.
    for key in ["trim_if_not_quoted", "allow_optional_columns", "allow_extra_columns"] {
        parser.get(key).read_choice(&["false"]);
    }
    parser.get("quotes_in_quoted_fields").read_choice(&["ACCEPT_ONLY_RFC4180_ESCAPED"]);
    parser.get("default_date").read_choice(&[DEFAULT_DATE]);
    parser.ignore_members(&["max_quoted_size_limit"]);
}
