//! The commands that look at a pipeline: `preview`, `check`, `runs`, `state` and `schema`.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use hakobu_engine::sql::kernel::as_text;
use hakobu_engine::sql::time::Format;
use hakobu_engine::sql::{Type, cast, types};
use hakobu_engine::state::{Change, History, State};
use hakobu_engine::{Error, Pipeline, Result, Settings};
use serde_json::{Value, json};

use crate::arguments::{PipelineOptions, PreviewOptions, Settle, StateOptions};
use crate::table;
use crate::terminal::{Terminal, print};

fn load(file: &Path, options: &PipelineOptions) -> Result<(Pipeline, Arc<Terminal>)> {
    let terminal = Terminal::start(false)?;
    Ok((Pipeline::load(file, &Settings { monitor: terminal.clone(), ..options.settings() })?, terminal))
}

pub fn preview(file: &Path, options: &PreviewOptions) -> Result<()> {
    let (pipeline, terminal) = load(file, &options.pipeline)?;
    let transfer = pipeline.transfer(options.transfer.as_deref())?;
    let preview = hakobu_engine::preview(&pipeline, transfer, options.step, options.rows)?;
    terminal.clear();
    let (fields, zone) = (preview.schema.fields(), pipeline.context(transfer).casting.zone);
    let mut rows = vec![
        fields.iter().map(|field| field.name().clone()).collect(),
        fields.iter().map(|field| types::describe(field)).collect::<Vec<_>>(),
    ];
    let is_time = |field: &Field| matches!(field.data_type(), DataType::Timestamp(..));
    for batch in &preview.batches {
        let first = rows.len();
        rows.resize(first + batch.len(), Vec::new());
        for (field, column) in fields.iter().zip(&batch.columns) {
            let options = cast::Options {
                format: is_time(field).then(|| Format::new("%F %T.%N %Z")).transpose()?,
                ..cast::Options::in_zone(&zone)
            };
            let texts = cast::kernel(field, Type::String, &options)?.apply(column)?.values;
            for (row, text) in rows[first..].iter_mut().zip(as_text(&texts)?) {
                let short = |text: &str| text.replace(".000000000 ", " ").replace("000000 ", " ").replace("000 ", " ");
                row.push(text.map_or_else(
                    || "(null)".to_owned(),
                    |text| if is_time(field) { short(text) } else { text.to_owned() },
                ));
            }
        }
    }
    print(&table::render(&rows, 2, &fields.iter().map(|field| field.data_type().is_numeric()).collect::<Vec<_>>()))?;
    if preview.rejected > 0 {
        terminal.say(&format!("note: {} bad row(s) were passed over", preview.rejected));
    }
    if pipeline.transfers.len() > 1 && options.transfer.is_none() {
        terminal.say(&format!("note: this is the transfer `{}`. Choose another with --transfer", transfer.name));
    }
    Ok(())
}

pub fn check(file: &Path, options: &PipelineOptions) -> Result<()> {
    let (pipeline, terminal) = load(file, options)?;
    for checked in hakobu_engine::check(&pipeline)? {
        let columns = match (checked.input, checked.output) {
            (None, _) => "not checked further, since it reads what an earlier transfer has yet to write".to_owned(),
            (Some(input), Some(output)) => {
                format!("{} column(s) in, {} out", input.fields().len(), output.fields().len())
            }
            (Some(_), None) => "checked as far as its `exec` step; --dry-run checks the rest".to_owned(),
        };
        terminal.say(&format!("{}: ok, {columns}", checked.name));
    }
    Ok(())
}

pub fn runs(file: &Path, options: &PipelineOptions, last: usize) -> Result<()> {
    let runs = History::open(file, &options.settings())?.runs()?;
    let header =
        ["run", "started", "status", "seconds", "read", "filtered", "rejected", "written"].map(str::to_owned).to_vec();
    let rows = runs[runs.len().saturating_sub(last)..].iter().map(|run| {
        let head = [
            run.id.to_string(),
            run.started.clone(),
            run.status.clone(),
            run.seconds.map(|seconds| format!("{seconds:.2}")).unwrap_or_default(),
        ];
        head.into_iter()
            .chain([run.read, run.filtered, run.rejected, run.written].map(|count| count.to_string()))
            .collect()
    });
    print(&table::render(
        &std::iter::once(header).chain(rows).collect::<Vec<_>>(),
        1,
        &[true, false, false, true, true, true, true, true],
    ))
}

pub fn state(file: &Path, options: &StateOptions) -> Result<()> {
    let (pipeline, terminal) = load(file, &options.pipeline)?;
    let settle = options.settle.map(|settle| Change::Settle { stored: settle == Settle::Stored });
    let reset = options.reset.then_some(Change::Reset);
    let rebind = options.rebind.then_some(Change::Rebind);
    let change = options.set.clone().map(Change::Set).or(reset).or(rebind).or(settle);
    let transfers = match (&options.transfer, &change) {
        (None, Some(_)) if pipeline.transfers.len() > 1 => {
            return Err(Error::invalid("the pipeline has several transfers. Name one with --transfer"));
        }
        (None, _) => &pipeline.transfers[..],
        (Some(name), _) => std::slice::from_ref(pipeline.transfer(Some(name))?),
    };
    terminal.clear();
    for transfer in transfers {
        let State { is_incremental, position, unfinished } =
            hakobu_engine::state::state(&pipeline, transfer, change.as_ref())?;
        let mut said = match position.map(|position| (position.column, position.value, position.files.len())) {
            None if is_incremental => "no position; the next run reads everything".to_owned(),
            None => "not incremental".to_owned(),
            Some((Some(column), Some(value), _)) => format!("{column} is at {value}"),
            Some((Some(_), None, _)) => "no rows have been read yet".to_owned(),
            Some((None, _, files)) => format!("{files} file(s) have been read"),
        };
        said.extend(unfinished.map(|(added, in_doubt)| {
            format!("; a run stopped after adding {added} record(s), with {in_doubt} in doubt")
        }));
        print(&format!("{}: {said}\n", transfer.name))?;
    }
    Ok(())
}

pub fn schema() -> Result<()> {
    let mut schema = hakobu_engine::pipeline::json_schema();
    loosen(&mut schema);
    print(&format!("{schema:#}\n"))
}

/// Any bare scalar can stand for text, and a variable for a number or a flag.
fn loosen(schema: &mut Value) {
    let kinds: Vec<Value> = schema
        .get("type")
        .map(|kinds| kinds.as_array().cloned().unwrap_or_else(|| vec![kinds.clone()]))
        .unwrap_or_default();
    let has = |kind: &str| kinds.iter().any(|own| own == kind);
    let with = |more: &[&str]| {
        kinds.iter().cloned().chain(more.iter().filter(|kind| !has(kind)).map(|kind| json!(kind))).collect::<Value>()
    };
    if has("string") && ["enum", "const", "pattern"].iter().all(|key| schema.get(key).is_none()) {
        schema["type"] = with(&["number", "boolean"]);
    } else if has("integer") || has("number") || has("boolean") {
        (schema["type"], schema["pattern"]) = (with(&["string"]), json!(r"\$\{|^[-0-9.]+$"));
    }
    match schema {
        Value::Object(members) => members.values_mut().for_each(loosen),
        Value::Array(items) => items.iter_mut().for_each(loosen),
        _ => {}
    }
}
