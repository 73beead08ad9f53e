//! LabKey's ETL XML. Each `transform` becomes a transfer.

mod filters;
mod xml;

use serde_json::{Map, Value, json};

use self::xml::{TEXT_KEY, find_child, list_grandchildren};
use super::attributes::{Attribute, UsageTracker};
use super::connections::ConnectionNames;
use super::{Diagnostics, Misread, unique_name, unless_empty};
use crate::yaml::verbatim;

/// Attributes that change how LabKey does the work, but not the rows.
const EXECUTION_ATTRIBUTES: [&str; 12] = [
    "bulkLoad",
    "batchSize",
    "batchColumn",
    "useTransaction",
    "standalone",
    "siteScope",
    "transactSourceSchema",
    "transactDestinationSchema",
    "allowMultipleQueuing",
    "saveState",
    "loadReferencedFiles",
    "sourceTimeout",
];
const QUERY_STEP_TYPES: [&str; 3] = ["TransformTask", "SimpleQueryTransformStep", "RemoteQueryTransformStep"];

/// One ETL file being converted.
struct Etl<'a> {
    incremental_filter: Option<Attribute<'a>>,
    connections: ConnectionNames,
    diagnostics: &'a mut Diagnostics,
}

pub fn convert(text: &str, diagnostics: &mut Diagnostics) -> Result<Value, Misread> {
    let document = xml::parse_document(text)?;
    let tracker = UsageTracker::new(text);
    let document = tracker.track_root(&document);

    // A file may hold only `<transforms>` or one `<transform>`, and then has no settings of its own.
    let root = find_child(&document, "etl").unwrap_or_else(|| document.clone());
    let mut transforms = list_grandchildren(&root, "transforms", "transform");
    transforms.extend(document.get("transform").list_objects());
    if transforms.is_empty() {
        return Err(root.build_error("there is no <transform> to import; expected LabKey's <etl> or <transform>"));
    }

    diagnostics.comment("Pass the connections as --var source_url=… and --var sink_url=…, or add them under `vars`.");
    diagnostics.comment("If a table has a Container column, add `container:` with this job's value in that column.");
    let incremental_filter = find_child(&root, "incrementalFilter");
    let mut etl = Etl { incremental_filter, connections: ConnectionNames::default(), diagnostics };
    etl.ignore_execution_settings(&root);

    let mut transfers = Vec::new();
    for transform in &transforms {
        let name = unique_name(transform.get("@id").read_text().as_deref().unwrap_or("transform"), &transfers);
        transfers.push(etl.build_transfer(transform, name)?);
    }

    let uses_time = transfers
        .iter()
        .any(|transfer| transfer["sink"]["file"]["path"].as_str().is_some_and(|path| path.contains("${Timestamp}")));
    let name = find_child(&root, "name").and_then(|name| name.get(TEXT_KEY).read_text());
    let constants = etl.read_constants(&root)?;

    // What is left of the file's own settings bears on every transfer, so it stands before the first one's steps.
    let mut first_steps = document.build_placeholders(&Value::Null, etl.diagnostics);
    first_steps.extend(transfers[0]["steps"].as_array().into_iter().flatten().cloned());
    transfers[0]["steps"] = json!(unless_empty(first_steps));

    Ok(json!({
        "name": name.map(|name| verbatim(&name)),
        "require_container": true,
        "vars": uses_time.then(|| json!({"Timestamp": {"format": "%Y-%m-%d_%H-%M-%S"}})),
        "constants": unless_empty(constants),
        "transfers": transfers,
    }))
}

impl Etl<'_> {
    fn ignore_execution_settings(&mut self, element: &Attribute) {
        element.ignore_members(&["description", "@schemaLocation", "@noNamespaceSchemaLocation"]);
        for name in EXECUTION_ATTRIBUTES {
            if let Some(value) = element.get(&format!("@{name}")).read_text() {
                self.diagnostics.comment(format!("{name}=\"{value}\" is left out; it changes no rows."));
            }
        }

        let schedule = element.get("schedule");
        schedule.consume();
        if schedule.is_set() {
            self.diagnostics.comment("The schedule is left out. Run hakobu from cron or another scheduler.");
        }
    }

    fn build_transfer(&mut self, transform: &Attribute, name: String) -> Result<Value, Misread> {
        let step_type = transform.get("@type").read_text().unwrap_or_else(|| QUERY_STEP_TYPES[0].to_owned());
        let task = find_child(transform, "procedure").or_else(|| find_child(transform, "taskref"));
        if task.is_some() || !QUERY_STEP_TYPES.iter().any(|known| step_type.ends_with(known)) {
            transform.consume();
            let task_name =
                task.and_then(|task| task.get("@procedureName").read_text().or(task.get("@ref").read_text()));
            let description = format!("the {step_type} step `{name}` {}", task_name.unwrap_or_default());
            return Ok(json!({"name": name, "source": self.diagnostics.placeholder(description.trim_end())}));
        }

        let (Some(source), Some(destination)) = (find_child(transform, "source"), find_child(transform, "destination"))
        else {
            return Err(transform.build_error("<transform> needs a <source> and a <destination>"));
        };
        for element in [transform, &source, &destination] {
            self.ignore_execution_settings(element);
        }

        let mut steps = Vec::new();
        let source_options = self.build_source(&source, &mut steps)?;
        self.add_column_transforms(&destination, &mut steps)?;
        let sink = build_sink(&destination)?;
        let incremental = self.build_incremental(&source, sink["database"]["mode"] == "truncate");
        let mut constants = self.read_constants(transform)?;
        constants.extend(self.read_constants(&destination)?);
        steps.extend(transform.build_placeholders(&Value::Null, self.diagnostics));

        Ok(json!({
            "name": name,
            "source": source_options,
            "incremental": incremental,
            "steps": unless_empty(steps),
            "constants": unless_empty(constants),
            "sink": sink,
        }))
    }

    /// Returns the source, and adds the steps for its filters and its columns.
    fn build_source(&mut self, source: &Attribute, steps: &mut Vec<Value>) -> Result<Value, Misread> {
        let remote_name = source.get("@remoteSource").read_text();
        let url_name = self.connections.assign_name("source_url", remote_name.as_deref().unwrap_or_default());
        if let Some(remote_name) = remote_name {
            steps.push(self.diagnostics.placeholder(format!(
                "the container of the remote source {remote_name}; pass its database as --var {url_name}=URL, and if \
                 the table has a Container column, select the remote container's rows with `query` in place of `table`"
            )));
        } else if url_name != "source_url" {
            self.diagnostics.comment(format!("Pass --var {url_name}=URL for the sources on LabKey's own server."));
        }
        source.get("@containerFilter").read_choice(&["Current"]);

        let mut conditions = Vec::new();
        for filter in list_grandchildren(source, "sourceFilters", "sourceFilter") {
            conditions.push(filters::build_condition(&filter, self.diagnostics)?);
        }
        steps.extend(unless_empty(conditions).map(|conditions| json!({"filter": {"all": conditions}})));

        let mut column_names = Vec::new();
        for column in list_grandchildren(source, "sourceColumns", "column") {
            column_names.extend(column.get(TEXT_KEY).read_text().map(|name| verbatim(&name)));
        }
        steps.extend(unless_empty(column_names).map(|names| json!({"columns": names})));

        Ok(json!({"database": {"url": format!("${{{url_name}}}"), "table": read_table_name(source)?}}))
    }

    fn add_column_transforms(&mut self, destination: &Attribute, steps: &mut Vec<Value>) -> Result<(), Misread> {
        let mut renames = Map::new();
        for column in list_grandchildren(destination, "columnTransforms", "column") {
            if let Some(class) = column.get("@transformClass").read_text() {
                column.consume();
                let description =
                    format!("the Java class {class}; a `derive`, `lookup` or `exec` step can do its work");
                steps.push(self.diagnostics.placeholder(description));
                continue;
            }

            let target = json!(verbatim(&column.get("@target").require_text()?));
            match renames.entry(verbatim(&column.get("@source").require_text()?)).or_insert(Value::Null) {
                Value::Array(targets) => targets.push(target),
                first @ Value::String(_) => *first = json!([first.take(), target]),
                absent => *absent = target,
            }
        }

        steps.extend(unless_empty(renames).map(|renames| json!({"map": renames})));
        Ok(())
    }

    fn build_incremental(&mut self, source: &Attribute, truncates: bool) -> Option<Value> {
        let source_column = source.get("@timestampColumnName").read_text();
        let filter = self.incremental_filter.as_ref()?;
        let column = source_column.or(filter.get("@timestampColumnName").read_text());
        filter.ignore_members(&["@pkColumnName"]);

        let class_name = filter.get("@className").read_text().unwrap_or_default();
        let description = match class_name.rsplit('.').next().unwrap_or_default() {
            "SelectAllFilterStrategy" => return None,
            "ModifiedSinceFilterStrategy" if !truncates => {
                self.diagnostics
                    .comment("The file does not hold LabKey's position, so the first run reads everything.");
                return Some(json!({"column": verbatim(column.as_deref().unwrap_or("modified"))}));
            }
            "ModifiedSinceFilterStrategy" => {
                "ModifiedSinceFilterStrategy with truncate, which would keep only the changed rows".to_owned()
            }
            other => format!("the incremental filter {other}"),
        };
        Some(self.diagnostics.placeholder(description))
    }

    fn read_constants(&mut self, owner: &Attribute) -> Result<Map<String, Value>, Misread> {
        let mut constants = Map::new();
        for column in list_grandchildren(owner, "constants", "column") {
            let name = column.get("@name").require_text()?;
            let Some(value) = column.get("@value").read_with(|value| Some(verbatim(value))) else {
                return Err(column.build_error(format!("the constant `{name}` has no `value`")));
            };

            let jdbc_type = column.get("@type").read_text().unwrap_or_else(|| "VARCHAR".to_owned());
            let constant = match translate_jdbc_type(&jdbc_type, &value) {
                Some(data_type) if data_type == "string" => json!(value),
                Some(data_type) => json!({"value": value, "type": data_type}),
                None => self.diagnostics.placeholder(format!("the constant `{name}` of the type {jdbc_type}")),
            };
            constants.insert(verbatim(&name), constant);
        }
        Ok(constants)
    }
}

fn translate_jdbc_type(jdbc_type: &str, value: &str) -> Option<String> {
    let data_type = match jdbc_type.to_uppercase().as_str() {
        "VARCHAR" | "CHAR" | "LONGVARCHAR" | "NVARCHAR" | "GUID" | "TIME" => "string",
        "INTEGER" | "BIGINT" | "SMALLINT" | "TINYINT" => "long",
        "DOUBLE" | "REAL" | "FLOAT" => "double",
        "BOOLEAN" | "BIT" => "boolean",
        "DATE" => "date",
        "TIMESTAMP" => "timestamp",
        "DECIMAL" | "NUMERIC" => {
            let scale = value.split_once('.').map_or(0, |(_, decimals)| decimals.len());
            return Some(format!("decimal(38,{scale})"));
        }
        _ => return None,
    };
    Some(data_type.to_owned())
}

fn read_table_name(element: &Attribute) -> Result<String, Misread> {
    let schema = element.get("@schemaName").require_text()?;
    let table = element.get("@queryName").require_text()?;
    Ok(verbatim(&format!("{schema}.{table}")))
}

fn build_sink(destination: &Attribute) -> Result<Value, Misread> {
    let mode = destination.get("@targetOption").read_text().unwrap_or_else(|| "append".to_owned());
    if !["append", "merge", "truncate"].contains(&mode.as_str()) {
        return Err(destination.build_error(format!("`targetOption` is append, merge or truncate, not `{mode}`")));
    }
    if destination.get("@type").read_choice(&["file", "query"]) == Some("file") {
        return build_file_sink(destination);
    }

    let mut key = Vec::new();
    for column in list_grandchildren(destination, "alternateKeys", "column") {
        key.push(verbatim(&column.get("@name").require_text()?));
    }
    let key = unless_empty(key).filter(|_| mode == "merge");
    Ok(json!({"database": {"url": "${sink_url}", "table": read_table_name(destination)?, "mode": mode, "key": key}}))
}

/// LabKey writes tabs, whatever the extension.
fn build_file_sink(destination: &Attribute) -> Result<Value, Misread> {
    let mut path = destination.get("@fileBaseName").require_text()?;
    if let Some(directory) = destination.get("@dir").read_text() {
        path = format!("{}/{path}", directory.trim_end_matches('/'));
    }
    if let Some(extension) = destination.get("@fileExtension").read_text() {
        path = format!("{path}.{}", extension.trim_start_matches('.'));
    }
    let path = verbatim(&path).replace("$${TransformRunId}", "${run.id}").replace("$${Timestamp}", "${Timestamp}");

    let newline = destination.get("@rowDelimiter").read_text();
    Ok(json!({"file": {
        "path": path,
        "format": "tsv",
        "delimiter": destination.get("@columnDelimiter").read_text(),
        "quote": destination.get("@quote").read_with(|quote| Some(quote.to_owned())),
        "newline": newline.map(|newline| newline.replace("\\r", "\r").replace("\\n", "\n")),
    }}))
}
