//! `${name}`. Variables are filled into parsed values, so they cannot change the file's structure.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use hakobu_connectors::options::{Either, FilledVariable, Scalar};
use hakobu_sql::time::calendar::Date;
use hakobu_sql::time::{DAY, Format, Instant, Reading, Zone};
use hakobu_sql::{Error, Result, names};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Problem;
use super::template::{ENVIRONMENT_PREFIX, Fragment, split_template};
use super::yaml::{Node, Value};

const LONGEST_VALUE: usize = 4 << 20;
const MOST_NESTING: usize = 32;

/// A time relative to the run's start.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TimeVariable {
    /// Such as `-1d`. The units are `m`, `h`, `d` and `mo`.
    offset: Option<String>,
    /// Moves the date to this day of its month, after `offset`.
    day_of_month: Option<DayOfMonth>,
    /// Default: RFC 3339.
    format: Option<Format>,
    timezone: Option<Zone>,
}

pub type Definition = Either<Scalar, TimeVariable>;

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum DayOfMonth {
    First,
    Last,
}

/// The value of a variable. See [`FilledVariable`] for the fields.
#[derive(Clone, Debug)]
pub struct VariableValue {
    pub text: String,
    stable_text: String,
    is_from_environment: bool,
}

impl VariableValue {
    fn from_scalar(scalar: Scalar) -> Self {
        Self {
            stable_text: scalar.to_stable_text(),
            is_from_environment: scalar.variables.iter().any(|variable| variable.is_from_environment),
            text: scalar.text,
        }
    }

    fn from_text(text: String) -> Self {
        Self { stable_text: text.clone(), text, is_from_environment: false }
    }

    /// Creates the value of a time variable or of `run.id`.
    fn for_this_run(name: &str, text: String) -> Self {
        Self { text, stable_text: format!("${{{name}}}"), is_from_environment: false }
    }

    /// Returns whether it depends on the run's start time or number.
    pub fn varies_by_run(&self) -> bool {
        self.text != self.stable_text
    }
}

/// The value of each variable that the file uses. An unset environment variable with a default is empty here.
pub type Values = HashMap<String, VariableValue>;

pub struct Resolver<'a> {
    root: &'a Node,
    given: &'a [(String, String)],
    now: Instant,
    run_id: u64,
    values: RefCell<Values>,
    resolving: RefCell<Vec<String>>,
    /// The number of `:-` defaults around the text that is being filled.
    default_depth: Cell<usize>,
}

impl<'a> Resolver<'a> {
    pub fn new(root: &'a Node, given: &'a [(String, String)], now: Instant, run_id: u64) -> Self {
        let (values, resolving, default_depth) = Default::default();
        Self { root, given, now, run_id, values, resolving, default_depth }
    }

    pub fn into_values(self) -> Values {
        self.values.into_inner()
    }

    pub fn filled(&self, node: &Node) -> Result<Node, Problem> {
        let value = match &node.value {
            Value::List(items) => Value::List(items.iter().map(|item| self.filled(item)).collect::<Result<_, _>>()?),
            Value::Map(entries) => {
                Value::Map(entries.iter().map(|entry| self.filled_entry(node, entry)).collect::<Result<_, _>>()?)
            }
            Value::Scalar(scalar) => {
                Value::Scalar(Scalar { is_bare: scalar.is_bare, ..self.fill_template(&scalar.text, node.line)? })
            }
        };
        Ok(Node { line: node.line, span: node.span.clone(), value })
    }

    fn fill_template(&self, template: &str, line: usize) -> Result<Scalar, Problem> {
        let is_variable = |name: &str| self.find_definition(name).is_some() || self.find_override(name).is_some();
        let mut scalar = Scalar::default();
        let mut stable_length = 0;
        for fragment in split_template(template, is_variable) {
            let (name, value) = match fragment {
                Fragment::Text(text) => {
                    scalar.text.push_str(text);
                    continue;
                }
                Fragment::Variable(name) => (name, self.value(name, line)?),
                Fragment::WithDefault { name, default } => (name, self.resolve_with_default(name, default, line)?),
                Fragment::Malformed(name) => return Err(describe_malformed_reference(name, line)),
            };

            let start = scalar.text.len();
            scalar.text.push_str(&value.text);
            stable_length += value.stable_text.len();
            if scalar.text.len().max(stable_length) > LONGEST_VALUE {
                return Err(Problem::at(line, "its variables make this value too long"));
            }
            scalar.variables.push(FilledVariable {
                name: name.to_owned(),
                range: start..scalar.text.len(),
                stable_text: value.stable_text,
                is_from_environment: value.is_from_environment,
            });
        }
        Ok(scalar)
    }

    fn find_definition(&self, name: &str) -> Option<&Node> {
        self.root.get("vars")?.get(name)
    }

    /// Returns the value of the last `--var` with this name.
    fn find_override(&self, name: &str) -> Option<&String> {
        self.given.iter().rfind(|(given, _)| given == name).map(|(_, value)| value)
    }

    /// Resolves `${env.NAME:-default}`. As in the shell, the default applies if the variable is unset or empty.
    fn resolve_with_default(&self, name: &str, default: &str, line: usize) -> Result<VariableValue, Problem> {
        let value = read_environment(name, line)?;
        let value = value.unwrap_or_else(|| VariableValue::from_text(String::new()));
        self.values.borrow_mut().insert(name.to_owned(), value.clone());
        if !value.text.is_empty() {
            return Ok(value);
        }

        let depth = self.default_depth.get();
        if depth == MOST_NESTING {
            return Err(Problem::at(line, format!("defaults of variables are nested more than {MOST_NESTING} deep")));
        }
        self.default_depth.set(depth + 1);
        let filled = self.fill_template(default, line);
        self.default_depth.set(depth);
        filled.map(VariableValue::from_scalar)
    }

    /// A definition is filled only when it is used, so that `--var` can stand in for one that needs the environment.
    fn filled_entry(&self, map: &Node, (key, value): &(Node, Node)) -> Result<(Node, Node), Problem> {
        if std::ptr::eq(map, self.root) && key.text() == Some("vars") {
            let unused = |(name, definition): &(Node, Node)| {
                (
                    name.clone(),
                    self.filled(definition)
                        .unwrap_or_else(|_| Node { value: Value::Scalar(Scalar::default()), ..name.clone() }),
                )
            };
            let before = self.values.borrow().clone();
            let value = if value.entries().is_empty() {
                value.clone()
            } else {
                Node { value: Value::Map(value.entries().iter().map(unused).collect()), ..key.clone() }
            };
            self.values.replace(before);
            return Ok((key.clone(), value));
        }
        Ok((self.filled(key)?, self.filled(value)?))
    }

    fn value(&self, name: &str, line: usize) -> Result<VariableValue, Problem> {
        // The entry of an environment variable may be the empty one that a reference with a default has left.
        if let Some(known) = self.values.borrow().get(name).filter(|_| !name.starts_with(ENVIRONMENT_PREFIX)) {
            return Ok(known.clone());
        }
        if self.resolving.borrow().iter().any(|open| open == name) || self.resolving.borrow().len() > MOST_NESTING {
            return Err(Problem::at(line, format!("the variable `{name}` is defined by itself")));
        }
        self.resolving.borrow_mut().push(name.to_owned());
        let value = self.resolve(name, line);
        self.resolving.borrow_mut().pop();
        value.inspect(|value| drop(self.values.borrow_mut().insert(name.to_owned(), value.clone())))
    }

    fn resolve(&self, name: &str, line: usize) -> Result<VariableValue, Problem> {
        if let Some(variable) = name.strip_prefix(ENVIRONMENT_PREFIX) {
            return read_environment(name, line)?.ok_or_else(|| {
                Problem::at(line, format!("the environment variable {variable} is not set. Set it before the run"))
            });
        }
        if name == "run.id" {
            let text = self.find_override(name).cloned().unwrap_or_else(|| self.run_id.to_string());
            return Ok(VariableValue::for_this_run(name, text));
        }

        let definition = self.find_definition(name);
        if let Some(text) = self.find_override(name).cloned() {
            let is_time = definition.is_some_and(|definition| matches!(definition.value, Value::Map(_)));
            return Ok(if is_time { VariableValue::for_this_run(name, text) } else { VariableValue::from_text(text) });
        }
        let Some(definition) = definition else {
            let defined = self.root.get("vars").into_iter().flat_map(Node::entries).filter_map(|(name, _)| name.text());
            let hint = match std::env::var_os(name) {
                Some(_) => format!(". Did you mean `${{env.{name}}}`?"),
                None => names::suggestion(
                    name,
                    defined.chain(self.given.iter().map(|(name, _)| name.as_str())).chain(["run.id"]),
                ),
            };
            return Err(Problem::at(
                line,
                format!(
                    "the variable `{name}` is not defined. Add it to `vars`, pass `--var {name}=…`, or write `$${{{name}}}` for that text{hint}"
                ),
            ));
        };
        match self.filled(definition)?.read()? {
            Definition::Short(scalar) => Ok(VariableValue::from_scalar(scalar)),
            Definition::Full(time) => {
                let usual =
                    || self.root.get("timezone").map_or(Ok(None), |zone| self.filled(zone)?.read::<Option<Zone>>());
                let zone = time.timezone.clone().map_or_else(|| usual().map(Option::unwrap_or_default), Ok)?;
                let text = time.text(self.now, &zone).map_err(|error| Problem::at(definition.line, error))?;
                Ok(VariableValue::for_this_run(name, text))
            }
        }
    }
}

/// Returns the value of `name`, which has the prefix `env.`, or `None` if it is unset.
fn read_environment(name: &str, line: usize) -> Result<Option<VariableValue>, Problem> {
    let variable = &name[ENVIRONMENT_PREFIX.len()..];
    let Some(value) = std::env::var_os(variable) else { return Ok(None) };
    let text = value
        .into_string()
        .map_err(|_| Problem::at(line, format!("the environment variable {variable} is not valid UTF-8")))?;
    Ok(Some(VariableValue { is_from_environment: true, ..VariableValue::from_text(text) }))
}

fn describe_malformed_reference(name: &str, line: usize) -> Problem {
    let remedy = if name.starts_with(ENVIRONMENT_PREFIX) {
        format!("Write `${{{name}}}` or `${{{name}:-default}}`")
    } else {
        format!("Write `${{{name}}}`, with its default in `vars`")
    };
    Problem::at(
        line,
        format!("the reference to `{name}` is malformed. {remedy}, or start it with `$$` for literal text"),
    )
}

impl TimeVariable {
    /// Days and months move the calendar in `zone`, so a day with a clock change is still one day.
    fn text(&self, now: Instant, zone: &Zone) -> Result<String> {
        let invalid = || Error::invalid("`offset` is a whole number and a unit, `m`, `h`, `d` or `mo`, such as -1d");
        let offset = self.offset.as_deref().map_or("0h", |offset| if offset == "0" { "0h" } else { offset.trim() });
        let (count, unit) = offset.split_at(offset.find(char::is_alphabetic).ok_or_else(invalid)?);
        let count = i64::from(count.trim().parse::<i32>().map_err(|_| invalid())?);
        let get_local_day = |instant: Instant| zone.local(instant).div_euclid(DAY);
        let move_to_day = |instant: Instant, days: i64| {
            let local = days * DAY + zone.local(instant).rem_euclid(DAY);
            Reading { local, nanos: instant.nanos, offset: None }.instant(zone)
        };
        let instant = match unit {
            "d" | "mo" if count == 0 => now,
            "m" => Instant { seconds: now.seconds + count * 60, ..now },
            "h" => Instant { seconds: now.seconds + count * 3600, ..now },
            "d" => move_to_day(now, get_local_day(now) + count),
            "mo" => move_to_day(now, Date::from_days(get_local_day(now)).add_months(count).to_days()),
            _ => return Err(invalid()),
        };
        let mut instant = instant.in_range().map_err(|reason| Error::invalid(format!("this time is {reason}")))?;

        if let Some(day_of_month) = self.day_of_month {
            let first = Date { day: 1, ..Date::from_days(get_local_day(instant)) };
            let days = match day_of_month {
                DayOfMonth::First => first.to_days(),
                DayOfMonth::Last => first.add_months(1).to_days() - 1,
            };
            instant = move_to_day(instant, days);
        }
        Ok(self.format.as_ref().map_or_else(|| instant.to_text(zone), |format| format.to_text(instant, zone)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stable_text_has_markers_for_times_and_the_run_id() {
        let yaml = "vars: {day: {offset: -1d}, since: {}, file: 'in-${day}', tenant: a}\n\
                    value: ${tenant}/${file}/${since}/${run.id}/${env.HAKOBU_TEST_UNSET:-x${day}}";
        let root = super::super::yaml::parse(yaml).unwrap();
        let overrides = [("since".to_owned(), "2020".to_owned()), ("tenant".to_owned(), "b".to_owned())];
        let resolver = Resolver::new(&root, &overrides, Instant { seconds: DAY, nanos: 0 }, 7);

        let scalar: Scalar = resolver.filled(root.get("value").unwrap()).unwrap().read().unwrap();

        assert_eq!(scalar.text, "b/in-1970-01-01T00:00:00Z/2020/7/x1970-01-01T00:00:00Z");
        assert_eq!(scalar.to_stable_text(), "b/in-${day}/${since}/${run.id}/x${day}");
    }
}
