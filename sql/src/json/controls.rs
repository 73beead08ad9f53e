//! Line breaks and tabs inside JSON, as a pattern should see them. After `\n`, the `n` would hide the start of a word.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::Field;

use super::print_escaped;
use super::scan::{CODED_BYTES, coded, unescaped};
use crate::kernel::{as_text, map_text_rows};
use crate::time::Zone;
use crate::{Checked, Kernel, Result, Type, cast, types};

/// Gives, for any column, a kernel that runs what `compile` makes of `pattern` on its text. All columns of plain text share one.
pub fn rewriting(
    zone: &Zone,
    pattern: &str,
    compile: impl Fn(&str) -> Result<Kernel>,
) -> Result<impl Fn(&Field) -> Result<Kernel>> {
    let as_written = compile(pattern)?;
    Ok(move |input: &Field| {
        let (text, is_json) = (cast::text(input, zone)?, types::is_json(input));
        if !is_json && !input.data_type().is_nested() {
            return Ok(text.then(as_written.clone()));
        }
        // JSON looks like one line, so `.*` must not stop short.
        Ok(in_documents(text, is_json, compile(&format!("(?s){pattern}"))?))
    })
}

/// In an object or an array `rewrite` meets control characters, which are escaped again after it.
fn in_documents(text: Kernel, is_json: bool, rewrite: Kernel) -> Kernel {
    let rewrite_documents = move |input: &ArrayRef| {
        let json = is_json.then(|| as_text(input)).transpose()?;
        // A JSON string has become its own text already.
        let is_document = move |row: usize| json.is_none_or(|json| !json.value(row).starts_with('"'));
        let mut faults = Vec::new();
        let mut values = |checked: Checked| {
            faults.extend(checked.faults);
            checked.values
        };
        let texts = values(text.apply(input)?);
        let texts = respell(&texts, is_document, |byte| byte == b'\\', print_with_controls)?;
        let texts = values(rewrite.apply(&texts)?);
        faults.sort_by_key(|fault| fault.row);
        Ok(Checked { values: respell(&texts, is_document, |byte| byte < b' ', print_without_controls)?, faults })
    };
    Kernel::new(Type::String, rewrite_documents)
}

fn respell(
    column: &ArrayRef,
    is_document: impl Fn(usize) -> bool,
    is_concerned: impl Fn(u8) -> bool,
    print: fn(&str, &mut Vec<u8>),
) -> Result<ArrayRef> {
    let texts = as_text(column)?;
    let changes = |row| is_document(row) && texts.value(row).bytes().fold(false, |any, byte| any | is_concerned(byte));
    if !(0..texts.len()).any(changes) {
        return Ok(column.clone());
    }
    map_text_rows(texts, |row, out| {
        let text = texts.value(row);
        if changes(row) {
            print(text, out)
        } else {
            out.extend_from_slice(text.as_bytes())
        }
        Ok(())
    })
    .map(|checked| checked.values)
}

fn print_with_controls(json: &str, out: &mut Vec<u8>) {
    let mut rest = json.as_bytes();
    while !rest.is_empty() {
        let (control, length) = match rest {
            [b'\\', b'b', ..] => (Some(0x08), 2),
            [b'\\', b'f', ..] => (Some(0x0C), 2),
            [b'\\', b'u', ..] => coded(rest).map_or((None, 2), |code| (u8::try_from(code).ok(), CODED_BYTES)),
            [b'\\', letter, ..] => (unescaped(*letter), 2),
            _ => (None, 1),
        };
        match control.filter(|control| *control < b' ') {
            Some(control) => out.push(control),
            None => out.extend_from_slice(&rest[..length]),
        }
        rest = &rest[length..];
    }
}

fn print_without_controls(text: &str, out: &mut Vec<u8>) {
    for (at, byte) in text.bytes().enumerate() {
        if byte < b' ' { print_escaped(text[at..=at].into(), out) } else { out.push(byte) }
    }
}
