//! The *gate*: the rule for when a deadline may expire. A *turn* is one pass of a driver over its wheels.
//!
//! After a stall the clock is past the deadline, though the reply may have come in time. So a block or
//! wrapper whose body is pending expires only after both of these steps:
//!
//! 1. **The executor has looked at its I/O since the deadline.**
//!    - A runtime does that before each turn of its timer, so we wait for a turn past the deadline.
//!    - The background thread's turn proves nothing. We take a *second look*: we wait again, for as
//!      long as this poll came late, within 1 to 50 ms, and longer if a stall interrupts that.
//!    - If polls go on for 50 ms past the deadline with no turn, none is coming, and the clock decides.
//! 2. **The body has then had a fair poll.** We yield and poll it again:
//!    - while the task had no coop budget, or four times if there is no adapter to ask;
//!    - once after a late turn, which may have woken this task ahead of one that it waits for;
//!    - twice if the body was pending only because it was [forced to yield](forced_yield).
//!
//! Step 1 is left out in virtual time, on a driver turned by hand, for a zero limit or a cancellation,
//! and for a single poll by `now_or_never`. While the thread's [allowance] is used up there is no second
//! look, and no yield on a mere suspicion. A sleep only waits for the turn.

mod allowance;
mod past_looks;

use std::num::NonZeroU64;
use std::task::{Poll, Waker};

use crate::driver::forced_yield::{self, ForcedYield};
use crate::driver::{self, Registration, Timer, background, has_no_data};
use crate::time::{Limit, MILLISECOND, NEVER, system};

/// The longest second look, in milliseconds, and how long a loop of polls waits for a turn.
const LONGEST_LOOK: u8 = 50;

/// The yields that stand in for a check of the coop budget, when there is no adapter to ask. One is
/// not enough, as `FuturesUnordered` answers a yield by polling again with the same budget.
const BLIND_YIELDS: u8 = 4;

/// A greedy sibling or a nested `block_on` can leave a task without coop budget for ever.
const MOST_YIELDS: u8 = 128;

/// One future's progress through the rule. It is seven bytes, to keep a `Timeout` small.
pub(crate) struct Gate {
    stage: Stage,
    pub forced_yield: ForcedYield,
}

#[derive(Clone, Copy)]
enum Stage {
    /// It has yet to wait. A deadline that was set by a limit is seldom past, and not worth a clock read.
    New {
        is_from_limit: bool,
    },
    /// It waits for its deadline. Whenever `polls` wraps to zero it reads the clock.
    Waiting {
        polls: u8,
    },
    /// It waits, and reads the clock at each poll.
    WaitingByClock,
    /// The clock has been past the deadline `since` then, and it waits for a turn.
    Unturned {
        since: Stamp,
        polls: u8,
    },
    Looking {
        began: Stamp,
        millis: u8,
    },
    /// It is in step 2. `excused` counts the yields that made up for the body's forced ones.
    Yielding {
        yields: u8,
        excused: u8,
    },
    Open,
}

/// What has to show that a deadline has passed, on a clock that is running.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Proof {
    /// It is a cancellation, and no deadline.
    None,
    Clock,
    /// Any turn, once the future has begun to wait.
    Turn,
    /// A runtime's turn, or a second look.
    LookAtIo,
}

impl Proof {
    /// For a deadline that was set by `limit`. A zero limit waits for no tick.
    pub fn for_limit(limit: Limit) -> Proof {
        match limit.nanos {
            0 => Proof::Clock,
            _ => Proof::LookAtIo,
        }
    }

    #[inline]
    fn needs_turn(self) -> bool {
        matches!(self, Proof::Turn | Proof::LookAtIo)
    }
}

/// The deadline that a gate is asked about, and the poll in which it is asked.
pub(crate) struct Question<'a> {
    pub timer: &'a Timer,
    pub registration: &'a Registration,
    pub when: u64,
    pub proof: Proof,
    pub waker: &'a Waker,
    pub body: BodyPoll,
    /// True if a wrapper's other direction waits too. Its next poll may show progress, so we yield once.
    pub has_unpolled_part: bool,
}

/// What was known just before the body's poll.
#[derive(Clone, Copy, Default)]
pub(crate) struct BodyPoll {
    refusals: Option<u32>,
    /// If `None` it is asked for afterwards, so a body that spends it all gets one poll more.
    had_coop_budget: Option<bool>,
    /// By the system clock.
    began: Option<NonZeroU64>,
}

impl BodyPoll {
    /// One that begins now.
    pub fn timed() -> BodyPoll {
        BodyPoll {
            began: NonZeroU64::new(if system::HAS_CLOCK {
                system::now().as_nanos()
            } else {
                0
            }),
            ..BodyPoll::default()
        }
    }

    /// Whether the body was forced to yield, which it is only after some 128 deadlines that were ready.
    #[inline]
    pub fn was_refused(self) -> bool {
        self.refusals
            .is_some_and(|before| before != forced_yield::refusals())
    }

    /// The nanoseconds since it began; zero if it wasn't timed.
    pub fn duration(self) -> u64 {
        self.began.map_or(0, |began| {
            system::now().as_nanos().saturating_sub(began.get())
        })
    }
}

/// Why a deadline may not expire yet.
enum NotYet {
    WakeAt(u64),
    Yield,
    /// The body was forced to yield, so the task must yield in the same way.
    ForcedYield,
}

impl Gate {
    #[inline]
    pub const fn new(is_from_limit: bool) -> Gate {
        Gate {
            stage: Stage::New { is_from_limit },
            forced_yield: ForcedYield::new(),
        }
    }

    #[inline]
    pub fn is_new(&self) -> bool {
        matches!(self.stage, Stage::New { .. })
    }

    #[inline]
    pub fn is_new_from_limit(&self) -> bool {
        matches!(
            self.stage,
            Stage::New {
                is_from_limit: true
            }
        )
    }

    /// For a future that is armed for a deadline which no turn has reached.
    #[inline]
    pub fn begin_to_wait(&mut self) {
        self.stage = Stage::Waiting { polls: 1 };
        self.forced_yield.note_wait();
    }

    /// Starts again, for a new deadline.
    pub fn restart(&mut self) {
        self.stage = Stage::New {
            is_from_limit: false,
        };
    }

    /// Skips both steps, for a deadline that has come by the clock.
    pub fn open(&mut self) {
        self.stage = Stage::Open;
    }

    /// Call it just before the body's poll. It is nearly free, unless the deadline is known to be past.
    /// `is_due_by` says whether that is no later than a tick.
    #[inline(always)]
    pub fn before_poll(&self, is_due_by: impl FnOnce(u64) -> bool) -> BodyPoll {
        #[cold]
        fn check(is_timed: bool) -> (Option<bool>, Option<NonZeroU64>) {
            let began = is_timed.then(BodyPoll::timed).and_then(|it| it.began);
            (Some(driver::has_coop_budget()), began)
        }
        let may_be_in_time = matches!(self.stage, Stage::New { .. } | Stage::Waiting { .. });
        let (had_coop_budget, began) = if may_be_in_time && !is_due_by(allowance::last_reading()) {
            (None, None)
        } else {
            check(!matches!(self.stage, Stage::WaitingByClock))
        };
        BodyPoll {
            refusals: Some(forced_yield::refusals()),
            had_coop_budget,
            began,
        }
    }

    /// Counts a poll of a future whose turn has yet to come. If this returns false, the caller must
    /// call [`poll`](Self::poll) all the same.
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

    /// Is ready if the deadline may expire. If not, the task has been woken, or `arm` has been given the
    /// tick at which to wake it.
    #[inline]
    pub fn poll(&mut self, question: &Question<'_>, arm: impl FnOnce(u64)) -> Poll<()> {
        match self.decide(question) {
            Ok(()) => return Poll::Ready(()),
            Err(NotYet::Yield) => question.waker.wake_by_ref(),
            Err(NotYet::ForcedYield) => {
                background::wake_after_yield(Some(question.timer), question.waker)
            }
            Err(NotYet::WakeAt(tick)) => {
                self.forced_yield.note_wait();
                arm(tick);
            }
        }
        Poll::Pending
    }

    #[inline(always)]
    fn decide(&mut self, question: &Question<'_>) -> Result<(), NotYet> {
        let &Question { when, proof, .. } = question;
        let engine = question.timer.engine();
        // A waker with no data that comes back after a wait is a real executor's.
        let is_single_poll = has_no_data(question.waker)
            && (self.is_new() || !question.registration.last_waker_had_no_data());
        let is_exact = is_single_poll || engine.is_exact();

        let has_come = if self.is_new_from_limit()
            && proof == Proof::LookAtIo
            && !is_exact
            && !question.body.was_refused()
        {
            when <= engine.turned()
                || (engine.is_on_system_clock() && when <= allowance::last_reading())
        } else {
            engine.has_come(when)
        };
        // Only this starts the gate again, so a move to a time that has also passed gains nothing.
        if !has_come {
            self.stage = if is_exact || !proof.needs_turn() {
                Stage::WaitingByClock
            } else {
                Stage::Waiting { polls: 1 }
            };
            return Err(NotYet::WakeAt(when));
        }
        self.decide_overdue(question, is_exact)
    }

    #[inline(never)]
    fn decide_overdue(&mut self, question: &Question<'_>, is_exact: bool) -> Result<(), NotYet> {
        let (engine, proof) = (question.timer.engine(), question.proof);
        let goes_by_clock = is_exact || !proof.needs_turn();
        if proof == Proof::Turn {
            if !goes_by_clock && !self.is_new() {
                self.wait_for_turn(question)?;
            }
            self.restart();
            return Ok(());
        }
        if matches!(self.stage, Stage::Open) {
            return Ok(());
        }
        let sheds = !is_exact
            && proof != Proof::None
            && allowance::charge(question.body.began.map(u64::from));
        if !goes_by_clock && !matches!(self.stage, Stage::Yielding { .. }) {
            if !(sheds && engine.turns_in_background()) {
                self.wait_for_turn(question)?;
            }
            // This is asked again, as that turn may have been the background thread's first.
            if !sheds && engine.turns_in_background() {
                self.take_second_look(question)?;
            }
        }
        self.give_fair_poll(question, is_exact, sheds)?;
        self.open();
        Ok(())
    }

    fn wait_for_turn(&mut self, question: &Question<'_>) -> Result<(), NotYet> {
        let engine = question.timer.engine();
        if question.when <= engine.turned() || matches!(self.stage, Stage::Looking { .. }) {
            if self.is_new() && !engine.turns_in_background() {
                // A future that expires without arming asks for a turn all the same. Otherwise `turned` would
                // stand still, and the overdue tasks behind it would each have to wait for one.
                engine.request_turn(engine.now().as_nanos(), &|| ());
            }
            return Ok(());
        }
        let now = engine.now().as_nanos();
        let (since, polls) = match self.stage {
            Stage::Unturned { since, polls } => (since, polls.wrapping_add(1)),
            _ => (Stamp::of(now), 1),
        };
        let awaited = question.when.min(since.plus(0, now));
        // A task that loops may never let a turn come. But 50 ms with few polls may be just a stall.
        let is_in_a_loop = polls == 0 || question.body.was_refused();
        if awaited <= engine.turned() || (is_in_a_loop && since.plus(LONGEST_LOOK, now) <= now) {
            return Ok(());
        }
        self.stage = Stage::Unturned { since, polls };
        Err(NotYet::WakeAt(awaited))
    }

    fn take_second_look(&mut self, question: &Question<'_>) -> Result<(), NotYet> {
        let &Question {
            timer, when, waker, ..
        } = question;
        if past_looks::count_for(when, timer, waker, self.is_new()) {
            return Ok(());
        }
        let now = timer.now().as_nanos();
        let look_for = |since: u64| {
            (now.saturating_sub(since) / MILLISECOND).clamp(1, LONGEST_LOOK.into()) as u8
        };
        let (mut began, mut millis) = match self.stage {
            Stage::Looking { began, millis } => (began, millis),
            _ => (Stamp::of(now), look_for(when)),
        };
        // Each further look is at least twice as long, or the longest, so there are few.
        let again = look_for(began.plus(millis, now));
        if again > millis && again >= LONGEST_LOOK.min(2 * millis) {
            (began, millis) = (Stamp::of(now), again);
        }
        let end = began.plus(millis, now);
        if now < end {
            self.stage = Stage::Looking { began, millis };
            return Err(NotYet::WakeAt(end));
        }
        past_looks::remember(when, timer, waker, began.plus(0, now), millis);
        Ok(())
    }

    fn give_fair_poll(
        &mut self,
        question: &Question<'_>,
        is_exact: bool,
        sheds: bool,
    ) -> Result<(), NotYet> {
        let (engine, body) = (question.timer.engine(), question.body);
        let owed = if !body.had_coop_budget.unwrap_or_else(driver::has_coop_budget) {
            MOST_YIELDS
        } else if is_exact || question.proof == Proof::None {
            0
        } else if !sheds && engine.turns_in_background() && !driver::is_coop_budget_known() {
            BLIND_YIELDS
        } else {
            let was_late =
                question.proof == Proof::LookAtIo && engine.has_stalled_past(question.when);
            u8::from((was_late && !sheds) || question.has_unpolled_part)
        };
        let (mut yields, mut excused) = match self.stage {
            Stage::Yielding { yields, excused } => (yields, excused),
            _ => (0, 0),
        };
        let not_yet = if yields < owed {
            yields += 1;
            NotYet::Yield
        } else if body.was_refused() && excused < ForcedYield::POLLS {
            excused += 1;
            NotYet::ForcedYield
        } else {
            return Ok(());
        };
        self.stage = Stage::Yielding { yields, excused };
        Err(not_yet)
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
        let tick = (now / 1_000).saturating_sub(age.into()) * 1_000;
        // A wait that would end after the clock does is cut short.
        tick.saturating_add(u64::from(millis) * MILLISECOND)
            .min(NEVER - 1)
    }
}
