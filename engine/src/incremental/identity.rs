//! Binds a position to the source that it was reached in.

use std::collections::BTreeMap;

use hakobu_connectors::options::Part;
use hakobu_connectors::{Context, stored};
use hakobu_sql::{Error, Result};

use crate::SourceOptions;
use crate::pipeline::{Node, Scalar, Transfer, Value};
use crate::state::{Position, QualifiedName};

/// Fingerprints of all that selects a transfer's rows. Time variables and `run.id` do not count.
pub struct SourceIdentity {
    name: Option<QualifiedName>,
    selectors: BTreeMap<String, String>,
}

impl SourceIdentity {
    pub fn new(transfer: &Transfer, context: &Context) -> Result<Self> {
        let name = match &transfer.source {
            SourceOptions::Database(options) => Some(options.get_qualified_name(context)?),
            SourceOptions::Kintone(options) => Some(options.get_qualified_name()?),
            SourceOptions::File(_) => None,
        };
        let name = name.map(|parts| parts.map(|part| part.map(|part| stored::fingerprint(&[&part]))));

        // An option that is invalid without the value of its time variable, such as a port, counts with that value.
        let stable_source = transfer.node("source").and_then(|node| stabilize_node(node).read().ok());
        let source_selectors = match stable_source.map(|source| list_selectors(&source, context)) {
            Some(Ok(selectors)) => selectors,
            _ => list_selectors(&transfer.source, context)?,
        };

        let mut selectors = BTreeMap::new();
        for (key, value) in source_selectors {
            selectors.insert(key.to_owned(), stored::fingerprint(&[&value]));
        }
        for (index, step) in transfer.node("steps").map_or(&[][..], Node::items).iter().enumerate() {
            if transfer.step_kind(index) == "filter" {
                selectors.extend(fingerprint_filter_variables(step));
            } else if transfer.step_kind(index) == "sql" {
                selectors.extend(fingerprint_query_variables(step));
            }
        }
        Ok(Self { name, selectors })
    }

    /// Fails if `position` has advanced in another source. What either side does not know is not compared.
    pub fn check_position(&self, position: &Position, transfer_name: &str) -> Result<()> {
        if position.value.is_none() && position.files.is_empty() {
            return Ok(());
        }
        let Some(difference) = self.find_difference(position) else { return Ok(()) };

        Err(Error::failed(format!(
            "the position of `{transfer_name}` was reached in another source: its {difference} differs, \
            so rows could be lost or doubled. Give each source's transfer a distinct `name`. \
            If the source holds the same rows as before, keep the position with `hakobu state FILE --rebind`. \
            To read all rows again, run `hakobu state FILE --reset`"
        )))
    }

    /// Records this source in `position`.
    pub fn bind_position(&self, position: &mut Position) {
        position.source.clone_from(&self.name);
        position.selectors.clone_from(&self.selectors);
    }

    fn find_difference(&self, position: &Position) -> Option<String> {
        let labels = ["host or database", "schema", "table or app"];
        let name_parts = position.source.iter().flatten().zip(self.name.iter().flatten());
        for ((saved, current), label) in name_parts.zip(labels) {
            if saved.is_some() && current.is_some() && saved != current {
                return Some(label.to_owned());
            }
        }

        for (key, current) in &self.selectors {
            if position.selectors.get(key).is_some_and(|saved| saved != current) {
                let option = key.split(' ').next().unwrap_or(key);
                return Some(format!("`{option}`"));
            }
        }
        None
    }
}

fn list_selectors(source: &SourceOptions, context: &Context) -> Result<Vec<(&'static str, String)>> {
    match source {
        SourceOptions::Database(options) => options.list_selectors(context),
        SourceOptions::Kintone(options) => options.list_selectors(),
        SourceOptions::File(options) => {
            let sheet = options.sheet.clone().unwrap_or_default();
            let root = options.root.clone().unwrap_or_default();
            Ok(vec![("sheet", sheet), ("root", root)])
        }
    }
}

/// Returns a copy of `node` in which time variables and `run.id` are replaced by fixed markers.
fn stabilize_node(node: &Node) -> Node {
    let value = match &node.value {
        Value::Scalar(scalar) if scalar.variables.is_empty() => node.value.clone(),
        Value::Scalar(scalar) => Value::Scalar(Scalar { text: scalar.to_stable_text(), ..Scalar::default() }),
        Value::List(items) => Value::List(items.iter().map(stabilize_node).collect()),
        Value::Map(entries) => {
            Value::Map(entries.iter().map(|(key, value)| (key.clone(), stabilize_node(value))).collect())
        }
    };
    Node { line: node.line, span: node.span.clone(), value }
}

/// Returns a selector for the values of a `filter` step's variables, if it has any.
///
/// The key depends on the step as written. Editing the step is therefore allowed, while passing another value is not.
fn fingerprint_filter_variables(step: &Node) -> Option<(String, String)> {
    let mut scalars = Vec::new();
    collect_scalars(step, &mut scalars);
    if scalars.iter().all(|scalar| scalar.variables.is_empty()) {
        return None;
    }

    let mut template = Vec::new();
    let mut values = Vec::new();
    for scalar in scalars {
        for part in scalar.parts() {
            if let Part::Written(text) = part {
                template.push(text);
            }
        }
        values.push(scalar.to_stable_text());
    }

    let key = format!("filter {}", stored::fingerprint(&template));
    Some((key, stored::fingerprint(&[&values.join("\0")])))
}

/// Returns a selector for the values of a `sql` step's variables, with a key like that of a `filter` step.
///
/// A variable in a select list does not count. It selects no rows, and may be a batch label or a hash key.
fn fingerprint_query_variables(step: &Node) -> Option<(String, String)> {
    let mut scalars = Vec::new();
    collect_scalars(step, &mut scalars);
    let query = scalars.first()?;

    let mut template = Vec::new();
    let mut values: Vec<&str> = Vec::new();
    let mut variables = query.variables.iter();
    // Only a FROM confirms a select list, since the word `select` may also be in a comment or a string.
    let mut select_list_start = None;
    for part in query.parts() {
        let Part::Written(text) = part else { continue };
        template.push(text);

        for word in text.split(is_word_separator) {
            if word.eq_ignore_ascii_case("select") {
                select_list_start = Some(values.len());
            } else if word.eq_ignore_ascii_case("from") {
                let start_index = select_list_start.take().unwrap_or(values.len());
                values.truncate(start_index);
            }
        }

        if let Some(variable) = variables.next() {
            values.push(variable.stable_text.as_str());
        }
    }

    if values.is_empty() {
        return None;
    }
    Some((format!("sql {}", stored::fingerprint(&template)), stored::fingerprint(&values)))
}

fn is_word_separator(character: char) -> bool {
    !character.is_alphanumeric() && character != '_'
}

fn collect_scalars<'a>(node: &'a Node, scalars: &mut Vec<&'a Scalar>) {
    match &node.value {
        Value::Scalar(scalar) => scalars.push(scalar),
        Value::List(items) => items.iter().for_each(|item| collect_scalars(item, scalars)),
        Value::Map(entries) => entries.iter().for_each(|(_, value)| collect_scalars(value, scalars)),
    }
}
