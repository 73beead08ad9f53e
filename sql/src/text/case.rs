//! Upper and lower case, by Unicode's rules.

use super::{Out, PaddedColumn, WINDOW, Window};
use crate::kernel::map_text_rows;
use crate::{Kernel, Type};

pub fn upper() -> Kernel {
    recase(u8::to_ascii_uppercase, str::to_uppercase)
}

pub fn lower() -> Kernel {
    recase(u8::to_ascii_lowercase, str::to_lowercase)
}

fn recase(ascii: impl Fn(&u8) -> u8 + Send + Sync + 'static, any: fn(&str) -> String) -> Kernel {
    Kernel::on_each_text(Type::String, move |input| {
        let texts = PaddedColumn::new(input);
        map_text_rows(
            input,
            #[inline(always)]
            |row, out| {
                let (text, length) = (texts.get(row), texts.get(row).bytes().len());
                if text.has(Window::not_ascii) {
                    out.put(any(input.value(row)).as_bytes());
                    return Ok(());
                }
                for start in (0..length).step_by(WINDOW) {
                    let mut bytes = text.window(start).bytes();
                    bytes.iter_mut().for_each(|byte| *byte = ascii(byte));
                    out.put_start(&bytes, WINDOW.min(length - start));
                }
                Ok(())
            },
        )
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, AsArray, StringViewArray};
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn case_changes_as_in_the_standard_library(text in "[@-{]{0,70}[ßΣａ]?") {
            let input: ArrayRef = Arc::new(StringViewArray::from(vec![text.as_str()]));
            let given = [super::upper(), super::lower()].map(|kernel| kernel.apply(&input).unwrap().values.as_string_view().value(0).to_owned());
            prop_assert_eq!(given, [text.to_uppercase(), text.to_lowercase()]);
        }
    }
}
