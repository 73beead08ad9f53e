//! Committing, and finding out what happened when the reply to `COMMIT` is lost.

use std::time::{Duration, Instant};

use hakobu_sql::{Error, Result};

use super::query_value;
use super::transaction::Transaction;
use crate::database::Mode;
use crate::database::connection::Failure;
use crate::database::dialect::Dialect;

/// How long the server has to become reachable again and to end the transaction.
const RESOLUTION_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Changes with a restart, a crash recovery or a failover, after which a transaction id may be assigned again.
const POSTGRES_INSTANCE: &str = "concat(extract(epoch FROM pg_postmaster_start_time()), ' ', \
    extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()))";

/// What another connection can examine to learn whether the transaction committed.
enum CommitMarker {
    /// The run's row in `hakobu_runs`.
    RunRow,
    PostgresTransaction {
        id: String,
        instance: String,
    },
}

enum CommitStatus {
    Committed,
    RolledBack,
    InProgress,
    Unknown,
}

impl Transaction {
    /// Commits, or rolls back a dry run. An error means that nothing was committed, unless it says "unknown".
    pub fn commit(&mut self, row_count: u64) -> Result<()> {
        if self.context.dry_run {
            self.context.check_cancelled()?;
            return Ok(self.connection.end(false)?);
        }

        let marker = self.create_marker(row_count)?;
        self.context.check_cancelled()?;
        let error = match self.connection.end(true) {
            Ok(()) => {
                self.needs_cleanup = false;
                return Ok(());
            }
            Err(failure @ Failure::Refused { .. }) => return Err(failure.into()),
            Err(failure) if self.connection.dialect() == Dialect::Sqlite => return Err(failure.into()),
            // A pooler or a server that shuts down may reply with an error after the commit took effect.
            Err(failure) => Error::from(failure),
        };

        match marker.map_or(CommitStatus::Unknown, |marker| self.wait_for_status(&marker)) {
            CommitStatus::Committed => {
                self.needs_cleanup = false;
                self.context.note("the reply to COMMIT was lost, but the server confirms that it committed");
                Ok(())
            }
            CommitStatus::RolledBack => {
                Err(error.at("COMMIT failed").and("The transaction was rolled back and no row changed. Run again"))
            }
            CommitStatus::InProgress | CommitStatus::Unknown => {
                self.needs_cleanup = false;
                Err(self.describe_unknown_status(error))
            }
        }
    }

    fn describe_unknown_status(&self, error: Error) -> Error {
        let remedy = if self.runs.has_saved_position() || self.options.mode != Mode::Append {
            "Running again is safe in either case"
        } else {
            "Check whether the table has the rows before running again, which would append them a second time"
        };
        let table = &self.options.table;
        error.at(format!("COMMIT was not confirmed, so it is unknown whether the rows are in `{table}`")).and(remedy)
    }

    fn create_marker(&mut self, row_count: u64) -> Result<Option<CommitMarker>> {
        if self.runs.has_row() {
            return Ok(Some(CommitMarker::RunRow));
        }

        match self.connection.dialect() {
            Dialect::Sqlite => Ok(None),
            Dialect::Postgres => {
                let sql = format!("SELECT txid_current(), {POSTGRES_INSTANCE}");
                let mut values = self.connection.query(&sql, &[])?.into_iter().flatten().flatten();
                let identity = values.next().zip(values.next());
                Ok(identity.map(|(id, instance)| CommitMarker::PostgresTransaction { id, instance }))
            }
            Dialect::MySql => self.try_insert_run_row(row_count),
        }
    }

    /// MySQL keeps no status of past transactions, so each run leaves a row. A user who may not write it gets `None`.
    fn try_insert_run_row(&mut self, row_count: u64) -> Result<Option<CommitMarker>> {
        // On the transaction's own connection, CREATE TABLE would commit. If it fails, the INSERT below decides.
        if !self.runs.exists()
            && let Ok(mut connection) = self.options.connect(&self.context)
        {
            let _ = self.runs.create_table(connection.as_mut());
        }

        self.connection.execute("SAVEPOINT hakobu_marker", &[])?;
        if self.runs.insert_complete_row(self.connection.as_mut(), row_count).is_ok() {
            return Ok(Some(CommitMarker::RunRow));
        }

        // This fails if the error rolled back the entire transaction, as a deadlock does.
        self.connection.execute("ROLLBACK TO SAVEPOINT hakobu_marker", &[])?;
        Ok(None)
    }

    fn wait_for_status(&mut self, marker: &CommitMarker) -> CommitStatus {
        let deadline = Instant::now() + RESOLUTION_TIMEOUT;
        loop {
            match self.query_status(marker) {
                Ok(CommitStatus::InProgress) | Err(_) => {}
                Ok(status) => return status,
            }
            if Instant::now() >= deadline || self.context.pause(POLL_INTERVAL).is_err() {
                return CommitStatus::Unknown;
            }
        }
    }

    fn query_status(&mut self, marker: &CommitMarker) -> Result<CommitStatus> {
        // Closing the old connection makes the server roll back if it never received the COMMIT.
        self.connection = self.options.connect(&self.context)?;

        let CommitMarker::PostgresTransaction { id, instance } = marker else { return self.query_run_row_status() };
        self.connection.begin(None)?;
        let sql = format!("SELECT CASE WHEN {POSTGRES_INSTANCE} = $1::text THEN txid_status($2::text::bigint) END");
        Ok(match query_value(self.connection.as_mut(), &sql, &[Some(instance), Some(id)])?.as_deref() {
            Some("committed") => CommitStatus::Committed,
            Some("aborted") => CommitStatus::RolledBack,
            Some(_) => CommitStatus::InProgress,
            None => CommitStatus::Unknown,
        })
    }

    fn query_run_row_status(&mut self) -> Result<CommitStatus> {
        self.connection.begin(None)?;
        if self.runs.is_row_committed(self.connection.as_mut())? {
            return Ok(CommitStatus::Committed);
        }
        self.connection.execute("ROLLBACK", &[])?;

        // The row's absence is final only when the old session has ended, which releases the transfer's lock.
        let lock_name = self.get_transfer_lock_name();
        self.connection.begin(Some(&lock_name))?;
        let is_committed = self.runs.is_row_committed(self.connection.as_mut())?;
        Ok(if is_committed { CommitStatus::Committed } else { CommitStatus::RolledBack })
    }
}
