//! What the text formats share: character encodings, cutting at record ends, and writing pieces of text.

mod batches;
mod encoding;
mod split;
mod write;

pub use batches::{MAX_BAD_ROWS, Remainder, decode_batches};
pub use encoding::{Encoding, TextStream, UNDECODABLE};
pub use split::{Cut, Splitter, TextChunk, count_lines, too_long};
pub use write::{TextFormat, TextLayout};
