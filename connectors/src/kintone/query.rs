//! Reading records by query, page by page.

use std::sync::Arc;

use hakobu_sql::{Error, Result};
use serde_json::{Value, json};

use super::client::{Client, Refusal};
use super::form::{ID, number};
use crate::options::{Part, Scalar};

pub const PAGE: usize = 500;

fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\t', "\\t")
}

/// Returns whether `text` can stand in a query. kintone rejects a line break, and documents no escape for it.
pub fn is_valid_literal(text: &str) -> bool {
    !text.contains(['\n', '\r'])
}

pub fn literal(text: &str) -> String {
    format!("\"{}\"", escaped(text))
}

/// The user's `query`, in which a variable is always one value, inside quotes or not.
pub fn condition(query: &Scalar) -> Result<String> {
    let (mut text, mut outside) = (String::new(), String::new());
    let (mut in_quotes, mut after_escape, mut depth) = (false, false, 0);
    for part in query.parts() {
        match part {
            Part::Filled(_) if after_escape => depth = i32::MIN / 2,
            Part::Filled(value) if !is_valid_literal(value) => {
                let message =
                    "a variable in `query` contains a line break, which kintone rejects. Remove it from the value";
                return Err(Error::invalid(message).about("query"));
            }
            Part::Filled(value) => text.push_str(&if in_quotes { escaped(value) } else { literal(value) }),
            Part::Written(written) => {
                for character in written.chars() {
                    in_quotes ^= character == '"' && !after_escape;
                    after_escape = in_quotes && character == '\\' && !after_escape;
                    outside.push(if in_quotes { ' ' } else { character.to_ascii_lowercase() });
                    depth += i32::from(!in_quotes && character == '(') - i32::from(!in_quotes && character == ')');
                    if in_quotes && character == '\t' { text.push_str("\\t") } else { text.push(character) }
                }
            }
        }
    }
    let words: Vec<&str> = outside.split_whitespace().collect();
    let has_clause = words
        .windows(2)
        .any(|pair| pair == ["order", "by"] || matches!(pair[0], "limit" | "offset") && pair[1].parse::<u64>().is_ok());
    if has_clause {
        return Err(Error::invalid("`query` is only a condition: records are read in the order of `$id`. To sort or limit them, add a `sql` step").about("query"));
    }
    if in_quotes || depth != 0 {
        return Err(Error::invalid("`query` has a quote or a bracket that is not closed").about("query"));
    }
    Ok(text.trim().to_owned())
}

pub fn id_of(record: &Value) -> Result<u64> {
    number(&record[ID]["value"]).ok_or_else(|| Error::failed("kintone gave a record without its `$id`"))
}

/// Pages by `$id`, since such a read can be repeated, whereas a cursor would lose a page.
pub struct Pages {
    client: Arc<Client>,
    conditions: Vec<String>,
    fields: Vec<String>,
    after: u64,
    is_done: bool,
    /// Known after the first page.
    pub total: Option<u64>,
}

impl Pages {
    pub fn new(client: &Arc<Client>, conditions: Vec<String>, mut fields: Vec<String>, after: u64) -> Self {
        fields.retain(|code| code != ID);
        fields.push(ID.to_owned());
        Self { client: client.clone(), conditions, fields, after, is_done: false, total: None }
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    pub fn try_next(&mut self) -> Result<Result<Vec<Value>, Refusal>> {
        let conditions: String = self
            .conditions
            .iter()
            .filter(|condition| !condition.is_empty())
            .map(|condition| format!("({condition}) and "))
            .collect();
        let mut parameters = json!({"query": format!("{conditions}$id > {} order by $id asc limit {PAGE}", self.after), "fields": self.fields});
        if self.total.is_none() {
            parameters["totalCount"] = json!(true);
        }
        let mut answer = match self.client.get("records.json", parameters)? {
            Ok(answer) => answer,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let Value::Array(records) = answer["records"].take() else {
            return Err(self.client.silent("its reply has no records"));
        };
        let count = number(&answer["totalCount"]);
        self.is_done = records.len() < PAGE || count == Some(PAGE as u64);
        self.total = self.total.or(count).or(Some(0));
        let last = records.last().map(id_of).transpose()?;
        if last.is_some_and(|last| last <= self.after) {
            return Err(self.client.silent("its pages do not advance"));
        }
        self.after = last.unwrap_or(self.after);
        Ok(Ok(records))
    }
}

impl Iterator for Pages {
    type Item = Result<Vec<Value>>;

    fn next(&mut self) -> Option<Self::Item> {
        let page = (!self.is_done).then(|| self.try_next()?.map_err(|refusal| self.client.failure(&refusal)))?;
        self.is_done |= page.is_err();
        Some(page)
    }
}
