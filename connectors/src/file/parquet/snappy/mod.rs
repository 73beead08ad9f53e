//! Snappy with AVX2.
//!
//! In the usual code each step waits for the one before and is often mispredicted, so the processor mostly idles.
//! Here the steps have no branches and wait for little. The `snap` crate does what this does not suit,
//! and is the reference in the tests.

#[cfg(target_arch = "x86_64")]
mod lanes;
mod pack;
#[cfg(target_arch = "x86_64")]
mod survey;
#[cfg(target_arch = "x86_64")]
mod unpacking;

#[cfg(test)]
mod tests;

use bytes::Bytes;
pub use pack::{HEAD_ROOM, Packer, Shape};

/// Three bytes stand for 64 at most.
const MOST_GROWTH: usize = 22;
/// Longer literals give their length in the bytes that follow.
const LONGEST_IN_TAG: usize = 60;

/// `None` if it is damaged. The first `plain` bytes of `stored` are not packed, and are kept as they are.
pub fn unpack(stored: &Bytes, plain: usize) -> Option<Bytes> {
    let (head, block) = stored.split_at_checked(plain)?;
    let size = snap::raw::decompress_len(block).ok().filter(|size| *size <= MOST_GROWTH * block.len())?;
    // Plain numbers are a page's last bytes, and with its end aligned they can stay where they are.
    let padding = (plain + size).wrapping_neg() % align_of::<u64>();
    Some(Bytes::from(unpack_after(&[&[0; 8][..padding], head].concat(), block, size)?).slice(padding..))
}

fn unpack_after(head: &[u8], block: &[u8], size: usize) -> Option<Vec<u8>> {
    #[cfg(target_arch = "x86_64")]
    if hakobu_sql::cpu::has_avx2() {
        // SAFETY: the processor has AVX2 and its companions.
        return unsafe { unpacking::Unpacking::new(head, block, size).finish() };
    }
    let mut out = [head, &vec![0; size]].concat();
    (block.is_empty() || snap::raw::Decoder::new().decompress(block, &mut out[head.len()..]).is_ok()).then_some(out)
}
