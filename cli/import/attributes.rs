//! Reads the attributes of an imported job and records which of them were consumed.
//!
//! A reader consumes an attribute only if its value has the expected type, or is one of the expected choices.
//! Whatever is left at the end becomes a placeholder, so no attribute can be dropped in silence.

use std::cell::RefCell;
use std::collections::HashSet;

use serde_json::Value;

use super::{Diagnostics, Misread};

/// Starts text that stands for a value which the import cannot compute, such as a Terraform expression.
pub const UNKNOWN: char = '\u{1}';
/// The key under which an object may hold its line number. It is not an attribute.
pub const LINE_KEY: &str = "#line";

/// The values of one file that were read, by address.
pub struct UsageTracker<'a> {
    file_text: &'a str,
    /// Objects and arrays whose members were looked at.
    opened: RefCell<HashSet<*const Value>>,
    consumed: RefCell<HashSet<*const Value>>,
}

impl<'a> UsageTracker<'a> {
    pub fn new(file_text: &'a str) -> Self {
        Self { file_text, opened: RefCell::default(), consumed: RefCell::default() }
    }

    pub fn track_root(&'a self, value: &'a Value) -> Attribute<'a> {
        Attribute { value, path: String::new(), line: value[LINE_KEY].as_u64(), tracker: self }
    }
}

/// One value of the job, which may be absent, or an object or a list of further attributes.
#[derive(Clone)]
pub struct Attribute<'a> {
    value: &'a Value,
    /// Such as `filter_masks[1].name`.
    pub path: String,
    line: Option<u64>,
    tracker: &'a UsageTracker<'a>,
}

impl<'a> Attribute<'a> {
    /// Returns the member `key` without consuming it.
    pub fn get(&self, key: &str) -> Self {
        self.tracker.opened.borrow_mut().insert(self.value);
        let separator = if self.path.is_empty() { "" } else { "." };
        self.build_child(&self.value[key], format!("{}{separator}{key}", self.path))
    }

    fn build_child(&self, value: &'a Value, path: String) -> Self {
        Self { value, path, line: value[LINE_KEY].as_u64().or(self.line), tracker: self.tracker }
    }

    /// Returns the items of a list without consuming them.
    pub fn list_items(&self) -> Vec<Self> {
        let Value::Array(items) = self.value else { return Vec::new() };

        self.tracker.opened.borrow_mut().insert(self.value);
        let indexed = items.iter().enumerate();
        indexed.map(|(index, item)| self.build_child(item, format!("{}[{index}]", self.path))).collect()
    }

    /// Returns the objects in a list. A single object, such as one Terraform block, counts as a list of one.
    pub fn list_objects(&self) -> Vec<Self> {
        if self.is_object() {
            vec![self.clone()]
        } else {
            self.list_items().into_iter().filter(Self::is_object).collect()
        }
    }

    pub fn is_object(&self) -> bool {
        self.value.is_object()
    }

    /// Returns false if the attribute is absent, null or empty.
    pub fn is_set(&self) -> bool {
        match self.value {
            Value::Null => false,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(members) => !members.is_empty(),
            Value::Bool(_) | Value::Number(_) => true,
        }
    }

    /// Marks the attribute and everything in it as dealt with.
    pub fn consume(&self) {
        self.tracker.consumed.borrow_mut().insert(self.value);
    }

    /// Consumes the members `keys`, which have no effect on the rows.
    pub fn ignore_members(&self, keys: &[&str]) {
        for key in keys {
            self.get(key).consume();
        }
    }

    /// Returns a scalar's text without consuming it. Terraform converts between strings, numbers and booleans.
    pub fn peek_text(&self) -> Option<String> {
        match self.value {
            Value::String(text) => Some(text.clone()),
            Value::Number(_) | Value::Bool(_) => Some(self.value.to_string()),
            _ => None,
        }
    }

    /// Consumes the attribute if `parse` accepts its text.
    pub fn read_with<T>(&self, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let parsed = parse(&self.peek_text().filter(|text| !text.contains(UNKNOWN))?)?;
        self.consume();
        Some(parsed)
    }

    /// Returns the text, or `None` if it is empty. An unknown value stays unconsumed, and its text names its path.
    pub fn read_text(&self) -> Option<String> {
        let text = self.peek_text().filter(|text| !text.is_empty())?;
        if text.contains(UNKNOWN) {
            return Some(format!("{UNKNOWN}({})", self.describe()));
        }

        self.consume();
        Some(text)
    }

    pub fn require_text(&self) -> Result<String, Misread> {
        self.read_text().ok_or_else(|| self.build_error(format!("`{}` is missing", self.path)))
    }

    pub fn read_bool(&self) -> Option<bool> {
        self.read_with(|text| text.parse().ok())
    }

    pub fn read_integer(&self) -> Option<i64> {
        self.read_with(|text| text.parse().ok())
    }

    /// Returns the translation of the value, if it is the first of a pair in `choices` in any letter case.
    pub fn translate<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        self.read_with(|text| choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(text)).map(|choice| choice.1))
    }

    /// Returns the value if it is one of `choices`, in any letter case.
    pub fn read_choice(&self, choices: &[&'static str]) -> Option<&'static str> {
        self.read_with(|text| choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(text)))
    }

    /// Returns an error at the attribute's line, or at that of the nearest enclosing key that the file has.
    pub fn build_error(&self, message: impl std::fmt::Display) -> Misread {
        let text = self.tracker.file_text;
        let mut offset = 0;
        for key in self.path.split('.').filter_map(|segment| segment.split('[').next()) {
            offset += text[offset..].find(key).unwrap_or(0);
        }

        let line = self.line.map_or_else(|| text[..offset].matches('\n').count() + 1, |line| line as usize);
        Misread::at(line, message)
    }

    fn describe(&self) -> String {
        match self.peek_text() {
            Some(text) => format!("{} = {}", self.path, text.replace(UNKNOWN, "")),
            None => self.path.clone(),
        }
    }

    /// Consumes what is left in this attribute, and returns a placeholder for each part of it.
    /// An unknown value that `output` already names gets its placeholder there, from [`replace_unknown`].
    pub fn build_placeholders(&self, output: &Value, diagnostics: &mut Diagnostics) -> Vec<Value> {
        let mut unconsumed = Vec::new();
        self.collect_unconsumed(&mut unconsumed);
        self.consume();

        let output = output.to_string();
        unconsumed.retain(|attribute| !output.contains(&format!("({} = ", attribute.path)));
        unconsumed.iter().map(|attribute| diagnostics.placeholder(format!("`{}`", attribute.describe()))).collect()
    }

    fn collect_unconsumed(&self, unconsumed: &mut Vec<Self>) {
        let address: *const Value = self.value;
        if !self.is_set() || self.tracker.consumed.borrow().contains(&address) {
            return;
        }

        let is_opened = self.tracker.opened.borrow().contains(&address);
        let children = match self.value {
            Value::Object(members) if is_opened => {
                members.keys().filter(|key| *key != LINE_KEY).map(|key| self.get(key)).collect()
            }
            Value::Array(_) if is_opened => self.list_items(),
            _ => return unconsumed.push(self.clone()),
        };
        for child in children {
            child.collect_unconsumed(unconsumed);
        }
    }
}

/// Replaces each text in `output` that holds an unknown value with a placeholder.
pub fn replace_unknown(output: &mut Value, diagnostics: &mut Diagnostics) {
    match output {
        Value::String(text) if text.contains(UNKNOWN) => {
            *output = diagnostics.placeholder(format!("the value of {text}"));
        }
        Value::Array(items) => {
            for item in items {
                replace_unknown(item, diagnostics);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                replace_unknown(member, diagnostics);
            }
        }
        _ => {}
    }
}
