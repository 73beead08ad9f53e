//! Requests to one app: signing in, retrying what is safe to retry, and telling what a failure means.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Url};
use serde_json::{Value, json};

use super::options::Access;
use crate::options::{Either, listed};
use crate::{Context, network};

const ATTEMPTS: u32 = 10;
/// A server that cannot be reached at all is given up on sooner.
const CONNECT_ATTEMPTS: u32 = 5;
const LONGEST_URL: usize = 4096;
/// In a query string, the index of `fields[N]` goes up to 99.
const MAX_URL_FIELD_COUNT: usize = 100;
/// kintone stored nothing and asks to be tried again: two kinds of lock, and too many requests.
const PASSING: [&str; 3] = ["GAIA_DA02", "GAIA_RE18", "GAIA_TO04"];

pub struct Client {
    http: reqwest::Client,
    base: Url,
    pub app: u64,
    /// `kintone app 12`.
    pub name: String,
    pub patience: Duration,
    pub context: Context,
    requests: AtomicU64,
}

pub enum Reply {
    Done(Value),
    /// Nothing was stored.
    Refused(Refusal),
    /// It may or may not have been carried out.
    Lost(String),
}

#[derive(Debug)]
pub struct Refusal {
    pub status: u16,
    pub code: String,
    pub message: String,
    /// Keyed like `records[3].qty.value`.
    pub details: Vec<(String, String)>,
}

impl Refusal {
    /// Its code, or its status where it has none.
    pub fn name(&self) -> String {
        if self.code.is_empty() { format!("status {}", self.status) } else { self.code.clone() }
    }

    pub fn lacks_right(&self) -> bool {
        matches!(self.code.as_str(), "GAIA_NO01" | "CB_NO02")
    }

    /// What to do about a refusal that no row is to blame for.
    pub fn remedy(&self) -> Option<&'static str> {
        Some(match (self.code.as_str(), self.status) {
            ("GAIA_IA02", _) => {
                "The API token is not one of this app's. Check `token` and `app`, and that the app was updated after the token was made"
            }
            ("CB_AU01" | "CB_WA01", _) | (_, 401) => {
                "Check the sign-in: `token`, `username` and `password`, `oauth_token` or `basic_auth`"
            }
            ("GAIA_NO01" | "CB_NO02", _) => {
                "Give the token or user the right to view, add and edit records. With lookup fields, add the other app's token"
            }
            ("GAIA_AP01", _) => "There is no such app. Check `app`",
            ("GAIA_IL23", _) => "The app is in a guest space. Set `guest_space`",
            ("GAIA_UN10", _) => "A system field cannot be written",
            (_, 300..=399) => {
                "A redirect is never followed, since the credentials would go with it. Set `url` to the final address"
            }
            (_, 413) => return None,
            (code, 429 | 500..) | (code @ ("GAIA_DA02" | "GAIA_RE18"), _)
                if code.is_empty() || PASSING.contains(&code) =>
            {
                "It stayed busy. Run again later"
            }
            ("", _) | (_, 403) => "Check `url`, and that this machine's address is allowed",
            _ => return None,
        })
    }
}

/// The address of the app's API, which is also what tells one app from another.
pub fn base_url(access: &Access) -> Result<Url> {
    let invalid = |why: &str| Error::invalid(format!("`url` {why}")).about("url");
    let url = Url::parse(access.url.trim())
        .ok()
        .filter(Url::has_host)
        .ok_or_else(|| invalid("must be like https://example.cybozu.com"))?;
    if url.scheme() != "https" && !(url.scheme() == "http" && network::is_loopback(url.host_str().unwrap_or_default()))
    {
        return Err(invalid("must start with https://, since the credentials go with every request"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid("must not hold a name or password. Use `basic_auth`"));
    }
    let path = access.guest_space.map_or("/k/v1/".to_owned(), |space| format!("/k/guest/{space}/v1/"));
    url.join(&path).map_err(|_| invalid("is not valid"))
}

fn sign_in(access: &Access) -> Result<HeaderMap> {
    let pair = |name: &str, password: &str| BASE64_STANDARD.encode(format!("{name}:{password}"));
    let tokens: Vec<&str> = listed(access.token)
        .iter()
        .flat_map(|token| token.0.split(','))
        .map(str::trim)
        .filter(|token| !token.is_empty())
        .collect();
    let mut given = vec![match (tokens.len(), access.username, access.password, access.oauth_token) {
        (1..=9, None, None, None) => ("X-Cybozu-API-Token", tokens.join(",")),
        (10.., ..) => return Err(Error::invalid("kintone takes at most nine tokens").about("token")),
        (0, Some(name), Some(password), None) => ("X-Cybozu-Authorization", pair(name, &password.0)),
        (0, None, None, Some(token)) if access.basic_auth.is_none() => {
            ("Authorization", format!("Bearer {}", token.0.trim()))
        }
        (0, None, None, Some(_)) => {
            return Err(Error::invalid("`oauth_token` and `basic_auth` use the same header, so only one can be given")
                .about("basic_auth"));
        }
        _ => {
            return Err(Error::invalid(
                "give one way to sign in: `token`, or `username` and `password`, or `oauth_token`",
            ));
        }
    }];
    given.extend(access.basic_auth.as_ref().map(|basic| match basic {
        Either::Short(joined) => ("Authorization", format!("Basic {}", BASE64_STANDARD.encode(&joined.0))),
        Either::Full(basic) => ("Authorization", format!("Basic {}", pair(&basic.username, &basic.password.0))),
    }));
    let mut headers = HeaderMap::new();
    for (name, text) in given {
        let mut value = HeaderValue::from_str(&text).map_err(|_| {
            Error::invalid("the token has a line break or another character that no token has").about("token")
        })?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

impl Client {
    pub fn new(access: &Access, context: &Context) -> Result<Self> {
        let base = base_url(access)?;
        let mut builder = network::http_client()
            .default_headers(sign_in(access)?)
            .redirect(reqwest::redirect::Policy::none())
            .timeout(Duration::from_secs(600));
        if base.scheme() == "http" {
            builder = builder.no_proxy().tls_certs_only([]);
        }
        if let Some(path) = access.client_cert {
            let pem = std::fs::read(context.folder.join(path)).doing(|| format!("cannot read `client_cert` {path}"))?;
            builder = builder.identity(reqwest::Identity::from_pem(&pem).map_err(|_| {
                Error::invalid("`client_cert` must be a PEM file with the certificate and its unencrypted key. Convert a .pfx file with: openssl pkcs12 -in NAME.pfx -nodes -out NAME.pem").about("client_cert")
            })?);
        }
        let patience = Duration::try_from_secs_f64(access.patience.unwrap_or(5.0))
            .ok()
            .filter(|patience| patience.as_secs() <= 3600);
        let patience = patience.ok_or_else(|| Error::invalid("`patience` is 0 to 3600 seconds").about("patience"))?;
        let http = builder
            .build()
            .map_err(|error| Error::failed(format!("cannot set up HTTPS: {}", network::explain(&error))))?;
        Ok(Self {
            http,
            base,
            app: access.app,
            name: format!("kintone app {}", access.app),
            patience,
            context: context.clone(),
            requests: AtomicU64::new(0),
        })
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Ordering::Relaxed)
    }

    pub fn failure(&self, refusal: &Refusal) -> Error {
        let error = Error::failed(format!("{} refused the request with {}", self.name, refusal.name()));
        let error = refusal.remedy().into_iter().fold(error, Error::and);
        let said: Vec<&str> = std::iter::once(&refusal.message)
            .chain(refusal.details.iter().map(|(_, text)| text))
            .map(String::as_str)
            .collect();
        if refusal.message.is_empty() { error } else { error.with_data(format!("it said: {}", said.join(" "))) }
    }

    /// A read, which is repeated until it gets an answer. `parameters` has texts and lists of texts.
    pub fn get(&self, api: &str, mut parameters: Value) -> Result<Result<Value, Refusal>> {
        parameters["app"] = json!(self.app);
        let (plain, mut url) = (self.url(api)?, self.url(api)?);
        for (name, value) in parameters.as_object().into_iter().flatten() {
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            match value.as_array() {
                Some(items) => url.query_pairs_mut().extend_pairs(
                    items.iter().enumerate().map(|(index, item)| (format!("{name}[{index}]"), text(item))),
                ),
                None => url.query_pairs_mut().append_pair(name, &text(value)),
            };
        }
        url.set_query(url.query().map(|query| query.replace('+', "%20")).as_deref());

        let field_count = parameters["fields"].as_array().map_or(0, Vec::len);
        let fits_in_url = url.as_str().len() <= LONGEST_URL && field_count <= MAX_URL_FIELD_COUNT;
        let request = || {
            if fits_in_url {
                self.http.get(url.clone())
            } else {
                self.http.post(plain.clone()).header("X-HTTP-Method-Override", "GET").json(&parameters)
            }
        };
        match self.send(request, true)? {
            Reply::Done(answer) => Ok(Ok(answer)),
            Reply::Refused(refusal) => Ok(Err(refusal)),
            Reply::Lost(why) => Err(self.silent(&why)),
        }
    }

    pub fn silent(&self, why: &str) -> Error {
        Error::failed(format!("{} gives no answer: {why}. Check `url` and the network, then run again", self.name))
    }

    /// A write. With `is_repeatable`, it is sent again when its outcome is unknown.
    pub fn write(&self, method: &Method, body: &Value, is_repeatable: bool) -> Result<Reply> {
        let url = self.url("records.json")?;
        self.send(|| self.http.request(method.clone(), url.clone()).json(body), is_repeatable)
    }

    fn url(&self, api: &str) -> Result<Url> {
        self.base.join(api).doing(|| "cannot make kintone's address")
    }

    fn send(&self, request: impl Fn() -> RequestBuilder, is_repeatable: bool) -> Result<Reply> {
        let mut attempt = 1;
        loop {
            let reply = match network::wait(&self.context, exchange(request()))? {
                Err(error) if error.is_connect() && attempt >= CONNECT_ATTEMPTS => {
                    return Err(self.silent(&network::explain(&error.without_url())));
                }
                Err(error) if error.is_connect() => None,
                Err(error) => Some(Reply::Lost(network::explain(&error.without_url()))),
                Ok(reply) => Some(reply?),
            };
            self.requests.fetch_add(reply.is_some().into(), Ordering::Relaxed);
            let may_pass = |reply: &Reply| match reply {
                Reply::Done(_) => false,
                Reply::Refused(refusal) => {
                    matches!(refusal.status, 429 | 503) || PASSING.contains(&refusal.code.as_str())
                }
                Reply::Lost(_) => is_repeatable,
            };
            if let Some(reply) = reply.filter(|reply| attempt == ATTEMPTS || !may_pass(reply)) {
                return Ok(reply);
            }
            self.context.pause(self.patience / 50 * (1 << (attempt - 1)))?;
            attempt += 1;
        }
    }
}

async fn exchange(request: RequestBuilder) -> reqwest::Result<Result<Reply>> {
    let response = request.send().await?;
    let (status, is_cut_short) = (response.status().as_u16(), response.headers().contains_key("X-Cybozu-Warning"));
    let body: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let code = text(&body["code"]);
    Ok(Ok(match status {
        200 if is_cut_short => {
            return Ok(Err(Error::failed(
                "kintone cut the result short, as it does when `like` matches too many records. Narrow `query`",
            )));
        }
        200 if body.is_object() => Reply::Done(body),
        200..300 => Reply::Lost("the reply is not kintone's JSON".to_owned()),
        // kintone has used 520 for its own refusals. Any other server error may come after the write.
        500.. if status != 503 && !PASSING.contains(&code.as_str()) && (status != 520 || code.is_empty()) => {
            Reply::Lost(format!("status {status} {code}").trim_end().to_owned())
        }
        _ => {
            let details = body["errors"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(at, error)| (at.clone(), text(&error["messages"][0])))
                .collect();
            Reply::Refused(Refusal { status, code, message: text(&body["message"]), details })
        }
    }))
}
