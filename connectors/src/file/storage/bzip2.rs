//! bzip2 on all cores. Its blocks stand alone, so each is given to the library as a stream of its own.

use std::collections::VecDeque;
use std::io::{self, Read};

use ::bzip2::bufread::BzDecoder;
use bytes::Bytes;
use hakobu_sql::{Error, Result};

use super::unpack::damaged;
use crate::{Context, parallel};

/// One of these comes before each block and at the end of a stream, at any bit. A checksum follows it.
const BLOCK_MARK: u64 = 0x3141_5926_5359;
const END_MARK: u64 = 0x1772_4538_5090;
const MARK_BITS: usize = 48;
const CHECKSUM_BITS: usize = 32;
/// 900,000 symbols of 20 bits, and their tables.
const LONGEST_BLOCK_BITS: usize = 19_000_000;
/// A block's own bits may happen to look like a mark.
const MOST_FALSE_MARKS: usize = 8;
const READ_BYTES: u64 = 128 << 10;
/// So much of a block is unpacked at a time. Only long runs of one byte make a block larger, up to 45 MB.
const PIECE_BYTES: u64 = 2 << 20;
/// Fewer stored bytes are not worth starting threads for.
const LEAST_SHARED_BYTES: usize = 4 << 10;

/// The unpacked blocks of any number of streams.
pub struct Bzip2Blocks<R> {
    stored: R,
    /// A failure to read, which is not tried again.
    failure: Option<Error>,
    held: Vec<u8>,
    cursor: Cursor,
    unpacked: VecDeque<Piece>,
    context: Context,
}

#[derive(Clone, Copy, Default)]
struct Cursor {
    /// In what is held.
    bit: usize,
    /// That of the stream, unless it has ended.
    header: Option<[u8; 4]>,
    has_begun: bool,
    /// Of the stream's blocks so far.
    checksum: u32,
    /// Those that the next block is known to have.
    false_marks: usize,
}

type Decoder = BzDecoder<io::Cursor<Vec<u8>>>;

/// Some of a block, and what gives its rest.
struct Piece(Vec<u8>, Option<Decoder>);

impl Piece {
    fn of(mut decoder: Decoder) -> io::Result<Self> {
        let mut bytes = Vec::with_capacity(1 << 20);
        let is_full = decoder.by_ref().take(PIECE_BYTES).read_to_end(&mut bytes)? as u64 == PIECE_BYTES;
        Ok(Self(bytes, is_full.then_some(decoder)))
    }
}

impl<R: Read> Bzip2Blocks<R> {
    pub fn new(stored: R, context: &Context) -> Self {
        let unpacked = VecDeque::new();
        Self { stored, failure: None, held: Vec::new(), cursor: Cursor::default(), unpacked, context: context.clone() }
    }

    /// Whether the file goes as far as `bit`.
    fn reaches(&mut self, bit: usize) -> Result<bool> {
        while 8 * self.held.len() < bit && self.failure.is_none() {
            match self.stored.by_ref().take(READ_BYTES).read_to_end(&mut self.held) {
                Ok(0) => return Ok(false),
                read => self.failure = read.err().map(Error::from),
            }
        }
        self.failure.clone().map_or(Ok(true), Err)
    }

    fn take_bits(&mut self, count: usize) -> Result<u64> {
        let start = self.cursor.bit;
        self.cursor.bit += count;
        if self.reaches(start + count)? { Ok(bits(&self.held, start, count)) } else { Err(damaged("it ends early")) }
    }

    fn next_mark(&mut self, mut from: usize) -> Result<usize> {
        while from < self.cursor.bit + LONGEST_BLOCK_BITS && self.reaches(from + MARK_BITS)? {
            match first_mark(&self.held, from) {
                Some(mark) => return Ok(mark),
                None => from = 8 * self.held.len() + 1 - MARK_BITS,
            }
        }
        Err(damaged("a block has no end"))
    }

    /// The next block, as a stream.
    fn cut(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            if self.cursor.header.is_none() && self.cursor.has_begun && !self.reaches(self.cursor.bit + 1)? {
                return Ok(None);
            }
            let header =
                self.cursor.header.map_or_else(|| self.take_bits(32).map(|bits| (bits as u32).to_be_bytes()), Ok)?;
            let [b'B', b'Z', b'h', b'1'..=b'9'] = header else { return Err(damaged("a header is missing")) };
            let start = self.cursor.bit;
            let (mark, checksum) = (self.take_bits(MARK_BITS)?, self.take_bits(CHECKSUM_BITS)? as u32);
            match mark {
                BLOCK_MARK => {
                    let first = self.next_mark(self.cursor.bit)?;
                    let end = (0..self.cursor.false_marks).try_fold(first, |mark, _| self.next_mark(mark + 1))?;
                    let so_far = self.cursor.checksum.rotate_left(1) ^ checksum;
                    self.cursor =
                        Cursor { bit: end, header: Some(header), has_begun: true, checksum: so_far, false_marks: 0 };
                    return Ok(Some(as_stream(header, &self.held, start..end, checksum)));
                }
                END_MARK if checksum == self.cursor.checksum => {
                    let bit = self.cursor.bit.next_multiple_of(8);
                    self.cursor = Cursor { bit, header: None, checksum: 0, has_begun: true, ..self.cursor };
                }
                _ => return Err(damaged("a mark or checksum is wrong")),
            }
        }
    }

    fn next_piece(&mut self) -> Result<Option<Bytes>> {
        while self.unpacked.is_empty() && self.advance()? {}
        let Some(Piece(bytes, rest)) = self.unpacked.pop_front() else { return Ok(None) };
        if let Some(rest) = rest {
            self.unpacked.push_front(Piece::of(rest).map_err(damaged)?);
        }
        Ok(Some(bytes.into()))
    }

    /// Starts to unpack a block for each thread. False at the end of the file.
    fn advance(&mut self) -> Result<bool> {
        self.held.drain(..self.cursor.bit / 8);
        self.cursor.bit %= 8;
        let (mut starts, mut streams) = (Vec::new(), Vec::new());
        while streams.len() < self.context.threads.max(1) {
            let start = self.cursor;
            match self.cut() {
                Ok(Some(stream)) => streams.push(stream),
                outcome if streams.is_empty() => return outcome.map(|_| false),
                // A fault may come of a false mark, which only unpacking the blocks before it can show.
                _ => {
                    self.cursor = start;
                    break;
                }
            }
            starts.push(start);
        }
        let unpack = |stream: Vec<u8>| Ok(Piece::of(BzDecoder::new(io::Cursor::new(stream))));
        let pieces = match streams.iter().map(Vec::len).sum() {
            ..LEAST_SHARED_BYTES => streams.into_iter().map(unpack).collect(),
            _ => parallel::map(&self.context, streams.len(), streams, unpack),
        };
        for (piece, start) in pieces?.into_iter().zip(starts) {
            match piece {
                Ok(piece) => self.unpacked.push_back(piece),
                Err(error) if start.false_marks == MOST_FALSE_MARKS => return Err(damaged(error)),
                Err(_) => {
                    self.cursor = Cursor { false_marks: start.false_marks + 1, ..start };
                    break;
                }
            }
        }
        Ok(true)
    }
}

impl<R: Read> Iterator for Bzip2Blocks<R> {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        self.next_piece().transpose()
    }
}

/// Up to 56 bits, with zeros past the end.
fn bits(bytes: &[u8], start: usize, count: usize) -> u64 {
    let word = std::array::from_fn(|at| bytes.get(start / 8 + at).copied().unwrap_or(0));
    u64::from_be_bytes(word) << (start % 8) >> (64 - count)
}

fn first_mark(bytes: &[u8], from: usize) -> Option<usize> {
    // The second and third byte that a mark lies in, for each bit at which it may start.
    let pairs: [u16; 16] = std::array::from_fn(|at| ([BLOCK_MARK, END_MARK][at / 8] >> (24 + at % 8)) as u16);
    let is_near = |near: &[u8]| pairs.contains(&u16::from_be_bytes([near[1], near[2]]));
    let nearby = bytes.windows(3).enumerate().skip(from / 8).filter(|(_, near)| is_near(near));
    nearby.flat_map(|(byte, _)| 8 * byte..8 * byte + 8).find(|bit| {
        (from..=8 * bytes.len() - MARK_BITS).contains(bit)
            && matches!(bits(bytes, *bit, MARK_BITS), BLOCK_MARK | END_MARK)
    })
}

/// A mark follows `block` in `bytes`. The checksum of a stream with one block is that block's.
fn as_stream(header: [u8; 4], bytes: &[u8], block: std::ops::Range<usize>, checksum: u32) -> Vec<u8> {
    let (mut stream, left) = (header.to_vec(), block.len() % 8);
    let whole = bytes[block.start / 8..].windows(2).take(block.len() / 8);
    stream.extend(whole.map(|pair| (u16::from_be_bytes([pair[0], pair[1]]) >> (8 - block.start % 8)) as u8));
    let last = u128::from(bits(bytes, block.end - left, 8) >> (8 - left));
    let ending = (last << MARK_BITS | u128::from(END_MARK)) << CHECKSUM_BITS | u128::from(checksum);
    stream.extend((ending << (128 - CHECKSUM_BITS - MARK_BITS - left)).to_be_bytes());
    stream
}

#[cfg(test)]
mod tests {
    use ::bzip2::Compression;
    use ::bzip2::read::{BzEncoder, MultiBzDecoder};
    use proptest::prelude::*;

    use super::*;

    fn packed(bytes: &[u8]) -> Vec<u8> {
        let mut packed = Vec::new();
        BzEncoder::new(bytes, Compression::fast()).read_to_end(&mut packed).unwrap();
        packed
    }

    fn unpacked(packed: &[u8], threads: usize) -> Option<Vec<u8>> {
        let blocks = Bzip2Blocks::new(packed, &Context { threads, ..Context::default() });
        blocks.collect::<Result<Vec<_>>>().ok().map(|blocks| blocks.concat())
    }

    #[test]
    fn a_block_of_long_runs_comes_in_pieces() {
        let text =
            [vec![b' '; 5_000_000], (0..300_000u32).map(|number| (number % 251 * (number % 97)) as u8).collect()]
                .concat();
        let pieces: Vec<Bytes> =
            Bzip2Blocks::new(&packed(&text)[..], &Context::default()).map(Result::unwrap).collect();
        assert!(pieces.iter().all(|piece| piece.len() as u64 <= PIECE_BYTES) && pieces.concat() == text);
    }

    #[test]
    fn blocks_whose_own_bits_look_like_marks_are_unpacked() {
        // A block lists the bytes that it has, a bit for each.
        for mark in [BLOCK_MARK, END_MARK] {
            let alphabet: Vec<u8> = (0..96).filter(|byte| mark >> (47 - byte % 48) & 1 == 1).collect();
            let text: Vec<u8> = alphabet.iter().copied().cycle().take(250_000).collect();
            let packed = packed(&text);
            assert!(first_mark(&packed, 33).is_some_and(|bit| bit < 200));
            (1..4).for_each(|threads| assert!(unpacked(&packed, threads).unwrap() == text));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whole_and_damaged_streams_fare_as_with_the_library(
            texts in prop::collection::vec("[a-d,\n]{0,40}", 1..5),
            flipped in prop::option::of(any::<prop::sample::Index>()),
            cut in prop::option::weighted(0.2, any::<prop::sample::Index>()),
            threads in 1usize..4,
        ) {
            let mut file: Vec<u8> = texts.iter().flat_map(|text| packed(text.as_bytes())).collect();
            if let Some(bit) = flipped.map(|bit| bit.index(8 * file.len())) {
                file[bit / 8] ^= 1 << (bit % 8);
            }
            file.truncate(cut.map_or(usize::MAX, |cut| cut.index(file.len())));
            let mut expected = Vec::new();
            let expected = MultiBzDecoder::new(&file[..]).read_to_end(&mut expected).ok().map(|_| expected);
            prop_assert_eq!(unpacked(&file, threads), expected);
        }
    }
}
