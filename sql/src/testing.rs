//! Helpers for this crate's tests.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use proptest::test_runner::{Config, RngSeed};

use crate::Kernel;

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 512, ..Config::default() }
}

/// What a text-to-text kernel makes of one value, or the reason that it fails.
pub fn apply(kernel: &Kernel, text: &str) -> Result<Option<String>, String> {
    let input: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
    let checked = kernel.apply(&input).unwrap();
    match checked.faults.first() {
        Some(fault) => Err(fault.reason.to_string()),
        None => Ok(checked.values.as_string_view().iter().next().unwrap().map(str::to_owned)),
    }
}
