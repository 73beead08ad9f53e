//! Keeps each string column in one encoding for all the pages of a file or a directory.
//!
//! The format lets a writer change between dictionary and plain pages. If a string column has both, fastparquet with
//! pandas 3 returns nulls for the rows of the plain pages, even when they are in another row group or file.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::page::{ColumnPiece, PieceContent};

/// The encoding of each string column, by column name.
pub type StringEncodings = BTreeMap<String, StringEncoding>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StringEncoding {
    Plain,
    Dictionary,
}

/// The encoding of one column. The first batch in output order decides it, so the thread count has no effect on it.
#[derive(Default)]
pub struct EncodingChoice(OnceLock<StringEncoding>);

impl EncodingChoice {
    /// Returns `None` until the writer has received its first batch.
    pub fn get_encoding(&self) -> Option<StringEncoding> {
        self.0.get().copied()
    }

    /// Sets the column's encoding to `encoding`, unless it has one already.
    pub fn set_encoding(&self, encoding: StringEncoding) {
        self.0.get_or_init(|| encoding);
    }

    /// Returns the column's encoding, which `piece` decides if it is the first.
    pub fn resolve_encoding(&self, piece: &ColumnPiece) -> StringEncoding {
        *self.0.get_or_init(|| match &piece.content {
            // A short batch always comes with a dictionary, so at least one value in 16 must also be a repeat.
            PieceContent::Indexed { dictionary, indices, .. } if 16 * dictionary.len() < 15 * indices.len() => {
                StringEncoding::Dictionary
            }
            _ => StringEncoding::Plain,
        })
    }
}
