//! The one rule for when a deadline expires. A *turn* is one pass of the driver over its wheels.
//!
//! A block or wrapper whose body is pending expires only when both of these have happened:
//!
//! 1. **The executor has looked at its I/O since the deadline** ([`Gate::poll_passed`]).
//!    - A runtime does that before each turn of its timer, so a turn past the deadline is the proof.
//!    - The background thread's turn proves nothing. We take a *second look*: we wait again, for as
//!      long as this poll came late, within 1 to 50 ms, and longer if a stall interrupts that. If long
//!      enough, a look also counts for other deadlines: see [`past_looks`].
//!    - If polls go on for 50 ms past the deadline with no turn, none is coming, and the clock decides.
//! 2. **The body has then had a fair poll** ([`Gate::should_yield`]). We yield and poll it again:
//!    - while the task had no coop budget, or four times if there is no adapter to ask;
//!    - once after a late turn, which may have woken this task ahead of one that it waits for;
//!    - twice if the body was pending only because it was forced to yield.
//!
//! Step 1 goes by the clock in virtual time, on a driver turned by hand, under a no-op waker, for a
//! zero limit, and for an end that is no deadline. A `checkpoint()` skips both steps. A sleep needs
//! only a turn. Every wait here is bounded, so a busy body or a greedy sibling can't hold a block.

use std::task::{Poll, Waker};

use super::bounds::{BLIND_YIELDS, LONGEST_LOOK, MOST_YIELDS, NANOS_PER_MILLI, SHORTEST_LOOK};
use super::outer_wait::{OuterWait, Proven};
use super::past_looks;
use crate::driver::forced_yield::{self, ForcedYield, is_noop};
use crate::driver::{self, Timer};
use crate::time::{Limit, NEVER};

/// One future's progress through the rule. It is seven bytes, to keep a `Timeout` small.
#[derive(Clone, Copy)]
pub(crate) struct Gate {
    stage: Stage,
    forced_yield: ForcedYield,
}

#[derive(Clone, Copy)]
enum Stage {
    /// It has yet to wait. The clock is worth reading only if the deadline may be long past.
    New {
        reads_clock: bool,
    },
    /// It waits for a turn. Whenever `polls` wraps to zero it reads the clock.
    Waiting {
        polls: u8,
    },
    /// It waits, and the clock will decide.
    WaitingByClock,
    /// The clock is past the deadline but no turn has come. It goes on counting, and may poll itself.
    Unturned {
        since: Stamp,
        polls: u8,
    },
    Looking {
        began: Stamp,
        millis: u8,
    },
    /// Step 1 is over. `excused` counts the yields that made up for the body's forced ones.
    Yielding {
        yields: u8,
        excused: u8,
    },
    /// Both steps are over, so the body isn't polled any more. Enclosing blocks get to go first.
    Ending(OuterWait),
}

/// What shows that a deadline has passed, on a clock that is running.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Proof {
    Clock,
    /// Any turn, once the future has begun to wait.
    Turn,
    /// A runtime's turn, or a second look.
    LookAtIo,
}

impl Proof {
    /// For a deadline that was set by `limit`. A zero limit waits for no tick.
    pub fn for_limit(limit: Limit) -> Proof {
        if limit.nanos == 0 {
            Proof::Clock
        } else {
            Proof::LookAtIo
        }
    }
}

/// The deadline that a gate is asked about, and the poll in which it is asked.
#[derive(Clone, Copy)]
pub(crate) struct Question<'a> {
    pub timer: &'a Timer,
    pub when: u64,
    pub proof: Proof,
    pub waker: &'a Waker,
}

impl<'a> Question<'a> {
    /// The deadlines that may expire, once the gate has let this one through.
    pub(super) fn proven(self) -> Proven<'a> {
        let (timer, engine) = (self.timer, self.timer.engine());
        // A deadline that went by the clock says nothing of anyone's I/O.
        let own = (self.proof != Proof::Clock).then_some(self.when);
        let (earliest, latest) = if is_noop(self.waker) || engine.is_exact() {
            (0, NEVER)
        } else if !engine.turns_in_background() {
            (0, engine.turned().max(own.unwrap_or(0)))
        } else if let Some(own) = own {
            // An earlier deadline is further overdue, and may need a longer look.
            let look = past_looks::latest_for(own, timer, self.waker, true);
            (own, look.unwrap_or(own))
        } else {
            (NEVER, 0)
        };
        Proven {
            timer,
            earliest,
            latest,
        }
    }

    fn goes_by_clock(self) -> bool {
        self.proof == Proof::Clock || is_noop(self.waker) || self.timer.engine().is_exact()
    }
}

/// The deadline has not passed, and the waker must be armed for this tick.
pub(crate) struct WakeAt(pub u64);

/// What was known just before the body's poll.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BodyPoll {
    /// The coop budget is asked for afterwards, so a body that spends it all gets one poll more.
    Unchecked,
    Checked {
        had_coop_budget: bool,
    },
    /// The body is not to be polled.
    Skipped,
}

impl Gate {
    #[inline]
    pub const fn new(reads_clock: bool) -> Gate {
        Gate {
            stage: Stage::New { reads_clock },
            forced_yield: ForcedYield::Possible,
        }
    }

    /// For a future that has been armed for a deadline which no turn has reached.
    pub const WAITING: Gate = Gate {
        stage: Stage::Waiting { polls: 1 },
        forced_yield: ForcedYield::Exempt,
    };

    #[inline]
    pub fn is_new(&self) -> bool {
        matches!(self.stage, Stage::New { .. })
    }

    /// Starts again, for a deadline that has been moved.
    pub fn restart(&mut self) {
        self.stage = Stage::New { reads_clock: true };
    }

    /// Skips both steps, for a deadline that has come by the clock.
    pub fn open(&mut self) {
        self.stage = Stage::Yielding {
            yields: MOST_YIELDS,
            excused: ForcedYield::POLLS,
        };
    }

    /// Call it just before the body's poll. It is free unless the deadline may be about to expire.
    #[inline]
    pub fn before_poll(&self) -> BodyPoll {
        #[inline(never)]
        fn check(stage: Stage) -> BodyPoll {
            match stage {
                Stage::Ending(_) => BodyPoll::Skipped,
                _ => BodyPoll::Checked {
                    had_coop_budget: driver::has_coop_budget(),
                },
            }
        }
        match self.stage {
            Stage::New { .. } | Stage::Waiting { .. } => BodyPoll::Unchecked,
            stage => check(stage),
        }
    }

    /// Counts a poll of a future whose turn has yet to come. If this returns false, the caller must
    /// call [`poll_passed`](Self::poll_passed) all the same.
    #[inline]
    pub fn count_poll(&mut self) -> bool {
        match &mut self.stage {
            Stage::Waiting { polls } if *polls != 0 => {
                *polls = polls.wrapping_add(1);
                true
            }
            _ => false,
        }
    }

    /// Step 1.
    pub fn poll_passed(&mut self, question: Question<'_>) -> Result<(), WakeAt> {
        let Question { when, proof, .. } = question;
        let engine = question.timer.engine();
        let has_passed = matches!(self.stage, Stage::Yielding { .. } | Stage::Ending(_));
        if question.goes_by_clock() {
            if !engine.has_come(when) {
                return self.wait(Stage::WaitingByClock, when);
            }
        } else if proof == Proof::Turn && self.is_new() {
            if !engine.has_come(when) {
                return self.wait(Gate::WAITING.stage, when);
            }
        } else if !has_passed && when > engine.turned() {
            self.wait_for_turn(question)?;
        } else if !has_passed && proof == Proof::LookAtIo && engine.turns_in_background() {
            self.take_second_look(question)?;
        }
        if proof == Proof::Turn {
            self.restart();
        } else if !has_passed {
            let (yields, excused) = (0, 0);
            self.stage = Stage::Yielding { yields, excused };
        }
        Ok(())
    }

    fn wait(&mut self, stage: Stage, when: u64) -> Result<(), WakeAt> {
        (self.stage, self.forced_yield) = (stage, ForcedYield::Exempt);
        Err(WakeAt(when))
    }

    fn wait_for_turn(&mut self, question: Question<'_>) -> Result<(), WakeAt> {
        let (polls, mut unturned) = match self.stage {
            Stage::New { reads_clock } => (u8::from(!reads_clock), None),
            Stage::Waiting { polls } => (polls, None),
            Stage::Unturned { since, polls } => (polls, Some(since)),
            _ => (0, None),
        };
        if polls == 0 {
            let now = question.timer.now().as_nanos();
            unturned = (question.when <= now).then(|| unturned.unwrap_or(Stamp::of(now)));
            if unturned.is_some_and(|since| since.plus(LONGEST_LOOK, now) <= now) {
                return Ok(());
            }
        }
        let polls = polls.wrapping_add(1);
        let Some(since) = unturned else {
            return self.wait(Stage::Waiting { polls }, question.when);
        };
        // Under a nested `block_on` a runtime's turn may be unable to run. The background thread's can.
        if !question.timer.engine().turns_in_background() && !driver::is_single_threaded() {
            question.waker.wake_by_ref();
        }
        self.wait(Stage::Unturned { since, polls }, question.when)
    }

    fn take_second_look(&mut self, question: Question<'_>) -> Result<(), WakeAt> {
        let Question { timer, waker, .. } = question;
        if past_looks::latest_for(question.when, timer, waker, self.is_new()).is_some() {
            return Ok(());
        }
        let now = timer.now().as_nanos();
        let look_for = |since: u64| {
            let late = now.saturating_sub(since) / NANOS_PER_MILLI;
            late.clamp(SHORTEST_LOOK.into(), LONGEST_LOOK.into()) as u8
        };
        let (mut began, mut millis) = match self.stage {
            Stage::Looking { began, millis } => (began, millis),
            _ => (Stamp::of(now), look_for(question.when)),
        };
        // Each further look is at least twice as long, or the longest, so there are few.
        let again = look_for(began.plus(millis, now));
        if again > millis && again >= LONGEST_LOOK.min(2 * millis) {
            (began, millis) = (Stamp::of(now), again);
        }
        let end = began.plus(millis, now);
        if now < end {
            return self.wait(Stage::Looking { began, millis }, end);
        }
        past_looks::remember(question.when, timer, waker, began.plus(0, now), millis);
        Ok(())
    }

    /// Step 2. If it returns true, the task has been woken.
    ///
    /// `has_unpolled_part` says that something else in this task may yet save the deadline.
    pub fn should_yield(
        &mut self,
        question: Question<'_>,
        body: BodyPoll,
        has_unpolled_part: bool,
    ) -> bool {
        let Stage::Yielding { yields, excused } = &mut self.stage else {
            return false;
        };
        let had_coop_budget = match body {
            BodyPoll::Checked { had_coop_budget } => had_coop_budget,
            _ => driver::has_coop_budget(),
        };
        let (engine, can_yield) = (question.timer.engine(), !is_noop(question.waker));
        let owed = if !had_coop_budget {
            MOST_YIELDS
        } else if !can_yield || engine.is_exact() {
            0
        } else if engine.turns_in_background() && !driver::is_coop_budget_known() {
            BLIND_YIELDS
        } else {
            let is_after_stall =
                question.proof != Proof::Clock && engine.has_stalled_past(question.when);
            u8::from(is_after_stall || has_unpolled_part)
        };
        if *yields < owed {
            *yields += 1;
        } else if can_yield && forced_yield::is_under_way() && *excused < ForcedYield::POLLS {
            *excused += 1;
        } else {
            return false;
        }
        question.waker.wake_by_ref();
        true
    }

    /// For a block that has passed both steps. From now on its body is not polled.
    pub(super) fn begin_to_end(&mut self) -> &mut OuterWait {
        if !matches!(self.stage, Stage::Ending(_)) {
            self.stage = Stage::Ending(OuterWait::default());
        }
        match &mut self.stage {
            Stage::Ending(outer_wait) => outer_wait,
            _ => unreachable!(),
        }
    }

    /// The last step before a deadline is reported: a task that only reports deadlines must yield.
    pub fn poll_report(&mut self, timer: &Timer, waker: &Waker) -> Poll<()> {
        self.forced_yield.poll(timer, waker)
    }
}

/// A recent time in four bytes: its microseconds, wrapped.
#[derive(Clone, Copy)]
struct Stamp([u8; 4]);

impl Stamp {
    fn of(now: u64) -> Stamp {
        Stamp(((now / 1_000) as u32).to_ne_bytes())
    }

    /// The tick that is `millis` after it.
    fn plus(self, millis: u8, now: u64) -> u64 {
        let age = ((now / 1_000) as u32).wrapping_sub(u32::from_ne_bytes(self.0));
        (now / 1_000).saturating_sub(age.into()) * 1_000 + u64::from(millis) * NANOS_PER_MILLI
    }
}
