//! SQLite, and PostgreSQL, MariaDB and MySQL servers of the test's own on loopback.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use super::{Outcome, Scratch, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
    MariaDb,
    MySql,
}

impl Engine {
    pub fn speaks_mysql(self) -> bool {
        matches!(self, Self::MariaDb | Self::MySql)
    }
}

/// Names the folder of MySQL's programs, since MariaDB has some of the same names.
const MYSQL_FOLDER: &str = "HAKOBU_TEST_MYSQL";
const NOBODY: u32 = 65_534;

fn find_in_mysql(program: &str) -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os(MYSQL_FOLDER)?).join(program))
}

pub struct Server {
    pub engine: Engine,
    pub port: u16,
    process: Option<Child>,
    folder: tempfile::TempDir,
}

fn find(program: &str) -> Option<PathBuf> {
    let versioned = glob::glob("/usr/lib/postgresql/*/bin").unwrap().flatten();
    let folders = versioned
        .chain(std::env::split_paths(&std::env::var_os("PATH")?))
        .chain(["/usr/sbin".into()])
        .collect::<Vec<_>>();
    folders.into_iter().map(|folder| folder.join(program)).find(|path| path.exists())
}

fn find_free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Gives `directory` to `nobody` if the tests run as root, which the servers refuse, and returns a command for its owner.
fn build_unprivileged_command(program: &Path, directory: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(directory).stdin(Stdio::null());
    if matches!(directory.metadata().unwrap().uid(), 0 | NOBODY) {
        std::os::unix::fs::chown(directory, Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

impl Server {
    /// `None` where the programs are not installed. The servers offer TLS with the certificate at [`Server::certificate`].
    pub fn start(engine: Engine) -> Option<Self> {
        let port = find_free_port();
        let server = Self { engine, port, process: None, folder: tempfile::tempdir().unwrap() };
        let (setup, daemon) = match engine {
            Engine::Sqlite => return Some(server),
            Engine::Postgres => (find("initdb"), find("postgres")),
            Engine::MariaDb => (find("mariadb-install-db"), find("mariadbd")),
            Engine::MySql => (find_in_mysql("mysqld"), find_in_mysql("mysqld")),
        };
        let Some((setup, daemon)) = setup.zip(daemon) else {
            match engine {
                Engine::MySql => {
                    super::tell_skipped(&format!("{MYSQL_FOLDER} does not name a folder with mysqld and mysql"))
                }
                _ => super::skip(&format!("{engine:?} is not installed, so the database tests run without it")),
            }
            return None;
        };
        let (folder, issued) =
            (server.folder.path(), rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
        let [data, certificate, key] =
            ["data", "certificate.pem", "key.pem"].map(|name| folder.join(name).display().to_string());
        std::fs::write(&certificate, issued.cert.pem())
            .and_then(|()| std::fs::write(&key, issued.signing_key.serialize_pem()))
            .unwrap();
        std::fs::set_permissions(&key, std::fs::Permissions::from_mode(0o600)).unwrap();
        // Only MySQL runs as root, whose folder it may be installed in.
        let nobody = (folder.metadata().unwrap().uid() == 0 && engine != Engine::MySql).then_some(NOBODY);
        [folder, Path::new(&key)].into_iter().for_each(|path| std::os::unix::fs::chown(path, nobody, nobody).unwrap());
        let command = |program: &Path, arguments: String| {
            let mut command = Command::new(program);
            command.args(arguments.split(' ')).current_dir(folder).env("TMPDIR", folder).stdin(Stdio::null());
            nobody.inspect(|nobody| _ = command.uid(*nobody).gid(*nobody));
            command
        };
        let (to_set_up, to_run) = match engine {
            Engine::Postgres => (
                format!("-D {data} -U tester -A trust -E UTF8 --locale=C --no-sync"),
                format!(
                    "-D {data} -p {port} -h 127.0.0.1 -k {data} -F -c max_prepared_transactions=2 -c ssl=on -c ssl_cert_file={certificate} -c ssl_key_file={key}"
                ),
            ),
            Engine::MySql => (
                format!("--no-defaults --user=root --datadir={data} --initialize-insecure"),
                format!(
                    "--no-defaults --user=root --datadir={data} --port={port} --bind-address=127.0.0.1 --socket={data}/socket --mysqlx=OFF --ssl-cert={certificate} --ssl-key={key}"
                ),
            ),
            _ => (
                format!(
                    "--no-defaults --datadir={data} --auth-root-authentication-method=normal --skip-test-db --innodb-log-file-size=8M"
                ),
                format!(
                    "--no-defaults --datadir={data} --port={port} --bind-address=127.0.0.1 --socket={data}/socket --innodb-log-file-size=8M --character-set-server=utf8mb4 --ssl-cert={certificate} --ssl-key={key}"
                ),
            ),
        };
        Outcome::of(command(&setup, to_set_up).output().unwrap()).succeeds();
        let daemon = command(&daemon, to_run);
        Some(server.spawn_daemon(daemon))
    }

    fn spawn_daemon(mut self, mut daemon: Command) -> Self {
        self.process = Some(daemon.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_until("the server answers", || self.client("", "SELECT 1").status == 0);
        self
    }

    /// Starts pgbouncer in transaction mode in front of this PostgreSQL server, with one connection for each database.
    pub fn start_pgbouncer(&self) -> Option<Self> {
        let Some(program) = find("pgbouncer") else {
            super::skip("pgbouncer is not installed");
            return None;
        };
        let pooler =
            Self { engine: self.engine, port: find_free_port(), process: None, folder: tempfile::tempdir().unwrap() };
        let configuration = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=tester\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
            unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n",
            self.port, pooler.port
        );
        std::fs::write(pooler.folder.path().join("pgbouncer.ini"), configuration).unwrap();

        let mut daemon = build_unprivileged_command(&program, pooler.folder.path());
        daemon.arg("pgbouncer.ini");
        Some(pooler.spawn_daemon(daemon))
    }

    /// Starts a streaming standby of this PostgreSQL server.
    pub fn start_standby(&self) -> Self {
        let standby =
            Self { engine: self.engine, port: find_free_port(), process: None, folder: tempfile::tempdir().unwrap() };
        let build_command = |program: &str, arguments: String| {
            let mut command = build_unprivileged_command(&find(program).unwrap(), standby.folder.path());
            command.args(arguments.split(' '));
            command
        };

        let backup_arguments = format!("-D data -R -N -c fast -h 127.0.0.1 -U tester -p {}", self.port);
        Outcome::of(build_command("pg_basebackup", backup_arguments).env("PGSSLMODE", "disable").output().unwrap())
            .succeeds();
        let daemon = build_command(
            "postgres",
            format!(
                "-D data -h 127.0.0.1 -F -c max_prepared_transactions=2 --unix_socket_directories= -p {}",
                standby.port
            ),
        );
        standby.spawn_daemon(daemon)
    }

    /// Loads the rules of `zone` from the system into the zone tables of MySQL or MariaDB.
    pub fn load_time_zone(&self, zone: &str) {
        let program = if self.engine == Engine::MySql {
            find_in_mysql("mysql_tzinfo_to_sql")
        } else {
            find("mariadb-tzinfo-to-sql")
        };
        let output = Command::new(program.unwrap()).args([&format!("/usr/share/zoneinfo/{zone}"), zone]).output();
        self.open_session("mysql").execute(&format!("{} SELECT 1", Outcome::of(output.unwrap()).succeeds().stdout));
    }

    /// Sends the signal of this name, such as `STOP`, to the server's main process.
    pub fn send_signal(&self, signal: &str) {
        send_signal(self.process.as_ref().unwrap(), signal);
    }

    pub fn certificate(&self) -> String {
        self.folder.path().join("certificate.pem").display().to_string()
    }

    fn client(&self, database: &str, sql: &str) -> Outcome {
        let mut command = self.build_client_command(database);
        match self.engine {
            Engine::Postgres => command.args(["-c", sql]),
            _ => command.args(["-e", &format!("SET sql_mode = 'ANSI_QUOTES'; {sql}")]),
        };
        Outcome::of(command.output().unwrap())
    }

    fn open_session(&self, database: &str) -> Session {
        let mut command = self.build_client_command(database);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Session { output: BufReader::new(process.stdout.take().unwrap()), process }
    }

    fn build_client_command(&self, database: &str) -> Command {
        let port = self.port.to_string();
        let program = match self.engine {
            Engine::Postgres => find("psql"),
            Engine::MySql => find_in_mysql("mysql"),
            _ => find("mariadb"),
        };
        let mut command = Command::new(program.unwrap());
        if self.engine == Engine::Postgres {
            let database = if database.is_empty() { "postgres" } else { database };
            command.args(["-XqAt", "-F\t", "-Pnull=NULL", "-vON_ERROR_STOP=1", "-h127.0.0.1", "-Utester"]);
            command.args(["-p", &port, "-d", database]).env("PGCLIENTENCODING", "UTF8");
        } else {
            command.args([
                "--no-defaults",
                "-NBrn",
                "--default-character-set=utf8mb4",
                "-h127.0.0.1",
                "-uroot",
                "-P",
                &port,
            ]);
            command.args((!database.is_empty()).then_some(database));
        }
        command
    }

    /// A new, empty database.
    pub fn database(&self, scratch: &Scratch) -> Database<'_> {
        let name =
            format!("d{}", scratch.path("").file_name().unwrap().to_string_lossy().replace('.', "").to_lowercase());
        let url = match self.engine {
            Engine::Sqlite => format!("sqlite:{}", scratch.path("db.sqlite").display()),
            Engine::Postgres => format!("postgres://tester@localhost:{}/{name}", self.port),
            Engine::MariaDb | Engine::MySql => format!("mysql://root@localhost:{}/{name}", self.port),
        };
        if self.engine != Engine::Sqlite {
            self.client("", &format!("CREATE DATABASE {name}")).succeeds();
        }
        Database { server: self, name, url }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Only SIGQUIT also stops PostgreSQL's children. pgbouncer ignores it when a shell runs tests in the background.
            let is_postmaster = self.folder.path().join("data/postmaster.pid").exists();
            let signal = if is_postmaster { "QUIT" } else { "KILL" };
            send_signal(&process, signal);
            let _ = process.wait();
        }
    }
}

/// Sends the signal of this name, such as `TERM`, to a child process.
pub fn send_signal(process: &Child, signal: &str) {
    Command::new("bash").args(["-c", &format!("kill -{signal} {}", process.id())]).status().unwrap();
}

/// A client that stays connected, so that it can keep a transaction open.
pub struct Session {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Session {
    /// Executes `sql` and waits until it has finished.
    #[track_caller]
    pub fn execute(&mut self, sql: &str) {
        const END_MARKER: &str = "end of statement";
        writeln!(self.process.stdin.as_mut().unwrap(), "{sql}; SELECT '{END_MARKER}';").unwrap();
        assert!((&mut self.output).lines().any(|line| line.unwrap() == END_MARKER), "the client failed on: {sql}");
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Database<'a> {
    pub server: &'a Server,
    pub url: String,
    name: String,
}

impl Database<'_> {
    pub fn open_session(&self) -> Session {
        self.server.open_session(&self.name)
    }

    /// Returns this database as reached through `server`, which is a pooler or a standby.
    pub fn reach_through<'a>(&self, server: &'a Server) -> Database<'a> {
        Database { server, url: self.get_url_with_port(server.port), name: self.name.clone() }
    }

    pub fn get_url_with_port(&self, port: u16) -> String {
        self.url.replace(&format!(":{}/", self.server.port), &format!(":{port}/"))
    }

    /// The rows of the last statement, as the server prints them, with tabs between cells.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        let Some(path) = self.url.strip_prefix("sqlite:") else {
            return self.server.client(&self.name, sql).succeeds().stdout.lines().map(str::to_owned).collect();
        };
        let database = rusqlite::Connection::open(path).unwrap();
        if !sql.starts_with("SELECT") {
            return database.execute_batch(sql).map(|()| Vec::new()).unwrap();
        }
        let text = |value| match value {
            rusqlite::types::Value::Null => "NULL".to_owned(),
            rusqlite::types::Value::Integer(number) => number.to_string(),
            rusqlite::types::Value::Text(text) => text,
            other => format!("{other:?}"),
        };
        let mut statement = database.prepare(sql).unwrap();
        let width = statement.column_count();
        statement
            .query_map([], |row| Ok((0..width).map(|cell| text(row.get(cell).unwrap())).collect::<Vec<_>>().join("\t")))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    }
}
