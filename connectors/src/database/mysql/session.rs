//! Observes and cancels a MySQL session from a second connection.

use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts};
use tokio::time::timeout;

use crate::database::watchdog::{SessionProbe, SessionState};

/// Tells a server from the others behind one address.
pub const SERVER_ID: &str = "concat_ws(' ', @@hostname, @@port, @@server_id)";

pub struct MySqlProbe {
    pub options: Opts,
    /// The session's connection id and its server's [`SERVER_ID`], once they are known.
    pub session_id: Option<(u64, String)>,
}

impl MySqlProbe {
    async fn run_state_query(&self, connection: &mut Conn) -> mysql_async::Result<SessionState> {
        let Some((connection_id, server_id)) = &self.session_id else { return Ok(SessionState::Stalled) };
        let sql = format!(
            "SELECT CASE
                WHEN {SERVER_ID} <> ? THEN 'unknown'
                WHEN id IS NULL OR command = 'Sleep' THEN 'stalled'
                WHEN state IN ('Writing to net', 'Reading from net', 'Sending to client', 'Receiving from client')
                    THEN 'stalled'
                WHEN state LIKE 'Waiting for%lock' OR state LIKE 'Waiting for semi-sync%' THEN 'blocked'
                ELSE 'running'
            END
            FROM (SELECT 1) AS one LEFT JOIN information_schema.processlist ON id = {connection_id}"
        );
        let state: Option<String> = connection.exec_first(sql, (server_id,)).await?;
        Ok(SessionState::parse(state.as_deref()))
    }
}

impl SessionProbe for MySqlProbe {
    async fn query_state(&self, probe_timeout: Duration) -> SessionState {
        let mut connection = match timeout(probe_timeout, Conn::new(self.options.clone())).await {
            Ok(Ok(connection)) => connection,
            Ok(Err(mysql_async::Error::Server(_))) => return SessionState::Unknown,
            _ => return SessionState::Stalled,
        };

        match timeout(probe_timeout, self.run_state_query(&mut connection)).await {
            Ok(Ok(state)) => state,
            _ => SessionState::Unknown,
        }
    }

    async fn cancel_statement(&self) {
        let Some((connection_id, _)) = &self.session_id else { return };
        let Ok(mut connection) = Conn::new(self.options.clone()).await else { return };

        // On another server the id would be that of another session.
        if self.run_state_query(&mut connection).await.is_ok_and(|state| state != SessionState::Unknown) {
            let _ = connection.query_drop(format!("KILL {connection_id}")).await;
        }
    }
}
