//! What a source reports about the transactions of other sessions.

use hakobu_engine::connectors::database::DatabaseSourceOptions;
use hakobu_engine::connectors::source::{OpenTransaction, batches};
use hakobu_engine::connectors::{Context, Source, Wanted};
use serde_json::json;

use crate::support::database::{Database, Engine, Server};
use crate::support::{Scratch, wait_until};

fn open_source(url: &str) -> Box<dyn Source> {
    let options: DatabaseSourceOptions = serde_json::from_value(json!({"url": url, "table": "t"})).unwrap();
    options.open(&Context::default()).unwrap()
}

fn list_transactions(source: &mut dyn Source) -> Vec<OpenTransaction> {
    source.list_open_transactions().unwrap().unwrap()
}

fn list_writer_ids(source: &mut dyn Source) -> Vec<String> {
    let writers = list_transactions(source).into_iter().filter(|transaction| transaction.has_written);
    writers.map(|transaction| transaction.id).collect()
}

/// Creates the table `t` and the user `reader`, who may only read it, and returns that user's URL.
fn create_table_and_reader(database: &Database) -> String {
    if database.server.engine == Engine::Postgres {
        database.sql("CREATE TABLE t (id serial, v int); DROP ROLE IF EXISTS reader; CREATE ROLE reader LOGIN; GRANT SELECT ON t TO reader");
        return database.url.replace("tester@", "reader@");
    }
    database.sql(
        "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v INT); \
        CREATE USER IF NOT EXISTS reader@localhost; GRANT SELECT ON t TO reader@localhost",
    );
    database.url.replace("root@", "reader@")
}

pub fn check_listing(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    let reader_url = create_table_and_reader(&database);
    let is_postgres = server.engine == Engine::Postgres;
    let mut source = open_source(&database.url);
    let mut session = database.open_session();

    session.execute(if is_postgres { "BEGIN" } else { "XA START 'x'" });
    session.execute("SELECT * FROM t");
    let readers = list_transactions(source.as_mut());
    assert!(matches!(readers[..], [OpenTransaction { has_written: false, age: Some(_), .. }]), "{readers:?}");

    // The transaction keeps its id when it first writes, and the list is never a cached one.
    session.execute(if is_postgres { "SELECT nextval('t_id_seq')" } else { "INSERT INTO t (v) VALUES (1)" });
    let writer_ids = list_writer_ids(source.as_mut());
    assert!(writer_ids.contains(&readers[0].id), "{writer_ids:?}");
    if is_postgres {
        assert_eq!(list_writer_ids(open_source(&reader_url).as_mut()), writer_ids);
        session.execute("INSERT INTO t VALUES (1, 1)");
    }
    database.sql("INSERT INTO t (v) VALUES (2)");

    session.execute(if is_postgres { "PREPARE TRANSACTION 'x'" } else { "XA END 'x'; XA PREPARE 'x'" });
    drop(session);
    let prepared_ids = list_writer_ids(source.as_mut());
    assert!(prepared_ids.iter().any(|id| writer_ids.contains(id)), "{writer_ids:?} became {prepared_ids:?}");
    assert_eq!(source.query_max_value(0, None).unwrap().as_deref(), Some("2"));

    database.sql(if is_postgres { "COMMIT PREPARED 'x'" } else { "XA COMMIT 'x'" });
    assert_eq!(list_transactions(source.as_mut()), []);

    // The snapshot is taken after the last listing.
    database.sql("INSERT INTO t (v) VALUES (3)");
    let row_count: usize = batches(source.read(Wanted::all(2)).unwrap()).map(|batch| batch.unwrap().rows.len()).sum();
    assert_eq!(row_count, 3);
}

pub fn check_missing_grant(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    let reader_url = create_table_and_reader(&database);

    let message = open_source(&reader_url).list_open_transactions().unwrap_err().to_string();
    let grant = message.split('`').find(|part| part.starts_with("GRANT PROCESS")).expect(&message);
    database.sql(grant);
    assert_eq!(list_transactions(open_source(&reader_url).as_mut()), []);
}

/// Rows that are written on another server have no transactions to list here.
pub fn check_remote_rows(server: &Server) {
    let scratch = Scratch::new();
    let database = server.database(&scratch);
    let is_postgres = server.engine == Engine::Postgres;
    database.sql(&match is_postgres {
        true => "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w; CREATE FOREIGN TABLE f (id int) SERVER s; \
            CREATE VIEW t AS SELECT * FROM f"
            .to_owned(),
        false => format!(
            "CREATE TABLE t (id INT); SET GLOBAL server_id = 2; \
            CHANGE MASTER TO master_host = '127.0.0.1', master_port = {}; START REPLICA SQL_THREAD",
            server.port
        ),
    });

    let message = open_source(&database.url).list_open_transactions().unwrap_err().to_string();
    assert!(message.contains("gets its rows from another server"), "{message}");
}

pub fn check_standby_listing(primary: &Server) {
    let scratch = Scratch::new();
    let database = primary.database(&scratch);
    database.sql("CREATE TABLE t (id serial)");
    let standby = primary.start_standby();
    let replica = database.reach_through(&standby);
    let wait_for_rows =
        |row_count: &str| wait_until("the rows are replayed", || replica.sql("SELECT count(*) FROM t") == [row_count]);

    let mut sessions = [database.open_session(), database.open_session()];
    for session in &mut sessions {
        session.execute("BEGIN; INSERT INTO t DEFAULT VALUES");
    }
    database.sql("INSERT INTO t DEFAULT VALUES");
    wait_for_rows("1");
    let mut source = open_source(&replica.url);
    let writer_ids = list_writer_ids(source.as_mut());
    assert_eq!(writer_ids.len(), 2);

    sessions[0].execute("COMMIT");
    wait_for_rows("2");
    assert_eq!(list_writer_ids(source.as_mut()), writer_ids[1..]);
}
