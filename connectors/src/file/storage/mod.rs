//! Where files are: finding them, reading them, and staging them so that they appear whole or not at all.

mod bucket;
mod bzip2;
mod credentials;
mod direct;
mod http;
mod idle_timeout;
mod input;
mod local;
mod location;
mod prompt;
mod section;
mod select;
mod unpack;
mod upload;

use std::io::{Seek, Write};

use hakobu_sql::Result;
use hakobu_sql::error::Doing;

pub use bucket::Bucket;
pub use direct::DurableFile;
pub use input::{Blob, InputFile, Stream, is_same_content};
pub use local::{LocalOutput, MadeFolders, check_writable, sync_folder};
pub use location::Location;
pub use section::Section;
pub use select::{NULL_PARTITION, Selection};
pub use upload::Uploads;

use crate::spool::{cannot_spill, temporary_file};
use crate::{Context, parallel};

/// A file being written, which no reader can see yet. Dropping it removes what was written.
pub trait Output: Write + Send {
    /// Makes the bytes durable.
    fn finish(self: Box<Self>) -> Result<Box<dyn Staged>>;
}

/// A complete file that is not visible yet. Dropping it removes it.
pub trait Staged: Send {
    fn publish(self: Box<Self>) -> Result<()>;
}

/// The output of a dry run.
impl Output for std::io::Sink {
    fn finish(self: Box<Self>) -> Result<Box<dyn Staged>> {
        Ok(self)
    }
}

impl Staged for std::io::Sink {
    fn publish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// A temporary file, which its owner goes on to read.
impl Output for std::io::BufWriter<std::fs::File> {
    fn finish(mut self: Box<Self>) -> Result<Box<dyn Staged>> {
        self.flush().doing(cannot_spill)?;
        Ok(Box::new(std::io::sink()))
    }
}

/// Output for a pipe or a device, which cannot take anything back: it is held until the run has succeeded.
pub struct HeldBack {
    held: std::fs::File,
    target: Box<dyn Write + Send>,
    context: Context,
}

impl HeldBack {
    pub fn new(target: impl Write + Send + 'static, context: &Context) -> Result<Self> {
        Ok(Self { held: temporary_file()?, target: Box::new(target), context: context.clone() })
    }
}

impl Write for HeldBack {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        Ok(self.held.write(bytes).doing(cannot_spill)?)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Output for HeldBack {
    fn finish(self: Box<Self>) -> Result<Box<dyn Staged>> {
        Ok(self)
    }
}

impl Staged for HeldBack {
    /// On a thread of its own, so that a full pipe cannot keep the run from stopping.
    fn publish(self: Box<Self>) -> Result<()> {
        let Self { mut held, mut target, context } = *self;
        held.rewind().doing(cannot_spill)?;
        let mut held = std::io::BufReader::with_capacity(1 << 20, held);
        let copying = parallel::pushed(&context, move |_| {
            std::io::copy(&mut held, &mut target).and_then(|_| target.flush()).doing(|| "cannot write the output")
        });
        copying?.collect()
    }
}
