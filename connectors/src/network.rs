//! The threads that do network I/O, apart from those that compute.

use std::sync::OnceLock;
use std::time::Duration;

use hakobu_sql::{Error, Result};
use tokio::runtime::{Builder, Runtime};

use crate::Context;
use crate::context::CANCEL_POLL;

/// Started on first use, so that a run on local files does not pay for it.
pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let started = RUNTIME.get_or_init(|| Builder::new_multi_thread().worker_threads(2).enable_all().build());
    started.as_ref().map_err(|error| Error::failed(format!("cannot start the network threads: {error}")))
}

/// It must come before any HTTP client is made. A calling program's own choice stands.
pub fn choose_ciphers() {
    #[expect(deprecated, reason = "the provider that replaces ring needs cmake to build")]
    rustls::crypto::ring::default_provider().install_default().ok();
}

pub fn http_client() -> reqwest::ClientBuilder {
    choose_ciphers();
    reqwest::Client::builder()
        .user_agent(concat!("hakobu/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
}

/// Blocks until `future` is done or the run is cancelled.
pub fn wait<T>(context: &Context, future: impl Future<Output = T>) -> Result<T> {
    runtime()?.block_on(async {
        let mut future = std::pin::pin!(future);
        loop {
            context.check_cancelled()?;
            if let Ok(result) = tokio::time::timeout(CANCEL_POLL, &mut future).await {
                return Ok(result);
            }
        }
    })
}

/// An error and its causes on one line. HTTP clients put the useful part last.
pub fn explain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The last cause alone, without the layers of libraries above it or the system's number for it.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    let last = std::iter::successors(error.source(), |error| error.source()).last();
    let text = last.map_or_else(|| error.to_string(), ToString::to_string);
    text.split(" (os error").next().unwrap_or_default().trim_start_matches("Input/output error: ").to_owned()
}

/// A URL without its password and query, which may hold a signature.
pub fn without_secrets(url: &str) -> String {
    let url = url.split_once("://").map_or(String::new(), |(scheme, rest)| {
        let authority_end = rest.find('?').unwrap_or(rest.len());
        let host_start = rest[..authority_end].rfind('@').map_or(0, |at| at + 1);
        format!("{scheme}://{}", &rest[host_start..authority_end])
    });
    if url.is_empty() { "the URL".to_owned() } else { url }
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}
