//! Database connections and sources, on real servers. Each server is started once and runs all the checks that apply.

mod open_transactions;
mod sessions;
mod stalls;
mod types;

use serde_json::{Value, json};

use crate::support::database::{Engine, Server};
use crate::support::{Outcome, Scratch};

#[test]
fn postgres() {
    let Some(server) = Server::start(Engine::Postgres) else { return };

    open_transactions::check_listing(&server);
    open_transactions::check_standby_listing(&server);
    open_transactions::check_remote_rows(&server);
    sessions::check_time_zones(&server);
    sessions::check_pgbouncer(&server);
    sessions::check_tls_variables(&server);
    types::check_plain_numeric(&server);
    types::check_postgres_text_types(&server);
}

#[test]
fn mariadb() {
    let Some(server) = Server::start(Engine::MariaDb) else { return };

    check_mysql_dialect(&server);
    sessions::check_mroonga_is_rejected(&server);
    open_transactions::check_remote_rows(&server);
}

#[test]
fn mysql() {
    let Some(server) = Server::start(Engine::MySql) else { return };

    check_mysql_dialect(&server);
}

fn check_mysql_dialect(server: &Server) {
    open_transactions::check_listing(server);
    open_transactions::check_missing_grant(server);
    sessions::check_time_zones(server);
    sessions::check_sql_modes(server);
    stalls::check_stalls(server);
}

#[test]
fn postgres_stalls() {
    let Some(server) = Server::start(Engine::Postgres) else { return };

    stalls::check_stalls(&server);
}

/// Returns a pipeline that prints the result of `query` as CSV.
fn build_query_pipeline(url: &str, query: &str) -> Value {
    json!({"source": {"database": {"url": url, "query": query}}, "sink": {"file": {"path": "-"}}})
}

fn run_query(scratch: &Scratch, url: &str, query: &str) -> Outcome {
    scratch.run(&build_query_pipeline(url, query))
}
