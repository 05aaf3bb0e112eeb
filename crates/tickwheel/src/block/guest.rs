//! A *guest* is a running shield, or a waiting call of `interruptible`. It has a *seat* in the
//! [list](super::guest_list) of each block around it, and those blocks wait for it before they end.
//!
//! A seat is taken only inside the block's poll, so that can't race with the block's end. It may be given
//! up on any thread.

use std::mem::{swap, take};
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::guest_list::{List, Moment};
use super::stack::{self, Frame, Role};
use super::state::{BlockState, Kind};
use crate::sync::Mutex;
use crate::time::NEVER;

pub(super) struct Guest(Mutex<LastPoll>);

#[derive(Default)]
struct LastPoll {
    number: u64,
    has_waited: bool,
    waker: Option<Waker>,
    /// The blocks that were polled directly inside a shield. If nothing polls it, they bound its hold.
    limits: Vec<Arc<BlockState>>,
}

impl Guest {
    fn note_poll(&self, waker: &Waker) {
        let (waker, mut last) = (waker.clone(), self.0.lock());
        last.number += 1;
        let _dropped_unlocked = (last.waker.replace(waker), take(&mut last.limits));
        drop(last);
    }

    pub fn has_waited(&self) -> bool {
        self.0.lock().has_waited
    }

    pub fn add_limit(&self, limit: Arc<BlockState>) {
        let limits = &mut self.0.lock().limits;
        // One poll may run any number of timeouts to their end.
        if limits.last().is_some_and(|last| last.is_closed()) {
            limits.pop();
        }
        limits.push(limit);
    }

    /// The number of its last poll, and that poll's waker unless it has been taken before.
    pub fn take_waker(&self) -> (u64, Option<Waker>) {
        let mut last = self.0.lock();
        (last.number, last.waker.take())
    }

    /// A tick after `now` until which a shield is sure to hold; `None` if all its limits are overdue.
    pub fn holds_until(&self, now: Moment<'_>) -> Option<u64> {
        let last = self.0.lock();
        let mut running = last.limits.iter().filter(|it| !it.is_closed()).peekable();
        if running.peek().is_none() {
            return Some(NEVER);
        }
        running.find_map(|limit| limit.needs_no_poll_until(now))
    }
}

/// A place in one of a block's lists. Dropping it gives that up.
pub(super) struct Seat {
    pub block: Arc<BlockState>,
    list: List,
    key: u64,
}

impl Seat {
    pub fn new(block: &Arc<BlockState>, list: List, key: u64) -> Seat {
        let block = block.clone();
        Seat { block, list, key }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.block.vacate(self.list, self.key);
    }
}

/// All the seats of one guest.
#[derive(Default)]
pub(crate) struct Seats {
    /// Dropped first, so that the guest's waker is not dropped under a block's lock.
    seats: Vec<Seat>,
    guest: Option<Arc<Guest>>,
}

impl Seats {
    /// Holds the enclosing blocks until this is dropped, and calls `poll` where it can't see them.
    pub fn shield<T>(&mut self, waker: &Waker, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
        self.take(List::Shields, waker);
        let lend = |frame: &mut Frame| swap(&mut frame.shield, &mut self.guest);
        let polled = stack::within(Role::Barrier, lend, poll);
        if let (Some(guest), Poll::Pending) = (&self.guest, &polled) {
            guest.0.lock().has_waited = true;
        }
        polled
    }

    /// Notes a poll, and takes a seat in each block or call in sight where it has none yet.
    pub(super) fn take(&mut self, list: List, waker: &Waker) {
        // Polled by `&mut`, a guest can be under different blocks each time.
        self.seats.retain(|seat| !seat.block.is_closed());
        stack::in_sight(|frames| {
            let blocks = frames
                .filter(|it| it.role != Role::Context)
                .map(Frame::share);
            let hosts = blocks.filter(|it| !matches!(it.kind, Kind::CleanUp));
            for (depth, block) in hosts.enumerate() {
                // They are nearly always the same blocks in the same order, which needs no search.
                let mut seats = self.seats.get(depth).into_iter().chain(&self.seats);
                if !seats.any(|seat| Arc::ptr_eq(&seat.block, block)) {
                    let new = || Arc::new(Guest(Mutex::new(LastPoll::default())));
                    let guest = self.guest.get_or_insert_with(new).clone();
                    let key = block.locked.lock().guests().add(list, guest);
                    self.seats.push(Seat::new(block, list, key));
                }
            }
        });
        if let Some(guest) = &self.guest {
            guest.note_poll(waker);
        }
    }

    /// Tells each block that this call is being polled, and may not be again for these nanoseconds.
    pub(super) fn report_poll_of_call(&self, next_poll_in: u64) {
        for seat in &self.seats {
            seat.block.locked.lock().guests().note_call(next_poll_in);
        }
    }
}
