//! The keys of a pipeline file. Their comments become the descriptions in `hakobu schema`.

use hakobu_connectors::options::Either;
use hakobu_sql::Type;
use hakobu_sql::number::DecimalMark;
use hakobu_sql::time::{Format, Zone};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Scalar;
use super::variables::Definition;
use crate::incremental::Incremental;
use crate::steps::Step;
use crate::{SinkOptions, SourceOptions};

pub type Constants = IndexMap<String, Either<Scalar, TypedConstant>>;

/// A hakobu pipeline: a source, steps and a sink, or a list of such transfers.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "hakobu pipeline")]
pub struct FileOptions {
    pub source: Option<SourceOptions>,
    pub steps: Option<Vec<Step>>,
    pub sink: Option<SinkOptions>,
    /// Default: the file's name without its extension.
    pub name: Option<String>,
    /// The zone of times that name none. Default UTC.
    pub timezone: Option<Zone>,
    /// Settles what the comma in `1,234` means.
    pub decimal_mark: Option<DecimalMark>,
    /// Values for `${name}`.
    #[serde(default)]
    pub vars: IndexMap<String, Definition>,
    /// Columns with one value, added after the steps.
    #[serde(default)]
    pub constants: Constants,
    /// Confines every write to the rows whose `Container` column has this value.
    pub container: Option<String>,
    /// Makes a table with a `Container` column an error without `container`, and reads only that container's rows.
    #[serde(default)]
    pub require_container: bool,
    pub incremental: Option<Incremental>,
    pub bad_rows: Option<BadRows>,
    /// Several transfers, which run in order and commit one by one.
    pub transfers: Option<Vec<TransferOptions>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TransferOptions {
    pub name: String,
    pub source: SourceOptions,
    #[serde(default)]
    pub steps: Vec<Step>,
    pub sink: SinkOptions,
    /// These win over the file's.
    #[serde(default)]
    pub constants: Constants,
    pub incremental: Option<Incremental>,
    pub bad_rows: Option<BadRows>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TypedConstant {
    pub value: Scalar,
    pub r#type: Option<Type>,
    pub format: Option<Format>,
    pub timezone: Option<Zone>,
}

/// Sets bad rows aside instead of failing at the first.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BadRows {
    /// A number of rows, or a share such as `1%`. More fails the run.
    pub max: Limit,
    /// A local JSON Lines file, which only its owner can read.
    pub path: String,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum Limit {
    Rows(u64),
    Percent(f64),
}

impl TryFrom<String> for Limit {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let limit = match text.trim().strip_suffix('%') {
            Some(percent) => {
                percent.trim().parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(Self::Percent)
            }
            None => text.trim().parse().ok().map(Self::Rows),
        };
        limit.ok_or("this must be a number of rows, such as 100, or a share, such as 1%")
    }
}
