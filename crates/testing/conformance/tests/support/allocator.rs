//! The allocator of these tests: it counts, and can stop a thread in mid-allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Barrier;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static TRAP: Cell<Option<&'static Barrier>> = const { Cell::new(None) };
}

struct Watched;

// SAFETY: every call is passed on unchanged, and what is added neither allocates nor unwinds.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        if let Some(barrier) = TRAP.take() {
            barrier.wait();
            barrier.wait();
        }
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How often this thread allocates in `f`.
pub fn allocations_in(f: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    f();
    ALLOCATIONS.get() - before
}

/// Makes this thread's next allocation meet `barrier` twice: to say that it is there, and to go on.
pub fn trap_next_allocation(barrier: &'static Barrier) {
    TRAP.set(Some(barrier));
}
