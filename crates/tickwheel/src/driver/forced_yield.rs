//! Making a task yield when its deadlines are always ready.
//!
//! A loop over deadlines that have already come never gives its thread back. No executor tells us
//! when a task yields, so each thread counts its *run*: the deadlines in a row that were ready without
//! having waited. Once the run is too long they are *refused*, which means that they wake their task and
//! return `Pending`. The next branch of a `select!` may be ready too, so all are refused until one of
//! them has been polled again or dropped.

use std::cell::Cell;
use std::task::{Poll, Waker};

use super::background;
use super::timer::Timer;
use crate::sync::{per_thread, thread_number};

const LONGEST_RUN: u32 = 128;

struct Run {
    length: Cell<u32>,
    /// Counts the thread's runs, and wraps.
    number: Cell<u32>,
    /// Counts the thread's refusals, and wraps.
    refusals: Cell<u32>,
}

per_thread!(static RUN: Run = Run {
    length: Cell::new(0),
    number: Cell::new(0),
    refusals: Cell::new(0),
});

/// Starts a new run, because the thread has been given back to its executor or a refusal is over.
pub(crate) fn end_run() {
    RUN.with(|run| {
        run.number.set(run.number.get().wrapping_add(1));
        // Runs differ in length. Otherwise, in a loop that awaits one deadline and drops another in
        // each round, the refusal could always fall on the dropped one, and the loop would never yield.
        run.length.set(run.number.get() % 8);
    });
}

fn is_run_too_long() -> bool {
    RUN.with(|run| run.length.get() >= LONGEST_RUN)
}

/// Has the next deadline refused, unless it has waited.
pub(crate) fn cut_run_short() {
    RUN.with(|run| run.length.set(LONGEST_RUN));
}

/// Tells a run from all others, of this thread or another.
pub(crate) type RunId = (usize, u32);

pub(crate) fn run_id() -> RunId {
    (thread_number(), RUN.with(|run| run.number.get()))
}

/// It changes whenever a deadline is refused on this thread.
#[inline]
pub(crate) fn refusals() -> u32 {
    // It has no destructor, so this can't fail; but `with` isn't inlined.
    RUN.try_with(|run| run.refusals.get()).unwrap_or(0)
}

/// One future's part in forced yields.
#[derive(Debug, Default)]
pub(crate) struct ForcedYield(LastPoll);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum LastPoll {
    #[default]
    NoneOrReady,
    Waited,
    /// `FuturesUnordered` answers one yield by polling again, so a second refusal follows.
    RefusedOnce,
    RefusedTwice,
}

impl ForcedYield {
    /// How many polls a refused deadline is pending for.
    pub const POLLS: u8 = 2;

    #[inline]
    pub const fn new() -> ForcedYield {
        ForcedYield(LastPoll::NoneOrReady)
    }

    /// Notes that the future has really had to wait, so that its deadline won't be refused.
    #[inline]
    pub fn note_wait(&mut self) {
        self.0 = LastPoll::Waited;
    }

    /// Is ready if a deadline that has come may be reported now. If not, the task will be woken.
    ///
    /// `may_refuse` is asked before each refusal. A `timer` of `None` is the installed one.
    pub fn poll(
        &mut self,
        timer: Option<&Timer>,
        waker: &Waker,
        may_refuse: impl Fn() -> bool,
    ) -> Poll<()> {
        self.0 = match self.0 {
            LastPoll::NoneOrReady if !is_run_too_long() => LastPoll::NoneOrReady,
            last @ (LastPoll::NoneOrReady | LastPoll::RefusedOnce) if may_refuse() => {
                RUN.with(|run| run.refusals.set(run.refusals.get().wrapping_add(1)));
                self.0 = match last {
                    LastPoll::NoneOrReady => LastPoll::RefusedOnce,
                    _ => LastPoll::RefusedTwice,
                };
                background::wake_after_yield(timer, waker);
                return Poll::Pending;
            }
            _ => {
                end_run();
                LastPoll::NoneOrReady
            }
        };
        RUN.with(|run| run.length.set(run.length.get() + 1));
        Poll::Ready(())
    }
}

impl Drop for ForcedYield {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn end_refusal() {
            // Another that was refused may have ended it already.
            if is_run_too_long() {
                end_run();
            }
        }
        if matches!(self.0, LastPoll::RefusedOnce | LastPoll::RefusedTwice) {
            end_refusal();
        }
    }
}
