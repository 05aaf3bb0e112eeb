//! Keeping one native timer set to an engine's plan.
//!
//! One thread at a time is the *setter*. Another that wants the alarm set leaves the setter a note
//! and goes on. So does the alarm's waker, if it is woken from inside `poll_until`.
//!
//! A setter doesn't turn the engine, even if the plan's time has passed: it sets the alarm a moment
//! ahead. The setter is usually a task that is arming, and on tokio a bystander that it woke would be
//! stuck behind it. Waiting for the ring also lets the runtime look at its I/O first.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::retirement::{FallbackAlarm, RetiredClock};
use super::{Engine, streak};
use crate::sync::{AtomicU64, Mutex, Relaxed, thread_number};
use crate::time::{Instant, NEVER};

/// Within the range of most native timers. A longer wait is made in steps.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(365 * 86_400);

/// The least wait after a *miss*, which is a time that had passed before the alarm was set to it. It
/// doubles with each, so that neither dense deadlines nor a clock that lags can keep the thread.
pub(super) const FIRST_BACKOFF: Duration = Duration::from_micros(8);

/// An alarm that misses even this far ahead may never wait, so the setter turns after all.
const HOPELESS_BACKOFF: Duration = Duration::from_millis(50);

/// How far past the time that it was set to a ring may turn, in nanoseconds. It is a tick of tokio's.
pub(super) const REACH_OF_A_RING: u64 = 1_000_000;

/// How often an alarm may ring early from inside `poll_until` before it is backed up.
const EARLY_RINGS_ALLOWED: u8 = 2;

/// One native timer, for [`Driver::with_alarm`](super::Driver::with_alarm).
pub trait Alarm: Send + 'static {
    /// Returns `Ready` if `when` has come, and otherwise arranges to wake `cx`'s waker when it does.
    /// Each call replaces the one before.
    ///
    /// `when` is on the driver's clock, and at most [`longest_wait`](Self::longest_wait) away. The
    /// call comes from any thread, in or out of a task. The waker turns the driver, so wake it with
    /// no lock held that this method takes.
    ///
    /// An early wake does no harm. If call after call wakes early before it returns, the background
    /// thread backs the alarm up. A panic reaches the caller, and every other waiter tries afresh.
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()>;

    /// How far ahead it can be set; a longer wait is made in steps. The default is a year, and more
    /// counts as that. It must not be zero.
    fn longest_wait(&self) -> Duration {
        LONGEST_WAIT
    }

    /// Tells the alarm that nothing is armed, so it needn't ring until it is set again. Returns
    /// whether it wants to be told the next time too.
    ///
    /// The first call comes when the driver is made. Later ones come, from any thread, when the last
    /// deadline has fired or been cancelled. One that was moved later stays armed for its old time.
    ///
    /// The default returns false, which is faster: a cancellation then leaves the alarm set, and the
    /// next deadline seldom has to set it. Return true if an alarm that is set keeps a process alive
    /// or a device awake.
    fn disarm(&mut self) -> bool {
        false
    }
}

pub(super) struct AlarmSlot {
    alarm: Mutex<Option<Box<dyn Alarm>>>,
    /// Rings in place of an alarm that can't be trusted to.
    backup: Mutex<Option<FallbackAlarm>>,
    /// The tick that it was last set to.
    set_to: AtomicU64,
    /// `Some` while there is a setter.
    notes: Mutex<Option<Notes>>,
    ringer: Waker,
    /// What [`Alarm::disarm`] last returned.
    wants_disarming: AtomicBool,
    /// True if the alarm has been set since then. Only the setter uses it.
    is_set: AtomicBool,
}

struct Notes {
    /// The setter's thread number.
    setter: usize,
    plan_changed: bool,
    /// The waker was woken on the setter's own thread.
    rang_inside: bool,
}

/// How one try at setting the alarm went.
enum Outcome {
    /// The alarm is set, there is nothing to set it to, or another setter will see to it.
    Done,
    PlanChanged,
    Missed,
    RangEarly,
}

impl AlarmSlot {
    pub fn new(engine: Weak<Engine>, mut alarm: Option<Box<dyn Alarm>>) -> AlarmSlot {
        AlarmSlot {
            wants_disarming: alarm.as_mut().is_some_and(|alarm| alarm.disarm()).into(),
            is_set: false.into(),
            alarm: Mutex::new(alarm),
            backup: Mutex::new(None),
            set_to: AtomicU64::new(0),
            notes: Mutex::new(None),
            ringer: Arc::new(Ringer(engine)).into(),
        }
    }

    #[inline]
    pub fn wants_disarming(&self) -> bool {
        self.wants_disarming.load(Relaxed)
    }

    /// For an alarm that declined to be disarmed only until its next ring.
    #[cfg(all(feature = "web", target_family = "wasm", target_os = "unknown"))]
    pub fn resume_disarming(&self) {
        self.wants_disarming.store(true, Relaxed);
    }

    /// Once this returns, the old alarm is gone and no thread is using it.
    pub fn replace(&self, alarm: Box<dyn Alarm>) {
        let old = self.alarm.lock().replace(alarm);
        drop(old);
    }

    /// Sets the alarm to the engine's plan. `on_miss` is called whenever that time has already come.
    pub fn set(&self, engine: &Engine, on_miss: &dyn Fn()) {
        let (mut backoff, mut early_rings) = (Duration::ZERO, 0);
        while backoff < LONGEST_WAIT {
            let needs_backup = early_rings >= EARLY_RINGS_ALLOWED;
            match engine.evict_on_panic(|| self.try_set(engine, backoff, needs_backup)) {
                Outcome::Done => return,
                Outcome::PlanChanged => {}
                Outcome::Missed => {
                    on_miss();
                    if backoff >= HOPELESS_BACKOFF {
                        engine.turn();
                    }
                    backoff = FIRST_BACKOFF.max(backoff * 2);
                }
                Outcome::RangEarly if needs_backup => break,
                Outcome::RangEarly => early_rings += 1,
            }
        }
        // Nothing will ring, so the waiters have to watch the clock themselves.
        engine.evict();
    }

    /// [`set`](Self::set) for a caller that has just turned the engine.
    pub fn set_after_turn(&self, engine: &Engine) {
        self.set(engine, &|| {
            // A clock that can stand still may never get a moment further.
            if !engine.is_on_system_clock() {
                engine.turn();
            }
        });
    }

    pub fn note_setting(&self, when: Instant) {
        self.set_to.store(when.as_nanos(), Relaxed);
    }

    /// After a stall a runtime fires its overdue timers in order, and ours may be the first. To turn
    /// all the way then would expire blocks whose bodies wait for the runtime's next few. So a late
    /// ring turns only as far as it was set, and another ring catches up.
    pub fn turn_for_ring(&self, engine: &Engine) {
        // The runtime has this thread, so no task is keeping it.
        streak::end();
        engine.turn_until(match engine.is_on_system_clock() {
            true => self.set_to.load(Relaxed).saturating_add(REACH_OF_A_RING),
            false => NEVER,
        });
    }

    fn try_set(&self, engine: &Engine, backoff: Duration, needs_backup: bool) -> Outcome {
        match &mut *self.notes.lock() {
            Some(notes) => {
                notes.plan_changed = true;
                return Outcome::Done;
            }
            vacant => {
                *vacant = Some(Notes {
                    setter: thread_number(),
                    plan_changed: false,
                    rang_inside: false,
                });
            }
        }
        let poll = || self.poll(engine, backoff, needs_backup);
        let polled = catch_unwind(AssertUnwindSafe(poll));
        let notes = self.notes.lock().take();
        let notes = notes.expect("only the setter takes its notes");
        match polled.unwrap_or_else(|panic| resume_unwind(panic)) {
            Some((_, Poll::Ready(()))) => Outcome::Missed,
            Some((when, _)) if notes.rang_inside && when <= engine.now() => Outcome::Missed,
            Some(_) if notes.rang_inside => Outcome::RangEarly,
            _ if notes.plan_changed => Outcome::PlanChanged,
            _ => Outcome::Done,
        }
    }

    /// The time that was asked for, and the answer; `None` if there is no plan.
    fn poll(
        &self,
        engine: &Engine,
        backoff: Duration,
        needs_backup: bool,
    ) -> Option<(Instant, Poll<()>)> {
        let Some(planned) = engine.wake_at() else {
            self.disarm();
            return None;
        };
        let now = engine.now();
        if planned <= now && backoff.is_zero() {
            return Some((planned, Poll::Ready(())));
        }
        let when = planned.clamp(now + backoff, now + LONGEST_WAIT);
        let cx = &mut Context::from_waker(&self.ringer);
        if needs_backup {
            self.note_setting(when);
            let backup = FallbackAlarm::new(RetiredClock::new(Some(now), None));
            return Some((when, self.backup.lock().insert(backup).poll_until(when, cx)));
        }
        let mut alarm = self.alarm.lock();
        let alarm = alarm.as_mut()?;
        let when = when.min(now + alarm.longest_wait());
        self.note_setting(when);
        self.is_set.store(true, Relaxed);
        Some((when, alarm.poll_until(when, cx)))
    }

    fn disarm(&self) {
        if self.wants_disarming() && self.is_set.swap(false, Relaxed) {
            let wants_more = (self.alarm.lock().as_mut()).is_some_and(|alarm| alarm.disarm());
            self.wants_disarming.store(wants_more, Relaxed);
        }
    }
}

/// The waker that an alarm is given.
struct Ringer(Weak<Engine>);

impl Wake for Ringer {
    fn wake(self: Arc<Self>) {
        let Some(engine) = self.0.upgrade() else {
            return;
        };
        match &mut *engine.alarm.notes.lock() {
            Some(notes) if notes.setter == thread_number() => {
                notes.rang_inside = true;
                return;
            }
            _ => {}
        }
        engine.alarm.turn_for_ring(&engine);
        engine.alarm.set_after_turn(&engine);
    }
}
