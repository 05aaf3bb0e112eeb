//! The wall clock as a driver's clock, which must never go back.
//!
//! A reading is the wall clock plus an offset, so a step forward brings deadlines nearer by itself.
//! The first reading after a step back raises the offset by as much. That makes the instant of every
//! armed deadline too early. Blocks are corrected within that reading, because other tasks can see
//! their deadlines. A sleep corrects itself when its old instant comes.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, MutexGuard};
use slab::Slab;
use tickwheel::driver::Clock;
use tickwheel::{Deadline, Instant};

use crate::machine::Machine;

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
    blocks: Slab<(SystemTime, Deadline)>,
}

impl Calendar {
    pub fn new(machine: Arc<dyn Machine>) -> Calendar {
        let latest = nanos_since_1970(machine.wall());
        let state = Mutex::new(State {
            latest,
            offset: i128::from(machine.monotonic().now().as_nanos()) - latest,
            blocks: Slab::new(),
        });
        Calendar(Arc::new(Shared { machine, state }))
    }

    /// The instant at which the wall clock will show `when`, unless it steps back first.
    pub fn instant_of(&self, when: SystemTime) -> Instant {
        instant(nanos_since_1970(when), self.read().offset)
    }

    /// Sets `deadline` to `when`, and keeps it there for as long as the guard lives. Its block must
    /// have the earliest deadline there is, and not have been polled.
    pub fn track(&self, when: SystemTime, deadline: Deadline) -> Tracked {
        let mut state = self.read();
        postpone(&deadline, when, state.offset);
        Tracked {
            calendar: self.clone(),
            key: state.blocks.insert((when, deadline)),
        }
    }

    /// Reads the wall clock, and allows for any step back.
    fn read(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.state.lock();
        let wall = nanos_since_1970(self.0.machine.wall());
        if wall < state.latest {
            state.offset += state.latest - wall;
            for (_, (when, deadline)) in &state.blocks {
                postpone(deadline, *when, state.offset);
            }
        }
        state.latest = wall;
        state
    }
}

impl Clock for Calendar {
    fn now(&self) -> Instant {
        let state = self.read();
        instant(state.latest, state.offset)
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
        drop(self.calendar.read());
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

/// This is safe under the calendar's lock, as a move to a later time reads no clock and wakes nobody.
fn postpone(deadline: &Deadline, when: SystemTime, offset: i128) {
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
