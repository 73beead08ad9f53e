//! The detection of character encodings.

use crate::cases::{Plain, play_file};

#[test]
fn encoding_cases_pass() {
    play_file("encodings", &[&[]], &Plain);
}
