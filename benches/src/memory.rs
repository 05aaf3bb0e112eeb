//! The process's allocator, which counts from the first time that anything asks it for a count.
//!
//! Counting takes atomic operations that all threads share. If it were always on, the timed rows
//! would overstate the cost of every contender that allocates.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use stats_alloc::{INSTRUMENTED_SYSTEM, Stats};

#[global_allocator]
static ALLOCATOR: CountsOnDemand = CountsOnDemand;

static IS_COUNTING: AtomicBool = AtomicBool::new(false);

struct CountsOnDemand;

/// Calls a method of the counting allocator, or of the plain one.
macro_rules! forward {
    ($($call:tt)*) => {
        if IS_COUNTING.load(Relaxed) {
            INSTRUMENTED_SYSTEM.$($call)*
        } else {
            System.$($call)*
        }
    };
}

// SAFETY: every call reaches `System` with its arguments unchanged, counted or not.
unsafe impl GlobalAlloc for CountsOnDemand {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { forward!(alloc(layout)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { forward!(alloc_zeroed(layout)) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe { forward!(realloc(pointer, layout, size)) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { forward!(dealloc(pointer, layout)) }
    }
}

fn counts() -> Stats {
    IS_COUNTING.store(true, Relaxed);
    INSTRUMENTED_SYSTEM.stats()
}

/// The bytes asked for and not given back. Only the difference of two readings has a meaning.
pub(crate) fn live_bytes() -> f64 {
    let counts = counts();
    counts.bytes_allocated as f64 - counts.bytes_deallocated as f64
}

/// How often the process has allocated, or grown an allocation.
pub(crate) fn allocations() -> usize {
    let counts = counts();
    counts.allocations + counts.reallocations
}
