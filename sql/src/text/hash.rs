//! SHA-256 and HMAC-SHA-256 as lowercase hex.

use std::sync::Arc;

use arrow::array::Array;
use sha2::block_api::compress256;

use super::{Padded, PaddedColumn, Span, TextBuffer, WINDOW, print_hex};
use crate::{Checked, Error, Kernel, Result, Type};

const HEX_DIGITS: usize = 64;
/// The most bytes that fit one block beside its ending.
const ONE_BLOCK: usize = 55;
const TILE: usize = 64;
const INITIAL: State = [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];

type State = [u32; 8];
type Block = [u8; 64];

pub fn hash(key: Option<&str>) -> Result<Kernel> {
    let Some(key) = key else { return Ok(hex_of(None)) };
    if key.is_empty() {
        return Err(Error::invalid("`key` is empty. Give it a value, or leave it out for a plain hash").about("key"));
    }
    Ok(hex_of(Some(Keyed::new(key.as_bytes()))))
}

/// HMAC's two hashes, each after its first block.
struct Keyed {
    inner: State,
    outer: State,
}

impl Keyed {
    fn new(key: &[u8]) -> Self {
        let hashed = bytes_of(finish(INITIAL, 0, key));
        let key = if key.len() > size_of::<Block>() { &hashed } else { key };
        let [inner, outer] = [0x36, 0x5C].map(|pad| {
            let mut state = INITIAL;
            compress256(&mut state, &[std::array::from_fn(|at| key.get(at).unwrap_or(&0) ^ pad)]);
            state
        });
        Self { inner, outer }
    }
}

/// The hash of `bytes` after `before` others, which gave `state`.
fn finish(mut state: State, before: usize, bytes: &[u8]) -> State {
    let ((whole, rest), mut ending) = (bytes.as_chunks(), [[0; 64]; 2]);
    let ending = &mut ending[..if rest.len() > ONE_BLOCK { 2 } else { 1 }];
    let flat = ending.as_flattened_mut();
    flat[..rest.len()].copy_from_slice(rest);
    end_blocks(flat, rest.len(), before + bytes.len());
    compress256(&mut state, whole);
    compress256(&mut state, ending);
    state
}

#[inline(always)]
fn end_blocks(blocks: &mut [u8], filled: usize, total: usize) {
    blocks[filled] = 0x80;
    blocks.last_chunk_mut().into_iter().for_each(|last| *last = (8 * total as u64).to_be_bytes());
}

#[inline(always)]
fn bytes_of(state: State) -> [u8; 32] {
    wide::bytemuck::cast(state.map(u32::to_be))
}

/// Hashes up to [`TILE`] texts. Their blocks are laid out first, so that the processor can work on several at once.
#[inline(always)]
fn hash_tile<'a>(start: State, before: usize, text: impl Fn(usize) -> Padded<'a>, digests: &mut [[u8; 32]]) {
    let (mut blocks, mut states) = ([[[0; WINDOW]; 2]; TILE], [start; TILE]);
    for (row, halves) in blocks.iter_mut().enumerate().take(digests.len()) {
        let (text, length) = (text(row), text(row).bytes().len().min(ONE_BLOCK));
        *halves = [
            text.window(0).covered(length..WINDOW, 0),
            text.window(WINDOW).covered(length.saturating_sub(WINDOW)..WINDOW, 0),
        ];
        end_blocks(halves.as_flattened_mut(), length, before + length);
    }
    for (row, (state, halves)) in states.iter_mut().zip(&blocks).enumerate().take(digests.len()) {
        match text(row).bytes() {
            long if long.len() > ONE_BLOCK => *state = finish(start, before, long),
            _ => compress256(state, halves.as_flattened().as_chunks().0),
        }
    }
    digests.iter_mut().zip(states).for_each(|(digest, state)| *digest = bytes_of(state));
}

fn hex_of(keyed: Option<Keyed>) -> Kernel {
    Kernel::on_each_text(Type::String, move |input| {
        let (texts, mut hex) =
            (PaddedColumn::new(input), Vec::with_capacity(input.len() * HEX_DIGITS + TextBuffer::SPARE));
        for first in (0..input.len()).step_by(TILE) {
            let (text, count) = (|row| texts.get(first + row), TILE.min(input.len() - first));
            let (mut digests, mut inner) = ([[0; 32]; TILE], [[0; 32]; TILE + 1]);
            if let Some(keyed) = &keyed {
                hash_tile(keyed.inner, size_of::<Block>(), text, &mut inner[..count]);
                let inner = |row: usize| Padded::new(inner.as_flattened(), 32 * row..32 * (row + 1));
                hash_tile(keyed.outer, size_of::<Block>(), inner, &mut digests[..count]);
            } else {
                hash_tile(INITIAL, 0, text, &mut digests[..count]);
            }
            print_hex(digests[..count].as_flattened(), &mut hex);
        }
        let spans = (0..input.len()).map(|row| Span::new(row * HEX_DIGITS, (row + 1) * HEX_DIGITS));
        let hex = TextBuffer::new(hex).map_err(|_| Error::failed("a hash is not text"))?;
        Ok(Checked { values: Arc::new(hex.column(spans, input.nulls().cloned())?), faults: Vec::new() })
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, AsArray, StringViewArray};
    use hmac::{Hmac, KeyInit, Mac};
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn every_length_of_text_and_key_hashes_as_the_libraries_do() {
        let letters: String = ('a'..='z').cycle().take(200).collect();
        let texts: ArrayRef = Arc::new(StringViewArray::from_iter_values((0..200).map(|length| &letters[..length])));
        for key in [None, Some(&letters[..1]), Some(&letters[..64]), Some(&letters[..65]), Some(&letters[..130])] {
            let hashes = hash(key).unwrap().apply(&texts).unwrap().values;
            for (length, hash) in hashes.as_string_view().iter().enumerate() {
                let text = &letters[..length];
                let keyed = |key: &str| Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(text);
                let expected = key.map_or_else(|| Sha256::digest(text), |key| keyed(key).finalize().into_bytes());
                assert_eq!(hash.unwrap(), expected.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
            }
        }
    }
}
