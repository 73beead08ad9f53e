//! From valid JSON to the text of a cell.

use jiter::Jiter;

use super::print_string;
use super::scan::{CODED_BYTES, Scanned, coded, escaped_bytes, invalid, unescaped};
use crate::cpu::widened;
use crate::text::{Out, Padded, Room, Shuffler, WINDOW, set_bits};

#[inline(always)]
pub fn has_spaces(json: Padded) -> bool {
    json.has(|window| window.at_most(b' '))
}

#[inline(always)]
pub fn has_escapes(json: Padded) -> bool {
    json.has(|window| window.any_of(*b"\\"))
}

/// Appends valid JSON without the spaces between its tokens.
#[inline(always)]
pub fn print_compact<'a>(json: impl Into<Padded<'a>>, out: &mut Vec<u8>) {
    let json = json.into();
    if !has_spaces(json) {
        return json.append_to(out);
    }
    let mut is_in_string = string_tracker();
    out.extend(json.bytes().iter().filter(|&&byte| is_in_string(byte.into()) || byte > b' '));
}

/// Given each character of valid JSON in turn, it tells whether a string is open after it.
pub fn string_tracker() -> impl FnMut(char) -> bool {
    let (mut is_open, mut is_escaped) = (false, false);
    move |character| {
        is_open ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_open
    }
}

/// Appends a valid JSON string's own text, or any other value as compact JSON with no more escapes than it needs.
#[inline(always)]
pub fn print_text<'a>(json: impl Into<Padded<'a>>, out: &mut Vec<u8>) -> Scanned<()> {
    let json = json.into();
    match json.bytes() {
        [b'"', inside @ .., b'"'] if !has_escapes(json) => json.part(1..1 + inside.len()).append_to(out),
        quoted @ [b'"', inside @ .., _] => {
            let start = out.len();
            if print_unescaped(json.part(1..1 + inside.len()), out).is_none() {
                out.truncate(start);
                out.extend_from_slice(Jiter::new(quoted).next_str().map_err(invalid)?.as_bytes());
            }
        }
        _ if has_escapes(json) => print_respelled(json.bytes(), out)?,
        _ => print_compact(json, out),
    }
    Ok(())
}

/// Many programs write `山` as `\u5c71`, which a mask or a filter would not recognize.
fn print_respelled(mut json: &[u8], out: &mut Vec<u8>) -> Scanned<()> {
    while let Some(start) = json.iter().position(|byte| *byte == b'"') {
        print_compact(&json[..start], out);
        let mut strings = Jiter::new(&json[start..]);
        print_string(strings.next_str().map_err(invalid)?, out);
        json = &json[start + strings.current_index()..];
    }
    print_compact(json, out);
    Ok(())
}

/// Appends the inside of a valid string whose escapes only drop their backslash, as in JSON within JSON.
#[inline(always)]
fn print_without_backslashes(inside: Padded, out: &mut Vec<u8>) -> Option<()> {
    let (shuffler, mut escaped, mut others) = (Shuffler::default(), 0, 0);
    Room::fill(
        out,
        inside.bytes().len(),
        #[inline(always)]
        |room| {
            for start in (0..inside.bytes().len()).step_by(WINDOW) {
                let (backslashes, within) =
                    (inside.found(start, |window| window.any_of(*b"\\")), inside.found(start, |_| u32::MAX));
                escaped = escaped_bytes(backslashes, escaped >> WINDOW != 0);
                others |= escaped as u32 & !inside.window(start).any_of(*b"\"\\/");
                shuffler.put_without(inside.window(start), backslashes & !escaped as u32 | !within, room);
            }
        },
    );
    (others == 0).then_some(())
}

/// Appends the inside of a valid string. `None` at an escape that is left to the library.
#[inline]
fn print_unescaped(inside: Padded, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    if coded(inside.bytes()).is_none()
        && widened(
            #[inline(always)]
            || print_without_backslashes(inside, out),
        )
        .is_some()
    {
        return Some(());
    }
    out.truncate(start);
    let (bytes, mut copied, mut outcome) = (inside.bytes(), 0, Some(()));
    Room::fill(out, bytes.len(), |room| {
        for start in (0..bytes.len()).step_by(WINDOW) {
            for at in set_bits(inside.found(start, |window| window.any_of(*b"\\")).into()).map(|bit| start + bit) {
                if at >= copied {
                    inside.part(copied..at).append_to(room);
                    if let Some(character) = coded(&bytes[at..]) {
                        let mut encoded = [0; 4];
                        let length = character.encode_utf8(&mut encoded).len();
                        room.put_start(&encoded, length);
                        copied = at + CODED_BYTES;
                    } else {
                        let Some(byte) = bytes.get(at + 1).copied().and_then(unescaped) else { return outcome = None };
                        room.put(&[byte]);
                        copied = at + 2;
                    }
                }
            }
        }
        inside.part(copied..bytes.len()).append_to(room);
    });
    outcome
}
