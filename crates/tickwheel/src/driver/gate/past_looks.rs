//! The [second looks](super) that this thread has finished. Without this record, timeouts that
//! expired long ago and are awaited one after another would each wait for a look of their own.

use std::cell::Cell;
use std::task::Waker;

use super::LONGEST_LOOK;
use crate::driver::Timer;
use crate::sync::per_thread;
use crate::time::MILLISECOND;

#[derive(Clone, Copy)]
struct Look {
    clock: usize,
    task: usize,
    /// The earliest deadline that it counts for. The latest is `began`.
    earliest: u64,
    began: u64,
}

// The last look, and the last that was long enough to count for any deadline before it.
per_thread!(static LOOKS: Cell<[Option<Look>; 2]> = Cell::new([None; 2]));

/// Records a look of `millis` that was taken for the deadline `when`. It also counts for any deadline
/// whose own look would be at most twice as long.
///
/// The thread may have had no core for the whole of a short look, so that can't replace a long one.
pub(super) fn remember(when: u64, timer: &Timer, waker: &Waker, began: u64, millis: u8) {
    let earliest = match 2 * millis {
        LONGEST_LOOK.. => 0,
        reach => when.min(began.saturating_sub(u64::from(reach) * MILLISECOND)),
    };
    let look = Some(Look {
        clock: Timer::clock_of(Some(timer)),
        task: waker.data().addr(),
        earliest,
        began,
    });
    LOOKS.with(|looks| looks.set([look, if earliest == 0 { look } else { looks.get()[1] }]));
}

/// Whether a finished look counts for the deadline `when`.
///
/// A future that was already waiting trusts only its own task's looks: another task may have been a
/// nested `block_on`, which stalled this executor.
pub(super) fn count_for(when: u64, timer: &Timer, waker: &Waker, trusts_other_tasks: bool) -> bool {
    LOOKS.with(Cell::get).iter().flatten().any(|look| {
        look.clock == Timer::clock_of(Some(timer))
            && (trusts_other_tasks || look.task == waker.data().addr())
            && (look.earliest..=look.began).contains(&when)
    })
}
