//! JSONPath (RFC 9535).

mod extract;
mod steps;
mod tree;

use serde_json_path::JsonPath;

pub use self::extract::{Extractor, Form};
use self::steps::Step;
use crate::{Error, Result};

/// The query library recurses on brackets and segments.
const MOST_NESTING: usize = 32;
const LONGEST: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Key(String),
    Index(usize),
}

#[derive(Clone, Debug)]
pub struct Path {
    /// The names and indices that it starts with.
    start: Vec<Segment>,
    /// `None` if those are all.
    query: Option<Query>,
}

#[derive(Clone, Debug)]
struct Query {
    whole: JsonPath,
    /// What follows the start, if it is that simple.
    steps: Option<Vec<Step>>,
    /// It selects one value at most. Other queries give an array.
    is_singular: bool,
}

impl Path {
    /// The leading `$.` is optional.
    pub fn new(text: &str) -> Result<Self> {
        let invalid = |why: &dyn std::fmt::Display| {
            Error::invalid(format!(
                "`{text}` is not a JSONPath: {why}. A name with spaces or symbols is written $['a b']"
            ))
            .about(text)
        };
        if text.len() > LONGEST || nesting(text) > MOST_NESTING || text.matches('.').count() > 200 {
            return Err(invalid(&"it is too long or nested too deep"));
        }
        let full = match text.trim() {
            rooted if rooted.starts_with('$') => rooted.to_owned(),
            bracketed if bracketed.starts_with(['[', '.']) => format!("${bracketed}"),
            bare => format!("$.{bare}"),
        };
        let mut steps = steps::parse(&full[1..]);
        let plain = |step: &Step| if let Step::Plain(segment) = step { Some(segment.clone()) } else { None };
        let start: Vec<Segment> = steps.iter().flatten().map_while(plain).collect();
        steps.iter_mut().for_each(|steps| drop(steps.drain(..start.len())));
        if steps.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Self { start, query: None });
        }
        let whole = JsonPath::parse(&full).map_err(|error| invalid(&error))?;
        // The grammar allows only singular queries in a comparison.
        let is_singular = JsonPath::parse(&format!("$[?{full} == 0]")).is_ok();
        Ok(Self { start, query: Some(Query { whole, steps, is_singular }) })
    }

    pub fn of_key(key: &str) -> Self {
        Self { start: vec![Segment::Key(key.to_owned())], query: None }
    }

    /// `None` unless it has only names and indices.
    pub fn into_plain(self) -> Option<Vec<Segment>> {
        self.query.is_none().then_some(self.start)
    }
}

fn nesting(text: &str) -> usize {
    let depths = text.bytes().scan(0usize, |depth, byte| {
        *depth = match byte {
            b'[' | b'(' => *depth + 4,
            b']' | b')' => depth.saturating_sub(4),
            _ => *depth,
        };
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}
