//! Unicode NFKC.
//!
//! Most characters of Latin and Japanese text become the same whatever is around them. What the library makes of
//! each is remembered, and it is given only the stretches whose characters may join.

use std::cell::RefCell;

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

use super::{Out, PaddedColumn, Window};
use crate::kernel::map_text_rows;
use crate::{Kernel, Type};

/// What one character becomes by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Normal {
    bytes: [u8; 3],
    /// Or one of the two constants below.
    length: u8,
}

const UNKNOWN: u8 = 0;
/// It may join the character before it, or become more than three bytes.
const FOR_THE_LIBRARY: u8 = u8::MAX;

thread_local! {
    /// By character, in the basic plane.
    static KNOWN: RefCell<Vec<Normal>> = RefCell::new(vec![Normal { bytes: [0; 3], length: UNKNOWN }; 1 << 16]);
}

pub fn normalize() -> Kernel {
    Kernel::on_each_text(Type::String, move |input| {
        let (texts, mut room) = (PaddedColumn::new(input), String::new());
        KNOWN.with_borrow_mut(|known| {
            map_text_rows(
                input,
                #[inline(always)]
                |row, out| {
                    match texts.get(row) {
                        ascii if !ascii.has(Window::not_ascii) => ascii.append_to(out),
                        _ => put_normal(input.value(row), known, &mut room, out),
                    }
                    Ok(())
                },
            )
        })
    })
}

/// Whether nothing that comes before can join it: Latin, punctuation, symbols, kana and kanji, without their marks.
fn starts_afresh(character: char) -> bool {
    matches!(u32::from(character), ..0x300 | 0x2000..0x20D0 | 0x2100..0x2C00 | 0x3000..0x302A | 0x3030..0x3099 | 0x309B..0xA000)
}

#[cold]
fn look_up(character: char) -> Normal {
    let alone = || std::iter::once(character);
    let normal: String = ComposingNormalizerBorrowed::new_nfkc().normalize_iter(alone()).collect();
    let mut found = Normal { bytes: [0; 3], length: FOR_THE_LIBRARY };
    if normal.len() <= 3
        && DecomposingNormalizerBorrowed::new_nfkd().normalize_iter(alone()).next().is_some_and(starts_afresh)
    {
        found.bytes[..normal.len()].copy_from_slice(normal.as_bytes());
        found.length = normal.len() as u8;
    }
    found
}

#[inline(always)]
fn put_normal(text: &str, known: &mut [Normal], room: &mut String, out: &mut Vec<u8>) {
    let mut normal_of = |character: char| {
        let normal = known.get_mut(character as usize)?;
        if normal.length == UNKNOWN {
            *normal = look_up(character);
        }
        Some(*normal).filter(|normal| normal.length != FOR_THE_LIBRARY)
    };
    // Where the last character starts in the text, and in the output.
    let (mut characters, mut last) = (text.char_indices(), (0, out.len()));
    while let Some((at, character)) = characters.next() {
        if let Some(Normal { bytes: [a, b, c], length }) = normal_of(character) {
            last = (at, out.len());
            out.put_start(&[a, b, c, length], length.into());
            continue;
        }
        while characters.clone().next().is_some_and(|(_, next)| normal_of(next).is_none()) {
            characters.next();
        }
        room.clear();
        // Writing to a `String` cannot fail.
        let _ = ComposingNormalizerBorrowed::new_nfkc().normalize_to(&text[last.0..characters.offset()], room);
        out.truncate(last.1);
        out.put(room.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{AsArray, StringViewArray};
    use icu_normalizer::properties::{CanonicalCombiningClassMapBorrowed, CanonicalDecompositionBorrowed, Decomposed};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_starts_afresh_is_no_mark_and_completes_no_character() {
        let (classes, parts) = (CanonicalCombiningClassMapBorrowed::new(), CanonicalDecompositionBorrowed::new());
        for character in '\0'..=char::MAX {
            assert!(!starts_afresh(character) || classes.get_u8(character) == 0, "{character:?}");
            if let Decomposed::Expansion(_, second) = parts.decompose(character) {
                assert!(!starts_afresh(second), "{character:?}");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn it_is_what_the_library_gives(texts in prop::collection::vec(r"([aeｶﾊｳかはﾞﾟ゛Ａ①㈱é\u3099\u0301\u0323\u1100\u1161\u11a8가𠮷]|[\u0080-\uffff]){0,8}", 30)) {
            let normal = normalize().apply(&(Arc::new(StringViewArray::from_iter_values(&texts)) as _)).unwrap().values;
            for (text, normal) in texts.iter().zip(normal.as_string_view()) {
                prop_assert_eq!(normal.unwrap(), ComposingNormalizerBorrowed::new_nfkc().normalize(text));
            }
        }
    }
}
