//! Sorting more entries than fit in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};

use hakobu_sql::Result;
use hakobu_sql::error::Doing;

use crate::spool::{cannot_spill, temporary_file};

/// More runs than this are merged into one, to bound open files and their buffers.
const MOST_RUNS: usize = 64;

/// A key and a value.
pub type Entry = (Vec<u8>, Vec<u8>);
pub type Entries = Box<dyn Iterator<Item = Result<Entry>> + Send>;

/// Orders entries by the bytes of their keys, and then of their values.
pub struct Sorter {
    memory: usize,
    bytes: Vec<u8>,
    /// Where each held entry starts, and the lengths of its key and value.
    held: Vec<(usize, u32, u32)>,
    runs: Vec<Entries>,
    count: u64,
}

impl Sorter {
    pub fn new(memory: usize) -> Self {
        Self { memory, bytes: Vec::new(), held: Vec::new(), runs: Vec::new(), count: 0 }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.held.push((self.bytes.len(), key.len() as u32, value.len() as u32));
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.count += 1;
        // A growing vector may take twice what it holds.
        if 2 * (self.bytes.len() + size_of_val(self.held.as_slice())) > self.memory {
            let held = self.take_held();
            self.runs.push(on_disk(held)?);
        }
        if self.runs.len() >= MOST_RUNS {
            self.runs = vec![on_disk(merged(std::mem::take(&mut self.runs))?)?];
        }
        Ok(())
    }

    pub fn sorted(mut self) -> Result<Entries> {
        let held = self.take_held();
        self.runs.push(held);
        merged(self.runs)
    }

    fn take_held(&mut self) -> Entries {
        fn split(bytes: &[u8], (start, key, value): (usize, u32, u32)) -> (&[u8], &[u8]) {
            bytes[start..][..(key + value) as usize].split_at(key as usize)
        }
        let (bytes, mut held) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.held));
        held.sort_unstable_by_key(|entry| split(&bytes, *entry));
        Box::new(
            held.into_iter().map(move |entry| Ok((split(&bytes, entry).0.to_vec(), split(&bytes, entry).1.to_vec()))),
        )
    }
}

fn on_disk(entries: Entries) -> Result<Entries> {
    let mut out = BufWriter::new(temporary_file()?);
    for entry in entries {
        let (key, value) = entry?;
        [key, value]
            .iter()
            .try_for_each(|part| out.write_all(&(part.len() as u32).to_le_bytes()).and_then(|()| out.write_all(part)))
            .doing(cannot_spill)?;
    }
    let mut file = out.into_inner().doing(cannot_spill)?;
    file.rewind().doing(cannot_spill)?;
    let mut reader = BufReader::with_capacity(32 << 10, file);
    Ok(Box::new(std::iter::from_fn(move || read_entry(&mut reader).doing(cannot_spill).transpose())))
}

fn read_entry(reader: &mut BufReader<File>) -> std::io::Result<Option<Entry>> {
    if reader.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut part = || {
        let mut length = [0; 4];
        reader.read_exact(&mut length)?;
        let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
        reader.read_exact(&mut bytes).map(|()| bytes)
    };
    Ok(Some((part()?, part()?)))
}

fn merged(mut runs: Vec<Entries>) -> Result<Entries> {
    let mut heads = BinaryHeap::new();
    for (index, run) in runs.iter_mut().enumerate() {
        heads.extend(run.next().transpose()?.map(|entry| Reverse((entry, index))));
    }
    Ok(Box::new(std::iter::from_fn(move || {
        let Reverse((least, index)) = heads.pop()?;
        Some(
            runs[index]
                .next()
                .transpose()
                .map(|next| heads.extend(next.map(|entry| Reverse((entry, index)))))
                .map(|()| least),
        )
    })))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

        #[test]
        fn any_memory_gives_the_same_order(mut entries in prop::collection::vec(("[ab]{0,3}", "[ab]{0,3}"), 0..200), memory in 0usize..2000) {
            let mut sorter = Sorter::new(memory);
            entries.iter().for_each(|(key, value)| sorter.add(key.as_bytes(), value.as_bytes()).unwrap());
            entries.sort();
            let expected: Vec<Entry> = entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
            prop_assert_eq!(sorter.sorted().unwrap().map(Result::unwrap).collect::<Vec<_>>(), expected);
        }
    }
}
