//! Counting the deadlines that were ready on this thread without a wait.
//!
//! A loop over such deadlines never gives its thread back. No executor tells us when a task yields,
//! so a long streak is broken by force, and a yield too many is the price of being sure.

use std::cell::Cell;
use std::task::Waker;

use super::Timer;
use crate::sync::per_thread;

/// The longest streak. It counts across wakers, as `FuturesUnordered` gives each child its own.
const MOST_READY: u8 = 120;

/// A streak with one waker also ends after this many nanoseconds, once it has [`FEWEST_READY`].
const LONGEST: u64 = 2_000_000;

/// Fewer than this are more likely to have a wait between them than work.
const FEWEST_READY: u8 = 2;

/// One refusal isn't a yield if the next branch of a `select!` is ready, so that one is refused too.
/// There has to be an end, as the refused may all be dropped and never polled again.
const MOST_REFUSALS: u8 = 32;

/// A `FuturesUnordered` with idle children answers one refusal by polling again, and yields only at a
/// second. So every so many streaks are refused twice.
const STREAKS_FOR_A_DOUBLE_REFUSAL: u8 = 16;

#[derive(Clone, Copy)]
struct Streak {
    /// How many streaks have been broken since the thread was last seen to be given back.
    number: u8,
    ready: u8,
    refusals: u8,
    stretch: Option<Stretch>,
}

/// The latest part of a streak, for as long as it has had one waker and one clock.
#[derive(Clone, Copy)]
struct Stretch {
    waker_and_clock: (usize, usize),
    since: u64,
    ready: u8,
}

const NONE: Streak = Streak {
    number: 0,
    ready: 0,
    refusals: 0,
    stretch: None,
};

per_thread!(static STREAK: Cell<Streak> = Cell::new(NONE));

/// Counts one more, or returns false if the task should yield first. A `timer` of `None` is one on
/// the system clock.
pub(crate) fn extend(timer: Option<&Timer>, waker: &Waker) -> bool {
    let now = Timer::now_on(timer).as_nanos();
    let waker_and_clock = (waker.data().addr(), Timer::clock_of(timer));

    let mut streak = STREAK.with(Cell::get);
    if streak.refusals == MOST_REFUSALS {
        streak = NONE;
    }
    let same = (streak.stretch).filter(|stretch| stretch.waker_and_clock == waker_and_clock);
    let mut stretch = same.unwrap_or(Stretch {
        waker_and_clock,
        since: now,
        ready: 0,
    });
    let is_too_long = streak.refusals > 0
        || streak.ready == MOST_READY
        || (stretch.ready >= FEWEST_READY && now.saturating_sub(stretch.since) >= LONGEST);
    if is_too_long {
        streak.refusals += 1;
    } else {
        streak.ready += 1;
        stretch.ready += 1;
        streak.stretch = Some(stretch);
    }
    STREAK.with(|current| current.set(streak));
    !is_too_long
}

/// Notes that what was refused has been polled again, which is the best sign of a yield that there is.
pub(crate) fn note_return() {
    let streak = STREAK.with(Cell::get);
    let number = (streak.number + 1) % STREAKS_FOR_A_DOUBLE_REFUSAL;
    if number != 0 || streak.refusals != 1 {
        STREAK.with(|current| current.set(Streak { number, ..NONE }));
    }
}

/// Notes that a wait has ended, so the time since the last ready deadline was probably not work.
pub(crate) fn note_wait() {
    let stretch = None;
    STREAK.with(|streak| {
        streak.set(Streak {
            stretch,
            ..streak.get()
        })
    });
}

/// Notes that the thread has been given back.
pub(crate) fn end() {
    STREAK.with(|streak| streak.set(NONE));
}
