//! What a sleep costs when no slot is free.

use core::pin::Pin;
use core::sync::atomic::Ordering::Relaxed;
use core::task::Context;

use firmware::random_limits::SECOND;
use firmware::stopwatch::instructions;
use tickwheel_embedded::{Sleep, Timer};

use crate::alarm::{MemoryAlarm, NOW};
use crate::tasks;

/// One task fills the table, and then each other task evicts one of its sleeps. Returns the
/// instructions of the longest such poll.
#[inline(never)]
pub fn longest_eviction<const N: usize>(timer: &'static Timer<MemoryAlarm, N>) -> u32 {
    let start = |task, limit: u32| -> (Sleep, u32) {
        let mut sleep = timer.sleep_until(u64::from(NOW.load(Relaxed) + limit));
        let waker = tasks::waker(task);
        let mut cx = Context::from_waker(&waker);
        let cost = instructions(|| _ = Pin::new(&mut sleep).poll(&mut cx));
        (sleep, cost)
    };
    let _first_task = [(); N].map(|()| start(0, SECOND));
    // Each deadline is the earliest so far, so each poll also sets the alarm.
    let others: [_; N] = core::array::from_fn(|task| start(task, SECOND - task as u32));
    assert_eq!(timer.overflows(), 0);
    others.iter().map(|&(_, cost)| cost).max().unwrap()
}
