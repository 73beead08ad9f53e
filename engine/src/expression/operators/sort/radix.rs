//! Sorting wide numbers by their highest bits that differ, which has few branches to mispredict.

/// So many are left to be put in order one by one.
const FEW: usize = 24;
const MOST_BITS: u32 = 12;
/// Very uneven numbers could take a pass for every few bits.
const MOST_PASSES: usize = 6;

pub fn sort(numbers: &mut [u128]) {
    if !numbers.is_sorted() {
        sort_nearly(numbers, &mut Vec::new(), MOST_PASSES);
        for next in 1..numbers.len() {
            let (number, mut at) = (numbers[next], next);
            while at > 0 && numbers[at - 1] > number {
                (numbers[at], at) = (numbers[at - 1], at - 1);
            }
            numbers[at] = number;
        }
    }
}

/// Leaves each number within [`FEW`] places of its own.
fn sort_nearly(numbers: &mut [u128], spare: &mut Vec<u128>, passes: usize) {
    if numbers.len() <= FEW {
        return;
    }
    if passes == 0 {
        return numbers.sort_unstable();
    }
    let differing = numbers.iter().fold(0, |all, number| all | number ^ numbers[0]);
    let bits = (numbers.len().ilog2() + 1).min(MOST_BITS);
    let shift = differing.bit_width().saturating_sub(bits);
    let digit = |number: u128| (number >> shift) as usize & ((1 << bits) - 1);
    let (mut ends, mut start) = (vec![0u32; 1 << bits], 0);
    numbers.iter().for_each(|number| ends[digit(*number)] += 1);
    ends.iter_mut().for_each(|end| (*end, start) = (start, start + *end));
    spare.clear();
    spare.extend_from_slice(numbers);
    for number in spare.iter() {
        let end = &mut ends[digit(*number)];
        numbers[*end as usize] = *number;
        *end += 1;
    }
    let mut start = 0;
    for end in ends.into_iter().map(|end| end as usize) {
        if end - start > FEW {
            sort_nearly(&mut numbers[start..end], spare, passes - 1);
        }
        start = end;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn even_and_uneven_numbers_are_sorted(numbers in prop::collection::vec((any::<u128>(), 0u32..128), 0..600), least_cut in 0u32..128) {
            let mut numbers: Vec<u128> = numbers.into_iter().map(|(number, cut)| number >> cut.max(least_cut)).collect();
            let mut expected = numbers.clone();
            expected.sort();
            super::sort(&mut numbers);
            prop_assert_eq!(numbers, expected);
        }
    }
}
