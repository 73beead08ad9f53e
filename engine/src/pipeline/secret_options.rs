//! Finds the secrets among the typed options of a transfer.

use std::collections::BTreeMap;

use hakobu_connectors::kintone::Access;
use hakobu_connectors::options::{Either, Secret, listed};

use crate::steps::Step;
use crate::{SinkOptions, SourceOptions};

/// A `storage` option is a secret if its name contains one of these, unlike `region` or `endpoint`.
const SECRET_STORAGE_WORDS: [&str; 4] = ["secret", "token", "key", "password"];

pub fn list_source_secrets(source: &SourceOptions) -> Vec<&str> {
    match source {
        SourceOptions::File(options) => {
            let passwords = options.path.as_slice().iter().flat_map(|path| list_url_passwords(path));
            passwords.chain(list_storage_secrets(&options.storage)).collect()
        }
        SourceOptions::Database(options) => list_database_secrets(&options.url, options.password.as_ref()),
        SourceOptions::Kintone(options) => list_kintone_secrets(&options.access()),
    }
}

pub fn list_sink_secrets(sink: &SinkOptions) -> Vec<&str> {
    match sink {
        SinkOptions::File(options) => {
            [list_url_passwords(&options.path), list_storage_secrets(&options.storage)].concat()
        }
        SinkOptions::Database(options) => list_database_secrets(&options.url, options.password.as_ref()),
        SinkOptions::Kintone(options) => list_kintone_secrets(&options.access()),
    }
}

/// Returns the secrets in the options of `step`, without those inside its SQL.
pub fn list_step_secrets(step: &Step) -> Vec<&str> {
    match step {
        Step::Hash(step) => step.key.iter().filter(|key| !key.is_null()).map(|key| key.text.as_str()).collect(),
        Step::Lookup(step) => list_source_secrets(&step.source),
        Step::Exec(step) => step.command.iter().flat_map(|argument| list_url_passwords(argument)).collect(),
        _ => Vec::new(),
    }
}

fn list_storage_secrets(storage: &BTreeMap<String, Secret>) -> Vec<&str> {
    let mut secrets = Vec::new();
    for (name, Secret(value)) in storage {
        if SECRET_STORAGE_WORDS.iter().any(|word| name.to_lowercase().contains(word)) {
            secrets.push(value.as_str());
        }
        secrets.extend(list_url_passwords(value));
    }
    secrets
}

fn list_database_secrets<'a>(url: &'a Secret, password: Option<&'a Secret>) -> Vec<&'a str> {
    let mut secrets = list_url_passwords(&url.0);
    secrets.extend(password.map(|password| password.0.as_str()));
    secrets
}

fn list_kintone_secrets<'a>(access: &Access<'a>) -> Vec<&'a str> {
    let mut secrets = list_url_passwords(access.url);
    for Secret(tokens) in listed(access.token) {
        secrets.extend(tokens.split(',').map(str::trim));
    }
    secrets.extend(access.password.iter().chain(access.oauth_token).map(|secret| secret.0.as_str()));
    match access.basic_auth {
        Some(Either::Short(Secret(credentials))) => {
            secrets.push(credentials.split_once(':').map_or(credentials.as_str(), |(_, password)| password));
        }
        Some(Either::Full(credentials)) => secrets.push(&credentials.password.0),
        None => {}
    }
    secrets
}

/// Returns the password in `scheme://user:password@host` and in `?password=…`. The URL need not be valid.
fn list_url_passwords(url: &str) -> Vec<&str> {
    let Some((_, rest)) = url.split_once("://") else { return Vec::new() };
    let in_authority = rest.rsplit_once('@').and_then(|(user, _)| user.split_once(':')).map(|(_, password)| password);
    let in_query = rest.split(['?', '&']).skip(1).filter_map(|parameter| parameter.strip_prefix("password="));
    in_authority.into_iter().chain(in_query).collect()
}
