//! Arrow IPC. Both the file form and the stream form.

mod blank;
mod messages;
mod read;
mod write;

pub use self::read::IpcTable;
pub use self::write::IpcFormat;
