//! The folder that each row belongs in.

use std::collections::HashMap;

use arrow::array::Array;
use hakobu_sql::kernel::as_text;
use hakobu_sql::{Error, Kernel, Result, cast};
use indexmap::IndexSet;

use super::mapping::ColumnMapping;
use crate::file::storage::NULL_PARTITION;
use crate::partitions::{Divided, Partitions};
use crate::{BadRow, Context, Encoded, Encoder, Piece, Rows};

const MOST_HELD_BYTES: usize = 48 << 20;
const LONGEST_FOLDER_NAME: usize = 255;
const MOST_PARTITIONS: usize = 100_000;

/// `name=value/`, escaped as Hive does, so that no value can lead anywhere else.
pub fn partition_folder(name: &str, value: Option<&str>) -> String {
    let escape = |text: &str| {
        let escape_one = |character: char| match character {
            _ if character.is_ascii_control() || "\"#%'*/:=?\\{}[]^<>|~`".contains(character) => {
                format!("%{:02X}", u32::from(character))
            }
            _ => character.to_string(),
        };
        text.chars().map(escape_one).collect::<String>()
    };
    let value = match value {
        None => NULL_PARTITION.to_owned(),
        Some(NULL_PARTITION) => NULL_PARTITION.replacen('_', "%5F", 1),
        Some(text) => escape(text),
    };
    format!("{}={value}/", escape(name))
}

pub struct Partitioner {
    /// The input indexes of the partition columns.
    key_indexes: Vec<usize>,
    /// Casts the partition columns to their stored types, so that a value always has the same directory name.
    key_mapping: ColumnMapping,
    /// Formats each output column of `key_mapping`.
    key_formatters: Vec<Kernel>,
    /// The input indexes of the columns that go into the files.
    file_indexes: Vec<usize>,
}

/// A batch without its key columns, and the folder of each of its partitions.
pub struct Sorted {
    rows: Divided,
    folders: Vec<String>,
}

impl Partitioner {
    pub fn new(
        key_indexes: Vec<usize>,
        key_mapping: ColumnMapping,
        file_indexes: Vec<usize>,
        context: &Context,
    ) -> Result<Self> {
        let key_fields = key_mapping.output.fields().iter();
        let key_formatters = key_fields.map(|field| cast::text(field, context.zone())).collect::<Result<_>>()?;
        Ok(Self { key_indexes, key_mapping, key_formatters, file_indexes })
    }
}

fn select_columns(rows: &Rows, indexes: &[usize]) -> Rows {
    Rows { columns: indexes.iter().map(|index| rows.columns[*index].clone()).collect(), places: rows.places.clone() }
}

impl Encoder for Partitioner {
    fn encode(&self, rows: Rows) -> Result<Encoded> {
        let keys = self.key_mapping.map_rows(&select_columns(&rows, &self.key_indexes))?;
        let mut bad = Vec::new();
        let (mut folders, mut partition_of_row) = (vec![String::new()], vec![0u32; rows.len()]);
        for (index, formatter) in self.key_formatters.iter().enumerate() {
            let name = self.key_mapping.output.field(index).name();
            let texts = keys.checked(index, name, formatter.apply(&keys.columns[index])?, &mut bad);
            let texts = as_text(&texts)?;
            let (mut known, mut deeper) = (HashMap::<_, _, foldhash::fast::RandomState>::default(), Vec::new());
            for (row, partition) in partition_of_row.iter_mut().enumerate() {
                let value = texts.is_valid(row).then(|| texts.value(row));
                let (index, fits) = *known.entry((*partition, value)).or_insert_with(|| {
                    let folder = partition_folder(name, value);
                    deeper.push(format!("{}{folder}", folders[*partition as usize]));
                    (deeper.len() as u32 - 1, folder.len() <= LONGEST_FOLDER_NAME + 1)
                });
                *partition = index;
                if !fits {
                    bad.push(
                        BadRow::new(rows.place(row), "too long for a folder's name, which holds 255 bytes")
                            .in_column(name),
                    );
                }
            }
            folders = deeper;
        }
        let kept = select_columns(&rows, &self.file_indexes).without(&mut bad)?;
        if !bad.is_empty() {
            let mut places = rows.places.iter();
            partition_of_row.retain(|_| {
                places.next().is_some_and(|place| bad.binary_search_by_key(place, |bad| bad.place.0).is_err())
            });
        }
        Ok(Encoded {
            piece: Piece::new(Sorted { rows: Divided::new(&kept, &partition_of_row, folders.len())?, folders }),
            bad,
        })
    }
}

/// The rows that wait for their files.
pub struct Folders {
    pub names: IndexSet<String>,
    pub partitions: Partitions,
}

impl Folders {
    pub fn new(context: &Context) -> Self {
        Self { names: IndexSet::new(), partitions: Partitions::new(context, MOST_HELD_BYTES.min(context.memory / 2)) }
    }

    pub fn add(&mut self, Sorted { rows, mut folders }: Sorted) -> Result<()> {
        self.partitions.add(rows, |own| self.names.insert_full(std::mem::take(&mut folders[own])).0)?;
        if self.names.len() > MOST_PARTITIONS {
            return Err(Error::failed(
                "there are more than 100,000 partitions, which is the limit. Choose coarser columns for `partition_by`",
            ));
        }
        Ok(())
    }
}
