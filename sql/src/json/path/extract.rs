//! Taking the values at several paths out of a column of JSON.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, BooleanArray, StringViewArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use serde_json_path::{JsonPath, PathElement};

use super::steps::{Step, select};
use super::tree::Tree;
use super::{Path, Segment};
use crate::json::scan::Scanned;
use crate::json::shapes::{Finder, find_all};
use crate::json::{print_compact, print_text};
use crate::kernel::{also_null, map_to_text};
use crate::text::{Padded, PaddedColumn, Span};
use crate::{Checked, Fault, Reason, Result};

/// How a found value is handed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Json,
    /// A string's own text; anything else as JSON.
    Text,
}

#[derive(Debug)]
pub struct Extractor {
    paths: Vec<(Path, Form)>,
    plain: Tree,
}

impl Extractor {
    pub fn new(paths: Vec<(Path, Form)>) -> Self {
        let mut plain = Tree::default();
        paths.iter().enumerate().for_each(|(index, (path, _))| plain.insert(&path.start, index));
        Self { paths, plain }
    }

    /// One text column for each path. Invalid JSON is a fault; empty text counts as null.
    pub fn extract(&self, input: &StringViewArray) -> Result<(Vec<ArrayRef>, Vec<Fault>)> {
        let (rows, texts) = (input.len(), PaddedColumn::new(input));
        let json = |row| {
            Some(texts.get(row)).filter(|json| input.is_valid(row) && !json.bytes().trim_ascii_start().is_empty())
        };
        let one = vec![Span::default(); self.paths.len()];
        let mut found = Found { plain: &self.plain, all: vec![vec![Span::default(); rows]; one.len()], one };
        let mut faults: Faults = find_all(rows, json, &mut found).into_iter().collect();
        let answers = self.answers(&found.all, json, &mut faults);
        let mut columns = Vec::new();
        for (((path, form), spans), answers) in self.paths.iter().zip(found.all).zip(answers) {
            let checked = match &path.query {
                None => values_at(&texts, &spans, *form)?,
                Some(query) if query.is_singular => values_at(&texts, &only_values(&texts, answers), *form)?,
                Some(_) => arrays_of(&texts, &answers)?,
            };
            checked.faults.into_iter().for_each(|fault| _ = faults.entry(fault.row).or_insert(fault.reason));
            columns.push(checked.values);
        }
        if let Some(sound) = also_null(None, rows, faults.keys().copied()) {
            let is_faulty = BooleanArray::new(!sound.inner(), None);
            columns = columns.iter().map(|column| nullif(column, &is_faulty)).collect::<Result<_, _>>()?;
        }
        Ok((columns, faults.into_iter().map(|(row, reason)| Fault { row, reason }).collect()))
    }

    /// For each path, and no rows for one without a query. `starts` are the values that each path's start leads to.
    fn answers<'a>(
        &self,
        starts: &[Vec<Span>],
        json: impl Fn(usize) -> Option<Padded<'a>>,
        faults: &mut Faults,
    ) -> Vec<Answers> {
        let mut all = vec![Answers::new(); self.paths.len()];
        let queried = self.paths.iter().zip(starts).find(|((path, _), _)| path.query.is_some());
        for row in 0..queried.map_or(0, |(_, starts)| starts.len()) {
            let mut parsed = None;
            for (((path, _), answers), starts) in self.paths.iter().zip(&mut all).zip(starts) {
                let Some(query) = &path.query else { continue };
                let sound = json(row).filter(|_| !faults.contains_key(&row));
                let answer = sound.map(|json| {
                    let quick = query.steps.as_ref().and_then(|steps| follow(json, starts[row], steps));
                    quick.map_or_else(|| run_query(&query.whole, json, &mut parsed), Ok)
                });
                answers.push(answer.and_then(|answer| answer.map_err(|reason| faults.insert(row, reason)).ok()));
            }
        }
        all
    }
}

/// The first of each row.
type Faults = BTreeMap<usize, Reason>;
/// For each row that has sound JSON, where the values of one query are.
type Answers = Vec<Option<Vec<Span>>>;

fn only_values(texts: &PaddedColumn, answers: Answers) -> Vec<Span> {
    let value = |(row, answer): (usize, Option<Vec<Span>>)| {
        answer?.first().copied().filter(|value| texts.get(row).bytes()[value.range()] != *b"null")
    };
    answers.into_iter().enumerate().map(|answer| value(answer).unwrap_or_default()).collect()
}

fn arrays_of(texts: &PaddedColumn, answers: &Answers) -> Result<Checked> {
    texts_where(BooleanBuffer::collect_bool(answers.len(), |row| answers[row].is_some()), |row, out| {
        print_array(texts.get(row), answers[row].as_deref().unwrap_or_default(), out);
        Ok(())
    })
}

/// Where the start of each path leads. An empty span means that it is missing or null.
struct Found<'a> {
    plain: &'a Tree,
    /// In one row.
    one: Vec<Span>,
    /// For each path, in each row.
    all: Vec<Vec<Span>>,
}

impl Finder for Found<'_> {
    fn enters_arrays(&self) -> bool {
        self.plain.enters_arrays()
    }

    fn walk(&mut self, _: usize, text: Padded, values: &mut Vec<(usize, Span)>) -> Scanned<()> {
        self.plain.find(text, &mut self.one)?;
        values.extend(self.one.iter().copied().enumerate().filter(|(_, value)| value.end > 0));
        Ok(())
    }

    #[inline]
    fn take<'a>(&mut self, path: usize, values: impl Iterator<Item = (usize, Padded<'a>, Span)>) {
        let spans = &mut self.all[path][..];
        for (row, text, value) in values {
            let is_null = text.bytes().get(value.start as usize) == Some(&b'n');
            spans[row] = std::hint::select_unpredictable(is_null, Span::default(), value);
        }
    }
}

#[inline(always)]
fn texts_where(valid: BooleanBuffer, write: impl FnMut(usize, &mut Vec<u8>) -> Scanned<()>) -> Result<Checked> {
    map_to_text(&BooleanArray::new(valid.clone(), Some(valid.into())), 16, write)
}

fn values_at(texts: &PaddedColumn, spans: &[Span], form: Form) -> Result<Checked> {
    let value = |row: usize| texts.get(row).part(spans[row].range());
    let valid = BooleanBuffer::collect_bool(spans.len(), |row| spans[row].end > 0);
    texts_where(
        valid,
        #[inline(always)]
        |row, out| {
            match form {
                Form::Json => print_compact(value(row), out),
                Form::Text => print_text(value(row), out)?,
            }
            Ok(())
        },
    )
}

fn follow(json: Padded, start: Span, steps: &[Step]) -> Option<Vec<Span>> {
    let mut found = Vec::new();
    if start.end > 0 {
        select(json, start.start as usize, steps, &mut found)?;
    }
    Some(found)
}

/// The library says where the values are. Their text comes from the input, so every digit is kept.
fn run_query(query: &JsonPath, json: Padded, parsed: &mut Option<serde_json::Value>) -> Scanned<Vec<Span>> {
    let value = match parsed {
        Some(value) => value,
        None => parsed.insert(
            serde_json::from_slice(json.bytes())
                .map_err(|_| "too deep, or with too large a number, for a path with wildcards or filters")?,
        ),
    };
    let nodes = query.query_located(value);
    let mut tree = Tree::default();
    for (index, location) in nodes.locations().enumerate() {
        let segment = |element: &PathElement| match element {
            PathElement::Name(name) => Segment::Key((*name).to_owned()),
            PathElement::Index(index) => Segment::Index(*index),
        };
        tree.insert(&location.iter().map(segment).collect::<Vec<_>>(), index);
    }
    let mut found = vec![Span::default(); nodes.len()];
    tree.find(json, &mut found)?;
    Ok(found)
}

fn print_array(json: Padded, spans: &[Span], out: &mut Vec<u8>) {
    out.push(b'[');
    for (index, span) in spans.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        print_compact(json.part(span.range()), out);
    }
    out.push(b']');
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn extract(json: &str, path: &str) -> Option<String> {
        let (columns, faults) =
            Extractor::new(vec![(Path::new(path).unwrap(), Form::Json)]).extract(&vec![json].into()).unwrap();
        assert_eq!(faults, []);
        columns[0].as_string_view().iter().next().unwrap().map(str::to_owned)
    }

    #[test]
    fn digits_are_kept_and_the_last_key_wins() {
        let json = r#"{"a": {"b": 1}, "a": {"c": [1.50, 18446744073709551616]}}"#;
        assert_eq!(extract(json, "a.b"), None);
        assert_eq!(extract(json, "a.c[-1]").unwrap(), "18446744073709551616");
        assert_eq!(extract(r#"[{"a": 1, "b": 0, "a": 2}, {"a": 3}]"#, "[*].a").unwrap(), "[2,3]");
        assert_eq!(extract(r#"{"a": 1, "b": 0, "a": 2}"#, "[*]").unwrap(), "[2,0]");
        assert_eq!(extract(json, "$..c[?@ > 1]").unwrap(), "[1.50,18446744073709551616]");
    }

    pub fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i8>().prop_map(Value::from),
            "[a \"\\\\\n𠮷]{0,4}".prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 24, 3, |inner| {
            let object = prop::collection::vec(("[ab]", inner.clone()), 0..3)
                .prop_map(|members| Value::Object(members.into_iter().collect()));
            prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), object]
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn simple_paths_agree_with_the_query_library(value in any_json(), path in r"\$(\.[ab]|\[([01*]|-[12])\]|\[\*\]|\['a'\]){0,3}") {
            let found = JsonPath::parse(&path).unwrap().query(&value).all();
            let one = found.first().filter(|found| !found.is_null()).map(|found| found.to_string());
            let expected = if path.contains('*') { serde_json::to_string(&found).ok() } else { one };
            prop_assert_eq!(extract(&format!("{value:#}"), &path), expected);
        }
    }
}
