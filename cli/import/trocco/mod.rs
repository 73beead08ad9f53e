//! TROCCO's job definitions, from Terraform or from its API. Both use the same names.
//!
//! An absent attribute takes the default of TROCCO's Terraform provider.

mod buckets;
mod columns;
mod databases;
mod file_sink;
mod file_source;
mod java;
mod kintone;
mod read;
mod steps;
mod variables;

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value, json};

use self::variables::Variables;
use super::attributes::{Attribute, UNKNOWN, UsageTracker, replace_unknown};
use super::connections::ConnectionNames;
use super::{Diagnostics, Misread, unique_name, unless_empty};

/// Attributes of a job, and Terraform's meta-arguments, that have no effect on the rows.
const METADATA_KEYS: [&str; 14] = [
    "id",
    "description",
    "labels",
    "resource_group_id",
    "resource_enhancement",
    "self_hosted_runner_cluster_id",
    "is_runnable_concurrently",
    "retry_limit",
    "created_at",
    "created_by",
    "updated_at",
    "depends_on",
    "lifecycle",
    "provider",
];

/// What the jobs of one file share.
#[derive(Default)]
struct SharedSettings {
    vars: Map<String, Value>,
    connections: ConnectionNames,
    /// The zones that the sinks write times in.
    sink_zones: BTreeSet<String>,
}

/// The input or the output of a job.
struct Endpoint<'a> {
    /// Such as `mysql`.
    connector: String,
    options: Attribute<'a>,
}

/// One job being converted.
struct Job<'a> {
    definition: Attribute<'a>,
    shared: &'a mut SharedSettings,
    diagnostics: &'a mut Diagnostics,
    variables: Variables,
    /// The declared type of each input column.
    input_types: HashMap<String, String>,
    /// The steps that complete the source, and those that prepare the rows for the sink.
    source_steps: Vec<Value>,
    sink_steps: Vec<Value>,
    incremental: Option<Value>,
    skips_invalid_rows: bool,
}

pub fn convert(text: &str, diagnostics: &mut Diagnostics) -> Result<Value, Misread> {
    let definitions = read::definitions(text)?;
    let tracker = UsageTracker::new(text);
    let mut shared = SharedSettings::default();
    let mut transfers = Vec::new();
    for (label, definition) in &definitions {
        let definition = tracker.track_root(definition);
        let name = definition.get("name").read_text().filter(|name| !name.contains(UNKNOWN));
        definition.ignore_members(&["name"]);
        let name = unique_name(name.as_ref().unwrap_or(label), &transfers);

        let job = Job {
            definition,
            shared: &mut shared,
            diagnostics,
            variables: Variables::default(),
            input_types: HashMap::new(),
            source_steps: Vec::new(),
            sink_steps: Vec::new(),
            incremental: None,
            skips_invalid_rows: false,
        };
        transfers.push(job.build_transfer(name, transfers.len() + 1)?);
    }

    let zones: Vec<String> = shared.sink_zones.into_iter().collect();
    let timezone = match zones.as_slice() {
        [] => json!("UTC"),
        [only] => json!(only),
        _ => diagnostics.placeholder(format!(
            "one `timezone` for outputs that use {}; import these jobs from separate files",
            zones.join(" and ")
        )),
    };
    for transfer in &mut transfers {
        if let Some(zone) = transfer.pointer_mut("/source/database/timezone").filter(|zone| **zone == timezone) {
            *zone = Value::Null;
        }
    }

    let timezone = (timezone != "UTC").then_some(timezone);
    let mut pipeline = json!({"name": null, "timezone": timezone, "vars": unless_empty(shared.vars)});
    if let [Value::Object(only)] = transfers.as_mut_slice() {
        for (key, value) in std::mem::take(only) {
            pipeline[key] = value;
        }
    } else {
        pipeline["transfers"] = json!(transfers);
    }
    replace_unknown(&mut pipeline, diagnostics);
    Ok(pipeline)
}

/// Reads a time zone's name.
fn read_zone(attribute: &Attribute) -> Option<String> {
    let zone = attribute.read_text()?;
    let is_utc = ["UTC/ETC", "Etc/UTC"].iter().any(|utc| utc.eq_ignore_ascii_case(&zone));
    Some(if is_utc { "UTC".to_owned() } else { zone })
}

fn read_zone_or_utc(attribute: &Attribute) -> String {
    read_zone(attribute).unwrap_or_else(|| "UTC".to_owned())
}

impl Endpoint<'_> {
    /// Returns a description of the connection that differs for each connection of a file.
    fn describe_connection(&self) -> String {
        let attribute = self.options.get(&format!("{}_connection_id", self.connector));
        attribute.consume();

        let id = attribute.peek_text().map(|id| format!(" {id}"));
        format!("the {} connection{}", self.connector, id.unwrap_or_default())
    }
}

impl<'a> Job<'a> {
    /// `side` is `input` or `output`.
    fn find_endpoint(&self, side: &str) -> Result<Endpoint<'a>, Misread> {
        let connector = self.definition.get(&format!("{side}_option_type")).require_text()?;
        let options = self.definition.get(&format!("{side}_option")).get(&format!("{connector}_{side}_option"));
        Ok(Endpoint { connector, options })
    }

    fn build_transfer(mut self, name: String, job_number: usize) -> Result<Value, Misread> {
        let input = self.find_endpoint("input")?;
        let output = self.find_endpoint("output")?;
        self.variables = Variables::declare(&input.options, &output.options, &mut self.shared.vars)?;

        let source = match input.connector.as_str() {
            "s3" | "gcs" if input.options.is_object() => self.build_file_source(&input)?,
            "mysql" | "postgresql" if input.options.is_object() => self.build_database_source(&input)?,
            "kintone" if input.options.is_object() => self.build_kintone_source(&input)?,
            _ => self.reject_endpoint(&input, "input"),
        };
        let filter_steps = self.build_filter_steps()?;
        let sink = match output.connector.as_str() {
            "s3" | "gcs" if output.options.is_object() => self.build_file_sink(&output)?,
            "mysql" | "postgresql" if output.options.is_object() => self.build_database_sink(&output)?,
            "kintone" if output.options.is_object() => self.build_kintone_sink(&output)?,
            _ => self.reject_endpoint(&output, "output"),
        };
        let bad_rows = self.build_bad_rows(&name, job_number);
        self.ignore_metadata();

        let mut steps = [self.source_steps, filter_steps, self.sink_steps].concat();
        let translated = json!([source, self.incremental, steps, sink, self.shared.vars]);
        steps.extend(self.definition.build_placeholders(&translated, self.diagnostics));

        Ok(json!({
            "name": name,
            "source": source,
            "incremental": self.incremental,
            "steps": unless_empty(steps),
            "bad_rows": bad_rows,
            "sink": sink,
        }))
    }

    /// Returns the `bad_rows` option of a job whose parser skips invalid rows.
    fn build_bad_rows(&mut self, name: &str, job_number: usize) -> Option<Value> {
        if !self.skips_invalid_rows {
            return None;
        }
        if self.definition.get("filter_masks").is_set() || self.definition.get("filter_hashes").is_set() {
            self.diagnostics.comment(
                "An invalid row fails a job that masks or hashes. `bad_rows` would skip it, but saves it unmasked.",
            );
            return None;
        }
        self.diagnostics.comment("`bad_rows` skips invalid rows, as `stop_on_invalid_record = false` did.");

        // The number keeps the files of one pipeline apart, and the name those of pipelines in one directory.
        let file_stem: String =
            name.replace(|character: char| !character.is_alphanumeric(), "_").chars().take(50).collect();
        Some(json!({"max": "100%", "path": format!("rejects/{file_stem}-{job_number}.jsonl")}))
    }

    /// Returns one placeholder for a whole input or output.
    fn reject_endpoint(&mut self, endpoint: &Endpoint, side: &str) -> Value {
        if endpoint.options.is_object() {
            endpoint.options.consume();
        }
        self.diagnostics.placeholder(format!("the {side} {}", endpoint.connector))
    }

    fn ignore_metadata(&mut self) {
        self.definition.ignore_members(&METADATA_KEYS);
        for (key, comment) in [
            ("schedules", "The schedules are left out. Run hakobu from cron or another scheduler."),
            ("notifications", "The notifications are left out. Use the exit status and --report."),
        ] {
            let attribute = self.definition.get(key);
            attribute.consume();
            if attribute.is_set() {
                self.diagnostics.comment(comment);
            }
        }
    }

    /// Returns the `${variable}` that holds the URL of `connection`. `base_name` is `source_url` or `sink_url`.
    fn build_url_variable(&mut self, base_name: &'static str, connection: &str) -> String {
        let name = self.shared.connections.assign_name(base_name, connection);
        self.diagnostics.comment(format!("Pass --var {name}=URL for {connection}."));
        format!("${{{name}}}")
    }

    /// Reads `incremental_loading_enabled`. `position_key` is the attribute that may hold TROCCO's position.
    fn read_incremental_flag(&mut self, options: &Attribute, position_key: &str) -> bool {
        let is_incremental = options.get("incremental_loading_enabled").read_bool().unwrap_or(false);
        if !is_incremental {
            options.ignore_members(&[position_key]);
        } else if let Some(position) = options.get(position_key).read_text() {
            self.source_steps.push(self.diagnostics.placeholder(format!(
                "`{position_key} = {position}`; the first run would send again what TROCCO has sent, unless \
                 `hakobu state --set` or a narrower `path` excludes it"
            )));
        } else {
            self.diagnostics.comment("The job does not hold TROCCO's position, so the first run reads everything.");
        }
        is_incremental
    }
}
