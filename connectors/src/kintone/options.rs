//! The options of `source: {kintone: …}` and `sink: {kintone: …}`.

use std::num::NonZeroU64;

use hakobu_sql::time::Zone;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::{Either, OneOrMany, Scalar, Secret};

/// Both ends have the same keys for reaching an app. serde's `flatten` would lose the lines of their errors.
macro_rules! with_access {
    ($(#[$about:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// Such as `https://example.cybozu.com`.
            url: String,
            app: NonZeroU64,
            /// The number of the guest space that the app is in.
            guest_space: Option<NonZeroU64>,
            /// An API token, or a list of up to nine.
            token: Option<OneOrMany<Secret>>,
            username: Option<String>,
            password: Option<Secret>,
            oauth_token: Option<Secret>,
            /// For a domain behind Basic authentication: `{username, password}` or `name:password`.
            basic_auth: Option<Either<Secret, BasicAuth>>,
            /// A PEM file with a client certificate and its key.
            client_cert: Option<String>,
            /// Seconds to wait for a write whose reply was lost to show up. Retries scale with it. Default 5.
            patience: Option<f64>,
            $($own)*
        }

        impl $name {
            pub fn access(&self) -> Access<'_> {
                let Self { url, app, guest_space, token, username, password, oauth_token, basic_auth, client_cert, patience, .. } = self;
                Access { url, app: app.get(), guest_space: *guest_space, token, username, password, oauth_token, basic_auth, client_cert, patience: *patience }
            }
        }
    };
}

pub struct Access<'a> {
    pub url: &'a str,
    pub app: u64,
    pub guest_space: Option<NonZeroU64>,
    pub token: &'a Option<OneOrMany<Secret>>,
    pub username: &'a Option<String>,
    pub password: &'a Option<Secret>,
    pub oauth_token: &'a Option<Secret>,
    pub basic_auth: &'a Option<Either<Secret, BasicAuth>>,
    pub client_cert: &'a Option<String>,
    pub patience: Option<f64>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    pub username: String,
    pub password: Secret,
}

with_access! {
    /// Reads the records of a kintone app.
    KintoneSourceOptions {
        /// A condition in kintone's query language.
        pub(super) query: Option<Scalar>,
        /// The field codes to read. Default: all.
        pub(super) fields: Option<OneOrMany>,
        /// A table to flatten into `CODE.field` columns, one row for each of its rows.
        pub(super) table: Option<String>,
    }
}

with_access! {
    /// Writes records to a kintone app, after checking all of them against its form.
    KintoneSinkOptions {
        pub(super) mode: Mode,
        /// For `update` and `upsert`: a column that is a unique field, or `$id`.
        pub(super) key: Option<String>,
        /// The column that groups flat rows into one record.
        pub table_key: Option<String>,
        /// Records a request, 1 to 100.
        pub(super) batch_size: Option<usize>,
        #[serde(default)]
        pub(super) nulls: Nulls,
        #[serde(default)]
        pub(super) missing: Missing,
        #[serde(default)]
        pub(super) unchanged: Unchanged,
        #[serde(default)]
        pub(super) fields: Vec<FieldOptions>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "KintoneMode")]
pub enum Mode {
    Insert,
    Update,
    Upsert,
}

/// What a null does to a field of an existing record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Nulls {
    #[default]
    Update,
    Skip,
}

/// In `update`, what becomes of a row whose key is empty or matches nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missing {
    #[default]
    Reject,
    Skip,
}

/// Whether records that are already right are sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unchanged {
    #[default]
    Skip,
    Write,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FieldOptions {
    /// A column, or the part of a table's columns before the dot.
    pub column: String,
    /// Default: the column's name.
    pub code: Option<String>,
    /// Such as `DATE`. It must agree with the form.
    pub r#type: Option<String>,
    /// The zone of a DATE or TIME field, and of text without an offset. Default: the pipeline's.
    pub timezone: Option<Zone>,
    /// Between the items of a list in text. Default `,`.
    pub separator: Option<String>,
    /// For a table: the field that its rows ascend by.
    pub sort_by: Option<String>,
}
