//! TROCCO's custom variables, written `$name$`, as hakobu's `${name}`.

use hakobu_engine::sql::time::{DAY, Format, Instant, Zone};
use serde_json::{Map, Value, json};

use super::read_zone_or_utc;
use crate::import::Misread;
use crate::import::attributes::{Attribute, UNKNOWN};
use crate::yaml::verbatim;

/// In a query, what follows one of these words is a name or a keyword's argument, where a text value cannot stand.
const NAME_KEYWORDS: [&str; 6] = ["from", "join", "select", "by", "limit", "offset"];

struct Variable {
    /// With its dollar signs.
    trocco_name: String,
    name: String,
    /// The value of a `string` variable.
    fixed_value: Option<String>,
}

/// The variables of one job. Its input and its output each declare their own, and may use one name for two values.
#[derive(Default)]
pub struct Variables {
    input: Vec<Variable>,
    output: Vec<Variable>,
}

impl Variables {
    /// Reads the variables in the options of both ends, and adds their definitions to `vars`.
    pub fn declare(input: &Attribute, output: &Attribute, vars: &mut Map<String, Value>) -> Result<Self, Misread> {
        Ok(Self { input: declare_variables(input, vars)?, output: declare_variables(output, vars)? })
    }

    /// Reads the text of `attribute`, with its variables translated.
    pub fn read_template(&self, attribute: &Attribute) -> Option<String> {
        Some(self.translate_text(&attribute.read_text()?, attribute))
    }

    pub fn require_template(&self, attribute: &Attribute) -> Result<String, Misread> {
        Ok(self.translate_text(&attribute.require_text()?, attribute))
    }

    /// Translates the variables in `text`, which comes from `attribute`.
    pub fn translate_text(&self, text: &str, attribute: &Attribute) -> String {
        let mut translated = String::new();
        let mut rest = text;
        while let Some((start, variable)) = self.find_first(rest, attribute) {
            translated.push_str(&verbatim(&rest[..start]));
            // A dollar sign before `${name}` would escape it.
            if translated.ends_with('$') || self.is_ambiguous(variable, attribute) {
                return format!("{UNKNOWN}({} = {text})", attribute.path);
            }
            translated.push_str(&format!("${{{}}}", variable.name));
            rest = &rest[start + variable.trocco_name.len()..];
        }
        translated + &verbatim(rest)
    }

    /// Reads a query whose literals are in `quote`. TROCCO pastes a variable's text into it, but hakobu always
    /// passes one value, so a query that needs the text as syntax is returned as an unknown value.
    pub fn read_query(&self, attribute: &Attribute, quote: char) -> Option<String> {
        let query = attribute.read_text()?;
        let is_name_part = |character: char| character.is_alphanumeric() || "_.\"`".contains(character);

        for mut rest in query.split(quote).step_by(2) {
            while let Some((start, variable)) = self.find_first(rest, attribute) {
                let before = rest[..start].to_lowercase();
                rest = &rest[start + variable.trocco_name.len()..];

                let is_in_name = before.ends_with(is_name_part)
                    || rest.starts_with(is_name_part)
                    || before.split_whitespace().last().is_some_and(|word| NAME_KEYWORDS.contains(&word));
                let is_syntax = variable.fixed_value.as_ref().is_some_and(|value| value.parse::<f64>().is_err());
                if is_in_name || is_syntax {
                    let name = &variable.trocco_name;
                    return Some(format!("{UNKNOWN}a query that uses {name} as syntax, not as one value: {query}"));
                }
            }
        }
        Some(self.translate_text(&query, attribute))
    }

    /// Returns whether `text` holds a variable that changes from run to run.
    pub fn has_time_variable(&self, text: &str) -> bool {
        let mut variables = self.input.iter().chain(&self.output);
        variables.any(|variable| variable.fixed_value.is_none() && text.contains(&variable.trocco_name))
    }

    /// Returns `text`, which comes from `attribute`, with the values of its `string` variables filled in.
    pub fn fill_fixed_values(&self, text: &str, attribute: &Attribute) -> String {
        let mut text = text.to_owned();
        for variable in self.list_in_scope(attribute) {
            if let Some(value) = &variable.fixed_value {
                text = text.replace(&variable.trocco_name, value);
            }
        }
        text
    }

    /// Lists the variables that `attribute` can use, those of its own end first.
    fn list_in_scope(&self, attribute: &Attribute) -> impl Iterator<Item = &Variable> {
        if attribute.path.starts_with("output_option") {
            self.output.iter().chain(&self.input)
        } else {
            self.input.iter().chain(&self.output)
        }
    }

    /// Returns the first variable in `text`, with its byte offset.
    fn find_first(&self, text: &str, attribute: &Attribute) -> Option<(usize, &Variable)> {
        text.match_indices('$').find_map(|(start, _)| {
            let mut variables = self.list_in_scope(attribute);
            Some((start, variables.find(|variable| text[start..].starts_with(&variable.trocco_name))?))
        })
    }

    /// A filter belongs to neither end, so it cannot use a name that the two define differently.
    fn is_ambiguous(&self, variable: &Variable, attribute: &Attribute) -> bool {
        attribute.path.starts_with("filter_")
            && self.output.iter().any(|other| other.trocco_name == variable.trocco_name && other.name != variable.name)
    }
}

fn declare_variables(options: &Attribute, vars: &mut Map<String, Value>) -> Result<Vec<Variable>, Misread> {
    let mut variables = Vec::new();
    for setting in options.get("custom_variable_settings").list_objects() {
        let trocco_name = setting.get("name").require_text()?;
        let fixed_value = match setting.get("type").read_choice(&["string", "timestamp", "timestamp_runtime"]) {
            Some("string") => {
                setting.ignore_members(&["quantity", "unit", "direction", "format", "time_zone"]);
                Some(setting.get("value").read_text().unwrap_or_default())
            }
            _ => None,
        };
        let definition = match &fixed_value {
            Some(value) => json!(verbatim(value)),
            None => build_time_variable(&setting).unwrap_or_else(|| describe_time_variable(&trocco_name, &setting)),
        };

        let name = choose_name(&trocco_name, &definition, vars);
        vars.insert(name.clone(), definition);
        if trocco_name.contains(UNKNOWN) {
            continue;
        }
        variables.push(Variable { trocco_name, name, fixed_value });
    }
    Ok(variables)
}

/// Returns a name that is free in `vars`, or that already has `definition`.
fn choose_name(trocco_name: &str, definition: &Value, vars: &Map<String, Value>) -> String {
    let mut base_name = trocco_name.trim_matches('$').replace(|character: char| !character.is_alphanumeric(), "_");
    let is_reserved = base_name.starts_with("source_url") || base_name.starts_with("sink_url");
    if is_reserved || !base_name.starts_with(char::is_alphabetic) {
        base_name.insert(0, '_');
    }

    let mut name = base_name.clone();
    let mut number = 1;
    while vars.get(&name).is_some_and(|known| known != definition) {
        number += 1;
        name = format!("{base_name}_{number}");
    }
    name
}

/// Returns `None` if the setting is incomplete, or if TROCCO does not document what it means.
fn build_time_variable(setting: &Attribute) -> Option<Value> {
    let sign = setting.get("direction").translate(&[("ago", -1), ("later", 1)])?;
    let count = setting.get("quantity").read_integer()?.checked_mul(sign)?;
    let format = setting.get("format").read_text()?;
    let (offset, day_of_month) = match setting.get("unit").read_text()?.as_str() {
        "minute" => (format!("{count}m"), None),
        "hour" => (format!("{count}h"), None),
        "date" => (format!("{count}d"), None),
        "month" => (format!("{count}mo"), None),
        "month_start" => (format!("{count}mo"), Some("first")),
        "month_end" => (format!("{count}mo"), Some("last")),
        "prev_month_end" if count == 0 => ("-1mo".to_owned(), Some("last")),
        _ => return None,
    };
    if day_of_month.is_some() && !is_date_format(&format) {
        return None;
    }

    setting.ignore_members(&["value"]);
    let timezone = read_zone_or_utc(&setting.get("time_zone"));
    Some(json!({"offset": offset, "day_of_month": day_of_month, "format": verbatim(&format), "timezone": timezone}))
}

/// Returns the unknown value that stands for a whole time variable.
fn describe_time_variable(trocco_name: &str, setting: &Attribute) -> Value {
    setting.consume();

    let keys = ["type", "quantity", "unit", "direction", "format", "time_zone"];
    let parts: Vec<String> = keys.iter().filter_map(|key| setting.get(key).peek_text()).collect();
    json!(format!("{UNKNOWN}the variable {trocco_name} ({})", parts.join(", ")))
}

/// Returns whether `format` prints the first and the last moment of a day alike.
fn is_date_format(format: &str) -> bool {
    let zone = Zone::utc();
    Format::new(format).is_ok_and(|format| {
        format.to_text(Instant { seconds: 0, nanos: 0 }, &zone)
            == format.to_text(Instant { seconds: DAY - 1, nanos: 999_999_999 }, &zone)
    })
}
