//! How far an incremental transfer has read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Fingerprints of a server, a schema, and a table or app, where those are known.
pub type QualifiedName = [Option<String>; 3];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    /// The source that it was reached in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<QualifiedName>,
    /// Fingerprints of the other settings that selected the rows, such as `where`, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub selectors: BTreeMap<String, String>,
    /// The column that `value` is of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// The highest value read: a number, or a time as RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The zone in which times with no zone were read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// Every row from this value on that has been read is in `seen`. No row below it is read again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub floor: Option<String>,
    /// The fingerprints of those rows, eight bytes each, in base64.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub seen: String,
    /// The source's columns. If this is empty, the fingerprints cover all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<SavedColumn>,
    /// How many of the rows in `seen` have each value: eight bytes of its hash and four of the count, in base64.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value_counts: String,
    /// What `floor` would be without open transactions, if that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub horizon: Option<String>,
    /// The transactions that were open in the source, each with the lowest value that it may commit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub open_transactions: BTreeMap<String, Option<String>>,
    /// The files that have been read, each with its version.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
}

/// A column of the source when a position was saved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    /// Whether the fingerprints cover it.
    pub hashed: bool,
}
