//! Reading only what is new since the last run that succeeded.

mod files;
mod fingerprint;
mod floor;
mod identity;
mod scale;
mod sent_rows;
mod timezone;
mod window;

use std::sync::Arc;

use hakobu_connectors::Source;
use hakobu_connectors::database::Mode;
use hakobu_sql::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::identity::SourceIdentity;
pub use self::scale::position_at;
use self::window::Window;
use crate::pipeline::Transfer;
use crate::plan::Scope;
use crate::state::{Position, Store};
use crate::{SinkOptions, SourceOptions};

/// Either `column` or `files: true`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Incremental {
    /// A time or number that grows when a row changes, in a database or kintone source.
    pub column: Option<String>,
    /// How late a row may arrive: `10m` by default for times, and nothing for numbers.
    pub lookback: Option<String>,
    /// Read the files that are new or changed.
    #[serde(default)]
    pub files: bool,
    /// What to do with a file that was changed other than by appending lines. Default: `fail` if the sink appends.
    pub on_change: Option<OnChange>,
}

/// What to do with a file that was changed after its rows were sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnChange {
    /// Fail the run.
    Fail,
    /// Send all rows of the file again.
    Append,
}

/// What can be told from the pipeline alone.
pub fn check(transfer: &Transfer) -> Result<()> {
    let Some(incremental) = &transfer.incremental else { return Ok(()) };
    let problem = match (&incremental.column, incremental.files, &transfer.source, &transfer.sink) {
        (Some(_), true, ..) | (None, false, ..) => "give either `column` or `files: true`",
        (None, ..) if incremental.lookback.is_some() => "`lookback` goes with `column`",
        (Some(_), ..) if incremental.on_change.is_some() => "`on_change` goes with `files: true`",
        (Some(_), _, SourceOptions::File(_), _) => {
            "`column` is for a database or kintone source. For files, use `files: true`"
        }
        (None, _, SourceOptions::Database(_) | SourceOptions::Kintone(_), _) => {
            "`files` is for a file source. Name a `column` instead"
        }
        (.., SinkOptions::Database(sink)) if sink.mode == Mode::Truncate => {
            "with `truncate`, each run would erase the rows of the last. Use `append` or `merge`"
        }
        (.., SinkOptions::File(sink)) if sink.is_folder() && !sink.appends() => {
            "the directory must keep the files of earlier runs. Set `mode: append`"
        }
        (.., SinkOptions::File(sink))
            if !sink.is_folder() && sink.path != "-" && transfer.varying_file_name().is_none() =>
        {
            "each run would erase the file of the last. Put `${run.id}` in its name, or write to a folder with `mode: append`"
        }
        (Some(_), .., SinkOptions::Kintone(sink)) if sink.table_key.is_some() => {
            "with `table_key`, a record's table would be replaced by only its changed rows. Remove `incremental`: records that are already right are not sent anyway"
        }
        _ => return Ok(()),
    };
    Err(transfer.blame("incremental", Error::invalid(format!("incremental: {problem}"))))
}

/// One run's progress from the saved position to the next.
pub struct Increment {
    /// The position as it was stored when the run began.
    pub saved: Option<String>,
    identity: SourceIdentity,
    next: Next,
}

enum Next {
    Files(Box<Position>),
    Column(Arc<Window>),
}

impl Increment {
    /// Opens the source, restricted to the rows that are new. The source is `None` if no file has any.
    pub fn open(options: &Incremental, scope: &Arc<Scope>) -> Result<(Self, Option<Box<dyn Source>>)> {
        let (transfer, context) = (&scope.transfer, &scope.context);
        let locate_in_source = |error| transfer.blame("source", error);
        let sink_appends = sink_appends(&transfer.sink);

        let store = Store { transfer, context };
        store.check_writable()?;
        let saved = store.load_text().map_err(|error| transfer.blame("sink", error))?;
        let mut position = store.decode(saved.as_deref())?.unwrap_or_default();

        let identity = SourceIdentity::new(transfer, context).map_err(locate_in_source)?;
        identity.check_position(&position, &transfer.name)?;

        if let SourceOptions::File(source) = &transfer.source {
            let default_on_change = if sink_appends { OnChange::Fail } else { OnChange::Append };
            let on_change = options.on_change.unwrap_or(default_on_change);
            let source = files::open_new_rows(source, &mut position.files, on_change, scope);
            return Ok((
                Self { saved, identity, next: Next::Files(Box::new(position)) },
                source.map_err(locate_in_source)?,
            ));
        }

        let open_source = || transfer.source.open(&scope.hints(), context);
        let source = open_source().map_err(locate_in_source)?;
        let window = Window::new(options, source.as_ref(), &position, sink_appends, open_source, context)
            .map_err(|error| transfer.blame("incremental", error))?;

        let window = Arc::new(window);
        let source = window.clone().wrap_source(source).map_err(locate_in_source)?;
        Ok((Self { saved, identity, next: Next::Column(window) }, Some(source)))
    }

    /// Returns the position to save once all rows have been read.
    pub fn next_position(&self) -> Position {
        let mut position = match &self.next {
            Next::Files(position) => Position::clone(position),
            Next::Column(window) => window.build_next_position(),
        };
        self.identity.bind_position(&mut position);
        position
    }
}

/// Returns whether `sink` stores a row a second time if it is sent again.
fn sink_appends(sink: &SinkOptions) -> bool {
    match sink {
        SinkOptions::File(_) => true,
        SinkOptions::Database(options) => options.mode == Mode::Append,
        SinkOptions::Kintone(options) => options.is_insert(),
    }
}
