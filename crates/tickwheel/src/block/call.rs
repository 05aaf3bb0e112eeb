//! A *call* of `interruptible`, apart from its work: how it hears that a block around it is ending.

use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use super::current_timer;
use super::guest::Seats;
use super::guest_list::List;
use super::stack::{self, Frame, Role};
use super::stand_aside::StandAside;
use super::state::{BlockState, Due};
use crate::driver::gate::BodyPoll;
use crate::time::Elapsed;

#[derive(Default)]
pub(crate) struct Call {
    has_begun: bool,
    /// It lists the shields and calls inside the work, once there has been one.
    state: Option<Arc<BlockState>>,
    /// The latest poll of the work. It is timed while the call waits for those shields and calls.
    work_poll: BodyPoll,
    is_waiting_for_guests: bool,
    seats: Seats,
    stand_aside: StandAside,
}

impl Call {
    /// Before the work is polled. It gives the error of an ending block if the work must not begin.
    pub fn poll_begin(&mut self, waker: &Waker) -> Poll<Option<Elapsed>> {
        if self.has_begun {
            return Poll::Ready(None);
        }
        let overrun: Vec<_> =
            stack::in_sight(|frames| frames.filter_map(held_past_its_deadline).collect());
        for (block, due) in overrun {
            block.fix_end(due);
        }
        let Some(block) = outermost_ending() else {
            self.has_begun = true;
            return Poll::Ready(None);
        };
        let mut locked = block.locked.lock();
        let left = &mut locked.guests().new_calls_left;
        let is_one_too_many = std::mem::replace(left, left.saturating_sub(1)) == 0;
        drop(locked);
        if is_one_too_many {
            ready!(self.stand_aside.poll_ending(waker));
        }
        Poll::Ready(block.error())
    }

    pub fn enclose<R>(&mut self, poll_work: impl FnOnce() -> R) -> R {
        if self.is_waiting_for_guests {
            self.work_poll = BodyPoll::timed();
        }
        stack::within(Role::Call, |it| it.swap_state(&mut self.state), poll_work)
    }

    /// For work that is pending. It is ready once that must be dropped.
    pub fn poll_ending(&mut self, waker: &Waker) -> Poll<Elapsed> {
        self.seats.take(List::Calls, waker);
        let Some(error) = outermost_ending().and_then(|block| block.error()) else {
            return Poll::Pending;
        };
        let (mut guests, mut next_poll_in) = (Poll::Ready(()), 0);
        if let Some(state) = &self.state {
            self.is_waiting_for_guests = true;
            state.set_timer(|| current_timer::for_scope().0);
            guests = state.poll_guests(state.next_due(), self.work_poll, waker);
            next_poll_in = state.time_left_for_calls();
        }
        self.seats.report_poll_of_call(next_poll_in);
        guests.map(|()| error)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.state.iter().for_each(BlockState::close);
    }
}

fn outermost_ending() -> Option<Arc<BlockState>> {
    stack::in_sight(|frames| {
        let states = frames.filter_map(|frame| frame.state.get());
        states.filter(|it| it.how_ended().is_some()).last().cloned()
    })
}

/// The frame's block, if a shield has held it past its deadline. No new work may begin there.
fn held_past_its_deadline(frame: &Frame) -> Option<(Arc<BlockState>, Due)> {
    let block = frame.state.get().filter(|_| frame.role == Role::Block)?;
    let (due, locked) = (block.next_due(), block.locked.lock());
    let guests = locked.guests.as_ref()?;
    let is_past = guests.held_past.max(guests.released_past) >= Some(due.when);
    is_past.then(|| (block.clone(), due))
}
