//! The reasons for which a block that is due doesn't expire in this very poll. Each is bounded.

use std::task::Waker;

use super::Pace;
use super::give_way::{GiveWay, yields_owed};
use crate::driver::{self, CoopYields, Timer};

#[derive(Default)]
pub(super) struct Respite {
    mode: Mode,
    coop: CoopYields,
    forced_yield: ForcedYield,
    give_way: GiveWay,
    pace: Pace,
}

/// How the body is polled.
#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    /// With no more ado. If the block is then due, the coop budget is asked for afterwards.
    #[default]
    Plain,
    /// After asking for the coop budget, which tells a body that had none from one that spent it all
    /// by itself. That is too dear for every poll, and without it such a body gets one poll more.
    Sampled { had_coop_budget: bool },
    /// Not at all: the block is due, and only lets others go first.
    GivingWay,
}

const SAMPLED: Mode = Mode::Sampled {
    had_coop_budget: true,
};

/// A body that was made to yield may have nothing to wait for, so the block excuses that once.
#[derive(Clone, Copy, Default, PartialEq)]
enum ForcedYield {
    #[default]
    None,
    Noted,
    Excused,
}

impl Respite {
    /// That of a block that waits on the system clock.
    pub const WAITING: Respite = Respite {
        mode: Mode::Plain,
        coop: CoopYields::NONE,
        forced_yield: ForcedYield::None,
        give_way: GiveWay::NEW,
        pace: Pace::Waited,
    };

    /// Whether the body is to be polled now.
    #[inline]
    pub fn admits_body(&mut self) -> bool {
        matches!(self.mode, Mode::Plain) || self.sample()
    }

    #[inline(never)]
    fn sample(&mut self) -> bool {
        if let Mode::Sampled { had_coop_budget } = &mut self.mode {
            *had_coop_budget = driver::has_coop_budget();
        }
        !self.is_giving_way()
    }

    #[cold]
    pub fn note_forced_yield(&mut self) {
        if self.forced_yield == ForcedYield::None {
            self.forced_yield = ForcedYield::Noted;
        }
    }

    /// Whether a block that is due should return `Pending`. If so, the task has been woken.
    pub fn puts_off(&mut self, timer: Option<&Timer>, waker: &Waker) -> bool {
        let had_coop_budget = match self.mode {
            Mode::Plain => driver::has_coop_budget(),
            Mode::Sampled { had_coop_budget } => had_coop_budget,
            Mode::GivingWay => true,
        };
        self.mode = SAMPLED;
        if self.coop.should_yield(had_coop_budget, waker) {
            return true;
        }
        if self.forced_yield == ForcedYield::Noted {
            self.forced_yield = ForcedYield::Excused;
            waker.wake_by_ref();
            return true;
        }
        self.mode = Mode::GivingWay;
        self.give_way.should_yield(yields_owed(), waker)
            || self.pace.poll_report(timer, waker).is_pending()
    }

    #[inline]
    pub fn is_giving_way(&self) -> bool {
        matches!(self.mode, Mode::GivingWay)
    }

    /// Notes that the block is not due.
    #[inline]
    pub fn wait(&mut self, timer: &Timer, waker: &Waker) {
        if self.is_giving_way() {
            // The deadline has moved, and the body is owed the poll that it was denied.
            waker.wake_by_ref();
        }
        *self = Respite::WAITING;
        if !timer.engine().is_on_system_clock() {
            // Virtual time would show the one poll more.
            self.mode = SAMPLED;
        }
    }
}
