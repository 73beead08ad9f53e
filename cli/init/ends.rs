//! From the words of a command line to a pipeline's source and sink.

use std::path::{Component, Path, PathBuf};

use hakobu_engine::{Error, Result};
use serde_json::{Value, json};

use crate::arguments::{CopyOptions, InputOptions};
use crate::yaml::verbatim;

const TOKEN: &str = "${env.KINTONE_TOKEN}";

fn is_database(text: &str) -> bool {
    ["sqlite:", "postgres://", "postgresql://", "mysql://", "mariadb://"].iter().any(|scheme| text.starts_with(scheme))
}

/// From an app's own address, such as `https://example.cybozu.com/k/12/` or `…/k/guest/4/12/`.
fn kintone(text: &str) -> Option<Value> {
    let (url, path) =
        text.split_once("/k/").filter(|(url, _)| url.starts_with("http") && url.matches('/').count() == 2)?;
    let (space, app) = match path.split(['/', '?', '#']).collect::<Vec<_>>()[..] {
        ["guest", space, app, ..] => (Some(space.parse::<u64>().ok()?), app),
        [app, ..] => (None, app),
        [] => return None,
    };
    Some(json!({"url": verbatim(url), "app": app.parse::<u64>().ok()?, "guest_space": space, "token": TOKEN}))
}

pub fn source(options: &InputOptions) -> Result<Value> {
    let (input, given) = (verbatim(&options.input), |option: &Option<String>| option.as_deref().map(verbatim));
    if is_database(&input) {
        let table = given(&options.table).ok_or_else(|| Error::invalid("name the table to read with --table"))?;
        return Ok(json!({"database": {"url": input, "table": table}}));
    }
    if let Some(mut app) = kintone(&options.input) {
        app["table"] = json!(given(&options.table));
        return Ok(json!({"kintone": app}));
    }
    let header = (options.header || options.no_header).then_some(options.header);
    Ok(json!({"file": {
        "path": input, "format": options.format, "encoding": options.encoding, "delimiter": options.delimiter,
        "skip_rows": options.skip_rows, "sheet": given(&options.sheet), "root": given(&options.root), "header": header,
    }}))
}

pub fn sink(options: &CopyOptions) -> Result<Value> {
    let output = verbatim(&options.output);
    let keys: Vec<String> = options.key.iter().map(|key| verbatim(key)).collect();
    if is_database(&output) {
        let table = options
            .into
            .as_ref()
            .or(options.input.table.as_ref())
            .ok_or_else(|| Error::invalid("name the table to write with --into"))?;
        let mode = options.mode.as_deref().unwrap_or(if keys.is_empty() { "append" } else { "merge" });
        return Ok(json!({"database": {"url": output, "table": verbatim(table), "mode": mode, "key": keys}}));
    }
    if let Some(mut app) = kintone(&options.output) {
        (app["mode"], app["key"]) = (
            json!(options.mode.as_deref().unwrap_or(if keys.is_empty() { "insert" } else { "upsert" })),
            json!(keys.first()),
        );
        return Ok(json!({"kintone": app}));
    }

    let is_directory = output.ends_with('/');
    if is_directory && !keys.is_empty() {
        return Err(Error::invalid(
            "--key is for a database or kintone: a directory's rows cannot be updated. \
             Remove it to add the rows, or pass --mode overwrite to replace all of them",
        ));
    }

    let mode = options.mode.as_deref().or(is_directory.then_some("append"));
    Ok(json!({"file": {"path": output, "format": options.to, "mode": mode}}))
}

/// A word for the input, to name the output after.
pub fn short_name(options: &InputOptions) -> String {
    let last = options
        .input
        .split(['?', '*'])
        .next()
        .unwrap_or_default()
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or_default();
    let name = options
        .table
        .as_deref()
        .unwrap_or_else(|| last.split('.').next().unwrap_or_default())
        .trim_matches(|character: char| !character.is_alphanumeric());
    if name.is_empty() || name.contains(['$', '/']) { "rows".to_owned() } else { name.to_owned() }
}

/// Readies a source for a file at `saved`: its paths start there, and its password comes from the environment.
pub fn make_savable(source: &mut Value, input: &str, saved: Option<&Path>) {
    let rebased = |path: &str| {
        verbatim(
            &saved
                .and_then(Path::parent)
                .and_then(|folder| relative_to(path, folder))
                .unwrap_or_else(|| path.to_owned()),
        )
    };
    if let Some(file) = source.get_mut("file").filter(|_| !input.contains("://")) {
        file["path"] = json!(if input == "-" { input.to_owned() } else { rebased(input) });
    }
    let Some(database) = source.get_mut("database") else { return };
    if let Some(path) = input.strip_prefix("sqlite:") {
        database["url"] = json!(format!("sqlite:{}", rebased(path)));
    } else if let Some((scheme, (account, host))) =
        input.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?)))
        && let Some((user, _)) = account.split_once(':')
    {
        (database["url"], database["password"]) =
            (json!(verbatim(&format!("{scheme}://{user}@{host}"))), json!("${env.DATABASE_PASSWORD}"));
    }
}

/// The relative `path` as seen from `folder`. `None` leaves it as it is.
fn relative_to(path: &str, folder: &Path) -> Option<String> {
    if path.starts_with(['/', '~']) || folder.as_os_str().is_empty() {
        return None;
    }
    let real = |path: &Path| {
        PathBuf::from(hakobu_engine::connectors::file::storage::Location::Local(path.to_owned()).canonical())
    };
    let (target, folder) = (real(Path::new(".")).join(path), real(folder));
    let shared = target.components().zip(folder.components()).take_while(|(one, other)| one == other).count();
    let relative: PathBuf = folder
        .components()
        .skip(shared)
        .map(|_| Component::ParentDir)
        .chain(target.components().skip(shared))
        .collect();
    Some(format!(
        "{}{}",
        Some(relative.to_str()?).filter(|text| !text.is_empty()).unwrap_or("."),
        if path.ends_with('/') { "/" } else { "" }
    ))
}
