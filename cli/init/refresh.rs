//! `hakobu init --refresh`: brings a pipeline's `columns` step up to date by editing its text, so that all else stays.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;

use hakobu_engine::guess::{GuessedColumn, guess};
use hakobu_engine::pipeline::{Node, Value};
use hakobu_engine::sql::names;
use hakobu_engine::{Document, Error, Pipeline, Result, Settings};

use super::draft::{SEEN, entries, mark, remark};
use crate::terminal::Terminal;
use crate::yaml::flow;

type Edit = (Range<usize>, String);

pub fn refresh(path: &Path, output: Option<&Path>, settings: &Settings, terminal: &Terminal) -> Result<()> {
    let document = Document::load(path)?;
    let pipeline = Pipeline::new(&document, settings, 0)?;
    let recorded = document.text.lines().find(|line| line.starts_with(SEEN));
    let mut marks: BTreeSet<String> =
        recorded.map(|line| line[SEEN.len()..].split_whitespace().map(str::to_owned).collect()).unwrap_or_default();
    let (seen_before, mut edits) = (marks.clone(), HashMap::new());
    for transfer in &pipeline.transfers {
        let Some(list) = transfer
            .node("steps")
            .and_then(|steps| steps.items().first()?.get("columns"))
            .filter(|list| !list.items().is_empty())
        else {
            terminal.say(&format!(
                "{}: its first step is not `columns`, so it takes whatever columns there are",
                transfer.name
            ));
            continue;
        };
        let found = guess(&transfer.source, &pipeline.context(transfer))
            .map_err(|error| pipeline.secrecy.fit_to_show(error))?;
        let present = || found.columns.iter().map(|column| column.field.name().as_str());
        let taken: Vec<(&Node, &str)> =
            list.items().iter().filter_map(|entry| Some((entry, input_of(entry)?))).collect();
        let missing: Vec<(&Node, &str)> =
            taken.iter().copied().filter(|(_, name)| names::position(name, present()).is_none()).collect();
        // Without the record, a name that a comment mentions is taken to be left out on purpose.
        let is_mentioned = |name: &str| {
            document
                .text
                .lines()
                .filter_map(|line| line.split_once('#'))
                .any(|(_, said)| said.split([' ', ',', '"', '}', ']']).any(|word| word == name))
        };
        let is_new = |name: &str| {
            names::position(name, taken.iter().map(|(_, name)| *name)).is_none()
                && if recorded.is_some() { !seen_before.contains(&mark(name)) } else { !is_mentioned(name) }
        };
        let added: Vec<(serde_json::Value, &GuessedColumn)> = entries(&found.columns)
            .into_iter()
            .zip(&found.columns)
            .filter(|(_, column)| is_new(column.field.name()))
            .collect();
        added.iter().for_each(|(entry, _)| terminal.say(&format!("{}: added {}", transfer.name, flow(entry))));
        missing.iter().for_each(|(_, name)| {
            terminal.say(&format!(
                "{}: missing `{name}`, which is no longer in the input and was taken out of `columns`",
                transfer.name
            ))
        });
        if added.is_empty() && missing.is_empty() {
            terminal.say(&format!("{}: the columns are up to date", transfer.name));
        }
        marks.retain(|own| missing.iter().all(|(_, name)| *own != mark(name)));
        marks.extend(present().map(mark));
        let own = match added.is_empty() && missing.is_empty() {
            true => Vec::new(),
            false if is_written_out(list) => Text(&document.text).edits(list, &missing, &added),
            false => return Err(uneditable()),
        };
        // Transfers may share one list.
        if edits.insert(list.span.start, own.clone()).is_some_and(|other| other != own) {
            return Err(uneditable());
        }
    }
    let mut edits: Vec<Edit> = edits.into_values().flatten().collect();
    if edits.is_empty() && output.is_none() {
        return Ok(());
    }
    let mut text = document.text.clone();
    edits.sort_by_key(|(range, _)| std::cmp::Reverse((range.start, range.end)));
    edits.into_iter().for_each(|(range, new)| text.replace_range(range, &new));
    let record = format!("{SEEN} {}", Vec::from_iter(marks).join(" "));
    text = recorded.map_or_else(|| format!("{}\n{record}\n", text.trim_end()), |old| text.replacen(old, &record, 1));
    if document.text.contains("\r\n") {
        text = text.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Document::parse(&text, path).and_then(|edited| Pipeline::new(&edited, settings, 0)).map_err(|_| uneditable())?;
    crate::run::save(output.unwrap_or(path), &text)
}

fn uneditable() -> Error {
    Error::failed(
        "the list of columns is laid out in a way that cannot be edited, so the file is unchanged. Make these changes by hand",
    )
}

/// What an alias brings in has the place of its anchor, so it is out of order.
fn is_written_out(list: &Node) -> bool {
    let parts =
        list.items().iter().flat_map(|entry| [entry].into_iter().chain(entry.entries().iter().map(|(_, value)| value)));
    [list].into_iter().chain(parts).is_sorted_by_key(|node| node.span.start)
}

/// The input column that an entry takes, if any.
fn input_of(entry: &Node) -> Option<&str> {
    entry.text().or_else(|| entry.get("from").or(entry.get("name")).filter(|_| entry.get("value").is_none())?.text())
}

struct Text<'a>(&'a str);

impl Text<'_> {
    fn offset(&self, characters: usize) -> usize {
        self.0.char_indices().nth(characters).map_or(self.0.len(), |(offset, _)| offset)
    }

    /// A block map's own span runs on to whatever follows it, so its last value is asked instead.
    fn range(&self, node: &Node) -> Range<usize> {
        let start = self.offset(node.span.start);
        match &node.value {
            Value::Map(entries) if !self.0[start..].starts_with('{') => {
                start..entries.last().map_or(start, |(_, value)| self.range(value).end)
            }
            _ => start..self.offset(node.span.end),
        }
    }

    fn lines(&self, node: &Node) -> Range<usize> {
        let range = self.range(node);
        self.0[..range.start].rfind('\n').map_or(0, |at| at + 1)
            ..self.0[range.end..].find(['\r', '\n']).map_or(self.0.len(), |at| range.end + at)
    }

    fn edits(
        &self,
        list: &Node,
        missing: &[(&Node, &str)],
        added: &[(serde_json::Value, &GuessedColumn)],
    ) -> Vec<Edit> {
        let Some(last) = list.items().last() else { return Vec::new() };
        if self.0[self.offset(list.span.start)..].starts_with('[') {
            let with_comma = |range: Range<usize>| {
                range.start..self.0.len() - self.0[range.end..].trim_start_matches([',', ' ']).len()
            };
            let mut edits: Vec<Edit> =
                missing.iter().map(|(entry, _)| (with_comma(self.range(entry)), String::new())).collect();
            let (end, is_last_gone) =
                (with_comma(self.range(last)).end, missing.iter().any(|(entry, _)| std::ptr::eq(*entry, last)));
            let comma = if is_last_gone || self.0[..end].trim_end().ends_with(',') { "" } else { ", " };
            edits.extend((!added.is_empty()).then(|| {
                (
                    end..end,
                    format!("{comma}{}", added.iter().map(|(entry, _)| flow(entry)).collect::<Vec<_>>().join(", ")),
                )
            }));
            return edits;
        }
        let lines = self.lines(last);
        let indent: String = self.0[lines.clone()].chars().take_while(|character| *character == ' ').collect();
        let commented = |range: Range<usize>| {
            let lines: Vec<String> = self.0[range.clone()]
                .lines()
                .map(|line| format!("{indent}# {}", line.strip_prefix(&indent).unwrap_or(line)))
                .collect();
            (range, format!("{}  # no longer in the input", lines.join("\n")))
        };
        let new_line = |(entry, column): &(serde_json::Value, &GuessedColumn)| {
            format!(
                "\n{indent}- {}{}",
                flow(entry),
                remark(column).map(|remark| format!("  {remark}")).unwrap_or_default()
            )
        };
        let additions = (!added.is_empty()).then(|| (lines.end..lines.end, added.iter().map(new_line).collect()));
        missing.iter().map(|(entry, _)| commented(self.lines(entry))).chain(additions).collect()
    }
}
