//! The order of rows in many batches. Each row is sorted as one number: its key, and then its position.
//! A key that cannot be [packed](Packing) is turned into bytes, and the first of those that vary stand for it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Mutex;

use arrow::array::{Array, ArrayRef, BinaryArray};
use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use hakobu_sql::cpu::widened;
use hakobu_sql::text::{NO_BYTE, Padded, Shuffler, WINDOW, Window};

use super::gather::gather;
use super::packed::Packing;

pub const BATCH_ROWS: usize = 8192;
pub const POSITION_BITS: u32 = u32::BITS;
pub const MOST_BATCHES: usize = (1 << POSITION_BITS) / BATCH_ROWS;
const KEPT_BATCHES: usize = 16;
const LEADING_BYTES: usize = 12;
/// So many bytes of a key are watched for whether they vary.
const WATCHED_BYTES: usize = 64;
const LEAST_ROWS_A_THREAD: usize = 32_768;

pub struct Order {
    converter: RowConverter,
    batches: Vec<Vec<ArrayRef>>,
    packing: Option<Packing>,
    /// The converted keys of the first batches. Later ones are converted again, which costs less than fresh memory.
    kept: Vec<BinaryArray>,
    /// Most bytes of a key are the same in all rows, such as the high ones of a number.
    first: Vec<u8>,
    varies: [u32; WATCHED_BYTES / WINDOW],
    longest: usize,
}

/// The batch and the row in it.
pub fn position(entry: u128) -> (usize, usize) {
    (entry as u32 as usize / BATCH_ROWS, entry as usize % BATCH_ROWS)
}

/// Makes bytes for each row that order as its keys do.
pub fn converter(keys: &LexOrdering, schema: &Schema) -> Result<RowConverter> {
    let field = |key: &PhysicalSortExpr| Ok(SortField::new_with_options(key.expr.data_type(schema)?, key.options));
    Ok(RowConverter::new(keys.iter().map(field).collect::<Result<_>>()?)?)
}

impl Order {
    pub fn new(converter: RowConverter, options: impl Iterator<Item = SortOptions>) -> Self {
        let packing = Some(Packing::new(options));
        Self {
            converter,
            batches: Vec::new(),
            packing,
            kept: Vec::new(),
            first: Vec::new(),
            varies: [0; _],
            longest: 0,
        }
    }

    fn converted(&self, keys: &[ArrayRef]) -> Result<BinaryArray> {
        Ok(self.converter.convert_columns(keys)?.try_into_binary()?)
    }

    /// Takes the keys of the next batch, which has 1 to [`BATCH_ROWS`] rows.
    pub fn add(&mut self, keys: Vec<ArrayRef>) -> Result<()> {
        let unwatched =
            if self.packing.take_if(|packing| !packing.add(&keys)).is_some() { 0 } else { self.batches.len() };
        self.batches.push(keys);
        if self.packing.is_some() {
            Ok(())
        } else {
            (unwatched..self.batches.len()).try_for_each(|index| self.watch(index))
        }
    }

    fn watch(&mut self, batch: usize) -> Result<()> {
        let rows = self.converted(&self.batches[batch])?;
        if batch == 0 {
            self.first = rows.value(0).iter().copied().take(WATCHED_BYTES).collect();
        }
        self.longest = rows.offsets().lengths().fold(self.longest, usize::max);
        for (start, varies) in (0..self.first.len()).step_by(WINDOW).zip(&mut self.varies) {
            let first = Window::at(&self.first, start);
            *varies = each_key(&rows).fold(*varies, |all, key| all | key.found(start, |own| !own.equals(first)));
        }
        self.kept.extend((batch < KEPT_BATCHES).then_some(rows));
        Ok(())
    }

    /// An entry for each row, in ascending order. Ties keep theirs.
    pub fn finish(self, threads: usize) -> Result<Vec<u128>> {
        let mut telling =
            (0..).filter(|at| *at >= self.first.len() || self.varies[at / WINDOW] >> (at % WINDOW) & 1 == 1);
        let leading: [usize; LEADING_BYTES] = std::array::from_fn(|_| telling.next().unwrap_or_default());
        let orders = orders(leading, self.longest);
        let mut entries = vec![0; self.batches.iter().map(|keys| keys[0].len()).sum()];
        let mut rest = &mut entries[..];
        let jobs =
            self.batches.iter().enumerate().map(|(index, keys)| (index, keys, rest.split_off_mut(..keys[0].len())));
        let threads = threads.min(self.batches.len() * BATCH_ROWS / LEAST_ROWS_A_THREAD).max(1);
        share_out(jobs, threads, |(index, keys, entries)| {
            let (entries, shuffler) = (entries.unwrap_or_default(), Shuffler::default());
            entries.iter_mut().zip(index * BATCH_ROWS..).for_each(|(entry, number)| *entry = number as u128);
            if let Some(packing) = &self.packing {
                packing.put(keys, entries);
                return Ok(());
            }
            let rows = match self.kept.get(index) {
                Some(rows) => Cow::Borrowed(rows),
                None => Cow::Owned(self.converted(keys)?),
            };
            for (start, order) in &orders {
                widened(
                    #[inline(always)]
                    || {
                        for (entry, key) in entries.iter_mut().zip(each_key(&rows)) {
                            let bytes = key.window(*start).covered(key.bytes().len().saturating_sub(*start)..WINDOW, 0);
                            *entry |= u128::from_le_bytes(shuffler.reorder(bytes.as_chunks().0[0], order));
                        }
                    },
                );
            }
            Ok(())
        })?;
        let mut parts = vec![&mut entries[..]];
        while parts.len() < threads {
            parts = parts.into_iter().flat_map(halves).collect();
        }
        let is_exact = self.packing.is_some() || telling.next() >= Some(self.longest);
        share_out(parts.into_iter(), threads, |part| {
            super::radix::sort(part);
            Ok(())
        })?;
        if !is_exact {
            self.settle_ties(&mut entries)?;
        }
        Ok(entries)
    }

    fn settle_ties(&self, entries: &mut [u128]) -> Result<()> {
        let ties = entries.chunk_by_mut(|one, other| one >> 32 == other >> 32).filter(|tie| tie.len() > 1);
        let ties: Vec<&mut [u128]> = ties.collect();
        let rows: Vec<_> = ties.iter().flat_map(|tie| tie.iter().map(|entry| position(*entry))).collect();
        let Some(first) = self.batches.first().filter(|_| !rows.is_empty()) else { return Ok(()) };
        let column = |index| gather(self.batches.iter().map(|keys: &Vec<ArrayRef>| &keys[index]), &rows);
        let keys = self.converter.convert_columns(&(0..first.len()).map(column).collect::<Result<Vec<_>>>()?)?;
        let mut numbers = 0..;
        for tie in ties {
            // The leading bytes have served, and give way to the number of the row's whole key.
            tie.iter_mut()
                .zip(&mut numbers)
                .for_each(|(entry, number): (_, u128)| *entry = number << 32 | u128::from(*entry as u32));
            tie.sort_by_key(|entry| keys.row((entry >> 32) as usize));
        }
        Ok(())
    }
}

#[inline(always)]
fn each_key(keys: &BinaryArray) -> impl Iterator<Item = Padded<'_>> {
    let bytes = keys.value_data();
    keys.value_offsets().windows(2).map(move |ends| Padded::new(bytes, ends[0] as usize..ends[1] as usize))
}

/// For each 16 bytes of a key that hold `leading` ones, where they start, and the order that puts those on top of an entry.
fn orders(leading: [usize; LEADING_BYTES], longest: usize) -> BTreeMap<usize, [u8; 16]> {
    let mut orders = BTreeMap::new();
    for (place, at) in (0..16).rev().zip(leading).filter(|(_, at)| *at < longest) {
        orders.entry(at / 16 * 16).or_insert([NO_BYTE; 16])[place] = (at % 16) as u8;
    }
    orders
}

/// The lesser entries, and the greater ones.
fn halves(entries: &mut [u128]) -> [&mut [u128]; 2] {
    let middle = entries.len() / 2;
    if !entries.is_sorted() {
        entries.select_nth_unstable(middle);
    }
    entries.split_at_mut(middle).into()
}

/// Does each job on one of up to `threads` threads, this one among them.
fn share_out<J>(
    jobs: impl Iterator<Item = J> + Send,
    threads: usize,
    work: impl Fn(J) -> Result<()> + Sync,
) -> Result<()> {
    let jobs = Mutex::new(jobs);
    let work = || std::iter::from_fn(|| jobs.lock().ok()?.next()).try_for_each(&work);
    std::thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..threads).flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, work)).collect();
        let join = |helper: std::thread::ScopedJoinHandle<_>| {
            helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        work().and(helpers.into_iter().try_for_each(join))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int64Array, StringViewArray, make_comparator};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn sorted(keys: &[ArrayRef], batch_rows: usize, options: SortOptions, threads: usize) -> Vec<usize> {
        let field = |key: &ArrayRef| SortField::new_with_options(key.data_type().clone(), options);
        let converter = RowConverter::new(keys.iter().map(field).collect()).unwrap();
        let mut order = Order::new(converter, keys.iter().map(|_| options));
        for start in (0..keys[0].len()).step_by(batch_rows) {
            order.add(keys.iter().map(|key| key.slice(start, batch_rows.min(key.len() - start))).collect()).unwrap();
        }
        order.finish(threads).unwrap().into_iter().map(position).map(|(batch, row)| batch * batch_rows + row).collect()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_order_is_that_of_a_stable_sort(
            rows in prop::collection::vec((prop::option::of("(a{70})?[abé]{0,14}|[a\\x00]{0,2}"), prop::option::of(-2i64..300)), 0..60),
            longest in prop::sample::select(vec![1, 3, 8, 9, 100]),
            step in prop::sample::select(vec![0, 1, 1000, i64::MAX / 299]),
            descending: bool,
            nulls_first: bool,
        ) {
            let texts = rows.iter().map(|(text, _)| text.as_ref().map(|text| &text[..text.floor_char_boundary(longest)]));
            let texts: ArrayRef = Arc::new(StringViewArray::from_iter(texts));
            let numbers: ArrayRef = Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.1.map(|number| number * step))));
            let options = SortOptions::new(descending, nulls_first);
            for keys in [[texts.clone(), numbers.clone()], [numbers, texts]] {
                let [first, second] = keys.each_ref().map(|key| make_comparator(key, key, options).unwrap());
                let mut expected: Vec<usize> = (0..rows.len()).collect();
                expected.sort_by(|one, other| first(*one, *other).then(second(*one, *other)));
                prop_assert_eq!(sorted(&keys, 7, options, 2), expected);
            }
        }
    }

    #[test]
    fn any_number_of_threads_sorts_alike() {
        let numbers = Int64Array::from_iter_values((0..100_003).map(|number| number * 7919 % 100_003));
        for threads in 1..4 {
            let rows = sorted(&[Arc::new(numbers.clone())], BATCH_ROWS, SortOptions::default(), threads);
            assert!(rows.into_iter().map(|row| numbers.value(row)).eq(0..100_003));
        }
    }
}
