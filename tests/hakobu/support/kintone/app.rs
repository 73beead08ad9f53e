//! The simulated app's form and records.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Map, Value, json};

use super::query::Query;

pub type Reply = (u16, Value);
type Fields = Map<String, Value>;

const SYSTEM: [(&str, &str); 3] =
    [("レコード番号", "RECORD_NUMBER"), ("更新日時", "UPDATED_TIME"), ("作成者", "CREATOR")];

static NEXT_ROW_ID: AtomicU64 = AtomicU64::new(1);

pub fn refusal(code: &str, at: Option<&str>) -> Reply {
    let mut body = json!({"code": code, "id": "simulated", "message": format!("Refused with {code}.")});
    at.inspect(|at| body["errors"] = json!({*at: {"messages": ["Missing or invalid input."]}}));
    (
        if matches!(code, "GAIA_NO01" | "CB_NO02") {
            403
        } else if matches!(code, "GAIA_RE01" | "GAIA_RE20" | "GAIA_AP01") {
            404
        } else {
            400
        },
        body,
    )
}

/// A record is an object of plain values: text, lists of text, and for a table, objects with an `$id`.
#[derive(Default)]
pub struct App {
    pub given: Value,
    pub records: BTreeMap<u64, Value>,
    pub counts: HashMap<&'static str, u64>,
    /// The process that a `kill` fault ends.
    pub client: u32,
    pub delayed: Option<(String, Value)>,
    fields: Fields,
    /// The record that holds each value of a unique field.
    owners: HashMap<(String, String), u64>,
    last_id: u64,
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

fn kind(field: &Value) -> &str {
    field["type"].as_str().unwrap()
}

fn is_list(field: &Value) -> bool {
    kind(field).ends_with("_SELECT") || matches!(kind(field), "CHECK_BOX" | "SUBTABLE" | "FILE")
}

/// From `{code: TYPE or {type, …}}` to the form API's shape.
fn form(given: &Value) -> Fields {
    let field = |(code, given): (&String, &Value)| {
        let mut field = if given.is_string() { json!({"type": given}) } else { given.clone() };
        (field["code"], field["label"]) = (json!(code), field.get("label").cloned().unwrap_or(json!(code)));
        if let Some(options) = given.get("options") {
            field["options"] =
                items(options).map(|option| (option.as_str().unwrap().to_owned(), json!({"label": option}))).collect();
        }
        given.get("fields").inspect(|inner| field["fields"] = form(inner).into());
        (code.clone(), field)
    };
    given.as_object().unwrap().iter().map(field).collect()
}

/// What kintone keeps of one value.
fn stored(field: &Value, value: &Value, old: &Value, at: &str, in_table: bool) -> Result<Value, Reply> {
    let invalid = || refusal("CB_VA01", Some(at));
    let limit = |name: &str| field[name].as_str().and_then(|limit| limit.parse::<f64>().ok());
    if is_empty(value) {
        return Ok(match kind(field) {
            "RADIO_BUTTON" => json!(field["options"].as_object().unwrap().keys().next()),
            "DROP_DOWN" | "DATE" | "TIME" => Value::Null,
            _ if is_list(field) => json!([]),
            _ => json!(""),
        });
    }
    if value.is_array() != is_list(field) || !value.is_array() && !value.is_string() {
        return Err(refusal("CB_IJ01", None));
    }
    let text = value.as_str().unwrap_or_default();
    let kept = match kind(field) {
        "SUBTABLE" => {
            let row = |(index, row): (usize, &Value)| {
                let before = items(old).find(|before| before["$id"] == row["id"]);
                let mut merged = merged(
                    field["fields"].as_object().unwrap(),
                    before,
                    &row["value"],
                    &format!("{at}[{index}].value"),
                    true,
                )?;
                merged["$id"] = before.map_or_else(
                    || json!(NEXT_ROW_ID.fetch_add(1, Ordering::Relaxed).to_string()),
                    |_| row["id"].clone(),
                );
                Ok(merged)
            };
            return items(value).enumerate().map(row).collect();
        }
        "FILE" => return Ok(value.clone()),
        "USER_SELECT" | "ORGANIZATION_SELECT" | "GROUP_SELECT" => {
            let is_known = |entry: &Value| {
                entry["code"].is_string()
                    && field.get("users").is_none_or(|users| items(users).any(|user| *user == entry["code"]))
            };
            return items(value)
                .map(|entry| is_known(entry).then(|| entry["code"].clone()).ok_or_else(|| refusal("GAIA_IL26", None)))
                .collect();
        }
        _ if field.get("options").is_some() => {
            let is_option = items(value)
                .chain(value.is_string().then_some(value))
                .all(|choice| field["options"].get(choice.as_str().unwrap_or_default()).is_some());
            return is_option.then(|| value.clone()).ok_or_else(invalid);
        }
        "NUMBER" => match text.parse::<f64>() {
            Ok(number)
                if number.abs() < 1e12
                    && number >= limit("minValue").unwrap_or(f64::MIN)
                    && number <= limit("maxValue").unwrap_or(f64::MAX) =>
            {
                Some(format!("{number:.4}").trim_end_matches('0').trim_end_matches('.').to_owned())
            }
            Err(_) if in_table => Some(String::new()),
            _ => None,
        },
        "DATE" => text.parse::<chrono::NaiveDate>().ok().map(|date| date.to_string()),
        "TIME" => text.parse::<chrono::NaiveTime>().ok().map(|time| time.format("%H:%M").to_string()),
        "DATETIME" => {
            text.parse::<chrono::DateTime<chrono::Utc>>().ok().map(|time| time.format("%FT%H:%M:00Z").to_string())
        }
        _ => {
            let most = limit("maxLength").unwrap_or(if field["unique"] == true { 64.0 } else { 1e9 });
            (limit("minLength").unwrap_or(0.0)..=most).contains(&(text.chars().count() as f64)).then(|| text.to_owned())
        }
    };
    if field.get("lookup").is_some() && !items(&field["known"]).any(|known| known == text) {
        return Err(refusal("GAIA_LO04", None));
    }
    kept.map(Value::from).ok_or_else(invalid)
}

/// An unknown code is ignored, and a field that is left out keeps its value or takes its default.
fn merged(fields: &Fields, old: Option<&Value>, given: &Value, at: &str, in_table: bool) -> Result<Value, Reply> {
    let mut record = json!({});
    for (code, field) in fields {
        let (at, before) = (format!("{at}.{code}.value"), old.map_or(&Value::Null, |old| &old[code]));
        record[code] = match given.get(code) {
            Some(_) if SYSTEM.iter().any(|(_, system)| *system == kind(field)) => {
                return Err(refusal("GAIA_UN10", None));
            }
            Some(cell) if kind(field) != "CALC" => {
                stored(field, cell.get("value").ok_or_else(|| refusal("CB_IJ01", None))?, before, &at, in_table)?
            }
            _ if old.is_some() => before.clone(),
            _ => stored(field, &field["defaultValue"], before, &at, in_table)?,
        };
        if field["required"] == true && is_empty(&record[code]) {
            return Err(refusal("CB_VA01", Some(&at)));
        }
    }
    Ok(record)
}

fn shown(fields: &Fields, record: &Value, codes: &Value) -> Value {
    let cell = |(code, field): (&String, &Value)| {
        let value = match kind(field) {
            "SUBTABLE" => items(&record[code]).map(|row| json!({"id": row["$id"], "value": shown(field["fields"].as_object().unwrap(), row, &Value::Null)})).collect(),
            "CREATOR" => json!({"code": record[code], "name": record[code]}),
            _ if is_list(field) && field.get("options").is_none() => items(&record[code]).map(|code| json!({"code": code, "name": code})).collect(),
            _ => record[code].clone(),
        };
        (code.clone(), json!({"type": kind(field), "value": value}))
    };
    let is_requested = |code: &str| is_empty(codes) || items(codes).any(|requested| requested == code);
    fields.iter().filter(|(code, field)| is_requested(code) && field["hidden"] != true).map(cell).collect()
}

/// Converts a record of plain values to the form in which a request writes it.
fn build_request(fields: &Fields, record: &Value) -> Value {
    let mut request = json!({});
    for (code, value) in record.as_object().unwrap() {
        let field = &fields[code];
        let value = match kind(field) {
            "SUBTABLE" => {
                let inner_fields = field["fields"].as_object().unwrap();
                items(value).map(|row| json!({"value": build_request(inner_fields, row)})).collect()
            }
            "USER_SELECT" | "ORGANIZATION_SELECT" | "GROUP_SELECT" => {
                items(value).map(|code| json!({"code": code})).collect()
            }
            _ => value.clone(),
        };
        request[code] = json!({"value": value});
    }
    request
}

impl App {
    pub fn new(given: &Value) -> Self {
        let mut fields = form(&given["fields"]);
        fields.extend(form(&SYSTEM.into_iter().collect()));
        let mut app = Self { given: given.clone(), fields, ..Self::default() };
        items(&given["records"])
            .for_each(|record| drop(app.save(None, &build_request(&app.fields, record), "seed").unwrap()));
        app
    }

    pub fn count(&mut self, name: &'static str, amount: usize) {
        *self.counts.entry(name).or_default() += amount as u64;
    }

    pub fn next_fault(&mut self) -> String {
        self.count("writes", 1);
        self.given["faults"][self.counts["writes"].to_string()].as_str().unwrap_or_default().to_owned()
    }

    /// The records, without the ids of their tables' rows.
    pub fn plain_records(&self) -> Vec<Value> {
        let mut records: Vec<Value> = self.records.values().cloned().collect();
        let cells = records.iter_mut().flat_map(|record| record.as_object_mut().unwrap().values_mut());
        cells
            .filter_map(Value::as_array_mut)
            .flatten()
            .filter_map(Value::as_object_mut)
            .for_each(|row| drop(row.shift_remove("$id")));
        records
    }

    /// Deletes the first record, as another user might between a read and a write.
    pub fn delete_first_record(&mut self) {
        let (id, _) = self.records.pop_first().unwrap();
        self.owners.retain(|_, owner| *owner != id);
    }

    fn allow(&self, right: &str) -> Result<(), Reply> {
        self.given
            .get("rights")
            .is_none_or(|rights| items(rights).any(|own| own == right))
            .then_some(())
            .ok_or_else(|| refusal("GAIA_NO01", None))
    }

    fn save(&mut self, id: Option<u64>, given: &Value, at: &str) -> Result<Value, Reply> {
        let old = id.map(|id| self.records[&id].clone());
        let mut record = merged(&self.fields, old.as_ref(), given, at, false)?;
        self.last_id += u64::from(id.is_none());
        let id = id.unwrap_or(self.last_id);
        for code in self.fields.iter().filter(|(_, field)| field["unique"] == true).map(|(code, _)| code) {
            old.iter().for_each(|old| _ = self.owners.remove(&(code.clone(), old[code].to_string())));
            if !is_empty(&record[code])
                && *self.owners.entry((code.clone(), record[code].to_string())).or_insert(id) != id
            {
                return Err(refusal("CB_VA01", Some(&format!("{at}.{code}.value"))));
            }
        }
        (record["$id"], record["レコード番号"], record["作成者"]) =
            (json!(id.to_string()), json!(id.to_string()), json!("ann"));
        record["更新日時"] = json!(chrono::Utc::now().format("%FT%H:%M:00Z").to_string());
        self.records.insert(id, record);
        if at != "seed" {
            let is_table = |code: &&String| self.fields.get(*code).is_some_and(|field| kind(field) == "SUBTABLE");
            self.count("tables_written", given.as_object().unwrap().keys().filter(is_table).count());
        }
        Ok(json!({"id": id.to_string(), "revision": "1", "operation": if old.is_some() { "UPDATE" } else { "INSERT" }}))
    }

    fn update(&mut self, entry: &Value, at: &str, is_upsert: bool, seen: &mut HashSet<String>) -> Result<Value, Reply> {
        let mut given = entry["record"].clone();
        let (id, missing) = match (entry["id"].as_str(), entry["updateKey"]["field"].as_str()) {
            (Some(id), None) => (id.parse().ok().filter(|id| self.records.contains_key(id)), "GAIA_RE01"),
            (None, Some(code))
                if self.fields.get(code).is_some_and(|field| field["unique"] == true && kind(field) != "LINK")
                    && given.get(code).is_none()
                    && !is_empty(&entry["updateKey"]["value"]) =>
            {
                let key = stored(
                    &self.fields[code],
                    &entry["updateKey"]["value"],
                    &Value::Null,
                    &format!("{at}.updateKey.value"),
                    false,
                )?;
                seen.insert(key.to_string()).then_some(()).ok_or_else(|| refusal("GAIA_IQ28", None))?;
                given[code] = json!({"value": key});
                (self.owners.get(&(code.to_owned(), key.to_string())).copied(), "GAIA_RE20")
            }
            _ => return Err(refusal("CB_VA01", Some(&format!("{at}.updateKey")))),
        };
        if id.is_none() && !is_upsert { Err(refusal(missing, None)) } else { self.save(id, &given, at) }
    }

    fn write(&mut self, method: &str, body: &Value) -> Result<Value, Reply> {
        let (count, is_upsert, mut seen) = (items(&body["records"]).count(), body["upsert"] == true, HashSet::new());
        let largest = self.counts.entry("largest_batch").or_default();
        *largest = (count as u64).max(*largest);
        if count > 100
            || body
                .as_object()
                .unwrap()
                .keys()
                .any(|key| !matches!((key.as_str(), method), ("app" | "records", _) | ("upsert", "PUT")))
        {
            return Err(refusal("CB_VA01", Some("records")));
        }
        self.allow(if method == "POST" { "add" } else { "edit" })?;
        self.allow(if is_upsert || method == "POST" { "add" } else { "edit" })?;
        let one = |(index, entry)| {
            let at = format!("records[{index}]");
            if method == "POST" { self.save(None, entry, &at) } else { self.update(entry, &at, is_upsert, &mut seen) }
        };
        let saved: Vec<Value> = items(&body["records"]).enumerate().map(one).collect::<Result<_, _>>()?;
        self.count("written", count);
        let each = |key: &str| saved.iter().map(|saved| saved[key].clone()).collect::<Value>();
        Ok(if method == "POST" {
            json!({"ids": each("id"), "revisions": each("revision")})
        } else {
            json!({"records": saved})
        })
    }

    fn read(&self, body: &Value) -> Result<Value, Reply> {
        self.allow("read")?;
        let mut fields = self.fields.clone();
        fields.insert("$id".to_owned(), json!({"type": "__ID__"}));
        let query = Query::parse(body["query"].as_str().unwrap_or_default(), &fields)
            .ok_or_else(|| refusal("CB_VA01", Some("query")))?;
        let mut found: Vec<&Value> = self.records.values().filter(|record| (query.holds)(record)).collect();
        if !query.ascends {
            found.reverse();
        }
        let total = (body["totalCount"] == true || body["totalCount"] == "true").then(|| found.len().to_string());
        Ok(
            json!({"records": found.iter().take(query.limit).map(|record| shown(&fields, record, &body["fields"])).collect::<Value>(), "totalCount": total}),
        )
    }

    /// A write is all or nothing.
    pub fn call(&mut self, method: &str, path: &str, body: &Value) -> Reply {
        let prefix = self.given.get("guest_space").map_or("/k/v1/".to_owned(), |space| format!("/k/guest/{space}/v1/"));
        self.count("quota", 1);
        let outcome = match (method, path.strip_prefix(&prefix)) {
            (_, None) => Err(refusal("GAIA_IL23", None)),
            _ if body["app"] != 1 && body["app"] != "1" => Err(refusal("GAIA_AP01", None)),
            ("GET", Some("app/settings.json")) => {
                Ok(json!({"numberPrecision": {"digits": "16", "decimalPlaces": "4", "roundingMode": "HALF_EVEN"}}))
            }
            ("GET", Some("app/form/fields.json")) => Ok(json!({"revision": "1", "properties": self.fields})),
            ("GET", Some("records.json")) => self.read(body),
            ("POST" | "PUT", Some("records.json")) => {
                // Copying every record for each request would make a large test slow, and only a `PUT` changes old ones.
                let (last_id, owners, old) =
                    (self.last_id, self.owners.clone(), (method == "PUT").then(|| self.records.clone()));
                self.write(method, body).inspect_err(|_| {
                    self.records.split_off(&(last_id + 1));
                    self.records.extend(old.into_iter().flatten());
                    self.owners = owners;
                })
            }
            _ => Err(refusal("NOT_SIMULATED", None)),
        };
        outcome.map_or_else(|refusal| refusal, |answer| (200, answer))
    }
}
