//! Any column as JSON.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::{DataType, Field, FieldRef};

use crate::cpu::widened;
use crate::kernel::{as_text, map_text, map_text_rows, map_to_text};
use crate::text::{Out, Padded, PaddedBytes, PaddedColumn, Room, Shuffler, WINDOW, Window, set_bits, views_where};
use crate::time::Zone;
use crate::{Checked, Kernel, Reason, Result, Type, cast, types};

/// Each value as JSON: text becomes a JSON string, and lists, structs and maps are nested.
pub fn from_values(input: &Field, zone: &Zone) -> Kernel {
    let (field, zone) = (input.clone(), zone.clone());
    Kernel::new(Type::Json, move |input| convert(&field, input, &zone))
}

fn convert(field: &Field, array: &ArrayRef, zone: &Zone) -> Result<Checked> {
    if types::get_inferred_type(field).is_some() {
        return cast::kernel(field, Type::Json, &cast::Options::in_zone(zone))?.apply(array);
    }

    match array.data_type() {
        DataType::Utf8View if types::is_json(field) => Ok(Checked::clean(array.clone())),
        text if text.is_string() && types::is_json(field) => {
            super::from_text().apply(&arrow::compute::cast(array, &DataType::Utf8View)?)
        }
        DataType::Struct(fields) => {
            let members =
                fields.iter().zip(array.as_struct().columns()).map(|(field, column)| convert(field, column, zone));
            let members: Vec<Checked> = members.collect::<Result<_>>()?;
            let texts: Vec<&StringViewArray> =
                members.iter().map(|member| as_text(&member.values)).collect::<Result<_>>()?;
            let key = |field: &FieldRef| {
                let mut key = Vec::new();
                print_string(field.name(), &mut key);
                key.push(b':');
                PaddedBytes::from(key.as_slice())
            };
            let keys: Vec<PaddedBytes> = fields.iter().map(key).collect();
            map_to_text(array, 64, |row, out| {
                print_joined(b"{}", 0..fields.len(), out, |index, out| {
                    keys[index].get().append_to(out);
                    print_member(&members[index], texts[index], row, out)
                })
            })
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (key_field, value_field) = map.entries_fields();
            let keys = cast::text(key_field, zone)?.apply(map.keys())?.values;
            let values = convert(value_field, map.values(), zone)?;
            let (keys, texts, offsets) = (as_text(&keys)?, as_text(&values.values)?, map.value_offsets());
            map_to_text(array, 64, |row, out| {
                print_joined(b"{}", offsets[row] as usize..offsets[row + 1] as usize, out, |index, out| {
                    print_string(keys.value(index), out);
                    out.push(b':');
                    print_member(&values, texts, index, out)
                })
            })
        }
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => {
            let list =
                arrow::compute::cast(array, &DataType::LargeList(Arc::new(item.as_ref().clone().with_nullable(true))))?;
            let offsets = list.as_list::<i64>().value_offsets();
            let (first, last) = (offsets[0] as usize, offsets[array.len()] as usize);
            let items = convert(item, &list.as_list::<i64>().values().slice(first, last - first), zone)?;
            let texts = as_text(&items.values)?;
            map_to_text(array, 64, |row, out| {
                let range = offsets[row] as usize - first..offsets[row + 1] as usize - first;
                print_joined(b"[]", range, out, |index, out| print_member(&items, texts, index, out))
            })
        }
        DataType::Dictionary(_, values) => {
            convert(&field.clone().with_data_type(values.as_ref().clone()), &arrow::compute::cast(array, values)?, zone)
        }
        DataType::Union(..) | DataType::RunEndEncoded(..) => {
            map_to_text(array, 0, |_, _| Err("its type has no JSON form".into()))
        }
        scalar => {
            let text = cast::text(&field.clone().with_data_type(scalar.clone()), zone)?;
            let spelled = if scalar.is_floating() {
                Kernel::on_text(Type::Json, |input| {
                    // Letters have a bit that digits and signs lack.
                    let are_finite = views_where(input, |start| start >> 32 & 0x4040 != 0).count_set_bits() == 0;
                    if are_finite { Ok(Checked::clean(Arc::new(input.clone()))) } else { map_text(input, print_finite) }
                })
            } else if scalar.is_numeric() || *scalar == DataType::Boolean {
                Kernel::identity(Type::Json)
            } else {
                Kernel::on_text(Type::Json, |input| {
                    let texts = PaddedColumn::new(input);
                    map_text_rows(
                        input,
                        #[inline(always)]
                        |row, out| {
                            print_quoted(texts.get(row), out);
                            Ok(())
                        },
                    )
                })
            };
            text.then(spelled).apply(array)
        }
    }
}

fn print_finite(number: &str, out: &mut Vec<u8>) -> Result<(), Reason> {
    if !number.ends_with(|last: char| last.is_ascii_digit()) {
        return Err("JSON has no NaN or Infinity; cast the column to string".into());
    }
    out.extend_from_slice(number.as_bytes());
    Ok(())
}

fn print_joined(
    [open, close]: &[u8; 2],
    indices: Range<usize>,
    out: &mut Vec<u8>,
    mut print: impl FnMut(usize, &mut Vec<u8>) -> Result<(), Reason>,
) -> Result<(), Reason> {
    out.push(*open);
    for index in indices.clone() {
        if index > indices.start {
            out.push(b',');
        }
        print(index, out)?;
    }
    out.push(*close);
    Ok(())
}

fn print_member(member: &Checked, texts: &StringViewArray, row: usize, out: &mut Vec<u8>) -> Result<(), Reason> {
    if let Ok(index) = member.faults.binary_search_by_key(&row, |fault| fault.row) {
        return Err(member.faults[index].reason.clone());
    }
    out.extend_from_slice(if texts.is_null(row) { b"null" } else { texts.value(row).as_bytes() });
    Ok(())
}

/// Appends `text` as a JSON string.
pub fn print_string(text: &str, out: &mut Vec<u8>) {
    widened(
        #[inline(always)]
        || print_quoted(text.into(), out),
    );
}

#[inline(always)]
fn print_quoted(text: Padded, out: &mut Vec<u8>) {
    out.push(b'"');
    if text.has(needs_escape) {
        print_escaped(text, out)
    } else {
        text.append_to(out)
    }
    out.push(b'"');
}

/// The bytes that a JSON string cannot hold as they are.
#[inline(always)]
pub fn needs_escape(window: Window) -> u32 {
    window.any_of(*b"\"\\") | window.at_most(0x1F)
}

/// Appends what stands between the quotes of a JSON string.
#[inline(always)]
pub fn print_escaped(text: Padded, out: &mut Vec<u8>) {
    let (bytes, mut copied) = (text.bytes(), 0);
    Room::fill(
        out,
        6 * bytes.len(),
        #[inline(always)]
        |room| {
            if !text.has(|window| window.at_most(0x1F)) {
                return Shuffler::default().put_escaped(text, |window| window.any_of(*b"\"\\"), b'\\', room);
            }
            for start in (0..bytes.len()).step_by(WINDOW) {
                for at in set_bits(text.found(start, needs_escape).into()).map(|bit| start + bit) {
                    text.part(copied..at).append_to(room);
                    let hex = |nibble: u8| b"0123456789abcdef"[usize::from(nibble & 15)];
                    match bytes[at] {
                        byte @ b' '.. => room.put(&[b'\\', byte]),
                        b'\n' => room.put(b"\\n"),
                        b'\r' => room.put(b"\\r"),
                        b'\t' => room.put(b"\\t"),
                        byte => room.put(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte)]),
                    }
                    copied = at + 1;
                }
            }
            text.part(copied..bytes.len()).append_to(room);
        },
    );
}
