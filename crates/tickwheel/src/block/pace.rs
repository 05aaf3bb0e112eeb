//! Making a task yield when its deadlines are always ready.

use std::task::{Poll, Waker};

use super::stack;
use crate::driver::{Timer, streak};

/// How the last poll of something that waits for a deadline went.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Pace {
    /// There was none, or it was ready.
    #[default]
    Ready,
    /// The deadline had yet to come.
    Waited,
    /// The deadline had come, but the task was made to yield.
    Yielded,
}

impl Pace {
    /// Is ready if a deadline that has come may be reported in this poll. If not, the task has been
    /// woken. A `timer` of `None` is one on the system clock.
    pub fn poll_report(&mut self, timer: Option<&Timer>, waker: &Waker) -> Poll<()> {
        match std::mem::take(self) {
            Pace::Waited => {
                streak::note_wait();
                return Poll::Ready(());
            }
            Pace::Yielded => streak::note_return(),
            Pace::Ready => {}
        }
        // The waker of `now_or_never` has no data, and no task behind it to poll again.
        if waker.data().is_null() || streak::extend(timer, waker) {
            return Poll::Ready(());
        }
        *self = Pace::Yielded;
        stack::note_yield();
        waker.wake_by_ref();
        Poll::Pending
    }
}

/// The pace of an interval or a queue. What was due when the task began to take from it is a
/// backlog, which has an end, and so costs no yield.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    pace: Pace,
    /// The tick at which the task began to take, and how many deadlines had been set by then.
    began: Option<(u64, u64)>,
    deadlines_set: u64,
}

impl Backlog {
    /// Gives the number of a deadline that is being set. They count from one.
    #[inline]
    pub fn number_deadline(&mut self) -> u64 {
        self.deadlines_set += 1;
        self.deadlines_set
    }

    #[inline]
    pub fn wait(&mut self) {
        (self.pace, self.began) = (Pace::Waited, None);
    }

    /// [`Pace::poll_report`] for the deadline `when`, which had that `number`.
    #[inline]
    pub fn poll_take(&mut self, when: u64, number: u64, timer: &Timer, waker: &Waker) -> Poll<()> {
        let begin = || (timer.now().as_nanos(), self.deadlines_set);
        let (began, set_by_then) = *self.began.get_or_insert_with(begin);
        match self.pace {
            Pace::Ready if when <= began && number <= set_by_then => Poll::Ready(()),
            _ => self.pace.poll_report(Some(timer), waker),
        }
    }
}
