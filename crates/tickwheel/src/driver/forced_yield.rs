//! Making a task yield when its deadlines are always ready.
//!
//! A loop over deadlines that have already come never gives its thread back. No executor tells us
//! when a task yields, so each thread counts its *run* of such deadlines, and a long run is broken by
//! refusing the next one. This may cause an unnecessary yield.

use std::cell::Cell;
use std::task::{Poll, Waker};

use super::engine::STALL;
use super::timer::Timer;
use crate::sync::per_thread;

/// This many ready deadlines pass in a row, whatever their wakers. Then up to as many are refused.
///
/// One refusal is not enough, since the next branch of a `select!` may be ready too. There has to be a
/// bound, since those that are refused may all be dropped and never end the run.
const MOST_IN_A_ROW: u8 = 64;

#[derive(Clone, Copy)]
struct Run {
    passed: u8,
    refused: u8,
    /// The waker and the clock of the latest deadline, and the tick since which they have been the same.
    stretch: Option<((usize, usize), u64)>,
}

const NO_RUN: Run = Run {
    passed: 0,
    refused: 0,
    stretch: None,
};

per_thread!(static RUN: Cell<Run> = Cell::new(NO_RUN));

fn change_run(change: impl FnOnce(&mut Run)) {
    let mut run = RUN.with(Cell::get);
    change(&mut run);
    RUN.with(|current| current.set(run));
}

/// Counts one more deadline, or returns false if the task should yield first.
fn extend_run(timer: &Timer, waker: &Waker) -> bool {
    let now = timer.now().as_nanos();
    let source = (waker.data().addr(), Timer::clock_of(Some(timer)));
    change_run(|run| {
        if run.refused == MOST_IN_A_ROW {
            *run = NO_RUN;
        }
        let same = run.stretch.filter(|&(last, _)| last == source);
        let since = same.map_or(now, |(_, since)| since);
        if run.refused > 0 || run.passed == MOST_IN_A_ROW || now.saturating_sub(since) > STALL {
            run.refused += 1;
        } else {
            run.passed += 1;
            run.stretch = Some((source, since));
        }
    });
    !is_under_way()
}

/// Notes that the thread has been given back to its executor.
pub(crate) fn end_run() {
    RUN.with(|run| run.set(NO_RUN));
}

/// Whether a deadline has just been refused on this thread. If so, a `Pending` may be no real wait.
pub(crate) fn is_under_way() -> bool {
    RUN.with(|run| run.get().refused > 0)
}

/// One future's part in forced yields: how its last poll went.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum ForcedYield {
    /// There was none, or it was ready.
    #[default]
    Possible,
    /// It really waited, so its deadline is not part of a run.
    Exempt,
    /// It was refused. `FuturesUnordered` answers one yield by polling again, so another follows.
    First,
    Second,
}

impl ForcedYield {
    /// How many polls a refused deadline is pending for.
    pub const POLLS: u8 = 2;

    /// Is ready if a deadline that has come may be reported now. If not, the task has been woken.
    pub fn poll(&mut self, timer: &Timer, waker: &Waker) -> Poll<()> {
        *self = match std::mem::take(self) {
            _ if is_noop(waker) => return Poll::Ready(()),
            ForcedYield::Exempt => {
                // The time since the last ready deadline was spent waiting, and not working.
                change_run(|run| run.stretch = None);
                return Poll::Ready(());
            }
            ForcedYield::Possible if extend_run(timer, waker) => return Poll::Ready(()),
            ForcedYield::Possible => ForcedYield::First,
            ForcedYield::First => {
                change_run(|run| run.refused = run.refused.max(1));
                ForcedYield::Second
            }
            ForcedYield::Second => {
                end_run();
                extend_run(timer, waker);
                return Poll::Ready(());
            }
        };
        waker.wake_by_ref();
        Poll::Pending
    }
}

/// The waker of `now_or_never` has no data, and no task behind it that would poll again.
#[inline]
pub(crate) fn is_noop(waker: &Waker) -> bool {
    waker.data().is_null()
}
