//! Packing a page, in the way that suits its text.

use bytes::Bytes;

use super::super::bits::put_varint;
use super::LONGEST_IN_TAG;
#[cfg(target_arch = "x86_64")]
use super::lanes::{Lanes, can_pack};

/// Spare bytes before a text, so that one which is kept as it is need not be copied. They take its length, twice.
pub const HEAD_ROOM: usize = 2 * LITERAL_HEAD;
/// How much of a text is packed on trial.
const TRIAL_BYTES: usize = 2048;
/// Longer values repeat what lies far back, which the search in lanes finds less often.
#[cfg(target_arch = "x86_64")]
const LONGEST_SHORT_VALUE: usize = 64;

/// What is known of a text.
#[derive(Clone, Copy)]
pub struct Shape {
    pub values: usize,
    /// So many at its start are packed bits, where a search would find little.
    pub dense_bytes: usize,
}

/// What is kept between pages, to spare the allocations.
pub struct Packer {
    library: snap::raw::Encoder,
    room: Vec<u8>,
    #[cfg(target_arch = "x86_64")]
    lanes: Option<Box<Lanes<4096>>>,
    #[cfg(target_arch = "x86_64")]
    prose_lanes: Option<Box<Lanes<8192>>>,
}

impl Default for Packer {
    fn default() -> Self {
        Self {
            library: snap::raw::Encoder::new(),
            room: Vec::new(),
            #[cfg(target_arch = "x86_64")]
            lanes: None,
            #[cfg(target_arch = "x86_64")]
            prose_lanes: None,
        }
    }
}

impl Packer {
    /// `body` is [`HEAD_ROOM`] and then a text under 2 GiB.
    pub fn pack(&mut self, mut body: Vec<u8>, shape: Shape) -> std::io::Result<Bytes> {
        let (text, mut out) = (&body[HEAD_ROOM..], Vec::new());
        put_varint(text.len() as u64, &mut out);
        if !self.hardly_shrinks(text)? {
            return self.shrink(text, shape, out).map(Bytes::from);
        }
        let (head, size) = literal_head(text.len());
        out.extend_from_slice(&head[..size]);
        let start = HEAD_ROOM - out.len();
        body[start..HEAD_ROOM].copy_from_slice(&out);
        body.shrink_to_fit();
        Ok(Bytes::from(body).slice(start..))
    }

    /// `out` has the text's length.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused))]
    fn shrink(&mut self, text: &[u8], shape: Shape, mut out: Vec<u8>) -> std::io::Result<Vec<u8>> {
        // A lane with no repeats would take far more steps than the others, and most of them alone.
        #[cfg(target_arch = "x86_64")]
        if let Some((dense, rest)) = text.split_at_checked(shape.dense_bytes).filter(|(_, rest)| can_pack(rest)) {
            let has_short_values = text.len() <= shape.values * LONGEST_SHORT_VALUE;
            // Prose has only short repeats. The library is better at long ones, and quick with them.
            if has_short_values || self.share(text, 8 * TRIAL_BYTES)? > Some(45) {
                if !dense.is_empty() {
                    append_literal(dense, &mut out);
                }
                if has_short_values {
                    self.lanes.get_or_insert_default().pack(rest, &mut out);
                } else {
                    self.prose_lanes.get_or_insert_default().pack(rest, &mut out);
                }
                return Ok(out);
            }
        }
        self.by_library(text).map(<[u8]>::to_vec)
    }

    /// Hashes, digits and packed numbers hardly shrink, and they are what takes snappy longest.
    /// A short trial makes too little of prose, so a doubtful one is followed by a longer.
    fn hardly_shrinks(&mut self, text: &[u8]) -> std::io::Result<bool> {
        let first = self.share(text, TRIAL_BYTES)?;
        Ok(first > Some(80) || first > Some(70) && self.share(text, 4 * TRIAL_BYTES)? > Some(70))
    }

    /// The percentage that is left of so many `bytes` from the middle. `None` if they are too much of the text for a trial.
    fn share(&mut self, text: &[u8], bytes: usize) -> std::io::Result<Option<usize>> {
        let trial = (text.len() > 4 * bytes).then(|| &text[text.len() / 2..][..bytes]);
        trial.map(|trial| Ok(100 * self.by_library(trial)?.len() / bytes)).transpose()
    }

    fn by_library(&mut self, text: &[u8]) -> std::io::Result<&[u8]> {
        self.room.resize(self.room.len().max(snap::raw::max_compress_len(text.len())), 0);
        let length = self.library.compress(text, &mut self.room)?;
        Ok(&self.room[..length])
    }
}

pub(super) const LITERAL_HEAD: usize = 5;

/// What stands before `length` bytes that are kept as they are, and its size. `length` is not zero.
pub(super) fn literal_head(length: usize) -> ([u8; LITERAL_HEAD], usize) {
    const WITH_FOUR_BYTE_LENGTH: u8 = 63 << 2;
    let [a, b, c, d] = (length as u32 - 1).to_le_bytes();
    if length <= LONGEST_IN_TAG {
        ([a << 2, 0, 0, 0, 0], 1)
    } else {
        ([WITH_FOUR_BYTE_LENGTH, a, b, c, d], LITERAL_HEAD)
    }
}

pub(super) fn append_literal(bytes: &[u8], out: &mut Vec<u8>) {
    let (head, size) = literal_head(bytes.len());
    out.extend_from_slice(&head[..size]);
    out.extend_from_slice(bytes);
}
