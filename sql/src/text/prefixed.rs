//! Views of texts that each follow their length, as in a plain Parquet page.

use std::hint::cold_path;

use wide::bytemuck::{cast, pod_read_unaligned};
use wide::u32x4;

use super::buffer::view_masks;

/// The bytes of a length.
pub const PREFIX: usize = size_of::<u32>();
const VIEW: usize = size_of::<u128>();

/// Appends a view of each of the first `count` texts of `page`, which will be the column's buffer of this number.
/// Tells how many bytes they take. If they are cut off or not UTF-8, it appends nothing.
pub fn view_prefixed(page: &[u8], count: usize, buffer: u32, views: &mut Vec<u128>) -> Option<usize> {
    const NOT_ASCII: u32 = 0x8080_8080;
    let check = |start: usize, end: usize| simdutf8::basic::from_utf8(page.get(start..end)?).ok();
    let (mut at, mut checked, mut room) = (0, 0, [0; VIEW]);
    views.reserve(count);
    for slot in &mut views.spare_capacity_mut()[..count] {
        // A view starts just as a text does here.
        let head = if at < page.len().saturating_sub(VIEW) {
            &page[at..][..VIEW]
        } else {
            cold_path();
            let rest = page.get(at..)?;
            room[..rest.len()].copy_from_slice(rest);
            &room
        };
        let (length, start) = (u32::from_le_bytes(*head.first_chunk()?), at + PREFIX);
        // Other lengths read as ASCII, so the texts around them are checked in one go.
        if length & NOT_ASCII != 0 {
            cold_path();
            check(checked, at)?;
            checked = start;
        }
        let [text_bytes, other_bytes] = view_masks(length as usize);
        let own = pod_read_unaligned::<u32x4>(head) & (text_bytes | u32x4::from_array([u32::MAX, 0, 0, 0]));
        slot.write(cast(own | u32x4::from_array([0, 0, buffer, start as u32]) & other_bytes));
        at = start + length as usize;
    }
    check(checked, at).filter(|_| at <= i32::MAX as usize)?;
    // SAFETY: so many have just been written. `Vec::extend` would keep `at` in memory.
    unsafe { views.set_len(views.len() + count) };
    Some(at)
}

#[cfg(test)]
mod tests {
    use arrow::array::StringViewArray;
    use arrow::buffer::Buffer;
    use proptest::prelude::*;

    use super::*;

    fn one_by_one(mut page: &[u8], count: usize) -> Option<Vec<&str>> {
        let next = |_| {
            let (length, rest) = page.split_first_chunk()?;
            let (text, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            page = rest;
            str::from_utf8(text).ok()
        };
        (0..count).map(next).collect()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn views_are_valid_arrow_or_refused(
            texts in prop::collection::vec(prop_oneof!["[a-cあ𠮷]{0,9}", "[aあ]{40,140}"], 0..9),
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..2),
            (missing, cut) in prop_oneof![3 => Just((0, 0)), 1 => (0usize..2, 0usize..5)],
        ) {
            let prefixed = |text: &String| [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
            let mut page: Vec<u8> = texts.iter().flat_map(prefixed).collect();
            page.truncate(page.len().saturating_sub(cut));
            if !page.is_empty() {
                damage.into_iter().for_each(|(index, byte)| *index.get_mut(&mut page) = byte);
            }
            let (count, mut views) = (texts.len() + missing, Vec::new());
            let column = view_prefixed(&page, count, 1, &mut views).map(|size| {
                StringViewArray::try_new(views.into(), [Buffer::default(), page[..size].into()], None).unwrap()
            });
            prop_assert_eq!(column.as_ref().map(|column| column.iter().flatten().collect()), one_by_one(&page, count));
        }
    }
}
