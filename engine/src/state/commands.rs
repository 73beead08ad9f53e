//! Showing and changing a transfer's state by hand.

use std::sync::Arc;

use hakobu_sql::{Error, Result};

use super::{Position, Store, lock};
use crate::incremental::SourceIdentity;
use crate::pipeline::Transfer;
use crate::{Pipeline, incremental};

pub enum Change {
    /// Read the rows with this value or more next.
    Set(String),
    /// Forget the position, and any run that stopped part of the way.
    Reset,
    /// Keep the position, and bind it to the source that the pipeline has now.
    Rebind,
    /// Whether the records that a stopped run is in doubt about were stored.
    Settle { stored: bool },
}

pub struct State {
    pub is_incremental: bool,
    pub position: Option<Position>,
    /// Of a run to kintone that stopped: how many records it added, and how many it is in doubt about.
    pub unfinished: Option<(usize, usize)>,
}

/// Applies `change`, if any, and returns the state after it.
pub fn state(pipeline: &Pipeline, transfer: &Arc<Transfer>, change: Option<&Change>) -> Result<State> {
    let context = &pipeline.context(transfer);
    let store = &Store { transfer, context };
    let work = || {
        let _lock = change.map(|_| lock(transfer, context)).transpose()?;
        match (change, transfer.sink.unfinished(context)?) {
            (None, _) => {}
            (Some(Change::Set(value)), _) => {
                let column = transfer.incremental.as_ref().and_then(|incremental| incremental.column.as_ref());
                let column =
                    column.ok_or_else(|| Error::invalid("--set is for a transfer with `incremental: {column: …}`"))?;
                save_for_current_source(store, incremental::position_at(column, value, context.zone())?)?;
            }
            (Some(Change::Rebind), _) => {
                let position = if transfer.incremental.is_some() { store.load()? } else { None };
                let position = position.ok_or_else(|| {
                    Error::invalid(format!("the transfer `{}` has no position to rebind", transfer.name))
                })?;
                save_for_current_source(store, position)?;
            }
            (Some(Change::Reset), unfinished) => {
                unfinished.map_or(Ok(()), |unfinished| unfinished.forget())?;
                transfer.incremental.as_ref().map_or(Ok(()), |_| store.save(None))?;
            }
            (Some(Change::Settle { stored }), Some(unfinished)) if unfinished.in_doubt.is_some() => {
                unfinished.settle(*stored)?
            }
            (Some(Change::Settle { .. }), _) => return Err(Error::invalid("no records are in doubt")),
        }
        let unfinished = transfer
            .sink
            .unfinished(context)?
            .map(|own| (own.stored.len(), own.in_doubt.map_or(0, |(records, _)| records.len())));
        let is_incremental = transfer.incremental.is_some();
        Ok(State { is_incremental, position: if is_incremental { store.load()? } else { None }, unfinished })
    };
    work().map_err(|error| pipeline.secrecy.fit_to_show(error))
}

fn save_for_current_source(store: &Store, mut position: Position) -> Result<()> {
    SourceIdentity::new(store.transfer, store.context)?.bind_position(&mut position);
    store.save(Some(&position))
}
