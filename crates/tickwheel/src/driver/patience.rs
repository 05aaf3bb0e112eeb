//! Deciding that a wait has run out, without blaming it for a stall.
//!
//! After a stall the clock is past the deadline, but the runtime has yet to look at the I/O that
//! came in time. It does so before it turns the driver. So what already waits goes by the driver's
//! turns, and not by the clock.

use super::Timer;
use crate::time::system;

/// After this many polls with the clock past the deadline, no turn is coming: something polls in a
/// loop. tokio turns after 61 polls of a worker's tasks, and a combinator may poll a child twice.
const POLLS_WITHOUT_A_TURN: u16 = 256;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Patience {
    /// Zero if the clock is to decide the next poll, as it does the first.
    polls: u16,
}

impl Patience {
    /// For a wait that is known not to have run out so far.
    pub const BEGUN: Patience = Patience { polls: 1 };

    /// Lets the clock decide the next poll.
    #[inline]
    pub fn run_out(&mut self) {
        self.polls = 0;
    }

    /// Counts a poll whose turn has yet to come. Returns false if [`is_due`](Self::is_due) must be
    /// asked all the same.
    #[inline]
    pub fn wait_for_turn(&mut self) -> bool {
        if self.polls % POLLS_WITHOUT_A_TURN == 0 {
            return false;
        }
        self.polls += 1;
        true
    }

    /// Counts a poll, and says whether the tick `when` is due. A `timer` of `None` is one on the
    /// system clock that has yet to be chosen.
    #[inline]
    pub fn is_due(&mut self, timer: Option<&Timer>, when: u64) -> bool {
        let Some(engine) = timer.map(Timer::engine) else {
            return self.note_reading(system::has_come(when));
        };
        if !engine.turns_promptly() || self.polls == 0 {
            return self.note_reading(engine.has_come(when));
        }
        if when <= engine.turned() {
            return true;
        }
        if self.wait_for_turn() {
            return false;
        }
        let has_come = engine.has_come(when);
        // The first look may follow a stall by chance, so it only starts the count.
        if has_come && self.polls == POLLS_WITHOUT_A_TURN {
            self.polls += 1;
            return false;
        }
        self.note_reading(has_come)
    }

    #[inline]
    fn note_reading(&mut self, has_come: bool) -> bool {
        self.polls = u16::from(!has_come);
        has_come
    }
}
