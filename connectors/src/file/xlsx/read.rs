//! A sheet is turned into CSV, one record for each of its rows, so that headers and titles follow the same rules.

use std::io::{BufWriter, Write};

use hakobu_sql::error::Doing;
use hakobu_sql::{Error, Result, names};

use super::cells::{Batch, Cells, Position, Value};
use super::strings::SharedStrings;
use super::styles;
use super::workbook::{Sheet, Workbook};
use crate::Context;
use crate::file::storage::InputFile;
use crate::parallel::{self, InOrder};
use crate::spool::{cannot_spill, temporary_file};

/// The text, and the number of columns up to the last one with a value. Empty columns on the left are left out.
/// `names` is how many the pipeline gives for the columns.
pub fn sheet_as_csv(
    file: &InputFile,
    sheet: Option<&str>,
    names: usize,
    context: &Context,
) -> Result<(InputFile, usize)> {
    let unreadable = |error: Error| {
        if file.has_changed() { file.unreadable(error) } else { error.at(format!("cannot read {}", file.name)) }
    };
    let workbook = Workbook::open(file.seekable(context)?).map_err(unreadable)?;
    let sheet = choose_sheet(&workbook.sheets, sheet, file, context)?;
    let (text, width) = convert(&workbook, sheet, names, &file.name, context).map_err(unreadable)?;
    Ok((InputFile::temporary(file.name.clone(), text)?.unpacked(), width as usize))
}

fn convert(
    workbook: &Workbook,
    sheet: &Sheet,
    names: usize,
    file: &str,
    context: &Context,
) -> Result<(std::fs::File, u32)> {
    let (mut batches, mut archive) = (start_reading(workbook, sheet, context)?, workbook.archive.clone());
    let strings = workbook.strings_path.as_ref().map(|path| SharedStrings::read(archive.part(path)?, context));
    let (strings, mut margin) = (strings.transpose()?.unwrap_or_default(), None);
    loop {
        let mut out = BufWriter::with_capacity(64 << 10, temporary_file()?);
        // A byte order mark, so that no cell is taken for one.
        out.write_all("\u{FEFF}".as_bytes()).doing(cannot_spill)?;
        let (mut at, mut width, mut leftmost) = (Position::default(), 0, None);
        for batch in batches {
            let batch = batch?;
            if batch.lacks_results {
                context.note(format!("{file}: some formulas have no stored result, and are read as null. Save the file in Excel to have them worked out"));
            }
            let cells = filled(&batch, &strings)?;
            leftmost = cells.iter().map(|(position, _)| position.column).chain(leftmost).min();
            margin = margin.or(leftmost);
            for (Position { row, column }, text) in cells {
                let column = column.saturating_sub(margin.unwrap_or(0));
                let commas = if row == at.row { column - at.column } else { column };
                let mut put = |byte, count| (0..count).try_for_each(|_| out.write_all(&[byte]));
                put(b'\n', row - at.row).and_then(|()| put(b',', commas)).doing(cannot_spill)?;
                out.write_all(text).doing(cannot_spill)?;
                (at, width) = (Position { row, column }, width.max(column + 1));
            }
        }
        if leftmost == margin {
            if margin > Some(0) && names > width as usize {
                return Err(Error::failed(format!(
                    "`header` has {names} names for {width} columns with values, and there are empty ones on their left. \
                    Name only those with values, so that no name lands on the wrong column"
                )));
            }
            return Ok((out.into_inner().doing(cannot_spill)?, width));
        }
        // A later row starts further left than the first ones.
        (margin, batches) = (leftmost, start_reading(workbook, sheet, context)?);
    }
}

/// On a thread of its own, while this one reads the shared strings.
fn start_reading(workbook: &Workbook, sheet: &Sheet, context: &Context) -> Result<InOrder<Batch>> {
    let (mut archive, styles_path, path) = (workbook.archive.clone(), workbook.styles_path.clone(), sheet.path.clone());
    let counts_from_1904 = workbook.counts_from_1904;
    parallel::pushed(context, move |emit| {
        let styles = styles_path.map(|path| styles::read(archive.part(&path)?)).transpose()?;
        Cells::new(styles.unwrap_or_default(), counts_from_1904).read(archive.part(&path)?, emit)
    })
}

/// The cells that are not empty, each as CSV.
fn filled<'a>(batch: &'a Batch, strings: &'a SharedStrings) -> Result<Vec<(Position, &'a [u8])>> {
    let mut cells = Vec::with_capacity(batch.cells.len());
    for (position, value) in &batch.cells {
        let text = match value {
            Value::Printed(range) => &batch.printed[range.clone()],
            Value::Shared(index) => strings.get(*index).ok_or_else(|| position.fault("its text is missing"))?,
        };
        cells.extend((!text.is_empty()).then_some((*position, text)));
    }
    Ok(cells)
}

fn choose_sheet<'a>(
    sheets: &'a [Sheet],
    wanted: Option<&str>,
    file: &InputFile,
    context: &Context,
) -> Result<&'a Sheet> {
    let Some(wanted) = wanted else {
        let mut visible = sheets.iter().filter(|sheet| sheet.is_visible).peekable();
        let first = visible.next().ok_or_else(|| file.unreadable("it has no visible sheet. Set `sheet`"))?;
        if visible.peek().is_some() {
            let others = names::list(visible.map(|sheet| sheet.name.as_str()));
            context
                .note(format!("{}: read the sheet `{}`, not {others}. Set `sheet` to choose", file.name, first.name));
        }
        return Ok(first);
    };
    let all = sheets.iter().map(|sheet| sheet.name.as_str());
    let index = names::position(wanted, all.clone()).or_else(|| wanted.parse::<usize>().ok()?.checked_sub(1));
    index.and_then(|index| sheets.get(index)).ok_or_else(|| {
        Error::invalid(format!("{} has no sheet `{wanted}`. It has {}", file.name, names::list(all))).about("sheet")
    })
}
