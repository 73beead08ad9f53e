//! Signing in, with TLS as the URL asks.

use hakobu_sql::Error;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, Opts, OptsBuilder, SslOpts};
use url::Url;

use super::MySql;
use super::session::{MySqlProbe, SERVER_ID};
use super::timezone::{SessionZone, get_current_offset};
use crate::Context;
use crate::database::connection::{CONNECT_TIMEOUT, Connection, Outcome, Tls, take_parameter, wait_for_connection};
use crate::database::dialect::Quoting;
use crate::database::watchdog::{Watchdog, take_stall_timeout};

/// A transfer may leave the connection idle for long, and a server's default limit would drop rows in silence.
const SESSION_SETTINGS: &str = "SET NAMES utf8mb4, net_write_timeout = 86400, wait_timeout = 86400, autocommit = 1, \
    sql_select_limit = 18446744073709551615";
/// Strict, so that nothing is cut or clamped, and with a zero kept as a zero in an AUTO_INCREMENT column.
const REQUIRED_WRITE_MODES: [&str; 3] = ["STRICT_ALL_TABLES", "NO_AUTO_VALUE_ON_ZERO", "NO_ENGINE_SUBSTITUTION"];
/// The server's modes that a writing session keeps, since they decide what a default or a constraint evaluates to.
/// The others change how hakobu's own statements are parsed, or reject the staging copy of a table with a zero default.
const INHERITED_WRITE_MODES: [&str; 5] = [
    "ALLOW_INVALID_DATES",
    "ERROR_FOR_DIVISION_BY_ZERO",
    "NO_UNSIGNED_SUBTRACTION",
    "TIME_ROUND_FRACTIONAL",
    "TIME_TRUNCATE_FRACTIONAL",
];

pub fn connect(url: &Url, password: Option<&str>, writes: bool, context: &Context) -> Outcome<Box<dyn Connection>> {
    let mut url = url.clone();
    let stall_timeout = take_stall_timeout(&mut url)?;
    let mut path = |name| take_parameter(&mut url, &[name]).map(|path| context.folder.join(path));
    let (root, identity) = (path("sslca"), path("sslcert").zip(path("sslkey")));
    let tls = Tls::new(
        take_parameter(&mut url, &["sslmode", "requiressl", "ssl"]).as_deref(),
        url.host_str().unwrap_or_default(),
        root.is_some(),
    )?;
    let _ = url.set_scheme("mysql");
    let options = Opts::from_url(url.as_str())
        .map_err(|error| Error::invalid(format!("`url` is not valid: {error}")).about("url"))?;
    let password = password.or(options.pass()).map(str::to_owned);
    let options = OptsBuilder::from_opts(options).pass(password).prefer_socket(false);
    let secured = || {
        let system =
            rustls_native_certs::load_native_certs().certs.into_iter().map(|certificate| certificate.to_vec().into());
        let roots = root.clone().map_or_else(|| system.collect(), |root| vec![root.into()]);
        let identity = identity.clone().map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into()));
        SslOpts::default()
            .with_root_certs(roots)
            .with_disable_built_in_roots(root.is_some())
            .with_client_identity(identity)
    };
    let open = |secure: bool| {
        let options = options.clone().ssl_opts(secure.then(secured));
        wait_for_connection(Conn::new(options), CONNECT_TIMEOUT.min(stall_timeout), context)
    };
    let connection = match open(tls != Tls::Off)? {
        Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) if tls == Tls::IfOffered => {
            open(false)??
        }
        other => other?,
    };

    let probe = MySqlProbe { options: connection.opts().clone(), session_id: None };
    let mut session = MySql {
        connection: Some(connection),
        watchdog: Watchdog::new(probe, stall_timeout, context),
        quoting: Quoting::default(),
        zone: SessionZone::Named,
        writes,
    };
    session.configure_session()?;
    session.set_offset(get_current_offset(context.zone()))?;
    Ok(Box::new(session))
}

impl MySql {
    /// A reading session keeps the server's `sql_mode`, for which the user's SQL is written.
    fn configure_session(&mut self) -> Outcome<()> {
        let settings: Option<(u64, String, String)> = self.with(async |connection| {
            connection.query_drop(SESSION_SETTINGS).await?;
            connection.query_first(format!("SELECT connection_id(), {SERVER_ID}, @@sql_mode")).await
        })?;
        let (connection_id, server_id, sql_mode) = settings.unwrap_or_default();
        self.watchdog.probe.session_id = Some((connection_id, server_id));

        let has_mode = |mode: &str| sql_mode.split(',').any(|server_mode| server_mode == mode);
        if self.writes {
            let inherited = INHERITED_WRITE_MODES.into_iter().filter(|mode| has_mode(mode));
            let modes: Vec<&str> = REQUIRED_WRITE_MODES.into_iter().chain(inherited).collect();
            return self
                .with(async |connection| connection.query_drop(format!("SET sql_mode = '{}'", modes.join(","))).await);
        }

        self.quoting = Quoting {
            no_backslash_escapes: has_mode("NO_BACKSLASH_ESCAPES"),
            ansi_quotes: has_mode("ANSI_QUOTES"),
            bracket_names: has_mode("MSSQL"),
        };
        Ok(())
    }
}
