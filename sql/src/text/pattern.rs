//! Regular expressions: bit masks for simple patterns on short texts, a table for one-class patterns,
//! a linear-time engine for most, and a step-limited backtracking one for lookaround and backreferences.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{BooleanArray, StringViewArray};
use arrow::datatypes::UInt8Type;
use regex_automata::util::captures::Captures;
use regex_automata::util::iter::Searcher;
use regex_automata::{Input, meta};

use super::class_run::ClassRun;
use super::sequence::{Borders, Masks, Sequence};
use super::{Padded, PaddedColumn};
use crate::kernel::{map_quickly, map_text_rows};
use crate::{Checked, Error, Kernel, Reason, Result, Type};

const BACKTRACK_LIMIT: usize = 1_000_000;
const TOO_MANY_STEPS: Reason = Reason::Borrowed("the pattern takes too many steps on this value; simplify it");

/// Where `^` and `$` match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchors {
    WholeValue,
    EachLine,
}

pub struct Pattern {
    sequence: Option<Sequence>,
    /// For all texts that `sequence` does not take.
    engine: Engine,
}

enum Engine {
    Run(ClassRun),
    /// Spare caches are kept, since each holds the automaton built so far.
    Linear(meta::Regex, Mutex<Vec<meta::Cache>>),
    Backtracking(fancy_regex::Regex),
}

/// The span of each group of one match, from 1 on.
pub type Groups<'a> = &'a dyn Fn(usize) -> Option<Range<usize>>;

impl Pattern {
    pub fn new(pattern: &str, anchors: Anchors) -> Result<Self> {
        let each_line = anchors == Anchors::EachLine;
        let invalid = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("the pattern `{pattern}` is not valid: {why}")).about(pattern)
        };
        if pattern.contains('\u{8}') {
            return Err(invalid(&"in YAML's double quotes \\b is a backspace. Use single quotes"));
        }
        let error =
            match regex_syntax::ParserBuilder::new().multi_line(each_line).crlf(each_line).build().parse(pattern) {
                Ok(tree) => {
                    let sequence = Sequence::of(&tree);
                    if let Some(run) = ClassRun::of(&tree) {
                        return Ok(Self { sequence, engine: Engine::Run(run) });
                    }
                    let regex = meta::Builder::new().build_from_hir(&tree).map_err(|_| invalid(&"it is too large"))?;
                    return Ok(Self { sequence, engine: Engine::Linear(regex, Mutex::default()) });
                }
                Err(error) => error,
            };
        let mut builder = fancy_regex::RegexBuilder::new(pattern);
        let built = builder.multi_line(each_line).crlf(each_line).backtrack_limit(BACKTRACK_LIMIT).build();
        use regex_syntax::ast::ErrorKind::{UnsupportedBackreference, UnsupportedLookAround};
        built.map(|regex| Self { sequence: None, engine: Engine::Backtracking(regex) }).map_err(|fancy| match &error {
            regex_syntax::Error::Parse(error)
                if !matches!(error.kind(), UnsupportedLookAround | UnsupportedBackreference) =>
            {
                invalid(error.kind())
            }
            _ => invalid(&fancy),
        })
    }

    /// The name of each group, the whole match included.
    pub fn group_names(&self) -> Vec<Option<&str>> {
        match &self.engine {
            Engine::Run(_) => vec![None],
            Engine::Linear(regex, _) => regex.group_info().all_names().map(|(_, _, name)| name).collect(),
            Engine::Backtracking(regex) => regex.capture_names().collect(),
        }
    }

    /// Lends `work` a matcher for one batch. Without `groups`, only group 0 is tracked, which is faster.
    fn with_matcher<T>(&self, groups: bool, work: impl FnOnce(&mut Matcher) -> T) -> T {
        let (regex, spare) = match &self.engine {
            Engine::Run(run) => return work(&mut Matcher::Run(run)),
            Engine::Backtracking(regex) => return work(&mut Matcher::Backtracking(regex)),
            Engine::Linear(regex, spare) => (regex, spare),
        };
        let spares = || spare.lock().unwrap_or_else(PoisonError::into_inner);
        let mut cache = spares().pop().unwrap_or_else(|| regex.create_cache());
        let captures = groups.then(|| regex.create_captures());
        let result = work(&mut Matcher::Linear(regex, &mut cache, captures));
        spares().push(cache);
        result
    }

    /// Each text with what `substitute` writes in place of each match.
    #[inline]
    pub fn rewrite_all(
        &self,
        input: &StringViewArray,
        groups: bool,
        substitute: impl Fn(Padded, Range<usize>, Groups, &mut Vec<u8>),
    ) -> Result<Checked> {
        let (column, mut masks, mut borders) = (PaddedColumn::new(input), Masks::default(), Borders::default());
        self.with_matcher(groups, |matcher| {
            map_text_rows(
                input,
                #[inline(always)]
                |row, out| {
                    let (text, mut copied) = (column.get(row), 0);
                    if let Some(sequence) = &self.sequence
                        && let Some(mut starts) = sequence.starts(&column, row, &mut masks)
                    {
                        while starts != 0 {
                            let span = sequence.next_match(&mut starts, row, &masks, &mut borders);
                            text.part(std::mem::replace(&mut copied, span.end)..span.start).append_to(out);
                            substitute(text, span, &|group| sequence.group(group, &borders), out);
                        }
                    } else {
                        copied = matcher.rewrite(input.value(row), text, &substitute, out)?;
                    }
                    text.part(copied..text.bytes().len()).append_to(out);
                    Ok(())
                },
            )
        })
    }

    /// Whether the pattern matches anywhere in each value.
    pub fn into_test(self) -> Kernel {
        Kernel::on_each_text(Type::Boolean, move |input| {
            let (flags, faults) = self.with_matcher(false, |matcher| {
                let (texts, mut masks) = (PaddedColumn::new(input), Masks::default());
                map_quickly::<UInt8Type, _>(
                    input,
                    #[inline(always)]
                    |row| self.sequence.as_ref()?.starts(&texts, row, &mut masks),
                    |starts| Some((starts != 0).into()),
                    |row| Ok(Some(matcher.is_match(input.value(row), texts.get(row))?.into())),
                )
            });
            let values = BooleanArray::from_unary(&flags, |flag| flag != 0);
            Ok(Checked { values: Arc::new(values), faults })
        })
    }
}

enum Matcher<'a> {
    Run(&'a ClassRun),
    Linear(&'a meta::Regex, &'a mut meta::Cache, Option<Captures>),
    Backtracking(&'a fancy_regex::Regex),
}

impl Matcher<'_> {
    fn is_match(&mut self, text: &str, padded: Padded) -> Result<bool, Reason> {
        match self {
            Self::Run(run) => {
                let mut is_found = false;
                run.find_all(text, padded, |_| {
                    is_found = true;
                    false
                });
                Ok(is_found)
            }
            Self::Linear(regex, cache, _) => {
                Ok(regex.search_half_with(cache, &Input::new(text).earliest(true)).is_some())
            }
            Self::Backtracking(regex) => regex.is_match(text).map_err(|_| TOO_MANY_STEPS),
        }
    }

    /// Goes as far as the end of the last match, and gives that.
    #[inline(never)]
    fn rewrite(
        &mut self,
        text: &str,
        padded: Padded,
        substitute: &impl Fn(Padded, Range<usize>, Groups, &mut Vec<u8>),
        out: &mut Vec<u8>,
    ) -> Result<usize, Reason> {
        let mut copied = 0;
        self.find_all(text, padded, |span, groups| {
            padded.part(copied.min(span.start)..span.start).append_to(out);
            copied = span.end;
            substitute(padded, span, groups, out);
        })?;
        Ok(copied)
    }

    #[inline]
    fn find_all(
        &mut self,
        text: &str,
        padded: Padded,
        mut found: impl FnMut(Range<usize>, Groups),
    ) -> Result<(), Reason> {
        match self {
            Self::Run(run) => run.find_all(text, padded, |span| {
                found(span, &|_| None);
                true
            }),
            Self::Linear(regex, cache, captures) => {
                let mut searcher = Searcher::new(Input::new(text));
                while let Some(whole) = searcher.advance(|input| {
                    let Some(captures) = captures else { return Ok(regex.search_with(cache, input)) };
                    regex.search_captures_with(cache, input, captures);
                    Ok(captures.get_match())
                }) {
                    found(whole.range(), &|group| Some(captures.as_ref()?.get_group(group)?.range()));
                }
            }
            Self::Backtracking(regex) => {
                for captures in regex.captures_iter(text) {
                    let captures = captures.map_err(|_| TOO_MANY_STEPS)?;
                    let group = |group| captures.get(group).map(|found| found.range());
                    found(group(0).unwrap_or_default(), &group);
                }
            }
        }
        Ok(())
    }
}
