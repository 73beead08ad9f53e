//! `hakobu import`: a pipeline from a TROCCO job definition or a LabKey ETL file.

mod attributes;
mod connections;
mod labkey;
mod trocco;

use std::path::Path;

use hakobu_engine::pipeline::{PLACEHOLDER, read_text};
use hakobu_engine::{Error, Result};
use serde_json::{Value, json};

use self::attributes::UNKNOWN;
use crate::arguments::SaveOptions;
use crate::terminal::Terminal;
use crate::yaml::{block, comment, verbatim};

/// What an import could not simply carry over.
#[derive(Default)]
pub struct Diagnostics {
    /// These change no data.
    comments: Vec<String>,
    /// These would.
    missing: Vec<String>,
}

impl Diagnostics {
    pub fn comment(&mut self, text: impl Into<String>) {
        let text = text.into().replace(UNKNOWN, "");
        if !self.comments.contains(&text) {
            self.comments.push(text);
        }
    }

    /// A stand-in that `check` and `run` refuse.
    pub fn placeholder(&mut self, what: impl Into<String>) -> Value {
        let what = what.into().replace(UNKNOWN, "");
        self.missing.push(what.clone());
        json!({PLACEHOLDER: verbatim(&what)})
    }
}

pub fn import(file: &Path, save: &SaveOptions) -> Result<()> {
    save.check()?;
    let (text, mut diagnostics) = (read_text(file)?, Diagnostics::default());
    let pipeline = if text.trim_start().starts_with('<') {
        labkey::convert(&text, &mut diagnostics)
    } else {
        trocco::convert(&text, &mut diagnostics)
    };
    let pipeline = pipeline
        .map_err(|Misread { line, message }| Error::invalid(message).at(format!("{} line {line}", file.display())))?;
    let lines: Vec<String> = diagnostics.comments.iter().map(|text| comment(text)).chain(block(&pipeline)).collect();
    save.write(&format!("{}\n", lines.join("\n")))?;
    let terminal = Terminal::start(false)?;
    diagnostics.comments.iter().for_each(|text| terminal.say(&format!("note: {text}")));
    diagnostics.missing.iter().for_each(|what| {
        terminal.say(&format!("not carried over: {what}. Replace its `{PLACEHOLDER}` before the pipeline can run"))
    });
    Ok(())
}

/// Something wrong in the file that is imported.
pub struct Misread {
    line: usize,
    message: String,
}

impl Misread {
    fn at(line: usize, message: impl std::fmt::Display) -> Self {
        Self { line, message: message.to_string() }
    }
}

/// Names for transfers, which must differ.
fn unique_name(wanted: &str, transfers: &[Value]) -> String {
    let is_free = |name: &String| {
        transfers
            .iter()
            .all(|transfer| transfer["name"].as_str().is_none_or(|taken| taken.to_lowercase() != name.to_lowercase()))
    };
    std::iter::once(verbatim(wanted))
        .chain((2..).map(|number| format!("{}-{number}", verbatim(wanted))))
        .find(is_free)
        .unwrap_or_default()
}

/// `None` for an empty list or map, so that its key is left out.
fn unless_empty(value: impl Into<Value>) -> Option<Value> {
    Some(value.into()).filter(|value| {
        value.as_array().is_none_or(|items| !items.is_empty())
            && value.as_object().is_none_or(|members| !members.is_empty())
    })
}
