//! Tables for the terminal, aligned for Japanese text.

use unicode_width::UnicodeWidthStr;

use crate::terminal::printable;

const WIDEST_CELL: usize = 72;

/// The first `header_rows` rows go above a rule. Columns marked in `right` are aligned to the right.
pub fn render(rows: &[Vec<String>], header_rows: usize, right: &[bool]) -> String {
    let rows: Vec<Vec<String>> =
        rows.iter().map(|row| row.iter().map(|cell| shortened(printable(cell))).collect()).collect();
    let widths: Vec<usize> =
        (0..right.len()).map(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let cell = |((cell, width), right): ((&String, &usize), &bool)| {
            let padding = " ".repeat(width - cell.width());
            if *right { format!("{padding}{cell}") } else { format!("{cell}{padding}") }
        };
        format!("{}\n", row.iter().zip(&widths).zip(right).map(cell).collect::<Vec<_>>().join(" | ").trim_end())
    };
    let rule = format!("{}\n", widths.iter().map(|width| "-".repeat(*width)).collect::<Vec<_>>().join("-+-"));
    rows[..header_rows].iter().map(line).chain([rule]).chain(rows[header_rows..].iter().map(line)).collect()
}

fn shortened(text: String) -> String {
    if text.width() <= WIDEST_CELL {
        return text;
    }
    let ends = text.char_indices().map(|(end, _)| end).take(4 * WIDEST_CELL);
    format!("{}...", &text[..ends.take_while(|end| text[..*end].width() <= WIDEST_CELL - 3).last().unwrap_or(0)])
}
