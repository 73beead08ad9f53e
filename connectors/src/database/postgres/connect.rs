//! Opens a session from a URL. It changes no session setting, since a connection pooler would pass that on to others.

use std::collections::HashMap;

use hakobu_sql::Error;
use tokio_postgres::Config;
use url::Url;

use super::Postgres;
use super::session::PostgresProbe;
use super::tls::TlsSettings;
use crate::database::connection::{CONNECT_TIMEOUT, Connection, Outcome, take_parameter, wait_for_connection};
use crate::database::watchdog::{Watchdog, take_stall_timeout};
use crate::{Context, network};

pub fn connect(url: &Url, password: Option<&str>, context: &Context) -> Outcome<Box<dyn Connection>> {
    let mut url = url.clone();
    let stall_timeout = take_stall_timeout(&mut url)?;
    let tls_settings = TlsSettings::take_from(&mut url, context);
    let host_parameter = take_parameter(&mut url, &["host"]);
    if let Some(host) = &host_parameter {
        let encoded = percent_encoding::utf8_percent_encode(host, percent_encoding::NON_ALPHANUMERIC);
        let _ = url.set_host(Some(&encoded.to_string()));
    }

    let mut config: Config = url
        .as_str()
        .parse()
        .map_err(|error| Error::invalid(format!("`url` is not valid: {}", network::explain(&error))).about("url"))?;
    let from_environment = std::env::var("PGPASSWORD").ok().filter(|_| config.get_password().is_none());
    if let Some(password) = password.or(from_environment.as_deref()) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("hakobu");
    }

    // `hostaddr` overrides where the connection goes.
    let host = match config.get_hostaddrs().first() {
        Some(address) => address.to_string(),
        None => {
            percent_encoding::percent_decode_str(url.host_str().unwrap_or_default()).decode_utf8_lossy().into_owned()
        }
    };
    let tls = tls_settings.apply(&mut config, &host)?;

    let timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT.min(stall_timeout));
    let (client, socket) = wait_for_connection(config.connect(tls.clone()), timeout, context)??;
    let probe = PostgresProbe { config, tls, cancel_token: client.cancel_token(), backend: None };
    let mut connection = Postgres {
        client,
        task: network::runtime()?.spawn(async { drop(socket.await) }),
        watchdog: Watchdog::new(probe, stall_timeout, context),
        type_lookups: HashMap::new(),
    };
    connection.execute_and_identify_backend("")?;
    Ok(Box::new(connection))
}
