//! What executors are told of a transfer: the part of the pipeline file that they need, as it is written.
//!
//! `${env.NAME}` stays a reference, which each executor fills from its own environment. A secret from anywhere else
//! is refused, so no plan holds one.

use std::path::PathBuf;

use hakobu_connectors::file::Split;
use hakobu_connectors::stored;
use hakobu_sql::time::Instant;
use hakobu_sql::{Error, Result};
use serde::{Deserialize, Serialize};

use super::census::VERSION;
use super::query::StageOrder;
use crate::expression::summarize_sql;
use crate::pipeline::secret_options::{list_sink_secrets, list_source_secrets, list_step_secrets};
use crate::pipeline::{Node, Scalar, Value, list_environment_values};
use crate::plan::Scope;
use crate::steps::Step;
use crate::{Document, Pipeline, Settings};

/// The work of one task.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order<J> {
    version: String,
    pub job: J,
    /// For a stage of a query it gives only the source's columns.
    pub split: Split,
    pub stage: Option<StageOrder>,
}

impl<'a> Order<&'a Job> {
    pub fn new(job: &'a Job, split: Split) -> Self {
        Self { version: VERSION.to_owned(), job, split, stage: None }
    }

    pub fn with_stage(&self, stage: StageOrder) -> Self {
        Self { stage: Some(stage), ..self.clone() }
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(|_| Error::invalid("the pipeline's path is not UTF-8. Rename it"))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// Tells this run of the transfer from every other.
    pub id: String,
    path: PathBuf,
    /// Absolute. Relative paths start here.
    pub folder: PathBuf,
    root: Tree,
    vars: Vec<(String, String)>,
    now: Instant,
    run_id: u64,
    user: String,
    chunk_bytes: usize,
    memory: usize,
    /// The position after the last step that executors take.
    pub end: usize,
    pub sets_aside: bool,
    pub hides_values: bool,
    pub delivery: Delivery,
}

/// How far executors take the rows towards the sink.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delivery {
    /// The client encodes and writes them.
    Rows,
    /// Executors encode them, and the client joins the segments.
    Segments,
    /// Executors stage files, and the client publishes them.
    Files,
    /// They stay on the executors, for the `sql` step that follows.
    Query,
    /// Executors pass them through the program of an `exec` step, and the client joins what it prints.
    Program,
}

/// A [`Node`] with its line.
#[derive(Clone, Serialize, Deserialize)]
enum Tree {
    Scalar(usize, String, bool),
    List(usize, Vec<Tree>),
    Map(usize, Vec<(Tree, Tree)>),
}

impl Tree {
    fn of(node: &Node) -> Self {
        match &node.value {
            Value::Scalar(scalar) => Self::Scalar(node.line, scalar.text.clone(), scalar.is_bare),
            Value::List(items) => Self::List(node.line, items.iter().map(Self::of).collect()),
            Value::Map(entries) => {
                Self::Map(node.line, entries.iter().map(|(key, value)| (Self::of(key), Self::of(value))).collect())
            }
        }
    }

    fn text(text: &str) -> Self {
        Self::Scalar(1, text.to_owned(), false)
    }

    fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Option<Self>)>) -> Self {
        Self::Map(1, entries.into_iter().filter_map(|(key, value)| Some((Self::text(key), value?))).collect())
    }

    /// The entries of a map whose keys `keep` accepts.
    fn part(node: &Node, keep: impl Fn(&str) -> bool) -> Self {
        let kept = node.entries().iter().filter(|(key, _)| key.text().is_some_and(&keep));
        Self::Map(node.line, kept.map(|(key, value)| (Self::of(key), Self::of(value))).collect())
    }

    fn to_node(&self) -> Node {
        let (line, value) = match self {
            Self::Scalar(line, text, is_bare) => {
                (line, Value::Scalar(Scalar { text: text.clone(), variables: Vec::new(), is_bare: *is_bare }))
            }
            Self::List(line, items) => (line, Value::List(items.iter().map(Self::to_node).collect())),
            Self::Map(line, entries) => {
                (line, Value::Map(entries.iter().map(|(key, value)| (key.to_node(), value.to_node())).collect()))
            }
        };
        Node { line: *line, span: 0..0, value }
    }
}

/// The position of the first step that needs all rows, or else the end.
pub fn spread_end(scope: &Scope) -> usize {
    scope.transfer.steps.iter().position(|step| matches!(step, Step::Sql(_) | Step::Exec(_))).unwrap_or(scope.end())
}

impl Job {
    pub fn new(document: &Document, pipeline: &Pipeline, scope: &Scope, delivery: Delivery) -> Result<Self> {
        let (transfer, context) = (&scope.transfer, &scope.context);
        let end = spread_end(scope) + usize::from(matches!(delivery, Delivery::Query | Delivery::Program));
        let file = &document.root;
        let index = pipeline.transfers.iter().position(|other| other.name == transfer.name).unwrap_or(0);
        let listed = file.get("transfers").and_then(|transfers| transfers.items().get(index));
        let own = listed.unwrap_or(file);
        let steps = own.get("steps").map_or(&[][..], Node::items).iter().take(end).map(Tree::of).collect();
        let constants = |node: &Node| node.get("constants").filter(|_| end == scope.end()).map(Tree::of);
        let sink = match own
            .get("sink")
            .and_then(|sink| sink.get("file"))
            .filter(|_| matches!(delivery, Delivery::Segments | Delivery::Files))
        {
            Some(options) => Tree::part(options, |key| key != "storage" || delivery == Delivery::Files),
            None => Tree::map([("path", Some(Tree::text("-")))]),
        };
        let own = Tree::map([
            ("name", Some(Tree::text(&transfer.name.replace("${", "$${")))),
            ("source", own.get("source").map(Tree::of)),
            ("steps", Some(Tree::List(1, steps))),
            ("constants", listed.and_then(constants)),
            ("sink", Some(Tree::map([("file", Some(sink))]))),
        ]);
        let root = |uses: &dyn Fn(&str) -> bool| {
            Tree::map([
                ("timezone", file.get("timezone").map(Tree::of)),
                ("decimal_mark", file.get("decimal_mark").map(Tree::of)),
                ("vars", file.get("vars").map(|vars| Tree::part(vars, uses))),
                ("constants", constants(file)),
                ("transfers", Some(Tree::List(1, vec![own.clone()]))),
            ])
        };
        let mut job = Self {
            id: ballista_core::ids::new_instance_id(),
            path: document.path.clone(),
            folder: std::path::absolute(context.folder.join("."))?,
            root: root(&|_| true),
            vars: pipeline.settings.vars.clone(),
            now: context.started,
            run_id: context.run_id,
            user: context.user.clone(),
            chunk_bytes: context.chunk_bytes,
            memory: context.memory,
            end,
            sets_aside: transfer.bad_rows.is_some(),
            hides_values: scope.hides_values,
            delivery,
        };
        // A variable that this part does not use may hold the sink's password.
        let used = job.pipeline()?.variables;
        job.vars.retain(|(name, _)| used.contains_key(name));
        job.root = root(&|name| used.contains_key(name) && job.vars.iter().all(|(given, _)| given != name));
        Ok(job)
    }

    pub fn pipeline(&self) -> Result<Pipeline> {
        let document = Document { path: self.path.clone(), text: String::new(), root: self.root.to_node() };
        let settings = Settings {
            vars: self.vars.clone(),
            now: self.now,
            user: self.user.clone(),
            threads: 1,
            chunk_bytes: self.chunk_bytes,
            memory: self.memory,
            ..Settings::default()
        };
        Pipeline::new(&document, &settings, self.run_id)
    }

    /// The name and a fingerprint of each environment variable in `pipeline`, which is this job's.
    /// An executor with another key would hash differently, and nothing else would show it.
    pub fn environment(&self, pipeline: &Pipeline) -> Vec<(String, String)> {
        list_environment_values(&pipeline.variables)
            .map(|(name, value)| (name.to_owned(), stored::fingerprint(&[&self.id, value])))
            .collect()
    }
}

/// Fails if a job's own `pipeline` has a secret that would travel with it.
pub fn check_secrets(pipeline: &Pipeline) -> Result<()> {
    // A password may be part of a URL that comes from the environment.
    let is_reference = |secret: &str| {
        let is_in_value = |value: &str| {
            value == secret || value.contains(&format!(":{secret}@")) || value.contains(&format!("password={secret}"))
        };
        secret.is_empty() || list_environment_values(&pipeline.variables).any(|(_, value)| is_in_value(value))
    };
    let create_error = |secret: &str| {
        let message = "executors need this secret, and none is sent to a cluster. \
                       Write it as `${env.NAME}`, and set NAME here and for every executor";
        Error::invalid(message).about(secret)
    };

    for transfer in &pipeline.transfers {
        for (key, secrets) in
            [("source", list_source_secrets(&transfer.source)), ("sink", list_sink_secrets(&transfer.sink))]
        {
            if let Some(secret) = secrets.into_iter().find(|secret| !is_reference(secret)) {
                return Err(transfer.blame(key, create_error(secret)));
            }
        }
        for (index, step) in transfer.steps.iter().enumerate() {
            let in_options = list_step_secrets(step).into_iter().find(|secret| !is_reference(secret));
            let in_sql = || step.list_sql().into_iter().find_map(find_inline_key);
            if let Some(secret) = in_options.map(str::to_owned).or_else(in_sql) {
                return Err(transfer.blame_step(index, create_error(&secret)));
            }
        }
    }
    Ok(())
}

/// Returns a key of `hash(x, key)` in `sql` that does not come from the environment.
fn find_inline_key(sql: &Scalar) -> Option<String> {
    let summary = summarize_sql(sql);
    let variables = summary.key_variables.iter().filter(|variable| !variable.is_from_environment);
    let values = variables.map(|variable| sql.text[variable.range.clone()].to_owned());
    values.chain(summary.literal_keys).find(|key| !key.is_empty())
}
