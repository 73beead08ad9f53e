//! S3 and Google Cloud Storage outputs, and their formatters.

use serde_json::{Value, json};

use super::buckets::{read_encoding, read_null_string, read_symbol};
use super::{Endpoint, Job, read_zone, read_zone_or_utc};
use crate::import::Misread;
use crate::import::attributes::Attribute;

const FORMATS: [&str; 2] = ["csv", "jsonl"];
const NEWLINES: [&str; 3] = ["crlf", "lf", "cr"];
const CSV_TIMESTAMP_FORMAT: &str = "%Y-%m-%d %H:%M:%S.%6N %z";

impl Job<'_> {
    pub(super) fn build_file_sink(&mut self, output: &Endpoint) -> Result<Value, Misread> {
        let options = &output.options;
        options.ignore_members(&["is_minimum_output_tasks", "multipart_upload_enabled"]);
        options.get("canned_acl").read_choice(&["NOT_SET", "Private"]);

        // The API puts the formatters one level down, and may list the unused one too.
        let nested = options.get("formatter");
        let (parent, type_key) = if nested.is_object() { (&nested, "type") } else { (options, "formatter_type") };
        let inferred_format = if parent.get("jsonl_formatter").is_object() { "jsonl" } else { "csv" };
        let format = parent.get(type_key).read_choice(&FORMATS).unwrap_or(inferred_format);
        let is_gzip = options.get("encoder_type").read_choice(&["default", "gzip"]) == Some("gzip");

        let mut file = self.build_sink_location(output, format, is_gzip)?;
        file["format"] = json!(format);
        if format == "csv" {
            parent.ignore_members(&["jsonl_formatter"]);
            self.read_csv_formatter(&parent.get("csv_formatter"), &mut file)?;
        } else {
            parent.ignore_members(&["csv_formatter"]);
            self.read_jsonl_formatter(&parent.get("jsonl_formatter"), &mut file);
        }
        file["storage"] = self.build_storage_options(output);
        Ok(json!({"file": file}))
    }

    /// A prefix that ends in a slash becomes a directory. Any other becomes one file, named as TROCCO's first.
    fn build_sink_location(&mut self, output: &Endpoint, format: &str, is_gzip: bool) -> Result<Value, Misread> {
        let options = &output.options;
        let prefix = self.variables.require_template(&options.get("path_prefix"))?;
        let path = format!("{}{}", self.read_bucket_url(output)?, prefix.trim_start_matches('/'));
        let gzip_suffix = if is_gzip { ".gz" } else { "" };

        if path.ends_with('/') {
            self.diagnostics
                .comment("hakobu names the files in an output directory itself. Remove TROCCO's files from it.");
            options.ignore_members(&["sequence_format"]);
            options.get("file_ext").read_with(|extension| {
                let extension = extension.trim_start_matches('.');
                (extension.strip_suffix(gzip_suffix).unwrap_or(extension) == format).then_some(())
            });

            let mode = if self.incremental.is_some() { "append" } else { "overwrite" };
            return Ok(json!({"path": path, "mode": mode, "compression": is_gzip.then_some("gzip")}));
        }

        self.diagnostics.comment("The output is one file. Remove TROCCO's files with later sequence numbers.");
        let default_sequence = if output.connector == "gcs" { ".000.00" } else { "" };
        let sequence = options.get("sequence_format").read_with(format_first_sequence);
        let stem = format!("{path}{}", sequence.as_deref().unwrap_or(default_sequence));

        let extension = self.variables.read_template(&options.get("file_ext")).unwrap_or_else(|| format.to_owned());
        let extension = extension.strip_suffix(gzip_suffix).unwrap_or(&extension).trim_start_matches('.');
        Ok(json!({"path": format!("{}.{extension}{gzip_suffix}", stem.trim_end_matches('.'))}))
    }

    fn read_csv_formatter(&mut self, formatter: &Attribute, file: &mut Value) -> Result<(), Misread> {
        let delimiter = read_symbol(&formatter.get("delimiter"));
        file["delimiter"] = json!(delimiter.filter(|delimiter| !["", ","].contains(&delimiter.as_str())));
        file["header"] = json!(formatter.get("header_line").read_bool());
        file["newline"] = json!(formatter.get("newline").read_choice(&NEWLINES).unwrap_or("crlf"));
        file["encoding"] = json!(read_encoding(&formatter.get("charset")));
        file["null_value"] = json!(read_null_string(formatter));
        file["timestamp_format"] = json!(CSV_TIMESTAMP_FORMAT);
        self.shared.sink_zones.insert(read_zone_or_utc(&formatter.get("default_time_zone")));

        formatter.get("quote_policy").read_choice(&["MINIMAL"]);
        formatter.get("newline_in_field").read_choice(&["LF"]);
        if formatter.get("escape").read_choice(&["\"", "\\"]) != Some("\"") {
            self.diagnostics
                .comment("A quote inside a CSV cell is doubled, as in RFC 4180, not escaped with a backslash.");
        }

        for column in formatter.get("csv_formatter_column_options_attributes").list_objects() {
            let format = self.variables.read_template(&column.get("format"));
            self.sink_steps.push(json!({"cast": {
                "column": self.variables.require_template(&column.get("name"))?,
                "type": "string",
                "format": format.as_deref().unwrap_or(CSV_TIMESTAMP_FORMAT),
                "timezone": read_zone(&column.get("timezone")),
            }}));
        }
        Ok(())
    }

    fn read_jsonl_formatter(&mut self, formatter: &Attribute, file: &mut Value) {
        file["newline"] = json!(formatter.get("newline").read_choice(&NEWLINES));
        file["encoding"] = json!(read_encoding(&formatter.get("encoding")));
        self.shared.sink_zones.insert(read_zone_or_utc(&formatter.get("timezone")));

        // A format without a directive is one of Java's patterns.
        let date_format = formatter.get("date_format");
        if date_format.peek_text().is_some_and(|format| format.contains('%')) {
            file["timestamp_format"] = json!(self.variables.read_template(&date_format));
        }
    }
}

/// Prints a `sequence_format` such as `.%03d.%02d` with zero for each number. Returns `None` for other directives.
fn format_first_sequence(sequence_format: &str) -> Option<String> {
    let mut parts = sequence_format.split('%');
    let mut sequence = parts.next()?.to_owned();
    for part in parts {
        let (flags, rest) = part.split_once('d')?;
        let width = if flags.is_empty() { 1 } else { flags.strip_prefix('0')?.parse::<u8>().ok()? };
        sequence.push_str(&"0".repeat(width.into()));
        sequence.push_str(rest);
    }
    (!sequence.contains('$')).then_some(sequence)
}
