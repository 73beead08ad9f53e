//! YAML as a tree that remembers lines and the text of every scalar.

use std::collections::{HashMap, HashSet};

use hakobu_connectors::options::Scalar;
use saphyr_parser::{Event, Parser, ScalarStyle};

use super::Problem;

const MOST_DEPTH: usize = 64;
/// Aliases of aliases can make a small file enormous.
const MOST_WEIGHT: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub line: usize,
    /// Where it starts and ends, in characters.
    pub span: std::ops::Range<usize>,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Scalar(scalar) = &self.value { Some(&scalar.text) } else { None }
    }

    pub fn entries(&self) -> &[(Self, Self)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name.text() == Some(key)).map(|(_, value)| value)
    }

    fn children(&self) -> impl Iterator<Item = &Self> {
        self.items().iter().chain(self.entries().iter().flat_map(|(key, value)| [key, value]))
    }

    /// The first scalar at or below this node that `test` accepts.
    pub fn find(&self, test: &dyn Fn(&str) -> bool) -> Option<&Self> {
        if self.text().is_some_and(test) { Some(self) } else { self.children().find_map(|child| child.find(test)) }
    }

    /// The value of the first map at or below this node whose only key is `key`.
    pub fn find_value(&self, key: &str) -> Option<&Self> {
        self.get(key)
            .filter(|_| self.entries().len() == 1)
            .or_else(|| self.children().find_map(|child| child.find_value(key)))
    }

    /// Its size once aliases are copied, and its depth.
    fn measure(&self) -> (usize, usize) {
        let own = 64 + self.text().map_or(0, str::len);
        self.children()
            .map(Self::measure)
            .fold((own, 1), |(weight, depth), child| (weight + child.0, depth.max(child.1 + 1)))
    }
}

pub fn parse(text: &str) -> Result<Node, Problem> {
    // The open lists and maps: each one's node, anchor and children so far.
    let mut open: Vec<(Node, usize, Vec<Node>)> = Vec::new();
    let (mut anchors, mut root, mut copied) = (HashMap::<usize, Node>::new(), None, 0);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| syntax(error.marker().line(), error.info(), text))?;
        let line = span.start.line();
        let node = |value| Node { line, span: span.start.index()..span.end.index(), value };
        let (finished, anchor) = match event {
            Event::Scalar(.., Some(tag)) if !tag.is_yaml_core_schema() => {
                return Err(Problem::at(
                    line,
                    "a value that starts with `!` is a YAML tag. Put it in quotes, as in \"!=\"",
                ));
            }
            Event::Scalar(text, style, anchor, tag) => {
                // The parser spells a missing value `~`.
                let text =
                    if span.is_empty() && style == ScalarStyle::Plain { String::new() } else { text.into_owned() };
                (
                    node(Value::Scalar(Scalar {
                        variables: Vec::new(),
                        text,
                        is_bare: style == ScalarStyle::Plain && tag.is_none(),
                    })),
                    anchor,
                )
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) if open.len() < MOST_DEPTH => {
                let value = if matches!(event, Event::SequenceStart(..)) {
                    Value::List(Vec::new())
                } else {
                    Value::Map(Vec::new())
                };
                open.push((node(value), anchor, Vec::new()));
                continue;
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                return Err(Problem::at(line, "this is nested too deep"));
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some((start, anchor, children)) = open.pop() else { continue };
                let value = if matches!(start.value, Value::List(_)) {
                    Value::List(children)
                } else {
                    Value::Map(pair_up(children)?)
                };
                (Node { value, span: start.span.start..span.end.index(), ..start }, anchor)
            }
            Event::Alias(anchor) => {
                let original =
                    anchors.get(&anchor).ok_or_else(|| Problem::at(line, "this alias is inside its own anchor"))?;
                let (weight, depth) = original.measure();
                copied += weight;
                if copied > MOST_WEIGHT || depth + open.len() > MOST_DEPTH {
                    return Err(Problem::at(line, "the aliases make this file too large or too deep"));
                }
                (original.clone(), 0)
            }
            _ => continue,
        };
        if anchor > 0 {
            anchors.insert(anchor, finished.clone());
        }
        match open.last_mut() {
            Some((_, _, children)) => children.push(finished),
            None if finished.text() == Some("") => {}
            None if root.is_some() => {
                return Err(Problem::at(
                    line,
                    "a pipeline is one YAML document. For several transfers, use `transfers:`",
                ));
            }
            None => root = Some(finished),
        }
    }
    root.ok_or_else(|| {
        Problem::at(1, "the file is empty. A pipeline needs `source` and `sink`; `hakobu init` writes one")
    })
}

fn pair_up(children: Vec<Node>) -> Result<Vec<(Node, Node)>, Problem> {
    let (mut children, mut entries, mut seen) = (children.into_iter(), Vec::new(), HashSet::new());
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let name = key.text().ok_or_else(|| {
            Problem::at(key.line, "a key must be plain text. Inside { } or [ ], put a value with `${…}` in quotes")
        })?;
        if !seen.insert(name.to_owned()) {
            return Err(Problem::at(
                key.line,
                format!("`{name}` is given twice. Remove one; each step needs a `-` of its own"),
            ));
        }
        entries.push((key, value));
    }
    let is_merge = |key: &Node| matches!(&key.value, Value::Scalar(key) if key.is_bare && key.text == "<<");
    if let Some(at) = entries.iter().position(|(key, _)| is_merge(key)) {
        let merged = merged_entries(&entries[at].1)?;
        let is_new = |(key, _): &(Node, Node)| seen.insert(key.text().unwrap_or_default().to_owned());
        entries.splice(at..=at, merged.into_iter().filter(is_new));
    }
    Ok(entries)
}

/// What `<<` brings in: the entries of one map, or of each in a list.
fn merged_entries(value: &Node) -> Result<Vec<(Node, Node)>, Problem> {
    let maps = if let Value::List(maps) = &value.value { maps } else { std::slice::from_ref(value) };
    match maps.iter().all(|map| matches!(map.value, Value::Map(_))) {
        true => Ok(maps.iter().flat_map(Node::entries).cloned().collect()),
        false => Err(Problem::at(value.line, "`<<` takes a map or a list of maps, as in `<<: *name`")),
    }
}

fn syntax(line: usize, what: &str, text: &str) -> Problem {
    let here = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let indent = &here[..here.len() - here.trim_start().len()];
    let remedy = if indent.contains(['\t', '\u{3000}', '\u{A0}']) {
        "Indent with plain spaces, not tabs or full-width spaces"
    } else if here.starts_with("```") {
        "Remove the ``` lines, which are Markdown"
    } else if text.lines().take(line).any(|line| line.contains(":\u{A0}") || line.contains(":\u{3000}")) {
        "A colon on or above this line has a no-break or full-width space after it. Use a plain space"
    } else if what.contains("escape") {
        "Inside double quotes a backslash is written twice; or use single quotes"
    } else if has_bare_variable(here) {
        "Inside { } or [ ], put a value with `${…}` in quotes"
    } else {
        "Check the indentation and brackets, and quote values that hold `: `, ` #` or start with a symbol"
    };
    Problem::at(line, format!("this is not valid YAML: {what}. {remedy}"))
}

/// Whether a `${` stands outside quotes, after a bracket.
fn has_bare_variable(line: &str) -> bool {
    line.match_indices("${").map(|(at, _)| &line[..at]).any(|before| {
        before.contains(['{', '[']) && ['"', '\''].iter().all(|quote| before.matches(*quote).count() % 2 == 0)
    })
}
