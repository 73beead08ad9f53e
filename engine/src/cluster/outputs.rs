//! What a program printed for each part of the input, as one output.

use std::fs::File;
use std::io::{BufWriter, Write};

use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use hakobu_connectors::file::Format;
use hakobu_connectors::spool::{cannot_spill, temporary_file};
use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result};

pub fn join_outputs(parts: impl Iterator<Item = Result<Vec<u8>>>, format: Format) -> Result<File> {
    let (file, parts) = (temporary_file()?, parts.filter(|part| !part.as_ref().is_ok_and(Vec::is_empty)));
    let mut output = BufWriter::new(file.try_clone()?);
    if format == Format::Arrow {
        join_streams(parts, &mut output)?;
    } else {
        for part in parts {
            let part = part?;
            let ending: &[u8] = if part.ends_with(b"\n") { b"" } else { b"\n" };
            output.write_all(&part).and_then(|()| output.write_all(ending)).doing(cannot_spill)?;
        }
    }
    output.flush().doing(cannot_spill)?;
    Ok(file)
}

fn join_streams(parts: impl Iterator<Item = Result<Vec<u8>>>, output: &mut impl Write) -> Result<()> {
    let unreadable = |error| Error::failed("the program's output is not a whole Arrow stream").with_data(error);
    let mut readers = parts.map(|part| StreamReader::try_new(std::io::Cursor::new(part?), None).map_err(unreadable));
    let Some(first) = readers.next().transpose()? else { return Ok(()) };
    let schema = first.schema();
    let mut writer = StreamWriter::try_new(output, &schema)?;
    for reader in std::iter::once(Ok(first)).chain(readers) {
        let reader = reader?;
        if reader.schema().fields() != schema.fields() {
            return Err(Error::failed(
                "the program gave other columns for one part of the input than for another. Give it a fixed schema, or take `per_split` out",
            ));
        }
        for batch in reader {
            writer.write(&batch.map_err(unreadable)?).doing(cannot_spill)?;
        }
    }
    writer.finish().doing(cannot_spill)
}
