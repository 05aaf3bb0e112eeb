//! The default timer in a browser or node: one `setTimeout` in place of the background thread.
//!
//! A call of `setTimeout` costs many times what a deadline does, and an early ring does no harm. So a
//! pending one is cleared only to make way for an earlier one.

use std::cell::RefCell;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use wasm_bindgen::prelude::{Closure, JsValue, wasm_bindgen};

use super::alarm::REACH_OF_A_RING;
use super::{Alarm, Driver, SystemClock, Timer, streak};
use crate::time::{Instant, NEVER, system};

static DRIVER: LazyLock<Driver> = LazyLock::new(|| Driver::with_alarm(SystemClock, WebAlarm));

#[inline]
pub(crate) fn timer() -> &'static Timer {
    &DRIVER.timers[0]
}

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &Closure<dyn Fn()>, millis: i32) -> JsValue;

    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(handle: &JsValue);

    /// Only node has it.
    #[wasm_bindgen(js_name = setImmediate)]
    fn set_immediate(callback: &Closure<dyn Fn()>);
}

// JavaScript's values aren't `Send`, as an alarm must be.
thread_local! {
    static PENDING: RefCell<Option<PendingTimeout>> = const { RefCell::new(None) };
    static ON_TIMEOUT: Closure<dyn Fn()> = Closure::new(on_timeout);
    static TURN: Closure<dyn Fn()> = Closure::new(|| turn_until(NEVER));
}

struct PendingTimeout {
    handle: JsValue,
    when: Instant,
}

impl PendingTimeout {
    /// A browser's handle is a number.
    fn is_in_node(&self) -> bool {
        self.handle.is_object()
    }
}

fn ring_by(when: Instant) {
    PENDING.with_borrow_mut(|pending| {
        if let Some(too_late) = pending.take_if(|pending| when < pending.when) {
            clear_timeout(&too_late.handle);
        }
        pending.get_or_insert_with(|| {
            let millis = (when - system::now()).as_nanos().div_ceil(1_000_000);
            let handle = ON_TIMEOUT.with(|callback| set_timeout(callback, millis as i32));
            PendingTimeout { handle, when }
        });
    });
}

fn on_timeout() {
    match PENDING.take() {
        // node runs its timers before it looks at its I/O, and its immediates after.
        Some(rung) if rung.is_in_node() => {
            timer().engine().alarm.resume_disarming();
            TURN.with(set_immediate);
        }
        // After a stall, a body may wait for one of the browser's timeouts that come after this one.
        Some(rung) => turn_until(rung.when.as_nanos() + REACH_OF_A_RING),
        None => {}
    }
}

fn turn_until(latest: u64) {
    // The event loop has this thread, so no task is keeping it.
    streak::end();
    let engine = timer().engine();
    engine.turn_until(latest);
    engine.alarm.set_after_turn(engine);
}

/// It turns the driver itself, and so needs no waker.
struct WebAlarm;

impl Alarm for WebAlarm {
    fn poll_until(&mut self, when: Instant, _: &mut Context<'_>) -> Poll<()> {
        ring_by(when);
        Poll::Pending
    }

    /// About 24.8 days. A longer `setTimeout` overflows, and fires at once.
    fn longest_wait(&self) -> Duration {
        Duration::from_millis(i32::MAX as u64)
    }

    /// A pending timeout keeps node alive. To clear it would cost a loop of timeouts a `setTimeout`
    /// each, so it is brought forward, and the turn that follows finds out if another is needed.
    fn disarm(&mut self) -> bool {
        match PENDING.with_borrow(|pending| pending.as_ref().map(PendingTimeout::is_in_node)) {
            None => return true,
            Some(true) => ring_by(system::now()),
            // A page or a worker doesn't end when it runs out of timeouts.
            Some(false) => {}
        }
        false
    }
}
