//! Row fingerprints, by which a run recognizes the rows that an earlier run sent.

use std::net::IpAddr;

use arrow::datatypes::Schema;
use hakobu_connectors::Rows;
use hakobu_sql::kernel::{as_text, map_text};
use hakobu_sql::time::Zone;
use hakobu_sql::{Kernel, Result, Type, cast, types};
use sha2::{Digest, Sha256};

use crate::state::SavedColumn;

/// A byte that UTF-8 never contains.
const SEPARATOR: [u8; 1] = [0xFF];

/// A column that a fingerprint covers: the name that is hashed, and its index in the source.
pub type HashedColumn = (String, usize);

/// Hashes the names and values of some of a source's columns.
pub struct RowHasher {
    /// Sorted by name, so that reordering the source's columns changes no fingerprint.
    pub columns: Vec<HashedColumn>,
    formatters: Vec<Kernel>,
}

impl RowHasher {
    pub fn new(schema: &Schema, mut columns: Vec<HashedColumn>) -> Result<Self> {
        columns.sort();

        let mut formatters = Vec::new();
        for (_, index) in &columns {
            let field = schema.field(*index);
            formatters.push(match Type::nearest(field) {
                Type::Long | Type::Decimal { .. } => cast::create_canonical_number_kernel(field, None)?,
                _ => cast::text(field, &Zone::utc())?,
            });
        }
        Ok(Self { columns, formatters })
    }

    /// Returns a hasher that appends a prefix length to each IP address, as a position with no `columns` has it for `inet`.
    pub fn with_inet_prefix_lengths(mut self) -> Self {
        let append_prefix_length = |text: &str, output: &mut Vec<u8>| {
            output.extend_from_slice(text.as_bytes());
            match text.parse::<IpAddr>() {
                Ok(IpAddr::V4(_)) => output.extend_from_slice(b"/32"),
                Ok(IpAddr::V6(_)) => output.extend_from_slice(b"/128"),
                Err(_) => {}
            }
            Ok(())
        };

        let create_kernel = || Kernel::on_text(Type::String, move |texts| map_text(texts, append_prefix_length));
        self.formatters = self.formatters.into_iter().map(|formatter| formatter.then(create_kernel())).collect();
        self
    }

    /// Nulls and a decimal's trailing zeros are left out, so that a wider scale changes no fingerprint.
    pub fn hash_rows(&self, rows: &Rows) -> Result<Vec<u64>> {
        let mut digests = vec![Sha256::new(); rows.len()];
        for ((name, index), formatter) in self.columns.iter().zip(&self.formatters) {
            let texts = formatter.apply(&rows.columns[*index])?.values;
            for (digest, text) in digests.iter_mut().zip(as_text(&texts)?) {
                let Some(text) = text else { continue };
                digest.update(name);
                digest.update(SEPARATOR);
                digest.update(text);
                digest.update(SEPARATOR);
            }
        }
        Ok(digests.into_iter().map(truncate_digest).collect())
    }
}

/// Returns the fingerprint of a row that could not be decoded into columns.
pub fn hash_row_text(text: &str) -> u64 {
    truncate_digest(Sha256::new_with_prefix(text))
}

fn truncate_digest(digest: Sha256) -> u64 {
    digest.finalize().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

/// Describes the columns of `schema` for the position. `is_hashed` has one flag for each.
pub fn describe_columns(schema: &Schema, is_hashed: &[bool]) -> Vec<SavedColumn> {
    let mut columns = Vec::new();
    for (field, hashed) in schema.fields().iter().zip(is_hashed) {
        columns.push(SavedColumn { name: field.name().clone(), data_type: types::describe(field), hashed: *hashed });
    }
    columns
}

/// Where the columns that the saved fingerprints cover are in the source now.
pub struct ColumnMapping {
    /// The columns that were found, under their saved names.
    pub columns: Vec<HashedColumn>,
    /// Whether each was found with its saved name and type. Otherwise the fingerprints may no longer match.
    pub is_exact: bool,
}

impl ColumnMapping {
    /// Pairs the names that have disappeared with those that are new, in order, as likely renames.
    /// A position with no `saved_columns` covers all columns.
    pub fn new(saved_columns: &[SavedColumn], schema: &Schema) -> Self {
        let names = schema.fields().iter().map(|field| field.name());
        if saved_columns.is_empty() {
            return Self { columns: names.cloned().zip(0..).collect(), is_exact: true };
        }

        let is_new = |name: &String| saved_columns.iter().all(|saved| saved.name != *name);
        let mut new_indexes = names.enumerate().filter(|(_, name)| is_new(name)).map(|(index, _)| index);

        let mut mapping = Self { columns: Vec::new(), is_exact: true };
        for saved in saved_columns {
            let same_name = schema.index_of(&saved.name).ok();
            let index = same_name.or_else(|| new_indexes.next());
            if saved.hashed {
                mapping.columns.extend(index.map(|index| (saved.name.clone(), index)));
                mapping.is_exact &=
                    same_name.is_some_and(|index| types::describe(schema.field(index)) == saved.data_type);
            }
        }
        mapping
    }

    /// Returns the index of the column that was saved as `name`.
    pub fn find_index(&self, name: &str) -> Option<usize> {
        self.columns.iter().find(|(saved_name, _)| saved_name == name).map(|(_, index)| *index)
    }
}
