//! The second looks that have finished, so that other deadlines need not take their own.
//!
//! A *second look* is the wait that lets an executor look at its I/O before a deadline on the
//! background timer expires: see [`expiry`](super::expiry). Without this record, timeouts that expired
//! long ago and are awaited one after another would each take one.

use std::cell::Cell;
use std::task::Waker;

use super::bounds::{LONGEST_LOOK, NANOS_PER_MILLI};
use crate::driver::Timer;
use crate::sync::per_thread;

#[derive(Clone, Copy)]
struct Look {
    clock: usize,
    task: usize,
    /// The earliest deadline that it counts for. The latest is `began`.
    earliest: u64,
    began: u64,
}

// This thread's last look, and its last that counts for every earlier deadline. The engine also keeps
// its last look, for a task that moves between workers.
per_thread!(static LOOKS: Cell<[Option<Look>; 2]> = Cell::new([None; 2]));

/// Records a look of `millis` that was taken for the deadline `when`. It also counts for any deadline
/// whose own look would be at most twice as long.
///
/// One preemption can use up a short look, so it must not stand in for the long one after a stall.
pub(super) fn remember(when: u64, timer: &Timer, waker: &Waker, began: u64, millis: u8) {
    let earliest = match 2 * millis {
        LONGEST_LOOK.. => 0,
        reach => when.min(began.saturating_sub(u64::from(reach) * NANOS_PER_MILLI)),
    };
    let (clock, task) = (Timer::clock_of(Some(timer)), waker.data().addr());
    let look = Some(Look {
        clock,
        task,
        earliest,
        began,
    });
    LOOKS.with(|looks| {
        let [_, long_look] = looks.get();
        looks.set([look, if earliest == 0 { look } else { long_look }]);
    });
    *timer.engine().last_look.lock() = (task, earliest..=began);
}

/// When the latest look that counts for the deadline `when` began.
///
/// A future that was already waiting trusts only its own task's looks: another task may have been a
/// nested `block_on`, which stalled this executor.
pub(super) fn latest_for(
    when: u64,
    timer: &Timer,
    waker: &Waker,
    trusts_other_tasks: bool,
) -> Option<u64> {
    let (clock, task) = (Timer::clock_of(Some(timer)), waker.data().addr());
    let on_thread = LOOKS.with(Cell::get).into_iter().flatten();
    let trusted = on_thread
        .filter(|look| look.clock == clock && (trusts_other_tasks || look.task == task))
        .map(|look| look.earliest..=look.began);
    let (last_task, on_engine) = timer.engine().last_look.lock().clone();
    trusted
        .chain((last_task == task).then_some(on_engine))
        .filter(|deadlines| deadlines.contains(&when))
        .map(|deadlines| *deadlines.end())
        .max()
}
