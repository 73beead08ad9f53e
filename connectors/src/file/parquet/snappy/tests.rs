//! Both directions against the `snap` crate.

use bytes::Bytes;
use proptest::prelude::*;

use super::{HEAD_ROOM, Packer, Shape, unpack};

/// Noise and repeats of every length and distance, `size` bytes in all.
fn text(size: impl Strategy<Value = usize>) -> impl Strategy<Value = Vec<u8>> {
    (size, 0u32..8, 0u32..18, 1u32..7, any::<u64>()).prop_map(
        |(size, noise_bits, distance_bits, length_bits, mut state)| {
            let mut below = move |limit: usize| {
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
                (state >> 33) as usize % limit
            };
            let mut text = vec![0];
            while text.len() < size {
                (0..below(1 << noise_bits)).for_each(|_| text.push(below(256) as u8));
                let distance = 1 + below(text.len().min(1 << distance_bits));
                (0..below(3 << length_bits)).for_each(|_| text.push(text[text.len() - distance]));
            }
            text.truncate(size);
            text
        },
    )
}

/// Numbers of eight bytes that rise by up to some step, and now and then stand still.
fn numbers() -> impl Strategy<Value = Vec<u8>> {
    (any::<u64>(), 0u32..40, prop::collection::vec(any::<u64>(), 0..900)).prop_map(|(mut number, bits, steps)| {
        let next = |step: u64| {
            number = number.wrapping_add(if step.is_multiple_of(16) { 0 } else { 1 + step % (1 << bits) });
            number.to_le_bytes()
        };
        steps.into_iter().flat_map(next).collect()
    })
}

fn unpacked(block: &[u8]) -> Option<Bytes> {
    let text = unpack(&[b"head", block].concat().into(), 4)?;
    assert!(text.starts_with(b"head"));
    Some(text.slice(4..))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_block_is_unpacked_as_the_library_does(
        parts in prop::collection::vec(prop_oneof![text(0usize..9000), numbers()], 1..4),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..3),
    ) {
        let mut block = snap::raw::Encoder::new().compress_vec(&parts.concat()).unwrap();
        prop_assert!(unpacked(&block).unwrap() == parts.concat());
        // The first three bytes are spared, or the library would reserve gigabytes.
        if let Some(elements @ [_, ..]) = block.get_mut(3..) {
            damage.into_iter().for_each(|(index, byte)| *index.get_mut(elements) = byte);
        }
        prop_assert!(unpacked(&block) == snap::raw::Decoder::new().decompress_vec(&block).ok().map(Bytes::from));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

    #[test]
    fn the_library_unpacks_what_is_packed(texts in prop::collection::vec(text(prop_oneof![0usize..60_000, 380_000usize..410_000]), 1..3), has_long_values: bool, dense_bytes in prop_oneof![0usize..3, 0usize..9000]) {
        let mut packer = Packer::default();
        for text in texts {
            let shape = Shape { values: if has_long_values { 1 } else { text.len() }, dense_bytes };
            let block = packer.pack([&[0; HEAD_ROOM], &text[..]].concat(), shape).unwrap();
            prop_assert!(snap::raw::Decoder::new().decompress_vec(&block).unwrap() == text);
            prop_assert!(unpacked(&block).unwrap() == text);
        }
    }
}

#[test]
fn a_copy_may_give_its_distance_in_four_bytes() {
    let block = vec![9, 2 << 2, b'a', b'b', b'c', 5 << 2 | 3, 3, 0, 0, 0];
    assert_eq!(unpacked(&block).unwrap(), b"abcabcabc"[..]);
}

#[test]
fn a_block_cannot_claim_more_than_it_could_hold() {
    assert!(unpack(&Bytes::from_static(&[0xFF, 0xFF, 0xFF, 0xFF, 0x07, 0, 0]), 0).is_none());
}
