//! Keeping one native timer, the *alarm*, set to the time of an engine's next turn. The alarm *rings*
//! by waking its waker, which makes the turn.
//!
//! One thread at a time is the *setter*. Another that wants the alarm set leaves the setter a note
//! and goes on. So does the alarm's waker, if it is woken from inside `poll_until`.
//!
//! A setter doesn't turn the engine, even if the plan's time has passed: it sets the alarm a moment
//! ahead. The setter is usually a task that is arming, and on tokio another task that it woke would be
//! stuck behind it. Waiting for the ring also lets the runtime look at its I/O first.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::engine::{Engine, Turner};
use super::forced_yield;
use crate::sync::{Mutex, Relaxed, thread_number};
use crate::time::Instant;

/// Within the range of most native timers. A longer wait is made in steps.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(365 * 86_400);

/// The least wait after a *miss*, which is a time that had passed before the alarm was set to it. It
/// doubles with each, so that neither dense deadlines nor a clock that lags can keep the thread.
pub(super) const FIRST_BACKOFF: Duration = Duration::from_micros(8);

/// An alarm that misses even this far ahead may never wait, so the setter turns after all.
const HOPELESS_BACKOFF: Duration = Duration::from_millis(50);

/// One native timer, for [`Driver::with_alarm`](crate::driver::Driver::with_alarm).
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

pub(super) struct AlarmTurner {
    alarm: Mutex<Box<dyn Alarm>>,
    /// Rings in place of an alarm that can't be trusted to.
    backup: Mutex<Option<Box<dyn Alarm>>>,
    /// Makes that backup, for a clock that now has the given reading.
    new_backup: fn(Instant) -> Box<dyn Alarm>,
    /// `Some` while there is a setter.
    notes: Mutex<Option<Notes>>,
    /// The waker that the alarm is given.
    ringer: Waker,
    /// True if the alarm has been set since it was last disarmed. Only the setter uses it.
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
    /// The alarm is set, there is nothing to set it to, or another setter will do it.
    Done,
    PlanChanged,
    Missed,
    RangEarly,
}

/// How the alarm has behaved within one attempt to set it.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    Whole,
    RangEarlyOnce,
    /// It rang early again, so the backup is set in its place.
    Lost,
}

impl AlarmTurner {
    pub fn new(
        engine: Weak<Engine>,
        alarm: Box<dyn Alarm>,
        new_backup: fn(Instant) -> Box<dyn Alarm>,
    ) -> Arc<AlarmTurner> {
        Arc::new_cyclic(|turner| AlarmTurner {
            alarm: Mutex::new(alarm),
            backup: Mutex::new(None),
            new_backup,
            notes: Mutex::new(None),
            ringer: Arc::new(Ringer(engine, turner.clone())).into(),
            is_set: false.into(),
        })
    }

    /// Once this returns, the old alarm is gone and no thread is using it.
    pub fn replace(&self, alarm: Box<dyn Alarm>) {
        let old = std::mem::replace(&mut *self.alarm.lock(), alarm);
        drop(old);
    }

    /// Sets the alarm for a caller that has just turned the engine.
    pub fn set_after_turn(&self, engine: &Engine) {
        let on_miss = || {
            // Virtual time may never get a moment further.
            if engine.is_virtual() {
                engine.turn();
            }
        };
        engine.evict_on_panic(|| self.follow_plan(engine, &on_miss));
    }

    fn try_set(&self, engine: &Engine, backoff: Duration, trust: Trust) -> Outcome {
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
        // The notes must be taken even if the alarm panics, or no thread could set it again.
        let polled = catch_unwind(AssertUnwindSafe(|| self.poll(engine, backoff, trust)));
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
        trust: Trust,
    ) -> Option<(Instant, Poll<()>)> {
        let Some(planned) = engine.wake_at() else {
            if engine.reports_unarmed.load(Relaxed) && self.is_set.swap(false, Relaxed) {
                let wants_more = self.alarm.lock().disarm();
                engine.reports_unarmed.store(wants_more, Relaxed);
            }
            return None;
        };
        let now = engine.now();
        if planned <= now && backoff.is_zero() {
            return Some((planned, Poll::Ready(())));
        }
        let when = planned.clamp(now + backoff, now + LONGEST_WAIT);
        let cx = &mut Context::from_waker(&self.ringer);
        if trust == Trust::Lost {
            let backup = (self.new_backup)(now);
            return Some((when, self.backup.lock().insert(backup).poll_until(when, cx)));
        }
        let mut alarm = self.alarm.lock();
        let when = when.min(now + alarm.longest_wait());
        self.is_set.store(true, Relaxed);
        Some((when, alarm.poll_until(when, cx)))
    }
}

impl Turner for AlarmTurner {
    fn follow_plan(&self, engine: &Engine, on_miss: &dyn Fn()) {
        let (mut backoff, mut trust) = (Duration::ZERO, Trust::Whole);
        while backoff < LONGEST_WAIT {
            match (self.try_set(engine, backoff, trust), trust) {
                (Outcome::Done, _) => return,
                (Outcome::PlanChanged, _) => {}
                (Outcome::Missed, _) => {
                    on_miss();
                    if backoff >= HOPELESS_BACKOFF {
                        engine.turn();
                    }
                    backoff = FIRST_BACKOFF.max(backoff * 2);
                }
                (Outcome::RangEarly, Trust::Whole) => trust = Trust::RangEarlyOnce,
                (Outcome::RangEarly, Trust::RangEarlyOnce) => trust = Trust::Lost,
                (Outcome::RangEarly, Trust::Lost) => break,
            }
        }
        // Nothing will ring, so the waiters have to watch the clock themselves.
        engine.evict();
    }
}

struct Ringer(Weak<Engine>, Weak<AlarmTurner>);

impl Wake for Ringer {
    fn wake(self: Arc<Self>) {
        let (Some(engine), Some(turner)) = (self.0.upgrade(), self.1.upgrade()) else {
            return;
        };
        match &mut *turner.notes.lock() {
            Some(notes) if notes.setter == thread_number() => {
                notes.rang_inside = true;
                return;
            }
            _ => {}
        }
        forced_yield::end_run();
        engine.turn();
        turner.set_after_turn(&engine);
    }
}
