//! One kintone app on loopback. It acts out the documented API, silent losses included, and can be made to fail.

mod app;
mod query;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

pub use self::app::App;
use self::app::refusal;

pub const TOKEN: &str = "tok-5f3a9c";

pub struct Simulator {
    pub url: String,
    app: Arc<Mutex<App>>,
}

impl Simulator {
    /// `given` has `fields`, and maybe `records`, `guest_space`, `rights`, `basic_auth`, `largest_body` and `faults`.
    ///
    /// `faults` maps the number of a write, from 1, to what happens to it: `lock`, `busy`, `maintenance`, `redirect`,
    /// `lost_request`, `lost_reply`, `gateway` (stored, then a 502), `late` (stored after the next read), `foreign`
    /// (a lost reply, and someone else adds a record), `delete` (someone deletes the first record before it), `kill`
    /// or `kill_before`. A field with `hidden: true` is one that the user may not view.
    pub fn start(given: &Value) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let simulator = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            app: Arc::new(Mutex::new(App::new(given))),
        };
        let app = Arc::downgrade(&simulator.app);
        std::thread::spawn(move || {
            for (client, app) in listener.incoming().flatten().map_while(|client| Some((client, app.upgrade()?))) {
                std::thread::spawn(move || serve(client, &app));
            }
        });
        simulator
    }

    pub fn app(&self) -> MutexGuard<'_, App> {
        self.app.lock().unwrap()
    }
}

fn serve(mut client: TcpStream, app: &Mutex<App>) -> Option<()> {
    client.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(client.try_clone().ok()?);
    loop {
        let head: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let (method, rest) = head.first()?.split_once(' ')?;
        let headers: HashMap<String, &str> = head[1..]
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value))
            .collect();
        let mut body = vec![0; headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?];
        reader.read_exact(&mut body).ok()?;
        let (status, reply) = answer(&mut app.lock().unwrap(), method, rest.split(' ').next()?, &headers, &body)?;
        let text = reply.as_str().map_or_else(|| reply.to_string(), str::to_owned);
        client
            .write_all(
                format!(
                    "HTTP/1.1 {status} Simulated\r\nLocation: http://127.0.0.1:1/\r\nContent-Length: {}\r\n\r\n{text}",
                    text.len()
                )
                .as_bytes(),
            )
            .ok()?;
    }
}

/// `None` drops the connection.
fn answer(
    app: &mut App,
    method: &str,
    target: &str,
    headers: &HashMap<String, &str>,
    sent: &[u8],
) -> Option<(u16, Value)> {
    let header = |name: &str| headers.get(name).copied().unwrap_or_default();
    let has_basic = app.given["basic_auth"]
        .as_str()
        .is_none_or(|pair| header("authorization") == format!("Basic {}", BASE64_STANDARD.encode(pair)));
    let is_signed_in = header("x-cybozu-api-token").split(',').any(|token| token == TOKEN)
        || header("x-cybozu-authorization") == BASE64_STANDARD.encode("ann:pass-71b2")
        || header("authorization") == "Bearer oauth-90d4e1";
    if !has_basic || !is_signed_in {
        app.count("unauthorized", 1);
        return Some(if has_basic { refusal("GAIA_IA02", None) } else { (401, json!("<html>Unauthorized</html>")) });
    }
    if target.len() > 8192 || app.given["largest_body"].as_u64().is_some_and(|largest| sent.len() as u64 > largest) {
        return Some((if sent.is_empty() { 414 } else { 413 }, json!("Too large")));
    }
    if (header("content-type") == "application/json") == sent.is_empty() {
        return Some(refusal("CB_IL02", None));
    }
    let url = url::Url::parse(&format!("http://host{target}")).ok()?;
    let mut body = serde_json::from_slice(sent).unwrap_or_else(|_| json!({"fields": []}));
    for (name, value) in url.query_pairs() {
        if name.starts_with("fields[") {
            body["fields"].as_array_mut()?.push(json!(value))
        } else {
            body[&*name] = json!(value)
        }
    }
    if url.query_pairs().any(|(name, _)| name == "fields[100]") {
        return Some(refusal("CB_VA01", Some("fields")));
    }
    let method = headers.get("x-http-method-override").copied().unwrap_or(method);
    let fault = if method == "GET" { String::new() } else { app.next_fault() };
    let reply = match fault.as_str() {
        "lock" => return Some(refusal("GAIA_DA02", None)),
        "busy" => return Some((429, refusal("GAIA_TO04", None).1)),
        "maintenance" => return Some((503, json!("<html>Under maintenance</html>"))),
        "redirect" => return Some((307, json!(""))),
        "delete" => {
            app.delete_first_record();
            return Some(app.call(method, url.path(), &body));
        }
        "lost_request" | "kill_before" => None,
        "late" if method == "POST" => app.delayed.replace((url.path().to_owned(), body)).and(None),
        _ => Some(app.call(method, url.path(), &body)),
    };
    if let Some((path, body)) = app.delayed.take_if(|_| method == "GET") {
        app.call("POST", &path, &body);
    }
    match fault.as_str() {
        "" => return reply,
        "gateway" => return Some((502, json!("<html>Bad gateway</html>"))),
        "foreign" => drop(app.call("POST", url.path(), &json!({"app": 1, "records": [{}]}))),
        "kill" | "kill_before" => {
            drop(std::process::Command::new("bash").args(["-c", &format!("kill -9 {}", app.client)]).status())
        }
        _ => {}
    }
    None
}
