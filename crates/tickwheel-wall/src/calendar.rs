//! The wall clock as a driver's clock, which must never go back.
//!
//! A reading is the wall clock plus an offset, so a step forward brings deadlines nearer by itself.
//! The first reading after a step back raises the offset by as much, which makes the instant of every
//! armed deadline too early. A sleep corrects itself when its old instant comes. Other tasks can see a
//! block's deadline, so until [`Calendar::check`] has corrected every block the clock keeps its old
//! offset, and stands still wherever that would take it back.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, MutexGuard};
use slab::Slab;
use tickwheel::driver::Clock;
use tickwheel::{Deadline, Instant};

use crate::machine::Machine;
use crate::watcher::WatchedClock;

#[derive(Clone)]
pub(crate) struct Calendar(Arc<Shared>);

struct Shared {
    machine: Arc<dyn Machine>,
    state: Mutex<State>,
}

struct State {
    /// The wall clock at the latest reading, in nanoseconds since 1970.
    latest: i128,
    /// What is added to such a time to make an instant. It only grows.
    offset: i128,
    /// `Some` while blocks have yet to be corrected for a step back.
    stale: Option<Stale>,
    blocks: Slab<(SystemTime, Deadline)>,
}

#[derive(Clone, Copy)]
struct Stale {
    /// The offset that the blocks' deadlines were made with.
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
        });
        Calendar(Arc::new(Shared { machine, state }))
    }

    /// The instant at which the wall clock will show `when`, unless it steps back first.
    pub fn instant_of(&self, when: SystemTime) -> Instant {
        self.check();
        instant(nanos_since_1970(when), self.0.state.lock().offset)
    }

    /// Keeps the deadline of a new block at `when`, for as long as the guard lives.
    pub fn track(&self, when: SystemTime, deadline: Deadline) -> Tracked {
        let mut state = self.0.state.lock();
        // The wall clock may have stepped back since the block was made. As nothing has polled it, the
        // move wakes nobody, and is safe under the lock.
        correct(&deadline, when, state.offset);
        Tracked {
            calendar: self.clone(),
            key: state.blocks.insert((when, deadline)),
        }
    }

    /// Reads the wall clock, and notes any step back.
    fn read(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.state.lock();
        let wall = nanos_since_1970(self.0.machine.wall());
        if wall < state.latest {
            state.stale = Some(Stale {
                offset: state.stale.map_or(state.offset, |stale| stale.offset),
                floor: state.now(),
            });
            state.offset += state.latest - wall;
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
    /// Corrects every block, if the wall clock has stepped back. That may wake tasks, so it can't be
    /// part of a reading, which tickwheel may make under its locks.
    fn check(&self) {
        let mut state = self.read();
        let mut is_stale = state.stale.is_some();
        while is_stale {
            let offset = state.offset;
            let blocks = Vec::from_iter(state.blocks.iter().map(|(_, block)| block.clone()));
            MutexGuard::unlocked(&mut state, || {
                for (when, deadline) in blocks {
                    correct(&deadline, when, offset);
                }
            });
            // Another thread may have seen a second step meanwhile.
            is_stale = state.offset != offset;
        }
        state.stale = None;
    }
}

/// The guard from [`Calendar::track`].
pub(crate) struct Tracked {
    calendar: Calendar,
    key: usize,
}

impl Tracked {
    /// Corrects the deadline now, if the wall clock has stepped back.
    pub fn refresh(&self) {
        self.calendar.check();
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        let mut state = self.calendar.0.state.lock();
        let block = state.blocks.remove(self.key);
        if state.blocks.is_empty() {
            state.blocks.shrink_to_fit();
        }
        // The last handle on a block may drop wakers, whose code may read this clock.
        drop(state);
        drop(block);
    }
}

fn correct(deadline: &Deadline, when: SystemTime, offset: i128) {
    // It fails only if the block has ended.
    let _ = deadline.reschedule(instant(nanos_since_1970(when), offset));
}

/// A time past the last instant becomes that one, which never comes.
fn instant(nanos_since_1970: i128, offset: i128) -> Instant {
    Instant::from_nanos((nanos_since_1970 + offset).clamp(0, u64::MAX.into()) as u64)
}

fn nanos_since_1970(time: SystemTime) -> i128 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    }
}
