//! An app's fields, and the limits on their values.

use hakobu_sql::number::Number;
use hakobu_sql::{Error, Result, names};
use serde_json::{Value, json};

use super::client::Client;

pub const ID: &str = "$id";
pub const LONGEST_UNIQUE: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Text,
    Id,
    Number,
    /// A drop-down, or a radio button.
    Choice,
    Choices,
    /// Users, organizations or groups.
    Entities,
    Date,
    Time,
    DateTime,
    Table,
    /// The creator or the modifier.
    Entity,
    Files,
    /// Only part of the layout.
    Nothing,
}

#[derive(Clone, Debug, Default)]
pub struct Field {
    pub code: String,
    pub label: String,
    /// As kintone names it.
    pub type_name: String,
    pub kind: Kind,
    pub is_read_only: bool,
    pub is_required: bool,
    pub is_unique: bool,
    pub is_lookup: bool,
    pub has_default: bool,
    pub options: Vec<String>,
    pub lengths: (Option<usize>, Option<usize>),
    pub range: (Option<Number>, Option<Number>),
    /// The app's digits in all, and how many of them are decimals.
    pub precision: (u8, u8),
    /// A table's own.
    pub fields: Vec<Field>,
}

/// `$id`, then the form's fields.
pub fn read(client: &Client) -> Result<Vec<Field>> {
    let form = client.get("app/form/fields.json", json!({}))?.map_err(|refusal| client.failure(&refusal))?;
    let properties = form.get("properties").ok_or_else(|| client.silent("its form has no fields"))?;
    let mut precision = (16, 4);
    if properties.to_string().contains("\"NUMBER\"") {
        match client.get("app/settings.json", json!({}))? {
            Ok(settings) => {
                precision = number(&settings["numberPrecision"]["digits"])
                    .zip(number(&settings["numberPrecision"]["decimalPlaces"]))
                    .unwrap_or(precision)
            }
            Err(refusal) if refusal.lacks_right() => client
                .context
                .note("the app's settings cannot be read, so numbers are taken to have 16 digits, 4 of them decimals"),
            Err(refusal) => return Err(client.failure(&refusal)),
        }
    }
    let id = Field {
        code: ID.to_owned(),
        type_name: "__ID__".to_owned(),
        kind: Kind::Id,
        is_read_only: true,
        ..Field::default()
    };
    let revision = Field { code: "$revision".to_owned(), type_name: "__REVISION__".to_owned(), ..id.clone() };
    Ok([id].into_iter().chain(fields(properties, precision)).chain([revision]).collect())
}

/// kintone sends numbers as strings.
pub fn number<T: std::str::FromStr>(value: &Value) -> Option<T> {
    value.as_str().map_or_else(|| value.to_string().parse().ok(), |text| text.parse().ok())
}

fn fields(properties: &Value, precision: (u8, u8)) -> Vec<Field> {
    let all = || properties.as_object().into_iter().flatten();
    let copies = all().flat_map(|(_, field)| field["lookup"]["fieldMappings"].as_array().into_iter().flatten());
    let copied: Vec<&str> = copies.filter_map(|mapping| mapping["field"].as_str()).collect();
    // Process management and categories are listed even where they are off.
    let present = all().filter(|(_, field)| field["enabled"] != false);
    present.map(|(code, field)| Field::new(code, field, precision, copied.contains(&code.as_str()))).collect()
}

impl Field {
    fn new(code: &str, json: &Value, precision: (u8, u8), is_copied: bool) -> Self {
        let text = |key: &str| json[key].as_str().unwrap_or_default();
        let flag = |key: &str| json[key] == true || json[key] == "true";
        let (kind, is_writable) = match text("type") {
            "SINGLE_LINE_TEXT" | "MULTI_LINE_TEXT" | "RICH_TEXT" | "LINK" => (Kind::Text, true),
            "NUMBER" => (Kind::Number, true),
            "DROP_DOWN" | "RADIO_BUTTON" => (Kind::Choice, true),
            "CHECK_BOX" | "MULTI_SELECT" => (Kind::Choices, true),
            "USER_SELECT" | "ORGANIZATION_SELECT" | "GROUP_SELECT" => (Kind::Entities, true),
            "DATE" => (Kind::Date, true),
            "TIME" => (Kind::Time, true),
            "DATETIME" => (Kind::DateTime, true),
            "SUBTABLE" => (Kind::Table, true),
            "CREATED_TIME" | "UPDATED_TIME" => (Kind::DateTime, false),
            "CREATOR" | "MODIFIER" => (Kind::Entity, false),
            "STATUS_ASSIGNEE" => (Kind::Entities, false),
            "CATEGORY" => (Kind::Choices, false),
            "FILE" => (Kind::Files, false),
            "GROUP" | "REFERENCE_TABLE" => (Kind::Nothing, false),
            _ => (Kind::Text, false),
        };
        let bound =
            |key: &str| Number::read(&number::<String>(&json[key]).filter(|_| !json[key].is_null())?, None).ok()?;
        let has_default_value =
            json["defaultValue"].as_array().map_or(!text("defaultValue").is_empty(), |items| !items.is_empty());
        Self {
            code: code.to_owned(),
            label: text("label").to_owned(),
            type_name: text("type").to_owned(),
            kind,
            is_read_only: !is_writable || is_copied || !text("expression").is_empty(),
            is_required: flag("required") && text("type") != "RADIO_BUTTON",
            is_unique: flag("unique"),
            is_lookup: json.get("lookup").is_some(),
            has_default: has_default_value || flag("defaultNowValue"),
            options: json["options"].as_object().into_iter().flatten().map(|(option, _)| option.clone()).collect(),
            lengths: (number(&json["minLength"]), number(&json["maxLength"])),
            range: (bound("minValue"), bound("maxValue")),
            precision,
            fields: fields(&json["fields"], precision),
        }
    }

    /// It cannot be empty.
    pub fn is_radio(&self) -> bool {
        self.type_name == "RADIO_BUTTON"
    }
}

pub fn position(fields: &[Field], code: &str) -> Option<usize> {
    names::position(code, fields.iter().map(|field| field.code.as_str()))
}

pub fn find<'a>(fields: &'a [Field], code: &str) -> Result<&'a Field> {
    if let Some(position) = position(fields, code) {
        return Ok(&fields[position]);
    }
    let in_table = fields.iter().find(|table| position(&table.fields, code).is_some());
    let hint = match (fields.iter().find(|field| field.label.trim().eq_ignore_ascii_case(code)), in_table) {
        (Some(field), _) => format!(". That is the label of the field whose code is `{}`", field.code),
        (None, Some(table)) => format!(". It is in a table: `{}.{code}`", table.code),
        (None, None) => names::suggestion(code, fields.iter().map(|field| field.code.as_str())),
    };
    Err(Error::invalid(format!("the app has no field with the code `{code}`{hint}")).about(code))
}
