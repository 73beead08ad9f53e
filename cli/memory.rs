//! How the command gets memory where there is glibc. Fresh pages are dear, so it keeps those that it has and asks for new ones in bulk.
//!
//! Small blocks come from mimalloc, which is quicker with them. Large ones come from glibc, which fits them
//! into the room that others have left, where mimalloc would touch twice as many pages.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use mimalloc::MiMalloc;

const LEAST_LARGE: usize = 1 << 10;
/// Blocks of these sizes are batches' buffers, which are about to be filled.
const FILLED_AT_ONCE: std::ops::Range<usize> = 64 << 10..LEAST_HUGE;
const LEAST_HUGE: usize = 4 << 20;
/// A block of this size gets fresh pages of its own.
const LEAST_MAPPED: usize = HEAP_BYTES / 2;
/// Each thread's heaps are this large, start at a multiple of it, and fill upwards.
const HEAP_BYTES: usize = 64 << 20;
const PAGE: usize = 4096;
/// So much of a heap has ordinary pages, since a short run would lose more by zeroing a huge one than it gains.
const HUGE_PAGE: usize = 2 << 20;

pub fn prepare() {
    // By default glibc returns each batch's buffers to the kernel, and maps a heap a little at a time.
    let limits =
        [(libc::M_MMAP_THRESHOLD, LEAST_MAPPED), (libc::M_TRIM_THRESHOLD, HEAP_BYTES), (libc::M_TOP_PAD, HEAP_BYTES)];
    for (option, bytes) in limits {
        // SAFETY: it takes two numbers, and no other thread runs yet.
        unsafe { libc::mallopt(option, bytes as i32) };
    }
    // SAFETY: it takes only numbers. mimalloc, told to use no huge pages, has forbidden them to the whole process.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 0usize, 0usize, 0usize, 0usize) };
    cache_code_in_bulk();
}

/// A query's start touches hundreds of places in the program's file, and mapping their pages is a third of a short run.
/// With this advice the file is cached in large pieces, which are quicker to read and to map.
fn cache_code_in_bulk() {
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    // SAFETY: the linker puts these around the code and its constants, and this advice changes no contents.
    unsafe { libc::madvise(start.cast_mut().cast(), end.addr() - start.addr(), libc::MADV_HUGEPAGE) };
}

#[global_allocator]
static ALLOCATOR: BySize = BySize;

struct BySize;

/// Asks for huge pages. Where there are none, one call for all of a block's new pages takes half the time of a fault for each.
fn prefault(block: *mut u8, size: usize) -> *mut u8 {
    thread_local!(static HIGHEST: Cell<usize> = const { Cell::new(0) });
    if FILLED_AT_ONCE.contains(&size) && !block.is_null() {
        let (start, end) = (block.addr().next_multiple_of(PAGE), (block.addr() + size) / PAGE * PAGE);
        let heap = end / HEAP_BYTES * HEAP_BYTES;
        if !(heap..heap + HEAP_BYTES).contains(&HIGHEST.get()) {
            HIGHEST.set(heap);
            // SAFETY: this advice changes no contents, whatever is or is not mapped there.
            unsafe {
                libc::madvise(block.with_addr(heap + HUGE_PAGE).cast(), HEAP_BYTES - HUGE_PAGE, libc::MADV_HUGEPAGE)
            };
        }
        let start = start.max(HIGHEST.get());
        if start < end {
            HIGHEST.set(end);
            // SAFETY: the pages lie inside the block, and their contents do not change. An old kernel just refuses.
            unsafe { libc::madvise(block.with_addr(start).cast(), end - start, libc::MADV_POPULATE_WRITE) };
        }
    }
    in_huge_pages(block, size)
}

/// Tables and sorted rows are read at random, and ordinary pages would make both that and filling them slow.
fn in_huge_pages(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LEAST_HUGE && !block.is_null() {
        let start = block.addr() / PAGE * PAGE;
        // SAFETY: this advice changes no contents.
        unsafe { libc::madvise(block.with_addr(start).cast(), block.addr() + size - start, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: a block's size tells which allocator it is from, and each call goes to that one.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises hold for either.
        unsafe {
            if is_large(layout.size()) { prefault(System.alloc(layout), layout.size()) } else { MiMalloc.alloc(layout) }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above, and the zeros stay inside the block.
        unsafe {
            match layout.size() {
                ..LEAST_LARGE => MiMalloc.alloc_zeroed(layout),
                // glibc would clear it before the advice is given.
                size @ LEAST_HUGE..LEAST_MAPPED => {
                    let block = self.alloc(layout);
                    if !block.is_null() {
                        block.write_bytes(0, size);
                    }
                    block
                }
                size => in_huge_pages(System.alloc_zeroed(layout), size),
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { if is_large(layout.size()) { System.dealloc(block, layout) } else { MiMalloc.dealloc(block, layout) } }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above. The caller promises that `size` makes a layout, and both blocks hold what is copied.
        unsafe {
            match (is_large(layout.size()), is_large(size)) {
                (true, true) => prefault(System.realloc(block, layout, size), size),
                (false, false) => MiMalloc.realloc(block, layout, size),
                _ => {
                    let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}

fn is_large(size: usize) -> bool {
    size >= LEAST_LARGE
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    #[test]
    fn a_zeroed_block_has_nothing_of_one_that_was_freed() {
        for size in [super::LEAST_LARGE, super::LEAST_HUGE, super::LEAST_HUGE + 1, super::LEAST_MAPPED] {
            drop(std::hint::black_box(vec![1u8; size]));
            assert!(!std::hint::black_box(vec![0u8; size]).contains(&1), "{size}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_block_keeps_its_bytes_at_any_change_of_size(sizes in prop::collection::vec(prop_oneof![1usize..3000, 1usize..300_000], 1..9)) {
            let (mut bytes, mut expected) = (vec![0u8; sizes[0]], vec![0u8; sizes[0]]);
            for (turn, size) in (1..).zip(sizes) {
                bytes.resize(size, turn);
                bytes.shrink_to_fit();
                expected = [&expected[..size.min(expected.len())], &vec![turn; size.saturating_sub(expected.len())]].concat();
                prop_assert!(bytes == expected);
            }
        }
    }
}
