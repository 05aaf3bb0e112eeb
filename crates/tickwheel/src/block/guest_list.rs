//! A block's list of its [guests](super::guest), and how a block that is due waits for them.
//!
//! A guest in a stream that nothing polls must not keep the block for ever. The clock decides that:
//!
//! - A shield holds for as long as a block directly inside it, a *limit*, has time left. If every
//!   shield's limits are overdue, the block wakes the shields, and gives up after 100 ms with no poll.
//! - The calls are woken when the block begins to end. It gives up on them in the same way.
//!
//! A guest may be far back in a queue that is being polled, or the thread may have stalled. So the time
//! that the body itself runs for doesn't count, and nor does a stall, up to a second in all.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::PATIENCE;
use super::guest::Guest;
use super::stand_aside::Parked;
use super::state::{BlockState, Due, Locked};
use crate::driver::gate::BodyPoll;
use crate::driver::{Timer, wake_all};
use crate::sync::Relaxed;
use crate::time::{Instant, NEVER};

/// How many new calls an ending block answers, beyond one for each guest. A loop may ignore the answer.
const SPARE_CALLS: usize = 128;

/// A moment on the clock of the block that asks whether it is held.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub timer: &'a Timer,
    pub tick: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum List {
    Shields,
    Calls,
    /// What has [stood aside](super::stand_aside), and whether it stays even if the block is held.
    Parked(bool),
}

#[derive(Default)]
pub(super) struct GuestList {
    last_key: u64,
    /// Each has the number of its last poll before the block woke it, if the block has.
    shields: BTreeMap<u64, (Arc<Guest>, Option<u64>)>,
    calls: BTreeMap<u64, Arc<Guest>>,
    pub parked: Parked,
    /// The block's own waker while it waits, and the shield that it waits for.
    waker: Option<Waker>,
    awaited: u64,
    /// The deadline, if the block has had to wait for a shield after it; and if a shield has ended after it.
    /// They decide whether a checkpoint or a new call may go on. A move to the future clears them.
    pub held_past: Option<u64>,
    pub released_past: Option<u64>,
    for_shields: Patience,
    for_calls: Patience,
    /// `Some` if a call was polled in the block's present poll, with the nanoseconds until its next.
    next_poll_of_call_in: Option<u64>,
    pub new_calls_left: usize,
}

/// A wait for a poll that may never come.
#[derive(Default)]
struct Patience {
    until: u64,
    /// By how much more it may be extended.
    spare: u64,
}

impl Patience {
    fn last_from(&mut self, tick: u64) {
        (self.until, self.spare) = (self.until.max(tick.saturating_add(PATIENCE)), 10 * PATIENCE);
    }

    /// `body` is the poll that has just ended.
    fn lasts_until(&mut self, now: Moment<'_>, body: BodyPoll) -> Option<u64> {
        if self.spare > 0 && !now.timer.engine().is_exact() {
            let late = now.tick.saturating_sub(self.until);
            let after_stall = (late > PATIENCE / 4).then(|| late.saturating_add(PATIENCE));
            let extension = after_stall.unwrap_or(body.duration()).min(self.spare);
            self.until = self.until.saturating_add(extension);
            self.spare -= extension;
        }
        (now.tick < self.until).then_some(self.until)
    }
}

impl GuestList {
    /// Returns its key.
    pub fn add(&mut self, list: List, guest: Arc<Guest>) -> u64 {
        self.last_key += 1;
        if list == List::Shields {
            self.shields.insert(self.last_key, (guest, None));
        } else {
            self.calls.insert(self.last_key, guest);
            self.note_call(0);
        }
        self.last_key
    }

    pub fn note_call(&mut self, next_poll_in: u64) {
        self.next_poll_of_call_in = self.next_poll_of_call_in.max(Some(next_poll_in));
    }

    pub fn is_held(&self) -> bool {
        !self.shields.is_empty()
    }

    /// Returns the wakers of the calls.
    pub fn begin_ending(&mut self) -> Vec<Waker> {
        self.new_calls_left = self.calls.len() + self.shields.len() + SPARE_CALLS;
        let calls = self.calls.values();
        calls.filter_map(|call| call.take_waker().1).collect()
    }

    /// A tick after `now` until which a shield is sure to hold the block, if there is one.
    fn held_until(&mut self, now: Moment<'_>) -> Option<u64> {
        // It goes on from the last that it found, so that n shields cost n steps in all.
        let older = self.shields.range(..=self.awaited).rev();
        let mut shields = older.chain(self.shields.range(self.awaited + 1..).rev());
        let (key, until) = shields.find_map(|(key, it)| Some((*key, it.0.holds_until(now)?)))?;
        self.awaited = key;
        Some(until)
    }

    /// The tick until which the block waits for its shields, if it does.
    fn wait_for_shields(
        &mut self,
        now: Moment<'_>,
        body: BodyPoll,
        to_wake: &mut Vec<Waker>,
    ) -> Option<u64> {
        if !self.is_held() {
            return None;
        } else if now.tick < self.for_shields.until {
            return self.for_shields.lasts_until(now, body);
        } else if let Some(until) = self.held_until(now) {
            return Some(until);
        }
        for (shield, woken_after) in self.shields.values_mut() {
            let (poll, waker) = shield.take_waker();
            to_wake.extend(waker);
            if woken_after.replace(poll) != Some(poll) {
                self.for_shields.last_from(now.tick);
                // A call around the shield waits for it too, and hears only afterwards.
                self.for_calls.last_from(self.for_shields.until);
            }
        }
        self.for_shields.lasts_until(now, body)
    }
}

impl Locked {
    pub(super) fn guests(&mut self) -> &mut GuestList {
        self.guests.get_or_insert_default()
    }

    /// The tick until which a shield keeps the block's budgets alive. They can't wake the shield to see
    /// whether it is polled, so a limit counts until it is 100 ms overdue, and the tick may be past.
    pub(super) fn budgets_held_until(&mut self, now: Moment<'_>) -> Option<u64> {
        let tick = now.tick.saturating_sub(PATIENCE);
        self.guests.as_mut()?.held_until(Moment { tick, ..now })
    }
}

impl BlockState {
    pub(super) fn now(&self) -> Moment<'_> {
        let (timer, tick) = (self.timer(), self.timer().now().as_nanos());
        Moment { timer, tick }
    }

    pub(super) fn has_calls(&self) -> bool {
        matches!(&self.locked.lock().guests, Some(guests) if !guests.calls.is_empty())
    }

    pub(super) fn time_left_for_calls(&self) -> u64 {
        let until = self.locked.lock().guests().for_calls.until;
        until.saturating_sub(self.now().tick) * u64::from(self.has_calls())
    }

    /// For a block that is `due`. It is ready once no shield holds it, and every call has heard.
    pub(super) fn poll_guests(&self, due: Due, body: BodyPoll, waker: &Waker) -> Poll<()> {
        if self.locked.lock().guests.is_none() {
            return Poll::Ready(());
        }
        let (now, mut spare_waker, mut to_wake) = (self.now(), Some(waker.clone()), Vec::new());
        let mut locked = self.locked.lock();
        let guests = locked.guests();
        if let Some(nanos) = guests.next_poll_of_call_in.take() {
            guests.for_calls.last_from(now.tick.saturating_add(nanos));
        }
        let mut until = guests.wait_for_shields(now, body, &mut to_wake);
        if until.is_some() {
            guests.held_past = Some(due.when);
            // Inner blocks that stood aside must end after all, as the shield may need a lock of theirs.
            let staying = guests.parked.wakers.split_off(&(true, 0));
            to_wake.extend(std::mem::replace(&mut guests.parked.wakers, staying).into_values());
        } else if !guests.calls.is_empty() {
            until = guests.for_calls.lasts_until(now, body);
        }
        if until.is_some() {
            std::mem::swap(&mut guests.waker, &mut spare_waker);
            self.has_waiters.store(true, Relaxed);
        }
        drop(locked);
        wake_all(to_wake);
        match until {
            None => return Poll::Ready(()),
            _ if !self.confirm(due) => waker.wake_by_ref(),
            Some(NEVER) => {}
            Some(tick) => self.registration.wait(self.timer(), || tick, waker),
        }
        Poll::Pending
    }

    /// For a shield's limit: a tick after `now` until which it expects no poll, if there is one.
    pub(super) fn needs_no_poll_until(&self, now: Moment<'_>) -> Option<u64> {
        // While it waits at its gate it may be armed for later than its deadline.
        let armed_at = Instant::finite(self.registration.armed_at()).map_or(0, Instant::as_nanos);
        let when = self.next_due().when.max(armed_at);
        let when = Timer::translate(when, Some(self.timer()), Some(now.timer));
        let held_until = || self.locked.lock().guests.as_mut()?.held_until(now);
        (when > now.tick).then_some(when).or_else(held_until)
    }

    /// Gives up a seat, and wakes the block if it waited for that.
    pub(super) fn vacate(&self, list: List, key: u64) {
        let due = (list == List::Shields).then(|| self.due_by_clock());
        let mut locked = self.locked.lock();
        let guests = locked.guests();
        // A waker is dropped outside the lock. A guest is still held by the caller.
        let mut _parked = None;
        let was_awaited = match list {
            List::Shields => {
                // One that was ready at once held nothing, though after a stall it seems to end late.
                let has_held = guests
                    .shields
                    .remove(&key)
                    .is_some_and(|it| it.0.has_waited());
                if let Some(due) = due.flatten().filter(|_| has_held) {
                    guests.released_past = Some(due.when);
                    self.has_waiters.store(true, Relaxed);
                }
                !guests.is_held() || key == guests.awaited
            }
            List::Calls => {
                guests.calls.remove(&key);
                guests.note_call(0);
                guests.calls.is_empty()
            }
            List::Parked(even_if_held) => {
                _parked = guests.parked.wakers.remove(&(even_if_held, key));
                false
            }
        };
        let waker = guests.waker.take_if(|_| was_awaited);
        drop(locked);
        wake_all(waker);
        // The deadline may also have come since the clock was read.
        if list == List::Shields && self.due_by_clock().is_some() {
            self.watch_for_children();
        }
    }

    #[cold]
    pub(super) fn wake_unless_still_due(&self) {
        if self.due_by_clock().is_none() {
            let mut locked = self.locked.lock();
            (locked.guests().held_past, locked.guests().released_past) = (None, None);
            self.has_waiters.store(false, Relaxed);
            drop(locked);
            self.wake_all_waiting();
        }
    }

    /// Wakes the block if it waits for its guests, and all that has stood aside for it.
    pub(super) fn wake_all_waiting(&self) {
        let mut locked = self.locked.lock();
        let guests = locked.guests();
        let (own, parked) = (guests.waker.take(), take(&mut guests.parked.wakers));
        drop(locked);
        wake_all(parked.into_values().chain(own));
    }
}
