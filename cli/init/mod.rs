//! `hakobu init` and `hakobu copy`: a pipeline from what the input holds.

mod draft;
mod ends;
mod refresh;

use std::path::{Path, PathBuf};

use hakobu_engine::connectors::spool::cannot_spill;
use hakobu_engine::guess::{Guess, GuessedColumn, Look, guess};
use hakobu_engine::sql::error::Doing;
use hakobu_engine::sql::{Type, names};
use hakobu_engine::{Document, Error, Pipeline, Result, Settings};
use serde_json::{Value, json};

use self::draft::Draft;
use crate::arguments::{CopyOptions, InitOptions, InputOptions};
use crate::terminal::Terminal;
use crate::{run, yaml};

pub fn init(options: &InitOptions) -> Result<()> {
    let terminal = Terminal::start(false)?;
    let settings = Settings { monitor: terminal.clone(), ..options.pipeline.settings() };
    if options.refresh {
        return refresh::refresh(Path::new(&options.input.input), options.save.output.as_deref(), &settings, &terminal);
    }
    options.save.check()?;
    let (mut input, _copy) = readable_twice(&options.input)?;
    let (mut source, mut found) = look(&input, &settings)?;
    if found.lacks_header {
        input.no_header = true;
        (source, found) = look(&input, &settings)?;
        terminal.say("note: the first line looks like a row, so the pipeline has `header: false`. If it is the header, pass --header");
    }
    terminal.clear();
    ends::make_savable(&mut source, &options.input.input, options.save.output.as_deref());
    options.save.write(
        &Draft { source, guess: &found, timezone: input.timezone.as_deref(), name: &ends::short_name(&options.input) }
            .text(),
    )
}

/// One step for each type, since every step costs in proportion to the number of columns.
///
/// The columns keep their text, so a guess cannot change what a text column or a text file receives.
fn casts(columns: &[GuessedColumn], keys: &[String]) -> Vec<Value> {
    let mut by_type = std::collections::BTreeMap::<String, Vec<_>>::new();
    for column in columns {
        let Some(cast) = column.cast else { continue };

        // In a table that is created with a decimal key, the 1.10 of a later run would overwrite 1.1.
        let is_key = names::position(column.field.name(), keys.iter().map(String::as_str)).is_some();
        if !is_key || !matches!(cast, Type::Decimal { .. }) {
            by_type.entry(cast.to_string()).or_default().push(yaml::verbatim(column.field.name()));
        }
    }
    by_type
        .iter()
        .map(|(cast, columns)| json!({"cast": {"columns": columns, "type": cast, "inferred": true}}))
        .collect()
}

/// Returns the steps that give the columns distinct names, and then their guessed types.
fn rename_and_cast(columns: &[GuessedColumn], keys: &[String]) -> Vec<Value> {
    let mut entries = draft::entries(columns);
    let mut renamed_columns = Vec::new();
    for ((entry, column), name) in entries.iter_mut().zip(columns).zip(draft::list_distinct_names(columns)) {
        entry["type"] = Value::Null;
        renamed_columns.push(GuessedColumn {
            field: column.field.clone().with_name(name),
            cast: column.cast,
            looks: Vec::new(),
        });
    }
    [vec![json!({"columns": entries})], casts(&renamed_columns, keys)].concat()
}

pub fn copy(options: &CopyOptions) -> Result<()> {
    let sink = ends::sink(options)?;
    let (input, _copy) = readable_twice(&options.input)?;
    run::run_with(&options.run, |settings| {
        let (source, found) = look(&input, settings)?;
        if found.lacks_header {
            return Err(Error::failed(
                "the first line looks like a row, not a header. Pass --no-header if it is a row, or --header if it is the header",
            ));
        }
        found.encoding.inspect(|encoding| {
            settings
                .monitor
                .note(&format!("the input is not UTF-8, and was read as {encoding}. If that is wrong, pass --encoding"))
        });
        found.skip_rows.inspect(|lines| {
            settings
                .monitor
                .note(&format!("{lines} line(s) above the header were skipped. If that is wrong, pass --skip-rows"))
        });
        for column in found.columns.iter().filter(|column| column.looks.contains(&Look::PointOrThousands)) {
            settings.monitor.note(&format!(
                "`{}` stays text, since its point may separate thousands or decimals. To type it, start from `hakobu init`",
                column.field.name()
            ));
        }
        for column in found.columns.iter().filter(|column| column.looks.contains(&Look::AmbiguousNumber)) {
            settings.monitor.note(&format!(
                "`{}` stays text, since a number type would make values like 1.1 and 1.10 equal. To type it, start from `hakobu init`",
                column.field.name()
            ));
        }
        let collision = names::first_collision(found.columns.iter().map(|column| column.field.name().as_str()));
        let mut steps = match collision.filter(|_| options.select.is_empty()) {
            Some((_, second)) => {
                settings.monitor.note(&format!(
                    "`{}` differs from another column only in letter case, so it gets a number",
                    found.columns[second].field.name()
                ));
                rename_and_cast(&found.columns, &options.key)
            }
            None => casts(&found.columns, &options.key),
        };
        steps.extend(options.r#where.as_ref().map(|condition| json!({"filter": condition})));
        steps.extend((!options.select.is_empty()).then(
            || json!({"columns": options.select.iter().map(|name| yaml::verbatim(name.trim())).collect::<Value>()}),
        ));
        let pipeline =
            json!({"name": "copy", "timezone": input.timezone, "source": source, "steps": steps, "sink": sink});
        Ok(hakobu_engine::run_document(
            &Document::generated(&yaml::flow(&pipeline))?,
            &Settings { keeps_history: false, ..settings.clone() },
        ))
    })
}

/// The source with the options that were guessed for it.
fn look(input: &InputOptions, settings: &Settings) -> Result<(Value, Guess)> {
    let mut source = ends::source(input)?;
    let document = Document::generated(&yaml::flow(
        &json!({"timezone": input.timezone, "source": source, "sink": {"file": {"path": "-"}}}),
    ))?;
    let pipeline = Pipeline::new(&document, settings, 0)?;
    let transfer = pipeline.transfer(None)?;
    let found = guess(&transfer.source, &pipeline.context(transfer)).map_err(|error| {
        let error = pipeline.secrecy.fit_to_show(error);
        let flags = ["format", "encoding", "delimiter", "skip_rows", "sheet", "root"].into_iter();
        Error::new(
            error.kind(),
            flags.fold(error.to_string(), |text, key| {
                text.replace(&format!("`{key}`"), &format!("`{key}` (--{})", key.replace('_', "-")))
            }),
        )
    })?;
    found.encoding.inspect(|encoding| source["file"]["encoding"] = json!(encoding.to_lowercase()));
    found.skip_rows.inspect(|lines| source["file"]["skip_rows"] = json!(lines));
    Ok((source, found))
}

/// Standard input or a pipe is saved to a file with no name, since guessing and running each read it.
fn readable_twice(input: &InputOptions) -> Result<(InputOptions, Option<std::fs::File>)> {
    let path = PathBuf::from(if input.input == "-" { "/dev/stdin" } else { &input.input });
    if input.input != "-" && path.metadata().map_or(true, |about| about.is_file() || about.is_dir()) {
        return Ok((input.clone(), None));
    }
    let mut copy = hakobu_engine::connectors::spool::temporary_file()?;
    let mut pipe: Box<dyn std::io::Read> = if input.input == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(&path).doing(|| format!("cannot read {}", input.input))?)
    };
    std::io::copy(&mut pipe, &mut copy).doing(cannot_spill)?;
    let input = InputOptions {
        input: format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&copy)),
        format: input.format.clone().or(Some("csv".to_owned())),
        ..input.clone()
    };
    Ok((input, Some(copy)))
}
