use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use hakobu_connectors::file::storage::InputFile;
use hakobu_connectors::file::{FileSinkOptions, FileSource, FileSourceOptions, Format};
use hakobu_connectors::options::parse_duration;
use hakobu_connectors::spool::{cannot_spill, temporary_file};
use hakobu_connectors::{Context, Hints, Sink, Source};
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Barrier;
use crate::plan::Scope;

const LINES_SHOWN: usize = 50;
const LAST_LINES_KEPT: usize = 5;
const LONGEST_LINE: u64 = 2000;
/// The end-of-stream marker of Arrow IPC, which holds no row.
const ARROW_TRAILER_BYTES: u64 = 8;

/// Passes the rows through a program of your own, on its standard input and output.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    /// The program and its arguments. No shell is involved.
    pub command: Vec<String>,
    #[serde(default)]
    format: Exchange,
    /// Stops a program that takes longer, such as `30m`.
    timeout: Option<String>,
    /// The program takes each row by itself, so on a cluster the executors may start it for each part of the input.
    #[serde(default)]
    #[cfg_attr(not(feature = "cluster"), allow(dead_code, reason = "one machine starts it once"))]
    pub per_split: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Exchange {
    /// An Arrow IPC stream.
    #[default]
    Arrow,
    Jsonl,
}

impl Exec {
    /// Returns whether the program reads and writes typed Arrow columns.
    pub fn uses_arrow(&self) -> bool {
        matches!(self.format, Exchange::Arrow)
    }

    pub fn compile(&self, input: &SchemaRef, scope: &Scope) -> Result<Box<dyn Barrier>> {
        let (program, arguments) =
            self.command.split_first().ok_or_else(|| Error::invalid("`command` is empty").about("command"))?;
        let unreadable = || Error::invalid("`timeout` is a number and a unit, such as 90s, 30m or 2h").about("timeout");
        let timeout = self.timeout.as_deref().map(|text| parse_duration(text).ok_or_else(unreadable)).transpose()?;
        let folder =
            std::path::absolute(scope.context.folder.join(".")).doing(|| "cannot find the pipeline's folder")?;
        let mut command = Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
        command.args(arguments).current_dir(folder);
        let format = if self.uses_arrow() { Format::Arrow } else { Format::Jsonl };
        let (schema, context, hides_values) = (input.clone(), scope.context.clone(), scope.hides_values);
        Ok(Box::new(Program {
            name: program.clone(),
            command,
            format,
            timeout,
            schema,
            input: temporary_file()?,
            context,
            hides_values,
        }))
    }
}

/// The program's input and output are temporary files, so neither side can ever wait for the other.
struct Program {
    name: String,
    command: Command,
    format: Format,
    timeout: Option<Duration>,
    schema: SchemaRef,
    input: File,
    context: Context,
    hides_values: bool,
}

impl Barrier for Program {
    fn schema(&self) -> Option<SchemaRef> {
        None
    }

    fn sink(&mut self) -> Result<Box<dyn Sink>> {
        self.input = temporary_file()?;
        FileSinkOptions::open_on(self.input.try_clone()?, self.format, &self.schema, &self.context)
    }

    fn run(mut self: Box<Self>, name: &str, hints: &Hints) -> Result<Box<dyn Source>> {
        let output = self.start()?;
        self.read(output, name, hints)
    }

    #[cfg(feature = "cluster")]
    fn run_on_part(&mut self) -> Result<Vec<u8>> {
        let (mut output, mut bytes) = (self.start()?, Vec::new());
        output.rewind().and_then(|()| output.read_to_end(&mut bytes)).doing(cannot_spill)?;
        Ok(bytes)
    }

    #[cfg(feature = "cluster")]
    fn adopt(self: Box<Self>, parts: &crate::expression::Parked, name: &str) -> Result<Box<dyn Source>> {
        let parts = parts.stored().into_iter().map(|part| part.bytes());
        self.read(crate::cluster::join_outputs(parts, self.format)?, name, &Hints::default())
    }
}

impl Program {
    /// Runs it to its end, and gives its output.
    fn start(&mut self) -> Result<File> {
        let (size, output) = (self.input.stream_position()?, temporary_file()?);
        self.input.rewind().doing(cannot_spill)?;
        let started =
            self.command.stdin(self.input.try_clone()?).stdout(output.try_clone()?).stderr(Stdio::piped()).spawn();
        let mut child = started.map_err(|error| {
            Error::failed(format!(
                "cannot start `{}`: {error}. `command` is a list: the program, then each argument",
                self.name
            ))
        })?;
        let last_words = self.listen(&mut child)?;
        let status = self.wait(&mut child).inspect_err(|_| drop(child.kill().and_then(|()| child.wait())))?;
        // Something that it started may hold its standard error open for ever.
        let last_words = last_words.recv_timeout(Duration::from_millis(500)).unwrap_or_default();
        if !status.success() {
            let error = Error::failed(format!("`{}` failed with {status}", self.name));
            return Err(if last_words.is_empty() {
                error
            } else {
                error.with_data(format!("its last words: {last_words}"))
            });
        }
        let trailer_bytes = if self.format == Format::Arrow { ARROW_TRAILER_BYTES } else { 0 };
        if size.saturating_sub(self.input.stream_position()?) > trailer_bytes {
            return Err(Error::failed(format!(
                "`{}` ended without reading all of its standard input, so rows would be lost",
                self.name
            )));
        }
        Ok(output)
    }

    fn read(&self, output: File, name: &str, hints: &Hints) -> Result<Box<dyn Source>> {
        let options = FileSourceOptions { format: Some(self.format), ..FileSourceOptions::default() };
        let files = vec![InputFile::temporary(super::output_of(name), output)?];
        Ok(Box::new(FileSource::open(&options, files, hints, &Context { glance: false, ..self.context.clone() })?))
    }

    /// Shows the first lines of its standard error as notes, and gives the last ones at its end.
    fn listen(&self, child: &mut Child) -> Result<Receiver<String>> {
        let (sender, receiver) = channel();
        let Some(mut stderr) = child.stderr.take().map(BufReader::new) else { return Ok(receiver) };
        let (name, context, shown) =
            (self.name.clone(), self.context.clone(), if self.hides_values { 0 } else { LINES_SHOWN });
        std::thread::Builder::new().spawn(move || {
            let (mut last, mut line) = (std::collections::VecDeque::new(), Vec::new());
            for count in 0.. {
                line.clear();
                if !stderr.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
                    break;
                }
                let text = String::from_utf8_lossy(&line).trim_end().to_owned();
                if count < shown {
                    context.note(format!("{name}: {text}"));
                }
                last.push_back(text);
                last.drain(..last.len().saturating_sub(LAST_LINES_KEPT));
            }
            sender.send(Vec::from(last).join(" / "))
        })?;
        Ok(receiver)
    }

    fn wait(&self, child: &mut Child) -> Result<ExitStatus> {
        let started = Instant::now();
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            if self.timeout.is_some_and(|timeout| started.elapsed() > timeout) {
                return Err(Error::failed(format!(
                    "`{}` was stopped, since it ran longer than its `timeout`",
                    self.name
                )));
            }
            self.context.pause(Duration::from_millis(5))?;
        }
    }
}
