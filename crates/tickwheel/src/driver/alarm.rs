//! Keeping one native timer set to an engine's plan.
//!
//! One thread at a time sets the alarm. Others, and the alarm's own waker if it is woken from inside
//! `poll_until`, leave a note for that thread instead of waiting.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::Engine;
use crate::Instant;
use crate::sync::Mutex;

/// Within the range of every native timer. A longer wait is made in steps.
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 86_400);

/// The least wait after an alarm was already past when set. It doubles each time, so that neither a
/// dense run of deadlines nor a clock that lags the alarm can keep the thread.
const FIRST_BACKOFF: Duration = Duration::from_micros(8);

/// One native timer, for [`Driver::with_alarm`](super::Driver::with_alarm).
pub trait Alarm: Send + 'static {
    /// Returns `Ready` if `when` has come, and otherwise arranges to wake `cx`'s waker when it does.
    /// Each call replaces the one before.
    ///
    /// `when` is on the driver's clock, and at most a year away. The call comes from any thread, in
    /// or out of a task. The waker turns the driver, so wake it with no lock held that this method
    /// takes. An early wake does no harm. It must not panic: the alarm would stay unset until an
    /// earlier deadline is armed.
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()>;
}

pub(super) struct AlarmSlot {
    alarm: Mutex<Option<Box<dyn Alarm>>>,
    /// `Some` while a thread is setting the alarm.
    notes: Mutex<Option<Notes>>,
    ringer: Waker,
}

#[derive(Default)]
struct Notes {
    plan_changed: bool,
    rang: bool,
}

impl AlarmSlot {
    pub fn new(engine: Weak<Engine>, alarm: Option<Box<dyn Alarm>>) -> AlarmSlot {
        AlarmSlot {
            alarm: Mutex::new(alarm),
            notes: Mutex::new(None),
            ringer: Arc::new(Ringer(engine)).into(),
        }
    }

    /// Once this returns, the old alarm is gone and no thread is using it.
    pub fn replace(&self, alarm: Box<dyn Alarm>) {
        let old = self.alarm.lock().replace(alarm);
        drop(old);
    }

    /// Sets the alarm to the engine's plan, turning the engine if that time has come.
    pub fn set(&self, engine: &Engine) {
        let mut backoff = Duration::ZERO;
        while backoff < LONGEST_WAIT {
            match &mut *self.notes.lock() {
                Some(notes) => return notes.plan_changed = true,
                vacant => *vacant = Some(Notes::default()),
            }
            let is_past = catch_unwind(AssertUnwindSafe(|| self.poll(engine, backoff)));
            let notes = self.notes.lock().take().unwrap_or_default();
            if is_past.unwrap_or_else(|panic| resume_unwind(panic)) {
                backoff = FIRST_BACKOFF.max(backoff * 2);
                engine.turn();
            } else if notes.rang {
                engine.turn();
            } else if !notes.plan_changed {
                return;
            }
        }
    }

    fn poll(&self, engine: &Engine, backoff: Duration) -> bool {
        let Some(planned) = engine.wake_at() else {
            return false;
        };
        let now = engine.now();
        // A native timer would round this up to its next tick, or wait for a clock that stepped back.
        if planned <= now && backoff.is_zero() {
            return true;
        }
        let when = planned.clamp(now + backoff, now + LONGEST_WAIT);
        let mut cx = Context::from_waker(&self.ringer);
        let mut alarm = self.alarm.lock();
        (alarm.as_mut()).is_some_and(|alarm| alarm.poll_until(when, &mut cx).is_ready())
    }
}

/// The waker that an alarm is given.
struct Ringer(Weak<Engine>);

impl Wake for Ringer {
    fn wake(self: Arc<Self>) {
        let Some(engine) = self.0.upgrade() else {
            return;
        };
        if let Some(notes) = &mut *engine.alarm.notes.lock() {
            return notes.rang = true;
        }
        engine.turn();
        engine.alarm.set(&engine);
    }
}
