//! A thread that works little, but keeps the disk busy.

/// Asks Linux to run this thread as soon as it wakes. Otherwise it may wait 4 ms for a busy worker's turn to end.
/// Its share of the processor stays the same.
pub fn be_prompt() {
    #[cfg(target_os = "linux")]
    {
        const SHORTEST_TURN_NANOS: u64 = 100_000;
        let size = size_of::<libc::sched_attr>() as u32;
        // SAFETY: it holds only numbers, and each call is given all of it. A system that cannot do this refuses or ignores it.
        unsafe {
            let mut wishes: libc::sched_attr = std::mem::zeroed();
            if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut wishes, size, 0) == 0
                && wishes.sched_policy == libc::SCHED_OTHER as u32
            {
                wishes.sched_runtime = SHORTEST_TURN_NANOS;

                libc::syscall(libc::SYS_sched_setattr, 0, &raw const wishes, 0);
            }
        }
    }
}
