//! Observes and cancels a PostgreSQL session from a second connection.

use std::time::Duration;

use tokio::time::timeout;
use tokio_postgres::{CancelToken, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::database::dialect::Dialect;
use crate::database::watchdog::{SessionProbe, SessionState};

/// The start time tells a server from the others behind one address.
const SERVER_ID: &str = "extract(epoch FROM pg_postmaster_start_time())::text";

pub struct PostgresProbe {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub cancel_token: CancelToken,
    pub backend: Option<Backend>,
}

/// The server process of a session. Behind a connection pooler it changes with every transaction.
pub struct Backend {
    pid: String,
    server_id: String,
}

impl Backend {
    /// Returns the query whose result [`Backend::parse`] takes.
    pub fn build_query() -> String {
        format!("SELECT pg_backend_pid(), {SERVER_ID}")
    }

    pub fn parse(messages: &[SimpleQueryMessage]) -> Option<Self> {
        Some(Self {
            pid: get_last_row_cell(messages, 0)?.to_owned(),
            server_id: get_last_row_cell(messages, 1)?.to_owned(),
        })
    }

    fn build_state_query(&self) -> String {
        let pid = Dialect::Postgres.literal(&self.pid);
        let server_id = Dialect::Postgres.literal(&self.server_id);
        format!(
            "SELECT CASE
                WHEN {SERVER_ID} <> {server_id} THEN 'unknown'
                WHEN pid IS NULL OR state LIKE 'idle%' OR wait_event_type = 'Client' THEN 'stalled'
                WHEN wait_event_type = 'Lock' OR wait_event = 'SyncRep' THEN 'blocked'
                WHEN state IS NOT NULL THEN 'running'
            END
            FROM (SELECT 1) AS one LEFT JOIN pg_stat_activity ON pid = {pid}"
        )
    }
}

fn get_last_row_cell(messages: &[SimpleQueryMessage], index: usize) -> Option<&str> {
    messages.iter().rev().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.try_get(index).ok()?,
        _ => None,
    })
}

impl SessionProbe for PostgresProbe {
    async fn query_state(&self, probe_timeout: Duration) -> SessionState {
        let Some(backend) = &self.backend else { return SessionState::Stalled };
        let (client, connection) = match timeout(probe_timeout, self.config.connect(self.tls.clone())).await {
            Ok(Ok(connected)) => connected,
            Ok(Err(error)) if error.as_db_error().is_some() => return SessionState::Unknown,
            _ => return SessionState::Stalled,
        };

        // Dropping `client` makes `connection` close cleanly.
        let query = async move { client.simple_query(&backend.build_state_query()).await };
        match timeout(probe_timeout, futures::future::join(query, connection)).await {
            Ok((Ok(messages), _)) => SessionState::parse(get_last_row_cell(&messages, 0)),
            _ => SessionState::Unknown,
        }
    }

    async fn cancel_statement(&self) {
        let _ = self.cancel_token.cancel_query(self.tls.clone()).await;
    }
}
