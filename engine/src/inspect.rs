//! Looking at a pipeline without writing anything.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::SchemaRef;
use hakobu_connectors::parallel::guarded;
use hakobu_connectors::{Context, Encoded, Encoder, Piece, Rejects, Rows, Sink};
use hakobu_sql::{Error, Result};

use crate::pipeline::Transfer;
use crate::plan::{Ending, Scope};
use crate::run::{Journey, Opened, RejectLog};
use crate::{Pipeline, TransferReport};

pub struct Checked {
    pub name: String,
    /// `None` if an earlier transfer has yet to write it.
    pub input: Option<SchemaRef>,
    /// `None` after an `exec` step, whose columns are known only by running it.
    pub output: Option<SchemaRef>,
}

/// Checks the connections, and every column against source and sink.
pub fn check(pipeline: &Pipeline) -> Result<Vec<Checked>> {
    pipeline.note_unused_variables();
    let check_one = |transfer: &Arc<Transfer>| {
        let scope = Scope::new(pipeline, transfer, Context { dry_run: true, ..pipeline.context(transfer) });
        transfer.check(pipeline, &scope.context)?;
        RejectLog::new(&scope, &HashSet::new())?;
        let Opened { source, segment } = match open(&scope, scope.end()) {
            Err(error) if error.kind() == hakobu_sql::ErrorKind::Failed && pipeline.feeds_itself(transfer) => {
                return Ok(Checked { name: transfer.name.clone(), input: None, output: None });
            }
            other => other?,
        };
        let output = scope.ending(&segment, scope.end())?;
        if let Some(options) = transfer.incremental.as_ref().filter(|options| options.column.is_some()) {
            crate::incremental::Increment::open(options, &scope)?;
        }
        if let Some(ending) = &output {
            crate::run::open_sink(&scope, ending)?;
        }
        let output = output.map(|ending| ending.schema);
        Ok(Checked { name: transfer.name.clone(), input: Some(source.schema()), output })
    };
    guarded(|| pipeline.transfers.iter().map(check_one).collect()).map_err(|error| pipeline.secrecy.fit_to_show(error))
}

fn open(scope: &Arc<Scope>, end: usize) -> Result<Opened> {
    let source = scope
        .transfer
        .source
        .open(&scope.hints(), &scope.context)
        .map_err(|error| scope.transfer.blame("source", error))?;
    Opened::new(source, scope, 0, end)
}

pub struct Preview {
    pub schema: SchemaRef,
    pub batches: Vec<Rows>,
    /// Bad rows that `bad_rows` would set aside, among those that were read for this.
    pub rejected: u64,
}

/// The first `rows` rows after step number `step`, or as the sink would get them. Step 0 is the source.
pub fn preview(pipeline: &Pipeline, transfer: &Arc<Transfer>, step: Option<usize>, rows: usize) -> Result<Preview> {
    if step.is_some_and(|step| step > transfer.steps.len()) {
        return Err(Error::invalid(format!(
            "there are {} step(s). --step 0 shows the source's rows",
            transfer.steps.len()
        )));
    }
    let attempt = |glance: bool| {
        let scope = Scope::new(pipeline, transfer, Context { dry_run: true, glance, ..pipeline.context(transfer) });
        let (end, taken, schema) =
            (step.unwrap_or(scope.end()), Arc::<Mutex<Vec<Rows>>>::default(), std::cell::OnceCell::new());
        let mut log = RejectLog::new(&scope, &HashSet::new())?;
        let open_sink = |ending: &Ending| {
            schema.get_or_init(|| ending.schema.clone());
            Ok(Box::new(FirstRows { taken: taken.clone(), missing: rows }) as Box<dyn Sink>)
        };
        let mut journey =
            Journey { scope: &scope, end, report: &mut TransferReport::default(), log: &mut log, cluster: None };
        let outcome = journey.carry(open(&scope, end)?, &open_sink, &mut None);
        let batches = std::mem::take(&mut *taken.lock().unwrap_or_else(PoisonError::into_inner));
        outcome?;
        Ok(Preview {
            schema: schema.into_inner().ok_or_else(hakobu_connectors::sink::out_of_turn)?,
            batches,
            rejected: log.count(),
        })
    };
    // The start of a JSON file may lack a key or a kind of value that the rest has.
    let may_help = |error: &Error| {
        error.kind() == hakobu_sql::ErrorKind::UnknownColumn
            || error.subject() == Some(hakobu_connectors::source::CHANGED)
    };
    guarded(|| attempt(true).or_else(|error| if may_help(&error) { attempt(false) } else { Err(error) }))
        .map_err(|error| pipeline.secrecy.fit_to_show(error))
}

struct FirstRows {
    taken: Arc<Mutex<Vec<Rows>>>,
    missing: usize,
}

impl Sink for FirstRows {
    fn encoder(&self) -> Arc<dyn Encoder> {
        Arc::new(|rows: Rows| Ok(Encoded::clean(rows)))
    }

    fn write(&mut self, piece: Piece, _: &mut dyn Rejects) -> Result<()> {
        let rows: Rows = piece.open()?;
        let count = rows.len().min(self.missing);
        self.missing -= count;
        self.taken.lock().unwrap_or_else(PoisonError::into_inner).push(rows.slice(0, count));
        Ok(())
    }

    fn finish(&mut self, _: &mut dyn Rejects) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, _: Option<&str>) -> Result<()> {
        Ok(())
    }

    fn has_enough(&self) -> bool {
        self.missing == 0
    }
}
