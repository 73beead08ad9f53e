//! Downloading an `https://` input.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use reqwest::{Client, StatusCode};

use crate::spool::{cannot_spill, temporary_file};
use crate::{Context, network};

const ATTEMPTS: u32 = 5;

/// Web servers need not serve ranges, and a format may be read twice, so the file is fetched whole first.
pub fn download(url: &str, context: &Context) -> Result<File> {
    let name = network::without_secrets(url);
    let mut builder = network::http_client();
    // It would refuse to start, even for plain HTTP.
    if rustls_native_certs::load_native_certs().certs.is_empty() {
        builder = builder.tls_certs_only([]);
    }
    let client = builder
        .read_timeout(Duration::from_secs(120))
        .https_only(url.starts_with("https"))
        .no_gzip()
        .build()
        .doing(|| format!("cannot download {name}"))?;
    let mut attempt = 1;
    loop {
        let error = match network::wait(context, fetch(&client, url))?? {
            Ok(file) => return Ok(file),
            Err(error) => error.without_url(),
        };
        let is_final = error.is_builder()
            || error.is_redirect()
            || error.status().is_some_and(|status| status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS);
        if is_final || attempt == ATTEMPTS {
            return Err(Error::failed(format!("cannot download {name}: {}", network::explain(&error))));
        }
        context.pause(Duration::from_millis(100 << attempt))?;
        attempt += 1;
    }
}

/// The inner error is the network's, and may pass.
async fn fetch(client: &Client, url: &str) -> Result<reqwest::Result<File>> {
    let mut file = temporary_file()?;
    let mut response = match client.get(url).send().await.and_then(reqwest::Response::error_for_status) {
        Ok(response) => response,
        Err(error) => return Ok(Err(error)),
    };
    loop {
        match response.chunk().await {
            Ok(Some(bytes)) => file.write_all(&bytes).doing(cannot_spill)?,
            Ok(None) => return Ok(Ok(file)),
            Err(error) => return Ok(Err(error)),
        }
    }
}
