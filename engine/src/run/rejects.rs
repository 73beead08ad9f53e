//! Bad rows: failing at the first, or setting them aside in input order.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use hakobu_connectors::file::storage::{LocalOutput, Location, Output, check_writable};
use hakobu_connectors::spool::{Spool, Ticket, cannot_spill, temporary_file};
use hakobu_connectors::{BadRow, Context, Rejects};
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::earlier_lines::EarlierLines;
use crate::pipeline::{Limit, Pipeline, Transfer};
use crate::plan::Scope;

const OWNER_ONLY: u32 = 0o600;
const LONGEST_VALUE_SHOWN: usize = 200;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Origin {
    Source,
    Step(usize),
    Sink,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejected {
    pub origin: Origin,
    pub bad: BadRow,
}

/// `in.csv line 3, column `qty`, step 1 (cast): not a whole number ("2.6")`.
pub fn describe_bad_row(bad: &BadRow, step: Option<String>, context: &Context) -> Error {
    let parts = [
        Some(context.inputs.describe(bad.place)),
        bad.column.as_ref().map(|column| format!("column `{column}`")),
        step,
    ];
    let error = Error::failed(&bad.reason).at(parts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    let Some(value) = &bad.value else { return error };
    let shown: String = value
        .chars()
        .take(LONGEST_VALUE_SHOWN)
        .flat_map(
            |character| if character.is_control() { character.escape_default().collect() } else { vec![character] },
        )
        .collect();
    error.with_data(format!("found: {shown}{}", if value.chars().count() > LONGEST_VALUE_SHOWN { "…" } else { "" }))
}

fn path_of(transfer: &Transfer, context: &Context) -> Result<Option<PathBuf>> {
    let location = transfer.bad_rows.as_ref().map(|options| Location::new(&options.path, &context.folder));
    Ok(location.transpose()?.map(|location| PathBuf::from(location.canonical())))
}

/// The files of incremental transfers. Their rows are not read again, so no transfer may replace them.
pub fn lasting_files(pipeline: &Pipeline) -> Result<HashSet<PathBuf>> {
    let incremental = pipeline.transfers.iter().filter(|transfer| transfer.incremental.is_some());
    incremental.filter_map(|transfer| path_of(transfer, &pipeline.context(transfer)).transpose()).collect()
}

pub struct RejectLog {
    scope: Arc<Scope>,
    limit: Option<Limit>,
    /// `None` when nothing is written.
    output: Option<Box<LocalOutput>>,
    path: PathBuf,
    appends: bool,
    /// Marks the lines of all runs that start from one position. See [`EarlierLines`].
    position_tag: Option<String>,
    /// Whether a commit would replace output of an earlier run.
    pub protects_output: bool,
    count: u64,
    first: Option<Rejected>,
    /// The rows read, once all are.
    total: Option<u64>,
    /// Those found on the way to the sink, in input order: a place, a space and a finished line each.
    early: Option<BufWriter<File>>,
    /// Those that the sink refused afterwards, in any order and without their rows.
    late: Vec<BadRow>,
    /// The input, for the rows of the late ones: each batch's first place and ticket.
    kept: Option<(Spool, Vec<(u64, Ticket)>)>,
    kept_schema: Option<SchemaRef>,
}

impl RejectLog {
    /// `written` lists the files that earlier transfers of this run wrote, which are added to.
    pub fn new(scope: &Arc<Scope>, written: &HashSet<PathBuf>) -> Result<Self> {
        let (options, context) = (scope.transfer.bad_rows.as_ref(), &scope.context);
        let path = path_of(&scope.transfer, context)?;
        let output = match &path {
            Some(path) if context.dry_run => check_writable(path).map(|()| None),
            Some(path) => LocalOutput::create(path, Some(OWNER_ONLY)).map(|output| Some(Box::new(output))),
            None => Ok(None),
        };
        let (output, path) =
            (output.map_err(|error| scope.transfer.blame("bad_rows", error))?, path.unwrap_or_default());
        let appends = written.contains(&path) || scope.transfer.incremental.is_some();
        let (scope, limit) = (scope.clone(), options.map(|options| options.max));
        Ok(Self {
            scope,
            limit,
            output,
            path,
            appends,
            position_tag: None,
            protects_output: false,
            count: 0,
            first: None,
            total: None,
            early: None,
            late: Vec::new(),
            kept: None,
            kept_schema: None,
        })
    }

    /// Marks this run's lines with `tag`, a fingerprint of the position that it starts from.
    pub fn set_position_tag(&mut self, tag: String) {
        self.position_tag = Some(tag);
    }

    pub fn path(&self) -> PathBuf {
        self.path.clone()
    }

    pub fn sets_aside(&self) -> bool {
        self.limit.is_some()
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn late_count(&self) -> u64 {
        self.late.len() as u64
    }

    /// Rows with these columns come next.
    pub fn begin(&mut self, schema: &SchemaRef) {
        self.kept_schema = Some(schema.clone());
    }

    pub fn keep(&mut self, first: u64, packed: &[u8]) -> Result<()> {
        let (spool, tickets) = match &mut self.kept {
            Some(kept) => kept,
            none => none.insert((Spool::new()?, Vec::new())),
        };
        spool.put(packed).map(|ticket| tickets.push((first, ticket)))
    }

    fn describe(&self, rejected: &Rejected) -> Error {
        let step =
            if let Origin::Step(index) = rejected.origin { Some(self.scope.transfer.step_name(index)) } else { None };
        describe_bad_row(&rejected.bad, step, &self.scope.context)
    }

    pub fn add(&mut self, rejected: &Rejected) -> Result<()> {
        if self.output.is_some() {
            let line = self.line(rejected);
            let early = match &mut self.early {
                Some(early) => early,
                none => none.insert(BufWriter::new(temporary_file()?)),
            };
            writeln!(early, "{} {line}", rejected.bad.place.0).doing(cannot_spill)?;
        }
        self.count_one(rejected)
    }

    fn count_one(&mut self, rejected: &Rejected) -> Result<()> {
        self.count += 1;
        if self.first.as_ref().is_none_or(|first| rejected.bad.place < first.bad.place) {
            self.first = Some(rejected.clone());
        }
        self.check_limit()
    }

    /// A share can be judged only once the number of rows is known.
    pub fn seal(&mut self, rows_read: u64) -> Result<()> {
        self.total = Some(rows_read);
        self.check_limit()
    }

    fn check_limit(&self) -> Result<()> {
        let Some(first) = &self.first else { return Ok(()) };
        let excess = match (self.limit, self.total) {
            (None, _) => return Err(self.describe(first)),
            (Some(Limit::Rows(most)), _) if self.count > most => format!("more than {most} bad row(s)"),
            (Some(Limit::Percent(most)), Some(total)) if self.count as f64 * 100.0 > most * total as f64 => {
                format!("{} of {total} rows are bad, more than {most}%", self.count)
            }
            _ => return Ok(()),
        };
        Err(self.describe(first).at(format!("{excess}, which is the `max` of `bad_rows`. The first")))
    }

    /// Fails if rows were rejected, `good_row_count` is 0, and a commit would replace earlier output.
    pub fn check_output_is_protected(&self, good_row_count: u64) -> Result<()> {
        let Some(first) = &self.first else { return Ok(()) };
        if good_row_count > 0 || !self.protects_output {
            return Ok(());
        }
        let summary =
            format!("no row is left after {} bad row(s), so the sink is left unchanged. The first", self.count);
        Err(self.describe(first).at(summary))
    }

    /// For a transfer that succeeded. Its exit status does not tell that rows are missing.
    pub fn warn(&self, position_stays: bool) {
        let (Scope { transfer, context, hides_values, .. }, Some(first)) = (&*self.scope, &self.first) else { return };
        let first = if *hides_values { self.describe(first).without_data() } else { self.describe(first) };
        let path = transfer.bad_rows.as_ref().map_or("", |options| &options.path);
        let verb = if context.dry_run { "would be" } else { "were" };
        let stays =
            if position_stays { " No row was good, so the position stays and they will be read again." } else { "" };
        context.monitor.warn(&format!(
            "{}: {} bad row(s) {verb} set aside in {path}.{stays} The first: {first}",
            transfer.name, self.count
        ));
    }

    pub fn group_unknown(&self, rejected: &Rejected) -> Error {
        self.describe(rejected)
            .and("Its `table_key` cannot be told, so it cannot be set aside: a record could lose part of its table")
    }

    /// Rows that went bad before a `sql` or `exec` step belong to no known group.
    pub fn refuse_any_so_far(&self) -> Result<()> {
        self.first.as_ref().map_or(Ok(()), |first| Err(self.group_unknown(first)))
    }

    fn line(&self, Rejected { origin, bad }: &Rejected) -> String {
        let step = match origin {
            Origin::Source => "source",
            Origin::Step(index) => self.scope.transfer.step_kind(*index),
            Origin::Sink => "sink",
        };
        let mut head = json!({
            "source": self.scope.context.inputs.name(bad.place),
            "line": bad.place.line(),
            "step": step,
            "column": bad.column,
            "reason": bad.reason,
        });
        if let Some(tag) = &self.position_tag {
            head["position"] = json!(tag);
        }
        let head = head.to_string();
        format!("{},\"row\":{}}}", &head[..head.len() - 1], bad.row.as_deref().unwrap_or("null"))
    }

    /// Publishes the file. After a failure, that is done only if there are bad rows to look at.
    pub fn save(&mut self, succeeded: bool) -> Result<()> {
        let Some(mut output) = self.output.take().filter(|_| succeeded || self.count > 0) else { return Ok(()) };
        let mut earlier_lines = EarlierLines::default();
        if self.appends && self.path.exists() {
            earlier_lines = EarlierLines::copy_file(&self.path, self.position_tag.as_deref(), &mut output)?;
        }
        let mut write_line =
            |line: &str| if earlier_lines.take_duplicate(line) { Ok(()) } else { writeln!(output, "{line}") };

        let mut late = self.late_lines()?.into_iter().peekable();
        if let Some(early) = self.early.take() {
            let mut early = early.into_inner().doing(cannot_spill)?;
            early.rewind().doing(cannot_spill)?;
            for entry in BufReader::new(early).lines() {
                let entry = entry.doing(cannot_spill)?;
                let (place, line) = entry.split_once(' ').unwrap_or_default();
                while let Some((_, line)) =
                    late.next_if(|(late, _)| place.parse().is_ok_and(|place: u64| *late < place))
                {
                    write_line(&line)?;
                }
                write_line(line)?;
            }
        }
        late.try_for_each(|(_, line)| write_line(&line))?;
        output.finish()?.publish()
    }

    /// In input order, with their rows fetched from the kept input.
    fn late_lines(&mut self) -> Result<Vec<(u64, String)>> {
        self.late.sort_by_key(|bad| bad.place);
        if let (Some((spool, tickets)), Some(schema)) = (&self.kept, &self.kept_schema) {
            let batch_of = |bad: &BadRow| tickets.partition_point(|(first, _)| *first <= bad.place.0).saturating_sub(1);
            for run in self.late.chunk_by_mut(|one, other| batch_of(one) == batch_of(other)) {
                let rows = spool.rows(tickets[batch_of(&run[0])].1)?;
                let wanted = run
                    .iter()
                    .map(|bad| rows.places.partition_point(|place| *place < bad.place.0).min(rows.len() - 1) as u32)
                    .collect();
                let texts = rows.take(wanted)?.to_json(schema, self.scope.context.zone())?;
                run.iter_mut().zip(texts).for_each(|(bad, text)| bad.row = Some(text));
            }
        }
        Ok(self
            .late
            .iter()
            .map(|bad| (bad.place.0, self.line(&Rejected { origin: Origin::Sink, bad: bad.clone() })))
            .collect())
    }
}

impl Rejects for RejectLog {
    fn reject(&mut self, bad: BadRow) -> Result<()> {
        self.late.push(bad.clone());
        self.count_one(&Rejected { origin: Origin::Sink, bad })
    }
}
