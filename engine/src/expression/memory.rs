//! The memory that a query may use.

use datafusion::common::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation,
};

use super::operators::Joins;

/// Each sort and merge needs a few batches at once, however low the limit is.
const LEAST_SPILLING: usize = 24 << 20;
const LEAST_GRANTED: usize = 8 << 20;
/// A join by sorting has several merges under way at once.
const LEAST_GRANTED_FOR_JOINS: usize = 48 << 20;

/// Keeps a part for what cannot spill. In one pool, a sort that has filled it finds no room for the merge that would empty it.
#[derive(Debug)]
pub struct QueryMemory {
    spilling: FairSpillPool,
    fixed: GreedyMemoryPool,
    /// What cannot spill gets this much even from a full pool, since one merge takes all that it can and would starve the next.
    granted: usize,
}

impl QueryMemory {
    pub fn new(limit: usize, joins: Joins) -> Self {
        Self {
            spilling: FairSpillPool::new((limit / 2).max(LEAST_SPILLING)),
            fixed: GreedyMemoryPool::new(limit / 2),
            granted: (limit / 16).max(if joins == Joins::BySorting { LEAST_GRANTED_FOR_JOINS } else { LEAST_GRANTED }),
        }
    }

    fn part(&self, consumer: &MemoryConsumer) -> &dyn MemoryPool {
        if consumer.can_spill() { &self.spilling } else { &self.fixed }
    }
}

impl std::fmt::Display for QueryMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &str {
        "query"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.part(consumer).register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.part(consumer).unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, more: usize) {
        self.part(reservation.consumer()).grow(reservation, more);
    }

    fn shrink(&self, reservation: &MemoryReservation, less: usize) {
        self.part(reservation.consumer()).shrink(reservation, less);
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> Result<()> {
        if !reservation.consumer().can_spill() && reservation.size().saturating_add(more) <= self.granted {
            self.fixed.grow(reservation, more);
            return Ok(());
        }
        // What holds nothing has nothing to spill, and the others give up memory only when they want more.
        if reservation.consumer().can_spill() && reservation.size() == 0 {
            self.spilling.grow(reservation, more);
            return Ok(());
        }
        self.part(reservation.consumer()).try_grow(reservation, more)
    }

    fn reserved(&self) -> usize {
        self.spilling.reserved() + self.fixed.reserved()
    }
}
