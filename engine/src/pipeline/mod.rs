//! The pipeline file: parsed, filled with its variables, and read into options.

mod options;
mod reader;
mod secrecy;
pub(crate) mod secret_options;
mod template;
mod variables;
mod yaml;

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hakobu_connectors::container::ContainerScope;
use hakobu_connectors::kintone::Attempt;
use hakobu_connectors::local_path::require_local_path;
use hakobu_connectors::options::Part;
use hakobu_connectors::{Context, Inputs};
use hakobu_sql::{Error, ErrorKind, Result, cast, names};

use self::options::TransferOptions;
pub use self::options::{BadRows, Constants, FileOptions, Limit};
pub use self::secrecy::Secrecy;
use self::template::ENVIRONMENT_PREFIX;
use self::variables::{Resolver, Values};
pub use self::yaml::{Node, Value};
use crate::expression::summarize_sql;
use crate::incremental::Incremental;
use crate::steps::Step;
use crate::{Settings, SinkOptions, SourceOptions};
pub use hakobu_connectors::options::Scalar;

/// The key that `hakobu import` leaves where it could not carry something over.
pub const PLACEHOLDER: &str = "not_imported";
const LARGEST_FILE: u64 = 4 << 20;

/// Something wrong in the file, before it is known which file.
#[derive(Debug)]
pub struct Problem {
    line: Option<usize>,
    message: String,
}

impl Problem {
    fn at(line: usize, message: impl Display) -> Self {
        Self { line: Some(line), message: message.to_string() }
    }

    fn in_file(self, file: &str) -> Error {
        at_line(Error::invalid(self.message), file, self.line.unwrap_or(1))
    }
}

fn at_line(error: Error, file: &str, line: usize) -> Error {
    if file.is_empty() { error } else { error.at(format!("{file} line {line}")) }
}

impl Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

/// A pipeline file as it is written.
#[derive(Clone, Debug)]
pub struct Document {
    /// Relative paths start at its folder.
    pub path: PathBuf,
    pub text: String,
    pub root: Node,
}

/// A small text file, in UTF-8 or in what its byte order mark says.
pub fn read_text(path: &Path) -> Result<String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::invalid(format!("cannot read {name}: {error}")))? as u64 > LARGEST_FILE {
        return Err(Error::invalid(format!(
            "{name} is larger than 4 MiB, the limit for a pipeline file. For a data file, use `hakobu init` or `hakobu copy`"
        )));
    }
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(at) = text.find(['\u{FFFD}', '\0']).filter(|_| has_errors || text.contains('\0')) {
        return Err(Error::invalid(format!(
            "{name} line {}: this is not UTF-8 text. Save the file in that encoding",
            text[..at].split('\n').count()
        )));
    }
    Ok(text.trim_end_matches('\x1A').to_owned())
}

/// The JSON Schema of a pipeline file.
pub fn json_schema() -> serde_json::Value {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<FileOptions>().to_value()
}

impl Document {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?, path)
    }

    /// A pipeline that no user has seen, so that errors name no line of it. Its paths start at the working folder.
    pub fn generated(text: &str) -> Result<Self> {
        Self::parse(text, Path::new(""))
    }

    /// `path` need not exist.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let root = yaml::parse(text).map_err(|problem| problem.in_file(&path.display().to_string()))?;
        Ok(Self { path: path.to_owned(), text: text.to_owned(), root })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn state_dir(&self, settings: &Settings) -> PathBuf {
        get_state_directory(&self.path, settings)
    }
}

/// Returns the state directory of the pipeline file at `path`.
pub(crate) fn get_state_directory(path: &Path, settings: &Settings) -> PathBuf {
    settings.state_dir.clone().unwrap_or_else(|| path.parent().unwrap_or(Path::new("")).join(".hakobu"))
}

pub(crate) fn check_state_directory(settings: &Settings) -> Result<()> {
    settings.state_dir.as_ref().map_or(Ok(()), |directory| require_local_path(directory, "--state-dir"))
}

/// A pipeline with its variables filled in, for one run.
pub struct Pipeline {
    pub transfers: Vec<Arc<Transfer>>,
    pub secrecy: Secrecy,
    pub(crate) variables: Values,
    pub(crate) settings: Settings,
    /// The names in `vars`, used or not.
    defined_variables: Vec<String>,
    context: Context,
}

pub struct Transfer {
    pub name: String,
    pub source: SourceOptions,
    pub steps: Vec<Step>,
    pub sink: SinkOptions,
    /// The file's, then the transfer's own.
    pub constants: Vec<Constants>,
    pub container: Option<String>,
    pub incremental: Option<Incremental>,
    pub bad_rows: Option<BadRows>,
    file: String,
    node: Node,
    root: Arc<Node>,
}

impl Pipeline {
    pub fn new(document: &Document, settings: &Settings, run_id: u64) -> Result<Self> {
        check_state_directory(settings)?;
        let file = document.path.display().to_string();
        if !matches!(document.root.value, Value::Map(_)) {
            return Err(Problem::at(
                1,
                "a pipeline is a map with `source` and `sink`. For a data file, use `hakobu init` or `hakobu copy`",
            )
            .in_file(&file));
        }
        if let Some(what) = document.root.find_value(PLACEHOLDER) {
            let message = format!(
                "the import could not carry this over: {}. Replace `{PLACEHOLDER}` with what does its work, or remove it",
                what.text().unwrap_or_default()
            );
            return Err(Problem::at(what.line, message).in_file(&file));
        }
        let resolver = Resolver::new(&document.root, &settings.vars, settings.now, run_id);
        let root = Arc::new(resolver.filled(&document.root).map_err(|problem| problem.in_file(&file))?);
        let variables = resolver.into_values();
        let to_error = |problem: Problem| {
            let values = list_environment_values(&variables).map(|(_, value)| value);
            Secrecy::from_values(values).fit_to_show(problem.in_file(&file))
        };
        let options: FileOptions = root.read().map_err(to_error)?;
        let defined_variables = options.vars.keys().cloned().collect();
        let casting = cast::Options {
            format: None,
            zone: options.timezone.clone().unwrap_or_default(),
            decimal_mark: options.decimal_mark,
        };
        let container = ContainerScope { name: options.container.clone(), is_required: options.require_container };
        let transfers = transfers(options, &root, &file, document.stem()).map_err(to_error)?;

        let secrecy = Secrecy::from_transfers(&transfers);
        let context = Context {
            name: String::new(),
            folder: document.folder().to_owned(),
            state_dir: document.state_dir(settings),
            casting,
            started: settings.now,
            run_id,
            is_resumed: false,
            user: settings.user.clone(),
            threads: settings.threads.max(1),
            memory: settings.memory,
            chunk_bytes: settings.chunk_bytes.max(1),
            dry_run: settings.dry_run,
            accept_schema_change: settings.accept_schema_change,
            masks_values: secrecy.hides_values,
            redactor: secrecy.redactor.clone(),
            container,
            glance: false,
            monitor: secrecy.guard(&settings.monitor),
            inputs: Inputs::default(),
        };
        Ok(Self { transfers, secrecy, variables, settings: settings.clone(), defined_variables, context })
    }

    /// Loads a pipeline for a command that does not run it.
    pub fn load(path: &Path, settings: &Settings) -> Result<Self> {
        let document = Document::load(path)?;
        let pipeline = Self::new(&document, settings, crate::state::History::of(&document, settings).next_id())?;
        pipeline.check_variable_overrides()?;
        Ok(pipeline)
    }

    pub fn context(&self, transfer: &Transfer) -> Context {
        Context { name: transfer.name.clone(), inputs: Inputs::default(), ..self.context.clone() }
    }

    /// The same pipeline as an earlier attempt saw it.
    pub(crate) fn as_attempted(&self, document: &Document, attempt: Attempt) -> Result<Self> {
        let mut pipeline =
            Self::new(document, &Settings { now: attempt.started, ..self.settings.clone() }, attempt.run_id)?;
        pipeline.context.is_resumed = true;
        Ok(pipeline)
    }

    /// Whether a transfer's source is the sink of one before it.
    pub(crate) fn feeds_itself(&self, transfer: &Transfer) -> bool {
        let writes_it = |earlier: &Arc<Transfer>| match (&earlier.sink, &transfer.source) {
            (SinkOptions::File(sink), SourceOptions::File(source)) => sink
                .sample_location(&self.context)
                .and_then(|file| source.would_read(&file, &self.context))
                .unwrap_or(false),
            (SinkOptions::Database(sink), SourceOptions::Database(source)) => {
                sink.url.0 == source.url.0
                    && source.table.as_ref().is_some_and(|table| table.eq_ignore_ascii_case(&sink.table))
            }
            _ => false,
        };
        self.transfers.iter().take_while(|earlier| earlier.name != transfer.name).any(writes_it)
    }

    /// The one with this name, or the first.
    pub fn transfer(&self, name: Option<&str>) -> Result<&Arc<Transfer>> {
        let names = || self.transfers.iter().map(|transfer| transfer.name.as_str());
        let found = self.transfers.iter().find(|transfer| name.is_none_or(|name| name == transfer.name));
        found.ok_or_else(|| {
            Error::invalid(format!(
                "there is no transfer `{}`. The transfers are {}",
                name.unwrap_or_default(),
                names::list(names())
            ))
        })
    }

    /// Fails for a `--var` that looks like a misspelling, since the run would use another value than the intended one.
    pub(crate) fn check_variable_overrides(&self) -> Result<()> {
        let overrides = || self.settings.vars.iter().map(|(name, _)| name.as_str());
        let mut candidates: Vec<&str> =
            self.variables.keys().chain(&self.defined_variables).map(String::as_str).collect();
        candidates.retain(|name| !name.starts_with(ENVIRONMENT_PREFIX) && overrides().all(|other| other != *name));
        candidates.sort_unstable();

        for name in overrides() {
            let is_used = self.variables.contains_key(name);
            if is_used && let Some(variable) = name.strip_prefix(ENVIRONMENT_PREFIX) {
                return Err(Error::invalid(format!("--var cannot set `{name}`. Set {variable} in the environment")));
            }
            if is_used || self.defined_variables.iter().any(|defined| defined == name) {
                continue;
            }
            if let Some(intended) = names::nearest(name, candidates.iter().copied()) {
                return Err(Error::invalid(format!(
                    "--var sets `{name}`, but the pipeline has no such variable. Did you mean `{intended}`? \
                     If not, remove that --var or add `{name}` to `vars`"
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn note_unused_variables(&self) {
        for (name, _) in self.settings.vars.iter().filter(|(name, _)| !self.variables.contains_key(name)) {
            self.context.note(format!("the pipeline does not use the variable `{name}`"));
        }
    }

    /// Returns whether the rows of `transfer` may depend on the run's start time or number.
    pub(crate) fn varies_by_run(&self, transfer: &Transfer) -> bool {
        self.variables.values().any(|value| value.varies_by_run())
            || transfer.steps.iter().any(|step| matches!(step, Step::AddTime(_)))
            || transfer.steps.iter().flat_map(Step::list_sql).any(|sql| summarize_sql(sql).reads_clock)
    }
}

/// Returns the name and value of each environment variable among `variables`.
pub(crate) fn list_environment_values(variables: &Values) -> impl Iterator<Item = (&str, &str)> {
    variables.iter().filter_map(|(name, value)| Some((name.strip_prefix(ENVIRONMENT_PREFIX)?, value.text.as_str())))
}

fn transfers(options: FileOptions, root: &Arc<Node>, file: &str, stem: String) -> Result<Vec<Arc<Transfer>>, Problem> {
    let listed = match (options.transfers, options.source, options.sink) {
        (None, Some(source), Some(sink)) => {
            let (name, steps) = (options.name.unwrap_or(stem), options.steps.unwrap_or_default());
            vec![(
                TransferOptions {
                    name,
                    source,
                    steps,
                    sink,
                    constants: Constants::new(),
                    incremental: None,
                    bad_rows: None,
                },
                &**root,
            )]
        }
        (Some(listed), None, None) if options.steps.is_none() && !listed.is_empty() => {
            listed.into_iter().zip(root.get("transfers").map_or(&[][..], Node::items)).collect()
        }
        (Some(_), ..) => {
            let line = root.get("transfers").map_or(1, |transfers| transfers.line);
            return Err(Problem::at(
                line,
                "`transfers` must list at least one transfer, and `source`, `steps` and `sink` then go inside each",
            ));
        }
        (None, source, _) => {
            return Err(Problem::at(
                root.line,
                format!("`{}` is missing", if source.is_none() { "source" } else { "sink" }),
            ));
        }
    };
    if let Some((_, second)) = names::first_collision(listed.iter().map(|(transfer, _)| transfer.name.as_str())) {
        return Err(Problem::at(
            listed[second].1.line,
            format!("two transfers are named `{}`. Give each a name of its own", listed[second].0.name),
        ));
    }
    let transfer = |(own, node): (TransferOptions, &Node)| Transfer {
        name: own.name,
        source: own.source,
        steps: own.steps,
        sink: own.sink,
        constants: vec![options.constants.clone(), own.constants],
        container: options.container.clone(),
        incremental: own.incremental.or(options.incremental.clone()),
        bad_rows: own.bad_rows.or(options.bad_rows.clone()),
        file: file.to_owned(),
        node: node.clone(),
        root: root.clone(),
    };
    Ok(listed.into_iter().map(transfer).map(Arc::new).collect())
}

impl Transfer {
    /// Returns its source, and then those of its `lookup` steps.
    pub(crate) fn list_sources(&self) -> impl Iterator<Item = &SourceOptions> {
        std::iter::once(&self.source).chain(self.steps.iter().filter_map(Step::get_source))
    }

    /// The part of the file under `key`.
    pub fn node(&self, key: &str) -> Option<&Node> {
        self.node.get(key).or(self.root.get(key))
    }

    /// The written parts of the sink's file name, if it has variables and so may differ from run to run.
    pub(crate) fn varying_file_name(&self) -> Option<String> {
        let Value::Scalar(path) = &self.node("sink")?.get("file")?.get("path")?.value else { return None };
        (!path.variables.is_empty())
            .then(|| path.parts().iter().map(|part| if let Part::Written(text) = part { text } else { "*" }).collect())
    }

    /// What can be checked without the columns or a connection.
    pub(crate) fn check(&self, pipeline: &Pipeline, context: &Context) -> Result<()> {
        self.sink.check().map_err(|error| self.blame("sink", error))?;
        crate::incremental::check(self)?;
        crate::run::check_overlap(self, pipeline, context)
    }

    /// Gives an error in the part `key` its line.
    pub(crate) fn blame(&self, key: &str, error: Error) -> Error {
        let node = self.node(key).unwrap_or(&self.node);
        // A server's refusal is no mistake in the file, but it must tell which of two servers is meant.
        if let (ErrorKind::Failed, Some(subject @ ("url" | "table"))) = (error.kind(), error.subject()) {
            let line = node.find(&|text| text == subject).unwrap_or(node).line;
            return at_line(error.at(key), &self.file, line);
        }
        self.blame_node(node, error)
    }

    pub(crate) fn blame_step(&self, index: usize, error: Error) -> Error {
        let node = self.node.get("steps").and_then(|steps| steps.items().get(index));
        self.blame_node(node.unwrap_or(&self.node), error.at(self.step_name(index)))
    }

    fn blame_node(&self, node: &Node, error: Error) -> Error {
        if error.kind() == ErrorKind::Failed {
            return error;
        }
        let about =
            |subject: &str| node.find(&|text| text == subject).or_else(|| node.find(&|text| text.contains(subject)));
        let line = error.subject().and_then(about).unwrap_or(node).line;
        at_line(error, &self.file, line)
    }

    /// `cast`.
    pub fn step_kind(&self, index: usize) -> &str {
        let key = self.node.get("steps").and_then(|steps| steps.items().get(index)?.entries().first()?.0.text());
        key.unwrap_or("constants")
    }

    /// `step 2 (cast)`.
    pub fn step_name(&self, index: usize) -> String {
        if index < self.steps.len() {
            format!("step {} ({})", index + 1, self.step_kind(index))
        } else {
            "constants".to_owned()
        }
    }
}
