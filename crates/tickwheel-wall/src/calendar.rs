//! The wall clock as a driver's clock, which must never go back, and has room for only 584 years.
//!
//! A reading is the wall clock plus an offset, so a step forward brings deadlines nearer by itself.
//! Two kinds of step are *absorbed*: the offset changes by as much, and the reading stays where it was.
//! They are any step back, and a step forward that would use up too much of the room.
//!
//! After that the instant of every deadline is wrong, so [`Calendar::check`] corrects each block and
//! wakes each sleep to correct itself. Until then the clock uses the lowest offset that a block's
//! deadline may have been made with, so that none is early, and stands still where that would take it back.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::time::SystemTime;

use parking_lot::{Mutex, MutexGuard};
use slab::Slab;
use tickwheel::driver::Clock;
use tickwheel::{Deadline, Instant};

use crate::machine::Machine;
use crate::watcher::WatchedClock;

/// A step forward is absorbed if it would take the reading past this, about 146 years from the origin.
/// The rest of the room is kept for time that really passes.
const HIGHEST_BY_STEPS: i128 = u64::MAX as i128 / 4;

/// A change of up to this many nanoseconds between two readings is time passing, and is never absorbed.
/// While a deadline is armed there is a reading each second.
const LONGEST_PASSAGE: i128 = 10_000_000_000;

/// The instant of any deadline that is further off. It isn't "never", so the checks go on for it, and
/// they notice a step that brings it nearer.
pub(crate) const FURTHEST: Instant = Instant::from_nanos(u64::MAX - u64::MAX / 1_000);

#[derive(Clone)]
pub(crate) struct Calendar(Arc<Shared>);

struct Shared {
    machine: Arc<dyn Machine>,
    state: Mutex<State>,
}

struct State {
    /// The wall clock at the latest reading, in nanoseconds since 1970.
    latest: i128,
    /// What is added to such a time to make an instant.
    offset: i128,
    /// `Some` while blocks have yet to be corrected for an absorbed step.
    stale: Option<Stale>,
    blocks: Slab<(SystemTime, Deadline)>,
    /// The waker of each sleep's latest poll.
    sleeps: Slab<Waker>,
}

#[derive(Clone, Copy)]
struct Stale {
    /// The lowest offset since the blocks were last corrected.
    offset: i128,
    /// The last reading before the step.
    floor: Instant,
}

impl Calendar {
    pub fn new(machine: Arc<dyn Machine>) -> Calendar {
        let latest = nanos_since_1970(machine.wall());
        let state = Mutex::new(State {
            latest,
            offset: i128::from(machine.monotonic().now().as_nanos()) - latest,
            stale: None,
            blocks: Slab::new(),
            sleeps: Slab::new(),
        });
        Calendar(Arc::new(Shared { machine, state }))
    }

    /// The instant at which the wall clock will show `when`, unless a step is absorbed first.
    pub fn instant_of(&self, when: SystemTime) -> Instant {
        self.check();
        deadline_instant(when, self.0.state.lock().offset)
    }

    /// Keeps the deadline of a new block at `when`, for as long as the guard lives.
    pub fn track(&self, when: SystemTime, deadline: Deadline) -> Tracked {
        let mut state = self.0.state.lock();
        let key = state.blocks.insert((when, deadline.clone()));
        // A step may have been absorbed since the block was made.
        correct_until_settled(&mut state, |_| [(when, deadline.clone())]);
        let calendar = self.clone();
        Tracked { calendar, key }
    }

    /// Wakes `waker` after each absorbed step, for as long as the guard lives.
    pub fn listen(&self, waker: Waker) -> Listener {
        let key = self.0.state.lock().sleeps.insert(waker);
        let calendar = self.clone();
        Listener { calendar, key }
    }

    /// Reads the wall clock, and absorbs its step if need be.
    fn read(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.state.lock();
        let wall = nanos_since_1970(self.0.machine.wall());
        let step = wall - state.latest;
        if step < 0 || (step > LONGEST_PASSAGE && wall + state.offset > HIGHEST_BY_STEPS) {
            let lowest = state.stale.map_or(state.offset, |stale| stale.offset);
            let floor = state.now();
            state.offset -= step;
            let offset = lowest.min(state.offset);
            state.stale = Some(Stale { offset, floor });
        }
        state.latest = wall;
        state
    }
}

impl State {
    fn now(&self) -> Instant {
        match self.stale {
            Some(stale) => stale.floor.max(instant(self.latest, stale.offset)),
            None => instant(self.latest, self.offset),
        }
    }
}

impl Clock for Calendar {
    fn now(&self) -> Instant {
        self.read().now()
    }

    fn is_virtual(&self) -> bool {
        self.0.machine.monotonic().is_virtual()
    }
}

impl WatchedClock for Calendar {
    /// Corrects every deadline, if a step has been absorbed. That may wake tasks, so it can't be part
    /// of a reading, which tickwheel may make under its locks.
    fn check(&self) {
        let mut state = self.read();
        if state.stale.is_none() {
            return;
        }
        correct_until_settled(&mut state, |state| {
            Vec::from_iter(state.blocks.iter().map(|(_, block)| block.clone()))
        });
        state.stale = None;
        let sleeps = Vec::from_iter(state.sleeps.iter().map(|(_, waker)| waker.clone()));
        drop(state);
        for waker in sleeps {
            // One waker's panic must not cost the others their wake. The panic hook has reported it.
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }
}

/// Moves the deadlines of `blocks` to the present offset. A move may read this clock, so it is made
/// without the lock, and made again if another step was absorbed meanwhile.
fn correct_until_settled<B: IntoIterator<Item = (SystemTime, Deadline)>>(
    state: &mut MutexGuard<'_, State>,
    blocks: impl Fn(&State) -> B,
) {
    loop {
        let (offset, blocks) = (state.offset, blocks(state));
        MutexGuard::unlocked(state, || {
            for (when, deadline) in blocks {
                // It fails only if the block has ended.
                let _ = deadline.reschedule(deadline_instant(when, offset));
            }
        });
        if state.offset == offset {
            return;
        }
    }
}

/// The guard from [`Calendar::track`].
pub(crate) struct Tracked {
    calendar: Calendar,
    key: usize,
}

impl Tracked {
    /// Corrects the deadline now, if a step has been absorbed.
    pub fn refresh(&self) {
        self.calendar.check();
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        // It is dropped outside the lock: the last handle on a block may drop wakers, whose code may
        // read this clock.
        let _block = remove(&mut self.calendar.0.state.lock().blocks, self.key);
    }
}

/// The guard from [`Calendar::listen`].
pub(crate) struct Listener {
    calendar: Calendar,
    key: usize,
}

impl Listener {
    pub fn set_waker(&self, waker: Waker) {
        // It is dropped outside the lock, as its code may read this clock.
        let _old = std::mem::replace(&mut self.calendar.0.state.lock().sleeps[self.key], waker);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _waker = remove(&mut self.calendar.0.state.lock().sleeps, self.key);
    }
}

fn remove<T>(slab: &mut Slab<T>, key: usize) -> T {
    let value = slab.remove(key);
    if slab.is_empty() {
        slab.shrink_to_fit();
    }
    value
}

fn deadline_instant(when: SystemTime, offset: i128) -> Instant {
    instant(nanos_since_1970(when), offset).min(FURTHEST)
}

fn instant(nanos_since_1970: i128, offset: i128) -> Instant {
    Instant::from_nanos((nanos_since_1970 + offset).clamp(0, u64::MAX.into()) as u64)
}

fn nanos_since_1970(time: SystemTime) -> i128 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    }
}
