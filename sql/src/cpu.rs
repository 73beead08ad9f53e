//! Picking the instruction set at run time, for loops that the compiler can widen by itself, and fetching memory ahead.

/// Runs `work` with AVX2 and its companions if the processor has them. Mark it `#[inline(always)]`,
/// as all that it calls, so that it is compiled once with them and once without.
#[inline(always)]
pub fn widened<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,pclmulqdq,popcnt")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has these features.
        return unsafe { run(work) };
    }
    work()
}

#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("pclmulqdq")
        && is_x86_feature_detected!("popcnt")
}

/// Starts to bring `value` into the cache. A loop that reads at random waits for few places at once by itself.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every such processor has the instruction, which changes nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// What each of `places` stands for, with each fetched some turns before it is read.
#[inline(always)]
pub fn fetched<'a, Place, T: Copy + 'a>(places: &[Place], value: impl Fn(&Place) -> &'a T) -> Vec<T> {
    const AHEAD: usize = 24;
    let read = |(at, place): (usize, &Place)| {
        places.get(at + AHEAD).into_iter().for_each(|later| prefetch(value(later)));
        *value(place)
    };
    places.iter().enumerate().map(read).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn both_builds_of_a_loop_agree(values: Vec<i64>) {
            #[inline(always)]
            fn work(values: &[i64]) -> (i64, u32) {
                values.iter().fold((0, 0), |(least, zeros), value| (least.min(*value), zeros + value.leading_zeros()))
            }
            prop_assert_eq!(super::widened(#[inline(always)] || work(&values)), work(&values));
        }

        #[test]
        fn fetching_ahead_changes_no_value(values: [i64; 9], places in prop::collection::vec(0usize..9, 0..60)) {
            let expected: Vec<i64> = places.iter().map(|place| values[*place]).collect();
            prop_assert_eq!(super::fetched(&places, |place| &values[*place]), expected);
        }
    }
}
